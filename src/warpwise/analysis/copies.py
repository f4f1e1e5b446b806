"""Async copies as the loads and stores that they amount to, for those who count."""

from __future__ import annotations

from dataclasses import replace
from math import prod

from warpwise.ir import build
from warpwise.ir.exprs import Expr, Var
from warpwise.ir.kernel import Dim3, KernelDescriptor
from warpwise.ir.operators import Operator
from warpwise.ir.ops import Address, AsyncCopy, For, Load, Op, Region, Store
from warpwise.ir.types import I64
from warpwise.ir.walk import expand, walk


def with_copies_spelled_out(kernel: KernelDescriptor, block: Dim3) -> KernelDescriptor:
    """Good for costs only: a copy is taken to move whole elements of its source."""

    def spelled_out(op: Op) -> list[Op]:
        if not isinstance(op, AsyncCopy):
            return [op]
        element = kernel.binding(op.source).element_type

        def elements(amount: Expr, slot: int) -> Expr:
            size = max(kernel.binding(slot).element_type.size, 1)
            return build.binary(Operator.DIV, build.cast(amount, I64), size)

        at, value = Var(I64), Var(element)
        source, destination = (
            Address(slot, build.add(elements(offset, slot), at))
            for slot, offset in ((op.source, op.source_offset), (op.destination, op.destination_offset))
        )
        body = Region((Load(value, source, span=op.span), Store(destination, value, span=op.span)))
        start, step = (
            (build.cast(build.thread_number(block), I64), prod(block)) if op.cooperative else (build.zero(I64), 1)
        )
        return [For(at, start, build.less(at, elements(op.size, op.source)), build.add(at, step), body)]

    has_copies = any(isinstance(op, AsyncCopy) for op in walk(kernel.body.ops))
    return replace(kernel, body=expand(kernel.body, spelled_out)) if has_copies else kernel
