"""The type of an expression, as its author would spell it."""

from __future__ import annotations

import re
from collections.abc import Callable

from warpwise.analysis.syntax.calls import Effect, effect_of, expansion
from warpwise.analysis.syntax.program import BUILTINS
from warpwise.source.conditions import is_comparison
from warpwise.source.surroundings import Surroundings
from warpwise.source.tree import NOTHING, Kind, Node, bare
from warpwise.source.types import BUILT_IN, integer_bits, is_pointer, is_unsigned, plain, pointee

_INTEGER = re.compile(r"(0[xX][\da-fA-F]+|[1-9]\d*|0)([uUlL]*)")
_SPECIFIERS = re.compile(r"\b(__\w+__|inline|static|constexpr)\s")
_LIKE_ARGUMENTS = ("min", "max", "abs", "std::min", "std::max")


def integer_value(literal: str) -> int | None:
    return int(found[1], 0) if (found := _INTEGER.fullmatch(literal)) else None


def type_of(node: Node, declared: Callable[[str], str], around: Surroundings) -> str:
    """Empty if it cannot be told from the text."""

    def of(at: int) -> str:
        return type_of(node.children[at], declared, around)

    match node.kind:
        case Kind.NAME:
            return declared(node.text)
        case Kind.LITERAL:
            return _literal_type(node.text)
        case Kind.CAST:
            return node.type
        case Kind.MEMBER:
            return "unsigned int" if node.children[0].text in BUILTINS else ""
        case Kind.INDEX:
            return _pointed_to(of(0))
        case Kind.PREFIX if node.text in ("*", "&", "!"):
            return _pointed_to(of(0)) if node.text == "*" else "bool" if node.text == "!" else f"{of(0) or 'auto'}*"
        case Kind.PARENTHESES | Kind.PREFIX | Kind.POSTFIX | Kind.ASSIGN:
            return of(0)
        case Kind.CHOICE:
            return _common(of(1), of(2), around)
        case Kind.BINARY if is_comparison(node) or node.text in ("&&", "||"):
            return "bool"
        case Kind.BINARY:
            left, right = of(0), of(1)
            if is_pointer(left) and is_pointer(right):
                return "long long"
            return _common(left, "int" if node.text in ("<<", ">>") else right, around)
        case Kind.CALL if effect_of(node, around) in (Effect.LOAD, Effect.ATOMIC) and node.children:
            return _pointed_to(of(0))
        case Kind.CALL if node.text in _LIKE_ARGUMENTS and node.children:
            return _common(of(0), of(-1), around)
        case Kind.CALL if (element := _element_behind(node, around)).kind is Kind.INDEX:
            return _pointed_to(declared(element.children[0].text))
        case Kind.CALL:
            return node.text if node.text in BUILT_IN or node.text in around.types else _returned(node.text, around)
    return ""


def _element_behind(call: Node, around: Surroundings) -> Node:
    """As in `#define A(i, j) a[i + j * lda]`."""
    element = bare(expansion(call, around) or NOTHING) if around.only_definition(call.text) else NOTHING
    is_of_variable = element.kind is Kind.INDEX and element.children[0].kind is Kind.NAME
    return element if is_of_variable and element.children[0].text not in around.macros else NOTHING


def _literal_type(text: str) -> str:
    if integer := _INTEGER.fullmatch(text):
        suffix = integer[2].lower()
        value, may_be_unsigned = int(integer[1], 0), "u" in suffix or text[:2].lower() == "0x"
        is_long = "l" in suffix or value >= 2 ** (31 + may_be_unsigned)
        has_no_sign = "u" in suffix or value >= 2 ** (63 if is_long else 31)
        return ("unsigned " if has_no_sign else "") + ("long long" if is_long else "int")
    if text.startswith("sizeof"):
        return "size_t"
    return ("float" if text[-1] in "fF" else "double") if text[0] in ".0123456789" else ""


def _pointed_to(type: str) -> str:
    if not is_pointer(type):
        return ""
    inner = type[: type.rindex("*")]
    return inner if is_pointer(inner) else pointee(type)


def _common(left: str, right: str, around: Surroundings) -> str:
    if pointers := [type for type in (left, right) if is_pointer(type)]:
        return pointers[0]
    types = [plain(left), plain(right)]
    bits = [1 if type == "bool" else integer_bits(around.resolved(type)) for type in types]
    if not all(types):
        return ""
    if all(bits):
        unsigned = (is_unsigned(around.resolved(type)) for type in types)
        return "int" if max(bits) < 32 else max(zip(bits, unsigned, types, strict=True))[2]
    others = {type for type, size in zip(types, bits, strict=True) if not size}
    return others.pop() if len(others) == 1 else "double" if others == {"float", "double"} else ""


def _returned(called: str, around: Surroundings) -> str:
    functions = around.functions.get(called, ())
    types = {plain(_SPECIFIERS.sub(" ", f"{each.specifiers} ")) if not each.template else "" for each in functions}
    return types.pop() if len(types) == 1 and called not in around.macros else ""
