"""Turns each warp reduction into shuffles."""

from __future__ import annotations

from dataclasses import replace
from math import prod

from warpwise.analysis.convergence import reached_in_any_block
from warpwise.hardware.counting import WARP
from warpwise.ir import build
from warpwise.ir.exprs import Apply, Expr, Var
from warpwise.ir.kernel import KernelDescriptor
from warpwise.ir.operators import Operator
from warpwise.ir.ops import FULL_UNROLL, Carry, For, Let, Op, Region, Shuffle, ShuffleKind, WarpReduce
from warpwise.ir.types import I32, U32
from warpwise.ir.walk import expand, walk
from warpwise.write import sharing
from warpwise.write.lowered import ActiveLanes

_EVERY_LANE, _WIDTH = build.const(0xFFFFFFFF, U32), build.const(WARP)


def lower_reductions(kernel: KernelDescriptor) -> KernelDescriptor:
    if not any(isinstance(op, WarpReduce) for op in walk(kernel.body.ops)):
        return kernel
    reached_by_all = reached_in_any_block(kernel)

    def lowered(op: Op) -> list[Op]:
        if not isinstance(op, WarpReduce):
            return [op]
        ops = _of_whole_warps(kernel, op) if op in reached_by_all else _of_active_lanes(op)
        return [replace(each, span=op.span) for each in ops]

    return replace(kernel, body=expand(kernel.body, lowered))


def _of_whole_warps(kernel: KernelDescriptor, op: WarpReduce) -> list[Op]:
    if not kernel.workgroup_size or prod(kernel.workgroup_size) % WARP:
        warp_start = build.mul(sharing.quotient(sharing.thread_number(kernel), WARP), WARP)
        count = build.binary(Operator.MIN, build.sub(sharing.thread_count(kernel), warp_start), WARP)
        mask = Var(U32, "lanes")
        present = build.binary(Operator.SHR, _EVERY_LANE, build.sub(build.const(WARP, U32), count))
        return [Let(mask, present), *_in_lane_order(op, mask)]
    if build.scalar_type(op.result).is_float:
        return _in_lane_order(op, _EVERY_LANE)
    # Integers give the same result in any order.
    distance, total, other = Var(I32, "distance"), _total(op), Var(op.result.type)
    shuffle = Shuffle(other, ShuffleKind.XOR, _EVERY_LANE, total, distance, _WIDTH)
    body = Region((shuffle,), (build.binary(op.operator, total, other),))
    more, halved = build.binary(Operator.GT, distance, 0), sharing.quotient(distance, 2)
    carried = (Carry(total, op.value, op.result),)
    return [For(distance, build.const(WARP // 2), more, halved, body, carried, FULL_UNROLL)]


def _of_active_lanes(op: WarpReduce) -> list[Op]:
    mask = Var(U32, "lanes")
    return [ActiveLanes(mask), *_in_lane_order(op, mask)]


def _total(op: WarpReduce) -> Var:
    return Var(op.result.type, op.result.name or "total")


def _in_lane_order(op: WarpReduce, mask: Expr) -> list[Op]:
    type = op.result.type
    own, first, other, total = Var(type, "own"), Var(type), Var(type), _total(op)
    if mask == _EVERY_LANE:
        counter = Var(I32, "lane")
        lanes: tuple[Expr, Expr] = build.const(0), counter
        header: tuple[Expr, Expr, Expr] = build.const(1), build.less(counter, WARP), build.add(counter, 1)
    else:
        counter = Var(U32, "rest")
        lanes = _lowest(mask), _lowest(counter)
        header = _without_lowest(mask), build.binary(Operator.NE, counter, 0), _without_lowest(counter)
    shuffle = Shuffle(other, ShuffleKind.INDEX, mask, own, lanes[1], _WIDTH)
    body = Region((shuffle,), (build.binary(op.operator, total, other),))
    return [
        Let(own, op.value),
        Shuffle(first, ShuffleKind.INDEX, mask, own, lanes[0], _WIDTH),
        For(counter, *header, body, (Carry(total, first, op.result),)),
    ]


def _lowest(mask: Expr) -> Expr:
    return build.sub(Apply(Operator.FIRST_SET, (mask,), I32), 1)


def _without_lowest(mask: Expr) -> Expr:
    return build.binary(Operator.BIT_AND, mask, build.sub(mask, 1))
