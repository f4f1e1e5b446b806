"""How a kernel is called."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from math import prod
from typing import Any

from numpy.typing import NDArray

from warpwise.ir.kernel import Dim3


@dataclass(frozen=True, slots=True, eq=False)
class Buffer:
    """What is known of a buffer argument: its size in bytes, and perhaps its contents, in any shape and dtype."""

    size: int
    contents: NDArray[Any] | None = None


@dataclass(frozen=True, slots=True)
class Launch:
    """A complete launch: every scalar parameter has a value. A buffer that is not listed has no known end."""

    grid: Dim3
    block: Dim3
    scalars: Mapping[str, int | float] = field(default_factory=dict)
    buffers: Mapping[str, Buffer] = field(default_factory=dict)
    dynamic_shared: int | None = None  # bytes; None if unknown

    @property
    def threads_per_block(self) -> int:
        return prod(self.block)

    @property
    def blocks(self) -> int:
        return prod(self.grid)
