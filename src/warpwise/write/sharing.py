"""Loops that the threads of a block share out among themselves."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from math import prod

from warpwise.ir import build
from warpwise.ir.exprs import BLOCK_DIMS, THREAD_IDS, Const, Expr, Var
from warpwise.ir.kernel import BindingSlot, KernelDescriptor
from warpwise.ir.operators import Operator
from warpwise.ir.ops import Address, For, Op, Region
from warpwise.ir.types import LANE_NAMES, U32, Array, Struct, Type, Vector, innermost


def thread_number(kernel: KernelDescriptor) -> Expr:
    """Within the block, x first."""
    if (shape := kernel.workgroup_size) is None:
        x, y, z = THREAD_IDS
        return build.add(x, build.mul(BLOCK_DIMS[0], build.add(y, build.mul(BLOCK_DIMS[1], z))))
    number: Expr = THREAD_IDS[0]
    for axis in (1, 2):
        if shape[axis] > 1:
            number = build.add(number, build.mul(THREAD_IDS[axis], prod(shape[:axis])))
    return number


def thread_count(kernel: KernelDescriptor) -> Expr:
    if kernel.workgroup_size:
        return build.const(prod(kernel.workgroup_size), U32)
    return build.mul(build.mul(BLOCK_DIMS[0], BLOCK_DIMS[1]), BLOCK_DIMS[2])


def over(kernel: KernelDescriptor, counter: Var, count: Expr, ops: Sequence[Op], shared_out: bool) -> For:
    """Runs the ops for each counter below `count`: once in the block if `shared_out`, else once in each thread."""
    start, step = (thread_number(kernel), thread_count(kernel)) if shared_out else (build.const(0), build.const(1))
    start, step = build.cast(start, counter.type), build.cast(step, counter.type)
    return For(counter, start, build.less(counter, count), build.add(counter, step), Region(tuple(ops)))


def items_per_element(binding: BindingSlot) -> int:
    """An item is what is left once the arrays are taken apart: a number, a vector or a struct."""
    return binding.element_type.size // max(innermost(binding.element_type).size, 1)


def item_address(binding: BindingSlot, number: Expr) -> Address:
    subscripts, type = [], binding.element_type
    while isinstance(type, Array):
        per_step = type.size // innermost(type).size
        subscripts.append(quotient(number, per_step))
        number, type = build.binary(Operator.MOD, number, per_step), type.element
    index, *path = *subscripts, number
    return Address(binding.slot, index, tuple(path))


def quotient(value: Expr, divisor: int) -> Expr:
    if isinstance(value, Const) and value.value >= 0:
        return build.const(value.value // divisor, value.type)
    return value if divisor == 1 else build.binary(Operator.DIV, value, divisor)


def pieces(type: Type) -> Iterator[tuple[tuple[Expr | str, ...], Type]]:
    """The paths to the parts that one access can move, and their types."""
    match type:
        case Struct():
            parts: list[tuple[Expr | str, Type]] = [(field.name, field.type) for field in type.fields]
        case Array():
            parts = [(build.const(at), type.element) for at in range(type.count)]
        case Vector() if type.align != type.size:
            parts = [(name, type.element) for name in LANE_NAMES[: type.count]]
        case _:
            yield (), type
            return
    for step, part in parts:
        yield from (((step, *path), inner) for path, inner in pieces(part))


def within(address: Address, path: tuple[Expr | str, ...]) -> Address:
    return Address(address.slot, address.index, address.path + path)
