"""From a draft with new tiles to a kernel that can be priced: tidy it, open its fast paths, and pad its tiles."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

from warpwise.analysis.aliasing import Aliasing
from warpwise.analysis.cost import bytes_in
from warpwise.analysis.forms import Forms
from warpwise.ir.kernel import KernelDescriptor, MemoryClass
from warpwise.rewrite.banks import avoid_bank_conflicts
from warpwise.rewrite.dead import remove_dead_code
from warpwise.rewrite.fold import fold_constants
from warpwise.rewrite.goal import Candidate, Goal
from warpwise.rewrite.interior import add_fast_paths
from warpwise.rewrite.neighbours import widen_neighbours
from warpwise.rewrite.outcome import Declined, Rewritten

# The conflicts in a new tile are the same in every warp, so a small sample finds them.
_ROWS_FOR_TILES = 256


def tidied(kernel: KernelDescriptor) -> KernelDescriptor:
    return remove_dead_code(fold_constants(kernel, keep_names=True))


def with_wide_neighbours(result: Rewritten, aliasing: Aliasing, has_launcher: bool) -> Rewritten:
    merged = widen_neighbours(Forms(result.kernel), aliasing, has_launcher)
    return result.then(replace(merged, kernel=tidied(merged.kernel))) if merged.changes else result


@dataclass(frozen=True, slots=True)
class Finisher:
    goal: Goal
    before: KernelDescriptor  # whose own shared arrays are left as they are
    items_along_x: int = 1  # for each thread
    complete: Callable[[Rewritten], Rewritten] = lambda draft: draft
    fast_paths: bool = False

    def finish(self, draft: Rewritten) -> Candidate:
        goal = self.goal
        if bytes_in(draft.kernel, MemoryClass.SHARED) > goal.static_shared:
            raise Declined("its tile would not fit in shared memory")
        result = self.complete(replace(draft, kernel=tidied(draft.kernel)))
        if self.fast_paths:
            forms = Forms(result.kernel, result.interface.block or goal.launch.block, self.items_along_x)
            has_launcher = result.interface.grid is not None
            opened = add_fast_paths(forms, goal.aliasing, goal.wide_accesses, goal.wide_accesses and has_launcher)
            result = result.then(replace(opened, kernel=tidied(opened.kernel)))
            if goal.wide_accesses and has_launcher:
                result = with_wide_neighbours(result, goal.aliasing, has_launcher)
        new = {binding.slot for binding in result.kernel.bindings} - {binding.slot for binding in self.before.bindings}
        padded = avoid_bank_conflicts(replace(goal.facts(result), rows=_ROWS_FOR_TILES), goal.static_shared, new)
        return goal.price(result.then(replace(padded, declined=())))
