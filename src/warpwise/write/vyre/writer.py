"""From a kernel to a descriptor's text, stage by stage."""

from __future__ import annotations

import json
from dataclasses import replace
from typing import Any

import msgspec

from warpwise.errors import Unsupported
from warpwise.ir.build import block_sizes
from warpwise.ir.exprs import BLOCK_DIMS, Call, Expr, transform
from warpwise.ir.kernel import Dim3, KernelDescriptor
from warpwise.ir.walk import map_exprs
from warpwise.write.vyre.bindings import Bindings
from warpwise.write.vyre.body import BodyWriter
from warpwise.write.vyre.flatten import flatten
from warpwise.write.vyre.values import LanesNeeded

_ONE_A_LINE = ("slots", "ops", "child_bodies")


def write_vyre(kernel: KernelDescriptor) -> str:
    """Raises `Unsupported`, which names what the format cannot express."""
    if kernel.scalars:
        names = ", ".join(f"`{scalar.name}`" for scalar in kernel.scalars)
        raise Unsupported(f"a vyre descriptor has no scalar parameters, and {kernel.name} takes {names}")
    size = kernel.workgroup_size
    if size is None:
        raise Unsupported(f"a vyre descriptor has one workgroup size, and {kernel.name} does not fix it")
    for every_buffer in (False, True):
        flat = flatten(replace(kernel, body=map_exprs(kernel.body, lambda e: _plain(e, size))), size, every_buffer)
        bindings = Bindings(flat.bindings)
        try:
            body = BodyWriter(bindings, size).root(flat.body)
        except LanesNeeded:
            continue
        slots, dispatch = bindings.declared(), {"workgroup_size": size}
        descriptor = {"id": kernel.name, "bindings": {"slots": slots}, "dispatch": dispatch, "body": body}
        return _laid_out(msgspec.to_builtins(descriptor), "") + "\n"
    raise Unsupported("a vyre descriptor cannot pack or unpack the vectors of an opaque op")


def _plain(expr: Expr, size: Dim3) -> Expr:
    """Without calls, and with numbers for the block's size."""
    extents = block_sizes(size)

    def change(node: Expr) -> Expr:
        if isinstance(node, Call):
            return transform(node.inlined(), change)
        return extents[node] if node in BLOCK_DIMS else node

    return transform(expr, change)


def _laid_out(value: Any, indent: str, one_a_line: bool = False) -> str:
    """A line for each binding and each op, so that a line number or a diff points at one."""
    inner = indent + " "
    if one_a_line and isinstance(value, list) and value:
        return "[\n" + ",\n".join(inner + _laid_out(item, inner) for item in value) + f"\n{indent}]"
    if isinstance(value, dict) and not value.keys().isdisjoint((*_ONE_A_LINE, "body")):
        lines = (f'{inner}"{key}": {_laid_out(item, inner, key in _ONE_A_LINE)}' for key, item in value.items())
        return "{\n" + ",\n".join(lines) + f"\n{indent}}}"
    return json.dumps(value)
