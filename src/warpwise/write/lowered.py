"""Ops that exist only between `lower.py` and the printer."""

from __future__ import annotations

from dataclasses import dataclass

from warpwise.ir.exprs import Var
from warpwise.ir.ops import Address, Op
from warpwise.ir.types import Type


@dataclass(frozen=True, slots=True, eq=False)
class ActiveLanes(Op):
    """The mask of the lanes that arrive together."""

    result: Var


@dataclass(frozen=True, slots=True, eq=False)
class StartCopy(Op):
    """One thread's copy of one value from global to shared memory, which an `AsyncWait` with its tag completes."""

    destination: Address
    source: Address
    type: Type
    tag: str
