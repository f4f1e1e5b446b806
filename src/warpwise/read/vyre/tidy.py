"""Drops the carriers that nothing reads, and folds each value that is used once into its user."""

from __future__ import annotations

from collections import Counter

from warpwise.ir.exprs import Apply, Expr, Var, substitute, variables
from warpwise.ir.liveness import Liveness
from warpwise.ir.ops import Let, Opaque, Region
from warpwise.ir.walk import map_operands, map_regions, uses

# Much of the compiler recurses over expressions, so a long chain is cut into pieces.
_DEEPEST_EXPRESSION = 12


def tidy(body: Region, pinned: set[Var], joining: set[Var]) -> Region:
    """`pinned` values stay `Let`s. `joining` ones are conversions that go if their carrier does."""
    body = Liveness(body, lambda op: not (isinstance(op, Opaque) and joining.intersection(op.results))).swept()
    return _folded(body, {var for var, count in Counter(uses(body)).items() if count == 1} - pinned)


def _depth(expr: Expr) -> int:
    return 1 + max(map(_depth, expr.operands)) if isinstance(expr, Apply) else 0


def _folded(region: Region, used_once: set[Var]) -> Region:
    """A value that only a nested region uses stays a `Let`, since folding could move its work into a loop."""
    waiting: dict[Expr, Expr] = {}
    folded: set[Var] = set()

    def fold(expr: Expr) -> Expr:
        found = [var for var in variables(expr) if var in waiting]
        folded.update(found)
        return substitute(expr, waiting) if found else expr

    ops = []
    for original in region.ops:
        ops.append(op := map_regions(map_operands(original, fold), lambda inner: _folded(inner, used_once)))
        if isinstance(op, Let) and op.result in used_once and _depth(op.value) < _DEEPEST_EXPRESSION:
            waiting[op.result] = op.value
    values = tuple(map(fold, region.values))
    return Region(tuple(op for op in ops if not (isinstance(op, Let) and op.result in folded)), values, region.exit)
