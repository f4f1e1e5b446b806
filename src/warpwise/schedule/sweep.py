"""A block's threads go through a tile together, and work out for each element what its owner would."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from math import prod

from warpwise.analysis.legality import Declined
from warpwise.analysis.syntax.accesses import Access
from warpwise.analysis.syntax.axes import Axis
from warpwise.analysis.syntax.bounds import slack
from warpwise.analysis.syntax.scope import MEMORY, Role, Scope
from warpwise.schedule.lower import coordinate
from warpwise.schedule.nest import Nest
from warpwise.schedule.replay import replayed
from warpwise.source.build import binary, declare, name, number
from warpwise.source.conditions import guarded
from warpwise.source.loops import counted_loop
from warpwise.source.parse import expression
from warpwise.source.render import unrolled
from warpwise.source.tree import NOTHING, Kind, Node
from warpwise.source.types import constant

# More loads in flight would take registers that a block of the author's size may not have.
_MOST_UNROLLED = 8


@dataclass(frozen=True, slots=True)
class Side:
    """One dimension of a tile."""

    variable: str
    size: int
    place: Node  # of the thread's own item
    # The guards and declarations that give `variable` for another place, or for the nearest one inside if clamped.
    entries: Callable[[Node, bool], Sequence[Node]]

    @staticmethod
    def of(axis: Axis) -> Side:
        def entries(place: Node, is_clamped: bool) -> list[Node]:
            return [coordinate(replace(axis, is_clamped=True) if is_clamped else axis, place)]

        return Side(axis.name, axis.tile, axis.place, entries)


def operands(access: Access) -> list[Node]:
    """What decides which element is accessed."""
    inner = access.node.children
    return [part for each in inner for part in (each.children[0].children if each.text == "&" else (each,))]


def is_replayable(nodes: Sequence[Node], scope: Scope) -> bool:
    """Whether they depend only on coordinates and counters."""
    return all(
        each != MEMORY and scope.role(each) in (None, Role.COORDINATE, Role.COUNTER) for each in scope.sources(*nodes)
    )


def definitions_and_guards(scope: Scope, without: Sequence[str] = ()) -> list[Node]:
    def is_wanted(node: Node) -> bool:
        return node.kind is Kind.DECLARE and scope.role(node.text) is Role.DEFINITION and node.text not in without

    return [node for node in scope.path if not node.is_statement or is_wanted(node)]


def sweep(
    nest: Nest,
    access: Access,
    sides: Sequence[Side],
    work: Callable[[Mapping[str, Node]], tuple[Sequence[Node], Sequence[Node], Sequence[Node]]],
    is_clamped: bool = False,
) -> Node:
    """Neighbouring threads differ in the last side.

    For an element's places, `work` gives what comes first, what runs only where the author's access does, and the rest.
    """
    if nest.bound.thread is NOTHING:
        raise Declined("its threads keep the author's own ids")
    threads, thread, total = nest.bound.threads, nest.bound.thread, prod(side.size for side in sides)
    turn, passes, taken = name(nest.fresh("pass")), -(-total // threads), set[str]()
    flat = expression(f"$0 + $1 * {threads}", thread, turn) if passes > 1 else thread
    declarations, places, weight = list[Node](), {}, 1
    for side in reversed(sides):
        digit = _digit(flat, thread, turn if passes > 1 else NOTHING, threads, weight, side.size, side is sides[0])
        declarations.insert(0, declare("const int", nest.fresh(f"{side.variable}_place"), digit))
        places[side.variable], weight = name(declarations[0].text), weight * side.size
        taken.add(side.variable)
    entries = [entry for side in sides for entry in side.entries(places[side.variable], is_clamped)]
    for axis in (axis for axis in nest.axes if not (is_clamped and axis.name in taken)):
        entries += nest.domain(axis) if axis.name in taken or axis.tile == 1 else [_witness(nest, axis, access)]
    first, inside, last = work(places)
    body = replayed([*entries, *definitions_and_guards(access.scope, list(taken))], inside, nest.program)
    within = [binary("<", flat, number(total))] if total % threads else []
    code = (*declarations, *guarded(within, (*first, *body, *last)))
    nest.release(turn.text, *(node.text for node in declarations))
    if passes == 1:
        return Node(Kind.BLOCK, children=code)
    return unrolled(
        counted_loop("int", turn.text, number(0), number(passes), code),
        _MOST_UNROLLED if passes > _MOST_UNROLLED else None,
    )


def _digit(flat: Node, thread: Node, turn: Node, threads: int, weight: int, size: int, is_slowest: bool) -> Node:
    """Written so that the compiler sees what stays the same from pass to pass."""

    def over(value: Node) -> Node:
        return binary("/", value, number(weight)) if weight > 1 else value

    if not is_slowest:
        return binary("%", over(thread if threads % (weight * size) == 0 else flat), number(size))
    if threads % weight or turn is NOTHING:
        return over(flat)
    return binary("+", over(thread), binary("*", turn, number(threads // weight)))


def _witness(nest: Nest, axis: Axis, access: Access) -> Node:
    """For an axis that the element does not depend on: the coordinate that makes the access, if any does."""
    scope, directions = access.scope, set()
    for guard in (guard for guard in scope.guards if axis.name in scope.sources(guard)):
        spare = slack(guard, scope)
        stride = None if spare is None else nest.program.atoms.stride(spare, axis.name)
        directions.add(None if stride is None or stride.constant is None else stride.constant > 0)
    if None in directions or len(directions) > 1:
        raise Declined(
            f"which threads read `{access.buffer}` on line {access.node.line} depends on `{axis.name}` in no simple way"
        )
    value = axis.origin
    if directions == {True}:
        last = binary("+", axis.origin, number(axis.tile - 1))
        value = last if axis.extent is NOTHING else expression("$0 < $1 ? $0 : $1 - 1", last, axis.extent)
    return declare(constant(axis.type), axis.name, value)
