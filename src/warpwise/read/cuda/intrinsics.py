"""What the functions of the prelude mean."""

from __future__ import annotations

from dataclasses import replace

from warpwise.errors import Unsupported
from warpwise.ir.exprs import Apply, Expr
from warpwise.ir.kernel import MemoryClass
from warpwise.ir.operators import Operator
from warpwise.ir.ops import (
    Atomic,
    AtomicKind,
    Barrier,
    Fence,
    Scope,
    Shuffle,
    ShuffleKind,
    Trap,
    Vote,
    VoteKind,
)
from warpwise.ir.types import BOOL, U32, Type
from warpwise.read.cuda import expressions, places
from warpwise.read.cuda.constants import evaluated
from warpwise.read.cuda.context import Context
from warpwise.read.cuda.syntax import Kind, Node
from warpwise.read.cuda.types import TEXEL, convert, type_of
from warpwise.read.cuda.values import NOTHING, Memory, Value, as_pointer

# Those that the IR calls as <cmath> does.
_SAME_NAME = (
    *("sqrt", "rsqrt", "cbrt", "exp", "exp2", "exp10", "expm1", "log", "log2", "log10", "log1p", "erf", "erfc"),
    *("sin", "cos", "tan", "asin", "acos", "atan", "sinh", "cosh", "tanh", "atan2", "hypot", "copysign", "pow"),
    *("floor", "ceil", "trunc", "round", "rint", "fma"),
)
_MATHS = {name: Operator(name) for name in _SAME_NAME} | {
    "fabs": Operator.ABS,
    "fmin": Operator.MIN,
    "fmax": Operator.MAX,
    "fmod": Operator.MOD,
    "nearbyint": Operator.RINT,
}


def _by_name(table: dict[Operator, str]) -> dict[str, Operator]:
    return {name: operator for operator, names in table.items() for name in names.split()}


# Operands take the type of the result.
_UNIFORM = (
    _MATHS
    | {f"{name}f": operator for name, operator in _MATHS.items()}
    | _by_name(
        {
            Operator.MIN: "min umin",
            Operator.MAX: "max umax",
            Operator.ABS: "abs labs llabs",
            Operator.FMA: "__fmaf_rn __fma_rn",
            Operator.MUL_HIGH: "__mulhi __umulhi __mul64hi __umul64hi",
            Operator.BIT_REVERSE: "__brev __brevll",
            Operator.SATURATE: "__saturatef",
            Operator.FAST_EXP: "__expf",
            Operator.FAST_LOG: "__logf",
            Operator.FAST_LOG2: "__log2f",
            Operator.FAST_SIN: "__sinf",
            Operator.FAST_COS: "__cosf",
            Operator.FAST_POW: "__powf",
            Operator.FAST_DIV: "__fdividef",
            Operator.UNFUSED_ADD: "__fadd_rn __dadd_rn",
            Operator.UNFUSED_MUL: "__fmul_rn __dmul_rn",
        }
    )
)
# Operands keep their types.
_MIXED = _by_name(
    {
        Operator.POPCOUNT: "__popc __popcll",
        Operator.LEADING_ZEROS: "__clz __clzll",
        Operator.FIRST_SET: "__ffs __ffsll",
        Operator.IS_NAN: "isnan",
        Operator.IS_INF: "isinf",
        Operator.IS_FINITE: "isfinite",
        Operator.CAST: "__float2int_rz __int2float_rn __uint2float_rn __double2float_rn",
        Operator.BITCAST: "__float_as_int __float_as_uint __int_as_float __uint_as_float "
        "__double_as_longlong __longlong_as_double",
    }
)
_ROUNDED = {"__float2int_rn": Operator.RINT, "__float2int_rd": Operator.FLOOR, "__float2int_ru": Operator.CEIL}
_ATOMICS = {
    "atomicAdd": AtomicKind.ADD,
    "atomicSub": AtomicKind.SUB,
    "atomicMin": AtomicKind.MIN,
    "atomicMax": AtomicKind.MAX,
    "atomicAnd": AtomicKind.AND,
    "atomicOr": AtomicKind.OR,
    "atomicXor": AtomicKind.XOR,
    "atomicExch": AtomicKind.EXCHANGE,
    "atomicCAS": AtomicKind.COMPARE_EXCHANGE,
    "atomicInc": AtomicKind.INCREMENT,
    "atomicDec": AtomicKind.DECREMENT,
}
_SHUFFLES = {
    "__shfl_sync": ShuffleKind.INDEX,
    "__shfl_up_sync": ShuffleKind.UP,
    "__shfl_down_sync": ShuffleKind.DOWN,
    "__shfl_xor_sync": ShuffleKind.XOR,
}
_VOTES = {"__ballot_sync": VoteKind.BALLOT, "__any_sync": VoteKind.ANY, "__all_sync": VoteKind.ALL}
_FENCES = {"__threadfence_block": Scope.BLOCK, "__threadfence": Scope.DEVICE, "__threadfence_system": Scope.SYSTEM}
_HINTED_LOADS, _HINTED_STORES = ("__ldcs", "__ldcg"), ("__stcs", "__stcg")
_CONSTANTS = ("__builtin_inf", "__builtin_inff", "__builtin_nanf", "__builtin_huge_val", "__builtin_huge_valf")


def is_intrinsic(name: str) -> bool:
    """Whether the prelude has a pure function of that name."""
    return name in _UNIFORM or name in _MIXED or name in _ROUNDED


def intrinsic(context: Context, name: str, call: Node) -> Value:
    flow, type, span = context.flow, type_of(call), context.span(call)
    if name in _CONSTANTS:
        return evaluated(call)
    if name in (*_HINTED_LOADS, *_HINTED_STORES):
        context.unplaceable = f"the cache hint of `{name}` would be lost"
    if name in ("__ldg", *_HINTED_LOADS, *_HINTED_STORES, *_ATOMICS):
        return _access(context, name, call)
    if name == "tex1Dfetch":
        return _fetch(context, call)
    if name in _VOTES:
        mask = expressions.number(context, call.arguments[0])
        result = flow.temporary(U32 if _VOTES[name] is VoteKind.BALLOT else BOOL)
        flow.ops.append(Vote(result, _VOTES[name], mask, _predicate(context, call.arguments[1]), span=span))
        return convert(result, type)

    def operands() -> tuple[Expr, ...]:
        return tuple(expressions.number(context, argument) for argument in call.arguments)

    if name in _SHUFFLES:
        result = flow.temporary(type)
        shuffle = Shuffle(result, _SHUFFLES[name], *operands(), span=span)
        flow.ops.append(shuffle)
        return result
    if name in ("__syncthreads", "__syncwarp"):
        barrier = Barrier(next(iter(operands()), None), span=span)
        flow.ops.append(barrier)
    elif name in _FENCES:
        flow.ops.append(Fence(_FENCES[name], span=span))
    elif name == "__trap":
        flow.ops.append(Trap(span=span))
    elif name == "__failed_assertion":
        context.unplaceable = "its `assert` would be lost"
        flow.ops.append(Trap(span=span))
    elif is_intrinsic(name) or name.startswith("make_"):
        return _pure(name, operands(), type)
    else:
        raise Unsupported(f"the function `{name}` is not supported")
    return NOTHING


def _pure(name: str, operands: tuple[Expr, ...], type: Type) -> Expr:
    if name in _UNIFORM:
        return Apply(_UNIFORM[name], tuple(convert(operand, type) for operand in operands), type)
    if name in _ROUNDED:
        return convert(Apply(_ROUNDED[name], operands, operands[0].type), type)
    return Apply(_MIXED.get(name, Operator.PACK), operands, type)


def _access(context: Context, name: str, call: Node) -> Value:
    type, span = type_of(call.arguments[1] if name in _HINTED_STORES else call), context.span(call)
    place = Memory(type, as_pointer(expressions.value(context, call.arguments[0])))
    if name in _HINTED_STORES:
        places.write(context, place, expressions.value(context, call.arguments[1]), span)
        return NOTHING
    if name not in _ATOMICS:
        return places.read(context, place, span, read_only_path=name == "__ldg")
    *expected, value = (expressions.number(context, argument) for argument in call.arguments[1:])
    result, address = context.flow.temporary(type), places.written_address(context, place)
    context.flow.ops.append(Atomic(result, _ATOMICS[name], address, value, next(iter(expected), None), span=span))
    return result


def _fetch(context: Context, call: Node) -> Value:
    type, texture = type_of(call), as_pointer(expressions.value(context, call.arguments[0]))
    binding = context.buffers.bindings[texture.slot]
    if binding.memory_class is not MemoryClass.TEXTURE or binding.element_type not in (TEXEL, type):
        raise Unsupported(f"`{binding.name}` is fetched from, but is not a texture of one type")
    context.buffers.bindings[texture.slot] = replace(binding, element_type=type)
    texel = context.buffers.advance(texture, expressions.number(context, call.arguments[1]), type.size)
    return places.read(context, Memory(type, texel), context.span(call))


def _predicate(context: Context, argument: Node) -> Expr:
    """Votes take an int, which is nearly always a comparison that was widened for the call."""
    widened = argument.kind is Kind.IMPLICIT and argument.operands and type_of(argument.operands[0]) is BOOL
    return expressions.condition(context, argument.operands[0] if widened else argument)
