"""The types of values and of buffer elements. Values are scalars or vectors; the rest lives only in memory."""

from __future__ import annotations

from dataclasses import dataclass
from enum import Enum

LANE_NAMES = ("x", "y", "z", "w")


class Scalar(Enum):
    BOOL = "bool"
    I8 = "i8"
    U8 = "u8"
    I16 = "i16"
    U16 = "u16"
    I32 = "i32"
    U32 = "u32"
    I64 = "i64"
    U64 = "u64"
    F32 = "f32"
    F64 = "f64"

    def __init__(self, spelling: str) -> None:
        self.size = self.align = 1 if spelling == "bool" else int(spelling[1:]) // 8
        self.is_float = spelling[0] == "f"
        self.is_signed = spelling[0] == "i"
        self.is_integer = spelling[0] in "iu"

    __hash__ = object.__hash__  # Enum's own is written in Python, and types are hashed with every expression

    def __str__(self) -> str:
        return str(self.value)

    @property
    def limits(self) -> tuple[int, int]:
        """The least and the greatest value of an integer or boolean type."""
        bits = 1 if self is Scalar.BOOL else 8 * self.size
        return (-(1 << bits - 1), (1 << bits - 1) - 1) if self.is_signed else (0, (1 << bits) - 1)


BOOL, I8, U8, I16, U16, I32, U32, I64, U64, F32, F64 = Scalar


@dataclass(frozen=True, slots=True)
class Vector:
    """`float4` and its kin. One load or store moves a whole vector only if `align == size`."""

    element: Scalar
    count: int

    @property
    def size(self) -> int:
        return self.element.size * self.count

    @property
    def align(self) -> int:
        return min(self.size, 16) if self.count in (2, 4) else self.element.size


@dataclass(frozen=True, slots=True)
class Array:
    element: Type
    count: int

    @property
    def size(self) -> int:
        return self.element.size * self.count

    @property
    def align(self) -> int:
        return self.element.align


@dataclass(frozen=True, slots=True)
class Field:
    name: str
    type: Type
    offset: int


@dataclass(frozen=True, slots=True)
class Struct:
    name: str
    fields: tuple[Field, ...]
    size: int
    align: int

    def field(self, name: str) -> Field:
        return next(field for field in self.fields if field.name == name)


@dataclass(frozen=True, slots=True)
class Foreign:
    """A type that warpwise carries along but cannot compute with. Its size is 0 if unknown."""

    name: str
    size: int = 0
    align: int = 1


Type = Scalar | Vector | Array | Struct | Foreign


def innermost(type: Type) -> Type:
    """`float` for `float[32][33]`."""
    return innermost(type.element) if isinstance(type, Array) else type


def texture_channel(texel: Type) -> Scalar | None:
    """None unless it is what a texture can hold: one, two or four numbers of up to 32 bits."""
    channel = texel.element if isinstance(texel, Vector) and texel.count in (2, 4) else texel
    return channel if isinstance(channel, Scalar) and channel is not BOOL and channel.size <= 4 else None


def array_of(element: Type, *shape: int) -> Type:
    for count in reversed(shape):
        element = Array(element, count)
    return element
