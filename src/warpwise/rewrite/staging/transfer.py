"""The block fills or flushes a tile together: neighbouring lanes take neighbouring elements."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from math import prod

from warpwise.ir import build
from warpwise.ir.exprs import THREAD_IDS, Apply, Expr, Var
from warpwise.ir.kernel import BindingSlot, accessed_type
from warpwise.ir.operators import Operator
from warpwise.ir.ops import FULL_UNROLL, Address, For, If, Let, Load, Op, Region, Store
from warpwise.ir.types import I32, U32
from warpwise.ir.walk import map_address
from warpwise.rewrite.hoist import load_if
from warpwise.rewrite.staging.stage import Axis, Stage, Viewpoint
from warpwise.rewrite.staging.tiles import Tile
from warpwise.rewrite.staging.witness import witness


@dataclass(frozen=True, slots=True)
class Transfer:
    stage: Stage
    tile: Tile
    binding: BindingSlot
    strip: int
    first: Var | None  # the strip's first counter value

    def fill(self) -> list[Op]:
        def copy(element: Address, cell: Address, wanted: Expr) -> list[Op]:
            # A cell that is not wanted gets a zero. With no branch around the stores, all loads can start at once.
            value = Var(accessed_type(self.tile.members[0]))
            load = Load(value, element, span=self.tile.members[0].span)
            return [load_if(wanted, load), Store(cell, value, span=load.span)]

        return self._for_each_cell(self.tile.read_when, copy)

    def flush(self) -> list[Op]:
        def copy(element: Address, cell: Address, wanted: Expr) -> list[Op]:
            value, span = Var(accessed_type(self.tile.members[0])), self.tile.members[-1].span
            return [If(wanted, Region((Load(value, cell, span=span), Store(element, value, span=span))), span=span)]

        return self._for_each_cell(self.tile.written_when, copy)

    def _for_each_cell(
        self, when: Sequence[Sequence[Expr]], copy: Callable[[Address, Address, Expr], list[Op]]
    ) -> list[Op]:
        if not when:
            return []
        stage, access = self.stage, self.tile.members[0]
        name = stage.facts.kernel.binding(self.tile.slot).name

        def view(point: Mapping[Axis, Expr]) -> Viewpoint:
            return Viewpoint(stage, point, self.first, name, access.span)

        def one_cell(positions: list[Expr]) -> list[Op]:
            cell = dict(zip(self.tile.dimensions, positions, strict=True))
            lets, point = witness(stage, self.tile.freedoms, cell, self.strip, view)
            seen = view(point)
            wanted = build.any_of(build.all_of(map(seen.of, self._open(guards))) for guards in when)
            element = map_address(access.address, seen.of)
            return [*lets, *seen.lets, *copy(element, cell_address(self.binding, positions), wanted)]

        return _shared_out(stage, [dimension.extent(stage, self.strip) for dimension in self.tile.dimensions], one_cell)

    def _open(self, guards: Sequence[Expr]) -> list[Expr]:
        """Without the loop's own test, where every strip is full."""
        loop = self.stage.loop
        trips = self.stage.forms.trips(loop) if loop else None
        settled = build.conjuncts(loop.condition) if loop and trips and trips % self.strip == 0 else []
        return [guard for guard in guards if guard not in settled]


def cell_address(binding: BindingSlot, positions: Sequence[Expr]) -> Address:
    return Address(binding.slot, positions[0], tuple(positions[1:]))


def _shared_out(stage: Stage, extents: list[int], one_cell: Callable[[list[Expr]], list[Op]]) -> list[Op]:
    """Ops in which each cell is some thread's, once."""
    block, threads = stage.facts.launch.block, stage.facts.launch.threads_per_block
    number = build.thread_number(block)
    if len(extents) > 1 and threads % extents[-1] == 0:
        # Each thread keeps its column, and the block goes down the rows.
        *outer, columns = extents
        aligned = block[0] == columns
        column = THREAD_IDS[0] if aligned else build.binary(Operator.MOD, number, columns)
        start = build.thread_number(block, first_axis=1) if aligned else build.binary(Operator.DIV, number, columns)
        lets, (start, column) = _named([start, column], ["top", "column"])
        body = _stepping(
            start, threads // columns, prod(outer), "line", lambda row: one_cell([*_digits(row, outer), column])
        )
        return [*lets, *body]
    return _stepping(number, threads, prod(extents), "cell", lambda cell: one_cell(_digits(cell, extents)))


def _stepping(start: Expr, step: int, count: int, name: str, visit: Callable[[Expr], list[Op]]) -> list[Op]:
    """Visits `start`, `start + step` and so on below `count`, in a loop whose trip count the compiler knows."""
    done = Var(I32, "part")
    lets, (position,) = _named([start if count <= step else build.add(start, build.cast(done, U32))], [name])
    ops = visit(position)
    if count % step:
        ops = [If(build.less(position, count), Region(tuple(ops)))]
    body = Region((*lets, *ops))
    loop = For(done, build.const(0), build.less(done, count), build.add(done, step), body)
    return list(body.ops) if count <= step else [replace(loop, unroll=FULL_UNROLL)]


def _named(values: list[Expr], names: list[str]) -> tuple[list[Op], list[Expr]]:
    lets = [Let(Var(U32, name), value) for value, name in zip(values, names, strict=True)]
    kept = [let for let in lets if isinstance(let.value, Apply)]
    return list(kept), [let.result if let in kept else let.value for let in lets]


def _digits(number: Expr, extents: Sequence[int]) -> list[Expr]:
    digits: list[Expr] = []
    for at, extent in enumerate(extents):
        below = prod(extents[at + 1 :])
        digit = build.binary(Operator.DIV, number, below) if below > 1 else number
        digits.append(build.binary(Operator.MOD, digit, extent) if at else digit)
    return digits
