"""How far a value from memory can go, by its type and by the masks, clamps and guards that it has passed."""

from __future__ import annotations

import re

from warpwise.analysis.polynomial import ZERO, Polynomial
from warpwise.analysis.syntax.atoms import ONE
from warpwise.analysis.syntax.scope import Role, Scope
from warpwise.source.build import binary, number
from warpwise.source.conditions import MIRRORED
from warpwise.source.tree import Kind, Node, bare
from warpwise.source.types import integer_bits, is_unsigned, plain

Ends = tuple[Polynomial | None, Polynomial | None]  # inclusive, and None where there is no limit
_OPEN: Ends = (None, None)
_NARROW_VECTOR = re.compile(r"(u?)(char|short)[1-4]")


def limits(node: Node, scope: Scope, requires: list[Node]) -> Ends:
    """They hold if the tests do that this adds to `requires`."""
    node, type = bare(node), _type(node, scope)
    if not scope.sources(node):
        return (scope.polynomial(node),) * 2 if scope.is_integer(node) else _OPEN
    if not (bits := integer_bits(type)):
        return _OPEN
    if bits < 32:  # whether a plain `char` has a sign is up to the host
        low, high = (0 if is_unsigned(type) else -(2 ** (bits - 1))), 2**bits - 1
        found: Ends = Polynomial.number(low), Polynomial.number(high)
    else:
        found = _worked_out(node, type, scope, requires)
        if is_unsigned(type) and not _is_natural(found):  # it may have wrapped round
            found = ZERO, None
    return _guarded(node, found, scope, requires) if scope.role(node.text) is Role.VALUE else found


def _type(node: Node, scope: Scope) -> str:
    node = bare(node)
    vector = node.text.startswith(".") and node.children and plain(scope.type_of(node.children[0]))
    if vector and (narrow := _NARROW_VECTOR.fullmatch(vector)):
        return f"{'unsigned' if narrow[1] else 'signed'} {narrow[2]}"
    if node.kind is Kind.BINARY and not scope.type_of(node):  # with a field of a vector among its operands
        types = [_type(each, scope) for each in node.children]
        return "int" if all(0 < integer_bits(each) < 32 or each == "int" for each in types) else ""
    return scope.program.around.resolved(plain(scope.type_of(node)))


def _is_natural(ends: Ends) -> bool:
    return ends[0] is not None and ends[0].constant is not None and ends[0].constant >= 0


def _worked_out(node: Node, type: str, scope: Scope, requires: list[Node]) -> Ends:
    variable, around = scope.variables.get(node.text), scope.program.around
    if node.kind is Kind.NAME and variable and variable.scope and variable.role is Role.VALUE:
        return _converted(variable.declaration.children[0], type, variable.scope, requires)
    if node.kind is Kind.CAST:
        return _converted(node.children[0], type, scope, requires)
    is_built_in = node.text not in around.macros and node.text not in around.functions
    if node.text not in ("&", "%", "/", ">>", "min", "max") or len(node.children) != 2 or not is_built_in:
        return _OPEN
    is_turned = node.text in ("&", "min", "max") and scope.sources(node.children[1])
    value, steady = node.children[:: -1 if is_turned else 1]
    if scope.sources(steady) or not scope.is_integer(steady):
        return _OPEN
    given, (low, high) = scope.polynomial(steady), _converted(value, type, scope, requires)
    if node.text in ("/", ">>"):
        most, size = 2 ** integer_bits(type) - 1 if high is None else high.constant, given.constant or 0
        if most is None or not _is_natural((low, high)) or not 0 < size < 2**31:
            return _OPEN
        return ZERO, Polynomial.number(most // size if node.text == "/" else most >> size)
    low, high = {
        "&": (ZERO, given),
        "%": (ZERO if _is_natural((low, high)) else ONE - given, given - ONE),
        "min": (low, given),
        "max": (given, high),
    }[node.text]
    for margin in (given, ZERO if low is None or high is None else high - low):
        if margin.constant is None or margin.constant < 0:
            requires.append(binary(">=", scope.program.atoms.expression(margin, "long long"), number(0)))
    return low, high


def _converted(value: Node, type: str, scope: Scope, requires: list[Node]) -> Ends:
    """Its limits as a number of a type that has at least 32 bits."""
    low, high = found = limits(value, scope, requires)
    own, most = _type(value, scope), high.constant if high is not None else None
    is_same = (integer_bits(own), is_unsigned(own)) == (integer_bits(type), is_unsigned(type))
    is_widened = integer_bits(own) < integer_bits(type) and (_is_natural(found) or not is_unsigned(type))
    if integer_bits(own) and (is_same or is_widened or (_is_natural(found) and most is not None and most < 2**31)):
        return low, high
    return ZERO if is_unsigned(type) else None, None


def _guarded(variable: Node, found: Ends, scope: Scope, requires: list[Node]) -> Ends:
    low, high = found
    for guard in (each for each in map(bare, scope.guards) if each.text in ("<", "<=", ">", ">=")):
        for sides, sign in ((guard.children, guard.text), (guard.children[::-1], MIRRORED[guard.text])):
            own, steady = map(bare, sides)
            if own.kind is not Kind.NAME or own.text != variable.text or scope.sources(steady):
                continue
            types = _type(own, scope), _type(steady, scope)
            # Beside an unsigned number, a negative one is large.
            if not integer_bits(types[1]) or (is_unsigned(types[1]) and not _is_natural(found)):
                continue
            if is_unsigned(types[0]):
                requires.append(binary(">=", scope.inlined(steady), number(0)))
            margin = ZERO if "=" in sign else ONE
            if "<" in sign:
                high = scope.polynomial(steady) - margin
            else:
                low = scope.polynomial(steady) + margin
    return low, high
