"""Drops the results of `If`s and the carries of loops that nothing needs."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from itertools import compress

from warpwise.ir.exprs import Expr, Var, variables
from warpwise.ir.ops import Exit, If, Let, Loop, Op, Region
from warpwise.ir.walk import map_regions, operands, region_arguments, regions, results


def prune(body: Region) -> Region:
    needs: defaultdict[Var | None, list[Expr]] = defaultdict(list)  # under None, what is needed in any case
    _collect(body, (), (), needs)
    live: set[Var] = set()
    pending = needs[None]
    while pending:
        for var in set(variables(pending.pop())) - live:
            live.add(var)
            pending.extend(needs[var])
    return _keep(body, (), (), live, set())


def _receivers(region: Region, of_parent: Sequence[Var], of_loop: Sequence[Var]) -> Sequence[Var]:
    return {Exit.YIELD: of_parent, Exit.RETURN: ()}.get(region.exit, of_loop)


def _collect(
    region: Region, of_parent: Sequence[Var], of_loop: Sequence[Var], needs: defaultdict[Var | None, list[Expr]]
) -> None:
    for op in region.ops:
        if isinstance(op, Loop):
            needs[None] += operands(replace(op, carried=()))
            for carry in op.carried:
                needs[carry.variable].append(carry.result)
                needs[carry.result].append(carry.initial)
        else:
            needs[op.result if isinstance(op, Let) else None] += operands(op)
        for inner in regions(op):
            _collect(inner, results(op), results(op) if isinstance(op, Loop) else of_loop, needs)
    for receiver, value in zip(_receivers(region, of_parent, of_loop), region.values, strict=True):
        needs[receiver].append(value)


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
    wanted = (receiver in live for receiver in _receivers(region, of_parent, of_loop))
    return Region(tuple(ops), tuple(compress(region.values, wanted)), region.exit)


def _keep_in(op: If | Loop, of_loop: Sequence[Var], live: set[Var], gone: set[Var]) -> Op:
    receivers = results(op)
    if isinstance(op, If):
        slim: Op = replace(op, results=tuple(result for result in op.results if result in live))
    else:
        slim, of_loop = replace(op, carried=tuple(carry for carry in op.carried if carry.result in live)), receivers
    gone |= {*receivers, *region_arguments(op)} - {*results(slim), *region_arguments(slim)}
    return map_regions(slim, lambda inner: _keep(inner, receivers, of_loop, live, gone))
