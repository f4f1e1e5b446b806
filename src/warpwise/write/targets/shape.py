"""Fixes what a target wants to know before the launch: the block's shape, and the size of shared memory."""

from __future__ import annotations

from dataclasses import replace

from warpwise.errors import Unsupported
from warpwise.ir import build
from warpwise.ir.effects import escapes
from warpwise.ir.exprs import BLOCK_DIMS, Apply, Const, nodes
from warpwise.ir.interface import on_host
from warpwise.ir.kernel import Dim3, KernelDescriptor, MemoryClass
from warpwise.ir.launch import Launch
from warpwise.ir.ops import If, Op
from warpwise.ir.walk import replace_uses


def with_block(kernel: KernelDescriptor, block: Dim3 | None) -> KernelDescriptor:
    """Without its guard against other shapes, and with numbers in the place of `blockDim`."""
    if (block := block or kernel.workgroup_size) is None:
        return kernel
    if kernel.workgroup_size not in (None, block):
        raise Unsupported(f"`{kernel.name}` fixes its block at {kernel.workgroup_size}; got {block}")
    body = replace(kernel.body, ops=tuple(op for op in kernel.body.ops if not _guards_other_shapes(op, block)))
    return replace(kernel, body=replace_uses(body, build.block_sizes(block)), workgroup_size=block)


def _guards_other_shapes(op: Op, block: Dim3) -> bool:
    if not isinstance(op, If) or op.results or op.otherwise.ops or escapes(op.otherwise):
        return False
    is_known = all(isinstance(node, Apply | Const) or node in BLOCK_DIMS for node in nodes(op.condition))
    return is_known and not on_host(op.condition, Launch((1, 1, 1), block))


def with_shared_size(kernel: KernelDescriptor, size: int | None, used: set[int]) -> KernelDescriptor:
    shared = (each for each in kernel.bindings if each.memory_class is MemoryClass.SHARED and each.slot in used)
    for at, binding in enumerate(each for each in shared if each.element_count is None):
        if at:
            raise Unsupported(f"`{binding.name}` overlaps another shared array that is sized at run time")
        if size is None:
            raise Unsupported(f"the size of the shared array `{binding.name}` is not known")
        kernel = kernel.with_binding(replace(binding, element_count=size // binding.element_type.size))
    return kernel


def shared_bytes(kernel: KernelDescriptor, used: set[int], granule: int = 1) -> int:
    shared = (each for each in kernel.bindings if each.memory_class is MemoryClass.SHARED and each.slot in used)
    return sum(-(-(each.size or 0) // granule) * granule for each in shared)
