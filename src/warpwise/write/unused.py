"""Drops the values that nothing needs, of which a compiler would warn."""

from __future__ import annotations

from warpwise.ir.exprs import Var
from warpwise.ir.kernel import KernelDescriptor
from warpwise.ir.liveness import Liveness
from warpwise.ir.ops import If, Let, Load, Op, Region


def without_unused(kernel: KernelDescriptor) -> tuple[Region, set[Var]]:
    """The body, and the variables that it still uses."""

    def must_stay(op: Op) -> bool:
        return kernel.binding(op.address.slot).volatile if isinstance(op, Load) else not isinstance(op, Let | If)

    liveness = Liveness(kernel.body, must_stay)
    return liveness.swept(), liveness.variables
