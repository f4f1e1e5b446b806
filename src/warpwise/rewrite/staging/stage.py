"""A scope that has been lifted, and what can be worked out for any thread and iteration in it."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from functools import cached_property

from warpwise.analysis.convergence import reached_by_whole_block
from warpwise.analysis.facts import Facts
from warpwise.analysis.loops import Counted, counted
from warpwise.ir import build
from warpwise.ir.effects import effects, escapes, may_fault
from warpwise.ir.exprs import THREAD_IDS, Apply, Builtin, Const, Expr, Var, transform, variables
from warpwise.ir.operators import Operator
from warpwise.ir.ops import For, If, Let, Loop, Op, Span
from warpwise.ir.types import U32
from warpwise.ir.walk import defined_in, operands, walk
from warpwise.rewrite.fold import fold
from warpwise.rewrite.outcome import Declined
from warpwise.rewrite.staging.scopes import LONGEST_STEP

# Along a loop, positions are iteration numbers: from the strip's start, or from the start of an inner loop.
Axis = Builtin | For


class Stage:
    def __init__(self, facts: Facts, marker: If, in_strips: bool) -> None:
        self.facts, self.forms, self.marker = facts, facts.symbolic, marker
        self.threads = [axis for axis in THREAD_IDS if facts.launch.block[axis.axis] > 1]
        self.inside = defined_in(marker.then.ops)
        self.definitions = {op.result: op.value for op in walk(facts.kernel.body.ops) if isinstance(op, Let)}
        if marker not in reached_by_whole_block(facts.kernel.body, facts.dependence):
            raise Declined("only some threads of a block get here, so there can be no barrier")
        self.loop = self._strippable(marker.then.ops[0]) if in_strips else None

    def _strippable(self, loop: Op) -> For:
        assert isinstance(loop, Loop)
        done = effects([loop])
        if escapes(loop.body) or done.traps:
            raise Declined("the loop can end early")
        if done.convergent:
            raise Declined("the loop has a barrier or a warp operation of its own")
        if any(self.facts.dependence.reads_data(end) and not self.is_fixed(end) for end in _header(loop)):
            raise Declined("each thread reads its loop's bounds from memory")
        shape = counted(loop)
        if not isinstance(loop, For) or not shape or not isinstance(step := fold(shape.step), Const):
            raise Declined("the loop does not count by a constant step")
        if shape.descending or not self.forms.is_steady(loop) or any(map(may_fault, operands(loop))):
            raise Declined("the loop's counter may wrap around")
        if step.value > LONGEST_STEP:
            raise Declined("the loop's step is so large that the end of a strip could overflow")
        if not self.is_fixed(shape.start):
            raise Declined("threads start the loop at different values")
        self.require_computable([shape.stop], (), "the loop's bound")
        return loop

    @cached_property
    def shape(self) -> Counted:
        shape = counted(self.loop) if self.loop else None
        assert shape is not None
        return shape

    def is_fixed(self, expr: Expr) -> bool:
        """The same for every thread, and known in front of the scope."""
        return self.inside.isdisjoint(variables(expr)) and self.facts.dependence.is_uniform(expr)

    def require_computable(self, exprs: Iterable[Expr], loops: Iterable[For], what: str) -> None:
        """That one thread can work the expressions out for another, before the scope runs."""
        headers = {loop.counter: [loop.start, loop.advance] for loop in loops}
        pending, seen = list(exprs), set[Var]()
        if any(map(may_fault, pending)):
            raise Declined(f"{what} divides by a value that may be zero")
        while pending:
            for variable in set(variables(pending.pop())) - seen:
                seen.add(variable)
                if self.is_fixed(variable):
                    continue
                sources = [self.definitions[variable]] if variable in self.definitions else headers.get(variable)
                if sources is None:
                    data = self.facts.dependence.reads_data(variable)
                    raise Declined(f"{what} depends on {'data in memory' if data else 'an earlier branch or loop'}")
                # What stands outside has been computed by every thread already.
                if variable in self.inside and any(map(may_fault, sources)):
                    raise Declined(f"{what} divides by a value that may be zero")
                pending += sources

    def extent(self, axis: Axis, strip: int) -> int:
        if isinstance(axis, Builtin):
            return self.facts.launch.block[axis.axis]
        return strip if axis is self.loop else self.forms.trips(axis) or 0


def _header(loop: Loop) -> list[Expr]:
    shape = counted(loop)
    return [shape.start, shape.stop] if shape else []


class Viewpoint:
    """Rewrites expressions to give what they would for another thread or iteration. `lets` must run first."""

    def __init__(self, stage: Stage, point: Mapping[Axis, Expr], first: Var | None, prefix: str, span: Span) -> None:
        """`first` is the strip's first counter value."""
        self._stage, self._point, self._first, self._prefix, self._span = stage, point, first, prefix, span
        self._loops = {axis.counter: axis for axis in point if isinstance(axis, For)}
        self._seen: dict[Var, Expr] = {}
        self.lets: list[Op] = []

    def of(self, expr: Expr) -> Expr:
        moved = transform(expr, self._leaf)
        return expr if moved is expr else fold(moved, keep_names=True)

    def _leaf(self, node: Expr) -> Expr:
        if isinstance(node, Builtin) and self._point.get(node, node) != node:
            return build.cast(self._point[node], U32)
        if not isinstance(node, Var) or self._stage.is_fixed(node):
            return node
        if node not in self._seen:
            self._seen[node] = self._counter(self._loops[node]) if node in self._loops else self._redefined(node)
        return self._seen[node]

    def _counter(self, loop: For) -> Expr:
        shape = counted(loop)
        assert shape is not None
        start = self._first if loop is self._stage.loop and self._first else self.of(shape.start)
        moved = build.mul(build.cast(self._point[loop], loop.counter.type), self.of(shape.step))
        moved = fold(moved, keep_names=True)
        match start:
            case Apply(Operator.NEG, (magnitude,)) if not shape.descending:
                return build.sub(moved, magnitude)
            case Const(value) if not shape.descending:
                return build.add(moved, int(value))
        return (build.sub if shape.descending else build.add)(start, moved)

    def _redefined(self, variable: Var) -> Expr:
        definition = self._stage.definitions[variable]
        value = self.of(definition)
        if value is definition and variable not in self._stage.inside:
            return variable
        if isinstance(value, Var | Const):
            return value
        copy = Var(variable.type, variable.name and f"{self._prefix}_{variable.name}")
        self.lets.append(Let(copy, value, span=self._span))
        return copy
