"""The schedules that are worth pricing for a kernel. The strides of its accesses suggest them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice
from math import gcd, prod

from warpwise.analysis.legality import Declined
from warpwise.analysis.syntax.accesses import Access, accesses
from warpwise.analysis.syntax.axes import Axis
from warpwise.analysis.syntax.program import WARP
from warpwise.analysis.syntax.scope import Role
from warpwise.schedule.canonical.form import Normalize
from warpwise.schedule.nest import Nest
from warpwise.schedule.primitives.bind import Bind, Tile
from warpwise.schedule.primitives.coarsen import Coarsen
from warpwise.schedule.primitives.distribute import Distribute
from warpwise.schedule.primitives.forward import Forward
from warpwise.schedule.primitives.gather import Gather
from warpwise.schedule.primitives.keep import Keep
from warpwise.schedule.primitives.privatize import Privatize
from warpwise.schedule.primitives.promote import Promote
from warpwise.schedule.primitives.recompute import Recompute
from warpwise.schedule.primitives.relayout import Share
from warpwise.schedule.primitives.reuse import Reuse
from warpwise.schedule.primitives.split import Split
from warpwise.schedule.primitives.stage import Stage
from warpwise.schedule.primitives.transpose import Transpose
from warpwise.schedule.primitives.unflatten import Unflatten
from warpwise.schedule.primitives.unroll import Unroll
from warpwise.schedule.primitives.vectorize import MOST_ELEMENTS_OF_AN_ITEM, Vectorize
from warpwise.search.build import CANONICAL, INLINED, Builder, Schedule, Step
from warpwise.source.tree import Kind
from warpwise.source.walk import walk

_BLOCK = 256
_WIDEST_ACCESS = 16
_LANES = Tile("", WARP)


class Recipes:
    def __init__(self, builder: Builder) -> None:
        self._builder, self._goal = builder, builder.goal
        self.reasons: list[Declined] = []  # why steps that the kernel invites are not legal

    def all(self, start: Schedule = ()) -> Iterator[Schedule]:
        """`start` edits the text as it stands, and each schedule begins with it."""
        yield from self.in_registers(start)
        for array in self._local_arrays(start):
            yield (*start, Share(array))
        if "launch" in self._goal.allow:
            yield from self._coarser(start)
        if base := self._with(start, *CANONICAL):
            yield from self.tiled(base)
        if "launch" in self._goal.allow:
            for flat in filter(None, (base, self._with(start, *INLINED, quietly=True))):
                yield from self._relaunched(self._with(flat, Unflatten(), quietly=True) or flat, flat)

    def _with(self, schedule: Schedule, *steps: Step, quietly: bool = False) -> Schedule:
        """Empty if a step is not legal."""
        try:
            self._builder.nest((*schedule, *steps))
        except Declined as reason:
            self.reasons += [] if quietly or not reason.args else [reason]
            return ()
        return (*schedule, *steps)

    def _with_any(self, schedule: Schedule, *steps: Step) -> Schedule:
        for step in steps:
            schedule = self._with(schedule, step) or schedule
        return schedule

    def in_registers(self, start: Schedule) -> Iterator[Schedule]:
        for base in (start, self._with(start, Normalize(), quietly=True)):
            kept = self._with_any(base, Promote(), Keep())
            if found := [each for each in (kept, self._with_any(kept, Forward())) if each != base]:
                yield from found
                break

    def gathered(self, start: Schedule) -> Schedule:
        bases = (start, self._with(start, Normalize(), quietly=True))
        schedules = (self._with(self._with_any(base, Promote(), Keep()), Gather(), quietly=True) for base in bases)
        return next(filter(None, schedules), ())

    def _local_arrays(self, start: Schedule) -> list[str]:
        """Those that have an index which the compiler cannot know."""
        found = []
        with suppress(Declined):
            nest = self._builder.nest(start)
            for node, scope in nest.scope.visit(nest.body):
                array = scope.variables.get(node.children[0].text) if node.kind is Kind.INDEX else None
                is_private = array and array.is_array and array.role is Role.MUTABLE
                if is_private and any(scope.role(each) is not Role.COUNTER for each in scope.sources(node.children[1])):
                    found.append(node.children[0].text)
        return list(dict.fromkeys(found))

    def tiled(self, base: Schedule) -> Iterator[Schedule]:
        """For the author's launch."""
        nest = self._builder.nest(base)
        if not (own := [axis for axis in nest.axes if axis.tile > 1]):
            return
        kept, best = self._with_any(base, Promote(), Keep()), _by_contiguity(nest, own)
        for order in [own] if best[0] is own[0] else [own, best]:
            bound = self._with(kept, Bind(tuple(Tile(axis.name, axis.tile) for axis in order), keeps_launch=True))
            fitting = filter(
                None, (self._with(bound, Stage(each), quietly=each > 8) for each in (WARP, 16, 8) if bound)
            )
            for staged in list(islice(fitting, 1 if order[0].tile >= WARP else 2)) or [bound]:
                if bound and ((tiled := self._with_any(staged, Transpose())) != bound or order is best):
                    yield tiled
        warps, rest = divmod(own[0].tile, WARP)
        if len(own) == 1 and not rest and _walks_rows(nest, own[0]):
            yield self._with(
                self._with_any(base, Promote()), Distribute((_LANES, Tile(own[0].name, warps, WARP)), True)
            )

    def _relaunched(self, split: Schedule, flat: Schedule) -> Iterator[Schedule]:
        nest, base = self._builder.nest(split), self._with_any(split, Promote())
        order, found = _by_contiguity(nest, nest.axes), nest.accesses
        if not order:
            return
        yield from self._register_tiles(base, order, found)
        for other in order[1:]:
            if any(each.stride(other.name) == 1 and not each.scope.loops for each in found):
                yield self._with(base, Bind((Tile(order[0].name, WARP), Tile(other.name, 8, 4))), Transpose())
        if split != flat and any(each.is_atomic for each in found):  # a block's address may then be one
            yield self._with(base, Bind((Tile(order[0].name, _BLOCK),)), Privatize())
        nest, base = self._builder.nest(flat), self._with_any(flat, Promote())
        order, found = _by_contiguity(nest, nest.axes), nest.accesses
        lane, has_atomics = order[0].name, any(each.is_atomic for each in found)
        combined = (Privatize(),) if has_atomics else ()
        if has_atomics:
            yield self._with(base, Bind((Tile(lane, _BLOCK),)), *combined)
        if self._goal.wide_accesses:
            is_flat = not any(each.scope.loops for each in found)
            yield self._widened(
                base if is_flat else self._with(flat, Unroll(MOST_ELEMENTS_OF_AN_ITEM), quietly=True), lane, combined
            )
        if any(each.scope.loops for each in found):
            for tiles in self._shared_loops(nest, order):
                for start in dict.fromkeys((base, self._with_any(base, Recompute()))):
                    yield (shared := self._with(start, Distribute(tiles)))
                    yield self._with(shared, *combined) if shared else ()
            if len(order) == 1 and _walks_rows(nest, order[0]) and order[0].tile != 128:
                yield self._with(self._with_any(base, Keep()), Bind((Tile(lane, 128),)), Stage(WARP))
        if len(order) > 1 and order[0] is not nest.axes[0]:
            yield self._with(base, Bind((Tile(lane, WARP), Tile(order[1].name, 8))))

    def _widened(self, base: Schedule, lane: str, combined: Schedule) -> Schedule:
        found = accesses((nest := self._builder.nest(base)).body, nest.scope) if base else []
        if not found or any(each.scope.loops for each in found) or not (sizes := _element_sizes(nest, found)):
            return ()
        items = _WIDEST_ACCESS // gcd(_WIDEST_ACCESS, min(sizes)) if max(sizes) < 4 * min(sizes) else 4
        wide = self._with(base, Bind((Tile(lane, _BLOCK, items, items),))) if items > 1 else ()
        return wide and self._with(self._with_any(wide, *combined), Vectorize())

    def _shared_loops(self, nest: Nest, order: Sequence[Axis]) -> Iterator[tuple[Tile, ...]]:
        items, gpu = prod(_extent(nest, axis) for axis in order), self._goal.gpu
        full = gpu.sms * gpu.architecture.resident_warps * WARP
        if _walks_rows(nest, order[0]):
            yield _LANES, Tile(order[0].name, 4)
            if items * WARP < full:
                yield (Tile("", _BLOCK),)
        elif items < full // 4:
            yield Tile(order[0].name, 8), Tile("", 128)
            yield Tile(order[0].name, WARP), Tile("", 8 if items * 8 > full // 4 else WARP)

    def across_blocks(self, start: Schedule) -> Schedule:
        """Where there are too few outputs to give each SM several blocks."""
        base = self._with(start, *CANONICAL, quietly=True) if "launch" in self._goal.allow else ()
        if not base or not (order := _by_contiguity(nest := self._builder.nest(base), nest.axes)):
            return ()
        tiles = (Tile("", _BLOCK),) if _walks_rows(nest, order[0]) else (Tile(order[0].name, WARP), Tile("", 8))
        blocks = prod(_extent(nest, axis) for axis in order) / (tiles[0].threads if tiles[0].axis else 1)
        parts = int(4 * self._goal.gpu.sms / max(blocks, 1))
        return self._with(base, Split(1 << parts.bit_length()), Distribute(tiles), quietly=True) if parts > 3 else ()

    def _register_tiles(self, base: Schedule, order: Sequence[Axis], found: Sequence[Access]) -> Iterator[Schedule]:
        """Along an axis that a load in a loop does not depend on, one value can serve several items."""
        loads = [each.scope.sources(each.node) for each in found if each.scope.loops and not each.writes]
        shared = [axis for axis in order if any(axis.name not in each for each in loads)]
        if not shared or len(order) < 2:
            return
        lane, nest = order[0], self._builder.nest(base)
        partners = [
            axis
            for axis in shared
            if axis is not lane and any(lane.name in each and axis.name not in each for each in loads)
        ]
        if not partners:
            return
        staged = False
        for items, strip in ((8, 16), (4, 16)):
            run = 4 if self._goal.wide_accesses else 1
            tiles = Tile(lane.name, 16, items, run), Tile(partners[0].name, 16, items, run)
            if min(_extent(nest, axis) for axis in (lane, partners[0])) >= 16 * items or items == 4:
                yield (schedule := self._with(base, Bind(tiles), Stage(strip), Reuse()))
                staged |= bool(schedule)
        if not staged or any(len(each.scope.loops) > 1 for each in found):
            second, third = partners[0].name, next((axis for axis in shared if axis not in (lane, partners[0])), None)
            if third:
                cube = Tile(lane.name, WARP), Tile(third.name, 8, 4), Tile(second, 1, 8)
                yield self._with(base, Bind(cube), Reuse())
            if not third or _extent(nest, third) < 8 * 4:
                yield self._with(base, Bind((Tile(lane.name, WARP, 4), Tile(second, 8, 8))), Reuse())

    def _coarser(self, start: Schedule) -> Iterator[Schedule]:
        with suppress(Declined):
            if any("__shared__" in node.type for node in walk(*self._builder.nest(start).body)):
                for factors in ((8, 8), (4, 4), (2, 2)):
                    yield self._with(start, Normalize(), Coarsen(factors), Reuse(), quietly=factors != (2, 2))


def _extent(nest: Nest, axis: Axis) -> int:
    return nest.program.value(axis.end) or 1


def _by_contiguity(nest: Nest, axes: Sequence[Axis]) -> list[Axis]:
    """First the axis along which a warp would scatter least. Accesses in loops count most, and then stores."""
    found = nest.accesses

    def scattering(axis: Axis) -> tuple[int, ...]:
        strided = [each for each in found if each.stride(axis.name) not in (0, 1, -1)]
        return len([each for each in strided if each.scope.loops]), len(strided), sum(each.writes for each in strided)

    return sorted(axes, key=scattering)


def _walks_rows(nest: Nest, axis: Axis) -> bool:
    """Whether a loop goes through neighbouring elements, while neighbouring threads are far apart."""
    for access in nest.accesses:
        counters = [loop.counter for loop in map(access.scope.counted, access.scope.loops) if loop]
        if not counters:
            continue
        own_start = access.scope.sources(*access.scope.loops[-1].children[:1])
        is_apart = access.stride(axis.name) not in (0, 1, -1) or own_start
        if is_apart and any(access.stride(counter) in (1, -1) for counter in counters):
            return True
    return False


def _element_sizes(nest: Nest, found: Sequence[Access]) -> list[int]:
    sizes = []
    for access in (each for each in found if each.type and not each.is_atomic):
        with suppress(Declined):
            sizes.append(nest.size_of(access.type)[1])
    return sizes
