"""Which thread does which items: the cost model picks among a few shapes, each with the tiles that suit it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from math import inf, prod

from warpwise.ir.exprs import THREAD_IDS, Var
from warpwise.ir.kernel import MemoryClass
from warpwise.ir.ops import Loop
from warpwise.ir.types import U32
from warpwise.ir.walk import walk
from warpwise.rewrite.finish import Finisher, tidied
from warpwise.rewrite.goal import Candidate, Goal
from warpwise.rewrite.guards import jumps_to_guards
from warpwise.rewrite.launch.coarsen import Coarsening, coarsen
from warpwise.rewrite.launch.items import Items, as_items
from warpwise.rewrite.outcome import Declined, Note, Rewritten
from warpwise.rewrite.staging.choose import stage_what_pays
from warpwise.rewrite.staging.team import Team

_ONE_AXIS = (
    Coarsening((256, 1, 1), (1, 1)),
    Coarsening((64, 1, 1), (1, 1)),
    Coarsening((256, 1, 1), (4, 1), (4, 1)),
)
_TWO_AXES = (
    Coarsening((32, 8, 1), (1, 1)),
    Coarsening((32, 8, 1), (1, 4)),
    Coarsening((32, 8, 1), (2, 8)),
    Coarsening((16, 16, 1), (4, 4), (4, 4)),
    Coarsening((16, 16, 1), (8, 8), (4, 4)),
)


def reshaped_launches(start: Candidate, goal: Goal) -> Iterator[Candidate]:
    """The best for each shape. It raises `Declined` if the launch cannot change at all."""
    items = as_items(jumps_to_guards(start.rewritten.kernel), goal.launch.block, goal.launch.grid)
    plans: Sequence[Coarsening] = _ONE_AXIS if len(items.axes) == 1 else _TWO_AXES
    facts = goal.facts(start.rewritten)
    if any(isinstance(op, Loop) and facts.dependence.reads_data(op.condition) for op in walk(facts.kernel.body.ops)):
        plans = plans[:1]  # what coarsening does to such loops depends on the data
    axes = range(len(items.axes))
    orders = [(first, *(axis for axis in axes if axis != first)) for first in axes]
    plain = {order: _Shape(start, goal, items, order, plans[0]).plain() for order in orders}
    order = min(orders, key=lambda order: plain[order].score * (1 if order == orders[0] else 1.01))
    best = inf
    for plan in reversed(plans):  # the likeliest winner first, so that little is spent on the others
        try:
            shape = _Shape(start, goal, items, order, plan)
            candidate = shape.staged(plain[order] if plan is plans[0] else shape.plain(), best)
        except Declined:
            continue
        best = min(best, candidate.score)
        yield candidate


class _Shape:
    def __init__(self, start: Candidate, goal: Goal, items: Items, order: Sequence[int], plan: Coarsening) -> None:
        self._goal, self._plan = goal, plan
        mapped = items.mapped(order, plan.covered)
        launch = mapped.interface.relaunch(goal.launch)
        if launch is None:
            raise Declined("its grid would be too large")
        self._ids = tuple(Var(U32, f"real thread {axis}") for axis in "xyz") if prod(plan.items) > 1 else ()
        kernel = replace(mapped.kernel, scalars=(*mapped.kernel.scalars, *self._ids))
        self._private = {b.slot for b in kernel.bindings if b.memory_class is MemoryClass.SCRATCH}
        self._launch = replace(launch, scalars={**launch.scalars, **{thread.name or "": 0 for thread in self._ids}})
        notes = tuple(Note("launch", kernel.span.line, text) for text in _described(items, order, plan))
        real = replace(mapped.interface, block=plan.block)
        self._draft = start.rewritten.then(replace(mapped, kernel=kernel, changes=notes, interface=real))
        self._finisher = Finisher(goal, kernel, plan.items[0], self._coarsened, fast_paths=True)

    def _coarsened(self, draft: Rewritten) -> Rewritten:
        if not self._ids:
            return draft
        return replace(
            draft, kernel=tidied(coarsen(draft.kernel, self._plan, self._ids, self._private, self._goal.aliasing))
        )

    def plain(self) -> Candidate:
        return self._finisher.finish(self._draft)

    def staged(self, plain: Candidate, rival: float) -> Candidate:
        in_runs = frozenset(THREAD_IDS[axis] for axis, run in enumerate(self._plan.runs) if run > 1)
        team = Team(self._plan.block, self._ids or THREAD_IDS, self._goal.wide_accesses, in_runs)
        return stage_what_pays(self._draft, plain, self._launch, team, self._finisher, rival=rival)


def _described(items: Items, order: Sequence[int], plan: Coarsening) -> Iterator[str]:
    names = [items.axes[axis].name for axis in order]
    shape = " x ".join(map(str, plan.block[: len(names[:2])]))
    moved = f", and x runs along {names[0] if len(names[0]) > 1 else f'what was {names[0]}'}" if names[0] != "x" else ""
    yield f"blocks have {shape} threads{moved}"
    if prod(plan.items) > 1:
        yield f"each thread does the work of {' x '.join(map(str, plan.items[: len(names[:2])]))} of the original's"
