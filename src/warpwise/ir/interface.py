"""What the host must do for a kernel whose parameters or launch are no longer the original's.

Expressions here are worked out on the host. They use the original's scalars, and its `gridDim` and `blockDim`.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from warpwise.ir.arithmetic import Value, compute, value_of
from warpwise.ir.build import const, scalar_type
from warpwise.ir.exprs import Apply, Builtin, Const, Coordinate, Expr, Var
from warpwise.ir.kernel import BindingSlot, Dim3
from warpwise.ir.launch import Launch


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

    def relaunch(self, launch: Launch) -> Launch | None:
        """The new kernel's launch in place of the original's, or None where the original must run."""
        if not all(on_host(condition, launch) for condition in self.requires):
            return None
        x, y, z = (int(on_host(size, launch)) for size in self.grid) if self.grid else launch.grid
        scalars = {**launch.scalars, **{var.name or "": on_host(value, launch) for var, value in self.scalars}}
        return replace(launch, grid=(x, y, z), block=self.block or launch.block, scalars=scalars)


def on_host(expr: Expr, launch: Launch) -> int | float:
    def value(node: Expr) -> Value:
        match node:
            case Const():
                return value_of(node)
            case Apply():
                return compute(node.operator, list(map(value, node.operands)), node.type)
            case Var(_, str(name)):
                return value_of(const(launch.scalars[name], scalar_type(node)))
            case Builtin(Coordinate.GRID_DIM | Coordinate.BLOCK_DIM as which, axis):
                return np.uint32((launch.grid if which is Coordinate.GRID_DIM else launch.block)[axis])
        raise TypeError(f"the host does not know {node}")

    with np.errstate(all="ignore"):
        result: int | float = value(expr).item()
    return result
