"""Pieces of IR that the C reader and the Python reader build alike."""

from __future__ import annotations

from warpwise.hardware.counting import WARP
from warpwise.ir import build
from warpwise.ir.exprs import BLOCK_DIMS, THREAD_IDS, Var
from warpwise.ir.operators import Operator

_ROW = build.add(build.mul(THREAD_IDS[2], BLOCK_DIMS[1]), THREAD_IDS[1])
LANE_ID = build.binary(Operator.MOD, build.add(build.mul(_ROW, BLOCK_DIMS[0]), THREAD_IDS[0]), WARP)


def rename(var: Var, name: str | None) -> None:
    # A name is only a hint, and no part of a variable's identity, so the ops that hold it need no rebuilding.
    object.__setattr__(var, "name", name)
