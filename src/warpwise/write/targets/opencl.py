"""Writes a kernel as OpenCL C 1.2."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace

import msgspec

from warpwise.ir import build
from warpwise.ir.exprs import Apply, Const, Var
from warpwise.ir.interface import Interface
from warpwise.ir.kernel import BindingSlot, Dim3, KernelDescriptor, MemoryClass, Origin, accessed_type
from warpwise.ir.operators import Operator
from warpwise.ir.ops import Address, Atomic, Load, Op
from warpwise.ir.types import BOOL, F64, I32, I64, Foreign, Scalar, Struct, Type, Vector
from warpwise.ir.walk import walk
from warpwise.write.dialect import Dialect
from warpwise.write.expressions import Code
from warpwise.write.layout import note_lines, signature_lines
from warpwise.write.names import Names
from warpwise.write.printer import KernelPrinter, Surroundings
from warpwise.write.targets.cells import accesses_to, flattened, parts
from warpwise.write.targets.dialects import OPENCL
from warpwise.write.targets.manifest import Written
from warpwise.write.targets.operators import with_portable_operators
from warpwise.write.targets.pocl import for_pocl
from warpwise.write.targets.portable import barriers_order_global_memory, every_node, portable, pruned, types_in
from warpwise.write.targets.shader import ShaderExpressions, helpers_for, joined, manifest_of

_UNFUSED = {Operator.UNFUSED_ADD: Operator.ADD, Operator.UNFUSED_MUL: Operator.MUL}
_LONG_ATOMICS = ("cl_khr_int64_base_atomics", "cl_khr_int64_extended_atomics")


def write_opencl(
    kernel: KernelDescriptor,
    interface: Interface = Interface(),  # noqa: B008 (frozen)
    block: Dim3 | None = None,
    dynamic_shared: int | None = None,
    notes: Iterable[str] = (),
    fused: bool = True,
    on_pocl: bool = False,
) -> Written:
    """With `block`, the kernel runs with no other shape."""
    (ready, dialect, status), around = prepared(kernel, block, dynamic_shared), Surroundings()
    ready = for_pocl(ready) if on_pocl else ready
    printer, extensions = OpenclPrinter(ready, dialect, around), _extensions(ready)
    pragmas = [f"#pragma OPENCL EXTENSION {name} : enable" for name in extensions]
    if not fused or any(isinstance(node, Apply) and node.operator in _UNFUSED for node in every_node(ready)):
        pragmas.append("#pragma OPENCL FP_CONTRACT OFF")
    shape = [f"__attribute__((reqd_work_group_size{ready.workgroup_size}))"] if ready.workgroup_size else []
    signature = signature_lines(f"{dialect.kernel_prefix} {printer.name}(", printer.parameters.values(), ") {")
    code = [*shape, *signature, *printer.body(around.step), "}"]
    helpers = helpers_for(joined([*printer.preamble, code]), dialect)
    source = joined([pragmas, *helpers, *printer.preamble, [*note_lines(notes), *code]])

    slots = [binding.slot for binding in ready.bindings if binding.origin is Origin.PARAMETER]
    places, scalar_places = {slot: at for at, slot in enumerate(slots)}, range(len(slots), len(printer.parameters))
    manifest = manifest_of(kernel, interface, printer, status, places, scalar_places, "opencl")
    return Written(source, msgspec.structs.replace(manifest, features=extensions))


def prepared(
    kernel: KernelDescriptor, block: Dim3 | None = None, dynamic_shared: int | None = None
) -> tuple[KernelDescriptor, Dialect, int]:
    """In the ops and layouts that OpenCL C has, with its dialect and the slot of its status."""
    lowered = portable(kernel, OPENCL, block, dynamic_shared)
    ready, dialect = pruned(lowered.kernel), OPENCL
    for binding in ready.bindings:
        types = (binding.element_type, *map(accessed_type, accesses_to(ready, binding)))
        if not all(_is_laid_out_alike(part) for type in types for part in parts(type)):
            ready = flattened(ready, binding, list(Scalar), I64)
    ready = pruned(with_portable_operators(ready))
    if barriers_order_global_memory(ready):
        dialect = replace(dialect, block_barrier="barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE)")
    return ready, dialect, lowered.status


def _is_laid_out_alike(type: Type) -> bool:
    """A `float3` takes 16 bytes here, a `double4` is aligned to 32, and a `bool` has no known size."""
    return type.align == type.size if isinstance(type, Vector) else type is not BOOL and not isinstance(type, Foreign)


def _extensions(kernel: KernelDescriptor) -> tuple[str, ...]:
    has_long_atomics = any(isinstance(op, Atomic) and op.result.type.size == 8 for op in walk(kernel.body.ops))
    return ("cl_khr_fp64",) * (F64 in types_in(kernel)) + _LONG_ATOMICS * has_long_atomics


class _Expressions(ShaderExpressions):
    def _apply(self, node: Apply) -> Code:
        return super()._apply(replace(node, operator=_UNFUSED.get(node.operator, node.operator)))

    def _library_call(self, name: str, node: Apply) -> Code:
        code = super()._library_call(name, node)
        gives_unsigned = node.operator in (Operator.ABS, Operator.BIT_REVERSE) and build.scalar_type(node).is_signed
        return self._cast(code, node.type) if gives_unsigned else code

    def result(self, op: Op) -> Code:
        code = super().result(op)
        is_long_atomic = isinstance(op, Atomic) and op.result.type.size == 8
        return Code(code.text.replace("atomic_", "atom_", 1)) if is_long_atomic else code

    def _texel(self, load: Load, channel: Scalar, swizzle: str) -> Code:
        kind = "f" if channel.is_float else "i" if channel.is_signed else "ui"
        name, index = self.symbols.buffers[load.address.slot], self._index(load, I32)
        fetched = self.dialect.texture_load.format(kind=kind, name=name, index=index) + swizzle
        return Code(fetched if channel.size == 4 else f"convert_{self.type(load.result.type)}({fetched})")

    def _space(self, address: Address) -> str:
        return f"{self.dialect.address_spaces[self.kernel.binding(address.slot).memory_class]} ".lstrip()

    def place(self, address: Address, type: Type, qualifier: str = "") -> Code:
        return super().place(address, type, self._space(address) + qualifier)

    def pointer(self, address: Address, type: Type, qualifier: str) -> str:
        return super().pointer(address, type, self._space(address) + qualifier)


class OpenclPrinter(KernelPrinter):
    expressions = _Expressions

    def _kernel_name(self) -> str:
        name = Names(self.dialect, self.dialect.file_scope).fresh(self.kernel.name)
        self._outside.add(name)
        return name

    def _parameter(self, item: BindingSlot | Var) -> str:
        if isinstance(item, Var) or item.memory_class is MemoryClass.TEXTURE:
            return super()._parameter(item)
        return f"{self.dialect.address_spaces[item.memory_class]} {super()._parameter(item)}"

    def _constant(self, key: tuple[str | None, Const]) -> list[str]:
        return [line.replace("constexpr", "__constant", 1) for line in super()._constant(key)]

    def _struct(self, struct: Struct) -> list[str]:
        head, *members, _ = super()._struct(struct)
        return [f"typedef {head}", *members, f"}} {self.symbols.structs[struct]};"]
