"""The words of the text form: what its printer and its parser agree on, and how text falls into tokens."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Mapping
from dataclasses import MISSING, Field, fields
from enum import Enum
from typing import Any, NamedTuple, NoReturn, TypeVar

from warpwise.errors import WarpwiseError
from warpwise.ir import ops
from warpwise.ir.operators import Operator

T = TypeVar("T")

MAGIC, VERSION = "warpwise-ir", 1
PLAIN_NAME = r"[A-Za-z_][\w.]*"
INTEGER = r"-?\d{1,20}"
AXES = "xyz"

# Each infix operator's symbol, and how tightly it binds. The others are written as calls.
INFIX = {
    Operator.OR: ("||", 1),
    Operator.AND: ("&&", 2),
    Operator.EQ: ("==", 3),
    Operator.NE: ("!=", 3),
    Operator.LT: ("<", 3),
    Operator.LE: ("<=", 3),
    Operator.GT: (">", 3),
    Operator.GE: (">=", 3),
    Operator.ADD: ("+", 4),
    Operator.SUB: ("-", 4),
    Operator.MUL: ("*", 5),
    Operator.DIV: ("/", 5),
}

# The fields that have a syntax of their own, or that stand before the `=`.
KERNEL_SYNTAX = ("name", "bindings", "scalars", "body", "span")
BINDING_SYNTAX = ("name", "element_type", "element_count")
OP_SYNTAX = ("span", "result", "results", "counter", "carried", "body", "then", "otherwise")
SLOT_FIELDS = ("source", "destination")  # written as the buffer's name


def op_name(kind: type[ops.Op]) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])", "_", kind.__name__).lower()


OPS = {op_name(kind): kind for kind in vars(ops).values() if isinstance(kind, type) and ops.Op in kind.__mro__[1:]}


def plain_fields(kind: type, special: tuple[str, ...]) -> tuple[list[Field[Any]], list[Field[Any]]]:
    """The fields that must be given, which are written in order, and the others, which are written `name=value`."""
    plain = [field for field in fields(kind) if field.name not in special]
    return [field for field in plain if field.default is MISSING], [f for f in plain if f.default is not MISSING]


_STRING = r'"(?:[^"\\\n]|\\["\\/bfnrt]|\\u[0-9a-fA-F]{4})*"'
_TOKEN = re.compile(
    rf"""(?P<space>[^\S\n]+|//.*)
    |(?P<label>[%@$^](?:{PLAIN_NAME}|{_STRING}|\d+)(?:'\d+)?)
    |(?P<number>-?\d+(?:\.\d+)?(?:e[-+]?\d+)?|-?inf(?=:f)|nan(?=:f))
    |(?P<word>{MAGIC}|[A-Za-z_]\w*)
    |(?P<string>{_STRING})
    |(?P<symbol>[<>=!]=|&&|\|\||.|\n)""",
    re.VERBOSE,
)


class ParseError(WarpwiseError):
    def __init__(self, message: str, line: int) -> None:
        super().__init__(f"line {line}: {message}")
        self.line = line


class _Token(NamedTuple):
    kind: str | None
    text: str
    line: int


class Tokens:
    def __init__(self, text: str) -> None:
        self.tokens: list[_Token] = []
        self.position, line = 0, 1
        for match in _TOKEN.finditer(re.sub(r"\r\n?", "\n", text) + "\n"):
            blank_line = match[0] == "\n" and (not self.tokens or self.tokens[-1].text == "\n")
            if match.lastgroup != "space" and not blank_line:
                self.tokens.append(_Token(match.lastgroup, match[0], line))
            line += match[0] == "\n"
        self.tokens.append(_Token("end", "", self.tokens[-1].line if self.tokens else 1))

    def peek(self, ahead: int = 0) -> _Token:
        return self.tokens[min(self.position + ahead, len(self.tokens) - 1)]

    def take(self) -> str:
        self.position += 1
        return self.peek(-1).text

    def fail(self, message: str) -> NoReturn:
        """About the token that was just taken."""
        raise ParseError(message, self.peek(-1).line)

    def expected(self, what: str) -> NoReturn:
        found = self.peek()
        shown = {"\n": "the end of the line", "": "the end of the text"}.get(found.text, f"`{found.text}`")
        raise ParseError(f"expected {what}, but found {shown}", found.line)

    def accept(self, text: str) -> bool:
        found = self.peek().text == text
        self.position += found
        return found

    def expect(self, *texts: str) -> None:
        for text in texts:
            if not self.accept(text):
                self.expected("the end of the line" if text == "\n" else f"`{text}`")

    def choice(self, what: str, choices: Mapping[str, T]) -> T:
        return choices[self.take()] if self.peek().text in choices else self.expected(what)

    def member(self, what: str, kind: type[Enum]) -> Any:
        return self.choice(what, {member.value: member for member in kind})

    def integer(self) -> int:
        return int(self.take()) if re.fullmatch(INTEGER, self.peek().text) else self.expected("an integer")

    def name(self) -> str:
        return unquoted(self.take()) if self.peek().kind in ("word", "string") else self.expected("a name")

    def at_label(self, sigil: str) -> bool:
        return self.peek().kind == "label" and self.peek().text[0] == sigil

    def label(self, sigil: str) -> str:
        return self.take() if self.at_label(sigil) else self.expected(f"a name that starts with {sigil}")

    def separated(self, item: Callable[[], T]) -> tuple[T, ...]:
        items = [item()]
        while self.accept(","):
            items.append(item())
        return tuple(items)

    def parenthesized(self, item: Callable[[], T]) -> tuple[T, ...]:
        self.expect("(")
        items = () if self.peek().text == ")" else self.separated(item)
        self.expect(")")
        return items


def unquoted(name: str) -> str:
    return str(json.loads(name, strict=False)) if name.startswith('"') else name
