"""Takes out the wraparound of indices, and the rounding down of divisions, wherever nothing can be negative.

What is left is the plain arithmetic that the analyses see through.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from functools import partial

from warpwise.analysis.polynomial import Polynomial
from warpwise.ir import build
from warpwise.ir.exprs import Apply, Call, Expr, Var, transform
from warpwise.ir.liveness import receivers
from warpwise.ir.operators import Operator
from warpwise.ir.ops import Exit, For, If, Let, Loop, Op, Region
from warpwise.ir.types import I32, I64
from warpwise.ir.walk import map_operands
from warpwise.read.python import helpers
from warpwise.read.python.ranges import Facts, Ranges

_TRUNCATING = {helpers.floor_div(I64): Operator.DIV, helpers.floor_mod(I64): Operator.MOD}
_RANGE_TESTS = (helpers.in_range(I32), helpers.in_range(I64))


def settle_signs(body: Region, sizes: Collection[Var], scalars: Collection[Var]) -> tuple[Region, list[set[str]]]:
    """`sizes` are never negative. Also gives the sets of scalars that bound one and the same index."""
    negative: set[Var] = set()
    while True:
        # By induction: a carried value is taken not to be negative, until something negative is handed to it.
        walker = _Walker(sizes, scalars, set(negative))
        settled = walker.region(body, (), (), ())[0]
        if walker.negative == negative:
            return settled, _merged(walker.alike.values())
        negative = walker.negative


class _Walker:
    def __init__(self, sizes: Collection[Var], scalars: Collection[Var], negative: set[Var]) -> None:
        self.negative, self._scalars = negative, scalars
        self.alike: dict[Polynomial, set[str]] = {}
        self._ranges = Ranges()
        self._ranges.lowest |= dict.fromkeys(sizes, 0)

    def region(
        self, region: Region, facts: Facts, yields: Sequence[Var], carried: Sequence[Var]
    ) -> tuple[Region, Facts]:
        ops = []
        for op in region.ops:
            op, facts = self._op(op, facts, carried)
            ops.append(op)
        values = tuple(self._simplified(facts, value) for value in region.values)
        self._hand(receivers(region, yields, carried), values, facts)
        return Region(tuple(ops), values, region.exit), facts

    def _op(self, op: Op, facts: Facts, carried: Sequence[Var]) -> tuple[Op, Facts]:
        op, ranges = map_operands(op, partial(self._simplified, facts)), self._ranges
        if isinstance(op, Let):
            ranges.define(op.result, op.value, facts)
        elif isinstance(op, If):
            then, after_then = self.region(op.then, ranges.given(op.condition, True, facts), op.results, carried)
            other, after_other = self.region(
                op.otherwise, ranges.given(op.condition, False, facts), op.results, carried
            )
            op = replace(op, then=then, otherwise=other)
            self._assume(op.results)
            facts = (
                after_other if then.exit is not Exit.YIELD else after_then if other.exit is not Exit.YIELD else facts
            )
        elif isinstance(op, Loop):
            op = self._loop(op, facts)
        return op, facts

    def _loop(self, loop: Loop, facts: Facts) -> Loop:
        variables = [carry.variable for carry in loop.carried]
        self._hand(variables, [carry.initial for carry in loop.carried], facts)
        self._assume(variables)
        if isinstance(loop, For):
            facts = self._counting(loop, facts)
        condition = self._simplified(facts, loop.condition)
        body, _ = self.region(loop.body, self._ranges.given(condition, True, facts), variables, variables)
        self._ranges.growing.update(carry.result for carry in loop.carried)
        self._assume(carry.result for carry in loop.carried if carry.variable not in self.negative)
        return replace(loop, condition=condition, body=body)

    def _counting(self, loop: For, facts: Facts) -> Facts:
        match loop.advance:
            case Apply(Operator.ADD, (_, step)) if self._ranges.low(step, facts) >= 0:
                self._ranges.lowest[loop.counter] = self._ranges.low(loop.start, facts)
                return self._ranges.given(build.less(loop.counter, loop.start), False, facts)
            case Apply(Operator.SUB):
                return self._ranges.given(build.less(loop.start, loop.counter), False, facts)
        return facts

    def _assume(self, variables: Iterable[Var]) -> None:
        for var in variables:
            self._ranges.growing.add(var)
            if var not in self.negative:
                self._ranges.lowest[var] = 0

    def _hand(self, targets: Sequence[Var], values: Sequence[Expr], facts: Facts) -> None:
        for receiver, value in zip(targets, values, strict=True):
            if build.scalar_type(value).is_integer and self._ranges.low(value, facts) < 0:
                self.negative.add(receiver)

    def _simplified(self, facts: Facts, expr: Expr) -> Expr:
        def is_natural(value: Expr) -> bool:
            return self._ranges.low(value, facts) >= 0

        def simplify(node: Expr) -> Expr:
            match node:
                case Call(helpers.WRAP_INDEX, (index, extent)):
                    self._note_bounds(index, extent, facts)
                    return index if is_natural(index) else node
                case Call(function, (left, right)) if function in _TRUNCATING:
                    plain = is_natural(left) and is_natural(right)
                    return build.binary(_TRUNCATING[function], left, right) if plain else node
                case Call(function, (at, stop, step)) if function in _RANGE_TESTS and is_natural(step):
                    return build.less(at, stop)
            return node

        return transform(expr, simplify)

    def _note_bounds(self, index: Expr, extent: Expr, facts: Facts) -> None:
        position = self._ranges.form(index, facts)
        if position.constant is None and extent in self._scalars:
            limits = [extent]
            for margin in (fact + position for fact in facts):
                if margin.degree == 1 and len(margin.unknowns) == 1 and margin.terms[-1][1] == 1:
                    limits += map(self._ranges.atom, margin.unknowns)
            names = self.alike.setdefault(position - Polynomial.number(position.offset), set())
            names.update(limit.name or "" for limit in limits if isinstance(limit, Var) and limit in self._scalars)


def _merged(groups: Iterable[set[str]]) -> list[set[str]]:
    merged: list[set[str]] = []
    for group in groups:
        touching = [other for other in merged if other & group]
        merged = [other for other in merged if other not in touching] + [group.union(*touching)]
    return merged
