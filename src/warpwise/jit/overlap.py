"""Host arrays that overlap go to the device as one buffer, so that the kernel sees its own writes as it would there."""

from __future__ import annotations

import ctypes
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from warpwise.errors import WarpwiseError
from warpwise.ir import build
from warpwise.ir.exprs import Var
from warpwise.ir.kernel import KernelDescriptor, Origin, Visibility
from warpwise.ir.ops import Access, AsyncCopy, Op
from warpwise.ir.types import I64
from warpwise.ir.walk import expand
from warpwise.jit.arrays import reach

Groups = tuple[tuple[str, ...], ...]
# The exact test can take exponential time. Past this, arrays count as overlapping, which is always safe.
_MOST_WORK = 1000


def overlapping(arrays: Mapping[str, Any], pairs: Iterable[tuple[str, str]]) -> Groups:
    groups: list[set[str]] = []
    for pair in pairs:
        if _share(arrays[pair[0]], arrays[pair[1]]):
            touching = [group for group in groups if group.intersection(pair)]
            groups = [*(group for group in groups if group not in touching), set(pair).union(*touching)]
    return tuple(tuple(sorted(group)) for group in groups) if groups else ()


def _share(first: NDArray[Any], second: NDArray[Any]) -> bool:
    try:
        return bool(np.shares_memory(first, second, max_work=_MOST_WORK))  # type: ignore[arg-type]
    except np.exceptions.TooHardError:
        return True


def joined_kernel(kernel: KernelDescriptor, groups: Groups) -> KernelDescriptor:
    """Each group is one buffer, under its first name. A new scalar says where each of its arrays starts."""
    passed = {binding.name: binding for binding in kernel.bindings if binding.origin is Origin.PARAMETER}
    homes = {passed[name].slot: (passed[group[0]], Var(I64, _start(name))) for group in groups for name in group}
    for slot, (home, _) in homes.items():
        if (own := kernel.binding(slot)).element_type != home.element_type:
            raise WarpwiseError(f"`{home.name}` and `{own.name}` overlap on the host, and their types differ")

    def moved(op: Op) -> list[Op]:
        if isinstance(op, AsyncCopy) and op.source in homes:
            raise WarpwiseError(f"line {op.span.line} copies from an array that overlaps another on the host")
        if not isinstance(op, Access) or op.address.slot not in homes:
            return [op]
        home, start = homes[op.address.slot]
        index = build.add(build.cast(op.address.index, I64), start)
        return [replace(op, address=replace(op.address, slot=home.slot, index=index))]

    bindings = (
        replace(binding, restrict=False, visibility=Visibility.READ_WRITE) if binding.slot in homes else binding
        for binding in kernel.bindings
        if binding.slot not in homes or homes[binding.slot][0] is binding
    )
    scalars = (*kernel.scalars, *(start for _, start in homes.values()))
    return replace(kernel, bindings=tuple(bindings), scalars=scalars, body=expand(kernel.body, moved))


def joined_arguments(arrays: Mapping[str, Any], group: Sequence[str], element_size: int) -> dict[str, Any]:
    """What `joined_kernel` takes for one group. The buffer is a view, which is valid while the arrays live."""
    starts = {name: arrays[name].ctypes.data for name in group}
    ends = (start + reach((a := arrays[name]).shape, a.strides, a.itemsize) for name, start in starts.items())
    first, last = min(starts.values()), max(ends)
    if skewed := [name for name, start in starts.items() if (start - first) % element_size]:
        raise WarpwiseError(f"`{skewed[0]}` overlaps another array on the host by part of an element")
    whole = np.frombuffer((ctypes.c_char * (last - first)).from_address(first), np.uint8)
    return {group[0]: whole} | {_start(name): (start - first) // element_size for name, start in starts.items()}


def _start(name: str) -> str:
    return f"{name}.start"
