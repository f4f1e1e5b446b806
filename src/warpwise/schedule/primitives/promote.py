"""Keeps in a register what a loop reads and writes again and again."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from warpwise.analysis.legality import Declined, Needless
from warpwise.analysis.syntax.accesses import Access, accesses, effects, refuse_effects
from warpwise.analysis.syntax.calls import Effect, is_element
from warpwise.analysis.syntax.scope import MEMORY, Scope, assigned, jumps
from warpwise.schedule.nest import Nest
from warpwise.source.build import binary, cast, declare, name, number
from warpwise.source.conditions import all_of, guarded
from warpwise.source.parse import expression, statements
from warpwise.source.tree import Kind, Node
from warpwise.source.walk import declared_in, replaced, replaced_in, walk


@dataclass(frozen=True, slots=True)
class Promote:
    def apply(self, nest: Nest) -> Nest:
        refuse_hidden_writes(nest)
        first, reasons = nest, list[Declined]()
        while promoted := next(_promotions(nest, reasons), None):
            nest = promoted
        if nest is first:
            raise reasons[0] if reasons else Needless("no loop updates one element again and again")
        return nest


def refuse_hidden_writes(nest: Nest) -> None:
    """A helper may change a variable that it gets by reference."""
    refuse_effects(nest.body, nest.scope, Effect.UNKNOWN)


def is_invariant(nodes: Sequence[Node], loop: Node, inside: Scope) -> bool:
    own = declared_in(loop)
    return not inside.sources(*nodes) & {MEMORY, *own, *assigned(loop, whole=True)}


def tests_that_it_runs(access: Access, loop: Node) -> list[Node] | None:
    """All that decides whether the loop makes the access, if that can be tested before the loop."""
    scope, tests = access.scope, []
    for node in scope.path[scope.path.index(loop) :]:
        if node.kind is not Kind.DECLARE:
            if node.is_statement and not scope.counted(node):
                return None
            tests.append(scope.runs(found) if (found := scope.counted(node)) else node)
    own = declared_in(loop)
    if any(jumps(loop)) or not is_invariant(tests, loop, scope) or scope.program.names(*tests) & own:
        return None
    return tests


def rounds_a_product(store: Access) -> bool:
    """Through a variable, the compiler could fuse it with a later sum, and give other bits."""

    def may_be_product(value: Node) -> bool:
        if value.kind is Kind.BINARY and value.text in ("+", "-", "/"):
            # A division by a power of two is a product to the compiler.
            return value.text == "/" and store.scope.is_constant(value.children[1])
        if value.kind in (Kind.PARENTHESES, Kind.CAST, Kind.CHOICE) or value.text in ("-", "+"):
            return any(map(may_be_product, value.children[value.kind is Kind.CHOICE :]))
        if value.kind is Kind.CALL:
            return value.text in store.scope.program.around.macros or value.text in store.scope.program.around.functions
        return value.text == "*" if value.kind is Kind.BINARY else bool(value.words & store.scope.variables.keys())

    writer = store.writer
    if writer.kind is not Kind.ASSIGN or store.scope.is_integer(store.node):
        return False
    return may_be_product(writer.children[1] if writer.text == "=" else binary(writer.text[:-1], *writer.children))


def reloads_a_product(found: Sequence[Access]) -> bool:
    """Once no other load stands between its store and the next, the compiler drops the store, and fuses."""

    def comes_first(load: Access, store: Access) -> bool:
        """In each turn, and with another element than in the turns before."""
        loop = store.scope.counted(store.scope.loops[-1]) if store.scope.loops else None
        stride = store.scope.program.atoms.stride(store.index, loop.counter) if loop and store.index else None
        is_earlier = found.index(load) < found.index(store) and load.index == store.index
        return load.node in walk(store.writer) or bool(is_earlier and stride and stride.constant)

    stores = (each for each in found if each.writes and rounds_a_product(each))
    pairs = ((load, store) for store in stores for load in found if load.reads and load.buffer == store.buffer)
    return not all(comes_first(*pair) for pair in pairs)


def _promotions(nest: Nest, reasons: list[Declined]) -> Iterator[Nest]:
    for loop, scope in nest.scope.visit(nest.body):
        found = accesses([loop], scope) if scope.counted(loop) and not any(effects([loop], scope)) else []
        for store in (each for each in found if each.writes and each.is_whole and each.type and each.buffer):
            same = [each for each in found if each.buffer == store.buffer]
            is_one = all(
                each.is_whole and each.place == store.place and each.node.kind is store.node.kind for each in same
            )
            subscripts = [each.children[-1] for each in walk(store.node) if is_element(each)]
            operands = store.node.children if store.node.kind is Kind.CALL else subscripts
            changing = declared_in(loop) | assigned(loop, whole=True)
            is_fixed = is_invariant(operands, loop, store.scope) and not nest.program.names(store.node) & changing
            # Wherever another access is made, so is this store.
            is_one = is_one and all(_conditions(store) <= _conditions(each) for each in same)
            if is_one and is_fixed and (tests := tests_that_it_runs(store, loop)) is not None:
                try:
                    yield _promoted(nest, loop, store, found, tests)
                except Declined as reason:
                    reasons.append(reason)


def _conditions(access: Access) -> set[object]:
    return {*access.scope.loops, *map(access.scope.key, access.scope.guards)}


def _promoted(nest: Nest, loop: Node, store: Access, found: Sequence[Access], tests: Sequence[Node]) -> Nest:
    same, line = [each for each in found if each.buffer == store.buffer], store.node.line
    if not any(each.reads and _conditions(each) == _conditions(store) for each in same):
        raise Declined(f"`{store.buffer}` is written on line {line} whether or not it is read")
    if any(map(rounds_a_product, same)) and sum(each.reads for each in same) > 1:
        raise Declined(f"the store on line {line} rounds a product, which the compiler would otherwise fuse with a sum")
    if any(each.is_shared and "extern" in each.scope.variables[each.buffer].type for each in found):
        raise Declined("its arrays in dynamic shared memory may overlap")
    nest = nest.needing_apart(
        (store.buffer, each.buffer) for each in found if each not in same and each.may_overlap(store)
    )
    value = nest.fresh(f"{store.buffer}_value")
    tests = [test for test in tests if not _is_always_true(test, store.scope)]
    zero = number(0) if store.type in ("float", "double", "int") else cast(store.type, number(0))
    first = expression("$0 ? $1 : $2", all_of(tests), store.node, zero) if tests else store.node
    inner = replaced(loop, {each.node: name(value) for each in same})
    code = (
        declare(store.type, value, first),
        replace(inner, lead=loop.lead),
        *guarded(tests, statements(f"$0 = {value};", store.node)),
    )
    text = f"`{store.buffer}` is updated in a register, and stored once after the loop"
    return nest.with_body(replaced_in(nest.body, {loop: code})).noting("registers", line, text, store.buffer)


def _is_always_true(test: Node, scope: Scope) -> bool:
    return not scope.program.names(test) and bool(scope.value(test))
