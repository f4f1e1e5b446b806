"""Shorthand for making expressions. Python numbers take the type of the expression beside them."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from functools import reduce

import numpy as np

from warpwise.errors import Unsupported
from warpwise.ir.exprs import BLOCK_DIMS, THREAD_IDS, Apply, Const, Expr, Var
from warpwise.ir.operators import COMPARISONS, NEGATED, Operator
from warpwise.ir.ops import FULL_UNROLL, For, Op, Region
from warpwise.ir.types import BOOL, F32, I32, U32, Scalar, Type, Vector

TRUE, FALSE = Const(1, BOOL), Const(0, BOOL)


def const(value: int | float, type: Scalar = I32, name: str | None = None) -> Const:
    """`value` rounded or wrapped to `type`."""
    if type is F32:
        with np.errstate(over="ignore"):
            return Const(float(np.float32(value)), type, name)
    if type.is_float:
        return Const(float(value), type, name)
    if type is BOOL:
        return Const(int(bool(value)), type, name)
    low, high = type.limits
    return Const((int(value) - low) % (high - low + 1) + low, type, name)


def zero(type: Type) -> Expr:
    if isinstance(type, Vector):
        return Apply(Operator.PACK, (const(0, type.element),) * type.count, type)
    if not isinstance(type, Scalar):
        raise Unsupported(f"there is no zero of the type {getattr(type, 'name', 'array')}")
    return const(0, type)


def scalar_type(expr: Expr) -> Scalar:
    assert isinstance(expr.type, Scalar), f"{expr.type} is not a scalar"
    return expr.type


def is_integer(expr: Expr) -> bool:
    return isinstance(expr.type, Scalar) and expr.type.is_integer


def is_const(expr: Expr, value: int) -> bool:
    return isinstance(expr, Const) and not expr.type.is_float and expr.value == value


def binary(operator: Operator, left: Expr, right: Expr | int) -> Expr:
    if isinstance(right, int):
        right = const(right, scalar_type(left))
    return Apply(operator, (left, right), BOOL if operator in COMPARISONS else left.type)


def add(left: Expr, right: Expr | int) -> Expr:
    if isinstance(right, int) and right <= 0:
        return sub(left, -right)
    if not isinstance(right, int) and (is_const(left, 0) or is_const(right, 0)):
        return right if is_const(left, 0) else left
    return binary(Operator.ADD, left, right)


def sub(left: Expr, right: Expr | int) -> Expr:
    nothing = right == 0 if isinstance(right, int) else is_const(right, 0)
    return left if nothing else binary(Operator.SUB, left, right)


def mul(left: Expr, right: Expr | int) -> Expr:
    return left if right == 1 else binary(Operator.MUL, left, right)


def less(left: Expr, right: Expr | int) -> Expr:
    return binary(Operator.LT, left, right)


def cast(value: Expr, type: Type) -> Expr:
    if value.type == type:
        return value
    if isinstance(value, Const) and isinstance(type, Scalar) and not value.type.is_float and not type.is_float:
        return const(value.value, type)
    return Apply(Operator.CAST, (value,), type)


def select(condition: Expr, if_true: Expr, if_false: Expr) -> Expr:
    return Apply(Operator.SELECT, (condition, if_true, if_false), if_true.type)


def lane(vector: Expr, number: int) -> Expr:
    assert isinstance(vector.type, Vector)
    if isinstance(vector, Apply) and vector.operator is Operator.PACK:
        return vector.operands[number]
    return Apply(Operator.LANE, (vector, const(number)), vector.type.element)


def thread_number(block: Sequence[int], first_axis: int = 0, ids: Sequence[Expr] = THREAD_IDS) -> Expr:
    """A thread's place in its block, counting along x first; or that of its row, from axis 1."""
    total = zero(U32)
    for axis in (axis for axis in (2, 1, 0) if axis >= first_axis and block[axis] > 1):
        total = ids[axis] if is_const(total, 0) else add(mul(total, block[axis]), ids[axis])
    return total


def block_sizes(block: Sequence[int]) -> dict[Expr, Expr]:
    """The numbers to put in the place of `blockDim`."""
    return {dim: const(size, U32) for dim, size in zip(BLOCK_DIMS, block, strict=True)}


def repeated(times: int, name: str, body: Callable[[Expr], Iterable[Op]]) -> list[Op]:
    """`body` for 0, 1 and so on, in a loop that the compiler unrolls. For one time there is no loop."""
    if times == 1:
        return list(body(const(0)))
    counter = Var(I32, name)
    return [
        For(counter, const(0), less(counter, times), add(counter, 1), Region(tuple(body(counter))), (), FULL_UNROLL)
    ]


def all_of(conditions: Iterable[Expr]) -> Expr:
    distinct = [condition for condition in dict.fromkeys(conditions) if condition != TRUE]
    return reduce(lambda left, right: binary(Operator.AND, left, right), distinct) if distinct else TRUE


def any_of(conditions: Iterable[Expr]) -> Expr:
    distinct = [condition for condition in dict.fromkeys(conditions) if condition != FALSE]
    return reduce(lambda left, right: binary(Operator.OR, left, right), distinct) if distinct else FALSE


def extreme(operator: Operator, values: Iterable[Expr]) -> Expr:
    """The MIN or the MAX of them all."""
    distinct = list(dict.fromkeys(values))
    if (half := len(distinct) // 2) > 4:  # a chain of thousands would be too deep for every later stage
        distinct = [extreme(operator, distinct[:half]), extreme(operator, distinct[half:])]
    return reduce(lambda left, right: binary(operator, left, right), distinct)


def negate(condition: Expr) -> Expr:
    """`not condition`, pushed inward: `row >= m || col >= n` gives `row < m && col < n`."""
    match condition:
        case Const():
            return FALSE if condition.value else TRUE
        case Apply(Operator.NOT, (inner,)):
            return inner
        case Apply(Operator.AND, (left, right)):
            return binary(Operator.OR, negate(left), negate(right))
        case Apply(Operator.OR, (left, right)):
            return binary(Operator.AND, negate(left), negate(right))
        case Apply(operator, (left, right)) if operator in COMPARISONS and not scalar_type(left).is_float:
            return binary(NEGATED[operator], left, right)
    return Apply(Operator.NOT, (condition,), BOOL)


def conjuncts(condition: Expr) -> list[Expr]:
    if isinstance(condition, Apply) and condition.operator is Operator.AND:
        return [part for operand in condition.operands for part in conjuncts(operand)]
    return [] if condition == TRUE else [condition]
