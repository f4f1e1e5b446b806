"""Tests whether two kernels do the same. docs/check.md says what that does and does not establish."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from itertools import islice
from typing import Literal

from warpwise.ir.kernel import KernelDescriptor, Origin, is_local
from warpwise.ir.launch import Launch
from warpwise.simulate.contents import Filling
from warpwise.simulate.coverage import Coverage
from warpwise.simulate.differences import Differences
from warpwise.simulate.faults import Fault, FaultKind
from warpwise.simulate.program import Program
from warpwise.simulate.run import Progress, Run, execute
from warpwise.simulate.setting import Setting
from warpwise.simulate.trials import Planner, Trial, sample_blocks

Outcome = Literal["equivalent", "different", "original_faults", "inconclusive"]

# Work is counted in the simulator's steps, of 1 to 2 microseconds, so that no verdict depends on the clock.
_BUDGET = 900_000
_ENOUGH_TRIALS, _BUDGET_FOR_ENOUGH = 8, 3_000_000
_SEARCH_BUDGET = 1_000_000
_FIRST_TRIAL_FUEL = 1_500_000
_LEAST_FUEL, _AMPLE_FUEL = 80_000, 350_000
_STEPS_PER_RUN = 400
_FIRST_SLOWDOWN = 8  # of a kernel with a launch of its own, until a trial has shown it
_PATIENCE = 4_000
_RANDOM_TRIALS = 24
_MOST_SEARCHES = 200


@dataclass(frozen=True, slots=True)
class Verdict:
    outcome: Outcome
    reason: str  # whole sentences
    trials: int = 0  # in which both kernels ran to their end, and agreed
    unreached: tuple[int, ...] = ()  # lines of the other kernel
    remarks: tuple[str, ...] = ()  # what would have failed a strict comparison


def find_fault(kernel: KernelDescriptor, launch: Launch) -> Fault | None:
    """A fault that this very launch has, whatever the buffers without contents hold. It runs only a few blocks."""
    return _find_fault(Program(kernel), launch)


def compare(
    original: KernelDescriptor,
    other: KernelDescriptor,
    launch: Launch,
    *,
    may_alias: Iterable[tuple[str, str]] = (),
    strict: bool = True,
    relaunch: Callable[[Launch], Launch] | None = None,
    progress: Progress | None = None,
) -> Verdict:
    """Runs both kernels on many launches like `launch`. Buffers and scalars are matched by name.

    Without `strict`, what kernels written by hand seldom promise is only remarked on: to cope with another block
    shape and with unaligned buffers, to read nothing when there is nothing to write, and to add no barrier after a
    return. `relaunch` gives the launch of `other` for one of the original, if they differ.
    """
    first, second = Program(original), Program(other)
    if fault := _find_fault(first, launch):
        return Verdict("original_faults", fault.message)
    given = (relaunch(launch) if relaunch else launch).scalars
    if missing := [
        var.name
        for var in other.scalars
        if var in second.used and var.name not in {*given, *(v.name for v in original.scalars)}
    ]:
        return Verdict("inconclusive", f"The other kernel has a parameter `{missing[0]}`, which has no value.")
    comparison = _Comparison(first, second, launch, strict, relaunch)
    return comparison.verdict(Planner(first, second, launch, list(may_alias)), progress or (lambda done, total: None))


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


class _Comparison:
    def __init__(
        self,
        original: Program,
        other: Program,
        launch: Launch,
        strict: bool,
        relaunch: Callable[[Launch], Launch] | None,
    ) -> None:
        self._original, self._other, self._launch = original, other, launch
        self._strict, self._relaunch = strict, relaunch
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
        self._slowdown = _FIRST_SLOWDOWN if relaunch else 1
        self._pioneers: list[Trial] = []  # each was the first to reach some access
        self._first_wide: dict[str, Trial] = {}  # by buffer, the trial that was the first to access it widely
        self._dropped: list[Fault] = []
        self._remarks: dict[str, str] = {}

    def verdict(self, planner: Planner, progress: Progress) -> Verdict:
        essential, further = (
            [*planner.essential(), *(planner.large() if self._relaunch else ())],
            [*planner.further(), *islice(planner.searching(), _RANDOM_TRIALS)],
        )
        total = len(essential) + len(further)
        for done, trial in enumerate([*essential, *further], 1):
            budget = _BUDGET if self._passed >= _ENOUGH_TRIALS else _BUDGET_FOR_ENOUGH
            if (done <= len(essential) or self._spent < budget) and (failure := self._try(trial)):
                return failure
            progress(done, total)
        limit = self._spent + _SEARCH_BUDGET
        for trial in islice(planner.searching(), _MOST_SEARCHES):
            if self._spent > limit or (self._passed and not self._coverage.unreached()):
                break
            if failure := self._try(trial):
                return failure
        # With all buffers unaligned, the test of one hides a missing test of another.
        for name, trial in [*self._first_wide.items()] if self._other.skews else ():
            if failure := self._try(replace(trial, unaligned=(name,))):
                return failure
        # Chance seldom brings a rare branch and a special value together. The last pioneers took the rarest.
        limit = self._spent + _SEARCH_BUDGET
        for trial in planner.at_tested_values(self._pioneers[::-1]):
            if self._spent > limit:
                break
            if failure := self._try(trial):
                return failure
        return self._conclusion()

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
        return self._verdict("equivalent", f"The same bits in {self._passed} trial{'s' * (self._passed > 1)}.")

    def _verdict(self, outcome: Outcome, reason: str) -> Verdict:
        return Verdict(outcome, reason, self._passed, remarks=tuple(self._remarks.values()))

    def _try(self, trial: Trial) -> Verdict | None:
        """A verdict, if this trial settles it."""
        if self._relaunch and trial.blocks is not None:
            return None
        setting = Setting(
            blocks=trial.blocks,
            seed=self._tried,
            filling=trial.filling,
            fuel=2 * _FIRST_TRIAL_FUEL if trial.is_large else self._fuel,
            aliases=trial.aliases,
            unaligned=trial.unaligned,
            element_types=self._types,
        )
        before = self._run(self._original, trial.launch, setting)
        if not self._tried:
            # Loops of fixed length take as long in every trial; the others get up to 16 times as long.
            usual = before.steps if before.finished else 0
            self._fuel = max(_LEAST_FUEL, min(16 * usual, _AMPLE_FUEL), 2 * usual)
        self._tried += 1
        if before.fault:
            self._dropped.append(before.fault)
            cannot_run = before.fault.kind is FaultKind.CANNOT_RUN and not before.fault.estimated
            return self._verdict("inconclusive", before.fault.message) if cannot_run else None
        launch = self._relaunch(trial.launch) if self._relaunch else trial.launch
        after = self._run(self._other, launch, replace(setting, fuel=8 * self._slowdown * before.steps + _BUDGET))
        if after.finished:  # a thread that does the work of many takes as many times the steps
            self._slowdown = max(self._slowdown, after.steps // max(before.steps, _STEPS_PER_RUN))
        return self._judge(trial, before, after)

    def _run(self, program: Program, launch: Launch, setting: Setting) -> Run:
        run = execute(program, launch, setting)
        self._spent += run.steps + _STEPS_PER_RUN
        return run

    def _judge(self, trial: Trial, before: Run, after: Run) -> Verdict | None:
        is_reshaped = trial.launch.block != self._launch.block
        excuse = "shape" if is_reshaped else None
        if fault := after.fault:
            if is_reshaped and fault.kind is FaultKind.TRAP:
                return None
            if not fault.kind.is_defect and (self._strict or not is_reshaped):
                return self._verdict(
                    "inconclusive", f"With {trial}, the other kernel was not run to its end. {fault.message}"
                )
            if trial.unaligned and fault.kind is FaultKind.MISALIGNED:
                excuse = "alignment"
            return self._object(f"With {trial}, the other kernel faults. {fault.message}", excuse)
        differences, is_whole = Differences(before, after, self._types), trial.blocks is None
        if clause := differences.writes(is_whole):
            return self._object(f"With {trial}, the other kernel {clause}.", excuse)
        # Blocks outside a sample may read what the other kernel reads inside it.
        lengths = self._lengths | {name: buffer.size for name, buffer in trial.launch.buffers.items()}
        objections = [
            (differences.reads(lengths) if is_whole else None, "idle" if differences.original_is_idle else excuse),
            (differences.added_barrier(), "barrier"),
        ]
        for clause, topic in objections:
            if clause and (failure := self._object(f"With {trial}, the other kernel {clause}.", topic)):
                return failure
        self._passed += 1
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
