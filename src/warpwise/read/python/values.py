"""What a Python expression stands for while a kernel is read."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace

from warpwise.ir import build
from warpwise.ir.exprs import Expr
from warpwise.ir.ops import Address
from warpwise.ir.types import Scalar, Struct
from warpwise.ir.walk import map_address


@dataclass(frozen=True, slots=True, eq=False)
class Static:
    """Something that exists only at compile time: a module, a function, a type, a string or None."""

    meaning: object


@dataclass(frozen=True, slots=True)
class Unreadable:
    """A variable that may exist as long as nothing reads it."""

    reason: str


@dataclass(frozen=True, slots=True)
class Axis:
    """One axis of a buffer, as a view sees it. Once it is `indexed`, `start` is the subscript."""

    start: Expr
    extent: Expr | None  # None for dynamic shared memory, whose size only the launch knows
    indexed: bool = False


@dataclass(frozen=True, slots=True)
class View:
    """An array, or a part of one."""

    slot: int
    element: Scalar | Struct
    axes: tuple[Axis, ...]
    strides: tuple[Expr, ...] | None = None  # in elements; None where the binding's type has the axes
    within: Address | None = None  # the field of a record that holds this array
    fields: tuple[str, ...] = ()  # as in `particles.x`: taken from each element

    @property
    def open_axes(self) -> list[Axis]:
        return [axis for axis in self.axes if not axis.indexed]


@dataclass(frozen=True, slots=True)
class Place:
    """An element in memory. As a value it is a record, which Numba passes by reference."""

    address: Address
    type: Scalar | Struct


Value = Expr | Static | Unreadable | View | Place | tuple["Value", ...]
NONE = Static(None)


def map_parts(value: Value, change: Callable[[Expr], Expr]) -> Value:
    """The parts of a value are what may differ at run time."""
    match value:
        case tuple():
            return tuple(map_parts(item, change) for item in value)
        case Place():
            return Place(map_address(value.address, change), value.type)
        case View():
            axes = (Axis(change(a.start), a.extent and change(a.extent), a.indexed) for a in value.axes)
            return replace(value, axes=tuple(axes), within=value.within and map_address(value.within, change))
        case Static() | Unreadable():
            return value
    return change(value)


def parts(value: Value) -> list[Expr]:
    found: list[Expr] = []

    def note(part: Expr) -> Expr:
        found.append(part)
        return part

    map_parts(value, note)
    return found


def with_parts(value: Value, new: Iterable[Expr]) -> Value:
    remaining = iter(new)
    return map_parts(value, lambda _: next(remaining))


def zeroed(value: Value) -> Value:
    return map_parts(value, lambda part: build.zero(part.type))


def are_alike(first: Value, second: Value) -> bool:
    """Whether they differ in their parts alone."""
    return map_parts(first, lambda _: build.FALSE) == map_parts(second, lambda _: build.FALSE)


def join(first: Value, second: Value, pick: Callable[[Expr, Expr], Expr]) -> Value:
    if (first is NONE) != (second is NONE):
        return Unreadable("is None on some paths, and optional values are not supported")
    if not are_alike(first, second):
        return Unreadable("is one of several arrays, or of several kinds of value, depending on the path taken")
    return with_parts(first, map(pick, parts(first), parts(second)))


def describe(value: Value) -> str:
    match value:
        case Static():
            return "None" if value.meaning is None else f"`{value.meaning}`"[:60]
        case View() | Place() | tuple():
            return {View: "an array", Place: "a record", tuple: "a tuple"}[type(value)]
        case Unreadable():
            return f"a value that {value.reason}"
    return f"a number of type {value.type}"
