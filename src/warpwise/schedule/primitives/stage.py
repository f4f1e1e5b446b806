"""Loads what a loop reads into tiles in shared memory, a strip at a time and with the whole block."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from math import prod

from warpwise.analysis.legality import Declined, Needless
from warpwise.analysis.syntax.accesses import Access, accesses
from warpwise.analysis.syntax.counted import Counted
from warpwise.analysis.syntax.liveness import without_unused
from warpwise.analysis.syntax.program import INT_MAX, WARP
from warpwise.analysis.syntax.scope import Role, Scope
from warpwise.schedule.nest import Nest, NoRoom, barrier, collective, has_collective
from warpwise.schedule.primitives.promote import reloads_a_product
from warpwise.schedule.sweep import Side, is_replayable, operands, sweep
from warpwise.source.build import binary, declare, name, number, subscript
from warpwise.source.loops import at_most_last, counted_loop, in_place_of
from warpwise.source.parse import expression, statements
from warpwise.source.render import commented, unrolled
from warpwise.source.tree import NOTHING, Kind, Node, is_zero
from warpwise.source.types import constant, integer_bits
from warpwise.source.walk import replaced, replaced_in, walk

_UNROLLED = 8


@dataclass(frozen=True, slots=True)
class Stage:
    """Of each loop, the loads that threads share or that a warp would scatter."""

    strip: int

    def apply(self, nest: Nest) -> Nest:
        if nest.bound.lanes > 1 or nest.ragged:
            raise Declined("its lanes share items")
        first, reasons, passed = nest, list[Declined](), 0
        while loops := [(n, s) for n, s in nest.scope.visit(nest.body) if s.counted(n) and not has_collective(n)][
            passed:
        ]:
            try:
                nest = self._staged(nest, *loops[0])
            except NoRoom:  # a loop that was left to L1 would find less of it
                raise
            except Declined as reason:
                reasons += [reason] if reason.args else []
            passed += 1
        if nest is first:
            raise reasons[0] if reasons else Needless("no loop has loads that threads share or that a warp scatters")
        return nest

    def _staged(self, nest: Nest, node: Node, scope: Scope) -> Nest:
        loop, found = scope.counted(node), accesses([node], scope)
        assert loop
        own = [each for each in found if each.scope.loops[-1:] == (node,)]
        rows = [each for each in own if _is_own_row(each, found, loop, nest)]
        if not (loads := [each for each in own if each in rows or (can_stage(each) and _gains(each, loop, nest))]):
            raise Declined()
        if reloads_a_product(found):
            raise Declined(f"the loop on line {node.line} stores a product, which the compiler could then fuse")
        for each in (*scope.loops, node):
            outer = scope.counted(each)
            tiled = {axis.name for axis in nest.axes if axis.tile > 1}
            if not outer or not is_replayable(ends := (outer.start, outer.stop), scope) or scope.sources(*ends) & tiled:
                raise Declined(f"threads differ in the turns that they take of the loop on line {each.line}")
        pairs = ((a, b) for a in loads for b in found if (b.writes or a in rows) and a.may_overlap(b))
        nest = nest.needing_apart((a.buffer, b.buffer) for a, b in pairs if a not in rows or a.buffer != b.buffer)
        nest, step = nest.pinned(scope.inlined(loop.step))
        if step != 1:
            raise Declined(f"the loop on line {node.line} skips elements")
        trips = scope.trip_count(loop)
        is_short = scope.is_constant(trips) and 0 < (scope.value(trips) or 0) <= self.strip
        nest, size = nest.pinned(trips) if is_short else (nest, self.strip)
        first, place, count = (name(nest.fresh(f"{loop.counter}_{part}")) for part in ("first", "in_strip", "count"))

        # A wide counter hides from the compiler that a strip's addresses are neighbours. A narrow one could overflow.
        is_narrow = not is_short and not scope.sources(loop.stop) and is_zero(loop.start)
        if is_narrow and integer_bits(nest.program.around.resolved(loop.type)) <= 32:
            nest = nest.requiring(binary("<=", scope.inlined(loop.stop), number(INT_MAX - size)))

        def counter(at: Node, is_clamped: bool) -> list[Node]:
            turn = at if is_short and is_zero(loop.start) else binary("+", loop.start if is_short else first, at)
            if is_clamped and not is_short:
                turn = at_most_last(turn, loop.stop) if is_narrow else binary("+", first, at_most_last(at, count))
            value = declare(constant(loop.type), loop.counter, turn)
            return [value] if is_short or is_clamped else [binary("<", at, count), value]

        turn = binary("-", name(loop.counter), loop.start) if scope.polynomial(loop.start).terms else name(loop.counter)
        side = Side(loop.counter, size, turn if is_short else place, counter)
        nest, loaders, elements, writers = tiles_for(nest, loads, side)
        for again, load in ((a, b) for a in own for b in loads if a not in loads and _repeats(a, b)):
            elements[again.node] = elements[load.node]
        inner = replaced(node, elements)
        fill = [collective(barrier(), *loaders, barrier())] if loaders else []
        flush = [collective(barrier(), *writers, barrier())] if writers else []
        if is_short:
            return nest.with_body(replaced_in(nest.body, {node: (*fill, inner, *flush)}))
        body = (counter(place, False)[1], *replace(loop, node=inner).body)

        def turns_up_to(end: Node, *first: Node) -> Node:
            return counted_loop("int", place.text, number(0), end, (*first, *body))

        # A whole strip unrolls, and then has wide loads. That is worth a second copy of one statement.
        if is_even := even_test(nest, scope, loop, size):
            nest, turns = nest.requiring(is_even), unrolled(turns_up_to(number(size)))
        elif _is_one_update(without_unused(body[1:], nest.program)):
            # With a collective in it, a thread's items take each turn together.
            some = turns_up_to(count, collective()) if nest.has_items else turns_up_to(count)
            every = unrolled(turns_up_to(number(size)))
            turns = statements(f"if ($0 == {size}) {{ $1; }} else {{ $2; }}", count, [every], [some])[0]
        else:
            turns = unrolled(turns_up_to(count), size if nest.has_items else _UNROLLED)
        left = declare("const int", count.text, expression(f"$0 - $1 < {size} ? $0 - $1 : {size}", loop.stop, first))
        type = loop.type if is_narrow else "long long"
        strips = counted_loop(type, first.text, loop.start, loop.stop, (left, *fill, turns, *flush), number(size))
        return nest.with_body(replaced_in(nest.body, {node: in_place_of(node, strips)}))


def _is_one_update(body: Sequence[Node]) -> bool:
    """An author may have named its two operands."""
    return [node.kind for node in body] in ([*[Kind.DECLARE] * named, Kind.EXPRESSION] for named in range(3))


def even_test(nest: Nest, scope: Scope, loop: Counted, size: int) -> Node | None:
    """That a constant number of turns makes whole strips, if it does in this build."""
    trips = scope.trip_count(loop)
    test = expression(f"$0 % {size} == 0", trips)
    return test if scope.is_constant(trips) and nest.holds(test) else None


def can_stage(load: Access) -> bool:
    is_global = load.buffer and load.scope.role(load.buffer) in (None, Role.PARAMETER)
    is_known = is_replayable((*operands(load), *load.scope.guards), load.scope)
    return bool(is_global and not load.writes and load.is_whole and load.type and is_known)


def can_delay(store: Access, nest: Nest) -> bool:
    """Whether another thread could make it later."""
    is_statement = any(node.kind is Kind.EXPRESSION and node.children[0] is store.writer for node in walk(*nest.body))
    has_own_place = all(axis.name in store.scope.sources(store.node) for axis in nest.axes if axis.tile > 1)
    is_plain = store.writer.kind is Kind.ASSIGN and is_statement and has_own_place
    return is_plain and can_stage(replace(store, writer=NOTHING))


def _is_own_row(access: Access, found: Sequence[Access], loop: Counted, nest: Nest) -> bool:
    """Whether each turn stores the next element of a row, and touches no other of that buffer."""
    same = [each for each in found if each.buffer == access.buffer]
    stores, guards = [each for each in same if each.writes], access.scope.guards
    if not stores or access.index is None or not _gains(access, loop, nest):
        return False
    stride = nest.program.atoms.stride(access.index, loop.counter)
    is_alike = all(
        (each.index, each.scope.guards, each.scope.loops) == (access.index, guards, access.scope.loops)
        and each.node.text == access.node.text  # another spelling would get a tile of its own
        and (can_delay(each, nest) if each.writes else can_stage(each))
        for each in same
    )
    return is_alike and bool(stride and stride.constant)


def _repeats(access: Access, load: Access) -> bool:
    """Whether it reads the load's element again, under more guards."""
    is_same = access.index is not None and access.place == load.place and access.node.text == load.node.text
    is_within = access.scope.guards[: len(load.scope.guards)] == load.scope.guards
    return is_same and is_within and access.is_whole and not access.writes and not load.writes


def _gains(load: Access, loop: Counted, nest: Nest) -> bool:
    sources, tiled = load.scope.sources(load.node), [axis for axis in nest.axes if axis.tile > 1]
    if loop.counter not in sources or not any(axis.name in sources for axis in tiled):
        return False
    is_scattered = load.stride(loop.counter) in (1, -1) and load.stride(nest.bound.lane_axis) not in (0, 1, -1)
    return is_scattered or any(axis.name not in sources for axis in tiled)


def tiles_for(
    nest: Nest, found: Sequence[Access], strip: Side | None
) -> tuple[Nest, list[Node], dict[Node, Node], list[Node]]:
    """The statements that fill them, the element that stands for each access, and the statements that store them."""
    groups, elements = defaultdict[object, list[Access]](list), dict[Node, Node]()
    loaders, writers = [], []
    for access in found:
        groups[access.place, access.node.text, *map(access.scope.key, access.scope.guards)].append(access)
    for group in groups.values():
        first, sides = group[0], sides_of(group[0], nest, strip)
        nest, tile, layout = _with_tile(nest, first, sides)
        elements |= {each.node: subscript(name(tile), *(side.place for side in layout)) for each in group}
        verbs = []
        if first.reads or any(each.reads and each.node in walk(first.writer) for each in group):
            nest, loader = _loader(nest, first, sides, tile, layout, is_repeated=bool(strip))
            loaders.append(commented(loader, f"The block loads its part of `{first.buffer}`."))
            verbs.append("read")
        if any(each.writes for each in group):
            writer = _writer(nest, first, sides, tile, layout)
            writers.append(commented(writer, f"Neighbouring threads store neighbouring elements of `{first.buffer}`."))
            verbs.append("written")
        shape = " x ".join(str(side.size) for side in layout)
        text = f"`{first.buffer}` is {' and '.join(verbs)} through a {shape} tile in shared memory"
        nest = nest.noting("tile", first.node.line, text, first.buffer)
    return nest, loaders, elements, writers


def _loader(
    nest: Nest, load: Access, sides: Sequence[Side], tile: str, layout: Sequence[Side], is_repeated: bool
) -> tuple[Nest, Node]:
    # A guarded store holds on to a predicate register, and too few of those keep loads from starting together.
    is_filled = nest.has_items or prod(side.size for side in sides) > 4 * nest.bound.threads
    # Past an edge, the nearest element that the author reads is loaded again, and then no guard is needed.
    is_clamped = is_repeated and is_filled and not load.scope.guards and not nest.bound.keeps_launch

    def work(places: Mapping[str, Node]) -> tuple[Sequence[Node], Sequence[Node], Sequence[Node]]:
        element = subscript(name(tile), *(places[side.variable] for side in layout))
        if is_clamped or not is_filled:
            return (), statements("$0 = $1;", element, load.node), ()
        nest.release(value := nest.fresh("value"))
        empty = declare(load.type, value, Node(Kind.LIST, "={"))
        return [empty], statements(f"{value} = $0;", load.node), statements(f"$0 = {value};", element)

    loader = sweep(nest, load, sides, work, is_clamped)
    return replace(nest, filled=nest.filled | {tile}) if is_filled else nest, loader


def _writer(nest: Nest, store: Access, sides: Sequence[Side], tile: str, layout: Sequence[Side]) -> Node:
    def work(places: Mapping[str, Node]) -> tuple[Sequence[Node], Sequence[Node], Sequence[Node]]:
        return (), statements("$0 = $1;", store.node, subscript(name(tile), *(places[s.variable] for s in layout))), ()

    return sweep(nest, store, sides, work)


def sides_of(access: Access, nest: Nest, strip: Side | None) -> list[Side]:
    """In the order of memory: the last has the least stride."""
    sources = access.scope.sources(access.node)
    sides = [Side.of(axis) for axis in nest.axes if axis.tile > 1 and axis.name in sources] + ([strip] if strip else [])
    return sorted(sides, key=lambda side: -abs(access.stride(side.variable) or 2**40))


def _with_tile(nest: Nest, access: Access, sides: Sequence[Side]) -> tuple[Nest, str, list[Side]]:
    """Laid out so that neither those who fill it nor those who use it meet in a bank."""
    tile, layout, padding = nest.fresh(f"{access.buffer}_tile"), list(sides), 0
    runs = [side for side in sides for axis in nest.axes if axis.name == side.variable and axis.run > 1]
    if runs:
        layout = [*(side for side in sides if side is not runs[0]), runs[0]]
        padding = 0 if runs[0] is sides[-1] else 4
    elif len(sides) > 1 and sides[-1].size % 2 == 0:
        lanes = next((axis.threads for axis in nest.axes if axis.name == nest.bound.lane_axis), 1)
        is_across = any(side.variable == nest.bound.lane_axis for side in sides[:-1])
        padding = int(
            is_across or (sides[-1].variable != nest.bound.lane_axis and sides[-1].size > lanes and lanes < WARP)
        )
    extents = [*(side.size for side in layout[:-1]), layout[-1].size + padding]
    return nest.with_shared(access.type, tile, extents, 0 if padding % 4 else 16), tile, layout
