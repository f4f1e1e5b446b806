"""Subscripts, slices, fields and shapes, and the loads and stores that they lead to."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce

from warpwise.errors import Unsupported
from warpwise.ir import build
from warpwise.ir.exprs import Call, Const, Expr
from warpwise.ir.kernel import MemoryClass, Origin
from warpwise.ir.operators import Operator
from warpwise.ir.ops import Address, Load, Span, Store
from warpwise.ir.types import I64, Array, Scalar, Struct, Type
from warpwise.read.python.arguments import ArgumentType
from warpwise.read.python.context import Context, number
from warpwise.read.python.helpers import WRAP_INDEX
from warpwise.read.python.promotion import convert
from warpwise.read.python.values import Axis, Place, Static, Value, View, describe

ZERO, ONE = build.const(0, I64), build.const(1, I64)
_MOST_AXES = 8


@dataclass(frozen=True, slots=True)
class Slice:
    start: Value | None
    stop: Value | None


class Shape(tuple[Value, ...]):
    """`array.shape`, which remembers its array in case that has more axes than was guessed."""

    array: View


def nested(slot: int, type: Type, within: Address | None = None) -> View:
    """The view of an array whose type has its shape."""
    axes = []
    while isinstance(type, Array):
        axes.append(Axis(ZERO, build.const(type.count, I64)))
        type = type.element
    assert isinstance(type, Scalar | Struct)
    return View(slot, type, tuple(axes), within=within)


def product(factors: Sequence[Expr]) -> Expr:
    return reduce(build.mul, factors) if factors else ONE


def shape(array: View) -> Shape:
    extents = Shape(axis.extent for axis in array.open_axes if axis.extent)
    if len(extents) < len(array.open_axes):
        raise Unsupported("the size of dynamic shared memory is not supported")
    extents.array = array
    return extents


def expect_more_axes(context: Context, value: Value, count: int = 1) -> None:
    """Returns only if no guessed type is to blame for the lack of them."""
    context.provenance.reconsider(
        suspects(context, value), lambda guess: replace(guess, ndim=min((guess.ndim or 0) + count, _MOST_AXES))
    )


def expect_type(context: Context, value: Value, wanted: ArgumentType) -> None:
    context.provenance.reconsider(
        suspects(context, value),
        lambda guess: replace(guess, element=wanted.element, ndim=max(guess.ndim or 0, wanted.ndim or 0)),
    )


def suspects(context: Context, value: Value) -> set[str]:
    """The parameters from which the value has its type."""
    if not isinstance(value, View | Place):
        return context.provenance.parameters(value)
    binding = context.bindings[value.slot if isinstance(value, View) else value.address.slot]
    return {binding.name} if binding.origin is Origin.PARAMETER else set()


def subscript(context: Context, base: Value, indices: Sequence[Value | Slice]) -> View | Place:
    match indices:
        case [Static(str(name))]:
            return field(context, base, name)
    if not isinstance(base, View):
        expect_more_axes(context, base)
        raise Unsupported(f"{describe(base)} cannot be indexed")
    if (extra := len(indices) - len(base.open_axes)) > 0:
        expect_more_axes(context, base, extra)
        raise Unsupported(f"`{_name(context, base)}` has {len(base.open_axes)} axes, and gets {len(indices)} indices")
    remaining = list(indices)
    axes = [axis if axis.indexed or not remaining else _narrowed(context, axis, remaining.pop(0)) for axis in base.axes]
    view = replace(base, axes=tuple(axes))
    return view if view.open_axes else Place(_address(view), view.element)


def field(context: Context, base: Value, name: str) -> View | Place:
    record = base.element if isinstance(base, View) else base.type if isinstance(base, Place) else None
    if not isinstance(record, Struct) or name not in (field.name for field in record.fields):
        _expect_field(context, base, name)
        raise Unsupported(f"`.{name}` is neither a supported attribute nor the field of a known record")
    type = record.field(name).type
    if isinstance(base, View):
        if not isinstance(type, Scalar | Struct):
            raise Unsupported(f"the field `{name}` is an array: index the records first")
        return replace(base, element=type, fields=(*base.fields, name))
    assert isinstance(base, Place)
    address = replace(base.address, path=(*base.address.path, name))
    return Place(address, type) if isinstance(type, Scalar | Struct) else nested(address.slot, type, address)


def read(context: Context, target: Value, span: Span) -> Value:
    """Arrays and records are references, so only a number is loaded."""
    if not isinstance(target, Place) or isinstance(target.type, Struct):
        return target
    result = context.flow.temporary(target.type)
    context.flow.ops.append(Load(result, target.address, span=span))
    for parameter in suspects(context, target):
        context.provenance.comes_from(result, parameter)
    return result


def write(context: Context, target: Value, value: Value, span: Span) -> None:
    if not isinstance(target, Place):
        raise Unsupported("assigning to a whole array or to a slice is not supported")
    if isinstance(target.type, Scalar):
        context.flow.ops.append(Store(writable(context, target), convert(number(value), target.type), span=span))
        return
    if not isinstance(value, Place) or value.type != target.type:
        raise Unsupported(f"a record is assigned {describe(value)} of another type")
    for member in target.type.fields:
        source = read(context, field(context, value, member.name), span)
        write(context, field(context, target, member.name), source, span)


def writable(context: Context, place: Place) -> Address:
    if context.bindings[place.address.slot].memory_class is MemoryClass.CONSTANT:
        raise Unsupported(f"`{_name(context, place)}` is constant, and is written")
    return place.address


def _name(context: Context, array: View | Place) -> str:
    return context.bindings[array.slot if isinstance(array, View) else array.address.slot].name


def _expect_field(context: Context, base: Value, name: str) -> None:
    fitting = [record for record in context.records if any(field.name == name for field in record.fields)]
    if len(fitting) == 1:
        context.provenance.reconsider(
            suspects(context, base),
            lambda guess: (
                guess if isinstance(guess.element, Struct) else replace(guess, element=fitting[0], ndim=guess.ndim or 1)
            ),
        )


def _wrapped(context: Context, index: Value, extent: Expr | None) -> Expr:
    """A negative index counts from the end. `signs.py` takes the test out again where there is none."""
    given = context.integer(index, "an index")
    position = convert(given, I64)
    if extent is None or not build.scalar_type(given).is_signed:
        return position
    if isinstance(position, Const):
        return build.add(extent, int(position.value)) if position.value < 0 else position
    return Call(WRAP_INDEX, (position, extent))


def _narrowed(context: Context, axis: Axis, index: Value | Slice) -> Axis:
    if not isinstance(index, Slice):
        return Axis(build.add(axis.start, _wrapped(context, index, axis.extent)), None, indexed=True)

    def clamped(end: Value) -> Expr:
        position = _wrapped(context, end, axis.extent)
        if axis.extent is None or position == ZERO:
            return position
        return build.binary(Operator.MIN, build.binary(Operator.MAX, position, ZERO), axis.extent)

    start = ZERO if index.start is None else clamped(index.start)
    stop = axis.extent if index.stop is None else clamped(index.stop)
    extent = stop if stop is None or start == ZERO else build.binary(Operator.MAX, build.sub(stop, start), ZERO)
    return Axis(build.add(axis.start, start), extent)


def _address(view: View) -> Address:
    subscripts = [axis.start for axis in view.axes]
    if view.within:
        return replace(view.within, path=(*view.within.path, *subscripts, *view.fields))
    if view.strides is None:
        return Address(view.slot, subscripts[0], (*subscripts[1:], *view.fields))
    terms = (
        at if stride == ONE else build.mul(at, stride) for at, stride in zip(subscripts, view.strides, strict=True)
    )
    return Address(view.slot, reduce(build.add, terms) if subscripts else ZERO, view.fields)
