"""A kernel whose threads never work together is a set of items, which any grid can cover in any order."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import permutations
from math import prod

from warpwise.analysis.bounds import as_bound
from warpwise.analysis.forms import MAX_THREADS_ALONG_X, Compound, Forms, fits
from warpwise.analysis.polynomial import Polynomial
from warpwise.analysis.uniform import express, is_expressible, known_to_host
from warpwise.hardware.gpus import MAX_GRID
from warpwise.ir import build
from warpwise.ir.effects import effects, may_fault
from warpwise.ir.exprs import (
    BLOCK_DIMS,
    BLOCK_IDS,
    GRID_DIMS,
    THREAD_IDS,
    Apply,
    Const,
    Expr,
    Var,
    nodes,
)
from warpwise.ir.interface import Interface
from warpwise.ir.kernel import Dim3, KernelDescriptor, MemoryClass
from warpwise.ir.operators import Operator
from warpwise.ir.ops import If, Let, Op, Region
from warpwise.ir.types import I32, I64, U32
from warpwise.ir.walk import operands, replace_uses, uses, walk
from warpwise.rewrite.ids import find_rows, replace_ids
from warpwise.rewrite.outcome import Declined, Rewritten
from warpwise.rewrite.shape import has_shape

_LONGEST_ROW = 1 << 20


@dataclass(frozen=True, slots=True)
class ItemAxis:
    name: str
    position: Var  # an i32
    count: Expr  # an i64 that the host can work out


@dataclass(frozen=True, slots=True)
class Items:
    """`kernel` uses the positions of `axes`, and no thread or block id. It is not complete until it is `mapped`."""

    kernel: KernelDescriptor
    axes: tuple[ItemAxis, ...]
    interface: Interface

    def mapped(self, order: Sequence[int], block: Dim3) -> Rewritten:
        """One item for each thread, with the axes in that order along x, y and z."""
        lets, sizes, requires = list[Op](), list[Expr]([build.const(1, U32)] * 3), list[Expr]()
        for along, axis in enumerate(self.axes[at] for at in order):
            position = build.mul(BLOCK_IDS[along], block[along])
            position = build.add(position, THREAD_IDS[along]) if block[along] > 1 else position
            lets.append(Let(axis.position, build.cast(position, I32)))
            blocks = build.binary(Operator.DIV, build.add(axis.count, block[along] - 1), block[along])
            sizes[along] = build.cast(blocks, U32)
            requires += [build.binary(Operator.LE, blocks, MAX_GRID[along])] if along else []
        kernel = replace(self.kernel, body=replace(self.kernel.body, ops=(*lets, *self.kernel.body.ops)))
        launch = Interface(tuple(requires), grid=(sizes[0], sizes[1], sizes[2]), block=block)
        return Rewritten(kernel, interface=self.interface.then(launch), needs_block_shape=True)


def as_items(kernel: KernelDescriptor, block: Dim3, grid: Dim3) -> Items:
    """Early returns should be guards already. `grid` only tells which of the axes that the kernel ignores are 1."""
    done = effects(kernel.body.ops)
    if done.synchronizes or done.convergent or any(b.memory_class is MemoryClass.SHARED for b in kernel.bindings):
        raise Declined("its threads work together, through shared memory, barriers, warp operations or atomics")
    if kernel.workgroup_size:
        raise Declined("its block shape is part of its descriptor")
    rows = find_rows(kernel, block) if grid[1] > 1 else None
    items = (_Freer(rows.kernel, rows.block, grid) if rows else _Freer(kernel, block, grid)).items()
    return replace(items, interface=Interface((has_shape(block),)).then(items.interface))


class _Freer:
    def __init__(self, kernel: KernelDescriptor, block: Dim3, grid: Dim3) -> None:
        self._kernel, self._block, self._grid, self._forms = kernel, block, grid, Forms(kernel, block)
        self._scalars: list[tuple[Var, Expr]] = []
        self._requires: list[Expr] = []
        self._known: dict[Polynomial, Expr] = {}
        self._builtins: dict[Expr, Expr] = {}
        self._lets: list[Op] = []
        self._guards: list[Expr] = []
        self._names: dict[Expr, Expr] = {}
        self._dropped: set[Expr] = set()

    def items(self) -> Items:
        pairs = max(permutations(range(3)), key=self._how_often_paired)
        axes = [axis for along, blocks in enumerate(pairs) for axis in self._axes_along(along, blocks)]
        if not axes:
            raise Declined("it has a single thread")
        body = self._kernel.body
        if self._dropped and isinstance(last := body.ops[-1], If):
            kept = build.all_of(part for part in build.conjuncts(last.condition) if part not in self._dropped)
            body = replace(body, ops=(*body.ops[:-1], replace(last, condition=kept)))
        body = replace_uses(replace_ids(self._forms, body, self._known, self._builtins), self._names)
        body = Region((*self._lets, If(build.all_of(self._guards), body)))
        scalars = tuple((var, value) for var, value in self._scalars if var in set(uses(body)))
        kernel = replace(self._kernel, scalars=(*self._kernel.scalars, *(var for var, _ in scalars)), body=body)
        return Items(replace(kernel, max_threads=None), tuple(axes), Interface(tuple(self._requires), scalars=scalars))

    def _id_form(self, along: int, blocks: int) -> Polynomial:
        return self._forms.of(BLOCK_IDS[blocks]) * self._block[along] + self._forms.of(THREAD_IDS[along])

    def _how_often_paired(self, pairs: tuple[int, ...]) -> int:
        """An author may well write `blockIdx.y * 32 + threadIdx.x`."""
        written = {self._forms.of(op.value) for op in walk(self._kernel.body.ops) if isinstance(op, Let)}
        return sum(
            self._id_form(along, blocks) in written for along, blocks in enumerate(pairs) if self._block[along] > 1
        )

    def _axes_along(self, along: int, blocks: int) -> list[ItemAxis]:
        """For the thread ids along one axis, and the block ids along `blocks`."""
        size, name, forms = self._block[along], "xyz"[along], self._forms
        count = build.mul(build.cast(GRID_DIMS[blocks], I64), size)
        self._builtins[BLOCK_DIMS[along]] = build.const(size, U32)
        if size == self._grid[blocks] == 1:
            self._requires.append(build.binary(Operator.EQ, GRID_DIMS[blocks], 1))
            self._builtins |= {THREAD_IDS[along]: build.zero(U32), BLOCK_IDS[blocks]: build.zero(U32)}
            self._builtins[GRID_DIMS[blocks]] = build.const(1, U32)
            return []
        form = self._id_form(along, blocks)
        position, end = self._position(form, f"item_{name}"), Var(I32, self._kernel.unused_name(f"end_{name}"))
        total = Var(I32, self._kernel.unused_name(f"threads_{name}"))
        busy = build.extreme(Operator.MIN, [count, *self._own_limits(form)])
        busy = build.binary(Operator.MAX, busy, 0) if busy is not count else count
        self._scalars += [(end, build.cast(busy, I32)), (total, build.cast(count, I32))]
        self._requires.append(build.binary(Operator.LE, count, MAX_THREADS_ALONG_X))
        self._guards.append(build.less(position, end))
        self._known |= {form: position, forms.of(GRID_DIMS[blocks]) * size: total}
        self._builtins[THREAD_IDS[along]] = build.cast(build.binary(Operator.MOD, position, size), U32)
        self._builtins[BLOCK_IDS[blocks]] = build.cast(build.binary(Operator.DIV, position, size), U32)
        self._builtins[GRID_DIMS[blocks]] = build.cast(build.binary(Operator.DIV, total, size), U32)
        whole = ItemAxis(name, position, busy)
        alone = prod(self._block) * prod(self._grid) == size * self._grid[blocks]
        divisor = self._divisor_of(form) if alone else None
        return self._unflattened(whole, form, divisor) if divisor else [whole]

    def _position(self, form: Polynomial, name: str) -> Var:
        """It takes over from the author's variable for that value, if there is one."""
        lets = (op.result for op in walk(self._kernel.body.ops) if isinstance(op, Let))
        theirs = next((var for var in lets if var.type is I32 and var.name and self._forms.of(var) == form), None)
        position = Var(I32, theirs.name if theirs else name)
        self._names |= {theirs: position} if theirs else {}
        return position

    def _own_limits(self, form: Polynomial) -> Iterator[Expr]:
        """If the whole kernel stands under `id < n`, the host can leave out the threads from `n` on."""
        *before, last = self._kernel.body.ops or (None,)
        if not isinstance(last, If) or last.otherwise.ops or not all(isinstance(op, Let) for op in before):
            return
        for guard in build.conjuncts(last.condition):
            if (bound := as_bound(guard)) and not may_fault(guard):
                limit = bound.margin(self._forms) + form + Polynomial.number(1)
                is_small = fits(self._forms.range(limit), I64)
                if is_small and is_expressible(self._forms, limit, known_to_host(self._forms)):
                    self._dropped.add(guard)
                    yield express(self._forms, limit)

    def _divisor_of(self, form: Polynomial) -> Expr | None:
        """The `n` of `id / n`, if the host knows it."""
        for op in walk(self._kernel.body.ops):
            for node in (node for expr in operands(op) for node in nodes(expr)):
                match node:
                    case Apply(Operator.DIV | Operator.MOD, (dividend, divisor)) if build.is_integer(node):
                        while (
                            isinstance(divisor, Apply) and divisor.operator is Operator.CAST and divisor.type.size >= 4
                        ):
                            divisor = divisor.operands[0]
                        fixed = divisor in self._kernel.scalars or (isinstance(divisor, Const) and divisor.value > 1)
                        if fixed and build.is_integer(divisor) and self._forms.of(dividend) == form:
                            return divisor
        return None

    def _unflattened(self, flat: ItemAxis, form: Polynomial, divisor: Expr) -> list[ItemAxis]:
        forms, wide = self._forms, build.cast(divisor, I64)
        row, column, width = Var(I32, "item_row"), Var(I32, "item_column"), Var(I32, "row_length")
        # The bound keeps the ids of a last, ragged block from overflowing.
        self._requires += [build.binary(Operator.GE, wide, 1), build.binary(Operator.LE, wide, _LONGEST_ROW)]
        # The analysis knows nothing of what the launcher has tested, and needs to know that rows go forward.
        length = build.cast(divisor, I32)
        self._lets.append(Let(width, length if isinstance(length, Const) else build.binary(Operator.MAX, length, 1)))
        self._lets.append(Let(flat.position, build.add(build.mul(row, width), column)))
        self._guards.insert(0, build.less(column, width))
        for number, unknown in enumerate(list(forms.unknowns)):
            match unknown.meaning:
                case Compound(Operator.DIV | Operator.MOD as operator, (dividend, by)):
                    if dividend == form and (forms.inside_wrap(by) or by) == forms.of(divisor):
                        self._known[Polynomial.unknown(number)] = row if operator is Operator.DIV else column
                        if operator is Operator.DIV:
                            self._known[form - Polynomial.unknown(number) * forms.of(divisor)] = column
        for operator, part in ((Operator.DIV, row), (Operator.MOD, column)) if isinstance(divisor, Const) else ():
            assert isinstance(divisor, Const)
            for type in (I32, U32, I64):
                self._known[forms.of(build.binary(operator, express(forms, form, type), int(divisor.value)))] = part
        rows = build.binary(
            Operator.DIV, build.add(flat.count, build.sub(wide, 1)), build.binary(Operator.MAX, wide, 1)
        )
        return [ItemAxis("the id's remainder", column, wide), ItemAxis("the id's quotient", row, rows)]
