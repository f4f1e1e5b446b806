"""Python's built-in functions, `math`, and CUDA's functions of numbers."""

from __future__ import annotations

import ast
import math
from collections.abc import Sequence
from functools import partial, reduce

from warpwise.errors import Unsupported
from warpwise.ir import build
from warpwise.ir.exprs import Apply, Expr
from warpwise.ir.operators import Operator
from warpwise.ir.types import BOOL, F32, F64, I32, I64, U32, U64, Scalar
from warpwise.read.python import arrays, operations
from warpwise.read.python.context import Context, LibraryFunction, number
from warpwise.read.python.promotion import FLOAT_PAIRS, FLOATS, INTEGERS, common, convert, overload, unify
from warpwise.read.python.values import Value, View, describe

_UNARY = {
    name: Operator(name)
    for names in ("sqrt exp exp2 expm1 log log2 log10 log1p erf erfc", "sin cos tan asin acos atan sinh cosh tanh")
    for name in names.split()
} | {"floor": Operator.FLOOR, "ceil": Operator.CEIL, "trunc": Operator.TRUNC, "fabs": Operator.ABS}
_BINARY = {"atan2": Operator.ATAN2, "hypot": Operator.HYPOT, "copysign": Operator.COPYSIGN, "fmod": Operator.MOD}
_TESTS = {"isnan": Operator.IS_NAN, "isinf": Operator.IS_INF, "isfinite": Operator.IS_FINITE}
_LIBDEVICE = {
    **{name: (operator, 1) for name, operator in _UNARY.items()},
    **{name: (Operator(name), 1) for name in ("rsqrt", "cbrt", "exp10", "rint", "round")},
    **{name: (operator, 2) for name, operator in _BINARY.items()},
    **{"pow": (Operator.POW, 2), "fmin": (Operator.MIN, 2), "fmax": (Operator.MAX, 2), "fma": (Operator.FMA, 3)},
}
_FAST = {
    **{f"fast_{name}f": (Operator(f"fast_{name}"), 1) for name in ("exp", "log", "log2", "sin", "cos")},
    **{"fast_powf": (Operator.FAST_POW, 2), "fast_fdividef": (Operator.FAST_DIV, 2)},
}
_MATH_TYPES = (I64, U64, F32, F64)


def _of_floats(operator: Operator, types: Sequence[Scalar], context: Context, node: ast.Call, *given: Value) -> Expr:
    """An overload for integers works in float64."""
    operands = list(map(number, given))
    type = common(types, operands)
    context.provenance.widened(operands, type, context.span(node))
    type = type if type.is_float else F64
    converted = tuple(convert(operand, type) for operand in operands)
    return Apply(operator, converted, BOOL if operator in _TESTS.values() else type)


def _floating(operator: Operator, count: int, types: Sequence[Scalar]) -> LibraryFunction:
    return LibraryFunction(partial(_of_floats, operator, types), "xyz"[:count])


def _math_pow(context: Context, node: ast.Call, base: Value, exponent: Value) -> Expr:
    given = [build.scalar_type(number(operand)) for operand in (base, exponent)]
    type, _ = overload((*FLOAT_PAIRS, (F32, I32), (F64, I32)), given)
    return _of_floats(Operator.POW, [type], context, node, base, exponent)


def _scaled(factor: float, context: Context, node: ast.Call, angle: Value) -> Expr:
    type = F32 if number(angle).type is F32 else F64
    return build.mul(convert(number(angle), type), build.const(factor, type))


def _extreme(operator: Operator, context: Context, node: ast.Call, *given: Value) -> Expr:
    items = given[0] if len(given) == 1 else given
    if not isinstance(items, tuple) or not items:
        raise Unsupported(f"`{operator}` of {describe(items)} is not supported")
    operands = list(map(number, items))
    type = unify(*map(build.scalar_type, operands))
    context.provenance.widened(operands, type, context.span(node))
    if type is BOOL:
        operator = Operator.AND if operator is Operator.MIN else Operator.OR
    return reduce(partial(build.binary, operator), (convert(operand, type) for operand in operands))


def _abs(context: Context, node: ast.Call, given: Value) -> Expr:
    type = common((*INTEGERS, *FLOATS), [number(given)])
    operand = convert(number(given), type)
    return Apply(Operator.ABS, (operand,), type) if type.is_signed or type.is_float else operand


def _int(context: Context, node: ast.Call, given: Value) -> Expr:
    return number(given) if build.scalar_type(number(given)).is_integer else convert(number(given), I64)


def _float(context: Context, node: ast.Call, given: Value) -> Expr:
    return number(given) if number(given).type is F32 else convert(number(given), F64)


def _round(context: Context, node: ast.Call, given: Value) -> Expr:
    return convert(_of_floats(Operator.RINT, FLOATS, context, node, given), I64)


def _len(context: Context, node: ast.Call, given: Value) -> Value:
    if isinstance(given, tuple):
        return build.const(len(given), I64)
    if not isinstance(given, View) or not given.open_axes:
        arrays.expect_more_axes(context, given)
        raise Unsupported(f"{describe(given)} has no length")
    return arrays.shape(given)[0]


def _operator(operator: ast.operator, context: Context, node: ast.Call, left: Value, right: Value) -> Expr:
    return operations.binary(context, operator, number(left), number(right), context.span(node))


def _divmod(context: Context, node: ast.Call, left: Value, right: Value) -> Value:
    type = common(_MATH_TYPES, [number(left), number(right)])
    left, right = convert(number(left), type), convert(number(right), type)
    return tuple(_operator(operator, context, node, left, right) for operator in (ast.FloorDiv(), ast.Mod()))


def _bits(operator: Operator, context: Context, node: ast.Call, given: Value) -> Expr:
    operand = context.integer(given, "the operand")
    if operator is Operator.BIT_REVERSE:
        operand = convert(operand, common((U32, U64), [operand]))
    elif operand.type.size < 4:
        raise Unsupported("counting the bits of an integer that has fewer than 32 is not supported")
    return Apply(operator, (operand,), U32 if operator is Operator.FIRST_SET else operand.type)


def _selp(context: Context, node: ast.Call, test: Value, first: Value, second: Value) -> Expr:
    if number(first).type != number(second).type:
        raise Unsupported("the two values of `cuda.selp` must have one type")
    return build.select(convert(number(test), BOOL), number(first), number(second))


FUNCTIONS = {
    **{f"math.{name}": _floating(operator, 1, _MATH_TYPES) for name, operator in (_UNARY | _TESTS).items()},
    **{f"math.{name}": _floating(_BINARY[name], 2, _MATH_TYPES) for name in ("atan2", "hypot")},
    **{f"math.{name}": _floating(_BINARY[name], 2, FLOATS) for name in ("copysign", "fmod")},
    **{f"numba.cuda.libdevice.{name}": _floating(*shape, [F64]) for name, shape in _LIBDEVICE.items()},
    **{f"numba.cuda.libdevice.{name}f": _floating(*shape, [F32]) for name, shape in _LIBDEVICE.items()},
    **{f"numba.cuda.libdevice.{name}": _floating(*shape, [F32]) for name, shape in _FAST.items()},
    "math.pow": LibraryFunction(_math_pow, "xy"),
    "math.radians": LibraryFunction(partial(_scaled, math.pi / 180), "x"),
    "math.degrees": LibraryFunction(partial(_scaled, 180 / math.pi), "x"),
    "builtins.min": LibraryFunction(partial(_extreme, Operator.MIN), None),
    "builtins.max": LibraryFunction(partial(_extreme, Operator.MAX), None),
    "builtins.abs": LibraryFunction(_abs, "x"),
    "builtins.int": LibraryFunction(_int, "x"),
    "builtins.float": LibraryFunction(_float, "x"),
    "builtins.bool": LibraryFunction(lambda context, node, given: convert(number(given), BOOL), "x"),
    "builtins.round": LibraryFunction(_round, "x"),
    "builtins.len": LibraryFunction(_len, "x"),
    "builtins.pow": LibraryFunction(partial(_operator, ast.Pow()), "xy"),
    "builtins.divmod": LibraryFunction(_divmod, "xy"),
    "numba.cuda.fma": _floating(Operator.FMA, 3, FLOATS),
    "numba.cuda.cbrt": _floating(Operator.CBRT, 1, FLOATS),
    "numba.cuda.selp": LibraryFunction(_selp, "abc"),
    "numba.cuda.popc": LibraryFunction(partial(_bits, Operator.POPCOUNT), "x"),
    "numba.cuda.clz": LibraryFunction(partial(_bits, Operator.LEADING_ZEROS), "x"),
    "numba.cuda.ffs": LibraryFunction(partial(_bits, Operator.FIRST_SET), "x"),
    "numba.cuda.brev": LibraryFunction(partial(_bits, Operator.BIT_REVERSE), "x"),
}
