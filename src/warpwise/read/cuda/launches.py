"""What the file's own launches say about a kernel."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import combinations

from warpwise.ir.kernel import Dim3
from warpwise.ir.types import Scalar, Struct, Type, Vector
from warpwise.read.cuda.expressions import adjusted_type
from warpwise.read.cuda.host import Fields, Host
from warpwise.read.cuda.kernels import parameter_name
from warpwise.read.cuda.mentions import Mention, Mentions
from warpwise.read.cuda.syntax import CASTS, Kind, Node
from warpwise.read.cuda.types import POINTER, members, parameter_type
from warpwise.read.source import FoundLaunch

_QUERIES = ("cudaFunc", "cudaOccupancy")  # these take a kernel without launching it
_MOST_CALLERS_DEEP = 8


def find_launches(mentions: Mentions, kernel: Node) -> tuple[FoundLaunch, ...]:
    """Any mention that cannot be followed may be a launch, and so gives one of which nothing is known."""
    host, unit, found = Host(mentions, kernel), mentions.unit, []
    for mention in mentions.of_function(kernel):
        line = unit.main.line(mention.where.start) if mention.where.file == unit.file else 0
        if mention.call:
            found.append(_launch(host, kernel, mention.call, line))
        elif not _is_query(mention):
            found.append(FoundLaunch(line))
    return tuple(found)


def _is_query(mention: Mention) -> bool:
    for token in reversed(mention.before):
        if token.text in (";", "{", "}") or token.text.startswith(_QUERIES):
            return token.text.startswith(_QUERIES)
    return False


def _launch(host: Host, kernel: Node, call: Node, line: int) -> FoundLaunch:
    configuration = call.operands[1].bare.arguments if len(call.operands) > 1 else []
    if len(configuration) != 4 or len(call.arguments) != len(kernel.arguments):
        return FoundLaunch(line)
    grid, block, shared, _ = configuration
    scalars: dict[str, int | float] = {}
    pointers: list[tuple[str, Node]] = []
    for position, (parameter, argument) in enumerate(zip(kernel.arguments, call.arguments, strict=True)):
        name, type = parameter_name(parameter, position), parameter_type(parameter)
        if type == POINTER:
            pointers.append((name, argument))
        for fields in _scalar_fields(type, ()):
            if (value := host.number(argument, fields)) is not None:
                scalars[".".join(map(str, (name, *fields)))] = value.value
    shared_bytes = host.number(shared)
    return FoundLaunch(
        line,
        _shape(host, grid),
        _shape(host, block),
        scalars,
        None if shared_bytes is None else int(shared_bytes.value),
        tuple((a, b) for (a, first), (b, second) in combinations(pointers, 2) if _overlap(host, first, second)),
    )


def _scalar_fields(type: Type, fields: Fields) -> Iterator[Fields]:
    if isinstance(type, Scalar):
        yield fields
    elif isinstance(type, Struct | Vector):
        for key, inner in members(type):
            yield from _scalar_fields(inner, (*fields, key))


def _shape(host: Host, expression: Node) -> Dim3 | None:
    x, y, z = (int(size.value) if (size := host.number(expression, (axis,))) else 0 for axis in "xyz")
    return (x, y, z) if x and y and z else None


def _overlap(host: Host, first: Node, second: Node, depth: int = 0) -> bool:
    """Whether both pointers come from one variable, here or in some caller."""
    one, other = _origin(first), _origin(second)
    if not one or not other or one == other:
        return bool(one and other)
    are_parameters = all(len(origin) == 1 and origin[0].kind is Kind.PARAMETER for origin in (one, other))
    if not are_parameters or one[0].scopes != other[0].scopes or depth == _MOST_CALLERS_DEEP:
        return False
    passed = zip(host.arguments_for(one[0]), host.arguments_for(other[0]), strict=True)
    return any(a and b and _overlap(host, a, b, depth + 1) for a, b in passed)


def _origin(pointer: Node, seen: tuple[Node, ...] = ()) -> tuple[Node, ...]:
    """The variable, and the fields in it, that a pointer was derived from. Empty if there is none."""
    node = pointer.bare
    if node.kind in CASTS:
        return _origin(node.operands[-1], seen)
    if node.kind is Kind.UNARY and node.operator == "&" and node.operands[0].bare.kind is Kind.SUBSCRIPT:
        return _origin(node.operands[0].bare.operands[0], seen)
    if node.kind is Kind.BINARY and node.operator in ("+", "-"):
        return next((_origin(operand, seen) for operand in node.operands if adjusted_type(operand) == POINTER), ())
    if node.kind is Kind.MEMBER and node.referenced:
        owner = _origin(node.operands[0], seen) if node.operands else (node.referenced,)
        return (*owner, node.referenced) if owner else ()
    if node.kind is not Kind.NAME or (variable := node.referenced) is None or variable in seen:
        return ()
    copied = variable.initializer if variable.kind is Kind.VARIABLE else None
    return (copied and _origin(copied, (*seen, variable))) or (variable,)
