"""Sees that a loop will not end, long before the fuel has run out."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from warpwise.ir.arithmetic import EXACTLY_TYPED, Value
from warpwise.ir.effects import effects, escapes, may_fault
from warpwise.ir.exprs import Apply, Expr, Var, variables
from warpwise.ir.operators import Operator
from warpwise.ir.ops import Exit, For, Let, Loop, Region
from warpwise.ir.types import Scalar
from warpwise.ir.walk import defined_in, region_arguments
from warpwise.limits import MOST_TRIPS
from warpwise.simulate.expressions import evaluator
from warpwise.simulate.frame import Frame
from warpwise.simulate.influence import Influence
from warpwise.simulate.memory import Memory
from warpwise.simulate.program import Program
from warpwise.simulate.values import bare

# A loop is looked at after this many trips, and whenever they have doubled. That also finds a byte that wraps.
FIRST_LOOK = 1024


class Watch:
    """Over one run of one loop."""

    def __init__(self, loop: Loop, program: Program, memory: Memory) -> None:
        self._loop, self._program, state = loop, program, region_arguments(loop)
        sources = Influence(replace(program.kernel, scalars=state, body=Region((loop,)))).ending(loop)
        written = {id(memory.views[slot].allocation) for slot in effects([loop]).writes}
        read = {id(memory.views[slot].allocation) for slot in sources if isinstance(slot, int)}
        self._writes_what_decides = not written.isdisjoint(read)
        self._deciding = [variable for variable in state if variable in sources]
        self._seen: list[bytes] | None = None

    def has_come_round(self, frame: Frame) -> bool:
        """Whether all that could end the loop is as it was at the last look."""
        values = [part for variable in self._deciding for part in _parts(frame.values[variable])]
        before, self._seen = self._seen, [np.packbits(frame.active.mask).tobytes()]
        self._seen += [frame.active.pick(bare(value)).tobytes() for value in values]
        return self._seen == before and not self._writes_what_decides

    def outlasts(self, frame: Frame, steps: int) -> bool:
        """Whether the first active lane is sure to stay for so many steps. All of its trips are tried at once."""
        loop, trips = self._loop, min(steps // self._program.steps[id(self._loop.body)], MOST_TRIPS) + 1
        advances = [_advance(loop, variable) for variable in self._deciding]
        ways_out = escapes(loop.body) - ({Exit.CONTINUE} if isinstance(loop, For) else set())
        if ways_out or None in advances or may_fault(loop.condition):
            return False
        ahead = frame.narrowed(frame.active.index[:1])
        for variable, advance in zip(self._deciding, filter(None, advances), strict=True):
            now = bare(ahead.values[variable])
            step = bare(evaluator(advance.operands[1], self._program.kernel.semantics)(ahead))
            ahead.values[variable] = EXACTLY_TYPED[advance.operator](now, np.arange(trips).astype(now.dtype) * step)
        return bool(bare(self._program.evaluators[id(loop.condition)](ahead)).all())


def _parts(value: Value) -> tuple[Value, ...]:
    return value if type(value) is tuple else (value,)


def _advance(loop: Loop, variable: Var) -> Apply | None:
    """The variable's next value, if that is always the same whole number more or less."""
    named: dict[Expr, Expr] = {op.result: op.value for op in loop.body.ops if isinstance(op, Let)}
    following = dict(zip((carry.variable for carry in loop.carried), loop.body.values, strict=False))
    value = loop.advance if isinstance(loop, For) and variable is loop.counter else following.get(variable, variable)
    match named.get(value, value):
        case Apply(Operator.ADD | Operator.SUB, (start, step), Scalar(is_integer=True)) as advance if start is variable:
            return advance if defined_in([loop]).isdisjoint(variables(step)) and not may_fault(step) else None
    return None
