"""Unrolling: a short loop with a fixed trip count becomes straight code, in which the other clean-ups see more."""

from __future__ import annotations

from dataclasses import replace

from warpwise.analysis.forms import Forms
from warpwise.ir.effects import escapes
from warpwise.ir.exprs import Expr, Var, substitute
from warpwise.ir.ops import For, Let, Op, Region
from warpwise.ir.walk import clone, map_regions, walk
from warpwise.rewrite.fold import fold
from warpwise.rewrite.outcome import Note, Rewritten

_MOST_OPS = 128


def unroll(forms: Forms) -> Rewritten:
    changes = []

    def visit(region: Region) -> Region:
        ops: list[Op] = []
        for original in region.ops:
            op = map_regions(original, visit)
            trips = forms.trips(original) if isinstance(original, For) else None
            if isinstance(op, For) and trips is not None and _is_short(op, trips):
                ops += _copies(op, trips)
                changes.append(Note("unroll", op.span.line, f"the loop's {trips} iterations are written out"))
            else:
                ops.append(op)
        return replace(region, ops=tuple(ops))

    return Rewritten(replace(forms.kernel, body=visit(forms.kernel.body)), tuple(changes))


def _is_short(loop: For, trips: int) -> bool:
    return loop.unroll != 1 and not escapes(loop.body) and trips * sum(1 for _ in walk([loop])) <= _MOST_OPS


def _copies(loop: For, trips: int) -> list[Op]:
    ops: list[Op] = []
    counter, values = loop.start, tuple(carry.initial for carry in loop.carried)
    for _ in range(trips):
        current: dict[Expr, Expr] = {}
        for variable, value in zip(
            (loop.counter, *(c.variable for c in loop.carried)), (counter, *values), strict=True
        ):
            current[variable] = held = Var(variable.type, variable.name)
            ops.append(Let(held, value, span=loop.span))
        body = clone(loop.body, current)
        ops += body.ops
        counter, values = fold(substitute(loop.advance, {loop.counter: current[loop.counter]})), body.values
    return [
        *ops,
        *(Let(carry.result, value, span=loop.span) for carry, value in zip(loop.carried, values, strict=True)),
    ]
