"""From the work of one item to the code of a thread.

The body is cut at each collective. A thread runs each part for all its items, and a variable that outlives its part
gets an element for each item. Definitions and guards are worked out again in each part, so that a thread whose items
have nothing to do still reaches every barrier.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial, reduce

from warpwise.analysis.legality import Declined
from warpwise.analysis.syntax.accesses import accesses, effects, shows_outside
from warpwise.analysis.syntax.axes import Axis
from warpwise.analysis.syntax.calls import is_element, is_write, variable_of
from warpwise.analysis.syntax.liveness import without_unused
from warpwise.analysis.syntax.scope import MEMORY, THREAD, Role, Scope, assigned, jumps
from warpwise.analysis.syntax.uniformity import Varying
from warpwise.schedule.nest import Nest, has_collective
from warpwise.schedule.replay import needed_declarations, replayed
from warpwise.source.build import binary, block, declare, name, number, subscript
from warpwise.source.conditions import guarded
from warpwise.source.loops import at_most_last, counted_loop, repeated
from warpwise.source.parse import expression, statements
from warpwise.source.tree import LOOPS, NOTHING, Kind, Node, is_zero, statements_of
from warpwise.source.types import constant, is_pointer, plain
from warpwise.source.walk import declared_in, replaced_in, substituted, walk

_EMPTY = Node(Kind.LIST, "={")
_SHOWS = "shows()"  # among a part's axes: items past the extent must skip it


def lower(nest: Nest) -> tuple[tuple[Node, ...], tuple[Node, ...]]:
    """The thread's statements, and all that must hold for them to run."""
    if not nest.binding:
        if nest.axes:
            raise Declined("its threads are not bound to axes")
        return (*nest.before, *nest.body), nest.requires
    lowering = _Lowering(nest := nest.for_next_step())
    code = (*nest.bound.declarations, *nest.before, *_idle_exit(nest), *lowering.whole(), *nest.after)
    code = _with_fewer_ids(without_unused(code, nest.program), nest)
    return code, nest.requiring(*lowering.requires).requires


def _idle_exit(nest: Nest) -> tuple[Node, ...]:
    """The author's grid may go far past the extent, and those blocks would still pass through every barrier."""
    past = [binary(">=", axis.origin, axis.extent) for axis in nest.axes if axis.extent is not NOTHING]
    if not (past and nest.bound.keeps_launch and any(map(has_collective, nest.body))):
        return ()
    return statements("if ($0) return;", reduce(partial(binary, "||"), past))


def _with_fewer_ids(code: tuple[Node, ...], nest: Nest) -> tuple[Node, ...]:
    """A part of an id needs no name if it only goes into other ids, which are given their types anyway."""
    parts = {node.text for node in nest.bound.declarations}
    ids = [node for node in code if node.kind is Kind.DECLARE and node.text in {*parts, *(a.name for a in nest.axes)}]
    elsewhere, values = nest.program.names(*(node for node in code if node not in ids)), dict[str, Node]()
    changes: dict[Node, Sequence[Node]] = {}
    for node in ids:
        changes[node] = [new := substituted(node, values)]
        uses = sum(each.kind is Kind.NAME and each.text == node.text for each in walk(*ids))
        if node.text in parts - elsewhere and (uses == 1 or new.children[0].kind is Kind.MEMBER):
            values[node.text], changes[node] = new.children[0], ()
    return replaced_in(code, changes)


def coordinate(axis: Axis, place: Node | None = None) -> Node:
    """The declaration of an axis's variable."""
    value = axis.origin if axis.tile == 1 else binary("+", axis.origin, place or axis.place)
    value = at_most_last(value, axis.extent) if axis.is_clamped and axis.tile > 1 else value
    return declare(constant(axis.type), axis.name, value)


@dataclass
class _Part:
    """Statements that run one after another for an item."""

    axes: frozenset[str]
    scope: Scope
    entries: tuple[Node, ...]
    statements: list[Node] = field(default_factory=list)


class _Lowering:
    def __init__(self, nest: Nest) -> None:
        self._nest, self._program, self._binding = nest, nest.program, nest.bound
        self._jammed = [axis for axis in nest.axes if axis.items > 1 and nest.has_items]
        self._varying = Varying(nest.axes, nest.body, nest.scope)
        self._domain = {test: axis for axis in nest.axes for test in nest.domain(axis)}
        self._state: dict[Node, str] = {}  # marks, among the entries, where a variable was declared
        self.requires: list[Node] = []

    def whole(self) -> tuple[Node, ...]:
        nest, root = self._nest, self._nest.scope
        once = [coordinate(axis) for axis in nest.axes if axis not in self._jammed]
        entries = tuple(map(coordinate, self._jammed))
        if nest.ragged:
            last = (
                substituted(binary("+", a.origin, a.place), {a.item.text: number(a.items - 1)}) for a in self._jammed
            )
            is_whole = [binary("<", place, axis.extent) for axis, place in zip(self._jammed, last, strict=True)]
            others = [test for test, axis in self._domain.items() if axis not in self._jammed]
            edge = self._lowered(nest.ragged, root, (*entries, *(t for t in self._domain if t not in others)))
            is_even = expression(f"$0 % {self._jammed[0].items} == 0", self._jammed[0].extent)
            whole = self._lowered(nest.body, root, entries)
            if root.key(is_even) in map(root.key, nest.requires):
                split = guarded(is_whole, whole)
            else:
                split = statements("if ($0) { $1; } else { $2; }", is_whole[0], whole, edge)
            code = (*once, *guarded(others, split))
        else:
            code = (*once, *self._lowered(nest.body, root, (*entries, *self._domain)))
        for axis in nest.axes if self._binding.is_serial else ():
            code = (
                (counted_loop("int", axis.item.text, number(0), number(axis.items), code),) if axis.items > 1 else code
            )
        if self._binding.is_persistent:
            axis = nest.axes[0]
            start, step = (expression(f"(long long){each}.x * {axis.tile}") for each in ("blockIdx", "gridDim"))
            return (counted_loop("long long", axis.origin.text, start, axis.extent, code, step),)
        return code

    def _lowered(self, body: Sequence[Node], scope: Scope, entries: tuple[Node, ...]) -> tuple[Node, ...]:
        if not self._varying.is_exact and not any(map(has_collective, body)):
            return self._emitted(_Part(self._every_axis, scope, entries, list(body)), {})
        pieces: list[_Part | tuple[Node, ...]] = []
        state: list[tuple[Node, Scope]] = []
        for (node, here), (_, after) in zip(scope.along(body), list(scope.along([*body, NOTHING]))[1:], strict=True):
            role = after.role(node.text) if node.kind is Kind.DECLARE else None
            last = pieces[-1] if pieces else None
            if has_collective(node):
                pieces.append(tuple(self._compound(node, here, entries)))
            elif (
                role is Role.SHARED
                or node.kind is Kind.INERT
                or (role is Role.DEFINITION and self._is_once(node, here))
            ):
                pieces.insert(len(pieces) - isinstance(last, _Part), (node,))
            elif role is Role.DEFINITION:
                entries += (node,)
                if isinstance(last, _Part):
                    last.statements.append(node)
            else:
                axes = self._varying.of_variable(node.text) if role else self._axes(node, here)
                if not (isinstance(last, _Part) and last.axes == axes):
                    pieces.append(last := _Part(axes, here, entries))
                last.statements.append(node)
                if role:
                    self._state[marker := Node(Kind.INERT)] = node.text
                    entries += (marker,)
                    state.append((node, after))
        return self._joined(pieces, state)

    def _joined(self, pieces: list[_Part | tuple[Node, ...]], state: list[tuple[Node, Scope]]) -> tuple[Node, ...]:
        """A variable that another piece needs is declared outside its own."""
        names = [self._program.names(*(p.statements + list(p.entries) if isinstance(p, _Part) else p)) for p in pieces]
        code: list[Node] = []
        elements: dict[str, Node] = {}
        for at, piece in enumerate(pieces):
            if not isinstance(piece, _Part):
                code += (substituted(node, elements) for node in piece)
                continue
            setters: dict[Node, Sequence[Node]] = {}
            for node, scope in state:
                if node in piece.statements and any(node.text in later for later in names[at + 1 :]):
                    declaration, setters[node], element = self._hoisted(node, scope)
                    code.append(declaration)
                    elements[node.text] = element
            code += (substituted(node, elements) for node in self._emitted(piece, setters))
        for variable, element in elements.items():
            if element.kind is Kind.INDEX and any(
                variable in self._program.around.mentions(each) for n in names for each in n
            ):
                raise Declined(f"a macro uses `{variable}` without being given it")
        return tuple(code)

    def _hoisted(self, node: Node, scope: Scope) -> tuple[Node, Sequence[Node], Node]:
        """Its declaration, what gives an item's element its first value, and that element."""
        *extents, value = node.children
        type = plain(scope.variables[node.text].type.removesuffix("*" * len(extents)))
        axes = [axis for axis in reversed(self._jammed) if axis.name in self._varying.of_variable(node.text)]
        is_empty = value is NOTHING or all(
            is_zero(each) for each in (value.children if value.kind is Kind.LIST else [value])
        )
        if "auto" in type or "&" in node.type or "constexpr" in node.type or (value.kind is Kind.LIST and not is_empty):
            raise Declined(
                f"`{node.text}` on line {node.line} is declared in a way that cannot be split from its value"
            )
        sizes, element = (
            [*(number(axis.items) for axis in axes), *extents],
            subscript(name(node.text), *(a.item for a in axes)),
        )
        if not sizes and value.kind is not Kind.LIST and not scope.sources(value) and not _divisors(value, scope):
            return node, (), element
        if is_pointer(type) and scope.role(node.text) is Role.MUTABLE:
            raise Declined(
                f"the pointer `{node.text}` on line {node.line} moves by steps that are not known in advance"
            )
        declaration = Node(Kind.DECLARE, node.text, (*sizes, _EMPTY), type, lead=node.lead, trail=node.trail)
        return declaration, () if is_empty else statements(f"{node.text} = $0;", value), element

    def _compound(self, node: Node, scope: Scope, entries: tuple[Node, ...]) -> Iterator[Node]:
        if node.kind is Kind.COLLECTIVE:
            yield from node.children
        elif node.kind is Kind.BLOCK:
            yield block(self._lowered(node.children, scope, entries))
        elif node.kind in LOOPS:
            if jump := next(jumps(_body_of(node)), None):
                raise Declined(f"the `{jump.text}` on line {jump.line} would skip work that threads or items share")
            header, inside = [child for child in node.children if child is not _body_of(node)], scope.inside(node)
            header = [part for each in header for part in (each.children if is_write(each) else (each,))]
            if not self._is_uniform(header, inside, node):
                raise Declined(f"the loop on line {node.line} does not take the same turns for all of a block's work")
            body = block(self._lowered(statements_of(_body_of(node)), inside, entries))
            yield node.holding(body if child is _body_of(node) else child for child in node.children)
        elif node.kind is not Kind.IF:
            raise Declined(f"line {node.line} chooses between its statements in a way that threads cannot share")
        elif self._is_uniform([condition := node.children[0]], scope):
            branches = (
                self._lowered(statements_of(each), inner, entries) for each, inner in list(scope.children(node))[1:]
            )
            yield node.holding((condition, *map(block, branches), NOTHING)[:3])
        elif any(each == MEMORY or scope.role(each) is Role.MUTABLE for each in scope.sources(condition)):
            flag = self._nest.fresh("is_taken")
            test = node.holding((name(flag), *node.children[1:]))
            yield from self._lowered((declare("const bool", flag, condition), test), scope, entries)
        else:
            for branch, inner in list(scope.children(node))[1:]:
                code = self._lowered(statements_of(branch), inner, entries + inner.path[len(scope.path) :])
                yield from (block(code),) if any(each.kind is Kind.DECLARE for each in code) else code

    def _is_uniform(self, nodes: Sequence[Node], scope: Scope, loop: Node = NOTHING) -> bool:
        """Whether all items of all threads can work these out as one."""
        if self._varying.is_exact:  # the threads are the author's, who had them reach each barrier together
            return not self._varying.of(nodes, scope) and (loop is not NOTHING or THREAD not in scope.sources(*nodes))
        own = declared_in(*nodes)
        changed = assigned(*(child for child in loop.children if child is not _body_of(loop)), whole=True)
        is_shared = changed <= own and all(
            each in own or self._is_common(each, scope) for each in scope.sources(*nodes)
        )
        return is_shared and not own & assigned(_body_of(loop)) and self._may_divide(nodes, scope)

    def _is_common(self, source: str, scope: Scope) -> bool:
        is_whole_block = any(axis.name == source and axis.tile == 1 for axis in self._nest.axes)
        return is_whole_block or scope.role(source) is Role.COUNTER

    def _is_once(self, definition: Node, scope: Scope) -> bool:
        """Whether a thread can work it out once, outside all guards."""
        sources = scope.sources(definition)
        if any(scope.role(each) is Role.VALUE for each in sources) or sources & self._every_axis:
            return False
        replayed_ones = (scope.variables[each] for each in self._program.names(definition) & scope.variables.keys())
        uses_only_such = all(
            v.role is not Role.DEFINITION or self._is_once(v.declaration, v.scope or scope) for v in replayed_ones
        )
        return uses_only_such and self._may_divide([definition], scope)

    def _may_divide(self, nodes: Sequence[Node], scope: Scope) -> bool:
        """A guard may have kept a divisor from being zero."""
        divisors = [divisor for node in nodes for divisor in _divisors(node, scope)]
        if any(scope.sources(divisor) for divisor in divisors):
            return False
        self.requires += (binary("!=", scope.inlined(divisor), number(0)) for divisor in divisors)
        return True

    @property
    def _every_axis(self) -> frozenset[str]:
        return frozenset(axis.name for axis in self._jammed)

    def _axes(self, node: Node, scope: Scope) -> frozenset[str]:
        axes = self._varying.of_statement(node, scope) & self._every_axis
        return axes | {_SHOWS} if self._varying.is_exact and shows_outside([node], scope) else axes

    def _emitted(self, part: _Part, setters: dict[Node, Sequence[Node]]) -> tuple[Node, ...]:
        body = [each for node in part.statements for each in setters.get(node, (node,))]
        if not (inside := without_unused(body, self._program)):
            return ()
        found = accesses(part.statements, part.scope)
        is_repeatable = self._varying.is_exact and _SHOWS not in part.axes
        entries = [entry for entry in part.entries if not (is_repeatable and entry in self._domain)]
        if self._jammed and all(each.buffer in self._nest.filled for each in found) and self._is_harmless(part):
            entries = self._without_needless_guards(
                entries, assigned(*part.statements) | {n.text for n in setters}, part
            )
        lead = inside[0].lead if self._jammed and "#" not in inside[0].lead else ""
        inside = (replace(inside[0], lead=""), *inside[1:]) if lead.strip() else inside
        code = replayed([entry for entry in entries if entry not in self._state], inside, self._program)
        for axis in self._jammed:
            code = (repeated(axis.item.text, axis.items, code),) if axis.name in part.axes else code
        first_items = {axis.item.text: number(0) for axis in self._jammed if axis.name not in part.axes}
        code = tuple(substituted(node, first_items) for node in code)
        if len(code) > 1 or code[0].kind is Kind.DECLARE:
            is_whole = part.entries == () or not any(node.kind is Kind.DECLARE for node in code)
            code = code if is_whole or code == inside else (block(code),)
        return (replace(code[0], lead=lead.rstrip() + code[0].lead), *code[1:]) if lead.strip() else code

    def _is_harmless(self, part: _Part) -> bool:
        """Whether it can run on made-up values."""
        for node, scope in part.scope.visit(part.statements):
            may_stray = is_element(node) and self._may_stray(node, scope)
            if node.kind in LOOPS or may_stray or (not node.is_statement and _divisors(node, scope)):
                return False
        return not any(effects(part.statements, part.scope))

    def _may_stray(self, element: Node, scope: Scope) -> bool:
        """A tile has a place for every item. In the author's array, a guard may be what keeps an index inside."""
        if variable_of(element) not in self._nest.filled:
            return element.kind is not Kind.INDEX or not scope.is_constant(element.children[1])
        return any(scope.role(each) in (Role.VALUE, Role.MUTABLE) for each in scope.sources(element.children[-1]))

    def _without_needless_guards(self, entries: list[Node], written: frozenset[str], part: _Part) -> list[Node]:
        """A guard is not needed for a variable that is declared under it, since the guarded code alone reads that."""
        outer = written & part.scope.variables.keys()
        places = [at for at, entry in enumerate(entries) if self._state.get(entry) in outer]
        first = min(places, default=len(entries)) if len(places) >= len(outer) else 0
        needed = needed_declarations(entries, part.statements, self._program)
        if any(_divisors(node, part.scope) for node in (*needed, *part.statements)):
            return entries
        return [entry for at, entry in enumerate(entries) if entry.is_statement or at > first]


def _body_of(loop: Node) -> Node:
    return loop.children[0 if loop.kind is Kind.DO else -1] if loop.kind in LOOPS else NOTHING


def _divisors(node: Node, scope: Scope) -> list[Node]:
    """Those of integers, which may be zero."""
    divisions = (each for each in walk(node) if each.text in ("/", "%", "/=", "%=") and len(each.children) == 2)
    divisors = (each.children[1] for each in divisions if all(map(scope.is_integer, each.children)))
    return [divisor for divisor in divisors if not scope.is_constant(divisor)]
