"""Keeps two faults of lavapipe, as Mesa 22.3 has it, from giving wrong answers."""

from __future__ import annotations

from dataclasses import replace

from warpwise.ir import build
from warpwise.ir.exprs import GRID_DIMS, THREAD_IDS, Apply, Call, Expr, Var, transform
from warpwise.ir.kernel import KernelDescriptor
from warpwise.ir.operators import Operator
from warpwise.ir.ops import Atomic, Carry, Exit, For, If, Loop, Op, Region
from warpwise.ir.types import I64, U32, U64
from warpwise.ir.walk import map_exprs, map_regions, walk
from warpwise.write.targets.manifest import LOOPS_CUT
from warpwise.write.targets.portable import report

_WIDEST_VECTOR = 16
_ORDERINGS = (Operator.LT, Operator.LE, Operator.GT, Operator.GE)


def for_lavapipe(kernel: KernelDescriptor, status: int) -> KernelDescriptor:
    kernel = replace(kernel, body=map_exprs(kernel.body, lambda expr: transform(expr, _compared_unsigned)))
    return _with_loops_watched(kernel, status)


def _compared_unsigned(node: Expr) -> Expr:
    """It takes `i64(n) < 8li` for false, with `n` 5. With their sign bits flipped, unsigned numbers order alike."""
    if isinstance(node, Call):
        return replace(node, function=replace(node.function, body=transform(node.function.body, _compared_unsigned)))
    if not (isinstance(node, Apply) and node.operator in _ORDERINGS and node.operands[0].type is I64):
        return node
    flipped = (build.binary(Operator.BIT_XOR, build.cast(operand, U64), 1 << 63) for operand in node.operands)
    return replace(node, operands=tuple(flipped))


def _with_loops_watched(kernel: KernelDescriptor, status: int) -> KernelDescriptor:
    """Old lavapipes give a thread a budget of iterations, and once it is spent, end every loop after one.

    So each thread ends with a loop of two, and reports if it got only one. The lanes that fill up a vector beyond
    the block's width leave first: their loads give zeros, on which a loop might spend the whole budget.
    """

    def probe() -> tuple[Op, Op]:
        two = build.add(_hidden_zero(), 2)
        counter, so_far, done = Var(U32, "round"), Var(U32, "rounds"), Var(U32, "rounds")
        body, carried = Region((), (build.add(so_far, 1),)), (Carry(so_far, build.zero(U32), done),)
        loop = For(counter, build.zero(U32), build.less(counter, two), build.add(counter, 1), body, carried)
        return loop, If(build.less(done, two), Region((report(status, LOOPS_CUT),)))

    def watched(region: Region, is_last: bool = False) -> Region:
        ops = tuple(map_regions(op, watched) for op in region.ops)
        return replace(region, ops=(*ops, *probe()) if is_last or region.exit is Exit.RETURN else ops)

    loops = (isinstance(op, Loop) or (isinstance(op, Atomic) and op.expected) for op in walk(kernel.body.ops))
    if not any(loops):
        return kernel
    body, (width, _, _) = watched(kernel.body, is_last=True), kernel.workgroup_size or (1, 1, 1)
    if width % _WIDEST_VECTOR and width > 1:  # in a block of width 1, the driver takes the id for 0
        is_filler = build.binary(Operator.GE, THREAD_IDS[0], build.add(_hidden_zero(), width))
        body = replace(body, ops=(If(is_filler, Region(exit=Exit.RETURN)), *body.ops))
    return replace(kernel, body=body)


def _hidden_zero() -> Expr:
    """No compiler can fold it, and so none can unroll a loop or drop a test that depends on it."""
    return build.binary(Operator.SHR, GRID_DIMS[2], 30)
