"""Wide accesses in straight code: `a[4 * i]` to `a[4 * i + 3]`, or the fields of a struct, become one access."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace

from warpwise.analysis.aliasing import Aliasing, place_of
from warpwise.analysis.forms import Forms
from warpwise.analysis.polynomial import Polynomial
from warpwise.ir import build
from warpwise.ir.effects import effects, escapes_from, may_fault
from warpwise.ir.exprs import Apply, Expr, Var, variables
from warpwise.ir.interface import Interface
from warpwise.ir.kernel import MemoryClass, accessed_type
from warpwise.ir.operators import Operator
from warpwise.ir.ops import Access, If, Let, Load, Op, Region, Store
from warpwise.ir.types import Vector
from warpwise.ir.walk import clone, defined_in, map_regions, results, walk
from warpwise.rewrite.outcome import Note, Rewritten
from warpwise.rewrite.vectors import aligned_if, can_go_wide, moved_wide, run_address, starts_aligned

# Accesses that stand further apart than this many ops would hold their registers too long.
_FARTHEST = 64
# So few ops read better twice, in both branches, than behind a list of values that the branches hand over.
_SHORT_REST = 12


def widen_neighbours(forms: Forms, aliasing: Aliasing, has_launcher: bool) -> Rewritten:
    """Where the addresses turn out not to be aligned, the code runs as it was."""
    notes, aligned = list[Note](), dict[int, int]()

    def visit(region: Region) -> Region:
        ops = [map_regions(op, visit) for op in region.ops]
        merger, tests, moved = _Merger(forms, aliasing, ops), list[Expr](), list[int]()
        for run, needed in merger.runs():
            if merger.merge(run):
                lowest = merger.accesses[run[0]]
                slot, size = lowest.address.slot, len(run) * accessed_type(lowest).size
                aligned[slot] = max(size, aligned.get(slot, 0))
                tests += [*([] if has_launcher else [starts_aligned(slot, size)]), *needed]
                notes.append(moved_wide(forms.kernel, lowest, size))
                moved += run
        if not tests:
            return replace(region, ops=tuple(merger.between(0, len(ops))))
        start, end = min(moved), max(moved) + 1
        if sum(1 for _ in walk(ops[end:])) <= _SHORT_REST:
            end = len(ops)
        outcome = tuple(result for op in ops[start:end] for result in results(op))
        wide, narrow = (clone(Region(tuple(side), outcome)) for side in (merger.between(start, end), ops[start:end]))
        either = If(build.all_of(dict.fromkeys(tests)), wide, narrow, outcome, span=ops[start].span)
        return replace(region, ops=(*ops[:start], either, *ops[end:]))

    kernel = replace(forms.kernel, body=visit(forms.kernel.body))
    interface = Interface(aligned=tuple(aligned.items()) if has_launcher else ())
    return Rewritten(kernel, tuple(dict.fromkeys(notes)), interface=interface)


class _Merger:
    """The ops of one region. Each keeps its position, at which there may later stand several ops or none."""

    def __init__(self, forms: Forms, aliasing: Aliasing, ops: Sequence[Op]) -> None:
        self._forms, self._aliasing = forms, aliasing
        self._at = [[op] for op in ops]
        self.accesses = {at: op for at, op in enumerate(ops) if isinstance(op, Load | Store) and self._is_fit(op)}

    def between(self, start: int, end: int) -> list[Op]:
        return [op for ops in self._at[start:end] for op in ops]

    def _is_fit(self, access: Access) -> bool:
        kernel = self._forms.kernel
        # The compiler merges the parts of an element that it knows to be aligned.
        is_loose = kernel.binding(access.address.slot).element_type.align <= accessed_type(access).size
        return is_loose and can_go_wide(kernel, access, (MemoryClass.GLOBAL,))

    def runs(self) -> Iterator[tuple[list[int], tuple[Expr, ...]]]:
        """The positions of neighbours, the lowest address first, and the tests on scalars that make that aligned."""
        groups: dict[Hashable, dict[int, int]] = defaultdict(dict)
        for at, access in self.accesses.items():
            address = run_address(self._forms, access)
            # An index that wraps and one that does not are no neighbours, though they look alike.
            wraps = address != self._forms.bytes_of(access.address) and self._forms.range(self._index(access))
            base = address - Polynomial.number(address.offset)
            # The wide access takes its manner from one of them, and `__ldg` may miss what the kernel has stored.
            manner = access.read_only_path if isinstance(access, Load) else access.awaited_by
            key = isinstance(access, Load), manner, access.address.slot, accessed_type(access), base, wraps
            groups[key].setdefault(address.offset, at)
        for group in groups.values():
            yield from self._runs_in(group)

    def _index(self, access: Access) -> Polynomial:
        return self._forms.of(access.address.index)

    def _runs_in(self, positions: dict[int, int]) -> Iterator[tuple[list[int], tuple[Expr, ...]]]:
        for offset in sorted(positions):
            for lanes in (4, 2):
                if offset not in positions:
                    break
                lowest = self.accesses[positions[offset]]
                size = accessed_type(lowest).size
                wanted = range(offset, offset + lanes * size, size)
                is_whole = all(each in positions for each in wanted)
                if is_whole and (tests := aligned_if(self._forms, None, lowest, lanes)) is not None:
                    yield [positions.pop(each) for each in wanted], tests

    def merge(self, run: Sequence[int]) -> bool:
        """Loads move up to the first of them, and stores down to the last. False if one cannot."""
        members, first, last = [self.accesses[at] for at in run], min(run), max(run)
        lowest, is_load = members[0], isinstance(members[0], Load)
        if last - first > _FARTHEST:
            return False
        for at, member in zip(run, members, strict=True):
            passed = self.between(first, at) if is_load else self.between(at + 1, last)
            if not all(op in members or self._may_pass(member, op) for op in passed):
                return False
        if isinstance(lowest, Load):
            later = defined_in(self.between(first, last))
            if any(may_fault(index) or not later.isdisjoint(variables(index)) for index in lowest.address.subscripts):
                return False
            wide = Var(Vector(build.scalar_type(lowest.result), len(run)), "wide")
            for lane, (at, member) in enumerate(zip(run, members, strict=True)):
                self._at[at] = [Let(results(member)[0], build.lane(wide, lane), span=member.span)]
            self._at[first].insert(0, replace(lowest, result=wide))
            return True
        values = tuple(member.value for member in members if isinstance(member, Store))
        for at in run:
            self._at[at] = []
        packed = Apply(Operator.PACK, values, Vector(build.scalar_type(values[0]), len(run)))
        self._at[last] = [replace(lowest, value=packed)]
        return True

    def _may_pass(self, access: Access, op: Op) -> bool:
        forms = self._forms
        if isinstance(op, Load | Store):
            both_read = isinstance(op, Load) and isinstance(access, Load)
            return both_read or not self._aliasing.may_conflict(forms, place_of(forms, access), place_of(forms, op))
        done, sharing = effects([op]), self._aliasing.overlapping(forms.kernel, access.address.slot)
        conflicts = done.may_write(sharing) if isinstance(access, Load) else done.may_touch(sharing)
        return not (conflicts or done.synchronizes or done.traps or escapes_from(op))
