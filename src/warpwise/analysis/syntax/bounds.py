"""The range of an index, and so how far a kernel reaches in a buffer."""

from __future__ import annotations

from collections.abc import Sequence

from warpwise.analysis.legality import Forbidden
from warpwise.analysis.polynomial import ZERO, Polynomial
from warpwise.analysis.syntax.accesses import Access
from warpwise.analysis.syntax.atoms import ONE, exactly
from warpwise.analysis.syntax.axes import Axis
from warpwise.analysis.syntax.limits import limits
from warpwise.analysis.syntax.program import Program
from warpwise.analysis.syntax.scope import Scope
from warpwise.source.build import binary, name, number
from warpwise.source.tree import NOTHING, Kind, Node, bare
from warpwise.source.types import is_unsigned

Range = tuple[Polynomial, Polynomial]  # with both its ends
_MOST_RANGES = 2


class UnknownExtent(Forbidden):
    def __init__(self, buffer: str) -> None:
        super().__init__("restrict", f"`{buffer}` may overlap another buffer, and how far it reaches cannot be told")


def slack(condition: Node, scope: Scope) -> Polynomial | None:
    """What is not negative if and only if a comparison of integers holds."""
    condition = bare(condition)
    if condition.kind is not Kind.BINARY or condition.text not in ("<", "<=", ">", ">="):
        return None
    if not all(map(scope.is_integer, condition.children)):
        return None
    low, high = map(scope.polynomial, condition.children[:: 1 if "<" in condition.text else -1])
    # Beside an unsigned number, a difference below zero is a large one.
    factors = (factor for side in (low, high) if scope.program.atoms.sources(side) for _, factor in side.terms)
    if min(factors, default=0) < 0 and any(is_unsigned(scope.type_of(side)) for side in condition.children):
        return None
    return high - low - (ZERO if "=" in condition.text else ONE)


class Ranges:
    def __init__(self, axes: Sequence[Axis], accesses: Sequence[Access], program: Program) -> None:
        self._axes, self._accesses, self._program, self._atoms = axes, accesses, program, program.atoms
        self.requires: list[Node] = []  # the ranges hold if these do

    def of_buffer(self, buffer: str) -> list[Range]:
        hull: list[Range] = []
        for access in (each for each in self._accesses if each.buffer in (buffer, "")):
            found = None if access.index is None else self.of(access.index, access.scope)
            if not found or buffer not in self._program.parameters:
                raise UnknownExtent(buffer)
            merged = ((at, _merged(found, other)) for at, other in enumerate(hull))
            at, whole = next(((at, whole) for at, whole in merged if whole), (len(hull), found))
            hull[at : at + 1] = [whole]
        if len(hull) > _MOST_RANGES:
            raise UnknownExtent(buffer)
        return hull

    def addresses(self, buffer: str, found: Range) -> tuple[Node, Node]:
        """Of its start and its end."""
        low, high = (
            binary("+", name(buffer), self._atoms.expression(end, "long long")) if end.terms else name(buffer)
            for end in (found[0], found[1] + ONE)
        )
        return low, high

    def of(self, index: Polynomial, scope: Scope) -> Range | None:
        low = high = ZERO
        for monomial, factor in index.terms:
            varying = [unknown for unknown in monomial if self._atoms[unknown].sources]
            scale = Polynomial.of([(tuple(unknown for unknown in monomial if unknown not in varying), factor)])
            node = self._atoms[varying[0]].node if varying else NOTHING
            ends = (self._of_atom(node, scope) or self._of_data(node, scope)) if varying else (ONE, ONE)
            if not ends or len(varying) > 1:
                return None
            for unknown in scale.unknowns if varying else ():
                self._require_not_negative(unknown, scope)
            low, high = low + scale * ends[factor < 0], high + scale * ends[factor > 0]
        return low, high

    def _require_not_negative(self, unknown: int, scope: Scope) -> None:
        """Where an extent is not positive, there is no access to bound."""
        node, value = self._atoms[unknown].node, Polynomial.unknown(unknown)
        extents = [scope.polynomial(axis.extent) for axis in self._axes]
        extents += [scope.trips(found) for loop in scope.loops if (found := scope.counted(loop))]
        margins = ((value - extent).constant for extent in extents)
        if not is_unsigned(scope.type_of(node)) and not any(each is not None and each >= 0 for each in margins):
            self.requires.append(binary(">=", node, number(0)))

    def _of_atom(self, node: Node, scope: Scope) -> Range | None:
        if node.kind is Kind.NAME:
            return self._tightened(node.text, self._of_variable(node.text, scope), scope)
        if node.kind is not Kind.BINARY or node.text not in ("/", "%") or scope.sources(divisor := node.children[1]):
            return None
        whole = self.of(scope.polynomial(node.children[0]), scope)
        if not whole or whole[0].constant is None or whole[0].constant < 0:
            return None
        if (scope.polynomial(divisor).constant or 0) <= 0:
            self.requires.append(binary(">", divisor, number(0)))
        extent = scope.polynomial(divisor)
        if node.text == "%" or (extent := exactly(whole[1] + ONE, extent) or ZERO).terms:
            return ZERO, extent - ONE
        return ZERO, scope.polynomial(binary("/", self._atoms.expression(whole[1], "long long"), divisor))

    def _of_data(self, node: Node, scope: Scope) -> Range | None:
        low, high = limits(node, scope, self.requires)
        return None if low is None or high is None else (low, high)

    def _of_variable(self, variable: str, scope: Scope) -> Range | None:
        for axis in self._axes:
            if axis.name == variable:
                return ZERO, scope.polynomial(axis.end) - ONE
        for loop in filter(None, map(scope.counted, scope.loops)):
            if loop.counter == variable:
                if (scope.polynomial(loop.step).constant or 0) <= 0:
                    if scope.sources(loop.step):
                        return None
                    self.requires.append(binary(">", scope.inlined(loop.step), number(0)))
                start, stop = (self.of(scope.polynomial(end), scope) for end in (loop.start, loop.stop))
                end = stop[1] if stop else limits(scope.inlined(loop.stop), scope, self.requires)[1]
                return (start[0], end - ONE) if start and end is not None else None
        return None

    def _tightened(self, variable: str, found: Range | None, scope: Scope) -> Range | None:
        if not found:
            return None
        (low, high), own = found, scope.polynomial(name(variable))
        for spare in filter(None, (slack(guard, scope) for guard in scope.guards)):
            if ((own - spare - low).constant or 0) > 0:
                low = own - spare
            if ((high - own - spare).constant or 0) > 0:
                high = own + spare
        return low, high


def _merged(one: Range, other: Range) -> Range | None:
    lower, higher = (one[0] - other[0]).constant, (one[1] - other[1]).constant
    if lower is None or higher is None:
        return None
    return one[0] if lower < 0 else other[0], one[1] if higher > 0 else other[1]
