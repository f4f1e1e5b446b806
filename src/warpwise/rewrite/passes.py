"""`--passes`: each rewrite by name, applied wherever it is legal, whether or not it pays."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from warpwise.analysis.forms import Forms
from warpwise.errors import WarpwiseError
from warpwise.ir.kernel import KernelDescriptor
from warpwise.rewrite.accumulators import keep_accumulators
from warpwise.rewrite.banks import avoid_bank_conflicts
from warpwise.rewrite.common import share_subexpressions
from warpwise.rewrite.dead import remove_dead_code
from warpwise.rewrite.fold import fold_constants
from warpwise.rewrite.forward import forward_loads
from warpwise.rewrite.goal import Goal
from warpwise.rewrite.hoist import hoist
from warpwise.rewrite.outcome import Note, Rewritten
from warpwise.rewrite.placement.constant import promote_constants
from warpwise.rewrite.placement.shared import promote_shared
from warpwise.rewrite.placement.soa import split_buffers
from warpwise.rewrite.placement.texture import promote_textures
from warpwise.rewrite.read_only import use_read_only_path
from warpwise.rewrite.rows import keep_rows
from warpwise.rewrite.staging.choose import stage_in_place
from warpwise.rewrite.unroll import unroll

Pass = Callable[[KernelDescriptor, Goal], Rewritten]


def _registers(kernel: KernelDescriptor, goal: Goal) -> Rewritten:
    kept = keep_accumulators(Forms(kernel), goal.aliasing)
    return kept.then(keep_rows(Forms(kept.kernel), goal.aliasing))


PASSES: dict[str, Pass] = {
    "fold": lambda kernel, _: Rewritten(fold_constants(kernel)),
    "cse": lambda kernel, _: Rewritten(share_subexpressions(kernel)),
    "dce": lambda kernel, _: Rewritten(remove_dead_code(kernel)),
    "hoist": lambda kernel, goal: hoist(Forms(kernel), goal.aliasing),
    "forward": lambda kernel, goal: forward_loads(Forms(kernel), goal.aliasing),
    "unroll": lambda kernel, _: unroll(Forms(kernel)),
    "registers": _registers,
    "tile": lambda kernel, goal: stage_in_place(goal.price(Rewritten(kernel)), goal, regardless=True).rewritten,
    "pad": lambda kernel, goal: avoid_bank_conflicts(goal.facts(Rewritten(kernel)), goal.static_shared),
    "readonly": lambda kernel, goal: use_read_only_path(kernel, goal.aliasing, goal.pointers),
    "shared": lambda kernel, goal: promote_shared(kernel, goal.aliasing, goal.launch.block, goal.static_shared),
    "constant": lambda kernel, goal: promote_constants(kernel, goal.aliasing, goal.constant_budget),
    "texture": lambda kernel, goal: promote_textures(kernel, goal.aliasing, goal.launch.block),
    "soa": lambda kernel, goal: split_buffers(kernel, goal.aliasing, goal.launch.block),
}


def require_known_passes(names: Sequence[str]) -> None:
    if unknown := [name for name in names if name not in PASSES]:
        raise WarpwiseError(f"there is no pass `{unknown[0]}`; there are {', '.join(PASSES)}")


def apply_passes(kernel: KernelDescriptor, names: Sequence[str], goal: Goal) -> Rewritten:
    result = Rewritten(kernel)
    for name in names:
        step = PASSES[name](result.kernel, goal)
        if not step.changes and step.kernel != result.kernel:
            step = step.then(Rewritten(step.kernel, (Note(name, kernel.span.line, f"`{name}` has been applied"),)))
        result = result.then(step)
    return result
