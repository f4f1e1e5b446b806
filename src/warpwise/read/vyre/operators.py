"""vyre's arithmetic in the IR's operators. Each function gives None where vyre defines no result for the types."""

from __future__ import annotations

from collections.abc import Callable

from warpwise.ir import build
from warpwise.ir.build import binary, select
from warpwise.ir.exprs import Apply, Const, Expr, nodes
from warpwise.ir.operators import Operator
from warpwise.ir.signatures import implied_type, is_well_typed
from warpwise.ir.types import BOOL, U32, U64, Scalar, Type
from warpwise.ir.vyre_format import BINARY, UNARY, widened

_SAME_BINARY = BINARY | {"WrappingAdd": Operator.ADD, "WrappingSub": Operator.SUB}
_SIGN_BLIND = {"Add", "Sub", "Mul", "WrappingAdd", "WrappingSub", "BitAnd", "BitOr", "BitXor", "Eq", "Ne"}
_ON_BOOLS = {"BitAnd", "BitOr", "BitXor", "Eq", "Ne"}
_UNPACKS = {"Unpack4Low": (0, 15), "Unpack4High": (4, 15), "Unpack8Low": (0, 255), "Unpack8High": (24, 255)}


def is_integer(type: Type) -> bool:
    return isinstance(type, Scalar) and type.is_integer


def truth(value: Expr) -> Expr:
    return value if value.type is BOOL else binary(Operator.NE, value, 0)


def _number(value: Expr) -> Expr:
    return build.cast(value, U32) if value.type is BOOL else value


def _applied(operator: Operator, *operands: Expr) -> Expr:
    return Apply(operator, operands, implied_type(operator, [each.type for each in operands]) or operands[0].type)


def _if_well_typed(expr: Expr) -> Expr | None:
    return expr if all(is_well_typed(node) for node in nodes(expr) if isinstance(node, Apply)) else None


def _wrapped_count(value: Expr, count: Expr) -> Expr:
    mask = 8 * value.type.size - 1
    if isinstance(count, Const) and count.type.is_integer:
        return build.const(int(count.value) & mask, count.type)
    return binary(Operator.BIT_AND, count, mask)


def _shifted(operator: Operator, value: Expr, count: Expr) -> Expr:
    return binary(operator, value, _wrapped_count(value, count))


def _rotated(towards: Operator, away: Operator) -> Callable[[Expr, Expr], Expr]:
    def rotated(value: Expr, count: Expr) -> Expr:
        back = build.const(-count.value, count.type) if isinstance(count, Const) else _applied(Operator.NEG, count)
        return binary(Operator.BIT_OR, _shifted(towards, value, count), _shifted(away, value, back))

    return rotated


def _saturating_mul(left: Expr, right: Expr) -> Expr:
    fits = binary(Operator.EQ, binary(Operator.MUL_HIGH, left, right), 0)
    return select(fits, binary(Operator.MUL, left, right), build.const(-1, build.scalar_type(left)))


_ON_UNSIGNED: dict[str, Callable[[Expr, Expr], Expr]] = {
    "AbsDiff": lambda a, b: binary(Operator.SUB, binary(Operator.MAX, a, b), binary(Operator.MIN, a, b)),
    "SaturatingAdd": lambda a, b: binary(Operator.ADD, a, binary(Operator.MIN, b, _applied(Operator.BIT_NOT, a))),
    "SaturatingSub": lambda a, b: binary(Operator.SUB, a, binary(Operator.MIN, a, b)),
    "SaturatingMul": _saturating_mul,
    "RotateLeft": _rotated(Operator.SHL, Operator.SHR),
    "RotateRight": _rotated(Operator.SHR, Operator.SHL),
}
BINARY_NAMES = {*_SAME_BINARY, *_ON_UNSIGNED, "Shl", "Shr", "Shuffle", "Ballot", "WaveReduce", "WaveBroadcast"}
UNARY_NAMES = {*UNARY, *_UNPACKS, "Ctz", "Sign", "Reciprocal"}


def _alike(left: Expr, right: Expr) -> tuple[Expr, Expr]:
    """A Bool beside an integer counts as 0 or 1."""
    if left.type is BOOL and is_integer(right.type):
        return build.cast(left, right.type), right
    return left, build.cast(right, left.type) if right.type is BOOL and is_integer(left.type) else right


def binary_op(name: str, left: Expr, right: Expr) -> Expr | None:
    if name in ("And", "Or"):
        return binary(BINARY[name], truth(left), truth(right))
    left, right = _alike(left, right)
    if name not in _ON_BOOLS:
        left, right = _number(left), _number(right)
    if name in _SIGN_BLIND and is_integer(left.type) and is_integer(right.type) and left.type.size == right.type.size:
        right = build.cast(right, left.type)
    if name in ("Shl", "Shr"):
        return _if_well_typed(_shifted(Operator(name.lower()), left, right))
    if name in _ON_UNSIGNED and left.type in (U32, U64):
        return _if_well_typed(_ON_UNSIGNED[name](left, right))
    return _if_well_typed(binary(_SAME_BINARY[name], left, right)) if name in _SAME_BINARY else None


def unary_op(name: str, value: Expr) -> Expr | None:
    if name == "LogicalNot":
        return _applied(Operator.NOT, truth(value))
    value = _number(value)
    type = build.scalar_type(value)
    zero, one = build.const(0, type), build.const(1, type)
    if name in UNARY:
        return _if_well_typed(_applied(UNARY[name], value))
    if name in _UNPACKS and type is U32:
        shift, mask = _UNPACKS[name]
        return binary(Operator.BIT_AND, binary(Operator.SHR, value, shift) if shift else value, mask)
    if name == "Ctz" and type.is_integer:
        below_lowest_bit = binary(Operator.BIT_AND, _applied(Operator.BIT_NOT, value), build.sub(value, 1))
        return _applied(Operator.POPCOUNT, below_lowest_bit)
    if name == "Sign" and type.is_float:
        zero_or_nan = select(binary(Operator.EQ, value, zero), zero, value)
        not_positive = select(build.less(value, zero), build.const(-1, type), zero_or_nan)
        return select(binary(Operator.GT, value, zero), one, not_positive)
    return binary(Operator.DIV, one, value) if name == "Reciprocal" and type.is_float else None


def cast(value: Expr, target: Scalar) -> Expr:
    return truth(value) if target is BOOL else build.cast(build.cast(value, target), widened(target))


def fma(*operands: Expr) -> Expr | None:
    return _if_well_typed(_applied(Operator.FMA, *operands))


def choice(condition: Expr, if_true: Expr, if_false: Expr) -> Expr | None:
    if not isinstance(condition.type, Scalar):
        return None
    return _if_well_typed(select(truth(condition), *_alike(if_true, if_false)))


def stored_as(value: Expr, type: Type) -> Expr | None:
    """What a word of this type holds after the value is stored in it."""
    if value.type == type:
        return value
    value = _number(value)
    if not isinstance(value.type, Scalar) or not isinstance(type, Scalar):
        return None
    if value.type.is_float == type.is_float:
        return build.cast(value, type)
    return _if_well_typed(Apply(Operator.BITCAST, (value,), type))
