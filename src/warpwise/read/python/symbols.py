"""What the names outside a kernel stand for. A file's are worked out from its text, a live function's looked up."""

from __future__ import annotations

import ast
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from warpwise.errors import Unsupported
from warpwise.ir.arithmetic import DTYPES
from warpwise.ir.ops import Span
from warpwise.ir.types import Scalar, Struct
from warpwise.read.python.arguments import ArgumentType, element_of

_ALIASES = {
    "numba.cuda.types": "numba",
    "numba.core.types": "numba",
    "numba.types": "numba",
    "warpwise.cuda": "numba.cuda",
    "warpwise.jit": "numba.cuda.jit",
}
_TYPE_NAMES = {dtype.name: dtype.name for dtype in DTYPES.values()} | {
    "bool_": "bool", "double": "float64", "intp": "int64", "uintp": "uint64", "intc": "int32", "uintc": "uint32",
    "int_": "int64", "uint": "uint64", "float16": "float16", "complex64": "complex64", "complex128": "complex128",
}  # fmt: skip
_SHORT_NAMES = {name: name for name in ("b1", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f4", "f8", "c8", "c16")}
TYPES = {f"numpy.{name}": dtype for name, dtype in (_TYPE_NAMES | {"single": "float32"}).items()} | {
    f"numba.{name}": dtype for name, dtype in (_TYPE_NAMES | _SHORT_NAMES | {"boolean": "bool"}).items()
}
NUMBERS: dict[str, float] = {
    f"{module}.{name}": getattr(np, name) for module in ("math", "numpy") for name in ("pi", "e", "inf", "nan")
}
NUMBERS["math.tau"] = 2 * np.pi


@dataclass(frozen=True, slots=True)
class Symbol:
    """Something from a library, known by its name alone, such as `numba.cuda.grid`."""

    path: str

    def __str__(self) -> str:
        return self.path.removeprefix("builtins.").removeprefix("numba.")


def symbol(path: str) -> Symbol | float:
    for alias, meant in _ALIASES.items():
        if f"{path}.".startswith(f"{alias}."):
            path = meant + path.removeprefix(alias)
    return NUMBERS.get(path, Symbol(path))


@dataclass(frozen=True, slots=True)
class Signature:
    parameters: tuple[ArgumentType, ...]
    result: ArgumentType | None = None


class Scope(Protocol):
    def lookup(self, name: str) -> object:
        """A number, string, tuple, array, dtype, `Symbol` or `Definition`; or it raises `Unsupported`."""


@dataclass(frozen=True, slots=True)
class Text:
    file: str
    lines: Mapping[int, str]

    def span(self, node: ast.expr | ast.stmt) -> Span:
        """Python counts columns in bytes. Of several lines, only the first is covered."""
        line = self.lines[node.lineno].rstrip().encode()
        end = node.end_col_offset if node.end_lineno == node.lineno else None
        before, covered = line[: node.col_offset].decode(), line[node.col_offset : end].decode()
        return Span(node.lineno, len(before) + 1, len(covered))


@dataclass(frozen=True, slots=True, eq=False)
class Definition:
    """A kernel or a device function."""

    node: ast.FunctionDef
    scope: Scope
    text: Text
    signatures: tuple[Signature, ...] = ()
    defaults: tuple[object, ...] | None = None  # a live function's; a file's are in its text

    def __str__(self) -> str:
        return self.node.name

    @property
    def parameters(self) -> list[str]:
        arguments = self.node.args
        if arguments.vararg or arguments.kwarg or arguments.kwonlyargs:
            raise Unsupported(f"`{self}` has `*` or `**` parameters, which are not supported", self.node.lineno)
        return [argument.arg for argument in (*arguments.posonlyargs, *arguments.args)]


def dtype_of(meaning: object) -> np.dtype[Any]:
    if isinstance(meaning, np.dtype):
        return meaning
    if isinstance(meaning, Symbol) and meaning.path in TYPES:
        return np.dtype(TYPES[meaning.path])
    raise Unsupported(f"`{meaning}` is not a type")


def element_named(meaning: object) -> Scalar | Struct:
    if isinstance(meaning, Scalar | Struct):
        return meaning
    return element_of(dtype_of(Symbol(f"numba.{meaning}") if isinstance(meaning, str) else meaning))
