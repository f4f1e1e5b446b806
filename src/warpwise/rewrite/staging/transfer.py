"""The block fills or flushes a tile together: neighbouring lanes take neighbouring elements."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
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

_DIGIT_NAMES = ("plane", "line", "column")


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
    number, (*outer, columns) = build.thread_number(block), extents

    def at_digits(position: Expr, of: list[int], *rest: Expr) -> list[Op]:
        lets, digits = _named(_digits(position, of), _DIGIT_NAMES[: len(_DIGIT_NAMES) - len(rest)])
        return [*lets, *one_cell([*digits, *rest])]

    if not outer or threads % columns:
        return _stepping(number, threads, prod(extents), "cell", lambda cell: at_digits(cell, extents))
    # Each thread keeps its column, and the block goes down the lines.
    if block[0] == columns:
        top, column = build.thread_number(block, first_axis=1), THREAD_IDS[0]
    elif threads == columns:
        top, column = build.zero(U32), number
    else:
        top, column = (build.binary(operator, number, columns) for operator in (Operator.DIV, Operator.MOD))
    lets, (column,) = _named([column], ["column"])
    return [
        *lets,
        *_stepping(top, threads // columns, prod(outer), "line", lambda line: at_digits(line, outer, column)),
    ]


def _stepping(start: Expr, step: int, count: int, name: str, visit: Callable[[Expr], list[Op]]) -> list[Op]:
    """Visits `start`, `start + step` and so on below `count`, in a loop whose trip count the compiler knows."""
    done = Var(I32, name if build.is_const(start, 0) else "part")
    moved = done if build.is_const(start, 0) else build.add(build.cast(done, U32), start)
    lets, (position,) = _named([start if count <= step else moved], [name])
    ops = visit(position)
    if count % step:
        ops = [If(build.less(position, count), Region(tuple(ops)))]
    body = Region((*lets, *ops))
    loop = For(done, build.const(0), build.less(done, count), build.add(done, step), body, unroll=FULL_UNROLL)
    return list(body.ops) if count <= step else [loop]


def _named(values: Sequence[Expr], names: Sequence[str]) -> tuple[list[Op], list[Expr]]:
    """Each value that is more than a name gets one. The last name goes to the last value."""
    lets, named = list[Op](), list[Expr]()
    for at, value in enumerate(values, len(names) - len(values)):
        if isinstance(value, Apply):
            lets.append(Let(variable := Var(I32, names[max(at, 0)]), build.cast(value, I32)))
            value = variable
        named.append(value)
    return lets, named


def _digits(number: Expr, extents: Sequence[int]) -> list[Expr]:
    digits: list[Expr] = []
    for at, extent in enumerate(extents):
        below = prod(extents[at + 1 :])
        digit = build.binary(Operator.DIV, number, below) if below > 1 else number
        digits.append(build.binary(Operator.MOD, digit, extent) if at else digit)
    return digits
