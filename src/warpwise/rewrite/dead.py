"""Dead code: whatever no store, barrier or jump needs."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace

from warpwise.analysis.loops import counted
from warpwise.ir.effects import effects
from warpwise.ir.exprs import Expr, Var, variables
from warpwise.ir.kernel import KernelDescriptor, Origin
from warpwise.ir.ops import Exit, For, If, Load, Loop, Op, Region
from warpwise.ir.walk import measured_slots, operands, regions, results

Node = Op | Var


def remove_dead_code(kernel: KernelDescriptor) -> KernelDescriptor:
    body = _Liveness(kernel).sweep(kernel.body, None, None)
    done = effects(body.ops)
    used = done.reads | done.writes | measured_slots(body)
    bindings = (b for b in kernel.bindings if done.unknown or b.slot in used or b.origin is not Origin.KERNEL)
    return replace(kernel, body=body, bindings=tuple(bindings))


def _targets(op: Op | None) -> tuple[Var, ...]:
    """What the values of one of the op's regions become."""
    if isinstance(op, Loop):
        return tuple(carry.variable for carry in op.carried)
    return results(op) if op else ()


class _Liveness:
    def __init__(self, kernel: KernelDescriptor) -> None:
        self._kernel = kernel
        self._needs: dict[Node, list[Node]] = defaultdict(list)
        self._live: set[Node] = set()
        self._roots: list[Node] = []
        self._connect(kernel.body, None, None)
        while self._roots:
            if (node := self._roots.pop()) not in self._live:
                self._live.add(node)
                self._roots += self._needs[node]

    def _use(self, user: Node, exprs: Iterable[Expr]) -> None:
        self._needs[user] += [var for expr in exprs for var in variables(expr)]

    def _connect(self, region: Region, owner: Op | None, loop: Loop | None) -> None:
        for op in region.ops:
            self._needs[op] += [owner] if owner else []
            for result in results(op):
                self._needs[result].append(op)
            if isinstance(op, Loop):
                self._use(op, [op.condition, op.start, op.advance] if isinstance(op, For) else [op.condition])
                for carry in op.carried:
                    self._use(carry.variable, [carry.initial])
                    self._needs[carry.result].append(carry.variable)
            else:
                self._use(op, operands(op))
            if self._must_stay(op):
                self._roots.append(op)
            for inner in regions(op):
                self._connect(inner, op, op if isinstance(op, Loop) else loop)
        for target, value in zip(_targets(owner if region.exit is Exit.YIELD else loop), region.values, strict=False):
            self._use(target, [value])
        if owner and region.exit is Exit.RETURN:
            self._roots.append(owner)
        elif owner and loop and region.exit is not Exit.YIELD:
            self._needs[loop].append(owner)

    def _must_stay(self, op: Op) -> bool:
        if isinstance(op, Loop):
            return not counted(op)  # it may be waiting for another thread
        if isinstance(op, Load):
            return self._kernel.binding(op.address.slot).volatile
        return not isinstance(op, If) and effects([op]).observable

    def sweep(self, region: Region, owner: Op | None, loop: Loop | None) -> Region:
        ops: list[Op] = []
        for op in region.ops:
            if op not in self._live:
                continue
            if isinstance(op, If):
                then, otherwise = (self.sweep(inner, op, loop) for inner in regions(op))
                op = replace(
                    op, then=then, otherwise=otherwise, results=tuple(r for r in op.results if r in self._live)
                )
            elif isinstance(op, Loop):
                carried = tuple(carry for carry in op.carried if carry.variable in self._live)
                op = replace(op, body=self.sweep(op.body, op, op), carried=carried)
            ops.append(op)
        targets = _targets(owner if region.exit is Exit.YIELD else loop)
        values = (value for target, value in zip(targets, region.values, strict=False) if target in self._live)
        return Region(tuple(ops), tuple(values), region.exit)
