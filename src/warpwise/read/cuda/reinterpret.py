"""The bytes of one value, seen as a value of another type."""

from __future__ import annotations

from collections.abc import Iterator
from functools import reduce

from warpwise.errors import Unsupported
from warpwise.ir import build
from warpwise.ir.exprs import Apply, Expr
from warpwise.ir.operators import Operator
from warpwise.ir.types import BOOL, U8, Array, Foreign, Scalar, Struct, Type, Vector
from warpwise.read.cuda.types import UNSIGNED, member, members
from warpwise.read.cuda.values import Record, Value, as_expr

Pieces = list[tuple[int, Expr]]  # numbers, each with its offset in bytes


def pieces(value: Value, type: Type, offset: int = 0) -> Pieces:
    if isinstance(type, Scalar):
        return [(offset, as_expr(value))]
    keys = [key for key, _ in members(type)]
    inner = value.values if isinstance(value, Record) else [build.lane(as_expr(value), at) for at in range(len(keys))]
    fields = (member(type, key) for key in keys)
    return [
        piece
        for field, part in zip(fields, inner, strict=True)
        for piece in pieces(part, field.type, offset + field.offset)
    ]


def joined(source: Pieces, type: Type, offset: int = 0) -> Value:
    """Bytes that no piece covers are padding, and count as zero."""
    if isinstance(type, Scalar):
        return _number(source, type, offset)
    fields = (member(type, key) for key, _ in members(type))
    inner = tuple(joined(source, field.type, offset + field.offset) for field in fields)
    return Apply(Operator.PACK, tuple(map(as_expr, inner)), type) if isinstance(type, Vector) else Record(inner)


def overwritten(old: Pieces, value: Value, type: Type, offset: int) -> Pieces:
    end, kept = offset + type.size, []
    for at, piece in old:
        if at >= end or at + piece.type.size <= offset:
            kept.append((at, piece))
        else:
            rest = (byte for byte in range(at, at + piece.type.size) if not offset <= byte < end)
            kept += [(byte, _number([(at, piece)], U8, byte)) for byte in rest]
    return kept + pieces(value, type, offset)


def is_numeric(type: Type) -> bool:
    if isinstance(type, Array):
        return is_numeric(type.element)
    return (
        all(is_numeric(field.type) for field in type.fields)
        if isinstance(type, Struct)
        else not isinstance(type, Foreign)
    )


def reinterpreted(value: Value, source: Type, target: Type) -> Value:
    if target.size > source.size:
        raise Unsupported("a cast that reaches beyond a local variable is not supported")
    return value if source == target else joined(pieces(value, source), target)


def _number(source: Pieces, type: Scalar, offset: int) -> Expr:
    for at, piece in source:
        if at == offset and piece.type.size == type.size:
            return _same_bits(piece, type)
    found = list(_overlaps(source, type, offset))
    bits = reduce(lambda low, high: build.binary(Operator.BIT_OR, low, high), found) if found else build.const(0)
    return _same_bits(build.cast(bits, UNSIGNED[type.size]), type)


def _overlaps(source: Pieces, type: Scalar, offset: int) -> Iterator[Expr]:
    for at, piece in source:
        if at < offset + type.size and offset < at + piece.type.size:
            bits = build.cast(
                _same_bits(piece, UNSIGNED[piece.type.size]), UNSIGNED[max(piece.type.size, type.size, 4)]
            )
            if at != offset:
                bits = build.binary(Operator.SHL if at > offset else Operator.SHR, bits, 8 * abs(at - offset))
            yield build.cast(bits, UNSIGNED[max(type.size, 4)])


def _same_bits(value: Expr, type: Scalar) -> Expr:
    if value.type == type or BOOL in (value.type, type):
        return build.cast(value, type)
    return Apply(Operator.BITCAST, (value,), type)
