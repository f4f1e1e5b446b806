"""Loops in one shape: a `for` that counts up from a value which all threads share, and nothing else that counts."""

from __future__ import annotations

from dataclasses import replace

from warpwise.analysis.dependence import Dependence
from warpwise.analysis.loops import Counted, as_for, counted, inductions, iteration
from warpwise.ir import build
from warpwise.ir.effects import may_fault
from warpwise.ir.exprs import Const, Expr, Var
from warpwise.ir.kernel import Dim3, KernelDescriptor
from warpwise.ir.operators import Operator
from warpwise.ir.ops import For, Let, Loop, Op
from warpwise.ir.walk import expand, replace_uses
from warpwise.rewrite.fold import fold


def normalize_counters(kernel: KernelDescriptor, block: Dim3) -> KernelDescriptor:
    dependence = Dependence(kernel, block)

    def normalized(op: Op) -> list[Op]:
        loop = as_for(op) if isinstance(op, Loop) else op
        if not isinstance(loop, For) or not (shape := counted(loop)) or not isinstance(fold(shape.step), Const):
            return [op]
        loop = _without_inductions(loop, shape)
        exact = build.scalar_type(shape.start).is_signed and shape.stop.type is shape.start.type
        if exact and (shape.descending or not dependence.is_uniform(shape.start)):
            loop = _from_zero(loop, shape) if not kernel.semantics.signed_overflow_wraps else loop
        return [loop]

    return replace(kernel, body=expand(kernel.body, normalized))


def _without_inductions(loop: For, shape: Counted) -> For:
    """What moves by a fixed amount, such as a bumped pointer, is computed from the counter."""
    initial = {carry.variable: carry.initial for carry in loop.carried}
    computed: dict[Expr, Expr] = {}
    lets = []
    for variable, (step, descending) in inductions(loop).items():
        if (initial[variable], step, descending) == (shape.start, shape.step, shape.descending):
            computed[variable] = loop.counter
        elif not may_fault(step) and not may_fault(initial[variable]):
            moved = fold(build.mul(build.cast(iteration(loop), variable.type), step), keep_names=True)
            computed[variable] = value = replace(variable)
            lets.append(Let(value, (build.sub if descending else build.add)(initial[variable], moved), span=loop.span))
    body = replace_uses(loop.body, computed)
    return replace(loop, body=replace(body, ops=(*lets, *body.ops)))


def _from_zero(loop: For, shape: Counted) -> For:
    done = Var(loop.counter.type, f"{loop.counter.name or 'i'}_done")
    low, high = (shape.stop, shape.start) if shape.descending else (shape.start, shape.stop)
    condition = build.binary(Operator.LE if shape.inclusive else Operator.LT, done, build.sub(high, low))
    counter = Let(loop.counter, (build.sub if shape.descending else build.add)(shape.start, done), span=loop.span)
    body = replace(loop.body, ops=(counter, *loop.body.ops))
    start = build.zero(done.type)
    return replace(loop, counter=done, start=start, condition=condition, advance=build.add(done, shape.step), body=body)
