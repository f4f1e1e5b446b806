"""The guard of a kernel that is right for one block shape only."""

from __future__ import annotations

from dataclasses import replace
from math import prod

from warpwise.ir import build
from warpwise.ir.exprs import BLOCK_DIMS, Expr
from warpwise.ir.kernel import Dim3, KernelDescriptor, Origin, is_local
from warpwise.ir.operators import Operator
from warpwise.ir.ops import Access, Exit, If, Op
from warpwise.ir.walk import clone, expand, replace_uses

# A block of up to this many threads can be launched whatever number of registers the compiler takes.
_ALWAYS_LAUNCHES = 256


def fall_back_on_other_shapes(kernel: KernelDescriptor, block: Dim3, original: KernelDescriptor) -> KernelDescriptor:
    """The original's own arrays are declared anew, because the rewrite may have changed their layout."""
    moved = {}
    for binding in original.bindings:
        if binding.origin is Origin.KERNEL and binding not in kernel.bindings:
            assert is_local(binding)
            moved[binding.slot] = max(kernel.free_slot(), original.free_slot())
            kernel = kernel.with_binding(replace(binding, slot=moved[binding.slot], name=f"plain_{binding.name}"))

    def redirected(op: Op) -> list[Op]:
        if isinstance(op, Access) and op.address.slot in moved:
            return [replace(op, address=replace(op.address, slot=moved[op.address.slot]))]
        return [op]

    otherwise = replace(expand(clone(original.body), redirected), exit=Exit.RETURN)
    body = with_shape(kernel, block).body
    return replace(kernel, body=replace(body, ops=(If(build.negate(has_shape(block)), otherwise), *body.ops)))


def has_shape(block: Dim3) -> Expr:
    return build.all_of(build.binary(Operator.EQ, dim, size) for dim, size in zip(BLOCK_DIMS, block, strict=True))


def with_shape(kernel: KernelDescriptor, block: Dim3) -> KernelDescriptor:
    """With numbers in the place of `blockDim`."""
    return replace(kernel, body=replace_uses(kernel.body, build.block_sizes(block)))


def with_launch_bounds(kernel: KernelDescriptor, block: Dim3) -> KernelDescriptor:
    threads = prod(block)
    return replace(kernel, max_threads=kernel.max_threads or (threads if threads > _ALWAYS_LAUNCHES else None))
