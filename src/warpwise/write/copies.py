"""Turns each asynchronous copy into a loop over the items that it moves."""

from __future__ import annotations

from dataclasses import replace

from warpwise.errors import Unsupported
from warpwise.ir import build
from warpwise.ir.exprs import Apply, Const, Expr, Var
from warpwise.ir.kernel import BindingSlot, KernelDescriptor, MemoryClass, Semantics
from warpwise.ir.operators import Operator
from warpwise.ir.ops import AsyncCopy, AsyncWait, Let, Load, Op, Store
from warpwise.ir.types import U32, Scalar, innermost
from warpwise.ir.walk import expand, walk
from warpwise.write import sharing
from warpwise.write.lowered import StartCopy

_WORD = 4
_ASYNC_SIZES = (4, 8, 16)


def lower_copies(kernel: KernelDescriptor) -> KernelDescriptor:
    copies = [op for op in walk(kernel.body.ops) if isinstance(op, AsyncCopy)]
    values = {op.result: op.value for op in walk(kernel.body.ops) if isinstance(op, Let)}
    loops = {copy: _Copy(kernel, copy, values).ops() for copy in copies}
    in_flight = {copy.tag for copy in copies if any(isinstance(op, StartCopy) for op in walk(loops[copy]))}

    def lowered(op: Op) -> list[Op]:
        if isinstance(op, AsyncCopy):
            return loops[op]
        return [] if isinstance(op, AsyncWait) and op.tag not in in_flight else [op]

    return replace(kernel, body=expand(kernel.body, lowered))


class _Copy:
    def __init__(self, kernel: KernelDescriptor, copy: AsyncCopy, values: dict[Var, Expr]) -> None:
        self._kernel, self._copy, self._values = kernel, copy, values
        self._source, self._destination = kernel.binding(copy.source), kernel.binding(copy.destination)
        self._item = innermost(self._destination.element_type)
        self._in_words = kernel.semantics is Semantics.VYRE

    def ops(self) -> list[Op]:
        copy, source_item = self._copy, innermost(self._source.element_type)
        both_numbers = isinstance(source_item, Scalar) and isinstance(self._item, Scalar)
        if source_item != self._item and not (both_numbers and source_item.size == self._item.size):
            raise self._refusal("their elements differ")
        counter = Var(U32, "item")
        source = sharing.item_address(self._source, self._number(copy.source_offset, counter))
        destination = sharing.item_address(self._destination, self._number(copy.destination_offset, counter))
        moves: list[Op] = []
        for path, type in sharing.pieces(self._item):
            to, origin = sharing.within(destination, path), sharing.within(source, path)
            if type.size in _ASYNC_SIZES and _can_overlap_work(self._source, self._destination):
                moves.append(StartCopy(to, origin, type))
            else:
                moves += [Load(value := Var(type), origin), Store(to, value)]
        count = build.cast(self._items(copy.size, round_up=True), U32)
        return [replace(sharing.over(self._kernel, counter, count, moves, copy.cooperative), span=copy.span)]

    def _refusal(self, reason: str) -> Unsupported:
        names = f"from `{self._source.name}` to `{self._destination.name}`"
        return Unsupported(f"the copy {names} cannot be written as source code: {reason}", self._copy.span.line)

    def _number(self, offset: Expr, counter: Var) -> Expr:
        first = self._items(offset, round_up=False)
        first = first if first.type.size == 8 else build.cast(first, U32)
        return counter if build.is_const(first, 0) else build.add(first, build.cast(counter, first.type))

    def _items(self, byte_count: Expr, round_up: bool) -> Expr:
        """vyre counts whole words. Elsewhere, a copy of part of a number is a fault."""
        size = self._item.size
        if self._is_multiple(byte_count, max(size, _WORD) if self._in_words else size):
            return self._divided(byte_count, size)
        if not isinstance(self._item, Scalar) or (self._in_words and size > _WORD):
            raise self._refusal("it may move part of an element")
        if not self._in_words:
            return sharing.quotient(byte_count, size)
        words = sharing.quotient(byte_count, _WORD)
        if round_up:
            has_rest = build.binary(Operator.NE, build.binary(Operator.MOD, byte_count, _WORD), 0)
            words = build.add(words, build.cast(has_rest, words.type))
        return build.mul(words, _WORD // size)

    def _divided(self, byte_count: Expr, size: int) -> Expr:
        """`i` for `i * 4`, where that product cannot have wrapped."""
        type = build.scalar_type(byte_count)
        is_exact = type.size == 8 or (type.is_signed and not self._kernel.semantics.signed_overflow_wraps)
        match byte_count:
            case Apply(Operator.MUL, (count, Const(factor))) if is_exact and factor % size == 0:
                return build.mul(count, int(factor) // size)
        return sharing.quotient(byte_count, size)

    def _is_multiple(self, value: Expr, size: int) -> bool:
        match value:
            case Const(number):
                return number % size == 0
            case Var() if value in self._values:
                return self._is_multiple(self._values[value], size)
            case Apply(Operator.MUL | Operator.CAST, operands):
                return any(self._is_multiple(operand, size) for operand in operands)
            case Apply(Operator.ADD | Operator.SUB | Operator.MIN | Operator.MAX | Operator.SELECT, operands):
                return all(self._is_multiple(operand, size) for operand in operands[-2:])
        return size == 1


def _can_overlap_work(source: BindingSlot, destination: BindingSlot) -> bool:
    classes = source.memory_class, destination.memory_class
    return classes == (MemoryClass.GLOBAL, MemoryClass.SHARED) and not (source.volatile or destination.volatile)
