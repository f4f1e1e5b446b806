"""Brings a scope out from under the divergent guards around it, so that the whole block arrives in front of it.

if (g) { A; scope; B }      becomes      if (g) A;  if (g) scope;  if (g) B;
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from warpwise.analysis.facts import Facts
from warpwise.ir import build
from warpwise.ir.effects import effects, escapes, escapes_from, may_fault
from warpwise.ir.exprs import Expr, Var, variables
from warpwise.ir.kernel import KernelDescriptor
from warpwise.ir.ops import For, If, Let, Loop, Op, Region
from warpwise.ir.walk import clone, operands, regions, results, walk
from warpwise.rewrite.outcome import Declined
from warpwise.rewrite.staging.scopes import Scope


def lift(facts: Facts, scope: Scope) -> tuple[KernelDescriptor, If]:
    """The same kernel, and in it the `If` that holds the scope and nothing else."""
    lifter = _Lifter(facts, scope)
    body = lifter.region(facts.kernel.body, build.TRUE)
    return replace(facts.kernel, body=body), lifter.marker


class _Lifter:
    marker: If

    def __init__(self, facts: Facts, scope: Scope) -> None:
        self._facts, self._scope = facts, scope

    def _holds_scope(self, ops: Sequence[Op]) -> bool:
        return self._scope.ops[0] in walk(ops)

    def region(self, region: Region, guard: Expr) -> Region:
        """Threads for which `guard` fails run the result too, to no effect."""
        if not self._holds_scope(region.ops):
            return _with_safe_values(region, _under(guard, region.ops), guard)
        at = next(at for at, op in enumerate(region.ops) if self._holds_scope([op]))
        holder, end = region.ops[at], at + 1
        if holder is self._scope.ops[0]:
            self.marker, end = _wrapped(guard, self._scope.ops), at + len(self._scope.ops)
            middle: list[Op] = [self.marker]
        elif isinstance(holder, If):
            middle = self._branch(holder, guard)
        else:
            assert isinstance(holder, Loop)
            middle = [self._loop(holder, guard)]
        free, bound = _free_lets(region.ops[:at]) if guard != build.TRUE else ([], list(region.ops[:at]))
        ops = [*free, *_under(guard, bound), *middle, *_under(guard, region.ops[end:])]
        return _with_safe_values(region, ops, guard)

    def _branch(self, op: If, guard: Expr) -> list[Op]:
        if guard != build.TRUE and may_fault(op.condition):
            raise Declined(f"the test on line {op.span.line} divides, and only some threads may run it")
        if self._facts.dependence.is_uniform(op.condition) and not (escapes_from(op) and guard != build.TRUE):
            return [replace(op, then=self.region(op.then, guard), otherwise=self.region(op.otherwise, guard))]
        if escapes_from(op):
            raise Declined(f"some threads jump out of the branch on line {op.span.line}")
        if effects([op]).convergent:
            raise Declined(f"the branch on line {op.span.line} holds a barrier or a warp operation")
        conditions = (op.condition, build.negate(op.condition))
        then, otherwise = (
            self.region(side, build.all_of([*build.conjuncts(guard), *build.conjuncts(condition)]))
            for side, condition in zip(regions(op), conditions, strict=True)
        )
        joined = zip(op.results, then.values, otherwise.values, strict=True)
        chosen = (Let(result, build.select(op.condition, yes, no), span=op.span) for result, yes, no in joined)
        return [*then.ops, *otherwise.ops, *chosen]

    def _loop(self, loop: Loop, guard: Expr) -> Loop:
        if guard != build.TRUE:
            ends = isinstance(loop, For) and self._facts.symbolic.is_steady(loop) and not escapes(loop.body)
            if not ends or any(map(may_fault, operands(loop))):
                raise Declined(f"only some threads run the loop on line {loop.span.line}")
        return replace(loop, body=self.region(loop.body, guard))


def _with_safe_values(region: Region, ops: Sequence[Op], guard: Expr) -> Region:
    if guard != build.TRUE and any(map(may_fault, region.values)):
        raise Declined("a guarded branch ends in a division")
    return replace(region, ops=tuple(ops))


def _free_lets(ops: Sequence[Op]) -> tuple[list[Op], list[Op]]:
    """The arithmetic that any thread can do unharmed, and the rest."""
    free, bound, held_back = list[Op](), list[Op](), set[Var]()
    for op in ops:
        if isinstance(op, Let) and not may_fault(op.value) and held_back.isdisjoint(variables(op.value)):
            free.append(op)
        else:
            bound.append(op)
            held_back.update(results(op))
    return free, bound


def _under(guard: Expr, ops: Sequence[Op]) -> list[Op]:
    return list(ops) if guard == build.TRUE or not ops else [_wrapped(guard, ops)]


def _wrapped(guard: Expr, ops: Sequence[Op]) -> If:
    """What the ops define is still defined afterwards, as zero where the guard fails."""
    defined = tuple(result for op in ops for result in results(op))
    nothing = Region((), tuple(build.zero(value.type) for value in defined))
    return If(guard, clone(Region(tuple(ops), defined)), nothing, defined, span=ops[0].span)
