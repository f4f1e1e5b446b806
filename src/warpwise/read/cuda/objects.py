"""Constructing and copying structs."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import pairwise

from warpwise.errors import Unsupported
from warpwise.read.cuda import calls, expressions, initializers, opaque, places, printed
from warpwise.read.cuda.context import Context
from warpwise.read.cuda.syntax import ClangType, Kind, Node, Tree
from warpwise.read.cuda.types import CLOSURE, is_array, is_record, translate, type_of
from warpwise.read.cuda.unit import in_prelude
from warpwise.read.cuda.values import Either, Group, LocalPointer, Memory, Place, Pointer, Record, Value, blank


def construct(context: Context, node: Node, constructor: Node) -> Value:
    """In a temporary, whose value is then copied to where it belongs."""
    cursor, definition = constructor.cursor, constructor.definition or constructor
    if type_of(node) == CLOSURE:
        return expressions.value(context, node.arguments[0])
    require_plain_copies(node.type, node.tree)
    if cursor.is_default_method() and (cursor.is_copy_constructor() or cursor.is_move_constructor()):
        return expressions.value(context, node.arguments[0])
    if cursor.is_default_method() and node.type.is_pod():
        return blank(type_of(node))
    if in_prelude(constructor) and constructor.name == "dim3":
        return Record(tuple(expressions.number(context, argument) for argument in node.arguments))
    if definition.body is None and not cursor.is_default_method():
        if in_prelude(constructor):
            return opaque.call(context, node, constructor)
        raise Unsupported(f"the body of `{constructor.name}` is not in this file or its headers")
    if is_array(node.type):
        raise Unsupported(f"an array of `{constructor.name}`, which has a constructor, is not supported")
    temporary = places.allocate(context, context.key(node), type_of(node), None)
    calls.inline(context, node, definition, as_place=False, constructed=temporary)
    value = places.read(context, temporary, context.span(node))
    if _points_into(value, list(_within(temporary))):
        raise Unsupported(f"`{constructor.name}` keeps a pointer to itself, which is not supported")
    return value


def initialize_members(context: Context, call: Node, constructor: Node, this: Place) -> None:
    """In the order of their declarations."""
    written = {
        name.referenced: given for name, given in pairwise(constructor.children) if name.kind is Kind.MEMBER_REFERENCE
    }
    if set(written.values()) != set(constructor.operands):
        raise Unsupported(f"`{constructor.name}` calls another constructor, which is not supported")
    for field in map(call.tree.node, call.type.get_fields()):
        given = written.get(field) or (field.operands[-1] if printed.has_default_value(field) else None)
        if given:
            initializers.initialize(context, places.part(context, this, field.name), given, context.span(call))
        elif not field.type.is_pod():
            raise Unsupported(f"the constructor of the member `{field.name}` is not supported")


def copy(context: Context, node: Node, as_place: bool) -> Value:
    """An `operator=` that the compiler wrote."""
    require_plain_copies(node.type, node.tree)
    if len(node.arguments) != 2:
        raise Unsupported("calling `operator=` by its name is not supported")
    left, right = node.arguments
    value = expressions.value(context, right)
    target = expressions.place(context, left)
    stored = places.write(context, target, value, context.span(left))
    return places.address_of(target) if as_place else stored


def require_plain_copies(type: ClangType, tree: Tree) -> None:
    """The tree does not show where destructors run, nor which copies are left out."""
    while is_array(type):
        type = type.get_array_element_type().get_canonical()
    if not is_record(type) or type.is_pod() or translate(type, tree) == CLOSURE:
        return
    declaration = tree.node(type.get_declaration())
    for each in (declaration, declaration.template, declaration.template and declaration.template.definition):
        for method in each.children if each else ():
            cursor = method.cursor
            copies = cursor.is_copy_constructor() or cursor.is_move_constructor() or method.name == "operator="
            if (
                copies or method.kind is Kind.DESTRUCTOR or cursor.is_virtual_method()
            ) and not cursor.is_default_method():
                raise Unsupported(
                    f"`{declaration.name}` has a destructor, virtual methods or its own way to be copied, "
                    "which is not supported"
                )
    for field in type.get_fields():
        require_plain_copies(field.type.get_canonical(), tree)


def _within(place: Place) -> Iterator[Place]:
    yield place
    for inner in place.members.values() if isinstance(place, Group) else ():
        yield from _within(inner)


def _points_into(value: Value, own: list[Place]) -> bool:
    match value:
        case Record(inner):
            return any(_points_into(each, own) for each in inner)
        case Either(_, first, second):
            return _points_into(first, own) or _points_into(second, own)
        case Pointer(slot):
            return any(isinstance(place, Memory) and place.pointer.slot == slot for place in own)
    return isinstance(value, LocalPointer) and value.place in own
