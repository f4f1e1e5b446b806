"""The kernels of an optimization, audited before and after. The text that was handed out is read again for that."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Unpack

from warpwise.errors import WarpwiseError
from warpwise.hardware.gpus import find_gpu
from warpwise.read.source import SourceFile, SourceKernel
from warpwise.verbs.audit import KernelAudit, audit_kernel, chosen
from warpwise.verbs.launch import LaunchOptions
from warpwise.verbs.load import LANGUAGES, read
from warpwise.verbs.optimize import KernelOptimization, Optimization
from warpwise.verbs.progress import silently


@dataclass(frozen=True, slots=True)
class Contrast:
    optimization: KernelOptimization
    before: KernelAudit
    after: KernelAudit | None  # None if it is unchanged, or in a language that is written but not read


def contrast(file: SourceFile, result: Optimization, **launch: Unpack[LaunchOptions]) -> list[Contrast]:
    """`launch` is what `optimize` was given."""
    written, found = _read_again(file, result), []
    for source, done in zip(chosen(file, launch.get("kernel"))[0], result.kernels, strict=True):
        gpu, after = find_gpu(done.before.gpu), None
        if written and done.changed and (new := _successor(file, source, written, done)):
            options = LaunchOptions(block=done.launch.block, grid=done.launch.grid, args=done.launch.scalars)
            if new.descriptor.name != done.name and any(each.block for each in new.launches):
                options = LaunchOptions(args=done.launch.scalars)  # the launcher has a shape of its own
            after = audit_kernel(written, new, options, gpu, False, silently)
        found.append(Contrast(done, audit_kernel(file, source, launch, gpu, False, silently), after))
    return found


def _read_again(file: SourceFile, result: Optimization) -> SourceFile | None:
    endings = [ending for ending in (file.path.suffix.lower(), *LANGUAGES) if LANGUAGES.get(ending) == result.language]
    if not endings or not any(kernel.changed for kernel in result.kernels):
        return None
    try:
        return read(file.path.with_suffix(endings[0]), result.output, file.include_dirs, file.defines)
    except WarpwiseError:
        return None


def _successor(
    file: SourceFile, source: SourceKernel, written: SourceFile, done: KernelOptimization
) -> SourceKernel | None:
    def named(each: SourceFile, name: str) -> list[SourceKernel]:
        return [kernel for kernel in each.kernels if kernel.descriptor.name == name]

    # Behind a launcher, the new kernel stands after the original, under a name made from that one's.
    beside = [
        k
        for k in written.kernels
        if k.descriptor.name.startswith(f"{done.name}_") and not named(file, k.descriptor.name)
    ]
    if done.launcher and beside:
        return beside[0]
    # Overloads have one name, and keep their order.
    same, rank = named(written, done.name), named(file, done.name).index(source)
    return same[min(rank, len(same) - 1)] if same else None
