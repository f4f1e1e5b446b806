"""Values as the lanes hold them: a NumPy scalar where all agree, else an array, and a tuple for a vector."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from warpwise.ir.arithmetic import Value, choose

DEFINED = np.int32(0)


@dataclass(slots=True)
class Doubtful:
    """A value that is garbage in some lanes. That is no fault until such a lane acts on it."""

    value: Value
    source: Value  # for each lane, DEFINED or the number of the op that gave the garbage


def bare(value: Value) -> Value:
    return value.value if type(value) is Doubtful else value


def source_of(value: Value) -> Value:
    return value.source if type(value) is Doubtful else DEFINED


def doubt(value: Value, source: Value) -> Value:
    """`value`, with more of its lanes in doubt."""
    if type(value) is tuple:
        return tuple(doubt(part, source) for part in value)
    return Doubtful(bare(value), np.maximum(source_of(value), source)) if source.any() else value


def blend(condition: Value, if_true: Value, if_false: Value) -> Value:
    if if_true is if_false:
        return if_true
    if type(if_true) is tuple:
        return tuple(blend(condition, *parts) for parts in zip(if_true, if_false, strict=True))
    if type(if_true) is Doubtful or type(if_false) is Doubtful:
        source = choose(condition, source_of(if_true), source_of(if_false))
        return doubt(choose(condition, bare(if_true), bare(if_false)), source)
    return choose(condition, if_true, if_false)


def rearrange(value: Value, move: Callable[[Value], Value]) -> Value:
    """Applies `move` to each array in the value. What all lanes agree on stays as it is."""
    if type(value) is tuple:
        return tuple(rearrange(part, move) for part in value)
    if type(value) is Doubtful:
        return Doubtful(rearrange(value.value, move), rearrange(value.source, move))
    return move(value) if value.ndim else value
