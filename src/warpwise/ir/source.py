"""Where a kernel stands in its file: what a reader knows and a writer needs in order to put another in its place."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

ByteRange = tuple[int, int]


@dataclass(frozen=True, slots=True)
class Comment:
    line: int
    text: str  # with its `//` or `/* */`
    trailing: bool  # code stands before it on its line


@dataclass(frozen=True, slots=True)
class Parameter:
    """A declaration is `before + name + after`. One that has no name gets the one that the IR has for it."""

    before: str
    name: str
    after: str = ""


@dataclass(frozen=True, slots=True)
class LaunchText:
    """`name<<<configuration>>>(arguments)`."""

    name: ByteRange
    configuration: tuple[ByteRange, ...]
    arguments: int  # just after the `(`


@dataclass(frozen=True, slots=True)
class Placement:
    """Offsets count bytes of the file as it is stored."""

    start: int  # of the definition, with any `extern "C"`, `static` or attribute
    name: int  # of the function's name
    body: ByteRange  # from `{` to just after `}`
    # Where each pointer parameter's declaration starts, and where its name does. Only those written as `T* name`.
    pointers: Mapping[str, ByteRange] = field(default_factory=dict)
    redeclared: bool = False  # a prototype or a function pointer has its type too, so parameter types must stay
    comments: tuple[Comment, ...] = ()  # those in the body
    # The macros and named constants whose values were read into the kernel, as C++ conditions that hold while
    # they are unchanged: `RADIUS == 32`.
    pinned: tuple[str, ...] = ()
    reserved: frozenset[str] = frozenset()  # macros and file-scope names, which a new variable must not take
    parameters: tuple[Parameter, ...] = ()  # without their default values
    prototype: ByteRange | None = None  # the first one, up to its `)`, if that stands earlier in this file
