"""Drops the values that nothing needs, of which a compiler would warn."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace

from warpwise.ir.exprs import Expr, Var, variables
from warpwise.ir.kernel import KernelDescriptor
from warpwise.ir.ops import Exit, For, If, Let, Load, Loop, Op, Region
from warpwise.ir.walk import operands, results


def without_unused(kernel: KernelDescriptor) -> tuple[Region, set[Var]]:
    """The body, and the variables that it still uses."""
    needs = _Needs(kernel)
    return needs.kept(kernel.body, (), ()), {item for item in needs.live if isinstance(item, Var)}


class _Needs:
    """A graph of what needs what, in which None stands for the kernel. A loop's result counts as its variable."""

    def __init__(self, kernel: KernelDescriptor) -> None:
        self._kernel = kernel
        self._edges: dict[Var | Op | None, list[Var | Op | None]] = defaultdict(list)
        self._region(kernel.body, None, (), ())
        self.live: set[Var | Op | None] = set()
        pending: list[Var | Op | None] = [None]
        while pending:
            if (item := pending.pop()) not in self.live:
                self.live.add(item)
                pending += self._edges[item]

    def _link(self, user: Var | Op | None, exprs: Iterable[Expr]) -> None:
        self._edges[user] += (var for expr in exprs for var in variables(expr))

    def _region(self, region: Region, parent: Op | None, yields: Sequence[Var], carried: Sequence[Var]) -> None:
        for op in region.ops:
            self._edges[op].append(parent)
            for result in results(op):
                self._edges[result].append(op)
            if isinstance(op, Loop):
                self._loop(op)
            else:
                self._link(op, operands(op))
            if isinstance(op, If):
                self._region(op.then, op, op.results, carried)
                self._region(op.otherwise, op, op.results, carried)
            elif not (isinstance(op, Let) or (isinstance(op, Load) and not self._is_volatile(op))):
                self._edges[None].append(op)
        if region.exit is not Exit.YIELD:
            self._edges[None].append(parent)
        for target, value in zip(receivers(region, yields, carried), region.values, strict=True):
            self._link(target, [value])

    def _is_volatile(self, load: Load) -> bool:
        return self._kernel.binding(load.address.slot).volatile

    def _loop(self, loop: Loop) -> None:
        self._link(loop, [loop.condition, loop.start, loop.advance] if isinstance(loop, For) else [loop.condition])
        for carry in loop.carried:
            self._link(carry.result, [carry.variable])
            self._link(carry.variable, [carry.initial])
        inner = [carry.variable for carry in loop.carried]
        self._region(loop.body, loop, inner, inner)

    def kept(self, region: Region, yields: Sequence[Var], carried: Sequence[Var]) -> Region:
        ops = tuple(self._kept_op(op, carried) for op in region.ops if op in self.live)
        handed = zip(receivers(region, yields, carried), region.values, strict=True)
        return Region(ops, tuple(value for target, value in handed if target in self.live), region.exit)

    def _kept_op(self, op: Op, carried: Sequence[Var]) -> Op:
        if isinstance(op, If):
            then, otherwise = (self.kept(branch, op.results, carried) for branch in (op.then, op.otherwise))
            return replace(op, then=then, otherwise=otherwise, results=tuple(r for r in op.results if r in self.live))
        if isinstance(op, Loop):
            inner = [carry.variable for carry in op.carried]
            kept = tuple(carry for carry in op.carried if carry.variable in self.live)
            return replace(op, body=self.kept(op.body, inner, inner), carried=kept)
        return op


def receivers(region: Region, yields: Sequence[Var], carried: Sequence[Var]) -> Sequence[Var]:
    """The variables that get the region's values, given those of the op around it and of the nearest loop."""
    return yields if region.exit is Exit.YIELD else () if region.exit is Exit.RETURN else carried
