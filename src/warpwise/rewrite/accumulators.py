"""A value that a loop updates in memory stays in a register, and is stored once after the loop."""

from __future__ import annotations

from dataclasses import dataclass, replace

from warpwise.analysis.aliasing import Aliasing, Place, place_of
from warpwise.analysis.forms import Forms
from warpwise.analysis.paths import Path, entered, paths
from warpwise.ir import build
from warpwise.ir.effects import effects, escapes, escapes_from, may_fault
from warpwise.ir.exprs import Expr, Var, variables
from warpwise.ir.kernel import MemoryClass
from warpwise.ir.ops import Access, Carry, Exit, If, Let, Load, Loop, Op, Region, Store
from warpwise.ir.types import BOOL
from warpwise.ir.walk import accesses, defined_in, map_regions, regions
from warpwise.rewrite.fold import tidy_condition
from warpwise.rewrite.hoist import load_if
from warpwise.rewrite.outcome import Declined, Note, Rewritten


@dataclass(frozen=True, slots=True)
class _Plan:
    members: frozenset[Access]
    store: Store
    load_when: Expr
    store_when: Expr | None  # None: only a flag, set at run time, can tell
    keeps_stores: bool  # something else in the loop may read the value from memory
    initial: Expr | None = None  # the element's value, where that is known without a load


def keep_accumulators(forms: Forms, aliasing: Aliasing) -> Rewritten:
    keeper = _Keeper(forms, aliasing)
    body = keeper.visit(forms.kernel.body)
    return Rewritten(replace(forms.kernel, body=body), tuple(keeper.changes), tuple(dict.fromkeys(keeper.declined)))


class _Keeper:
    def __init__(self, forms: Forms, aliasing: Aliasing) -> None:
        self._forms, self._aliasing, self._kernel = forms, aliasing, forms.kernel
        self._done: set[Access] = set()
        self.changes: list[Note] = []
        self.declined: list[Note] = []

    def visit(self, region: Region) -> Region:
        """Outer loops come first, so that the value stays in its register for the whole nest."""
        ops: list[Op] = []
        for op in region.ops:
            after: list[Op] = []
            for place in self._invariant_stores(op) if isinstance(op, Loop) else {}:
                assert isinstance(op, Loop)
                if plan := self._try(op, place, ops):
                    first, op, last = _promote(op, plan, f"{self._kernel.binding(place.slot).name}_acc")
                    ops.append(first)
                    after += last
            ops += [map_regions(op, self.visit), *after]
        return replace(region, ops=tuple(ops))

    def _invariant_stores(self, loop: Loop) -> dict[Place, None]:
        changing = defined_in([loop])
        return {
            place_of(self._forms, store): None
            for store in accesses([loop])
            if isinstance(store, Store) and store not in self._done and _is_fixed(store, changing)
            if self._kernel.binding(store.address.slot).memory_class is not MemoryClass.SCRATCH
        }

    def _try(self, loop: Loop, place: Place, earlier: list[Op]) -> _Plan | None:
        members = {access: path for access, path in paths([loop]) if place_of(self._forms, access) == place}
        store = next(a for a in members if isinstance(a, Store) and _is_fixed(a, defined_in([loop])))
        name = self._kernel.binding(place.slot).name
        try:
            plan = self._plan(loop, store, members, earlier)
        except Declined as reason:
            self.declined.append(Note("registers", store.span.line, f"`{name}` stays in memory, because {reason}"))
            return None
        self._done.update(members)
        stored = "" if plan.keeps_stores else " and is stored once"
        text = f"`{name}` stays in a register during the loop{stored}"
        self.changes.append(Note("registers", store.span.line, text, name))
        return plan

    def _plan(self, loop: Loop, store: Store, members: dict[Access, Path], earlier: list[Op]) -> _Plan:
        place, done = place_of(self._forms, store), effects([loop])
        if self._kernel.binding(place.slot).volatile or done.synchronizes or done.traps:
            raise Declined("other threads may look at it during the loop")
        if not self._kernel.semantics.out_of_range_faults:
            raise Declined("a store out of range would be dropped, and a register would keep it")
        if Exit.RETURN in escapes(loop.body):
            raise Declined("the loop can return")
        others = [access for access in accesses([loop]) if access not in members]
        rivals = [a for a in others if self._aliasing.may_conflict(self._forms, place, place_of(self._forms, a))]
        if writer := next((access for access in rivals if not isinstance(access, Load)), None):
            raise Declined(f"the store on line {writer.span.line} may reach the same element")
        stores: dict[Access, Path] = {access: path for access, path in members.items() if isinstance(access, Store)}
        if rivals and len(stores) == len(members):
            raise Declined(f"the load on line {rivals[0].span.line} may read the same element")
        if stored := self._just_stored(place, earlier):
            return _Plan(frozenset(members), store, build.FALSE, build.TRUE, bool(rivals), stored)
        load_when = self._exactly_when(loop, members) if len(stores) < len(members) else build.FALSE
        if load_when is None or (load_when != build.FALSE and not self._is_read_first(members)):
            raise Declined("the loop does not always read it")
        return _Plan(frozenset(members), store, load_when, self._exactly_when(loop, stores), bool(rivals))

    def _just_stored(self, place: Place, earlier: list[Op]) -> Expr | None:
        """What this thread has just stored there itself, so that the element exists and is its own."""
        for op in reversed(earlier):
            if isinstance(op, Store) and place_of(self._forms, op) == place:
                return op.value
            writes = (place_of(self._forms, access) for access in accesses([op]) if not isinstance(access, Load))
            if effects([op]).synchronizes or any(self._aliasing.may_conflict(self._forms, place, w) for w in writes):
                break
        return None

    def _is_read_first(self, members: dict[Access, Path]) -> bool:
        """A load in front of the loop must not be a new one, of an element that the original only writes at first."""
        (first, first_path), *later = members.items()
        return isinstance(first, Load) and all(
            set(first_path.guards) <= set(path.guards) and set(first_path.loops) <= set(path.loops) for _, path in later
        )

    def _exactly_when(self, loop: Loop, members: dict[Access, Path]) -> Expr | None:
        """A condition, known before the loop, that holds if and only if one of the accesses runs."""
        changing = defined_in([loop])
        needs = {access: [*map(entered, path.loops), *path.guards] for access, path in members.items()}
        for access, conditions in needs.items():
            fixed = all(changing.isdisjoint(variables(c)) and not may_fault(c) for c in conditions)
            if fixed and not members[access].after_jump and all(set(conditions) <= set(c) for c in needs.values()):
                return tidy_condition(self._forms, conditions)
        return None


def _is_fixed(access: Access, changing: set[Var]) -> bool:
    return changing.isdisjoint(var for index in access.address.subscripts for var in variables(index))


def _promote(loop: Loop, plan: _Plan, name: str) -> tuple[Op, Loop, list[Op]]:
    store = plan.store
    first = Var(store.value.type, name)
    if plan.load_when == build.FALSE:
        before: Op = Let(first, plan.initial or build.zero(first.type), span=loop.span)
    else:
        before = load_if(plan.load_when, Load(first, store.address, span=store.span))
    state = (Var(first.type, name), Var(BOOL, f"{name}_changed"))
    threaded, (value, changed) = _Threader(plan, state).op(loop, (first, build.FALSE))
    assert isinstance(threaded[0], Loop)
    last: Op = replace(store, value=value)
    if plan.store_when != build.TRUE:
        last = If(plan.store_when or changed, Region((last,)), span=store.span)
    return before, threaded[0], [] if plan.keeps_stores else [last]


class _Threader:
    """Turns the member accesses into uses and definitions of a value, with a flag that says if it was stored."""

    def __init__(self, plan: _Plan, like: tuple[Var, ...]) -> None:
        self._plan, self._like = plan, like

    def _fresh(self) -> tuple[Var, ...]:
        return tuple(replace(var) for var in self._like)

    def op(self, op: Op, state: tuple[Expr, ...]) -> tuple[list[Op], tuple[Expr, ...]]:
        if op in self._plan.members and isinstance(op, Load):
            return [Let(op.result, state[0], span=op.span)], state
        if op in self._plan.members and isinstance(op, Store):
            value = self._fresh()[0]
            kept = [replace(op, value=value)] if self._plan.keeps_stores else []
            return [Let(value, op.value, span=op.span), *kept], (value, build.TRUE)
        if self._plan.members.isdisjoint(accesses([op])) and not escapes_from(op):
            return [op], state
        after = self._fresh()
        if isinstance(op, If):
            then, otherwise = (self._region(side, state) for side in regions(op))
            return [replace(op, then=then, otherwise=otherwise, results=op.results + after)], after
        assert isinstance(op, Loop)
        inside = self._fresh()
        carried = tuple(Carry(*parts) for parts in zip(inside, state, after, strict=True))
        return [replace(op, body=self._region(op.body, inside), carried=op.carried + carried)], after

    def _region(self, region: Region, state: tuple[Expr, ...]) -> Region:
        ops: list[Op] = []
        for op in region.ops:
            replaced, state = self.op(op, state)
            ops += replaced
        return Region(tuple(ops), region.values + state, region.exit)
