"""Polynomials with integer coefficients. Their unknowns are numbers, which `forms.py` gives a meaning."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

Monomial = tuple[int, ...]


@dataclass(frozen=True, slots=True)
class Polynomial:
    """Terms are sorted and none is zero, so equal polynomials compare equal."""

    terms: tuple[tuple[Monomial, int], ...] = ()

    @staticmethod
    def of(terms: Iterable[tuple[Monomial, int]]) -> Polynomial:
        total: dict[Monomial, int] = {}
        for monomial, coefficient in terms:
            total[monomial] = total.get(monomial, 0) + coefficient
        return Polynomial(tuple(sorted(term for term in total.items() if term[1])))

    @staticmethod
    def number(value: int) -> Polynomial:
        return Polynomial((((), value),) if value else ())

    @staticmethod
    def unknown(unknown: int) -> Polynomial:
        return Polynomial((((unknown,), 1),))

    def __add__(self, other: Polynomial) -> Polynomial:
        return Polynomial.of(self.terms + other.terms)

    def __sub__(self, other: Polynomial) -> Polynomial:
        return self + other * -1

    def __mul__(self, other: Polynomial | int) -> Polynomial:
        if isinstance(other, int):
            return Polynomial.of((monomial, coefficient * other) for monomial, coefficient in self.terms)
        return Polynomial.of((tuple(sorted(a + b)), x * y) for a, x in self.terms for b, y in other.terms)

    @property
    def offset(self) -> int:
        """The term with no unknown."""
        return self.terms[0][1] if self.terms and not self.terms[0][0] else 0

    @property
    def constant(self) -> int | None:
        """The value, if there is no unknown."""
        return None if self.terms and self.terms[-1][0] else self.offset

    @property
    def unknowns(self) -> set[int]:
        return {unknown for monomial, _ in self.terms for unknown in monomial}

    @property
    def degree(self) -> int:
        return max((len(monomial) for monomial, _ in self.terms), default=0)

    def coefficient(self, unknown: int) -> Polynomial | None:
        """What `unknown` is multiplied by; None if it is raised to a power."""
        if any(monomial.count(unknown) > 1 for monomial, _ in self.terms):
            return None
        holding = (term for term in self.terms if unknown in term[0])
        return Polynomial.of((tuple(u for u in monomial if u != unknown), factor) for monomial, factor in holding)

    def split(self, divisor: int) -> tuple[Polynomial, Polynomial]:
        """`(quotient, rest)` with `self == divisor * quotient + rest`; the quotient takes the terms that divide."""
        whole = Polynomial.of((m, factor // divisor) for m, factor in self.terms if factor % divisor == 0 or not m)
        return whole, self - whole * divisor


ZERO = Polynomial()
