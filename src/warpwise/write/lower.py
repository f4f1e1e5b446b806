"""Says in plainer ops what CUDA has no word for."""

from __future__ import annotations

from warpwise.ir.kernel import KernelDescriptor


def lower(kernel: KernelDescriptor) -> KernelDescriptor:
    return kernel
