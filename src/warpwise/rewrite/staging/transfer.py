"""The block fills or flushes a tile together: neighbouring lanes take neighbouring elements."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from warpwise.hardware.counting import WIDEST_ACCESS
from warpwise.ir import build
from warpwise.ir.exprs import Expr, Var
from warpwise.ir.kernel import accessed_type
from warpwise.ir.ops import Address, If, Load, Op, Region, Store
from warpwise.ir.types import Scalar, Type
from warpwise.ir.walk import map_address
from warpwise.rewrite.hoist import load_if
from warpwise.rewrite.staging.stage import Axis, Stage, Viewpoint
from warpwise.rewrite.staging.team import Team
from warpwise.rewrite.staging.tiles import Tile
from warpwise.rewrite.staging.witness import Dimension, witness

# Where a cell goes: from its position along each dimension, and from how many its thread has had before.
Home = Callable[[Mapping[Dimension, Expr], Expr], Address]


@dataclass(frozen=True)
class Transfer:
    stage: Stage
    tile: Tile
    team: Team
    thread: Expr  # its place in the team
    wide: bool
    strip: int
    first: Var | None  # the strip's first counter value

    @property
    def name(self) -> str:
        return self.stage.facts.kernel.binding(self.tile.slot).name

    @property
    def type(self) -> Type:
        return accessed_type(self.tile.members[0])

    @cached_property
    def extents(self) -> dict[Dimension, int]:
        return {dimension: dimension.extent(self.stage, self.strip) for dimension in self.tile.dimensions}

    @cached_property
    def _run(self) -> int:
        """How many neighbouring cells one thread takes."""
        run = min(WIDEST_ACCESS // self.type.size, 4) if self.wide and isinstance(self.type, Scalar) else 1
        return run if self.extents[self.tile.dimensions[-1]] % run == 0 else 1

    @property
    def goes_wide(self) -> bool:
        return self._run > 1

    @property
    def cells_each(self) -> int:
        return self.team.cells_each(list(self.extents.values()), self._run)

    def fill(self, home: Home, every_strip_is_full: bool = False, awaited_by: str | None = None) -> list[Op]:
        span = self.tile.members[0].span

        def copy(element: Address, cell: Address, wanted: Expr) -> list[Op]:
            # A cell that is not wanted gets a zero. With no branch around the stores, all loads can start at once.
            value = Var(self.type)
            return [load_if(wanted, Load(value, element, span=span)), Store(cell, value, awaited_by, span=span)]

        return self._for_each_element(self.tile.read_when, home, copy, every_strip_is_full)

    def flush(self, home: Home, every_strip_is_full: bool) -> list[Op]:
        span = self.tile.members[-1].span

        def copy(element: Address, cell: Address, wanted: Expr) -> list[Op]:
            value = Var(self.type)
            return [If(wanted, Region((Load(value, cell, span=span), Store(element, value, span=span))), span=span)]

        return self._for_each_element(self.tile.written_when, home, copy, every_strip_is_full)

    def move(self, source: Home, destination: Home) -> list[Op]:
        def copy(cell: dict[Dimension, Expr], turn: Expr) -> list[Op]:
            value, span = Var(self.type), self.tile.members[0].span
            return [Load(value, source(cell, turn), span=span), Store(destination(cell, turn), value, span=span)]

        return self._for_each_cell(copy)

    def _for_each_cell(self, visit: Callable[[dict[Dimension, Expr], Expr], list[Op]]) -> list[Op]:
        def at(positions: list[Expr], turn: Expr) -> list[Op]:
            return visit(dict(zip(self.tile.dimensions, positions, strict=True)), turn)

        return self.team.share_out(self.thread, list(self.extents.values()), self._run, at)

    def _for_each_element(
        self,
        when: Sequence[Sequence[Expr]],
        home: Home,
        copy: Callable[[Address, Address, Expr], list[Op]],
        every_strip_is_full: bool,
    ) -> list[Op]:
        stage, access = self.stage, self.tile.members[0]
        settled = build.conjuncts(stage.loop.condition) if stage.loop and every_strip_is_full else []

        def view(point: Mapping[Axis, Expr]) -> Viewpoint:
            return Viewpoint(stage, point, self.first, self.name, access.span)

        def one_cell(cell: dict[Dimension, Expr], turn: Expr) -> list[Op]:
            lets, point = witness(stage, self.tile.freedoms, cell, self.strip, view)
            seen = view(point)
            wanted = build.any_of(build.all_of(seen.of(g) for g in guards if g not in settled) for guards in when)
            element = map_address(access.address, seen.of)
            return [*lets, *seen.lets, *copy(element, home(cell, turn), wanted)]

        return self._for_each_cell(one_cell) if when else []
