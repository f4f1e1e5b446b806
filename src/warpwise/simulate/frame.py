"""The lanes that run in lockstep: their variables, and which of them are active."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from warpwise.ir.arithmetic import Value
from warpwise.ir.ops import Op, Shuffle
from warpwise.simulate.batch import Batch, Integers, Mask, Threads
from warpwise.simulate.faults import FaultKind, Stop, on_line
from warpwise.simulate.values import Doubtful, rearrange


class Lanes:
    """A set of a frame's lanes."""

    def __init__(self, frame_threads: Threads, mask: Mask) -> None:
        self._frame_threads, self.mask = frame_threads, mask
        self.count = int(np.count_nonzero(mask))
        self.is_whole = self.count == len(mask)

    def where(self, condition: Value) -> Lanes:
        """This very object if no lane drops out, so that what it has worked out is kept."""
        narrowed = Lanes(self._frame_threads, self.mask & condition)
        return self if narrowed.count == self.count else narrowed

    def without(self, other: Lanes) -> Lanes:
        return Lanes(self._frame_threads, self.mask & ~other.mask) if other.count else self

    def union(self, other: Lanes) -> Lanes:
        return Lanes(self._frame_threads, self.mask | other.mask)

    @cached_property
    def index(self) -> Integers:
        return self.mask.nonzero()[0]

    @cached_property
    def busy_warps(self) -> Mask:
        busy: Mask = np.packbits(self.mask).view(np.uint32) != 0
        return busy

    @cached_property
    def idle_bits(self) -> NDArray[np.int32]:
        """0 in these lanes, and all ones in the others."""
        return np.subtract(self.mask, 1, dtype=np.int32)

    @cached_property
    def threads(self) -> Threads:
        return self._frame_threads if self.is_whole else self._frame_threads[self.index]

    def pick(self, value: Value) -> Value:
        """An array with the value of each of these lanes."""
        if not value.ndim:
            return np.asarray(value).repeat(self.count)
        return value if self.is_whole else value.take(self.index)

    def spread(self, picked: Value, elsewhere: int = 0) -> Value:
        """Undoes `pick`."""
        if self.is_whole:
            return picked
        value = np.empty(len(self.mask), picked.dtype)
        value.fill(elsewhere)
        value[self.index] = picked
        return value


class _Inherited(dict[Hashable, Value]):
    """The variables of some of another frame's lanes, fetched on first use."""

    def __init__(self, outer: dict[Hashable, Value], kept: Integers) -> None:
        self._outer, self._kept = outer, kept

    def __missing__(self, key: Hashable) -> Value:
        value = self[key] = rearrange(self._outer[key], lambda array: array[self._kept])
        return value


class Frame:
    """Always whole warps. What a variable holds in a lane that was not active when it was set means nothing."""

    def __init__(self, threads: Threads, mask: Mask, values: dict[Hashable, Value], ops: Sequence[Op]) -> None:
        self.threads, self.values, self._ops = threads, values, ops
        self.batch: Batch = threads.batch
        self.size = len(mask)
        self.active = Lanes(threads, mask)

    @cached_property
    def nobody(self) -> Lanes:
        return self.lanes(np.zeros(self.size, bool))

    def lanes(self, mask: Mask) -> Lanes:
        return Lanes(self.threads, mask)

    def narrowed(self, kept: Integers) -> Frame:
        return Frame(self.threads[kept], self.active.mask[kept], _Inherited(self.values, kept), self._ops)

    def definite(self, value: Value, use: str) -> Value:
        """The value, which the active lanes are about to act on."""
        if type(value) is tuple:
            return tuple(self.definite(part, use) for part in value)
        if type(value) is not Doubtful:
            return value
        sources = self.active.pick(value.source)
        if not sources.any():
            return value.value
        source = self._ops[sources[np.argmax(sources > 0)] - 1]
        if isinstance(source, Shuffle):
            origin = f"shuffled{on_line(source)} from a lane that took no part"
        else:
            origin = f"read{on_line(source)} from memory that nothing had written"
        clause = f"{self.active.threads.first(sources > 0)} {use} a value that was {origin}"
        raise Stop(FaultKind.UNDEFINED_VALUE, clause, source)
