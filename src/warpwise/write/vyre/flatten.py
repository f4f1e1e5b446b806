"""Leaves only the accesses that vyre has: one whole element at one index, and copies with one offset."""

from __future__ import annotations

from dataclasses import replace
from functools import reduce
from math import prod

from warpwise.errors import Unsupported
from warpwise.ir import build
from warpwise.ir.exprs import Apply, Const, Expr, Length, Var, transform
from warpwise.ir.kernel import BindingSlot, Dim3, KernelDescriptor, accessed_type
from warpwise.ir.operators import Operator
from warpwise.ir.ops import Access, Address, AsyncCopy, AsyncWait, For, Let, Load, Op, Region, Store
from warpwise.ir.text import describe_type
from warpwise.ir.types import BOOL, U32, U64, Array, Scalar, Struct, Type, Vector
from warpwise.ir.vyre_format import leaf_type, loaded_type, thread_number
from warpwise.ir.walk import accesses, expand, map_exprs, walk


def flatten(kernel: KernelDescriptor, size: Dim3, every_buffer: bool) -> KernelDescriptor:
    """A buffer whose elements are taken apart becomes a buffer of their parts, with the same bytes."""
    for binding in kernel.bindings:
        if isinstance(struct := leaf_type(binding.element_type), Struct):
            raise Unsupported(f"a vyre descriptor has no structs, and `{binding.name}` holds {struct.name}")
    flattener = _Flattener(kernel, size, every_buffer)
    body = map_exprs(kernel.body, lambda expr: transform(expr, flattener.length))
    return replace(kernel, bindings=tuple(flattener.flat.values()), body=expand(body, flattener.op))


def as_word(index: Expr) -> Expr:
    """The index as a u32. One that is negative or too large for that stays out of range."""
    if index.type.size == 8:
        index = build.binary(Operator.MIN, build.cast(index, U64), U32.limits[1])
    return build.cast(index, U32)


def _sum(terms: list[tuple[Expr, int]], offset: int) -> Expr:
    type = U64 if any(term.type.size == 8 for term, _ in terms) else U32
    scaled = (build.mul(build.cast(term, type), factor) for term, factor in terms)
    return as_word(build.add(reduce(build.add, scaled), offset))


class _Flattener:
    def __init__(self, kernel: KernelDescriptor, size: Dim3, every_buffer: bool) -> None:
        self.kernel, self.size = kernel, size
        self.lets = {op.result: op.value for op in walk(kernel.body.ops) if isinstance(op, Let)}
        copies = [op for op in walk(kernel.body.ops) if isinstance(op, AsyncCopy)]
        looped = [copy for copy in copies if not self.is_native(copy)]
        self.unawaited = {copy.tag for copy in looped} - {copy.tag for copy in copies if self.is_native(copy)}
        apart = {access.address.slot for access in accesses(kernel.body.ops) if not self.is_whole(access)}
        apart |= {slot for copy in looped for slot in (copy.source, copy.destination)}
        self.flat = {b.slot: _of_parts(b) if every_buffer or b.slot in apart else b for b in kernel.bindings}

    def is_whole(self, access: Access) -> bool:
        element = self.kernel.binding(access.address.slot).element_type
        return not access.address.path and accessed_type(access) == loaded_type(element)

    def is_native(self, copy: AsyncCopy) -> bool:
        offsets = (copy.source_offset, copy.destination_offset)
        return any(build.is_const(each, 0) for each in offsets) and all(map(self.is_never_negative, offsets))

    def is_never_negative(self, expr: Expr, depth: int = 8) -> bool:
        match expr:
            case _ if not build.scalar_type(expr).is_signed:
                return not build.scalar_type(expr).is_float
            case Const():
                return expr.value >= 0
            case Var() if depth and expr in self.lets:
                return self.is_never_negative(self.lets[expr], depth - 1)
            case Apply(Operator.MAX, operands):
                return any(self.is_never_negative(operand, depth) for operand in operands)
            case Apply(Operator.CAST, (operand,)):
                return operand.type.size < expr.type.size and self.is_never_negative(operand, depth)
            case Apply(Operator.ADD | Operator.MUL | Operator.MIN, operands):
                return all(self.is_never_negative(operand, depth) for operand in operands)
        return False

    def length(self, node: Expr) -> Expr:
        if not isinstance(node, Length):
            return node
        whole, part = self.kernel.binding(node.slot).element_type, self.flat[node.slot].element_type
        return node if whole == part else build.binary(Operator.DIV, node, _parts_in(whole))

    def op(self, op: Op) -> list[Op]:
        if isinstance(op, AsyncWait) and op.tag in self.unawaited:
            return []
        if isinstance(op, AsyncCopy) and not self.is_native(op):
            return [self.copy_loop(op)]
        return self.access(op) if isinstance(op, Access) else [op]

    def access(self, op: Access) -> list[Op]:
        slot, type = op.address.slot, accessed_type(op)
        unit, layout = self.flat[slot].element_type, self.kernel.layout(op.address)
        terms = [(term, stride // unit.size if unit.size else 1) for term, stride in layout.terms]
        index = _sum(terms, layout.offset // (unit.size or 1))
        if _passes_for(type, unit):
            return [replace(op, address=Address(slot, index))]
        if not (isinstance(op, Load | Store) and isinstance(type, Vector) and _passes_for(type.element, unit)):
            reason = f"a vyre descriptor cannot access `{self.flat[slot].name}` as {describe_type(type)}"
            raise Unsupported(reason, op.span.line)
        first = Let(Var(U32), index, span=op.span)
        addresses = [Address(slot, build.add(first.result, lane)) for lane in range(type.count)]
        if isinstance(op, Load):
            loads = [Load(Var(type.element), address, span=op.span) for address in addresses]
            packed = Apply(Operator.PACK, tuple(load.result for load in loads), type)
            return [first, *loads, Let(op.result, packed, span=op.span)]
        value = Let(Var(type), op.value, span=op.span)
        stores = [Store(at, build.lane(value.result, lane), span=op.span) for lane, at in enumerate(addresses)]
        return [first, value, *stores]

    def copy_loop(self, copy: AsyncCopy) -> Op:
        source, destination = self.flat[copy.source], self.flat[copy.destination]
        unit = source.element_type
        if not unit.size or not _passes_for(unit, destination.element_type):
            reason = f"a vyre descriptor cannot copy from `{source.name}` to `{destination.name}` at these offsets"
            raise Unsupported(reason, copy.span.line)

        def in_units(bytes: Expr) -> Expr:
            return build.binary(Operator.DIV, bytes, unit.size)

        at = Var(U32, "copied")

        def address(slot: int, offset: Expr) -> Address:
            return Address(slot, at if build.is_const(offset, 0) else _sum([(in_units(offset), 1), (at, 1)], 0))

        load = Load(Var(unit), address(copy.source, copy.source_offset), span=copy.span)
        store = Store(address(copy.destination, copy.destination_offset), load.result, span=copy.span)
        start, step = (thread_number(self.size), prod(self.size)) if copy.cooperative else (build.const(0, U32), 1)
        more = build.less(at, as_word(in_units(copy.size)))
        return For(at, start, more, build.add(at, step), Region((load, store)), span=copy.span)


def _passes_for(type: Type, element: Type) -> bool:
    numbers = all(isinstance(each, Scalar) and each is not BOOL for each in (type, element))
    return type == loaded_type(element) or (numbers and type.size == element.size)


def _parts_in(type: Type) -> int:
    return type.count * _parts_in(type.element) if isinstance(type, Array | Vector) else 1


def _of_parts(binding: BindingSlot) -> BindingSlot:
    count = binding.element_count and binding.element_count * _parts_in(binding.element_type)
    return replace(binding, element_type=leaf_type(binding.element_type), element_count=count)
