"""Keeps a fault of PoCL 3.1 from sending threads down a branch that is not theirs.

Where paths with and without a barrier meet, it copies the code that follows, and may then take the first thread's
branch for all. A barrier at the meeting point leaves it nothing to copy.
"""

from __future__ import annotations

from dataclasses import replace

from warpwise.analysis.convergence import reached_in_any_block
from warpwise.ir.kernel import KernelDescriptor
from warpwise.ir.ops import Barrier, Exit, Op, Region
from warpwise.ir.walk import expand, map_regions, regions, walk


def for_pocl(kernel: KernelDescriptor) -> KernelDescriptor:
    added: set[Op] = set()

    def closed(op: Op) -> list[Op]:
        if not any(map(_has_barrier, regions(op))):
            return [op]
        added.add(barrier := Barrier())
        return [map_regions(op, before_return), barrier]

    def before_return(region: Region) -> Region:
        return with_last_barrier(region) if region.exit is Exit.RETURN else region

    def with_last_barrier(region: Region) -> Region:
        """The kernel's end is such a meeting point too."""
        if not _has_barrier(region):
            return region
        added.add(barrier := Barrier())
        return replace(region, ops=(*region.ops, barrier))

    body = expand(kernel.body, closed)
    returning = [region for op in walk(body.ops) for region in regions(op) if region.exit is Exit.RETURN]
    # Where a branch ends in a barrier of its own, a second one at the kernel's end brings the fault back.
    returns_early = returning and not any(map(_has_barrier, returning))
    kernel = replace(kernel, body=with_last_barrier(body) if returns_early else body)
    unreached = added - reached_in_any_block(kernel) if added else added
    return replace(kernel, body=expand(kernel.body, lambda op: [] if op in unreached else [op]))


def _has_barrier(region: Region) -> bool:
    return any(isinstance(op, Barrier) for op in walk(region.ops))
