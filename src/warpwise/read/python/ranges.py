"""Bounds on integers, from their arithmetic and from the conditions that hold where they are used."""

from __future__ import annotations

from warpwise.analysis.polynomial import Polynomial
from warpwise.hardware.gpus import MAX_BLOCK, MAX_GRID
from warpwise.ir import build
from warpwise.ir.exprs import Apply, Builtin, Call, Const, Coordinate, Expr, Var
from warpwise.ir.operators import NEGATED, Operator
from warpwise.ir.types import I32, I64
from warpwise.read.python import helpers

Facts = tuple[Polynomial, ...]  # none of them is negative
Range = tuple[int, int]

# Hashes overflow on purpose, and their large factors tell them from indices.
_LARGEST_FACTOR, _MOST_TERMS = 1 << 30, 32
_ONE = Polynomial.number(1)


class Ranges:
    def __init__(self) -> None:
        self.lowest: dict[Var, int] = {}
        self.growing: set[Var] = set()  # those that a loop may have multiplied any number of times
        self._atoms: list[Expr] = []
        self._forms: dict[Expr, Polynomial] = {}
        self._conditions: dict[Expr, Expr] = {}
        self._cache: dict[tuple[int, Facts], Range] = {}

    def define(self, var: Var, value: Expr, facts: Facts) -> None:
        if build.scalar_type(var).is_integer:
            self._forms[var] = self.form(value, facts)
        else:
            self._conditions[var] = value

    def atom(self, unknown: int) -> Expr:
        return self._atoms[unknown]

    def form(self, expr: Expr, facts: Facts) -> Polynomial:
        if isinstance(expr, Const):
            return Polynomial.number(int(expr.value))
        if isinstance(expr, Apply) and (exact := self._arithmetic(expr, facts)) is not None:
            return exact
        if expr not in self._forms:
            self._forms[expr] = Polynomial.unknown(len(self._atoms))
            self._atoms.append(expr)
        return self._forms[expr]

    def low(self, expr: Expr, facts: Facts) -> int:
        return self._range(self.form(expr, facts), facts)[0]

    def given(self, condition: Expr, holds: bool, facts: Facts) -> Facts:
        """The facts where the condition has that outcome."""
        match self._conditions.get(condition, condition):
            case Var() as other if other is not condition:
                return self.given(other, holds, facts)
            case Apply(Operator.NOT, (inner,)):
                return self.given(inner, not holds, facts)
            case Apply(Operator.AND | Operator.OR as operator, (left, right)) if holds == (operator is Operator.AND):
                return self.given(right, holds, self.given(left, holds, facts))
            case Apply(_, (left, right)) as test if build.scalar_type(left).is_integer:
                comparison = test.operator if holds else NEGATED.get(test.operator)
                excess = self.form(left, facts) - self.form(right, facts)
                margins: dict[Operator | None, Facts] = {
                    Operator.GE: (excess,),
                    Operator.GT: (excess - _ONE,),
                    Operator.LE: (excess * -1,),
                    Operator.LT: (excess * -1 - _ONE,),
                    Operator.EQ: (excess, excess * -1),
                    Operator.NE: (excess - _ONE,) if self._range(excess, facts)[0] == 0 else (),
                }
                return facts + margins.get(comparison, ())
        return facts

    def _arithmetic(self, expr: Apply, facts: Facts) -> Polynomial | None:
        """None for what is no polynomial, or may wrap."""
        type, operand = build.scalar_type(expr), expr.operands[0]
        if expr.operator is Operator.CAST and type.is_integer and build.scalar_type(operand).is_integer:
            form = self.form(operand, facts)
            low, high = self._range(form, facts)
            widens = type is I64 and operand.type is I32
            return form if widens or type.limits[0] <= low <= high <= type.limits[1] else None
        if type is not I64:
            return None
        match expr.operator, expr.operands:
            case Operator.ADD, (left, right):
                return self.form(left, facts) + self.form(right, facts)
            case Operator.SUB, (left, right):
                return self.form(left, facts) - self.form(right, facts)
            case Operator.NEG, _:
                return self.form(operand, facts) * -1
            case Operator.MUL, (left, right):
                return self._product(self.form(left, facts) * self.form(right, facts), facts)
            case Operator.SHL, (left, Const(int(count))) if 0 <= count < 63:
                return self._product(self.form(left, facts) * (1 << count), facts)
        return None

    def _product(self, form: Polynomial, facts: Facts) -> Polynomial | None:
        capped = {monomial[0] for fact in facts for monomial, factor in fact.terms if len(monomial) == 1 and factor < 0}
        modest = len(form.terms) <= _MOST_TERMS and all(abs(factor) < _LARGEST_FACTOR for _, factor in form.terms)
        return form if modest and self.growing.isdisjoint(map(self.atom, form.unknowns - capped)) else None

    def _range(self, form: Polynomial, facts: Facts) -> Range:
        related = [fact for fact in facts if not fact.unknowns.isdisjoint(form.unknowns)]
        lows = [self._interval(rest, facts)[0] for rest in (form, *(form - fact for fact in related))]
        return max(lows), self._interval(form, facts)[1]

    def _interval(self, form: Polynomial, facts: Facts) -> Range:
        low = high = 0
        for monomial, factor in form.terms:
            ends = (factor, factor)
            for unknown in monomial:
                products = [end * limit for end in ends for limit in self._bounds(unknown, facts)]
                ends = (min(products), max(products))
            low, high = low + ends[0], high + ends[1]
        return low, high

    def _bounds(self, unknown: int, facts: Facts) -> Range:
        if (unknown, facts) not in self._cache:
            # What the type allows serves any question that leads back here.
            self._cache[unknown, facts] = build.scalar_type(self.atom(unknown)).limits
            low, high = self._cache[unknown, facts] = self._own_bounds(self.atom(unknown), facts)
            for fact in facts:
                if (slope := fact.coefficient(unknown)) and (factor := slope.constant):
                    room = self._interval(fact - Polynomial.unknown(unknown) * factor, ())[1] // abs(factor)
                    low, high = (max(low, -room), high) if factor > 0 else (low, min(high, room))
            self._cache[unknown, facts] = low, high
        return self._cache[unknown, facts]

    def _own_bounds(self, atom: Expr, facts: Facts) -> Range:
        least, most = build.scalar_type(atom).limits

        def of(expr: Expr, known: Facts = facts) -> Range:
            return self._range(self.form(expr, known), known)

        match atom:
            case Var():
                return self.lowest.get(atom, least), most
            case Builtin(coordinate, axis):
                limit = (MAX_BLOCK if coordinate in (Coordinate.THREAD, Coordinate.BLOCK_DIM) else MAX_GRID)[axis]
                return (0, limit - 1) if coordinate in (Coordinate.THREAD, Coordinate.BLOCK) else (1, limit)
            case Apply(Operator.MIN | Operator.MAX as operator, (left, right)):
                pick = min if operator is Operator.MIN else max
                return pick(of(left)[0], of(right)[0]), pick(of(left)[1], of(right)[1])
            case Apply(Operator.SELECT, (test, left, right)):
                either = of(left, self.given(test, True, facts)), of(right, self.given(test, False, facts))
                return min(low for low, _ in either), max(high for _, high in either)
            case Apply(Operator.BIT_AND, sides) if highs := [of(side)[1] for side in sides if of(side)[0] >= 0]:
                return 0, min(*highs, most)
            case Apply(Operator.BIT_OR | Operator.BIT_XOR | Operator.DIV | Operator.MOD | Operator.SHR, sides):
                return (0 if all(of(side)[0] >= 0 for side in sides) else least), most
            case Apply(Operator.ABS | Operator.POPCOUNT):
                return 0, most
            case Call(function, (_, divisor)) if function == helpers.floor_mod(I64) and of(divisor)[0] >= 0:
                return 0, most
        return least, most
