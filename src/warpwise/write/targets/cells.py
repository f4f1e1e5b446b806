"""Turns a buffer whose type a target cannot declare, or cannot reinterpret, into a flat array of like numbers."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from dataclasses import replace
from functools import reduce

from warpwise.errors import Unsupported
from warpwise.ir import build
from warpwise.ir.exprs import Apply, Expr, Var
from warpwise.ir.kernel import BindingSlot, KernelDescriptor, MemoryClass, accessed_type
from warpwise.ir.operators import Operator
from warpwise.ir.ops import Access, Address, Atomic, AtomicKind, Let, Load, Op, Store
from warpwise.ir.types import BOOL, U8, U16, U32, U64, Array, Foreign, Scalar, Struct, Type, Vector
from warpwise.ir.walk import accesses, expand

_UNSIGNED = {1: U8, 2: U16, 4: U32, 8: U64}


def parts(type: Type) -> Iterator[Type]:
    """The type, and all that it is made of."""
    yield type
    if isinstance(type, Struct):
        yield from (part for field in type.fields for part in parts(field.type))
    elif isinstance(type, Array | Vector):
        yield from parts(type.element)


def accesses_to(kernel: KernelDescriptor, binding: BindingSlot) -> list[Access]:
    return [access for access in accesses(kernel.body.ops) if access.address.slot == binding.slot]


def flattened(
    kernel: KernelDescriptor, binding: BindingSlot, cells: Collection[Scalar], counting: Scalar
) -> KernelDescriptor:
    """Its cells have the one type in `cells` that all accesses share, else they are words. Indices are `counting`s."""
    types = (binding.element_type, *map(accessed_type, accesses_to(kernel, binding)))
    leaves = {U8 if part is BOOL else part for type in types[1:] for part in parts(type) if isinstance(part, Scalar)}
    if foreign := [part for type in types for part in parts(type) if isinstance(part, Foreign) and not part.size]:
        raise Unsupported(f"the size of `{foreign[0].name}`, in `{binding.name}`, is not known")
    cell = leaves.pop() if len(leaves) == 1 and leaves.issubset(cells) else U32
    count = None if binding.size is None else -(-binding.size // cell.size)
    flat = kernel.with_binding(replace(binding, element_type=cell, element_count=count, bare=False))
    return replace(flat, body=expand(kernel.body, _Flattener(kernel, binding, cell, counting).flat))


class _Flattener:
    def __init__(self, kernel: KernelDescriptor, binding: BindingSlot, cell: Scalar, counting: Scalar) -> None:
        self._kernel, self._binding, self._cell, self._counting = kernel, binding, cell, counting

    def flat(self, op: Op) -> list[Op]:
        if not isinstance(op, Access) or op.address.slot != self._binding.slot:
            return [op]
        return [replace(each, span=op.span) for each in self._access(op)]

    def _access(self, op: Access) -> list[Op]:
        type = accessed_type(op)
        if isinstance(op, Atomic):
            return self._atomic(op)
        if isinstance(type, Scalar):
            return (
                self._load(op.result, op.address, 0) if isinstance(op, Load) else self._store(op.value, op.address, 0)
            )
        if not isinstance(type, Vector):
            raise Unsupported(f"an element of `{self._binding.name}` is moved whole, and is no number", op.span.line)
        offsets = range(0, type.size, type.element.size)
        if isinstance(op, Store):
            whole = op.value if isinstance(op.value, Var) else Var(type)
            lanes = (self._store(build.lane(whole, at), op.address, offset) for at, offset in enumerate(offsets))
            return [*([] if whole is op.value else [Let(whole, op.value)]), *(each for ops in lanes for each in ops)]
        values = tuple(Var(type.element) for _ in offsets)
        loads = (self._load(value, op.address, offset) for value, offset in zip(values, offsets, strict=True))
        return [*(each for ops in loads for each in ops), Let(op.result, Apply(Operator.PACK, values, type))]

    def _position(self, address: Address, offset: int, unit: int) -> Expr:
        layout = self._kernel.layout(address)
        if any(size % unit for size in (layout.offset + offset, *(stride for _, stride in layout.terms))):
            return build.binary(Operator.DIV, self._position(address, offset, 1), unit)
        terms = (build.mul(build.cast(index, self._counting), stride // unit) for index, stride in layout.terms)
        return build.add(reduce(build.add, terms), (layout.offset + offset) // unit)

    def _at(self, address: Address, offset: int) -> Address:
        return Address(address.slot, self._position(address, offset, self._cell.size))

    def _bit(self, address: Address, offset: int) -> Expr:
        """Where in its word a narrow number starts."""
        byte = build.cast(self._position(address, offset, 1), U32)
        return build.binary(Operator.BIT_AND, build.mul(byte, 8), 31)

    def _load(self, result: Var, address: Address, offset: int) -> list[Op]:
        type, cell, here = build.scalar_type(result), Var(self._cell), self._at(address, offset)
        if type is self._cell:
            return [Load(result, here)]
        if type.size == cell.type.size:
            return [Load(cell, here), Let(result, _as(cell, type))]
        if type.size < cell.type.size:
            bits = build.cast(build.binary(Operator.SHR, cell, self._bit(address, offset)), _UNSIGNED[type.size])
            return [Load(cell, here), Let(result, _as(bits, type))]
        high = Var(U32)
        bits = build.binary(
            Operator.BIT_OR, build.cast(cell, U64), build.binary(Operator.SHL, build.cast(high, U64), 32)
        )
        return [Load(cell, here), Load(high, self._at(address, offset + 4)), Let(result, _as(bits, type))]

    def _store(self, value: Expr, address: Address, offset: int) -> list[Op]:
        type, here = build.scalar_type(value), self._at(address, offset)
        if type.size == self._cell.size:
            return [Store(here, _as(value, self._cell))]
        bits = _as(value, _UNSIGNED[type.size])
        if type.size > self._cell.size:
            high = build.cast(build.binary(Operator.SHR, bits, 32), U32)
            return [Store(here, build.cast(bits, U32)), Store(self._at(address, offset + 4), high)]
        bit = self._bit(address, offset)
        own = build.binary(Operator.SHL, build.const((1 << 8 * type.size) - 1, U32), bit)
        others, placed = Apply(Operator.BIT_NOT, (own,), U32), build.binary(Operator.SHL, build.cast(bits, U32), bit)
        if self._binding.memory_class is MemoryClass.SCRATCH:
            kept = build.binary(Operator.BIT_AND, old := Var(U32), others)
            return [Load(old, here), Store(here, build.binary(Operator.BIT_OR, kept, placed))]
        # Other threads may be writing the rest of the word.
        return [Atomic(Var(U32), AtomicKind.AND, here, others), Atomic(Var(U32), AtomicKind.OR, here, placed)]

    def _atomic(self, op: Atomic) -> list[Op]:
        type, here = build.scalar_type(op.result), self._at(op.address, 0)
        if type is self._cell:
            return [replace(op, address=here)]
        if type.size != self._cell.size or op.kind in (AtomicKind.MIN, AtomicKind.MAX):
            reason = f"the atomic {op.kind} of {type} on `{self._binding.name}` cannot be made of 32-bit atomics"
            raise Unsupported(reason, op.span.line)
        old, expected = Var(self._cell), op.expected and _as(op.expected, self._cell)
        return [Atomic(old, op.kind, here, _as(op.value, self._cell), expected), Let(op.result, _as(old, type))]


def _as(value: Expr, type: Scalar) -> Expr:
    """The same bits."""
    if build.scalar_type(value).is_float == type.is_float:
        return build.cast(value, type)
    return Apply(Operator.BITCAST, (value,), type)
