"""Puts new bodies into the kernels of an OpenCL C file. Their parameters, and every other byte, stay as they are."""

from __future__ import annotations

import re
from collections.abc import Sequence

from warpwise.errors import Unsupported
from warpwise.ir.kernel import KernelDescriptor, Origin
from warpwise.write.layout import note_lines
from warpwise.write.printer import Surroundings
from warpwise.write.signature import Edit
from warpwise.write.splice import Replacement, splice, style_at
from warpwise.write.targets.opencl import OpenclPrinter, prepared
from warpwise.write.targets.shader import helpers_for


def splice_opencl(contents: bytes, replacements: Sequence[Replacement]) -> bytes:
    declared: set[str] = set()
    in_order = sorted(replacements, key=lambda each: each.placement.start)
    return splice(contents, (), [edit for each in in_order for edit in _edits(contents, each, declared)])


def _edits(contents: bytes, replacement: Replacement, declared: set[str]) -> list[Edit]:
    """`declared` gathers the names and the helper functions that the edits add to the file."""
    placement, original = replacement.placement, replacement.original
    (kernel, dialect, _), (newline, margin, step) = prepared(replacement.kernel), style_at(contents, placement)
    if not _given(kernel).items() <= _given(original).items():
        raise Unsupported("It needs other parameters.")
    around = Surroundings(original, {name: name for name in _given(original)}, placement.reserved | declared, step)
    printer, inner = OpenclPrinter(kernel, dialect, around), margin + step
    body = printer.body(inner, placement.comments)
    if any(re.search(rf"\b{re.escape(name)}\b", line) for name in printer.symbols.structs.values() for line in body):
        raise Unsupported("It names a struct, which C may spell in two ways.")
    if placement.pinned:  # OpenCL C has no `static_assert`
        body.insert(0, f"{inner}typedef char optimized_for_these_values[{' && '.join(placement.pinned)} ? 1 : -1];")
    helpers = [each for each in helpers_for("\n".join(body), dialect) if each[0] not in declared]
    declared.update(printer.new_names, (text for (text,) in helpers))
    above = [line for paragraph in (*helpers, *printer.preamble) for line in (*paragraph, "")]
    above += note_lines(replacement.notes)
    if kernel.workgroup_size and b"reqd_work_group_size" not in contents[placement.start : placement.body[0]]:
        above.append(f"__attribute__((reqd_work_group_size{kernel.workgroup_size}))")

    def encoded(lines: Sequence[str]) -> bytes:
        return "\n".join(lines).encode(errors="surrogateescape").replace(b"\n", newline)

    return [
        Edit(placement.start, placement.start, encoded([*above, margin])),
        Edit(*placement.body, encoded(["{", *body, f"{margin}}}"])),
    ]


def _given(kernel: KernelDescriptor) -> dict[str, object]:
    """What the body finds declared."""
    outside = {b.name: (b.element_type, b.memory_class) for b in kernel.bindings if b.origin is not Origin.KERNEL}
    return {**outside, **{scalar.name or "": scalar.type for scalar in kernel.scalars}}
