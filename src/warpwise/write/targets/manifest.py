"""All that a host must know to launch a written kernel. Its JSON is public: a key may be added, and none may go."""

from __future__ import annotations

from typing import Literal

import msgspec

from warpwise.ir.kernel import Dim3
from warpwise.ir.types import Scalar

Kind = Literal["buffer", "constant", "texture", "status"]
# What a kernel leaves in its `status` buffer: one u32, which the host clears first.
TRAPPED, LOOPS_CUT = 1, 2


class _Record(msgspec.Struct, frozen=True, omit_defaults=True):
    pass


class Binding(_Record, frozen=True):
    name: str  # the launch's name for it
    identifier: str  # the source's
    kind: Kind
    binding: int  # WGSL's, in group 0; elsewhere its place among the parameters, or -1 for a `__constant__` table
    element_size: int
    count: int | None = None
    written: bool = False
    channel: Scalar | None = None  # of a texture's texels
    initial: bytes | None = None  # what it holds if the launch does not give it; zeros follow


class Number(_Record, frozen=True):
    name: str
    type: Scalar
    binding: int  # WGSL's, of the uniform buffer that holds all numbers; elsewhere its place among the parameters
    offset: int  # in that uniform buffer
    length_of: str | None = None  # the host gives it this buffer's size, in elements of `element_size` bytes
    element_size: int | None = None


class Formula(_Record, frozen=True):
    """`op` is an operator, or `const` with a value, `scalar` with a name, or `gridDim` or `blockDim` with an axis."""

    op: str
    type: Scalar
    value: int | float | str | None = None
    operands: tuple[Formula, ...] = ()


class Part(_Record, frozen=True):
    name: str
    offset: int
    size: int


class SplitBuffer(_Record, frozen=True):
    """Element `i` of a part is the `size` bytes at `offset` in element `i` of the source."""

    source: str
    element_size: int
    parts: tuple[Part, ...]
    elements: Formula | None = None  # None: all


class HostPlan(_Record, frozen=True):
    """`Interface`, by names. Formulas use the original's launch."""

    requires: tuple[Formula, ...] = ()
    aligned: tuple[tuple[str, int], ...] = ()
    splits: tuple[SplitBuffer, ...] = ()
    grid: tuple[Formula, Formula, Formula] | None = None
    block: Dim3 | None = None
    scalars: tuple[tuple[str, Formula], ...] = ()


class Manifest(_Record, frozen=True):
    version: int
    language: str
    entry: str
    block: Dim3 | None  # the only shape that it runs with, if there is one
    bindings: tuple[Binding, ...]
    scalars: tuple[Number, ...]
    shared_bytes: int
    dynamic_shared: int = 0  # the part of `shared_bytes` that a CUDA launch must ask for
    features: tuple[str, ...] = ()  # what the device must have beyond the language's core
    texture_width: int | None = None  # WGSL's textures hold their elements in rows of this many
    host: HostPlan = HostPlan()

    def to_json(self) -> bytes:
        return msgspec.json.format(msgspec.json.encode(self), indent=2) + b"\n"


class Written(_Record, frozen=True):
    source: str
    manifest: Manifest
