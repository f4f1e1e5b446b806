"""Which of the IR's casts C++ makes by itself, so that they need not be written."""

from __future__ import annotations

import numpy as np

from warpwise.ir import build
from warpwise.ir.arithmetic import compute, value_of
from warpwise.ir.exprs import Apply, Const, Expr, nodes
from warpwise.ir.operators import Operator
from warpwise.ir.signatures import BIT_COUNTS, SHIFTS
from warpwise.ir.types import BOOL, I32, U8, U16, U32, Scalar


def promoted(type: Scalar) -> Scalar:
    return I32 if type.size < 4 else type


def common_type(left: Expr, right: Expr) -> Scalar:
    """C's usual arithmetic conversions."""
    types = promoted(build.scalar_type(left)), promoted(build.scalar_type(right))
    return max(types, key=lambda type: (type.is_float, type.size, not type.is_signed))


def uncast(expr: Expr) -> Expr:
    return expr.operands[0] if isinstance(expr, Apply) and expr.operator is Operator.CAST else expr


def _plain(expr: Expr) -> Expr:
    """Without its cast or its suffix, for a place that converts it back."""
    if isinstance(expr, Const) and expr.name is None and expr.type.is_integer and abs(expr.value) <= I32.limits[1]:
        return build.const(expr.value)
    inner = uncast(expr)
    # A compiler warns where it changes a constant's value unasked.
    may_change = inner is not expr and not keeps_value(inner, build.scalar_type(expr))
    return expr if may_change and all(isinstance(node, Apply | Const) for node in nodes(inner)) else inner


def keeps_value(expr: Expr, type: Scalar) -> bool:
    source = build.scalar_type(expr)
    if source.is_float or type.is_float:
        return type.is_float
    low, high = (expr.value, expr.value) if isinstance(expr, Const) else source.limits
    return type.limits[0] <= low and high <= type.limits[1]


def assigned(expr: Expr) -> Expr:
    """As the right side of an assignment, or as an argument. A cast that cuts off a fraction stays in sight."""
    inner = _plain(expr)
    if inner is expr or expr.type is BOOL:
        return expr
    return expr if build.scalar_type(inner).is_float and not build.scalar_type(expr).is_float else inner


def counted(expr: Expr) -> Expr:
    """As a subscript or the count of a shift, where only its value matters."""
    inner = _plain(expr)
    return inner if keeps_value(inner, build.scalar_type(expr)) and inner.type is not BOOL else expr


def balanced(left: Expr, right: Expr, comparing: bool = False) -> tuple[Expr, Expr]:
    """Two operands of one type, less the casts that the operator between them implies."""
    type = build.scalar_type(left)
    first, second = _plain(left), _plain(right)
    if comparing:  # compilers warn of a comparison that changes a sign
        first, second = (
            new if keeps_value(new, type) and new.type is not BOOL else old
            for new, old in ((first, left), (second, right))
        )
    choices = (first, second), (left, second), (first, right)
    return next((pair for pair in choices if common_type(*pair) is type), (left, right))


def saturated(cast: Apply) -> Const | None:
    """The value of a cast of a float constant that does not fit, which C++ leaves undefined."""
    (operand,), type = cast.operands, build.scalar_type(cast)
    if not (isinstance(operand, Const) and operand.type.is_float and type.is_integer):
        return None
    if type.limits[0] <= operand.value <= type.limits[1]:
        return None
    with np.errstate(all="ignore"):
        return build.const(compute(Operator.CAST, [value_of(operand)], type).item(), type)


def widened(node: Apply) -> Expr:
    """The same value, computed in 32 bits: C++ has no arithmetic on narrower types."""
    operator, first = node.operator, node.operands[0]
    narrow = build.scalar_type(first)
    spare_bits = 32 - 8 * narrow.size
    if operator in BIT_COUNTS or operator is Operator.BIT_REVERSE:
        bits = build.cast(build.cast(first, U8 if narrow.size == 1 else U16), U32)
        wide: Expr = Apply(operator, (bits,), I32 if operator in BIT_COUNTS else U32)
        if operator is Operator.LEADING_ZEROS:
            wide = build.sub(wide, spare_bits)
        elif operator is Operator.BIT_REVERSE:
            wide = build.binary(Operator.SHR, wide, spare_bits)
        return build.cast(wide, node.type)
    may_overflow = operator is Operator.SHL or (narrow is U16 and operator in (Operator.MUL, Operator.MUL_HIGH))
    type = U32 if may_overflow else I32
    operands = tuple(build.cast(operand, type) for operand in node.operands)
    if operator in SHIFTS:
        operands = operands[0], node.operands[1]
    if operator is Operator.MUL_HIGH:
        return build.cast(build.binary(Operator.SHR, Apply(Operator.MUL, operands, type), 8 * narrow.size), narrow)
    return build.cast(Apply(operator, operands, type), narrow)
