"""Whether host code hands a kernel two pointers into one allocation."""

from __future__ import annotations

from warpwise.read.cuda.categories import adjusted_type
from warpwise.read.cuda.mentions import Mentions
from warpwise.read.cuda.syntax import CASTS, Kind, Node
from warpwise.read.cuda.types import POINTER

# A variable, then the fields and the elements in it.
Origin = tuple[Node | int | float, ...]
_MOST_CALLERS_DEEP = 8


def overlap(mentions: Mentions, first: Node | None, second: Node | None, depth: int = 0) -> bool:
    """Whether both pointers may come from one variable, here or in some caller."""
    if first is None or second is None:
        return False
    ones, others = _origins(mentions, first, ()), _origins(mentions, second, ())
    if ones & others:
        return True
    pairs = ((one, other) for one in _parameters(ones) for other in _parameters(others) if one.scopes == other.scopes)
    return depth < _MOST_CALLERS_DEEP and any(
        overlap(mentions, *passed, depth + 1)
        for one, other in pairs
        for passed in zip(mentions.arguments_for(one), mentions.arguments_for(other), strict=True)
    )


def _parameters(origins: set[Origin]) -> list[Node]:
    return [root for root, *rest in origins if not rest and isinstance(root, Node) and root.kind is Kind.PARAMETER]


def _origins(mentions: Mentions, pointer: Node, seen: tuple[Node, ...]) -> set[Origin]:
    node = pointer.bare
    if node.kind is Kind.NAME and (variable := node.referenced) and variable not in seen:
        sources = _sources(mentions, variable)
        return {(variable,)}.union(*(_origins(mentions, source, (*seen, variable)) for source in sources))
    if node.kind is Kind.MEMBER and (field := node.referenced):
        owners = _origins(mentions, node.operands[0], seen) if node.operands else {()}
        return {(*owner, field) for owner in owners}
    if node.kind is Kind.SUBSCRIPT and _is_literal(at := node.operands[1]):
        return {(*array, at.evaluate() or 0) for array in _origins(mentions, node.operands[0], seen)}
    return set().union(*(_origins(mentions, operand, seen) for operand in _pointer_operands(node)))


def _is_literal(node: Node) -> bool:
    return node.bare.kind is Kind.INTEGER


def _pointer_operands(node: Node) -> list[Node]:
    if node.kind in CASTS:
        return node.operands[-1:]
    if node.kind is Kind.CONDITIONAL:
        return node.operands[1:]
    if node.kind is Kind.UNARY and node.operator == "&" and node.operands[0].bare.kind is Kind.SUBSCRIPT:
        return node.operands[0].bare.operands[:1]
    if node.kind is Kind.BINARY and node.operator in ("+", "-"):
        return [operand for operand in node.operands if adjusted_type(operand) == POINTER]
    return []


def _sources(mentions: Mentions, variable: Node) -> list[Node]:
    """What it is set to, if it is set once. Buffers that take turns are set again and again, and do not overlap."""
    if variable.kind is not Kind.VARIABLE:
        return []
    initializer = variable.initializer
    sources = [initializer] if initializer and _is_derived(initializer) else []
    names = mentions.names_in(variable.scopes[-1]) if variable.is_local else []
    parents = [(name, next(mentions.ancestors(name))) for name in names if name.referenced is variable]
    if sources or any(parent.kind is Kind.UNARY and parent.operator == "&" for _, parent in parents):
        return sources
    assigned = [parent.operands[1] for name, parent in parents if parent.operator == "=" and parent.operands[0] is name]
    derived = [source for source in assigned if _is_derived(source)]
    return derived if len(derived) == 1 else []


def _is_derived(pointer: Node) -> bool:
    return any(node.kind in (Kind.NAME, Kind.MEMBER) for node in pointer.walk())
