"""Launches as the tokens show them. One unknown type, such as `std::vector`, takes a whole launch out of the tree.

To save the rest of such a launch, the file is parsed again with each operand in a statement of its own.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from warpwise.read.cuda.mentions import Mentions
from warpwise.read.cuda.syntax import Kind, Node
from warpwise.read.cuda.text import Lexeme, Text, Token, bracketed, nesting, split
from warpwise.read.cuda.unit import Unit

_OPERAND = "warpwise_operand"
_CONFIGURATION_TYPES = ("dim3", "dim3", "size_t", "auto")


@dataclass(frozen=True, slots=True)
class Site:
    """`kernel<<<configuration>>>(arguments)`. The offsets count bytes."""

    start: int  # with any `namespace::`
    name: int
    end: int
    configuration: list[list[Token]]
    arguments: list[list[Token]]


def launch_sites(text: Text) -> Iterator[Site]:
    code = text.code
    for at in (at for at in range(1, len(code)) if code[at].text == "<<<"):
        first = name = _before_template_arguments(code, at - 1)
        if (opening := _after_configuration(code, at)) is None or code[name].kind is not Lexeme.WORD:
            continue
        while first > 1 and code[first - 1].text == "::":
            first -= 2 if code[first - 2].kind is Lexeme.WORD and code[first - 2].text != "else" else 1
        inside = bracketed(code, opening)
        configuration, after = split(code[at + 1 : opening - 3], ","), opening + len(inside) + 2
        if after < len(code) and code[after].text == ";" and 2 <= len(configuration) <= len(_CONFIGURATION_TYPES):
            arguments = split(inside, ",") if inside else []
            yield Site(code[first].start, code[name].start, code[after].start, configuration, arguments)


def _before_template_arguments(code: list[Token], last: int) -> int:
    angles = brackets = 0
    for at in range(last, 0, -1):
        if not angles and code[at].text != ">":
            return at
        brackets += nesting(code[at])
        angles += 0 if brackets else (code[at].text == ">") - (code[at].text == "<")
    return last


def _after_configuration(code: list[Token], at: int) -> int | None:
    depth = 0
    for end in range(at, len(code)):
        if depth == 0 and [token.text for token in code[end : end + 4]] == [">", ">", ">", "("]:
            return end + 3
        depth += nesting(code[end])
        if depth < 0 or code[end].text == ";":
            break
    return None


class TakenApart:
    """The second parse."""

    def __init__(self, unit: Unit, sites: list[Site]) -> None:
        pieces, done = [], 0
        for site in sites:
            if not unit.main.between(site.start, site.end, Lexeme.DIRECTIVE):
                pieces += [unit.contents[done : site.start], _statements(unit.contents, site)]
                done = site.end
        self.mentions = Mentions(unit.with_contents(b"".join([*pieces, unit.contents[done:]])))
        self._operands = {
            node.name: node.initializer
            for declaration in self.mentions.unit.declarations
            if declaration.location.file == unit.file
            for node in declaration.walk()
            if node.kind is Kind.VARIABLE and node.name.startswith(_OPERAND) and not node.is_invalid
        }

    def operands(self, site: Site) -> list[Node | None]:
        """The configuration, then the arguments. None for each that clang cannot make out."""
        count = len(site.configuration) + len(site.arguments)
        return [self._operands.get(f"{_OPERAND}_{site.name}_{at}") for at in range(count)]


def _statements(contents: bytes, site: Site) -> bytes:
    typed = [*zip(_CONFIGURATION_TYPES, site.configuration, strict=False), *(("auto", each) for each in site.arguments)]
    statements = (
        f"{{ {type} {_OPERAND}_{site.name}_{at} = ".encode() + contents[tokens[0].start : tokens[-1].end] + b"; }"
        for at, (type, tokens) in enumerate(typed)
        if tokens
    )
    return b"do { " + b" ".join(statements) + b" } while (0)"
