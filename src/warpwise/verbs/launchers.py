"""Which kernels can have a launcher, and which of the file's own launches can call it."""

from __future__ import annotations

from warpwise.ir.kernel import MemoryClass
from warpwise.ir.source import LaunchText
from warpwise.read.source import FoundLaunch, SourceKernel
from warpwise.rewrite.outcome import Note
from warpwise.write.launcher import is_qualified, launcher_name


def why_no_launcher(source: SourceKernel, contents: bytes | None) -> str | None:
    """`contents` are those of the file that it would go into, if it would."""
    kernel, placement = source.descriptor, source.placement
    if any(binding.memory_class is MemoryClass.SHARED and binding.element_count is None for binding in kernel.bindings):
        return "the kernel has dynamic shared memory, whose size a launcher is not told"
    if contents is None:
        return None
    if placement is None:
        return source.unplaceable
    if launcher_name(kernel.name) in placement.reserved:
        return "the file has that name already"
    return "the kernel is defined outside its namespace" if is_qualified(contents, placement) else None


def redirected(source: SourceKernel) -> list[LaunchText]:
    return [launch.text for launch in source.launches if launch.text and not _why_not(source, launch)]


def launches_left_alone(source: SourceKernel) -> tuple[Note, ...]:
    name = launcher_name(source.descriptor.name)
    reasons = ((launch.line, _why_not(source, launch)) for launch in source.launches)
    return tuple(Note("launch", line, f"this does not call `{name}`, because {why}") for line, why in reasons if why)


def _why_not(source: SourceKernel, launch: FoundLaunch) -> str | None:
    assert source.placement
    if launch.text is None:
        return "it is not a plain `<<<>>>` with all its arguments, in this file's host code"
    if len(launch.text.configuration) > 2 and launch.dynamic_shared != 0:
        return "it passes dynamic shared memory"
    if launch.text.name[0] < (source.placement.prototype or source.placement.body)[1]:
        return "it stands before the kernel, which has no prototype in this file"
    return None
