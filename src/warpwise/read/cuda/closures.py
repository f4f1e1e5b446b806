"""Lambdas, and functions that are passed as values. Which one is called must be known while the kernel is read."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

from warpwise.errors import Unsupported
from warpwise.read.cuda import places
from warpwise.read.cuda.context import Context
from warpwise.read.cuda.syntax import Kind, Node
from warpwise.read.cuda.text import bracketed, split
from warpwise.read.cuda.types import is_array
from warpwise.read.cuda.values import Fixed, Place, Unusable

_ONLY_CALLED = "a function or a lambda is used other than by calling it, which is not supported"


@dataclass(frozen=True, slots=True)
class FunctionAddress(Unusable):
    function: Node


@dataclass(frozen=True, slots=True)
class Closure(Unusable):
    definition: Node
    places: Mapping[Node, Place]
    this: Place | None


def address_of(function: Node) -> FunctionAddress:
    return FunctionAddress(_ONLY_CALLED, function)


def closure(context: Context, node: Node) -> Closure:
    tokens = context.unit.code(node.extent)
    if not tokens or tokens[0].text != "[" or any(token.text == "mutable" for token in tokens):
        raise Unsupported("a lambda that is mutable, or that a macro spells, is not supported")
    captures = [[token.text for token in capture] for capture in split(bracketed(tokens, 0), ",")]
    if any(len(capture) > 1 and (len(capture) > 2 or capture[0] != "&") for capture in captures):
        raise Unsupported("a lambda with an initialiser among its captures is not supported")
    seen = dict(context.frame.places)
    for variable in dict.fromkeys(name.referenced for name in node.walk() if name.kind is Kind.NAME):
        if (
            variable in seen
            and variable
            and not variable.has_static_storage
            and not variable.has(Kind.SHARED_ATTRIBUTE)
        ):
            is_copied = [variable.name] in captures or (["="] in captures and ["&", variable.name] not in captures)
            if is_copied and is_array(variable.type):
                raise Unsupported("a lambda that copies an array is not supported")
            if is_copied:
                seen[variable] = Fixed(seen[variable].type, places.read(context, seen[variable], context.span(node)))
    return Closure(_ONLY_CALLED, node, seen, context.frame.this)
