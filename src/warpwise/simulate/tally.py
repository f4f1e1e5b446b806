"""What the requests of one access cost, over a whole run."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from warpwise.hardware import counting
from warpwise.ir.arithmetic import Value
from warpwise.ir.types import Type, Vector
from warpwise.simulate.batch import Integers
from warpwise.simulate.frame import Lanes

# Counting has a high price for each call, so requests wait until there are this many.
_REQUESTS_AT_ONCE = 512


@dataclass(frozen=True, slots=True)
class Count:
    requests: int = 0
    transactions: int = 0
    ideal_transactions: int = 0
    l1_cycles: int = 0


class Tally:
    def __init__(self, space: counting.Space, type: Type, is_load: bool) -> None:
        self._space, self._is_load = space, is_load
        # A vector that is larger than its alignment moves in pieces.
        self._piece = type.align if isinstance(type, Vector) else type.size
        self._offsets = range(0, type.size, self._piece)
        self._waiting: list[tuple[Integers, Integers]] = []
        self._waiting_requests = 0
        self._totals = np.zeros(4, np.int64)

    def add(self, lanes: Lanes, addresses: Value) -> None:
        """`addresses` count bytes, and mean nothing in the frame's other lanes."""
        for offset in self._offsets:
            self._waiting.append(_distinct_requests(lanes, addresses + offset if offset else addresses))
            self._waiting_requests += len(self._waiting[-1][0])
        if self._waiting_requests >= _REQUESTS_AT_ONCE:
            self._settle()

    def count(self) -> Count:
        self._settle()
        return Count(*self._totals.tolist())

    def _settle(self) -> None:
        if not self._waiting:
            return
        first, *others = self._waiting
        rows, repeats = map(np.concatenate, zip(*self._waiting, strict=True)) if others else first
        transactions, ideal, cycles = counting.costs(self._space, rows, self._piece, self._is_load)
        self._totals += (repeats.sum(), transactions @ repeats, ideal @ repeats, cycles @ repeats)
        self._waiting, self._waiting_requests = [], 0


def _distinct_requests(lanes: Lanes, addresses: Value) -> tuple[Integers, Integers]:
    """Requests that cost the same as those of the lanes, each with how many it stands for."""
    if not lanes.is_whole:
        rows = (addresses | lanes.idle_bits).reshape(-1, counting.WARP)
        if np.count_nonzero(busy := lanes.busy_warps) < len(rows):
            rows = rows.compress(busy, axis=0)
        return rows, np.ones(len(rows), np.int64)
    rows = lanes.pick(addresses).reshape(-1, counting.WARP)
    moves = (rows[1:] - rows[:-1]).ravel()
    changes_shape = moves[1:] != moves[:-1]
    changes_shape[counting.WARP - 1 :: counting.WARP] = False
    if np.count_nonzero(changes_shape):
        return rows, np.ones(len(rows), np.int64)
    # Requests of one shape cost the same if they start at the same place in a line.
    places = rows[:, 0] % counting.LINE
    repeats, example = np.bincount(places), np.empty(counting.LINE, np.int64)
    example[places] = np.arange(len(rows))
    used = np.flatnonzero(repeats)
    return rows[example[used]], repeats[used]
