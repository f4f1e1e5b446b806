"""A short row that an inner loop reads again in every pass of an outer loop is read once, into registers."""

from __future__ import annotations

from dataclasses import replace
from math import prod

from warpwise.analysis.aliasing import Aliasing
from warpwise.analysis.forms import Forms
from warpwise.analysis.loops import counted, iteration
from warpwise.analysis.paths import Path, entered, paths
from warpwise.hardware.counting import WORD
from warpwise.ir import build
from warpwise.ir.effects import effects, may_fault
from warpwise.ir.exprs import Const, Expr, Var, variables
from warpwise.ir.kernel import BindingSlot, MemoryClass, Origin
from warpwise.ir.ops import FULL_UNROLL, Address, For, If, Let, Load, Loop, Op, Region, Store
from warpwise.ir.types import array_of
from warpwise.ir.walk import clone, defined_in, expand, map_regions, walk
from warpwise.rewrite.fold import fold, tidy_condition
from warpwise.rewrite.hoist import is_unchanged_by
from warpwise.rewrite.outcome import Note, Rewritten

_REGISTERS_FOR_ROWS = 64


def keep_rows(forms: Forms, aliasing: Aliasing) -> Rewritten:
    keeper = _Keeper(forms, aliasing)
    body = keeper.visit(forms.kernel.body)
    return Rewritten(replace(keeper.kernel, body=body), tuple(keeper.changes))


class _Keeper:
    def __init__(self, forms: Forms, aliasing: Aliasing) -> None:
        self._forms, self._aliasing, self.kernel = forms, aliasing, forms.kernel
        self._room = _REGISTERS_FOR_ROWS * WORD
        self.changes: list[Note] = []

    def visit(self, region: Region) -> Region:
        ops: list[Op] = []
        for op in region.ops:
            rows = self._rows(op) if isinstance(op, Loop) else {}
            ops += [fill for fill, _, _ in rows.values()]
            ops += _reading(op, rows) if rows else [map_regions(op, self.visit)]
        return replace(region, ops=tuple(ops))

    def _rows(self, outer: Loop) -> dict[Op, tuple[Op, Address, list[For]]]:
        """For each load that qualifies: what fills its row, where it reads from then on, and its inner loops."""
        found: dict[Op, tuple[Op, Address, list[For]]] = {}
        if effects([outer]).traps:
            return found
        for load, path in paths(outer.body.ops):
            inner = [loop for loop in path.loops if isinstance(loop, For) and self._is_short(loop)]
            if not isinstance(load, Load) or not inner or len(inner) < len(path.loops) or not path.every_iteration:
                continue
            binding = self.kernel.binding(load.address.slot)
            shape = [self._forms.trips(loop) or 0 for loop in inner]
            size = prod(shape) * load.result.type.size
            lets = _slice(outer, inner, [*load.address.subscripts, *path.guards])
            if lets is None or size > self._room or binding.memory_class is not MemoryClass.GLOBAL:
                continue
            if is_unchanged_by(self._forms, self._aliasing, load, outer):
                self._room -= size
                row = BindingSlot(
                    self.kernel.free_slot(),
                    f"{binding.name}_row",
                    array_of(load.result.type, *shape[1:]),
                    shape[0],
                    MemoryClass.SCRATCH,
                    origin=Origin.KERNEL,
                )
                self.kernel = self.kernel.with_binding(row)
                first, *rest = map(iteration, inner)
                cell = Address(row.slot, first, tuple(rest))
                found[load] = self._fill(outer, inner, lets, load, path, cell), cell, inner
                self.changes.append(
                    Note(
                        "registers",
                        load.span.line,
                        f"{prod(shape)} elements of `{binding.name}` are read once, into registers",
                    )
                )
        return found

    def _is_short(self, loop: For) -> bool:
        shape = counted(loop)
        constant = shape and all(isinstance(fold(expr), Const) for expr in (shape.start, shape.stop, shape.step))
        return bool(constant and self._forms.trips(loop) and loop.unroll != 1)

    def _fill(self, outer: Loop, inner: list[For], lets: list[Op], load: Load, path: Path, cell: Address) -> Op:
        copy: tuple[Op, ...] = (load, Store(cell, load.result, span=load.span))
        ops = (*lets, If(build.all_of(path.guards), Region(copy), span=load.span))
        for loop in reversed(inner):
            ops = (replace(loop, body=Region(ops), carried=(), unroll=FULL_UNROLL),)
        return If(tidy_condition(self._forms, [entered(outer)]), clone(Region(ops)), span=outer.span)


def _slice(outer: Loop, inner: list[For], exprs: list[Expr]) -> list[Op] | None:
    """The `Let`s in the loop that the expressions need, if they depend on all inner counters and nothing else in it."""
    needed: set[Var] = {var for expr in exprs for var in variables(expr)}
    lets: list[Op] = []
    for op in reversed(list(walk([outer]))):
        if isinstance(op, Let) and op.result in needed and not may_fault(op.value):
            needed = needed - {op.result} | set(variables(op.value))
            lets.insert(0, op)
    exact = needed & defined_in([outer]) == {loop.counter for loop in inner}
    return lets if exact and not any(map(may_fault, exprs)) else None


def _reading(outer: Op, rows: dict[Op, tuple[Op, Address, list[For]]]) -> tuple[Op, ...]:
    """An array stays in registers only if every index into it is a constant, so its loops are unrolled."""
    counters = {loop.counter for _, _, inner in rows.values() for loop in inner}

    def change(op: Op) -> list[Op]:
        if isinstance(op, Load) and op in rows:
            return [Load(op.result, rows[op][1], span=op.span)]
        return [replace(op, unroll=FULL_UNROLL) if isinstance(op, For) and op.counter in counters else op]

    return expand(Region((outer,)), change).ops
