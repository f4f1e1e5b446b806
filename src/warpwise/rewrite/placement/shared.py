"""A window that a block reads again and again by thread id becomes one async copy into a shared tile.

The copy starts at the top of the kernel, where every thread still is, and the kernel's leading arithmetic runs while
it is under way. `staging/` is the general way to tiles; this one needs no loader code and no block-wide loop.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import takewhile

from warpwise.analysis.aliasing import Aliasing
from warpwise.analysis.bounds import as_bound
from warpwise.analysis.cost import bytes_in
from warpwise.analysis.forms import Forms
from warpwise.analysis.paths import Path, paths
from warpwise.analysis.polynomial import Polynomial
from warpwise.analysis.rereads import REREAD, read_only_buffers, runs_per_thread
from warpwise.analysis.uniform import express, is_expressible, known_to_block
from warpwise.hardware.counting import WORD
from warpwise.hardware.gpus import MAX_STATIC_SHARED
from warpwise.ir import build
from warpwise.ir.exprs import THREAD_IDS, Const, Expr, Var
from warpwise.ir.kernel import BindingSlot, Dim3, KernelDescriptor, MemoryClass, Origin
from warpwise.ir.operators import Operator
from warpwise.ir.ops import AsyncCopy, AsyncWait, Barrier, Let, Load, Loop, Op
from warpwise.ir.types import I64, U32
from warpwise.ir.walk import expand
from warpwise.rewrite.fold import fold
from warpwise.rewrite.guards import jumps_to_guards
from warpwise.rewrite.outcome import Declined, Note, Rewritten
from warpwise.rewrite.staging.emit import FEW_THREADS

# A descriptor's copy counts bytes in 32 bits.
_SMALL_BUFFERS = "a buffer is smaller than 4 GiB, and no block's window starts beyond that"


@dataclass(frozen=True, slots=True)
class SharedCandidate:
    binding_slot: int
    access_count: int
    bytes_per_element: int
    distinct_indices_per_workgroup: int
    tile_bytes: int
    estimated_speedup_factor: float  # a rough ranking, and no prediction


@dataclass(frozen=True, slots=True)
class SharedPlan:
    kernel_id: str
    candidates: tuple[SharedCandidate, ...]
    total_tile_bytes: int
    budget_bytes: int


@dataclass(frozen=True, slots=True)
class _Member:
    load: Load
    path: Path
    local: Polynomial  # the index, less the window's base


@dataclass(frozen=True, slots=True)
class _Window:
    """All indices of the members are `base + low` up to, but without, `base + low + length`."""

    binding: BindingSlot
    base: Polynomial
    low: int
    length: int
    members: tuple[_Member, ...]
    reads: int

    @property
    def size(self) -> int:
        return self.length * self.binding.element_type.size


def plan_shared(
    kernel: KernelDescriptor, aliasing: Aliasing, block: Dim3, budget: int = MAX_STATIC_SHARED
) -> SharedPlan:
    candidates = tuple(
        SharedCandidate(w.binding.slot, w.reads, w.binding.element_type.size, w.length, w.size, 5.0 + 2 * (w.reads - 1))
        for w, outcome in _Promoter(kernel, aliasing, block).windows(budget)
        if not isinstance(outcome, Declined)
    )
    return SharedPlan(kernel.name, candidates, sum(candidate.tile_bytes for candidate in candidates), budget)


def promote_shared(kernel: KernelDescriptor, aliasing: Aliasing, block: Dim3, budget: int) -> Rewritten:
    result, issues, waits, redirected = Rewritten(kernel), list[Op](), list[Op](), dict[Var, Op]()
    for window, outcome in _Promoter(kernel, aliasing, block).windows(budget):
        name, line = window.binding.name, window.members[0].load.span.line
        if isinstance(outcome, Declined):
            result = result.declining(Note("shared", line, f"`{name}` is not copied, because {outcome}", name))
            continue
        tile = BindingSlot(
            result.kernel.free_slot(), result.kernel.unused_name(f"{name}_shared_tile"), window.binding.element_type,
            window.length, MemoryClass.SHARED, origin=Origin.KERNEL,
        )  # fmt: skip
        lets, first, skipped, count = outcome
        size, tag = tile.element_type.size, f"__shared_tile_slot{window.binding.slot}_to{tile.slot}"
        source, destination, amount = (
            fold(build.mul(e, size)) for e in (fold(build.add(first, skipped)), skipped, count)
        )
        issues += [*lets, AsyncCopy(tag, window.binding.slot, source, tile.slot, destination, amount)]
        waits.append(AsyncWait(tag))
        for load in (member.load for member in window.members):
            index = build.sub(build.cast(load.address.index, first.type), first)
            redirected[load.result] = Load(
                load.result, replace(load.address, slot=tile.slot, index=index), span=load.span
            )
        note = Note("shared", line, f"`{name}` is copied once, into a shared tile of {window.length} elements", name)
        declared = (f"`{name}` has {window.binding.element_count} elements",) if _is_declared(kernel, window) else ()
        assumptions = (*declared, FEW_THREADS if first.type is I64 else _SMALL_BUFFERS)
        result = result.then(
            Rewritten(result.kernel.with_binding(tile), (note,), (), assumptions, needs_block_shape=True)
        )
    if not issues:
        return result
    body = expand(kernel.body, lambda op: [redirected.get(op.result, op) if isinstance(op, Load) else op])
    leading = list(takewhile(lambda op: isinstance(op, Let), body.ops))
    ops = (*issues, *leading, *waits, Barrier(), *body.ops[len(leading) :])
    return replace(result, kernel=replace(result.kernel, body=replace(body, ops=ops)))


def _is_declared(kernel: KernelDescriptor, window: _Window) -> bool:
    return kernel.semantics.out_of_range_faults and window.binding.element_count is not None


# The ops to run first; the index of the tile's first cell; how many cells are skipped; and how many are copied.
_Copy = tuple[list[Op], Expr, Expr, Expr]


class _Promoter:
    def __init__(self, kernel: KernelDescriptor, aliasing: Aliasing, block: Dim3) -> None:
        self._kernel, self._aliasing, self._block = jumps_to_guards(kernel), aliasing, block
        self._forms = Forms(self._kernel, block)
        self._known = known_to_block(self._forms)

    def windows(self, budget: int) -> Iterator[tuple[_Window, _Copy | Declined]]:
        """By slot, while one budget lasts for them and for the shared arrays that are there already."""
        room = budget - bytes_in(self._kernel, MemoryClass.SHARED)
        for binding in read_only_buffers(self._kernel, self._aliasing):
            for window in self._windows_of(binding):
                try:
                    if window.size > room:
                        raise Declined("its tile does not fit the budget")
                    yield window, self._copy(window)
                    room -= window.size
                except Declined as reason:
                    yield window, reason

    def _windows_of(self, binding: BindingSlot) -> Iterator[_Window]:
        forms, groups = self._forms, defaultdict[Polynomial, list[_Member]](list)
        for load, path in paths(self._kernel.body.ops):
            if isinstance(load, Load) and load.address.slot == binding.slot and binding.element_type.size:
                base, local = self._split(self._before_wrapping(forms.of(load.address.index)))
                whole = load.result.type.size <= self._kernel.layout(load.address).type.size
                if whole and is_expressible(forms, base, self._known) and self._is_dense(local):
                    groups[base].append(_Member(load, path, local))
        for base, members in groups.items():
            for low, high, run in self._without_gaps(members):
                if (reads := sum(runs_per_thread(forms, member.path) for member in run)) >= REREAD:
                    yield _Window(binding, base, low, high - low + 1, tuple(sorted(run, key=members.index)), reads)

    def _without_gaps(self, members: list[_Member]) -> list[tuple[int, int, list[_Member]]]:
        """The members whose cells adjoin, with their lowest and their highest. A copy must not read between them."""
        runs: list[tuple[int, int, list[_Member]]] = []
        for member in sorted(members, key=lambda member: self._forms.range(member.local)):
            low, high = self._forms.range(member.local)
            if runs and low <= runs[-1][1] + 1:
                runs[-1] = runs[-1][0], max(high, runs[-1][1]), [*runs[-1][2], member]
            else:
                runs.append((low, high, [member]))
        return runs

    def _before_wrapping(self, form: Polynomial) -> Polynomial:
        """An unsigned `i - 1` is taken at its word: where it wraps, it is outside the buffer and the tile alike."""
        inside = self._forms.inside_wrap(form) or form
        low, high = self._forms.range(inside)
        return inside if low > -1 << 31 and high < 1 << 32 else form

    def _split(self, form: Polynomial) -> tuple[Polynomial, Polynomial]:
        """The terms that all threads of a block share, and the others with the constant."""
        shared = (t for t in form.terms if t[0] and all(self._forms.unknowns[u].leaves <= self._known for u in t[0]))
        base = Polynomial.of(shared)
        return base, form - base

    def _is_dense(self, local: Polynomial) -> bool:
        """Whether it is `threadIdx.x`, moved by constants and by the iterations of loops."""
        for monomial, coefficient in local.terms:
            meanings = [self._forms.unknowns[unknown].meaning for unknown in monomial]
            loop = len(meanings) == 1 and isinstance(meanings[0], Loop) and self._forms.trips(meanings[0])
            if meanings and not (loop and abs(coefficient) == 1) and meanings != [THREAD_IDS[0]]:
                return False
        return self._forms.slope(local, THREAD_IDS[0]) == Polynomial.number(1)

    def _copy(self, window: _Window) -> _Copy:
        start, name = window.base + Polynomial.number(window.low), window.binding.name
        if not self._kernel.semantics.out_of_range_faults:
            return self._clamped_by_itself(window, start)
        first, skipped, end = (Var(I64, f"{name}_{part}") for part in ("first", "from", "to"))
        low, high = (
            self._within_length(window, first) if window.binding.element_count is not None else self._read(window)
        )
        lets: list[Op] = [Let(first, express(self._forms, start)), Let(skipped, low), Let(end, high)]
        return lets, first, skipped, build.binary(Operator.MAX, build.sub(end, skipped), 0)

    def _clamped_by_itself(self, window: _Window, start: Polynomial) -> _Copy:
        """Past the buffer's end such a copy gives zeros, as the loads did. Before its start, the tile begins late."""
        size, forms = window.binding.element_type.size, self._forms
        if forms.range(window.base)[0] < 0 or forms.range(start)[1] >= 1 << 32:
            raise Declined("its index may wrap around")
        whole = build.zero(I64), build.const(window.length, I64)
        low, high = cells = self._read(window) if window.binding.element_count is None else whole
        fixed = [int(cell.value) if isinstance(cell, Const) else 1 for cell in cells]
        if any(amount * size % WORD for amount in (*fixed, *(coefficient for _, coefficient in start.terms))):
            raise Declined("a descriptor copies whole words, and its window is not made of them")
        first = Var(U32, f"{window.binding.name}_first")
        if isinstance(low, Const) and isinstance(high, Const) and window.low + low.value >= 0:
            count: Expr = build.const(max(high.value - low.value, 0), U32)
        else:
            count = fold(build.sub(build.binary(Operator.MAX, self._index_of(window, high), first), first))
        return [Let(first, self._index_of(window, low))], first, build.zero(U32), count

    def _index_of(self, window: _Window, cell: Expr) -> Expr:
        """As a `u32`, and 0 for a cell before the buffer's start."""
        if not isinstance(cell, Const):
            index = build.add(express(self._forms, window.base + Polynomial.number(window.low)), cell)
            return fold(build.cast(build.binary(Operator.MAX, index, 0), U32))
        if (offset := window.low + int(cell.value)) >= 0:
            return fold(express(self._forms, window.base + Polynomial.number(offset), U32))
        return fold(build.add(build.binary(Operator.MAX, express(self._forms, window.base, U32), -offset), offset))

    def _within_length(self, window: _Window, first: Expr) -> tuple[Expr, Expr]:
        left = build.sub(build.const(window.binding.element_count or 0, I64), first)
        before = build.sub(build.zero(I64), first)
        return build.binary(Operator.MAX, before, 0), build.binary(Operator.MIN, left, window.length)

    def _read(self, window: _Window) -> tuple[Expr, Expr]:
        """From the first cell that a thread of the block reads to the last."""
        lows, highs = list[Expr](), list[Expr]()
        for member in window.members:
            tests, low, high = self._cells(window, member)
            tests = [test for test in [*tests, build.less(low, high)] if not self._forms.decided(test)]
            reads = build.all_of(tests)
            lows.append(fold(build.select(reads, low, build.const(window.length, I64))))
            highs.append(fold(build.select(reads, high, build.zero(I64))))
        return fold(build.extreme(Operator.MIN, lows)), fold(build.extreme(Operator.MAX, highs))

    def _cells(self, window: _Window, member: _Member) -> tuple[list[Expr], Expr, Expr]:
        """When the member reads at all, the first cell that it reads, and the one after its last."""
        forms, thread = self._forms, self._forms.of(THREAD_IDS[0])
        cell = member.local - Polynomial.number(window.low)
        if not member.path.every_iteration or not all(forms.trips(loop) for loop in member.path.loops):
            raise Declined("it cannot be told how much of it is read; declare its length with --arg")
        # Lower and upper limits, both inclusive, on the thread id and on the cell.
        limits = {(of, side): [Polynomial.number(forms.range(of)[side])] for of in (thread, cell) for side in (0, 1)}
        tests = []
        for guard in member.path.guards:
            bound = as_bound(guard)
            base, local = self._split(bound.margin(forms)) if bound else (thread, thread)
            moving = [(of, side) for of, side in limits if (local - of * (1 - 2 * side)).constant is not None]
            if not is_expressible(forms, base, self._known) or not (moving or local.constant is not None):
                raise Declined("it cannot be told how much of it is read; declare its length with --arg")
            if not moving:
                tests.append(build.binary(Operator.GE, express(forms, base + local), 0))
            for of, side in moving[:1]:
                limits[of, side].append((base + local - of * (1 - 2 * side)) * (2 * side - 1))
        tests += [
            build.binary(Operator.GE, express(forms, high - low), 0)
            for low in limits[thread, 0]
            for high in limits[thread, 1]
        ]
        sweep = forms.range(cell - thread)
        ends = [
            [*limits[cell, side], *(t + Polynomial.number(sweep[side]) for t in limits[thread, side])]
            for side in (0, 1)
        ]
        low = build.extreme(Operator.MAX, [express(forms, end) for end in ends[0]])
        return tests, low, build.extreme(Operator.MIN, [express(forms, end + Polynomial.number(1)) for end in ends[1]])
