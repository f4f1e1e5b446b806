"""Where OpenCL C differs from CUDA: work-item functions, address spaces and vectors."""

from __future__ import annotations

import re

from warpwise.errors import Unsupported
from warpwise.ir import build
from warpwise.ir.exprs import BLOCK_DIMS, BLOCK_IDS, GRID_DIMS, THREAD_IDS, Apply, Const, Expr
from warpwise.ir.kernel import Dim3, MemoryClass
from warpwise.ir.operators import Operator
from warpwise.ir.types import LANE_NAMES, U64, Scalar, Type, Vector
from warpwise.read.cuda.syntax import ClangType, Kind, Node
from warpwise.read.cuda.types import convert, is_array, is_kind_of_pointer, type_of
from warpwise.read.cuda.unit import Unit

KEYWORDS = ("__kernel", "kernel")
_ATOMICS = {"add": "Add", "sub": "Sub", "xchg": "Exch", "cmpxchg": "CAS", "min": "Min", "max": "Max"}
_ATOMICS |= {"and": "And", "or": "Or", "xor": "Xor"}
CUDA_NAMES = {
    **{f"{prefix}_{own}": f"atomic{cuda}" for prefix in ("atomic", "atom") for own, cuda in _ATOMICS.items()},
    **{f"native_{name}": f"__{name}f" for name in ("exp", "log", "log2", "sin", "cos")},
    "native_divide": "__fdividef",
    "native_powr": "__powf",
    "popcount": "__popc",
    "clz": "__clz",
    "mul_hi": "__mulhi",
}
# Each is a sum of products.
WORK_ITEM = {
    "get_local_id": [[THREAD_IDS]],
    "get_group_id": [[BLOCK_IDS]],
    "get_local_size": [[BLOCK_DIMS]],
    "get_num_groups": [[GRID_DIMS]],
    "get_global_id": [[BLOCK_IDS, BLOCK_DIMS], [THREAD_IDS]],
    "get_global_size": [[GRID_DIMS, BLOCK_DIMS]],
}
_SWIZZLE = re.compile(r"(?:\.|->)([xyzw]{2,4}|[rgba]{2,4}|[sS][0-9a-fA-F]{2,}|lo|hi|even|odd)\b")
_LANES = {name: LANE_NAMES[at] for at in range(4) for name in (LANE_NAMES[at], "rgba"[at], f"s{at}", f"S{at}")}


def is_kernel(function: Node) -> bool:
    return re.search(r"\b(__)?kernel\b", function.printed.partition("{")[0]) is not None


def required_block(kernel: Node) -> Dim3 | None:
    match = re.search(r"reqd_work_group_size\((\d+), (\d+), (\d+)\)", kernel.printed.partition("{")[0])
    return (int(match[1]), int(match[2]), int(match[3])) if match else None


def work_item(name: str, dimension: Expr) -> Expr:
    """For a launch without a global offset."""
    if not isinstance(dimension, Const) or dimension.value not in (0, 1, 2):
        raise Unsupported(f"`{name}` of a dimension that is not a literal 0, 1 or 2 is not supported")
    total: Expr = build.const(0, U64)
    for first, *others in ([build.cast(ids[int(dimension.value)], U64) for ids in term] for term in WORK_ITEM[name]):
        total = build.add(total, build.mul(first, others[0]) if others else first)
    return total


def narrowed(value: Expr, type: Type) -> Expr:
    """`int i = get_global_id(0)` keeps only the low bits, which 32-bit arithmetic gives too."""
    if value.type is U64 and isinstance(type, Scalar) and type.is_integer and type.size == 4:
        return convert(_low_bits(value) or value, type)
    return convert(value, type)


def _low_bits(value: Expr) -> Expr | None:
    match value:
        case Const(name=None):
            return build.cast(value, Scalar.U32)
        case Apply(Operator.CAST, (inner,)) if inner.type in (Scalar.I32, Scalar.U32):
            return convert(inner, Scalar.U32)
        case Apply(Operator.ADD | Operator.SUB | Operator.MUL as operator, (left, right)):
            first, second = _low_bits(left), _low_bits(right)
            return build.binary(operator, first, second) if first and second else None
    return None


def shift_count(count: Expr, shifted: Type) -> Expr:
    """OpenCL takes it modulo the width."""
    is_small = isinstance(count, Const) and 0 <= count.value < 8 * shifted.size
    return count if is_small else build.binary(Operator.BIT_AND, count, 8 * shifted.size - 1)


def address_space(type: ClangType) -> MemoryClass | None:
    """Where an object of this type lives, unless that is private or global memory."""
    while is_array(type) and is_kind_of_pointer(type.get_array_element_type()):
        type = type.get_array_element_type()
    words = type.spelling.rpartition("*")[2].split()
    return MemoryClass.SHARED if "__local" in words else MemoryClass.CONSTANT if "__constant" in words else None


def lane_of(unit: Unit, node: Node) -> str:
    """`x` for `v.x` and `v.s0`, which libclang shows as it does a cast."""
    *_, dot, name = ("", "", *(token.text for token in unit.code(node.extent)))
    if dot not in (".", "->") or name not in _LANES:
        raise Unsupported("a vector's component that a macro spells is not supported")
    return _LANES[name]


def is_lane(node: Node) -> bool:
    if node.kind is not Kind.IMPLICIT or len(node.operands) != 1 or not isinstance(type_of(node), Scalar):
        return False
    base = node.operands[0]
    return isinstance(type_of(base), Vector) or (is_kind_of_pointer(base.type) and "ext_vector" in base.type.spelling)


def require_single_lanes(function: Node) -> None:
    """A swizzle that keeps the type cannot be told from a cast."""
    if (match := _SWIZZLE.search(function.printed)) and any(
        "ext_vector" in node.type.spelling for node in function.walk()
    ):
        raise Unsupported(f"the swizzle `.{match[1]}` is not supported")
