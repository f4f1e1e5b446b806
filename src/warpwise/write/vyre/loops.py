"""Recasts a `For` as the one loop that vyre has: a u32 counter that goes up by 1 to a bound."""

from __future__ import annotations

from dataclasses import replace
from functools import reduce
from typing import NamedTuple

import numpy as np

from warpwise.errors import Unsupported
from warpwise.ir import build
from warpwise.ir.arithmetic import Value, compute, value_of
from warpwise.ir.build import binary
from warpwise.ir.exprs import Apply, Const, Expr, Var, nodes, variables
from warpwise.ir.operators import MIRRORED, Operator
from warpwise.ir.ops import Carry, Exit, For, Let, Region
from warpwise.ir.types import U32, U64

_MOST_COUNTED_TRIPS = 1 << 12


class CountingLoop(NamedTuple):
    counter: Var
    low: Expr
    high: Expr
    body: Region
    carried: tuple[Carry, ...]


def counting_loop(loop: For) -> CountingLoop:
    counter, body = loop.counter, loop.body
    if body.exit is Exit.CONTINUE:
        body = replace(body, exit=Exit.YIELD)
    match loop.condition:
        case Apply(Operator.LT, (left, high)) if left is counter and counter.type is U32:
            if loop.advance == build.add(counter, 1) and counter not in variables(high):
                return CountingLoop(counter, loop.start, high, body, loop.carried)
    trip, first = Var(U32, counter.name), build.const(0, U32)
    if (stride := _stride(loop)) and (trips := _trips(loop, *stride)):
        value = binary(stride[0], loop.start, binary(Operator.MUL, build.cast(trip, counter.type), stride[1]))
        return CountingLoop(trip, first, trips, replace(body, ops=(Let(counter, value), *body.ops)), loop.carried)
    if (count := _counted_trips(loop)) is not None:
        body = replace(body, values=(*body.values, loop.advance)) if body.exit is Exit.YIELD else body
        carried = (*loop.carried, Carry(counter, loop.start, Var(counter.type)))
        return CountingLoop(trip, first, build.const(count, U32), body, carried)
    raise Unsupported("a vyre descriptor has only loops whose trip count is known when they start", loop.span.line)


def _offset(expr: Expr, counter: Var) -> tuple[Operator, Expr] | None:
    """`counter + amount` or `counter - amount`, where the amount does not depend on the counter."""
    match expr:
        case Apply(Operator.ADD | Operator.SUB as sign, (left, amount)) if left is counter:
            pass
        case Apply(Operator.ADD as sign, (amount, right)) if right is counter:
            pass
        case _:
            return None
    return None if counter in variables(amount) else (sign, amount)


def _stride(loop: For) -> tuple[Operator, Expr] | None:
    match _offset(loop.advance, loop.counter):
        case _ if not build.scalar_type(loop.counter).is_integer:
            return None
        case _, Const(0):
            return None
        case sign, Const(value, type) if value < 0:
            return Operator.SUB if sign is Operator.ADD else Operator.ADD, build.const(-value, type)
        case stride:
            return stride


def _trips(loop: For, sign: Operator, step: Expr) -> Expr | None:
    """The loop ends when its first test fails. A counter that wraps around never ends a correct loop."""
    counts = []
    for test in build.conjuncts(loop.condition):
        if not isinstance(test, Apply) or test.operator not in MIRRORED:
            return None
        operator, (moving, bound) = test.operator, test.operands
        if loop.counter in variables(bound):
            operator, moving, bound = MIRRORED[operator], bound, moving
        offset = _offset(moving, loop.counter)
        towards = (Operator.LT, Operator.LE) if sign is Operator.ADD else (Operator.GT, Operator.GE)
        if loop.counter in variables(bound) or operator not in towards or not (offset or moving is loop.counter):
            return None
        start = binary(offset[0], loop.start, offset[1]) if offset else loop.start
        low, high = (start, bound) if sign is Operator.ADD else (bound, start)
        unsigned = U64 if start.type.size == 8 else U32
        distance = build.sub(build.cast(high, unsigned), build.cast(low, unsigned))
        if operator is towards[0]:
            distance = build.sub(distance, 1)
        count = build.cast(build.add(binary(Operator.DIV, distance, build.cast(step, unsigned)), 1), U32)
        counts.append(build.select(binary(operator, start, bound), count, build.const(0, U32)))
    if not counts:
        return None
    trips = reduce(lambda left, right: binary(Operator.MIN, left, right), counts)
    return build.const(int(_evaluated(trips, {})), U32) if _depends_only_on(None, trips) else trips


def _counted_trips(loop: For) -> int | None:
    """Runs a loop such as `for (s = 16; s > 0; s >>= 1)`, whose header has only constants."""
    if not _depends_only_on(loop.counter, loop.start, loop.condition, loop.advance):
        return None
    value = _evaluated(loop.start, {})
    for trips in range(_MOST_COUNTED_TRIPS):
        if not _evaluated(loop.condition, {loop.counter: value}):
            return trips
        value = _evaluated(loop.advance, {loop.counter: value})
    return None


def _depends_only_on(counter: Var | None, *exprs: Expr) -> bool:
    return all(node is counter or isinstance(node, Apply | Const) for expr in exprs for node in nodes(expr))


def _evaluated(expr: Expr, values: dict[Expr, Value]) -> Value:
    if isinstance(expr, Apply):
        with np.errstate(all="ignore"):
            return compute(expr.operator, [_evaluated(operand, values) for operand in expr.operands], expr.type)
    return value_of(expr) if isinstance(expr, Const) else values[expr]
