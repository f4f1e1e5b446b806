"""Plain `optimize`: each schedule that the kernel invites is priced, and those that pay are proposed."""

from __future__ import annotations

from collections.abc import Callable, Container, Iterator
from dataclasses import dataclass, replace

from warpwise.analysis.legality import Declined, Forbidden
from warpwise.errors import Unsupported
from warpwise.ir.kernel import KernelDescriptor, MemoryClass
from warpwise.ir.types import Array
from warpwise.rewrite.goal import Candidate, Goal, has_bank_conflicts, is_read_at_one_address
from warpwise.rewrite.outcome import Note, Rewritten, Unreadable
from warpwise.rewrite.placement.choose import copy_if_it_pays, place_what_pays
from warpwise.schedule.canonical.form import Normalize
from warpwise.schedule.primitives.peel import Peel
from warpwise.schedule.primitives.qualify import Constant, Restrict
from warpwise.schedule.primitives.relayout import Pad
from warpwise.schedule.primitives.specialize import Specialize
from warpwise.search.build import Builder, Schedule
from warpwise.search.recipes import Recipes
from warpwise.search.subject import Subject

_HELPFUL = ("launch", "restrict", "reorder")
# More would bury the author's own code. A new kernel stands apart from that.
_MOST_LINES_IN_PLACE = 80


@dataclass(frozen=True, slots=True)
class Proposal:
    candidate: Candidate  # as it was priced
    finish: Callable[[], Rewritten]  # as it is to be checked and handed out


@dataclass(frozen=True, slots=True)
class Proposals:
    gaining: tuple[Proposal, ...] = ()  # best first
    declined: tuple[Note, ...] = ()
    considered: tuple[Proposal, ...] = ()
    unreadable: tuple[Unreadable, ...] = ()
    schedules: frozenset[Schedule] = frozenset()  # those that were priced
    forbidden: frozenset[str] = frozenset()  # the permissions that some step lacked


def ready(candidate: Candidate) -> Proposal:
    return Proposal(candidate, lambda: candidate.rewritten)


def propose(
    kernel: KernelDescriptor,
    subject: Subject | Declined,
    baseline: Candidate,
    goal: Goal,
    known: Container[Schedule] = (),
) -> Proposals:
    """`subject` is its text, or why there is none to edit. `known` schedules are not priced again."""
    search = _Search(kernel, baseline, goal, known)
    if isinstance(subject, Subject):
        search.schedules(Builder(subject, goal))
    else:
        search.reasons.append(subject)
    if goal.may_print:
        search.placements()
    return search.proposals()


def helpful_permissions(
    kernel: KernelDescriptor, subject: Subject, baseline: Candidate, best: Candidate, goal: Goal, found: Proposals
) -> Note | None:
    """What the user would gain by allowing more. It is priced, and not checked."""
    wider = replace(goal, allow=goal.allow | {"launch", *found.forbidden}, may_print=False)
    if wider.allow == goal.allow:
        return None
    more = propose(kernel, subject, baseline, wider, found.schedules)
    if not more.gaining and more.forbidden - wider.allow:  # a step that needs `launch` may turn out to need more
        wider = replace(wider, allow=wider.allow | more.forbidden)
        more = propose(kernel, subject, baseline, wider, found.schedules | more.schedules)
    better = next((each.candidate for each in more.gaining), None)
    if not better or not better.beats(best, by=0.15):
        return None
    done = better.rewritten
    is_needed = {"launch": bool(done.interface), "reorder": done.is_reordered, "restrict": True}
    if not (needed := [each for each in _HELPFUL if each in wider.allow - goal.allow and is_needed[each]]):
        return None
    gain = baseline.cost.seconds / better.cost.seconds
    return Note("allow", 0, f"`--allow {','.join(needed)}` would permit a rewrite that is predicted at {gain:.2f}x")


class _Search:
    def __init__(self, kernel: KernelDescriptor, baseline: Candidate, goal: Goal, known: Container[Schedule]) -> None:
        self._known, self._schedules = known, set[Schedule]()
        self._kernel, self._baseline, self._goal = kernel, baseline, goal
        self._priced: dict[object, Proposal] = {}
        self._notes: list[Note] = []
        self._unreadable: list[Unreadable] = []
        self.reasons: list[Declined] = []

    def schedules(self, builder: Builder) -> None:
        start, best = Schedule(), self._baseline
        for options in self._edits(builder):
            longer = ((*start, *(step for step in steps if step not in start)) for steps in options)
            priced = [(candidate, each) for each in longer if (candidate := self._price(builder, each))]
            candidate, schedule = min(priced, key=lambda each: each[0].score, default=(best, start))
            if candidate.beats(best):
                start, best = schedule, candidate
        recipes = Recipes(builder)
        # Two copies of a loop would each get tiles of their own.
        unpeeled = tuple(step for step in start if step not in (Normalize(), Peel()))
        for schedule in dict.fromkeys(filter(None, recipes.all(unpeeled))):
            if schedule not in self._known:
                self._price(builder, schedule)
        if "restrict" in self._goal.allow and self._goal.is_cuda:
            self._price(builder, (*start, Restrict()))
        if self._baseline.cost.bound == "latency":
            self._price_as_last_resort(builder, recipes.gathered(unpeeled))
        self._price_as_last_resort(builder, recipes.across_blocks(unpeeled))
        self.reasons += recipes.reasons

    def _price_as_last_resort(self, builder: Builder, schedule: Schedule) -> None:
        """It takes a loop apart, or makes a sum differ from run to run. So it must halve the time of any other."""
        before = dict(self._priced)
        smaller = [each.candidate for each in before.values() if each.candidate.beats(self._baseline)]
        found = self._price(builder, schedule) if schedule and schedule not in self._known else None
        if found and not all(found.beats(each, by=0.5) for each in smaller):
            self._priced = before

    def _edits(self, builder: Builder) -> Iterator[list[Schedule]]:
        """Small ones, of which the best of each list is kept if it pays."""
        facts = self._goal.facts(Rewritten(self._kernel))
        yield [(Normalize(), Peel())]
        for binding in self._kernel.bindings:
            if binding.memory_class is MemoryClass.SHARED and has_bank_conflicts(facts, binding.slot):
                sizes = (1, 2, 4) if isinstance(binding.element_type, Array) else (1,)
                pads = [(*first, Pad(binding.name, each)) for first in ((), (Specialize(),)) for each in sizes]
                yield [*pads, (Specialize(),)]
            is_allowed = "constant" in self._goal.allow and self._goal.is_cuda
            fits = binding.name in builder.program.lengths and (binding.size or 0) <= self._goal.constant_budget
            if is_allowed and fits and is_read_at_one_address(facts, binding.slot):
                yield [(Constant(binding.name),)]

    def _price(self, builder: Builder, schedule: Schedule) -> Candidate | None:
        is_marked = "restrict" in self._goal.allow and self._goal.is_cuda and Restrict() not in schedule
        try:
            if is_marked and builder.is_legal((Restrict(),)):
                schedule = (*schedule, Restrict())
            done = builder.built(schedule, with_tests=False)
            if done.edited and not done.interface and done.added_lines > _MOST_LINES_IN_PLACE:
                raise Declined(f"a rewrite is dropped that would add {done.added_lines} lines to the kernel itself")
            key = done.edited or done.schedule
            if key not in self._priced:
                candidate = self._goal.price(done)
                self._priced[key] = Proposal(candidate, lambda: done if done.interface else builder.built(schedule))
        except Unreadable as failure:
            self._unreadable.append(failure)
        except Declined as reason:
            self.reasons.append(reason)
        except Unsupported as reason:
            self.reasons.append(Declined(str(reason)))
        else:
            self._schedules.add(schedule)
            return self._priced[key].candidate
        return None

    def placements(self) -> None:
        start = self._goal.price(Rewritten(self._kernel))
        placed = place_what_pays(start, self._goal)
        self._notes += placed.rewritten.declined
        # In CUDA, `Stage` does the copy's work, and tests what the copy would have to assume.
        for each in (
            (placed,) if self._kernel.semantics.out_of_range_faults else (placed, copy_if_it_pays(placed, self._goal))
        ):
            if each.rewritten.changes:
                self._priced[each.rewritten.changes] = ready(each)

    def proposals(self) -> Proposals:
        ranked = sorted(self._priced.values(), key=lambda each: each.candidate.score)
        gaining = tuple(each for each in ranked if each.candidate.beats(self._baseline))
        forbidden = [each for each in self.reasons if isinstance(each, Forbidden)]
        reasons = (
            Note("schedule", 0, str(reason))
            for reason in (forbidden if gaining else self.reasons)
            if not reason.is_routine
        )
        declined = tuple(dict.fromkeys((*self._notes, *reasons)))
        lacking = frozenset(each.permission for each in forbidden)
        return Proposals(gaining, declined, tuple(ranked), tuple(self._unreadable), frozenset(self._schedules), lacking)
