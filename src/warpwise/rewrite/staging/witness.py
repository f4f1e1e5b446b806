"""Many threads and iterations may read one cell of a tile. Its loader asks one of them, the witness.

The cell is loaded if the witness would have read it, so nothing new is read. The witness is chosen to be one that
reads it if any does, so nothing is missed: under `row < m` that is the lowest row, under `j <= row` the highest.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from warpwise.analysis.bounds import Bound, as_bound
from warpwise.analysis.forms import Forms, agreed
from warpwise.analysis.polynomial import ZERO
from warpwise.ir import build
from warpwise.ir.exprs import Apply, Expr, Var
from warpwise.ir.operators import Operator
from warpwise.ir.ops import For, Let, Op
from warpwise.ir.types import I32, I64
from warpwise.rewrite.fold import fold
from warpwise.rewrite.outcome import Declined
from warpwise.rewrite.staging.stage import Axis, Stage, Viewpoint


@dataclass(frozen=True, slots=True)
class Dimension:
    """With a halo, a cell's position is `axis + sign * halo`, moved to start at 0."""

    axis: Axis
    halo: For | None = None
    sign: int = 1

    def extent(self, stage: Stage, strip: int) -> int:
        return stage.extent(self.axis, strip) + (stage.extent(self.halo, strip) - 1 if self.halo else 0)


@dataclass(frozen=True, slots=True)
class Freedom:
    """An axis along which all read the same cell. If the dimension has a halo, its loop moves to make up for it."""

    along: Dimension
    highest: bool = False
    lower_bounds: tuple[Bound, ...] = ()  # the witness is the lowest that meets these


def find_freedoms(
    stage: Stage, ignored: Sequence[Axis], dimensions: Sequence[Dimension], guards: Sequence[Expr]
) -> tuple[Freedom, ...]:
    forms = stage.forms
    free = [*map(Dimension, ignored), *(dimension for dimension in dimensions if dimension.halo)]
    trends = {(along, guard): _trend(forms, guard, along) for along in free for guard in guards}
    if None in trends.values():
        raise Declined("it cannot be told which threads pass the test in front of it")
    two_sided = [along for along in free if {1, -1} <= {trends[along, guard] for guard in guards}]
    freedoms = []
    for along in free:
        rising = [guard for guard in guards if trends[along, guard] == 1]
        if along not in two_sided:
            freedoms.append(Freedom(along, highest=bool(rising)))
        elif any(trends[other, guard] for guard in rising for other in two_sided if other != along):
            raise Declined("the tests in front of it bound several axes from both sides")
        else:
            freedoms.append(Freedom(along, lower_bounds=tuple(_solvable(forms, guard, along) for guard in rising)))
    return tuple(freedoms)


def _trend(forms: Forms, guard: Expr, along: Dimension) -> int | None:
    """1 if the guard, once it holds, holds further along too; -1 if the same going back; 0 if it never changes."""
    form = bound.margin(forms) if (bound := as_bound(guard)) else forms.of(guard)
    if forms.leaves(form).isdisjoint({along.axis, along.halo}):
        return 0
    if along.halo and forms.slides(form, along.axis, along.halo, along.sign):
        return 0
    if isinstance(guard, Apply) and guard.operator in (Operator.AND, Operator.OR):
        return agreed({_trend(forms, part, along) for part in guard.operands})
    if bound is None:
        return None
    against = forms.direction(form, along.halo) if along.halo else 0
    return None if against is None else agreed({forms.direction(form, along.axis), -along.sign * against})


def _solvable(forms: Forms, guard: Expr, along: Dimension) -> Bound:
    if bound := as_bound(guard):
        margin = bound.margin(forms)
        slope, against = forms.slope(margin, along.axis), forms.slope(margin, along.halo) if along.halo else ZERO
        small = all(abs(end) < 1 << 62 for side in (bound.greater, bound.lesser) for end in forms.range(forms.of(side)))
        if small and slope is not None and against is not None and (slope - against * along.sign).constant == 1:
            return bound
    raise Declined("it cannot be told which thread first passes the test in front of it")


def witness(
    stage: Stage,
    freedoms: Sequence[Freedom],
    cell: Mapping[Dimension, Expr],
    strip: int,
    view: Callable[[Mapping[Axis, Expr]], Viewpoint],
) -> tuple[list[Op], dict[Axis, Expr]]:
    """The witness's position along each axis, after the ops that compute it."""
    lets: list[Op] = []
    point = {dimension.axis: position for dimension, position in cell.items()}

    def place(along: Dimension, position: Expr) -> None:
        if isinstance(position, Apply):
            lets.append(Let(named := Var(I32, f"reader_{_axis_name(along.axis)}"), position))
            position = named
        point[along.axis] = position
        if along.halo:
            apart = build.sub(build.cast(cell[along], I32), position)
            point[along.halo] = apart if along.sign > 0 else build.sub(_last(stage, along.halo, strip), apart)

    ends = {freedom: _ends(stage, freedom.along, cell, strip) for freedom in freedoms}
    for freedom in freedoms:
        place(freedom.along, ends[freedom][freedom.highest])
    for freedom in (freedom for freedom in freedoms if freedom.lower_bounds):
        lowest, seen = point[freedom.along.axis], view(dict(point))
        margins = [stage.forms.range(bound.margin(stage.forms)) for bound in freedom.lower_bounds]
        type = I32 if all(abs(end) < I32.limits[1] for ends_of_one in margins for end in ends_of_one) else I64
        lacking = []
        for bound in freedom.lower_bounds:
            lesser, greater = (build.cast(seen.of(side), type) for side in (bound.lesser, bound.greater))
            lacking.append(build.add(build.sub(lesser, greater), int(bound.strict)))
        short = build.extreme(Operator.MAX, [*lacking, build.zero(type)])
        room = build.cast(build.sub(ends[freedom][1], lowest), type)
        lets += seen.lets
        place(freedom.along, fold(build.add(lowest, build.cast(build.binary(Operator.MIN, short, room), I32))))
    return lets, point


def _axis_name(axis: Axis) -> str:
    return (axis.counter.name or "i") if isinstance(axis, For) else "xyz"[axis.axis]


def _last(stage: Stage, axis: Axis, strip: int) -> Expr:
    return build.const(stage.extent(axis, strip) - 1)


def _ends(stage: Stage, along: Dimension, cell: Mapping[Dimension, Expr], strip: int) -> tuple[Expr, Expr]:
    if not along.halo:
        return build.const(0), _last(stage, along.axis, strip)
    position = build.cast(cell[along], I32)
    lowest = build.binary(Operator.MAX, build.sub(position, _last(stage, along.halo, strip)), 0)
    return lowest, build.binary(Operator.MIN, position, _last(stage, along.axis, strip))
