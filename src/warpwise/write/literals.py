"""Types and numbers, as they are spelled."""

from __future__ import annotations

import math

import numpy as np

from warpwise.errors import Unsupported
from warpwise.ir.arithmetic import DTYPES
from warpwise.ir.exprs import Const
from warpwise.ir.types import BOOL, F32, I32, Array, Foreign, Scalar, Struct, Type, Vector
from warpwise.write.dialect import Dialect
from warpwise.write.names import Symbols


def type_name(type: Type, dialect: Dialect, symbols: Symbols) -> str:
    """Of an array, that of its innermost elements."""
    match type:
        case Scalar():
            return dialect.scalars[type]
        case Vector(element, count) if element in dialect.vector_stems and 2 <= count <= 4:
            return f"{dialect.vector_stems[element]}{count}"
        case Array():
            return type_name(type.element, dialect, symbols)
        case Struct():
            return symbols.structs[type]
    name = type.name if isinstance(type, Foreign) else f"{type.element}x{type.count}"
    raise Unsupported(f"the type `{name}` cannot be written as {dialect.name}")


def dimensions(type: Type) -> str:
    return f"[{type.count}]{dimensions(type.element)}" if isinstance(type, Array) else ""


def literal(const: Const, dialect: Dialect) -> str:
    """The shortest text that gives the same bits. A type narrower than `int` has no literals, and gets an `int`."""
    value, type = const.value, const.type
    if type is BOOL:
        return "true" if value else "false"
    suffix = dialect.suffixes.get(type, "")
    if type.is_float:
        if not math.isfinite(value):
            return "NAN" if math.isnan(value) else "INFINITY" if value > 0 else "-INFINITY"
        return f"{np.float32(value)!s}{suffix}" if type is F32 else repr(float(value))
    value = int(value)
    if type.size >= 4 and value == type.limits[0] < 0:
        return f"({value + 1}{suffix} - 1)"  # its magnitude alone would have a wider type
    is_mask = value >= 0xFFFF and value & (value + 1) == 0
    return f"{value:#x}{suffix}" if is_mask or value > I32.limits[1] else f"{value}{suffix}"


def initializer(type: Type, contents: bytes, dialect: Dialect) -> str:
    match type:
        case Scalar():
            return literal(Const(np.frombuffer(contents, DTYPES[type], 1)[0].item(), type), dialect)
        case Struct():
            parts = [(field.type, field.offset) for field in type.fields]
        case Vector() | Array():
            parts = [(type.element, at * type.element.size) for at in range(type.count)]
        case _:
            raise Unsupported(f"the type `{type.name}` cannot be written as {dialect.name}")
    return "{" + ", ".join(initializer(part, contents[at : at + part.size], dialect) for part, at in parts) + "}"
