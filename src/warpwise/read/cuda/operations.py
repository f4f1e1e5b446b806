"""The binary operators, on numbers and on pointers."""

from __future__ import annotations

from warpwise.errors import Unsupported
from warpwise.ir import build
from warpwise.ir.exprs import Expr
from warpwise.ir.operators import COMPARISONS, Operator
from warpwise.read.cuda.context import Context
from warpwise.read.cuda.syntax import Node
from warpwise.read.cuda.types import common_type, convert, pointee_of, promoted
from warpwise.read.cuda.values import Either, Value, as_expr, as_pointer

_OPERATORS = {
    "+": Operator.ADD,
    "-": Operator.SUB,
    "*": Operator.MUL,
    "/": Operator.DIV,
    "%": Operator.MOD,
    "&": Operator.BIT_AND,
    "|": Operator.BIT_OR,
    "^": Operator.BIT_XOR,
    "<<": Operator.SHL,
    ">>": Operator.SHR,
    "==": Operator.EQ,
    "!=": Operator.NE,
    "<": Operator.LT,
    "<=": Operator.LE,
    ">": Operator.GT,
    ">=": Operator.GE,
}
Operand = tuple[Node, Value]


def binary(context: Context, spelling: str, left: Operand, right: Operand) -> Value:
    if spelling not in _OPERATORS:
        raise Unsupported(f"the operator `{spelling}` is not supported")
    operator = _OPERATORS[spelling]
    if isinstance(left[1], Expr) and isinstance(right[1], Expr):
        return _arithmetic(operator, left[1], right[1])
    (node, pointer), (_, other) = (right, left) if isinstance(left[1], Expr) else (left, right)
    if isinstance(other, Expr) and operator in (Operator.ADD, Operator.SUB):
        if build.is_const(other, 0):
            return pointer
        return _advanced(context, pointer, other, pointee_of(node).size, operator is Operator.SUB)
    if operator is not Operator.SUB and operator not in COMPARISONS:
        return _arithmetic(operator, as_expr(left[1]), as_expr(right[1]))
    first, second, unit = context.buffers.positions(as_pointer(left[1]), as_pointer(right[1]))
    if operator in COMPARISONS:
        return build.binary(operator, first, second)
    distance, stride = build.sub(first, second), pointee_of(node).size
    return distance if unit == stride else build.binary(Operator.DIV, build.mul(distance, unit), stride)


def _advanced(context: Context, pointer: Value, distance: Expr, stride: int, backwards: bool) -> Value:
    if isinstance(pointer, Either):
        moved = (_advanced(context, each, distance, stride, backwards) for each in (pointer.first, pointer.second))
        return Either(pointer.condition, *moved)
    return context.buffers.advance(as_pointer(pointer), distance, stride, backwards)


def _arithmetic(operator: Operator, left: Expr, right: Expr) -> Expr:
    """clang has converted the operands already, except the left one of a compound assignment."""
    left_type, right_type = build.scalar_type(left), build.scalar_type(right)
    if operator in (Operator.SHL, Operator.SHR):
        return build.binary(operator, convert(left, promoted(left_type)), convert(right, promoted(right_type)))
    type = common_type(left_type, right_type)
    return build.binary(operator, convert(left, type), convert(right, type))
