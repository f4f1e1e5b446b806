"""The read-only path: `const __restrict__` lets the compiler use `ld.global.nc`, and start loads ahead of stores."""

from __future__ import annotations

from collections.abc import Set
from dataclasses import replace

from warpwise.analysis.aliasing import Aliasing
from warpwise.ir.effects import effects
from warpwise.ir.kernel import KernelDescriptor, MemoryClass, Origin, Visibility
from warpwise.rewrite.outcome import Note, Rewritten


def use_read_only_path(kernel: KernelDescriptor, aliasing: Aliasing, pointers: Set[str]) -> Rewritten:
    """`pointers` names the parameters whose declarations can be changed."""
    done, marked = effects(kernel.body.ops), kernel
    names = []
    for binding in kernel.bindings:
        is_pointer = binding.origin is Origin.PARAMETER and binding.memory_class is MemoryClass.GLOBAL
        if not is_pointer or binding.name not in pointers or binding.restrict or binding.volatile:
            continue
        sharing = aliasing.overlapping(kernel, binding.slot)
        if not done.may_write(sharing) and binding.slot in done.reads:
            marked = marked.with_binding(replace(binding, restrict=True, visibility=Visibility.READ_ONLY))
            names.append(f"`{binding.name}`")
        elif binding.slot in done.writes and len(sharing) == 1 and not done.synchronizes:
            # With barriers about, `__restrict__` would let the compiler overlook what other threads write.
            marked = marked.with_binding(replace(binding, restrict=True))
    if marked is kernel:
        return Rewritten(kernel)
    text = f"the read-only path serves {', '.join(names)}" if names else "the pointers are marked `__restrict__`"
    return Rewritten(marked, (Note("readonly", kernel.span.line, text),))
