"""Puts tiles in place: fill them, wait, run the scope on them, wait, flush them."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import partial

from warpwise.analysis.aliasing import Aliasing
from warpwise.analysis.loops import counted, iteration
from warpwise.hardware.gpus import ASYNC_COPY_SIZES
from warpwise.ir import build
from warpwise.ir.effects import effects, may_fault
from warpwise.ir.exprs import Builtin, Expr, Var
from warpwise.ir.kernel import BindingSlot, MemoryClass, Origin
from warpwise.ir.operators import Operator
from warpwise.ir.ops import Address, AsyncWait, Barrier, Carry, For, If, Let, Load, Loop, Op, Region, Store
from warpwise.ir.types import I32, U32, Scalar, array_of
from warpwise.ir.walk import accesses, expand, expressions, replace_op, walk
from warpwise.rewrite.outcome import Declined, Note, Rewritten
from warpwise.rewrite.staging.scopes import is_short
from warpwise.rewrite.staging.stage import Axis, Stage
from warpwise.rewrite.staging.strips import Strips
from warpwise.rewrite.staging.team import Team
from warpwise.rewrite.staging.tiles import Tile
from warpwise.rewrite.staging.transfer import Transfer
from warpwise.rewrite.staging.witness import Dimension

FEW_THREADS = "a launch has fewer than 2 billion threads along x"
SHORT_LOOPS = "the bounds of a loop, and their distance, stay below 2 billion"
_NEXT_STRIP = "next strip"


@dataclass(frozen=True, slots=True)
class Tiling:
    tiles: tuple[Tile, ...]
    strip: int  # how many iterations share a filling, if the scope is a loop
    pipelined: bool = False  # the next strip is fetched while this one is worked on
    wide: bool = False  # a loader takes neighbouring cells, so that one wide access can move them
    asynchronous: bool = False  # a pipeline may fetch straight into its tiles, as `cp.async` does


def stage_tiles(stage: Stage, tiling: Tiling, team: Team, aliasing: Aliasing) -> Rewritten:
    return _Emitter(stage, tiling, team, aliasing).rewritten()


class _Emitter:
    def __init__(self, stage: Stage, tiling: Tiling, team: Team, aliasing: Aliasing) -> None:
        self._stage, self._tiling, self._team, self._aliasing = stage, tiling, team, aliasing
        self._kernel = stage.facts.kernel
        self._first = Var(stage.loop.counter.type, f"{stage.loop.counter.name or 'i'}0") if stage.loop else None
        self._numbering, thread = team.numbering()
        self._transfers = [
            Transfer(stage, tile, team, thread, tiling.wide, tiling.strip, self._first) for tile in tiling.tiles
        ]
        self._slots = {}
        for transfer in self._transfers:
            shape = [2] * tiling.pipelined + [transfer.extents[dimension] for dimension in self._stored(transfer)]
            self._slots[transfer] = self._declare(transfer, "tile", shape, MemoryClass.SHARED)

    def _stored(self, transfer: Transfer) -> list[Dimension]:
        """As in memory, except that what one thread reads in runs, again and again, lies together."""
        together = self._team.read_in_runs if self._stage.loop else frozenset()
        return sorted(transfer.tile.dimensions, key=lambda dimension: dimension.axis in together)

    def _declare(self, transfer: Transfer, role: str, shape: list[int], memory: MemoryClass) -> int:
        slot, name = self._kernel.free_slot(), self._kernel.unused_name(f"{transfer.name}_{role}")
        binding = BindingSlot(slot, name, array_of(transfer.type, *shape[1:]), shape[0], memory, origin=Origin.KERNEL)
        self._kernel = self._kernel.with_binding(binding)
        return slot

    def _cell(self, transfer: Transfer, half: Expr | None, cell: Mapping[Dimension, Expr], *_: Expr) -> Address:
        index, *path = *([half] if half else []), *(cell[dimension] for dimension in self._stored(transfer))
        return Address(self._slots[transfer], index, tuple(path))

    def rewritten(self) -> Rewritten:
        stage, marker, notes = self._stage, self._stage.marker, list(map(self._note, self._transfers))
        if stage.loop and self._first:
            strips = Strips(stage, stage.loop, self._tiling.strip)
            ops = (self._pipelined if self._tiling.pipelined else self._in_strips)(strips, self._first)
        else:
            ops = self._between_transfers([replace(marker, then=self._on_tiles(marker.then, None, None))], False)
        if self._written_earlier():
            ops.insert(0, Barrier(span=marker.span))
        if self._tiling.pipelined:
            notes.append(Note("pipeline", marker.span.line, "the next tiles are fetched while these are in use"))
        kernel = replace(self._kernel, body=replace_op(self._kernel.body, marker, [*self._numbering, *ops]))
        assumptions = (FEW_THREADS, SHORT_LOOPS) if stage.loop or self._may_count_far() else (FEW_THREADS,)
        return Rewritten(kernel, tuple(notes), (), assumptions, needs_block_shape=True)

    def _may_count_far(self) -> bool:
        """Staging makes every loop count from zero, and takes distances in the counter's type."""
        forms = self._stage.forms
        shapes = (counted(op) for op in walk(self._stage.facts.kernel.body.ops) if isinstance(op, For))
        spans = (forms.range(forms.of(shape.stop) - forms.of(shape.start)) for shape in shapes if shape)
        return any(abs(end) > I32.limits[1] for span in spans for end in span)

    def _sharing(self, tiles: Iterable[Tile]) -> set[int]:
        return {other for tile in tiles for other in self._aliasing.overlapping(self._kernel, tile.slot)}

    def _written_earlier(self) -> bool:
        """Whether a loader may have to see what another thread has stored."""
        earlier = list[Op]()
        for op in walk(self._kernel.body.ops):
            if op is self._stage.marker:
                break
            # Of a loop around the scope, every part comes earlier.
            earlier += [] if isinstance(op, If) else [op]
        return effects(earlier).may_write(self._sharing(tile for tile in self._tiling.tiles if tile.read_when))

    def _between_transfers(self, work: list[Op], all_full: bool) -> list[Op]:
        stage, barrier = self._stage, Barrier(span=self._stage.marker.span)
        fills = [op for each in self._transfers for op in each.fill(partial(self._cell, each, None), all_full)]
        flushes = [op for each in self._transfers for op in each.flush(partial(self._cell, each, None), all_full)]
        ops = [*fills, replace(barrier), *work] if fills else work
        ops += [replace(barrier), *flushes] if flushes else []
        written = self._sharing(tile for tile in self._tiling.tiles if tile.written_when)
        outside = set(accesses(self._kernel.body.ops)) - set(accesses([stage.marker]))
        repeats = stage.loop or stage.facts.loops_around[stage.marker]
        return [*ops, barrier] if repeats or any(access.address.slot in written for access in outside) else ops

    def _work(self, strips: Strips, first: Expr, half: Expr | None) -> tuple[tuple[Carry, ...], Region]:
        """One strip, with what the loop over the strips carries."""
        loop, marker = strips.loop, self._stage.marker
        held = tuple(replace(carry.variable) for carry in loop.carried)
        work = strips.work(first, held, lambda position: self._on_tiles(loop.body, position, half))
        if not self._is_harmless(loop):
            after = tuple(map(replace, held))
            work = Region((If(marker.condition, work, Region((), held), after, span=marker.span),), after)
        return tuple(map(Carry, held, (carry.initial for carry in loop.carried), marker.results)), work

    def _is_harmless(self, loop: For) -> bool:
        """Whether threads outside the guard can run the loop too: it only computes, from tiles that are filled."""
        served = {member for tile in self._tiling.tiles if not tile.written_when for member in tile.members}
        for op in walk(loop.body.ops):
            bounded = isinstance(op, Loop) and is_short(self._stage.forms, op)
            if not (isinstance(op, Let | If) or bounded or op in served):
                return False
        return self._stage.is_fixed(self._stage.shape.stop) and not any(map(may_fault, expressions(loop.body)))

    def _in_strips(self, strips: Strips, first: Var) -> list[Op]:
        loop, (carried, work) = strips.loop, self._work(strips, first, None)
        lets, condition = strips.any_thread_has(first)
        body = replace(work, ops=tuple(self._between_transfers(list(work.ops), strips.all_full)))
        advance = build.add(first, strips.distance(strips.length))
        return [*lets, For(first, loop.start, condition, advance, body, carried, span=loop.span)]

    def _pipelined(self, strips: Strips, first: Var) -> list[Op]:
        """Each round starts to fetch a strip, works on the one before, and only then needs what it fetched.

        The tiles have two halves, so one barrier in a round is enough. There is one round more than there are strips.
        """
        loop, shape, distance = strips.loop, self._stage.shape, strips.distance(strips.length)
        if effects(self._kernel.body.ops).may_write(self._sharing(self._tiling.tiles)):
            raise Declined("the kernel writes what it would fetch ahead")
        if not self._stage.is_fixed(shape.stop) or shape.stop.type is not first.type:
            raise Declined("threads end the loop at different values")
        half, previous = Var(U32, "half"), Var(first.type, f"{first.name}_before")
        round_number = build.binary(
            Operator.DIV, build.cast(build.sub(first, loop.start), U32), build.cast(distance, U32)
        )
        ops: list[Op] = [Let(half, build.binary(Operator.MOD, round_number, 2))]
        direct = [transfer for transfer in self._transfers if self._needs_no_registers(transfer)]
        deposits: list[Op] = [AsyncWait(_NEXT_STRIP)] * bool(direct)
        for transfer in direct:
            ops += transfer.fill(partial(self._cell, transfer, half), awaited_by=_NEXT_STRIP)
        for transfer in (transfer for transfer in self._transfers if transfer not in direct):
            slot = self._declare(transfer, "next", [transfer.cells_each], MemoryClass.SCRATCH)
            ops += transfer.fill(partial(_in_register, slot))
            deposits += transfer.move(partial(_in_register, slot), partial(self._cell, transfer, half))
        carried, work = self._work(strips, previous, build.sub(build.const(1, U32), half))
        work = replace(work, ops=(Let(previous, build.sub(first, distance)), *work.ops))
        held = tuple(carry.variable for carry in carried)
        after = tuple(map(replace, held))
        ops += [If(build.less(loop.start, first), work, Region((), held), after, span=loop.span), *deposits, Barrier()]
        condition = build.binary(
            Operator.LE if shape.inclusive else Operator.LT, first, build.add(shape.stop, distance)
        )
        return [
            For(
                first,
                loop.start,
                condition,
                build.add(first, distance),
                Region(tuple(ops), after),
                carried,
                span=loop.span,
            )
        ]

    def _needs_no_registers(self, transfer: Transfer) -> bool:
        """A copy cannot spread one wide load over several rows."""
        is_spread = transfer.goes_wide and self._stored(transfer)[-1] != transfer.tile.dimensions[-1]
        fits = isinstance(transfer.type, Scalar) and transfer.type.size in ASYNC_COPY_SIZES
        return self._tiling.asynchronous and fits and not is_spread

    def _on_tiles(self, region: Region, in_strip: Expr | None, half: Expr | None) -> Region:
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
            return build.sub(build.add(thread, self._stage.extent(dimension.halo, self._tiling.strip) - 1), moved)

        cells = {
            member: self._cell(transfer, half, {dimension: position(dimension) for dimension in transfer.extents})
            for transfer in self._transfers
            for member in transfer.tile.members
        }

        def redirected(op: Op) -> list[Op]:
            if isinstance(op, Load) and op in cells:
                return [Load(op.result, cells[op], span=op.span)]
            return [replace(op, address=cells[op]) if isinstance(op, Store) and op in cells else op]

        return expand(region, redirected)

    def _note(self, transfer: Transfer) -> Note:
        tile, shape = transfer.tile, " x ".join(map(str, transfer.extents.values()))
        verb = "read and written" if tile.read_when and tile.written_when else "read" if tile.read_when else "written"
        text = f"`{transfer.name}` is {verb} through a shared tile of {shape} elements"
        return Note("tile", tile.members[0].span.line, text, transfer.name)


def _in_register(slot: int, cell: Mapping[Dimension, Expr], turn: Expr) -> Address:
    return Address(slot, turn)
