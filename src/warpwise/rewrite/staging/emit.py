"""Puts tiles in place: fill them, wait, run the scope on them, wait, flush them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from warpwise.analysis.aliasing import Aliasing
from warpwise.analysis.loops import iteration
from warpwise.ir import build
from warpwise.ir.effects import effects
from warpwise.ir.exprs import Builtin, Expr, Var, substitute
from warpwise.ir.kernel import BindingSlot, MemoryClass, Origin, accessed_type
from warpwise.ir.operators import Operator
from warpwise.ir.ops import FULL_UNROLL, Barrier, Carry, For, If, Let, Load, Loop, Op, Region, Store
from warpwise.ir.types import I32, array_of
from warpwise.ir.walk import accesses, clone, expand, replace_op, uses, walk
from warpwise.rewrite.fold import fold
from warpwise.rewrite.outcome import Declined, Note, Rewritten
from warpwise.rewrite.staging.stage import Axis, Stage, Viewpoint
from warpwise.rewrite.staging.tiles import Tile
from warpwise.rewrite.staging.transfer import Transfer, cell_address
from warpwise.rewrite.staging.witness import Dimension

FEW_THREADS = "a launch has fewer than 2 billion threads along x"
SHORT_LOOPS = "the bounds of a tiled loop, and their distance, stay below 2 billion"


def stage_tiles(stage: Stage, tiles: Sequence[Tile], strip: int, aliasing: Aliasing) -> Rewritten:
    """`strip` is how many iterations share a filling, if the scope is a loop."""
    return _Emitter(stage, tiles, strip, aliasing).rewritten()


class _Emitter:
    def __init__(self, stage: Stage, tiles: Sequence[Tile], strip: int, aliasing: Aliasing) -> None:
        self._stage, self._strip, self._aliasing, self._kernel = stage, strip, aliasing, stage.facts.kernel
        self._first = Var(stage.loop.counter.type, f"{stage.loop.counter.name or 'i'}0") if stage.loop else None
        self._transfers = [Transfer(stage, tile, self._declare(tile), strip, self._first) for tile in tiles]

    def _declare(self, tile: Tile) -> BindingSlot:
        count, *inner = (dimension.extent(self._stage, self._strip) for dimension in tile.dimensions)
        element = array_of(accessed_type(tile.members[0]), *inner)
        name = self._kernel.unused_name(f"{self._kernel.binding(tile.slot).name}_tile")
        binding = BindingSlot(self._kernel.free_slot(), name, element, count, MemoryClass.SHARED, origin=Origin.KERNEL)
        self._kernel = self._kernel.with_binding(binding)
        return binding

    def rewritten(self) -> Rewritten:
        stage, marker = self._stage, self._stage.marker
        ops = (
            self._in_strips(stage.loop)
            if stage.loop
            else self._between_transfers([replace(marker, then=self._on_tiles(marker.then, None))])
        )
        if self._written_outside():
            ops.insert(0, Barrier(span=marker.span))
        kernel = replace(self._kernel, body=replace_op(self._kernel.body, marker, ops))
        assumptions = (FEW_THREADS, SHORT_LOOPS) if stage.loop else (FEW_THREADS,)
        return Rewritten(kernel, tuple(map(self._note, self._transfers)), (), assumptions, needs_block_shape=True)

    def _written_outside(self) -> bool:
        """Whether a loader may have to see what another thread stored earlier."""
        read = (transfer.tile.slot for transfer in self._transfers if transfer.tile.read_when)
        slots = {other for slot in read for other in self._aliasing.overlapping(self._kernel, slot)}
        earlier = list[Op]()
        for op in walk(self._kernel.body.ops):
            if op is self._stage.marker:
                break
            # Of a loop around the scope, every part comes earlier.
            earlier += [] if isinstance(op, If) else [op]
        return effects(earlier).may_write(slots)

    def _between_transfers(self, work: list[Op]) -> list[Op]:
        stage, barrier = self._stage, Barrier(span=self._stage.marker.span)
        fills = [op for transfer in self._transfers for op in transfer.fill()]
        flushes = [op for transfer in self._transfers for op in transfer.flush()]
        ops = [*fills, replace(barrier), *work] if fills else work
        ops += [replace(barrier), *flushes] if flushes else []
        written = (transfer.tile.slot for transfer in self._transfers if transfer.tile.written_when)
        slots = {other for slot in written for other in self._aliasing.overlapping(self._kernel, slot)}
        outside = set(accesses(self._kernel.body.ops)) - set(accesses([stage.marker]))
        repeats = stage.loop or stage.facts.loops_around[stage.marker]
        return [*ops, barrier] if repeats or any(access.address.slot in slots for access in outside) else ops

    def _in_strips(self, loop: For) -> list[Op]:
        marker, first = self._stage.marker, self._first
        assert first is not None
        held = tuple(replace(carry.variable) for carry in loop.carried)
        after = tuple(map(replace, held))
        work = If(marker.condition, self._one_strip(loop, held), Region((), held), after, span=marker.span)
        carried = tuple(map(Carry, held, (carry.initial for carry in loop.carried), marker.results))
        lets, condition = self._any_thread_goes_on(loop, first)
        body = Region(tuple(self._between_transfers([work])), after)
        return [*lets, For(first, loop.start, condition, self._ahead(self._strip), body, carried, span=loop.span)]

    def _ahead(self, iterations: int) -> Expr:
        assert self._first is not None
        return build.add(self._first, fold(build.mul(self._stage.shape.step, iterations), keep_names=True))

    def _any_thread_goes_on(self, loop: For, first: Var) -> tuple[list[Op], Expr]:
        """The loop's test, for the thread that runs longest."""
        stage = self._stage
        stop = stage.forms.of(stage.shape.stop)
        point: dict[Axis, Expr] = {loop: build.const(0)}
        for thread in stage.threads:
            direction = stage.forms.direction(stop, thread)
            low, high = build.scalar_type(stage.shape.stop).limits
            # That thread may be one that the original never asked for its bound.
            if direction is None or (
                direction and not low <= min(ends := stage.forms.range(stop)) <= max(ends) <= high
            ):
                raise Declined("it cannot be told which thread runs the loop longest")
            point[thread] = build.const(stage.extent(thread, 0) - 1 if direction > 0 else 0)
        seen = Viewpoint(stage, point, first, "last", loop.span)
        return seen.lets, seen.of(loop.condition)

    def _one_strip(self, loop: For, held: tuple[Var, ...]) -> Region:
        """A full strip gets a loop of its own, which the compiler can unroll and whose loads it can fuse."""
        first, shape, trips = self._first, self._stage.shape, self._stage.forms.trips(loop)
        assert first is not None
        name, still_used = loop.counter.name or "i", loop.counter in uses(self._on_tiles(loop.body, build.const(0)))
        offset = Var(I32, f"{name}_in_tile" if still_used else name)
        moved = fold(build.mul(build.cast(offset, first.type), shape.step), keep_names=True)
        body = self._on_tiles(loop.body, offset)
        body = replace(body, ops=(Let(loop.counter, build.add(first, moved), span=loop.span), *body.ops))
        flat = not any(isinstance(op, Loop) for op in walk(body.ops)) and loop.unroll != 1
        counting = (offset, build.const(0), build.less(offset, self._strip), build.add(offset, 1))
        full = _started(For(*counting, body, loop.carried, FULL_UNROLL if flat else None, span=loop.span), held)
        if trips and trips % self._strip == 0:
            return full
        rest = replace(loop, start=first, unroll=None)
        rest = replace(rest, body=self._on_tiles(loop.body, iteration(rest)))
        if not flat and shape.stop.type is first.type:
            end = build.binary(Operator.MIN, shape.stop, self._ahead(self._strip - shape.inclusive))
            test = build.binary(Operator.LE if shape.inclusive else Operator.LT, loop.counter, end)
            return _started(replace(rest, condition=test), held)
        after = tuple(map(replace, held))
        is_full = substitute(loop.condition, {loop.counter: self._ahead(self._strip - 1)})
        return Region((If(is_full, full, _started(rest, held), after, span=loop.span),), after)

    def _on_tiles(self, region: Region, in_strip: Expr | None) -> Region:
        def along(axis: Axis) -> Expr:
            if isinstance(axis, Builtin):
                return axis
            return in_strip if axis is self._stage.loop and in_strip else iteration(axis)

        def position(dimension: Dimension) -> Expr:
            if not dimension.halo:
                return along(dimension.axis)
            thread, moved = (build.cast(along(axis), I32) for axis in (dimension.axis, dimension.halo))
            if dimension.sign > 0:
                return build.add(thread, moved)
            return build.sub(build.add(thread, self._stage.extent(dimension.halo, self._strip) - 1), moved)

        cells = {
            member: cell_address(transfer.binding, [position(dimension) for dimension in transfer.tile.dimensions])
            for transfer in self._transfers
            for member in transfer.tile.members
        }

        def redirected(op: Op) -> list[Op]:
            if isinstance(op, Load) and op in cells:
                return [Load(op.result, cells[op], span=op.span)]
            return [replace(op, address=cells[op]) if isinstance(op, Store) and op in cells else op]

        return expand(region, redirected)

    def _note(self, transfer: Transfer) -> Note:
        tile = transfer.tile
        shape = " x ".join(str(dimension.extent(self._stage, self._strip)) for dimension in tile.dimensions)
        verb = "read and written" if tile.read_when and tile.written_when else "read" if tile.read_when else "written"
        name = self._kernel.binding(tile.slot).name
        text = f"`{name}` is {verb} through a shared tile of {shape} elements"
        return Note("tile", tile.members[0].span.line, text, name)


def _started(loop: For, values: Sequence[Expr]) -> Region:
    """A copy of the loop whose carried values start from `values`."""
    carried = tuple(replace(carry, initial=value) for carry, value in zip(loop.carried, values, strict=True))
    return clone(Region((replace(loop, carried=carried),), tuple(carry.result for carry in carried)))
