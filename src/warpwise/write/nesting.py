"""Decides which ops are written inside the expression that uses them, as in `y[i] = a * x[i]`."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from warpwise.ir.exprs import Apply, Call, Const, Expr, Var, nodes, variables
from warpwise.ir.kernel import KernelDescriptor
from warpwise.ir.operators import Operator
from warpwise.ir.ops import Atomic, Exit, For, If, Let, Load, Loop, Op, Region, Shuffle, Store, Vote
from warpwise.ir.types import Scalar
from warpwise.ir.walk import map_regions, operands, results, uses

_MOST_NODES = 60  # a larger value gets a line of its own
_SHORT_CIRCUITS = (Operator.AND, Operator.OR, Operator.SELECT)


class Nesting:
    """`body` lacks the ops that moved into expressions; `inlined` has them, by their results."""

    def __init__(self, kernel: KernelDescriptor, body: Region, has_lazy_choice: bool = True) -> None:
        self._kernel, self._has_lazy_choice = kernel, has_lazy_choice
        self._uses = Counter(uses(body))
        self._sizes: dict[Var, int] = {}
        self._ordered: set[Var] = set()  # values that must not move past any other op
        self.inlined: dict[Var, Op] = {}
        self.body = self._region(body)

    def is_choice(self, op: Op) -> bool:
        """Whether it is an `If` that can be written with `?:`."""
        if not isinstance(op, If) or len(op.results) != 1 or not isinstance(op.results[0].type, Scalar):
            return False
        if any(branch.ops or branch.exit is not Exit.YIELD for branch in (op.then, op.otherwise)):
            return False
        name, values = op.results[0].name, (*op.then.values, *op.otherwise.values)
        if not self._has_lazy_choice and any(var in self.inlined for value in values for var in variables(value)):
            return False
        return name is None or not any(isinstance(value, Var) and value.name == name for value in values)

    def parts(self, op: Op) -> list[Expr]:
        """The expressions that are written where the op is."""
        if isinstance(op, If) and self.is_choice(op):
            return [op.condition, *op.then.values, *op.otherwise.values]
        return operands(op)

    def reads(self, exprs: Iterable[Expr]) -> Iterator[Var]:
        """The variables that the written expressions name."""
        for expr in exprs:
            for var in variables(expr):
                if var in self.inlined:
                    yield from self.reads(self.parts(self.inlined[var]))
                else:
                    yield var

    def _region(self, region: Region) -> Region:
        ops: list[Op] = []
        waiting: dict[Var, Op] = {}
        last_ordered = False
        for op in (map_regions(op, self._region) for op in region.ops):
            self._absorb(_evaluated_once(op), waiting, whole_vectors=isinstance(op, Store))
            is_value = isinstance(op, Let | Load | Atomic | Shuffle | Vote) or self.is_choice(op)
            inner = [var for part in self.parts(op) for var in variables(part) if var in self.inlined]
            ordered = not is_value or self._has_effect(op) or not self._ordered.isdisjoint(inner)
            if ordered or last_ordered:
                waiting.clear()
            last_ordered = ordered
            if is_value:
                self._offer(op, inner, ordered, waiting)
            ops += _with_defaults(op) if isinstance(op, If) and not is_value else [op]
        self._absorb(region.values, waiting, whole_vectors=True)
        kept = (op for op in ops if not any(result in self.inlined for result in results(op)))
        return replace(region, ops=tuple(kept))

    def _has_effect(self, op: Op) -> bool:
        if isinstance(op, Load):
            return self._kernel.binding(op.address.slot).volatile
        return not isinstance(op, Let | If)

    def _offer(self, op: Op, inner: list[Var], ordered: bool, waiting: dict[Var, Op]) -> None:
        (result,) = results(op)
        size = sum(1 for part in self.parts(op) for _ in nodes(part)) + sum(self._sizes[var] for var in inner)
        if result.name is None and self._uses[result] == 1 and size <= _MOST_NODES:
            waiting[result], self._sizes[result] = op, size
            if ordered:
                self._ordered.add(result)

    def _absorb(self, exprs: Sequence[Expr], waiting: dict[Var, Op], whole_vectors: bool) -> None:
        """A vector moves only as a whole operand: `a[i].x` would be a narrower load than `a[i]`."""
        for expr in exprs:
            for var in _always_evaluated(expr):
                if var in waiting and (isinstance(var.type, Scalar) or (whole_vectors and var is expr)):
                    self.inlined[var] = waiting.pop(var)


def _evaluated_once(op: Op) -> list[Expr]:
    if isinstance(op, Loop):
        return [*(carry.initial for carry in op.carried), *([op.start] if isinstance(op, For) else [])]
    return operands(op) if isinstance(op, Let | Load | Store | Atomic | Shuffle | Vote | If) else []


def _always_evaluated(expr: Expr) -> Iterator[Var]:
    pending = [expr]
    while pending:
        node = pending.pop()
        if isinstance(node, Var):
            yield node
        elif isinstance(node, Apply) and node.operator in _SHORT_CIRCUITS:
            pending.append(node.operands[0])
        elif isinstance(node, Apply | Call):
            pending += node.operands


def _with_defaults(op: If) -> list[Op]:
    """`x = 0; if (c) {...}` needs no `else`."""
    if op.otherwise.ops or op.otherwise.exit is not Exit.YIELD or op.then.exit is not Exit.YIELD:
        return [op]
    defaults: list[Op] = []
    values = list(op.otherwise.values)
    for at, (result, value) in enumerate(zip(op.results, values, strict=True)):
        if all(isinstance(node, Const) or _is_pack(node) for node in nodes(value)):
            values[at] = default = Var(result.type, result.name)
            defaults.append(Let(default, value))
    return [*defaults, replace(op, otherwise=Region((), tuple(values)))]


def _is_pack(expr: Expr) -> bool:
    return isinstance(expr, Apply) and expr.operator is Operator.PACK
