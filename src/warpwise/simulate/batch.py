"""The blocks that run side by side, and which of their threads have synchronized with which."""

from __future__ import annotations

from collections import Counter
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from warpwise.hardware.counting import WARP
from warpwise.ir.launch import Launch
from warpwise.ir.ops import Op
from warpwise.simulate.faults import FaultKind, Stop, on_line

Integers = NDArray[np.int64]
Mask = NDArray[np.bool_]

CLOCK_BITS = 22
THREAD_BITS = 31


def lanes_per_block(launch: Launch) -> int:
    return -(-launch.threads_per_block // WARP) * WARP


def coordinates(linear: Any, shape: tuple[int, int, int]) -> tuple[Any, Any, Any]:
    return linear % shape[0], linear // shape[0] % shape[1], linear // (shape[0] * shape[1])


class Batch:
    """Blocks `first` to `first + size` of `schedule`, each padded to whole warps.

    A thread's number is its block's place in the schedule, then `shift` bits for its place in the block. The
    place after a block's last lane stands for the block as a whole, which is who makes a cooperative copy.
    """

    def __init__(self, launch: Launch, schedule: range | list[int], first: int, size: int) -> None:
        self.launch, self.schedule, self.first, self.size = launch, schedule, first, size
        self.width = lanes_per_block(launch)
        self.shift = self.width.bit_length()
        if (first + size) << self.shift >= 1 << THREAD_BITS:
            raise Stop(FaultKind.CANNOT_RUN, "the launch has too many threads to simulate")
        places = np.arange(self.width)
        self.numbers = (np.arange(first, first + size)[:, None] << self.shift | places).ravel()
        self.alive = np.tile(places < launch.threads_per_block, size)
        self.clock = 1
        self.partial_barriers: Counter[Op] = Counter()  # how often a block passed it short of some threads
        self._block_synced = np.zeros(size, np.int64)
        self._warp_synced: NDArray[np.int32] | None = None  # by lane, and by the other lane's place in the warp
        self._absences: dict[Op, Mask] = {}

    def describe(self, number: int) -> str:
        block = coordinates(self.schedule[int(number) >> self.shift], self.launch.grid)
        place = int(number) & (1 << self.shift) - 1
        who = "the copy" if place == self.width else f"thread {_short(coordinates(place, self.launch.block))}"
        return f"{who} of block {_short(block)}"

    def whole_blocks(self, blocks: Integers) -> Threads:
        return Threads(self, (blocks + self.first) << self.shift | self.width)

    def includes_all_running(self, threads: Threads) -> bool:
        return len(threads) == np.count_nonzero(self.alive)

    def barrier(self, op: Op, arrived: Threads) -> None:
        self.require_present(arrived)
        self._tick()
        if len(arrived) == self.size * self.launch.threads_per_block:
            self._block_synced[:] = self.clock
            return
        counts = np.bincount(arrived.blocks, minlength=self.size)
        waiting = counts > 0
        self._block_synced[waiting] = self.clock
        if short := np.count_nonzero(waiting & (counts < self.launch.threads_per_block)):
            self.partial_barriers[op] += int(short)
            absent = self.alive & np.repeat(waiting, self.width)
            absent[arrived.lanes] = False
            if absent.any():
                self._absences[op] = absent | self._absences.get(op, False)

    def require_present(self, threads: Threads) -> None:
        """A thread that misses a barrier is as good as returned, but only if it does nothing more."""
        for barrier, absent in self._absences.items():
            if (late := absent[threads.lanes]).any():
                clause = f"only part of the block reaches the barrier: {threads.first(late)} goes on without it"
                raise Stop(FaultKind.DIVERGENT_BARRIER, clause).at(barrier)

    def warp_barrier(self, arrived: Threads, partners: NDArray[np.uint32]) -> None:
        """`partners` has, for each thread, a bit for each lane that it waits for."""
        self._tick()
        if self._warp_synced is None:
            self._warp_synced = np.zeros((len(self.numbers), WARP), np.int32)
        bits = np.unpackbits(partners.view(np.uint8), bitorder="little").reshape(-1, WARP)
        self._warp_synced[arrived.lanes] = np.where(bits, self.clock, self._warp_synced[arrived.lanes])

    def synchronized(self, earlier: Integers, times: Integers, threads: Threads) -> Mask:
        """Whether what each `earlier` thread did at that time lies behind a barrier for its peer in `threads`."""
        apart = earlier ^ threads.numbers
        ordered: Mask = (apart >> self.shift == 0) & (times < self._block_synced[threads.blocks])
        if self._warp_synced is not None:
            met = self._warp_synced[threads.lanes % len(self.numbers), earlier % WARP]
            ordered |= (apart < WARP) & (times < met)
        return ordered

    def explain_race(self, earlier: int, later: int, op: Op, verb: str) -> str:
        same_block = earlier >> self.shift == later >> self.shift
        why = "with no barrier between them" if same_block else "and nothing orders two blocks"
        return f"which {self.describe(earlier)} {verb}{on_line(op)}, {why}: a data race"

    def _tick(self) -> None:
        self.clock += 1
        if self.clock >> CLOCK_BITS:
            raise Stop(FaultKind.OUT_OF_FUEL, "the block has passed too many barriers to simulate")


class Threads:
    """Some threads of a batch, in ascending order. One may stand several times."""

    def __init__(self, batch: Batch, numbers: Integers) -> None:
        self.batch, self.numbers = batch, numbers

    def __len__(self) -> int:
        return len(self.numbers)

    def __getitem__(self, chosen: Mask | Integers) -> Threads:
        return Threads(self.batch, self.numbers[chosen])

    def repeat(self, times: int | Integers) -> Threads:
        return Threads(self.batch, self.numbers.repeat(times))

    def first(self, where: Mask) -> str:
        return self.batch.describe(self.numbers[np.argmax(where)])

    @property
    def are_blocks(self) -> bool:
        """Whether they stand for whole blocks."""
        return bool((self.numbers & (1 << self.batch.shift) - 1 == self.batch.width).all())

    @cached_property
    def blocks(self) -> Integers:
        return (self.numbers >> self.batch.shift) - self.batch.first

    @cached_property
    def lanes(self) -> Integers:
        return self.blocks * self.batch.width + (self.numbers & (1 << self.batch.shift) - 1)


def _short(position: tuple[int, int, int]) -> str:
    x, y, z = position
    return f"({x}, {y}, {z})" if z else f"({x}, {y})" if y else str(x)
