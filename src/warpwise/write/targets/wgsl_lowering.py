"""Fits a kernel's memory to WGSL, which has no pointer casts, no narrow integers and its own rules of layout."""

from __future__ import annotations

from dataclasses import replace

from warpwise.analysis.forms import Forms
from warpwise.errors import Unsupported
from warpwise.ir import build
from warpwise.ir.exprs import Const, Var
from warpwise.ir.kernel import BindingSlot, KernelDescriptor, MemoryClass, accessed_type
from warpwise.ir.operators import Operator
from warpwise.ir.ops import Access, Address, Atomic, AtomicKind, Load, Loop, Op, Store
from warpwise.ir.types import F32, F64, I32, I64, U32, U64, Array, Foreign, Struct, Type, Vector
from warpwise.ir.walk import expand, walk
from warpwise.write.targets.cells import accesses_to, flattened, parts

_PER_ROW = 4  # words in the 16 bytes that a uniform array's elements must be apart


def with_wgsl_memory(kernel: KernelDescriptor) -> KernelDescriptor:
    for binding in kernel.bindings:
        used = accesses_to(kernel, binding)
        if binding.volatile:
            raise Unsupported(f"`{binding.name}` is volatile, which cannot be written as WGSL")
        if binding.memory_class is MemoryClass.CONSTANT:
            kernel = _in_rows(flattened(kernel, binding, (F32, I32, U32), U32), binding.slot)
        elif any(isinstance(access, Atomic) for access in used):
            kernel = flattened(kernel, binding, (I32, U32), U32)
        elif binding.memory_class is not MemoryClass.TEXTURE and not _keeps_its_type(kernel, binding, used):
            kernel = flattened(kernel, binding, (F32, I32, U32, F64, I64, U64), U32)
    atomic = atomic_slots(kernel)

    def plain(op: Op) -> list[Op]:
        if isinstance(op, Store) and op.address.slot in atomic:
            return [Atomic(Var(op.value.type), AtomicKind.EXCHANGE, op.address, op.value, span=op.span)]
        return [replace(op, unroll=None) if isinstance(op, Loop) else op]

    return replace(kernel, body=expand(kernel.body, plain))


def atomic_slots(kernel: KernelDescriptor) -> set[int]:
    return {op.address.slot for op in walk(kernel.body.ops) if isinstance(op, Atomic)}


def _keeps_its_type(kernel: KernelDescriptor, binding: BindingSlot, used: list[Access]) -> bool:
    if not all(map(_is_laid_out_alike, parts(binding.element_type))):
        return False
    forms = Forms(kernel, kernel.workgroup_size) if any(len(each.address.subscripts) > 1 for each in used) else None
    return all(
        accessed_type(access) == kernel.layout(access.address).type
        and (forms is None or _stays_in_its_row(forms, binding.element_type, access.address))
        for access in used
    )


def _is_laid_out_alike(type: Type) -> bool:
    match type:
        case Struct(_, fields, size):
            ends = [0, *(field.offset + field.type.size for field in fields)]
            aligns = [*(field.type.align for field in fields), max((field.type.align for field in fields), default=1)]
            natural = [-(-end // align) * align for end, align in zip(ends, aligns, strict=True)]
            return natural == [*(field.offset for field in fields), size] and type.align == aligns[-1]
        case Vector():
            return type.align == type.size
    return type.size >= 4 and not isinstance(type, Foreign)


def _stays_in_its_row(forms: Forms, type: Type, address: Address) -> bool:
    """WGSL clamps a subscript that would run on into the next row."""
    for step in address.path:
        if isinstance(type, Array) and not isinstance(step, str):
            low, high = forms.range(forms.of(step))
            if low < 0 or high >= type.count:
                return False
        type = type.field(str(step)).type if isinstance(type, Struct) else getattr(type, "element", type)
    return True


def _in_rows(kernel: KernelDescriptor, slot: int) -> KernelDescriptor:
    table = kernel.binding(slot)
    if table.element_count is None:
        raise Unsupported(f"the length of the constant table `{table.name}` is not known")

    def by_row(op: Op) -> list[Op]:
        if not isinstance(op, Load) or op.address.slot != slot:
            return [op]
        row, column = (build.binary(operator, op.address.index, _PER_ROW) for operator in (Operator.DIV, Operator.MOD))
        return [replace(op, address=Address(slot, row, (column,)))]

    rows = max(-(-table.element_count // _PER_ROW), 1)
    table = replace(table, element_type=Array(table.element_type, _PER_ROW), element_count=rows)
    return replace(kernel.with_binding(table), body=expand(kernel.body, by_row))


def without_stray_constants(kernel: KernelDescriptor) -> KernelDescriptor:
    """WGSL rejects a constant subscript that is out of range, even behind a test that keeps it from running."""

    def tamed(op: Op) -> list[Op]:
        if not isinstance(op, Access) or not isinstance(index := op.address.index, Const):
            return [op]
        binding = kernel.binding(op.address.slot)
        end = binding.element_count if binding.memory_class is not MemoryClass.GLOBAL else None
        is_inside = 0 <= index.value < (end or 1 << 31)
        return [op if is_inside else replace(op, address=replace(op.address, index=build.const(0)))]

    return replace(kernel, body=expand(kernel.body, tamed))
