"""Plants one fault in a kernel: in a barrier, a guard, an index or a loop's bound."""

from dataclasses import replace

from warpwise.ir import build
from warpwise.ir.exprs import Apply, nodes, transform
from warpwise.ir.operators import Operator
from warpwise.ir.ops import Access, Barrier, For, If
from warpwise.ir.walk import replace_op, walk

_OFF_BY_ONE = {Operator.LT: Operator.LE, Operator.LE: Operator.LT, Operator.GT: Operator.GE, Operator.GE: Operator.GT}


def mutant(dice, kernel, kind):
    """None if the kernel has no place for that kind of fault."""
    type, change = KINDS[kind]
    if not (places := [op for op in walk(kernel.body.ops) if isinstance(op, type)]):
        return None
    op = dice.pick(*places)
    return replace(kernel, body=replace_op(kernel.body, op, change(dice, op)))


def _off_by_one(dice, condition):
    orders = [node for node in nodes(condition) if isinstance(node, Apply) and node.operator in _OFF_BY_ONE]
    if not orders:
        return build.negate(condition)
    chosen = dice.pick(*orders)
    return transform(
        condition, lambda node: replace(node, operator=_OFF_BY_ONE[node.operator]) if node is chosen else node
    )


def _guard(dice, op):
    parts = list(build.conjuncts(op.condition))
    parts.pop(dice.below(len(parts)))
    return [replace(op, condition=dice.pick(build.all_of(parts), _off_by_one(dice, op.condition)))]


def _index(dice, op):
    steps = [op.address.index, *op.address.path]
    at = dice.pick(*(at for at, step in enumerate(steps) if not isinstance(step, str)))
    steps[at] = build.binary(dice.pick(Operator.ADD, Operator.SUB, Operator.BIT_XOR, Operator.BIT_OR), steps[at], 1)
    return [replace(op, address=replace(op.address, index=steps[0], path=tuple(steps[1:])))]


def _bound(dice, op):
    return [
        dice.pick(replace(op, condition=_off_by_one(dice, op.condition)), replace(op, start=build.add(op.start, 1)))
    ]


KINDS = {
    "barrier": (Barrier, lambda dice, op: []),
    "guard": (If, _guard),
    "index": (Access, _index),
    "bound": (For, _bound),
}
