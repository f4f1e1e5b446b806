"""Tests whether two kernels do the same. docs/check.md says what that does and does not establish."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cache, cached_property
from itertools import chain, islice, takewhile, zip_longest
from math import inf
from typing import Literal

from warpwise.checking.coverage import Coverage
from warpwise.checking.differences import Differences
from warpwise.checking.overlaps import overlapping, pairs_that_may_overlap
from warpwise.checking.precise import Precise
from warpwise.checking.rounding import Errors, Rounding
from warpwise.checking.trials import Planner, Trial, sample_blocks
from warpwise.ir.exprs import Apply, Call, nodes
from warpwise.ir.kernel import KernelDescriptor, Origin, is_local
from warpwise.ir.launch import Launch
from warpwise.ir.operators import Operator
from warpwise.ir.ops import Access, Atomic, WarpReduce
from warpwise.ir.types import Scalar
from warpwise.simulate.contents import Filling
from warpwise.simulate.faults import Fault, FaultKind
from warpwise.simulate.program import Program
from warpwise.simulate.run import Progress, Run, execute
from warpwise.simulate.setting import Setting

Outcome = Literal["equivalent", "different", "original_faults", "inconclusive"]
Blocks = Literal["any", "or_trap", "given"]  # the same results; those or a trap; nothing
Relaunch = Callable[[Launch], Launch | None]

# Work is counted in the simulator's steps, of 1 to 2 microseconds, so that no verdict depends on the clock.
_BUDGET, _QUICK_BUDGET = 900_000, 150_000
_ENOUGH_TRIALS, _BUDGET_FOR_ENOUGH = 8, 3_000_000
_SEARCH_BUDGET = 1_000_000
_FIRST_TRIAL_FUEL = 1_500_000
_LEAST_FUEL, _AMPLE_FUEL = 80_000, 350_000
_STEPS_PER_RUN = 400
_FIRST_SLOWDOWN = 32  # of a kernel with a launch of its own, until a trial has shown it
_OVERLAP_BUDGET = 80_000
_LARGEST_TERM = 1024
_ROUNDED = (Operator.ADD, Operator.SUB, Operator.MUL, Operator.FMA, Operator.UNFUSED_ADD, Operator.UNFUSED_MUL)
_PATIENCE = 4_000
_FEW_BLOCKS = 4
_RANDOM_TRIALS = 24
_MOST_SEARCHES = 200


@dataclass(frozen=True, slots=True)
class Verdict:
    outcome: Outcome
    reason: str  # whole sentences
    trials: int = 0  # in which both kernels ran to their end, and agreed
    unreached: tuple[int, ...] = ()  # lines of the other kernel
    remarks: tuple[str, ...] = ()  # what would have failed a strict comparison
    errors: Errors | None = None  # under `reorder`, if some float differed


def find_fault(kernel: KernelDescriptor, launch: Launch) -> Fault | None:
    """A fault that this very launch has, whatever the buffers without contents hold. It runs only a few blocks."""
    return _find_fault(Program(kernel), launch)


def compare(
    original: KernelDescriptor,
    other: KernelDescriptor,
    launch: Launch,
    *,
    may_alias: Iterable[tuple[str, str]] = (),
    overlap: bool = False,
    reorder: bool = False,
    blocks: Blocks = "or_trap",
    quick: bool = False,
    brief: bool = False,
    strict: bool = True,
    relaunch: Relaunch | None = None,
    progress: Progress | None = None,
) -> Verdict:
    """Runs both kernels on many launches like `launch`. Buffers and scalars are matched by name.

    Without `strict`, what kernels written by hand seldom promise is only remarked on: to cope with unaligned
    buffers, to read nothing when there is nothing to write, and to add no barrier after a
    return. `relaunch` gives the launch of `other` for one of the original, if they differ, or None where the
    original would run in its place.

    `overlap` adds trials in which pointers that are not `__restrict__` point into one buffer. `reorder` lets floats
    differ by rounding. `blocks` says what `other` owes a block of another shape than that of `launch`.
    `quick` leaves out most of the random trials. `brief` runs only the first few that are small.
    """
    first, second = Program(original), Program(other)
    if fault := _find_fault(first, launch):
        return Verdict("original_faults", fault.message)
    given = ((relaunch and relaunch(launch)) or launch).scalars
    if missing := [
        var.name
        for var in other.scalars
        if var in second.used and var.name not in {*given, *(v.name for v in original.scalars)}
    ]:
        return Verdict("inconclusive", f"The other kernel has a parameter `{missing[0]}`, which has no value.")
    terms = _Terms(list(may_alias), overlap, reorder, blocks, quick, brief, strict, relaunch)
    return _Comparison(first, second, launch, terms).verdict(progress or (lambda done, total: None))


def _adds_floats(program: Program) -> bool:
    """Minima and maxima keep their bits, however they are grouped."""
    values = [node for expr in program.exprs for node in nodes(expr) if isinstance(node, Apply | Call)]
    sums = [node for node in values if isinstance(node, Call) or node.operator in _ROUNDED]
    updates = [op.value for op in program.ops if isinstance(op, Atomic | WarpReduce)]
    return any(isinstance(value.type, Scalar) and value.type.is_float for value in (*sums, *updates))


def _find_fault(program: Program, launch: Launch) -> Fault | None:
    x, y, _ = launch.grid
    neighbours = (block for block in (1, x, x * y) if block < launch.blocks)
    # Cutting loops short leaves every size as it is, so what does run is part of the real launch.
    setting = Setting(blocks=[*sample_blocks(launch.grid), *neighbours], patience=_PATIENCE, fuel=_BUDGET)
    for filling in (Filling.SMALL, Filling.ASCENDING, Filling.TINY):
        fault = execute(program, launch, replace(setting, filling=filling)).fault
        if fault is None or not fault.kind.is_defect:
            return None
        if not fault.estimated:
            return fault
    return None


@dataclass(frozen=True, slots=True)
class _Terms:
    may_alias: list[tuple[str, str]]
    overlap: bool
    reorder: bool
    blocks: Blocks
    quick: bool
    brief: bool
    strict: bool
    relaunch: Relaunch | None


class _Comparison:
    def __init__(self, original: Program, other: Program, launch: Launch, terms: _Terms) -> None:
        self._original, self._other, self._launch = original, other, launch
        self._terms, self._strict, self._relaunch = terms, terms.strict, terms.relaunch
        self._planner = Planner(original, other, launch, terms.may_alias, terms.blocks != "given", terms.relaunch)
        self._rounding = Rounding() if terms.reorder and _adds_floats(original) else None
        buffers = [
            binding for program in (other, original) for binding in program.kernel.bindings if not is_local(binding)
        ]
        self._types = {binding.name: binding.element_type for binding in buffers}
        # Tables of the other kernel's own are its to read.
        own = [b for b in other.kernel.bindings if b.origin is not Origin.PARAMETER and b.initial is not None]
        parameters = {binding.name for binding in original.kernel.bindings if binding.origin is Origin.PARAMETER}
        declared = [*(b for b in own if b.name not in parameters), *original.kernel.bindings]
        self._lengths = {binding.name: binding.size or 0 for binding in declared if not is_local(binding)}
        self._coverage = Coverage(original, other)
        self._fuel = _FIRST_TRIAL_FUEL
        self._spent = self._tried = self._passed = 0
        self._ran_long_loop = False
        self._slowdown = _FIRST_SLOWDOWN if terms.relaunch else 1
        self._pioneers: list[Trial] = []  # each was the first to reach some access
        self._first_wide: dict[str, Trial] = {}  # by buffer, the trial that was the first to access it widely
        self._dropped: list[Fault] = []
        self._remarks: dict[str, str] = {}

    def verdict(self, progress: Progress) -> Verdict:
        planner = self._planner
        if self._terms.brief:
            small = (trial for trial in planner.essential() if trial.launch.grid != self._launch.grid)
            failures = (self._try(trial) for trial in takewhile(lambda _: self._spent < _QUICK_BUDGET, small))
            return next(filter(None, failures), None) or self._conclusion()
        essential, further = (
            [*planner.essential(), *(planner.large() if self._relaunch else ())],
            [*planner.further(), *islice(planner.searching(), _RANDOM_TRIALS)],
        )
        total = len(essential) + len(further)
        for done, trial in enumerate([*essential, *further], 1):
            # Where small trials are long already, the real launch would only run out of fuel.
            is_hopeless = (
                self._terms.quick and self._spent > _BUDGET and trial.launch.blocks == self._launch.blocks > _FEW_BLOCKS
            )
            is_due = not is_hopeless and (done <= len(essential) or self._has_time_for(trial))
            if is_due and (failure := self._try(trial)):
                return failure
            progress(done, total)
        if self._terms.overlap and (failure := self._try_overlaps()):
            return failure
        limit = self._spent + _SEARCH_BUDGET
        for trial in islice(planner.searching(), _MOST_SEARCHES):
            if self._spent > limit or (self._passed and not self._coverage.unreached()):
                break
            if failure := self._try(trial):
                return failure
        # With all buffers unaligned, the test of one hides a missing test of another.
        for name, trial in [*self._first_wide.items()] if self._other.skews or self._other.bases else ():
            if failure := self._try(replace(trial, unaligned=(name,))):
                return failure
        # Chance seldom brings a rare branch and a special value together. The last pioneers took the rarest.
        limit = self._spent + (_QUICK_BUDGET if self._terms.quick else _SEARCH_BUDGET)
        for trial in planner.at_tested_values(self._pioneers[::-1]):
            if self._spent > limit:
                break
            if failure := self._try(trial):
                return failure
        return self._conclusion()

    def _has_time_for(self, trial: Trial) -> bool:
        if self._passed < _ENOUGH_TRIALS:
            return self._spent < _BUDGET_FOR_ENOUGH
        is_wanted = trial.is_cheap or (trial.has_long_loop and not self._ran_long_loop)
        return self._spent < (_QUICK_BUDGET if self._terms.quick and not is_wanted else _BUDGET)

    def _try_overlaps(self) -> Verdict | None:
        """Every pair is tried as one buffer. Shifted ones are tried while there is time."""
        pairs, limit = pairs_that_may_overlap(self._original, self._other), self._spent + _OVERLAP_BUDGET
        if self._rounding:  # a last bit that rounds differently is anything at all in a buffer of another type
            pairs = [pair for pair in pairs if pair[0].element_type == pair[1].element_type]
        variants = []
        for trial in self._planner.for_overlaps() if pairs else ():
            apart = self._run(self._original, trial.launch, self._setting(trial))
            variants += [overlapping(trial, apart, pair) for pair in pairs]
        for turn, overlapped in enumerate(chain.from_iterable(zip_longest(*variants))):
            if turn >= len(pairs) and self._spent > limit:
                break
            if overlapped and (failure := self._try(overlapped)):
                return failure
        return None

    def _conclusion(self) -> Verdict:
        if not self._passed:
            certain = [fault for fault in self._dropped if fault.kind.is_defect and not fault.estimated]
            example = next((fault.message for fault in (*certain, *self._dropped)), "")
            if certain:
                return self._verdict("original_faults", f"The original faults in every trial. {example}")
            return self._verdict("inconclusive", f"No trial ran to its end. {example}".strip())
        if unreached := self._coverage.unreached():
            lines = tuple(sorted({op.span.line for op in unreached} - {0}))
            where = f" on line{'s' * (len(lines) > 1)} {', '.join(map(str, lines))}" if lines else ""
            reason = f"The kernels agree so far, but no trial reached the other kernel's accesses{where}."
            return replace(self._verdict("inconclusive", reason), unreached=lines)
        agreement = "The same but for rounding" if self._rounding and self._rounding.was_needed else "The same bits"
        return self._verdict("equivalent", f"{agreement} in {self._passed} trial{'s' * (self._passed > 1)}.")

    def _verdict(self, outcome: Outcome, reason: str) -> Verdict:
        errors = self._rounding.errors if self._rounding else None
        return Verdict(outcome, reason, self._passed, remarks=tuple(self._remarks.values()), errors=errors)

    def _setting(self, trial: Trial) -> Setting:
        compared = self._planner.compared(trial)
        if self._rounding:  # where huge terms cancel, any sum at all is right
            compared = tuple(value for value in compared if not _LARGEST_TERM < abs(value) < inf)
        return Setting(
            blocks=trial.blocks,
            seed=self._tried,
            filling=trial.filling,
            fuel=2 * _FIRST_TRIAL_FUEL if trial.is_large else self._fuel,
            aliases=trial.aliases,
            shifts=trial.shifts,
            nulls=trial.nulls,
            unaligned=trial.unaligned,
            compared=compared,
            element_types=self._types,
        )

    def _try(self, trial: Trial) -> Verdict | None:
        """A verdict, if this trial settles it."""
        launch = self._relaunch(trial.launch) if self._relaunch else trial.launch
        if launch is None or (self._relaunch and trial.blocks is not None):
            return None
        setting = self._setting(trial)
        before = self._run(self._original, trial.launch, setting)
        if not self._tried:
            # Loops of fixed length take as long in every trial; the others get up to 16 times as long.
            usual = before.steps if before.finished else 0
            self._fuel = max(_LEAST_FUEL, min(16 * usual, _AMPLE_FUEL), 2 * usual)
        self._tried += 1
        if before.fault:
            if trial.aliases or trial.nulls:
                return None
            self._dropped.append(before.fault)
            cannot_run = before.fault.kind is FaultKind.CANNOT_RUN and not before.fault.estimated
            return self._verdict("inconclusive", before.fault.message) if cannot_run else None
        if trial.is_large and before.steps > _BUDGET and not self._coverage.unreached():
            return None  # a grid-stride loop has made it far larger than its grid
        after = self._run(self._other, launch, replace(setting, fuel=8 * self._slowdown * before.steps + _BUDGET))
        if after.finished:  # a thread that does the work of many takes as many times the steps
            self._slowdown = max(self._slowdown, after.steps // max(before.steps, _STEPS_PER_RUN))
        accumulated = {*self._types} if trial.aliases and self._accumulated else self._accumulated
        precise = cache(lambda: None if trial.aliases else self._precise.run(trial.launch, setting))
        return self._judge(
            trial, before, after, Differences(before, after, self._types, self._rounding, precise, accumulated)
        )

    @cached_property
    def _accumulated(self) -> set[str]:
        kernel, accesses = self._original.kernel, [op for op in self._original.ops if isinstance(op, Access)]
        plain = {op.address.slot for op in accesses if not isinstance(op, Atomic)}
        names = {kernel.binding(op.address.slot).name for op in accesses if op.address.slot not in plain}
        return names & {binding.name for binding in self._other.kernel.bindings}

    @cached_property
    def _precise(self) -> Precise:
        return Precise(self._original)

    def _run(self, program: Program, launch: Launch, setting: Setting) -> Run:
        run = execute(program, launch, setting)
        self._spent += run.steps + _STEPS_PER_RUN
        return run

    def _judge(self, trial: Trial, before: Run, after: Run, differences: Differences) -> Verdict | None:
        is_reshaped = trial.launch.block != self._launch.block
        if fault := after.fault:
            if is_reshaped and fault.kind is FaultKind.TRAP and self._terms.blocks == "or_trap":
                return None if self._strict else self._object(f"With {trial}, the other kernel traps.", "shape")
            if not fault.kind.is_defect:
                return self._verdict(
                    "inconclusive", f"With {trial}, the other kernel was not run to its end. {fault.message}"
                )
            excuse = "alignment" if trial.unaligned and fault.kind is FaultKind.MISALIGNED else None
            return self._object(f"With {trial}, the other kernel faults. {fault.message}", excuse)
        is_whole = trial.blocks is None
        if clause := differences.writes(is_whole):
            return self._object(f"With {trial}, the other kernel {clause}.", None)
        # Blocks outside a sample may read what the other kernel reads inside it.
        lengths = self._lengths | {name: buffer.size for name, buffer in trial.launch.buffers.items()}
        objections = [
            (differences.reads(lengths) if is_whole else None, "idle" if differences.original_is_idle else None),
            (differences.added_barrier(), "barrier"),
        ]
        for clause, topic in objections:
            if clause and (failure := self._object(f"With {trial}, the other kernel {clause}.", topic)):
                return failure
        self._passed += 1
        self._ran_long_loop |= trial.has_long_loop
        if self._coverage.add(before, after):
            self._pioneers.append(trial)
            for name in self._other.widely_accessed(after.reached):
                self._first_wide.setdefault(name, trial)
        return None

    def _object(self, reason: str, excuse: str | None) -> Verdict | None:
        """Where strictness is waived, the first objection with each excuse becomes a remark."""
        if self._strict or excuse is None:
            return self._verdict("different", reason)
        self._remarks.setdefault(excuse, reason)
        return None
