"""Turns an access outside loops through a tile, so that a warp touches neighbouring elements."""

from __future__ import annotations

from dataclasses import dataclass

from warpwise.analysis.legality import Declined, Needless
from warpwise.analysis.syntax.accesses import Access, writes_before_accesses
from warpwise.schedule.nest import Nest, barrier, collective
from warpwise.schedule.primitives.stage import can_delay, can_stage, tiles_for
from warpwise.source.walk import replaced_in


@dataclass(frozen=True, slots=True)
class Transpose:
    def apply(self, nest: Nest) -> Nest:
        if nest.bound.lanes > 1 or nest.ragged:
            raise Declined("its lanes share items")
        if nest.bound.is_persistent:
            raise Declined("a block would fill its tiles again while they are read")
        first = nest
        if loads := [each for each in _scattered(nest) if can_stage(each)]:
            earlier = writes_before_accesses(nest.body, nest.scope)
            nodes = {load.node for load in loads}
            nest = nest.needing_apart((write.buffer, load.buffer) for write, load in earlier if load.node in nodes)
            nest, loaders, elements, _ = tiles_for(nest, loads, None)
            nest = nest.with_body((collective(*loaders, barrier()), *replaced_in(nest.body, elements)))
        while store := next(
            (each for each in _scattered(nest) if each.writer.text == "=" and can_delay(each, nest)), None
        ):
            nest = _delayed(nest, store)
        if nest is first:
            raise Needless("it has no scattered access outside loops that another thread could make")
        return nest


def _scattered(nest: Nest) -> list[Access]:
    others = [axis.name for axis in nest.axes if axis.tile > 1 and axis.name != nest.bound.lane_axis]
    found = (each for each in nest.accesses if not each.is_shared and not each.scope.loops)
    strided = (each for each in found if each.stride(nest.bound.lane_axis) not in (0, 1, -1))
    return [each for each in strided if any(each.stride(axis) in (1, -1) for axis in others)]


def _delayed(nest: Nest, store: Access) -> Nest:
    later = writes_before_accesses(nest.body, nest.scope)
    nest = nest.needing_apart((write.buffer, other.buffer) for write, other in later if write.node is store.node)
    nest, _, elements, writers = tiles_for(nest, [store], None)
    return nest.with_body((*replaced_in(nest.body, elements), collective(barrier(), *writers)))
