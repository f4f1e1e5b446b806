"""Drops the results of `If`s and the carries of loops that nothing needs."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from itertools import compress

from warpwise.ir.exprs import Var, variables
from warpwise.ir.liveness import Liveness, receivers
from warpwise.ir.ops import If, Let, Loop, Op, Region
from warpwise.ir.walk import map_regions, region_arguments, results


def prune(body: Region) -> Region:
    return _keep(body, (), (), Liveness(body, lambda op: not isinstance(op, Let)).variables, set())


def _keep(region: Region, of_parent: Sequence[Var], of_loop: Sequence[Var], live: set[Var], gone: set[Var]) -> Region:
    """An unused `Let` stays, as the author wrote it, unless what it reads is gone."""
    ops: list[Op] = []
    for op in region.ops:
        if isinstance(op, Let) and not gone.isdisjoint(variables(op.value)):
            gone.add(op.result)
        elif isinstance(op, If | Loop):
            kept = _keep_in(op, of_loop, live, gone)
            if not (isinstance(kept, If) and kept.then == kept.otherwise == Region()):
                ops.append(kept)
        else:
            ops.append(op)
    wanted = (receiver in live for receiver in receivers(region, of_parent, of_loop))
    return Region(tuple(ops), tuple(compress(region.values, wanted)), region.exit)


def _keep_in(op: If | Loop, of_loop: Sequence[Var], live: set[Var], gone: set[Var]) -> Op:
    if isinstance(op, If):
        slim: Op = replace(op, results=tuple(result for result in op.results if result in live))
        yields: Sequence[Var] = op.results
    else:
        slim = replace(op, carried=tuple(carry for carry in op.carried if carry.variable in live))
        yields = of_loop = [carry.variable for carry in op.carried]
    gone |= {*results(op), *region_arguments(op)} - {*results(slim), *region_arguments(slim)}
    return map_regions(slim, lambda inner: _keep(inner, yields, of_loop, live, gone))
