"""Keeps a fault of PoCL 3.1 from sending threads down a branch that is not theirs.

Where paths with and without a barrier meet, it copies the code that follows, and may then take the first thread's
branch for all. A barrier at the meeting point leaves it nothing to copy.
"""

from __future__ import annotations

from dataclasses import replace

from warpwise.analysis.convergence import reached_in_any_block
from warpwise.ir.kernel import KernelDescriptor
from warpwise.ir.ops import Barrier, Op
from warpwise.ir.walk import expand, regions, walk


def for_pocl(kernel: KernelDescriptor) -> KernelDescriptor:
    added: set[Op] = set()

    def closed(op: Op) -> list[Op]:
        if not any(isinstance(inner, Barrier) for region in regions(op) for inner in walk(region.ops)):
            return [op]
        added.add(barrier := Barrier())
        return [op, barrier]

    kernel = replace(kernel, body=expand(kernel.body, closed))
    unreached = added - reached_in_any_block(kernel) if added else added
    return replace(kernel, body=expand(kernel.body, lambda op: [] if op in unreached else [op]))
