"""Makes a rewritten kernel ready to hand out: with its guard or its launcher, and its assumptions spelled out."""

from __future__ import annotations

from dataclasses import dataclass, replace
from math import prod

from warpwise.analysis.cost import bytes_in
from warpwise.ir.interface import Interface
from warpwise.ir.kernel import KernelDescriptor, MemoryClass, Origin, Semantics
from warpwise.ir.ops import AsyncCopy
from warpwise.ir.walk import walk
from warpwise.read.source import SourceKernel
from warpwise.rewrite.goal import Goal
from warpwise.rewrite.outcome import Declined, Rewritten
from warpwise.rewrite.shape import (
    fall_back_on_other_shapes,
    has_shape,
    trap_other_shapes,
    with_launch_bounds,
    with_shape,
)
from warpwise.verbs.arguments import shape_text
from warpwise.verbs.launch import ResolvedLaunch


@dataclass(frozen=True, slots=True)
class Handout:
    """A kernel, what takes its place, and the sentences that stand above that."""

    source: SourceKernel
    rewritten: Rewritten
    notes: tuple[str, ...] = ()
    has_launcher: bool = False
    stays_split: Handout | None = None  # a second kernel, which the launcher does not run

    @property
    def changed(self) -> bool:
        return bool(self.rewritten.changes)

    @property
    def keeps_original(self) -> bool:
        """The new kernel stands beside it, and only the launcher knows how to run that."""
        return self.has_launcher and bool(self.rewritten.interface)


@dataclass(frozen=True, slots=True)
class Finisher:
    source: SourceKernel
    resolved: ResolvedLaunch
    goal: Goal
    has_launcher: bool

    def unchanged(self) -> Handout:
        return Handout(self.source, Rewritten(self.source.descriptor), has_launcher=self.has_launcher)

    def finished(self, rewritten: Rewritten) -> Handout:
        interface = rewritten.interface
        if not self.has_launcher and (interface.grid or interface.block or interface.scalars or interface.aligned):
            raise Declined("It needs a launcher, and gets none.")
        apart = self._apart(rewritten)
        rewritten = self._launched(rewritten) if self.has_launcher and interface else self._guarded(rewritten)
        rewritten = self._without_declared_lengths(replace(rewritten, assumptions=(*apart, *rewritten.assumptions)))
        done = (f"- {note.text}" for note in dict.fromkeys(replace(note, line=0) for note in rewritten.changes))
        assumptions = (f"- {text}" for text in rewritten.assumptions)
        notes = ("Rewritten by warpwise:", *done, *("It assumes that:",) * bool(rewritten.assumptions), *assumptions)
        return Handout(self.source, rewritten, notes, self.has_launcher)

    def _shape(self, otherwise: str) -> str:
        return f"blocks have {shape_text(self.goal.launch.block)} threads; {otherwise}"

    def _guarded(self, rewritten: Rewritten) -> Rewritten:
        kernel, block = rewritten.kernel, self.goal.launch.block
        if not rewritten.needs_block_shape or kernel.workgroup_size is not None:
            return rewritten
        both = fall_back_on_other_shapes(kernel, block, self.resolved.sized(self.source.descriptor))
        is_too_large = bytes_in(both, MemoryClass.SHARED) > self.goal.static_shared
        if self.resolved.only_block or is_too_large or rewritten.interface:
            kernel, assumed = trap_other_shapes(kernel, block), self._shape("another shape traps")
        else:
            kernel, assumed = both, self._shape("another shape runs the original code")
        return replace(rewritten, kernel=kernel, assumptions=(assumed, *rewritten.assumptions))

    def _launched(self, rewritten: Rewritten) -> Rewritten:
        """The launcher tests the block's shape, so the kernel need not."""
        kernel, interface, given = rewritten.kernel, rewritten.interface, self.goal.launch.block
        if block := interface.block:
            most = kernel.max_threads if (kernel.max_threads or 0) >= prod(block) else None
            kernel = replace(kernel, max_threads=most, workgroup_size=kernel.workgroup_size and block)
            kernel = with_launch_bounds(with_shape(kernel, block), block)
        elif rewritten.needs_block_shape and kernel.workgroup_size is None:
            kernel = with_launch_bounds(with_shape(kernel, given), given)
            interface = Interface((has_shape(given),)).then(interface)
        assumed = (self._shape("for another shape, the launcher runs the original"),)
        assumptions = (*assumed * (has_shape(given) in interface.requires), *rewritten.assumptions)
        return replace(rewritten, kernel=kernel, interface=interface, assumptions=assumptions)

    def _without_declared_lengths(self, rewritten: Rewritten) -> Rewritten:
        """A length that the user has declared stays in the kernel only where a table or a copy ends there."""
        kernel, original, assumed = rewritten.kernel, self.source.descriptor, []
        is_cuda = original.semantics is Semantics.CUDA
        copied = {op.source for op in walk(kernel.body.ops) if isinstance(op, AsyncCopy)}
        unsized = {b.slot for b in original.bindings if b.element_count is None and b.origin is Origin.PARAMETER}
        declared = (b for b in kernel.bindings if b.slot in unsized and b.element_count is not None)
        for binding in [b for b in declared if b.origin is Origin.PARAMETER]:
            stays = binding.memory_class is MemoryClass.CONSTANT or (is_cuda and binding.slot in copied)
            # Where stray accesses are defined, any rewrite may have relied on the length.
            if (stays and binding.memory_class is MemoryClass.GLOBAL) or not is_cuda:
                assumed.append(f"`{binding.name}` has {binding.element_count} elements")
            if not stays:
                kernel = kernel.with_binding(replace(binding, element_count=None))
        return replace(rewritten, kernel=kernel, assumptions=tuple(dict.fromkeys((*rewritten.assumptions, *assumed))))

    def _apart(self, rewritten: Rewritten) -> tuple[str, ...]:
        original: KernelDescriptor = self.source.descriptor
        pointers = [b for b in original.bindings if b.memory_class is MemoryClass.GLOBAL and not b.restrict]
        only_padding = all(note.rewrite in ("pad", "fold", "cse", "dce", "unroll") for note in rewritten.changes)
        if len(pointers) < 2 or only_padding or original.semantics is not Semantics.CUDA:
            return ()
        exceptions = "".join(f", except for `{a}` and `{b}`" for a, b in self.goal.aliasing.pairs)
        return (f"a buffer that is written overlaps no other{exceptions}",)
