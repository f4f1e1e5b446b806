"""What the host must do for a kernel whose parameters or launch are no longer the original's.

Expressions here are worked out on the host. They use the original's scalars, and its `gridDim` and `blockDim`.
"""

from __future__ import annotations

from dataclasses import dataclass

from warpwise.ir.exprs import Expr, Var
from warpwise.ir.kernel import BindingSlot, Dim3


@dataclass(frozen=True, slots=True)
class Moved:
    """The buffer's first `elements` are reached another way. It keeps its slot and its name."""

    slot: int
    elements: Expr  # an i64, not negative


@dataclass(frozen=True, slots=True)
class Component:
    """Element `i` of the binding in `slot` is what stands `offset` bytes into element `i` of the source."""

    slot: int
    offset: int


@dataclass(frozen=True, slots=True)
class Split:
    """The new kernel has the components in place of `source`. Those that it writes are merged back afterwards."""

    source: BindingSlot
    components: tuple[Component, ...]
    elements: Expr  # an i64, not negative


@dataclass(frozen=True, slots=True)
class Interface:
    # Where one of these fails, or a pointer is not aligned to that many bytes, the original runs instead.
    requires: tuple[Expr, ...] = ()
    aligned: tuple[tuple[int, int], ...] = ()  # slot, bytes

    constants: tuple[Moved, ...] = ()  # copied into a table in constant memory; `elements` is a constant
    textures: tuple[Moved, ...] = ()
    splits: tuple[Split, ...] = ()

    grid: tuple[Expr, Expr, Expr] | None = None  # u32s; where one is 0, nothing is launched
    block: Dim3 | None = None
    scalars: tuple[tuple[Var, Expr], ...] = ()  # parameters that the original does not have

    def __bool__(self) -> bool:
        return self != Interface()

    def then(self, later: Interface) -> Interface:
        return Interface(
            tuple(dict.fromkeys(self.requires + later.requires)),
            tuple(dict.fromkeys(self.aligned + later.aligned)),
            self.constants + later.constants,
            self.textures + later.textures,
            self.splits + later.splits,
            later.grid or self.grid,
            later.block or self.block,
            self.scalars + later.scalars,
        )
