"""Finds data races, whatever order the threads might really run in.

Each cell remembers its last writer, and the lowest and the highest thread among its readers since they last
synchronized; likewise for atomics. Threads are numbered by block and then by warp, so if any reader is outside a
writer's block or warp, or is not the writer, then one of those two is.
"""

from __future__ import annotations

from dataclasses import dataclass
from enum import Enum

import numpy as np

from warpwise.ir.ops import Op
from warpwise.simulate.batch import CLOCK_BITS, Integers, Mask, Threads
from warpwise.simulate.storage import Storage

# A stamp is a thread's number, the clock and the site, in one word. 0 means that there was no access.
_SITE_BITS = 10
_THREAD_SHIFT = CLOCK_BITS + _SITE_BITS
_LAST_SITE = (1 << _SITE_BITS) - 1
_MOST_POSTPONED = 1 << 22  # cells


class Use(Enum):
    READ = "reads"
    WRITE = "writes"
    ATOMIC = "atomically updates"


_READERS, _UPDATERS, _WRITER = ("low reader", "high reader"), ("low updater", "high updater"), "writer"
_USES = {**dict.fromkeys(_READERS, Use.READ), **dict.fromkeys(_UPDATERS, Use.ATOMIC), _WRITER: Use.WRITE}


@dataclass(frozen=True, slots=True)
class Race:
    at: int  # which of the new accesses has a rival
    rival_thread: int
    rival_op: Op
    rival_use: Use


class History:
    """Who has touched the cells of one storage."""

    def __init__(self, storage: Storage) -> None:
        self._storage = storage
        self._sites: dict[Op, int] = {}
        # Most reads of shared memory meet a barrier before they meet a write, and then need never be entered.
        self._postponed: list[tuple[Op, Integers, Threads]] = []
        self._postponed_cells = 0

    def read(self, op: Op, positions: Integers, threads: Threads) -> Race | None:
        self._postponed.append((op, positions, threads))
        self._postponed_cells += len(positions) + 256
        if self._postponed_cells > _MOST_POSTPONED:
            self.settle()
        return self._find_rival((_WRITER, *_UPDATERS), positions, threads)

    def update(self, op: Op, positions: Integers, threads: Threads) -> Race | None:
        self.settle()
        self._enter(_UPDATERS, op, positions, threads)
        return self._find_rival((_WRITER, *_READERS), positions, threads)

    def write(self, op: Op, positions: Integers, threads: Threads) -> Race | None:
        self.settle()
        race = self._find_rival((_WRITER, *_READERS, *_UPDATERS), positions, threads)
        writers, stamps = self._storage.column(_WRITER, np.int64), self._stamps(op, threads)
        writers[positions] = stamps
        winners = writers[positions]
        if race is None and (beaten := winners != stamps).any():
            return self._race(beaten, winners, Use.WRITE)
        return race

    def settle(self) -> None:
        """Enters the postponed reads. It must be called before the clock moves."""
        for read in self._postponed:
            self._enter(_READERS, *read)
        self._postponed, self._postponed_cells = [], 0

    def forget(self) -> None:
        """For when nothing to come can race with anything so far."""
        self._postponed, self._postponed_cells = [], 0
        for name in _USES:
            self._storage.columns.pop(name, None)

    def _stamps(self, op: Op, threads: Threads) -> Integers:
        site = min(self._sites.setdefault(op, len(self._sites)), _LAST_SITE)
        return threads.numbers << _THREAD_SHIFT | (threads.batch.clock << _SITE_BITS | site)

    def _enter(self, names: tuple[str, str], op: Op, positions: Integers, threads: Threads) -> None:
        stamps = self._stamps(op, threads)
        # Of several assignments to one position the last holds, and the threads ascend.
        for name, keeps, order in ((names[0], np.less, -1), (names[1], np.greater, 1)):
            column = self._storage.column(name, np.int64)
            old = column[positions]
            concurrent = _concurrent(old, threads)
            new = stamps if concurrent is None else np.where(concurrent & keeps(old, stamps), old, stamps)
            column[positions[::order]] = new[::order]

    def _find_rival(self, names: tuple[str, ...], positions: Integers, threads: Threads) -> Race | None:
        for name in names:
            if (column := self._storage.columns.get(name)) is not None:
                old = column[positions]
                concurrent = _concurrent(old, threads)
                if concurrent is not None and concurrent.any():
                    return self._race(concurrent, old, _USES[name])
        return None

    def _race(self, where: Mask, rivals: Integers, use: Use) -> Race:
        at = int(np.argmax(where))
        stamp = int(rivals[at])
        return Race(at, stamp >> _THREAD_SHIFT, list(self._sites)[stamp & _LAST_SITE], use)


def _concurrent(stamps: Integers, threads: Threads) -> Mask | None:
    """Which of the stamped accesses may not be over yet for these threads. None, quickly, in the usual case."""
    earlier = stamps >> _THREAD_SHIFT
    foreign: Mask = earlier != threads.numbers
    if not np.count_nonzero(foreign) or not np.count_nonzero(foreign := foreign & (stamps != 0)):
        return None
    times = stamps >> _SITE_BITS & (1 << CLOCK_BITS) - 1
    return foreign & ~threads.batch.synchronized(earlier, times, threads)
