"""Integer comparisons, seen as one side bounding the other."""

from __future__ import annotations

from dataclasses import dataclass

from warpwise.analysis.forms import Forms
from warpwise.analysis.polynomial import Polynomial
from warpwise.ir.build import scalar_type
from warpwise.ir.exprs import Apply, Expr
from warpwise.ir.operators import Operator


@dataclass(frozen=True, slots=True)
class Bound:
    """`greater > lesser`, or `>=`."""

    greater: Expr
    lesser: Expr
    strict: bool

    def margin(self, forms: Forms) -> Polynomial:
        """Not negative exactly where the comparison holds."""
        return forms.of(self.greater) - forms.of(self.lesser) - Polynomial.number(self.strict)


def as_bound(condition: Expr) -> Bound | None:
    match condition:
        case Apply(Operator.GT | Operator.GE, (greater, lesser)) | Apply(Operator.LT | Operator.LE, (lesser, greater)):
            if scalar_type(greater).is_integer:
                return Bound(greater, lesser, condition.operator in (Operator.LT, Operator.GT))
    return None
