"""The accesses to memory in a list of statements."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from warpwise.analysis.legality import Declined
from warpwise.analysis.polynomial import ZERO, Polynomial
from warpwise.analysis.syntax.calls import (
    CHANGES,
    VALUES,
    Effect,
    effect_of,
    expansion,
    is_element,
    is_write,
    written_through,
)
from warpwise.analysis.syntax.counted import increment
from warpwise.analysis.syntax.scope import Role, Scope
from warpwise.source.render import render
from warpwise.source.tree import NOTHING, Kind, Node, bare
from warpwise.source.types import is_pointer, plain, pointee
from warpwise.source.walk import walk

_REASONS = {
    Effect.UNKNOWN: "may change a variable that is not assigned there",
    Effect.BARRIER | Effect.COLLECTIVE: "makes threads work together",
    Effect.ANYWHERE: "may read or write any memory",
    Effect.THREAD: "depends on the thread that calls it",
    Effect.WRITES: "writes through a pointer, and is no plain store",
    Effect.MESSAGE: "must stay in its place",
}


@dataclass(frozen=True, slots=True, eq=False)
class Access:
    node: Node  # an element, or a call that is given a pointer
    scope: Scope
    buffer: str  # empty if it may be any
    index: Polynomial | None  # in elements
    reads: bool = True
    writer: Node = NOTHING  # the assignment or the call
    is_whole: bool = True  # its value is that of the node, so that a variable could stand for it

    @property
    def writes(self) -> bool:
        return self.writer is not NOTHING

    @property
    def is_atomic(self) -> bool:
        return self.writer.kind is Kind.CALL and self.writer.text.startswith("atomic")

    @property
    def is_shared(self) -> bool:
        return self.scope.role(self.buffer) is Role.SHARED

    @property
    def type(self) -> str:
        type = plain(self.scope.type_of(self.node))
        # A macro that uses a local variable without being given it cannot move by its arguments alone.
        hidden = self.scope.program.around.mentions(self.node.text) if self.node.kind is Kind.CALL else ()
        is_fixed_in_place = any(self.scope.role(each) not in (None, Role.PARAMETER) for each in hidden)
        return "" if "auto" in type or is_fixed_in_place else type

    @property
    def place(self) -> object:
        """Equal for accesses to one element."""
        return self.buffer, self.scope.key(self.node) if self.index is None else self.index

    def stride(self, variable: str) -> int | None:
        """An estimate, in this build and for this launch."""
        program, index = self.scope.program, _guessed_index(self.node, self.scope)
        if index is None or (stride := program.atoms.stride(index, variable)) is None:
            return None if variable in self.scope.sources(self.node) else 0
        return None if program.atoms.sources(stride) else program.value(program.atoms.expression(stride, "long long"))

    def may_overlap(self, other: Access) -> bool:
        is_own = self.is_shared or other.is_shared
        return self.buffer == other.buffer or not (self.buffer and other.buffer) or not is_own


def accesses(statements: Sequence[Node], scope: Scope) -> list[Access]:
    """In the order of the text, without those to the thread's own arrays."""
    found: list[Access] = []
    writers: dict[Node, Node] = {}
    unread, parts = set[Node](), set[Node]()
    for node, here in scope.visit(statements):
        if is_write(node):
            writers[bare(node.children[0])] = node
        elif node.kind is Kind.PREFIX and node.text == "&":
            unread.add(bare(node.children[0]))
        is_field = node.kind is Kind.MEMBER and node.text.startswith(".")
        if is_field or (node.kind is Kind.INDEX and _is_row(bare(node.children[0]), here)):
            parts.add(whole := bare(node.children[0]))
            if node in unread or not is_field:
                unread.add(whole)
            if node in writers:
                writers[whole] = writers[node]
        if node not in unread and not is_field:
            found += _accesses_of(node, here, writers.get(node, NOTHING), node not in parts)
    return [each for each in found if not _is_private(each)]


def _is_row(node: Node, scope: Scope) -> bool:
    """Whether it is a row of an array of arrays, and so no load."""
    while node.kind is Kind.INDEX:
        node = bare(node.children[0])
    variable = scope.variables.get(node.text)
    return node.kind is Kind.NAME and (not variable or variable.is_array or not is_pointer(variable.type))


def _is_private(access: Access) -> bool:
    variable = access.scope.variables.get(access.buffer)
    return bool(variable and variable.role is Role.MUTABLE and variable.is_array)


def _accesses_of(node: Node, scope: Scope, writer: Node, is_whole: bool) -> Iterator[Access]:
    around, reads = scope.program.around, writer.text != "="
    if is_element(node):
        buffer, index = _element(node, scope)
        yield Access(node, scope, buffer, index, reads, writer, is_whole and node.kind is not Kind.MEMBER)
    elif node.kind is Kind.NAME and node.text not in around.macros:
        variable = scope.variables.get(node.text)
        is_outside = not variable and (writer.text or node.text in around.variables)
        if is_outside or (variable and variable.role is Role.SHARED and not variable.is_array):
            yield Access(node, scope, node.text, ZERO, reads, writer, is_whole)
    elif node.kind in (Kind.CALL, Kind.NAME, Kind.METHOD, Kind.OPAQUE):
        effect, pointers = effect_of(node, around), scope.pointers_given_to(node)
        if effect in (Effect.LOAD, Effect.STORE, Effect.ATOMIC):
            buffer, index = locate(node.children[0], scope)
            writer = NOTHING if effect is Effect.LOAD else node
            yield Access(node, scope, buffer, index, effect is not Effect.STORE, writer, effect is Effect.LOAD)
            return
        if effect & CHANGES:
            reads, writer = True, node
        if effect & Effect.WRITES:
            pointers += (each for each in written_through(node, around) if each not in pointers)
        is_value = is_whole and len(pointers) == 1 and effect is Effect.PURE and node.kind is not Kind.METHOD
        yield from (Access(node, scope, locate(each, scope)[0], None, reads, writer, is_value) for each in pointers)
        if effect & (Effect.READS | Effect.ANYWHERE | Effect.UNKNOWN) or (writer is not NOTHING and not pointers):
            yield Access(node, scope, "", None, reads, writer, False)


def _element(node: Node, scope: Scope, guesses: bool = False) -> tuple[str, Polynomial | None]:
    if node.kind is Kind.INDEX and bare(node.children[0]).kind is Kind.INDEX:
        row = bare(node.children[0])
        return _element(row, scope)[0] if _is_row(row, scope) else "", None
    buffer, index = locate(node.children[0], scope, guesses)
    if node.kind is Kind.INDEX and index is not None:
        index += scope.polynomial(node.children[1], guesses)
    return buffer, index


def locate(pointer: Node, scope: Scope, guesses: bool = False) -> tuple[str, Polynomial | None]:
    """The buffer that an expression points into, and at which element."""
    node = bare(pointer)
    if node.kind is Kind.NAME:
        variable = scope.variables.get(node.text)
        if not variable or variable.role in (Role.PARAMETER, Role.SHARED) or variable.is_array:
            return node.text, ZERO
        if variable.role is Role.DEFINITION and variable.scope:
            return locate(variable.declaration.children[0], variable.scope, guesses)
    elif node.kind is Kind.BINARY and node.text in ("+", "-"):
        left, right = node.children
        base, offset = (right, left) if is_pointer(scope.type_of(right)) else (left, right)
        buffer, index = locate(base, scope, guesses)
        step = scope.polynomial(offset, guesses) * (1 if node.text == "+" else -1)
        return buffer, None if index is None else index + step
    elif node.kind is Kind.PREFIX and node.text == "&":
        target = whole = bare(node.children[0])
        while whole.kind is Kind.MEMBER and whole.text.startswith("."):
            whole = bare(whole.children[0])
        if whole.kind is Kind.NAME:
            return whole.text, ZERO if whole is target else None
        buffer, index = _element(whole, scope, guesses) if whole.kind is not Kind.CALL else ("", None)
        return buffer, index if whole is target else None
    elif node.kind is Kind.CAST and is_pointer(node.type):
        buffer, index = locate(node.children[0], scope, guesses)
        given = scope.type_of(node.children[0])
        return buffer, index if is_pointer(given) and pointee(given) == pointee(node.type) else None
    elif node.kind is Kind.MEMBER and node.text.startswith("."):  # an array in a struct, or a pointer to anywhere
        return "", None
    elif increment(node):
        return locate(node.children[0], scope)[0], None
    return "", None


def _guessed_index(node: Node, scope: Scope) -> Polynomial | None:
    if node.kind is Kind.INDEX or node.kind is Kind.PREFIX:
        return _element(node, scope, guesses=True)[1]
    if expanded := expansion(node, scope.program.around):
        inner = next((each for each in walk(expanded) if each.kind is Kind.INDEX), None)
        return _guessed_index(inner, scope) if inner else None
    pointers = scope.pointers_given_to(node) if node.kind is Kind.CALL else []
    if len(pointers) != 1 or (index := locate(pointers[0], scope, guesses=True)[1]) is None:
        return None
    # A helper that takes a pointer and integers most likely adds them.
    offsets = (each for each in node.children if each is not pointers[0] and scope.is_integer(each))
    return index if node.text.startswith(("atomic", "__")) else sum((scope.polynomial(o, True) for o in offsets), index)


def effects(
    statements: Sequence[Node], scope: Scope, among: Effect = ~(VALUES | Effect.STORE)
) -> Iterator[tuple[Effect, Node]]:
    """Of all that is more than a value, a load or a store, unless `among` asks for others."""
    around = scope.program.around
    for node in walk(*statements):
        effect, variable = effect_of(node, around), scope.variables.get(node.text) if node.kind is Kind.NAME else None
        if node.kind is Kind.DECLARE and _is_alias(node):
            effect = Effect.UNKNOWN
        elif around.is_volatile(variable.type if variable else node.type):
            effect = Effect.ANYWHERE
        elif node.kind is Kind.EXPRESSION and (call := bare(node.children[0])).kind is Kind.CALL:
            is_defined = call.text.partition("<")[0] in around.functions or call.text in around.macros
            if not is_defined and not effect_of(call, around):  # then why would it be called?
                effect, node = Effect.UNKNOWN, call
        if effect & among:
            yield effect, node


def _is_alias(declaration: Node) -> bool:
    """Whether a write through it may change another variable."""
    value = bare(declaration.children[-1])
    is_address = value.kind is Kind.PREFIX and value.text == "&" and bare(value.children[0]).kind is Kind.NAME
    return ("&" in declaration.type or is_address) and "const" not in declaration.type


def shows_outside(statements: Sequence[Node], scope: Scope) -> bool:
    """Whether they write global memory or print."""
    is_printed = any(effects(statements, scope, Effect.MESSAGE))
    return is_printed or any(each.writes and not each.is_shared for each in accesses(statements, scope))


def writes_before_accesses(statements: Sequence[Node], scope: Scope) -> Iterator[tuple[Access, Access]]:
    """Each write, with each access that its thread may make after it and that may be to the same memory."""
    found = accesses(statements, scope)
    for at, write in enumerate(found):
        operands = set(walk(write.writer))
        for other_at, other in enumerate(found if write.writes else ()):
            is_repeated = bool(set(write.scope.loops) & set(other.scope.loops))
            is_later = is_repeated or (other_at > at and other.node not in operands)
            if other is not write and is_later and write.may_overlap(other):
                yield write, other


def refuse_effects(statements: Sequence[Node], scope: Scope, refused: Effect) -> None:
    """The reason is the weightiest of all."""
    found = list(effects(statements, scope, refused))
    for kind, why in _REASONS.items():
        if node := next((node for effect, node in found if effect & kind & refused), None):
            what = node.text if node.kind in (Kind.CALL, Kind.NAME, Kind.DECLARE) else render(node).split("(")[0]
            raise Declined(f"`{what or node.type}` on line {node.line} {why}")


def refuse_writing_helpers(statements: Sequence[Node], scope: Scope) -> None:
    """But for those that are like a store: a statement of their own, whose pointers lead to buffers or variables."""
    whole = {node.children[0] for node in walk(*statements) if node.kind is Kind.EXPRESSION}
    calls = {node for _, node in effects(statements, scope, Effect.WRITES)}
    for node, here in scope.visit(statements) if calls else ():
        pointers = (*here.pointers_given_to(node), *written_through(node, here.program.around)) if node in calls else ()
        if any(node not in whole or not _is_plain_target(each, here) for each in pointers):
            refuse_effects([node], here, Effect.WRITES)


def _is_plain_target(pointer: Node, scope: Scope) -> bool:
    buffer = locate(pointer, scope)[0]
    is_variable = bare(pointer).text == "&" and scope.role(buffer) is Role.MUTABLE
    return buffer in scope.program.parameters or (is_variable and not scope.variables[buffer].is_array)
