"""Load forwarding: a value that the thread has just read or written is not read again.

A store that another overwrites before anything can see it goes too.
"""

from __future__ import annotations

from dataclasses import replace

from warpwise.analysis.aliasing import Aliasing, Place, place_of
from warpwise.analysis.forms import Forms
from warpwise.ir.effects import effects, escapes_from
from warpwise.ir.exprs import Const, Expr, Var
from warpwise.ir.kernel import MemoryClass
from warpwise.ir.ops import Let, Load, Loop, Op, Region, Store
from warpwise.ir.walk import accesses, map_regions
from warpwise.rewrite.outcome import Note, Rewritten

# Older values are forgotten, which bounds both the time and the registers that they would hold.
_REMEMBERED = 64


def forward_loads(forms: Forms, aliasing: Aliasing) -> Rewritten:
    forwarder = _Forwarder(forms, aliasing)
    body = forwarder.visit(forms.kernel.body, {})
    if not forwarder.changes:  # stored values have got names that nothing uses
        return Rewritten(forms.kernel)
    return Rewritten(replace(forms.kernel, body=body), tuple(dict.fromkeys(forwarder.changes)))


class _Forwarder:
    def __init__(self, forms: Forms, aliasing: Aliasing) -> None:
        self._forms, self._aliasing, self._kernel = forms, aliasing, forms.kernel
        self._whole = effects(self._kernel.body.ops)
        self.changes: list[Note] = []

    def visit(self, region: Region, outer: dict[Place, Expr]) -> Region:
        known, ops = dict(outer), list[Op]()
        for op in region.ops:
            if isinstance(op, Load) and self._is_ordinary(op):
                place = place_of(self._forms, op)
                if place in known:
                    self._note(op, "is taken from a register, not read again")
                    ops.append(Let(op.result, known[place], span=op.span))
                else:
                    known[place] = op.result
                    ops.append(op)
            elif isinstance(op, Store):
                known = self._surviving(known, op)
                ops += self._remember(op, known)
            else:
                before, known = known, self._surviving(known, op)
                inside = known if isinstance(op, Loop) else before
                ops.append(map_regions(op, lambda inner: self.visit(inner, inside)))  # noqa: B023 (called at once)
            if len(known) > _REMEMBERED:
                del known[next(iter(known))]
        return replace(region, ops=self._without_overwritten(ops))

    def _remember(self, store: Store, known: dict[Place, Expr]) -> list[Op]:
        # Where a stray store is dropped and a stray load gives zero, what was stored need not come back.
        if not self._is_ordinary(store) or not self._kernel.semantics.out_of_range_faults:
            return [store]
        if isinstance(store.value, Var | Const):
            known[place_of(self._forms, store)] = store.value
            return [store]
        value = known[place_of(self._forms, store)] = Var(store.value.type)
        return [Let(value, store.value, span=store.span), replace(store, value=value)]

    def _surviving(self, known: dict[Place, Expr], op: Op) -> dict[Place, Expr]:
        if effects([op]).synchronizes:
            known = {place: value for place, value in known.items() if not self._others_may_write(place)}
        writes = [place_of(self._forms, access) for access in accesses([op]) if not isinstance(access, Load)]
        return {place: value for place, value in known.items() if not self._conflicts(place, writes)}

    def _without_overwritten(self, ops: list[Op]) -> tuple[Op, ...]:
        kept, overwritten = [], list[Place]()
        for op in reversed(ops):
            if isinstance(op, Store) and self._is_ordinary(op):
                if (place := place_of(self._forms, op)) in overwritten:
                    self._note(op, "is written once, with its last value")
                    continue
                overwritten = [*overwritten[-_REMEMBERED:], place]
            elif escapes_from(op) or effects([op]).synchronizes or effects([op]).traps:
                overwritten = []
            else:
                touched = [place_of(self._forms, access) for access in accesses([op])]
                overwritten = [place for place in overwritten if not self._conflicts(place, touched)]
            kept.append(op)
        return tuple(reversed(kept))

    def _conflicts(self, place: Place, others: list[Place]) -> bool:
        return any(self._aliasing.may_conflict(self._forms, place, other) for other in others)

    def _others_may_write(self, place: Place) -> bool:
        return self._whole.may_write(self._aliasing.overlapping(self._kernel, place.slot))

    def _is_ordinary(self, access: Load | Store) -> bool:
        binding = self._kernel.binding(access.address.slot)
        return not binding.volatile and binding.memory_class is not MemoryClass.SCRATCH

    def _note(self, access: Load | Store, what: str) -> None:
        name = self._kernel.binding(access.address.slot).name
        self.changes.append(Note("forward", access.span.line, f"`{name}` {what}", name))
