"""Which accesses of a rewritten kernel the trials have yet to reach."""

from __future__ import annotations

from collections.abc import Hashable, Iterator

from warpwise.ir.exprs import Apply, Call, Const, Expr, Length, Var, nodes
from warpwise.ir.ops import Access, AsyncCopy, If, Load, Op, Region
from warpwise.ir.walk import operands, regions
from warpwise.simulate.program import Program, is_local
from warpwise.simulate.run import Run


class Coverage:
    def __init__(self, original: Program, other: Program) -> None:
        self._original, self._other = original, other
        self._reached: set[Op] = set()

    def add(self, before: Run, after: Run) -> None:
        self._reached |= before.reached | after.reached

    def unreached(self) -> list[Op]:
        """An access that the rewrite left as it was, and that the original never came to either, does not count.

        It does if it is all that writes some buffer: then nothing has shown what the rewritten code computes.
        """
        unchanged = {_spelling(op, self._original) for op in self._missed(self._original)}
        reached = self._reached.intersection(self._other.ops)
        shown = {op.address.slot for op in reached if isinstance(op, Access) and not isinstance(op, Load)}

        def matters(op: Op) -> bool:
            if not isinstance(op, Access) or _spelling(op, self._other) not in unchanged:
                return True
            slot = op.address.slot
            return not (isinstance(op, Load) or slot in shown or is_local(self._other.kernel.binding(slot)))

        return list(filter(matters, self._missed(self._other)))

    def _missed(self, program: Program) -> list[Op]:
        live = _live_ops(program.kernel.body)
        return [op for op in live if isinstance(op, Access | AsyncCopy) and op not in self._reached]


def _live_ops(region: Region) -> Iterator[Op]:
    for op in region.ops:
        yield op
        inner = regions(op)
        if isinstance(op, If) and isinstance(op.condition, Const):
            inner = (op.then if op.condition.value else op.otherwise,)
        for taken in inner:
            yield from _live_ops(taken)


def _spelling(op: Op, program: Program) -> Hashable:
    """Equal for two accesses that read the same, though their variables are not the same objects."""
    if not isinstance(op, Access):
        return op
    fields = tuple(step for step in op.address.path if isinstance(step, str))
    words = tuple(_word(node) for expr in operands(op) for node in nodes(expr))
    return type(op).__name__, program.kernel.binding(op.address.slot).name, fields, words


def _word(node: Expr) -> Hashable:
    match node:
        case Var():
            return node.name, node.type
        case Apply():
            return node.operator
        case Call():
            return node.function.name
        case Length():
            return Length
    return node
