"""A path with no guards, and with wide accesses, for threads that are far enough from every edge.

A guard in a short loop, such as `row + r < m`, holds in all iterations if it holds in the one that is worst for it.
That is tested once, in front of the loop, together with what alignment needs. If it fails, the loop runs as it was.
"""

from __future__ import annotations

from dataclasses import replace

from warpwise.analysis.aliasing import Aliasing
from warpwise.analysis.bounds import as_bound
from warpwise.analysis.forms import Forms
from warpwise.analysis.loops import counted
from warpwise.ir import build
from warpwise.ir.effects import effects, escapes, may_fault
from warpwise.ir.exprs import BLOCK_IDS, Expr, substitute, variables
from warpwise.ir.interface import Interface
from warpwise.ir.kernel import MemoryClass, accessed_type
from warpwise.ir.ops import Exit, For, If, Let, Loop, Op, Region
from warpwise.ir.walk import clone, defined_in, map_regions, results, walk
from warpwise.rewrite.fold import fold
from warpwise.rewrite.outcome import Note, Rewritten
from warpwise.rewrite.staging.scopes import LONGEST_STEP, is_short
from warpwise.rewrite.vectors import moved_wide, plan_widening, starts_aligned, widen


def add_fast_paths(
    forms: Forms, aliasing: Aliasing, widen_shared: bool, widen_global: bool, has_launcher: bool = True
) -> Rewritten:
    """The launcher tests the alignment of the pointers, or else the kernel does."""
    kernel, notes, alignments = forms.kernel, list[Note](), dict[int, int]()

    def visit(region: Region) -> Region:
        ops: list[Op] = []
        for op in region.ops:
            if not isinstance(op, For) or not _is_nest(forms, op):
                ops.append(map_regions(op, visit))
                continue
            nest = _Nest(forms, aliasing, op, widen_shared, widen_global)
            ops += nest.versions(has_launcher)
            notes.extend(nest.notes)
            alignments.update({slot: max(size, alignments.get(slot, 0)) for slot, size in nest.alignments.items()})
        return replace(region, ops=tuple(ops))

    kernel = replace(kernel, body=visit(kernel.body))
    tiles = {slot for slot in alignments if kernel.binding(slot).memory_class is MemoryClass.SHARED}
    for binding in map(kernel.binding, tiles):
        kernel = kernel.with_binding(replace(binding, align=max(alignments[binding.slot], binding.align or 0)))
    aligned = tuple((slot, size) for slot, size in alignments.items() if has_launcher and slot not in tiles)
    return Rewritten(
        kernel, tuple(dict.fromkeys(notes)), needs_block_shape=bool(notes), interface=Interface(aligned=aligned)
    )


def _is_nest(forms: Forms, loop: For) -> bool:
    """Short loops all the way down, which one thread can run differently from its neighbour."""
    loops = [op for op in walk([loop]) if isinstance(op, Loop)]
    return all(isinstance(op, For) and is_short(forms, op) for op in loops) and not effects([loop]).convergent


class _Nest:
    def __init__(self, forms: Forms, aliasing: Aliasing, loop: For, widen_shared: bool, widen_global: bool) -> None:
        self._forms, self._aliasing, self._loop = forms, aliasing, loop
        self._spaces = (MemoryClass.SHARED,) * widen_shared + (MemoryClass.GLOBAL,) * widen_global
        self._inside = defined_in([loop])
        self._lets: dict[Expr, Expr] = {}
        self._tests: list[Expr] = []
        self.notes: list[Note] = []
        self.alignments: dict[int, int] = {}

    def versions(self, has_launcher: bool) -> list[Op]:
        fast, outcome = self._fast_loop(self._loop, ()), results(self._loop)
        for slot, size in self.alignments.items():
            if not has_launcher and self._forms.kernel.binding(slot).memory_class is MemoryClass.GLOBAL:
                self._tests.append(starts_aligned(slot, size))
        if not self._tests:
            return fast
        inside, at_an_edge = (clone(Region(tuple(ops), outcome)) for ops in (fast, [self._loop]))
        return [If(build.all_of(self._tests), inside, at_an_edge, outcome, span=self._loop.span)]

    def _fast_loop(self, loop: For, around: tuple[For, ...]) -> list[Op]:
        body = self._unguarded(loop.body, (*around, loop))
        if not (widening := plan_widening(self._forms, self._aliasing, loop, body, self._spaces)):
            return [replace(loop, body=body)]
        self._tests += [test for tests in widening.members.values() for test in tests]
        for access in widening.members:
            slot, size = access.address.slot, widening.lanes * accessed_type(access).size
            self.alignments[slot] = max(size, self.alignments.get(slot, 0))
            self.notes.append(moved_wide(self._forms.kernel, access, size))
        return widen(replace(loop, body=body), self._forms.trips(loop) or 0, widening)

    def _unguarded(self, region: Region, loops: tuple[For, ...]) -> Region:
        ops: list[Op] = []
        for op in region.ops:
            if isinstance(op, Let) and not may_fault(op.value):
                self._lets[op.result] = substitute(op.value, self._lets)
            if isinstance(op, For):
                ops += self._fast_loop(op, loops)
            elif isinstance(op, If) and op.then.exit is Exit.YIELD and not escapes(op.otherwise):
                ops += self._opened(op, loops)
            else:
                ops.append(op)
        return replace(region, ops=tuple(ops))

    def _opened(self, op: If, loops: tuple[For, ...]) -> list[Op]:
        # A real choice between two pieces of work is no edge.
        guards = {
            guard: None if op.otherwise.ops else self._at_worst(guard, loops) for guard in build.conjuncts(op.condition)
        }
        self._tests += filter(None, guards.values())
        remaining = [guard for guard, test in guards.items() if test is None]
        if len(remaining) < len(guards):
            self.notes.append(Note("interior", 0, "threads that are far from the edges take a path with no guards"))
        then = self._unguarded(op.then, loops)
        if remaining:
            return [replace(op, condition=build.all_of(remaining), then=then)]
        return [*then.ops, *map(Let, op.results, then.values)]

    def _at_worst(self, guard: Expr, loops: tuple[For, ...]) -> Expr | None:
        """None for a guard that is no edge of the data, or whose worst iteration is not known."""
        forms, bound = self._forms, as_bound(guard)
        if bound is None:
            return None
        margin, worst = bound.margin(forms), substitute(guard, self._lets)
        if forms.leaves(margin).isdisjoint((*BLOCK_IDS, *forms.kernel.scalars)):
            return None
        for loop in reversed(loops):
            shape, direction, trips = counted(loop), forms.direction(margin, loop), forms.trips(loop)
            if shape is None or direction is None or trips is None:
                return None
            # An earlier test may keep the original from the worst iteration, and so from overflowing there.
            if (slope := forms.slope(margin, loop)) and -forms.range(slope)[0] > LONGEST_STEP:
                return None
            moved = build.mul(shape.step, trips - 1 if direction < 0 else 0)
            counter = (build.sub if shape.descending else build.add)(shape.start, fold(moved))
            worst = substitute(worst, {loop.counter: substitute(counter, self._lets)})
        return fold(worst) if self._inside.isdisjoint(variables(worst)) and not may_fault(worst) else None
