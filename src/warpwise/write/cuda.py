"""Writes a kernel as CUDA that stands on its own."""

from __future__ import annotations

from collections.abc import Iterable

from warpwise.ir.kernel import KernelDescriptor
from warpwise.write.dialect import CUDA
from warpwise.write.layout import note_lines, signature_lines
from warpwise.write.printer import KernelPrinter, Surroundings


def write_kernel(kernel: KernelDescriptor, notes: Iterable[str] = ()) -> str:
    """The definition, after all that it needs.

    Its parameters are the PARAMETER bindings, then the scalars, then an `unsigned NAME_length` for each unsized
    buffer whose length the kernel needs: `lower.length_parameters` lists those.
    """
    around = Surroundings()
    printer = KernelPrinter(kernel, CUDA, around)
    bounds = f"{CUDA.launch_bounds.format(kernel.max_threads)} " if kernel.max_threads else ""
    signature = signature_lines(f"{CUDA.kernel_prefix} {bounds}{printer.name}(", printer.parameters.values(), ") {")
    definition = [*note_lines(notes), *signature, *printer.body(around.step), "}"]
    return "\n\n".join("\n".join(paragraph) for paragraph in (*printer.preamble, definition)) + "\n"
