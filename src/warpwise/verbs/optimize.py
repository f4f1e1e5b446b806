"""`optimize`: propose rewrites, write the best, check it, and hand out only what has passed."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Unpack

from warpwise.analysis.aliasing import Aliasing
from warpwise.analysis.cost import bytes_in
from warpwise.errors import Unsupported, WarpwiseError
from warpwise.hardware.gpus import DEFAULT_GPU, MAX_CONSTANT, MAX_STATIC_SHARED, find_gpu
from warpwise.ir.effects import effects
from warpwise.ir.kernel import KernelDescriptor, MemoryClass, Semantics
from warpwise.ir.verify import InvalidKernel, verify
from warpwise.read.source import Skipped, SourceKernel
from warpwise.rewrite.goal import Candidate, Goal
from warpwise.rewrite.outcome import Declined, Note, Rewritten
from warpwise.rewrite.passes import apply_passes, require_known_passes
from warpwise.rewrite.search import Proposals, as_compiled, propose
from warpwise.rewrite.shape import fall_back_on_other_shapes, trap_other_shapes
from warpwise.verbs.launch import LaunchOptions, ResolvedLaunch, UsedLaunch, require_known_arguments, resolve
from warpwise.verbs.load import Source, as_file, choose_kernels
from warpwise.verbs.output import Handout, Output
from warpwise.verbs.prediction import Prediction
from warpwise.verbs.progress import Progress, silently

PERMISSIONS = ("launch", "constant", "texture", "soa")


@dataclass(frozen=True, slots=True)
class KernelOptimization:
    name: str
    line: int
    launch: UsedLaunch
    descriptor: KernelDescriptor  # what is handed out
    before: Prediction
    after: Prediction
    changes: tuple[Note, ...] = ()
    declined: tuple[Note, ...] = ()
    assumptions: tuple[str, ...] = ()
    trials: int = 0  # of the check that it passed
    reason: str | None = None  # why it is unchanged
    rejected: tuple[str, ...] = ()  # why rewrites that promised more were not handed out

    @property
    def changed(self) -> bool:
        return bool(self.changes)

    @property
    def predicted_speedup(self) -> float:
        return self.before.seconds / self.after.seconds


@dataclass(frozen=True, slots=True)
class Optimization:
    file: str
    language: str
    original: bytes
    output: bytes  # as a file would hold it
    kernels: tuple[KernelOptimization, ...]
    skipped: tuple[Skipped, ...]

    @property
    def text(self) -> str:
        return self.output.decode("utf-8-sig", "replace")


def optimize(
    source: Source,
    *,
    gpu: str = DEFAULT_GPU,
    to: str | None = None,
    allow: Collection[str] = (),
    passes: Sequence[str] | None = None,
    may_alias: Sequence[tuple[str, str]] = (),
    shared_budget: int = MAX_STATIC_SHARED,
    constant_budget: int = MAX_CONSTANT,
    progress: Progress = silently,
    **launch: Unpack[LaunchOptions],
) -> Optimization:
    """A kernel that races, gains nothing or cannot be checked comes back unchanged, with the reason."""
    file, card = as_file(source), find_gpu(gpu)
    output, kernels = Output(file, to), choose_kernels(file, launch.get("kernel"))
    require_known_arguments(kernels, [*(launch.get("args") or ()), *(name for pair in may_alias for name in pair)])
    require_known_passes(passes or ())
    if unknown := [name for name in allow if name not in PERMISSIONS]:
        raise WarpwiseError(f"cannot allow `{unknown[0]}`; there are {', '.join(PERMISSIONS)}")
    handouts, reports = [], []
    for kernel in kernels:
        resolved = resolve(kernel, launch)
        aliasing, pointers = Aliasing((*may_alias, *resolved.aliases)), _pointers(kernel, output)
        goal = Goal(resolved.launch, card, aliasing, pointers, shared_budget, constant_budget, frozenset(allow))
        handout, report = _Optimizer(kernel, resolved, goal, output, progress).run(passes)
        handouts.append(handout)
        reports.append(report)
    skipped = tuple(entry for entry in file.skipped if launch.get("kernel") in (None, entry.name))
    return Optimization(str(file.path), output.language, file.contents, output.write(handouts), tuple(reports), skipped)


def _pointers(kernel: SourceKernel, output: Output) -> frozenset[str]:
    if output.splices:
        return frozenset(kernel.placement.pointers if kernel.placement else ())
    return frozenset(binding.name for binding in kernel.descriptor.bindings if output.language == "cuda")


class _Optimizer:
    def __init__(
        self, source: SourceKernel, resolved: ResolvedLaunch, goal: Goal, output: Output, progress: Progress
    ) -> None:
        self._source, self._resolved, self._goal, self._output = source, resolved, goal, output
        self._kernel = resolved.sized(source.descriptor)
        self._progress = progress

    def run(self, passes: Sequence[str] | None) -> tuple[Handout, KernelOptimization]:
        original = self._source.descriptor
        before = Prediction.of(self._goal.gpu, as_compiled(self._kernel, self._goal).cost)
        report = KernelOptimization(
            original.name, original.span.line, self._resolved.summary(), original, before, before
        )
        try:
            self._require_sound()
            self._progress(f"rewriting {original.name}", 0, 1)
            proposals = propose(self._kernel, self._goal) if passes is None else self._as_told(passes)
            report = replace(report, declined=proposals.declined)
            for candidate in proposals.candidates:
                handout = self._finished(candidate.rewritten)
                try:
                    trials = self._checked(handout)
                except (Declined, Unsupported, InvalidKernel) as failure:
                    report = replace(report, rejected=(*report.rejected, str(failure)))
                    continue
                done, after = handout.rewritten, Prediction.of(self._goal.gpu, candidate.cost)
                report = replace(report, descriptor=done.kernel, after=after, trials=trials)
                return handout, replace(report, changes=done.changes, assumptions=done.assumptions)
            raise Declined(self._why_not(report, passes))
        except Declined as reason:
            return Handout(self._source, Rewritten(original)), replace(report, reason=str(reason))

    def _require_sound(self) -> None:
        from warpwise.simulate.compare import find_fault

        if self._output.splices and not self._source.placement:
            raise Declined(self._source.unplaceable)
        if effects(self._kernel.body.ops).unknown:
            raise Declined("it has an op whose meaning is not known, so no rewrite could be checked")
        if fault := find_fault(self._kernel, self._goal.launch):
            raise Declined(f"it has a fault as it stands. {fault.message.removesuffix('.')}")

    def _as_told(self, passes: Sequence[str]) -> Proposals:
        rewritten = apply_passes(self._kernel, passes, self._goal)
        cost = self._goal.cost(rewritten.kernel)
        return Proposals((Candidate(rewritten, cost),) if rewritten.changes else (), rewritten.declined)

    def _finished(self, rewritten: Rewritten) -> Handout:
        """With its guard against other block shapes, and its assumptions spelled out."""
        kernel, block, assumed = rewritten.kernel, self._goal.launch.block, self._apart(rewritten)
        if rewritten.needs_block_shape and kernel.workgroup_size is None:
            shape = " x ".join(map(str, block)).removesuffix(" x 1").removesuffix(" x 1")
            both = fall_back_on_other_shapes(kernel, block, self._kernel)
            if self._resolved.only_block or bytes_in(both, MemoryClass.SHARED) > self._goal.static_shared:
                kernel = trap_other_shapes(kernel, block)
                assumed += (f"blocks have {shape} threads; another shape traps",)
            else:
                kernel = both
                assumed += (f"blocks have {shape} threads; another shape runs the original code",)
        rewritten = replace(rewritten, kernel=kernel, assumptions=(*assumed, *rewritten.assumptions))
        done = (f"- {note.text}" for note in dict.fromkeys(replace(note, line=0) for note in rewritten.changes))
        assumptions = (f"- {text}" for text in rewritten.assumptions)
        notes = ("Rewritten by warpwise:", *done, *("It assumes that:",) * bool(rewritten.assumptions), *assumptions)
        return Handout(self._source, rewritten, notes)

    def _apart(self, rewritten: Rewritten) -> tuple[str, ...]:
        pointers = [b for b in self._kernel.bindings if b.memory_class is MemoryClass.GLOBAL and not b.restrict]
        only_padding = all(note.rewrite in ("pad", "fold", "cse", "dce", "unroll") for note in rewritten.changes)
        if len(pointers) < 2 or only_padding or self._kernel.semantics is not Semantics.CUDA:
            return ()
        exceptions = "".join(f", except for `{a}` and `{b}`" for a, b in self._goal.aliasing.pairs)
        return (f"a buffer that is written overlaps no other{exceptions}",)

    def _checked(self, handout: Handout) -> int:
        from warpwise.simulate.compare import compare

        verify(handout.rewritten.kernel)
        verdict = compare(
            self._kernel,
            self._output.read_back(handout),
            self._goal.launch,
            may_alias=self._goal.aliasing.pairs,
            progress=partial(self._progress, f"checking {self._kernel.name}"),
        )
        if verdict.outcome != "equivalent":
            raise Declined(verdict.reason)
        return verdict.trials

    def _why_not(self, report: KernelOptimization, passes: Sequence[str] | None) -> str:
        if report.rejected:
            return "no rewrite passed the check"
        if passes is not None:
            return "none of these passes applies to it"
        return f"no rewrite is predicted to gain; it is bound by {report.before.bound}"
