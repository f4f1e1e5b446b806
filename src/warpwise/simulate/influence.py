"""What may decide where each op reaches and who runs it, worked out without running anything."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable

from warpwise.ir.effects import effects
from warpwise.ir.exprs import Expr, Given, Var, nodes
from warpwise.ir.kernel import KernelDescriptor
from warpwise.ir.ops import (
    Access,
    AsyncCopy,
    Atomic,
    Exit,
    For,
    If,
    Load,
    Loop,
    Op,
    Opaque,
    Region,
    Shuffle,
    Vote,
    WarpReduce,
)
from warpwise.ir.walk import operands, results

# A scalar parameter, a coordinate, a length, the first contents of a slot, a loop's running to its end, or an
# unknown function.
Source = Var | Given | int | Op
Sources = frozenset[Source]
NOTHING: Sources = frozenset()


class Influence:
    def __init__(self, kernel: KernelDescriptor) -> None:
        self.steering: dict[Op, Sources] = {}  # of its address, and of the tests that lead to it
        self._sources: dict[Var | int | Op, Sources] = defaultdict(frozenset)
        self._sources.update({scalar: frozenset([scalar]) for scalar in kernel.scalars})
        self._sources.update({binding.slot: frozenset([binding.slot]) for binding in kernel.bindings})
        self._entry = NOTHING  # the tests that lead to the loop at hand, which decide nothing about its turns
        self._grew = True
        while self._grew:
            self._grew = False
            self._region(kernel.body, NOTHING, None)

    def of(self, exprs: Iterable[Expr]) -> Sources:
        found: set[Source] = set()
        for node in (node for expr in exprs for node in nodes(expr)):
            if isinstance(node, Var):
                found |= self._sources[node]
            elif isinstance(node, Given):
                found.add(node)
        return frozenset(found)

    def ending(self, loop: Loop) -> Sources:
        """What decides when a thread leaves the loop."""
        return self._sources[loop]

    def _add(self, targets: Iterable[Var | int | Op], sources: Sources) -> None:
        for target in targets:
            if not sources <= self._sources[target]:
                self._sources[target] |= sources
                self._grew = True

    def _hand_over(self, values: Iterable[Expr], targets: Iterable[Var], control: Sources) -> None:
        for value, target in zip(values, targets, strict=False):
            self._add([target], self.of([value]) | control)

    def _region(self, region: Region, control: Sources, loop: Loop | None) -> dict[Exit, Sources]:
        """Returns what decides whether a thread leaves early, by each way of leaving. `control` starts at `loop`."""
        exits: dict[Exit, Sources] = {}
        for op in region.ops:
            self.steering[op] = self._entry | control
            if isinstance(op, If | Loop):
                for way, sources in self._if(op, control, loop) if isinstance(op, If) else self._loop(op, control):
                    exits[way] = exits.get(way, NOTHING) | sources
                    control |= sources
            else:
                self._plain(op, self._entry | control)
        if region.exit is not Exit.YIELD:
            exits[region.exit] = control
        if loop and region.exit in (Exit.BREAK, Exit.CONTINUE):
            self._hand_over(region.values, (carry.variable for carry in loop.carried), control)
        return exits

    def _if(self, op: If, control: Sources, loop: Loop | None) -> list[tuple[Exit, Sources]]:
        test = self.of([op.condition])
        exits: list[tuple[Exit, Sources]] = []
        for region in (op.then, op.otherwise):
            exits += self._region(region, control | test, loop).items()
            if region.exit is Exit.YIELD:
                self._hand_over(region.values, op.results, test)
        return exits

    def _loop(self, op: Loop, control: Sources) -> list[tuple[Exit, Sources]]:
        variables = [carry.variable for carry in op.carried]
        self._hand_over((carry.initial for carry in op.carried), variables, NOTHING)
        if isinstance(op, For):
            self._add([op.counter], self.of([op.start, op.advance]))
        self._add([op], self.of([op.condition]))
        outer, self._entry = self._entry, self._entry | control
        exits = self._region(op.body, self._sources[op], op)
        self._entry = outer
        self._add([op], exits.get(Exit.BREAK, NOTHING) | exits.get(Exit.RETURN, NOTHING))
        if op.body.exit is Exit.YIELD:
            self._hand_over(op.body.values, variables, NOTHING)
        ending = self._sources[op] | {op}
        self._hand_over(variables, results(op), ending)
        self._add(effects([op]).writes, frozenset([op]))
        return [(Exit.RETURN, ending | control)] if Exit.RETURN in exits else []

    def _plain(self, op: Op, control: Sources) -> None:
        given = self.of(operands(op))
        if isinstance(op, Access):
            self.steering[op] = control | self.of(op.address.subscripts)
            if not isinstance(op, Load):
                self._add([op.address.slot], given | control)
            if isinstance(op, Load | Atomic):
                given |= self._sources[op.address.slot]
        elif isinstance(op, AsyncCopy):
            self.steering[op] = control | given
            self._add([op.destination], control | given | self._sources[op.source])
        elif isinstance(op, Shuffle | Vote | WarpReduce):
            given |= control
        elif isinstance(op, Opaque):
            given |= {op}
        self._add(results(op), given)
