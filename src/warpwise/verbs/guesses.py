"""Sensible values for what nobody has said about a launch: large enough to fill a GPU, and consistent."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace

from warpwise.analysis.bounds import as_bound
from warpwise.analysis.forms import Forms
from warpwise.analysis.paths import paths
from warpwise.analysis.polynomial import Polynomial
from warpwise.hardware.gpus import MAX_GRID, MAX_THREADS_PER_BLOCK
from warpwise.ir import build
from warpwise.ir.exprs import BLOCK_IDS, THREAD_IDS, Expr, Length, Var, nodes, transform
from warpwise.ir.kernel import Dim3, KernelDescriptor, MemoryClass, is_local
from warpwise.ir.launch import Buffer, Launch
from warpwise.ir.ops import Access
from warpwise.ir.types import U32, Array
from warpwise.ir.walk import map_exprs, operands, walk
from warpwise.rewrite.guards import jumps_to_guards

_VECTOR, _ROWS, _SIDE, _EDGE, _TRIPS = 1 << 22, 1 << 16, 4096, 256, 64


def guess_block(kernel: KernelDescriptor) -> Dim3:
    used = {node for op in walk(kernel.body.ops) for expr in operands(op) for node in nodes(expr)}
    shape = [8, 8, 4] if THREAD_IDS[2] in used else [16, 16, 1] if THREAD_IDS[1] in used else [256, 1, 1]
    # A shared array with a cell for each thread tells how many there are.
    forms, shared = Forms(kernel), (b for b in kernel.bindings if b.memory_class is MemoryClass.SHARED)
    if shape[1:] == [16, 1]:
        shape[:2] = (32 if _spans_a_tile(kernel, forms, axis) else 16 for axis in range(2))
    for binding in shared:
        for access, path in paths(kernel.body.ops):
            if access.address.slot == binding.slot and binding.element_count and not path.guards:
                for axis in (a for a in range(3) if forms.of(access.address.index) == forms.of(THREAD_IDS[a])):
                    shape[axis] = min(shape[axis], binding.element_count)
    while shape[0] * shape[1] * shape[2] > (kernel.max_threads or MAX_THREADS_PER_BLOCK):
        shape[shape.index(max(shape))] //= 2
    return shape[0], shape[1], shape[2]


def _spans_a_tile(kernel: KernelDescriptor, forms: Forms, axis: int) -> bool:
    """Whether the id alone picks a shared tile's column (x) or row (y), of which there are 32, or 33 with padding."""
    own, spans = THREAD_IDS[axis], []
    for access, _ in paths(kernel.body.ops):
        tile, address = kernel.binding(access.address.slot), access.address
        if tile.memory_class is MemoryClass.SHARED and isinstance(tile.element_type, Array) and address.path:
            subscript = address.index if axis else address.path[0]
            side = tile.element_count if axis else tile.element_type.count
            if not isinstance(subscript, str) and own in forms.leaves(form := forms.of(subscript)):
                spans.append(form == forms.of(own) and side in (32, 33))
    return bool(spans) and all(spans)


def _measured(kernel: KernelDescriptor, buffers: Mapping[str, Buffer]) -> KernelDescriptor:
    """With numbers for the lengths that are known."""
    lengths: dict[Expr, Expr] = {}
    for binding in kernel.bindings:
        size = buffers[binding.name].size if binding.name in buffers else binding.size
        if size and binding.element_type.size:
            lengths[Length(binding.slot)] = build.const(size // binding.element_type.size, U32)
    return replace(kernel, body=map_exprs(kernel.body, lambda e: transform(e, lambda node: lengths.get(node, node))))


class Guesser:
    def __init__(self, kernel: KernelDescriptor, block: Dim3, buffers: Mapping[str, Buffer]) -> None:
        self._kernel, self._block, self._buffers = jumps_to_guards(_measured(kernel, buffers)), block, buffers
        self._conditions: dict[Access, list[Expr]] = {
            access: [*path.guards, *(part for loop in path.loops for part in build.conjuncts(loop.condition))]
            for access, path in paths(self._kernel.body.ops)
            if not is_local(kernel.binding(access.address.slot))
        }

    def _margins(self, forms: Forms, access: Access) -> Iterator[Polynomial]:
        return (forms.unwrapped(bound.margin(forms)) for bound in map(as_bound, self._conditions[access]) if bound)

    def scalars(self, grid: Dim3 | None) -> dict[str, int | float]:
        """A size by its part: it may bound the threads, be a row's length, or bound a loop. All others are 1."""
        forms = Forms(self._kernel, self._block)
        addresses = [forms.unwrapped(forms.bytes_of(access.address)) for access in self._conditions]
        margins = [margin for access in self._conditions for margin in self._margins(forms, access)]
        products = [monomial for address in addresses for monomial, _ in address.terms if len(monomial) > 1]
        factors = {forms.unknowns[unknown].meaning for monomial in products for unknown in monomial}
        axes = sum(any(block in forms.leaves(address) for address in addresses) for block in BLOCK_IDS)
        side = _EDGE if axes > 2 or max(map(len, products), default=0) > 2 else _SIDE
        guessed: dict[str, int | float] = {}
        for scalar in self._kernel.scalars:
            bounded = [
                m for m in margins if forms.direction(m, scalar) == 1 or (scalar in forms.leaves(m) and m.degree > 1)
            ]
            along = [axis for axis in range(3) if any(forms.direction(m, BLOCK_IDS[axis]) == -1 for m in bounded)]
            if along and grid and all(margin.degree == 1 for margin in bounded):
                value = grid[along[0]] * self._block[along[0]]
            elif scalar in factors or (along and axes > 1) or any(margin.degree > 1 for margin in bounded):
                value = side
            else:
                value = (
                    (_ROWS if factors & set(self._kernel.scalars) else _VECTOR) if along else _TRIPS if bounded else 1
                )
            type = build.scalar_type(scalar)
            guessed[scalar.name or ""] = 1.0 if type.is_float else min(value, type.limits[1])
        return guessed

    def grid(self, scalars: Mapping[str, int | float]) -> Dim3:
        """Just enough blocks to reach the kernel's guards, the ends of its rows, or the ends of its buffers."""
        forms = Forms(self._kernel, Launch((1, 1, 1), self._block, scalars))
        addresses = {access: forms.unwrapped(forms.bytes_of(access.address)) for access in self._conditions}
        used = [axis for axis in range(3) if any(BLOCK_IDS[axis] in forms.leaves(a) for a in addresses.values())]
        grid = [1, 1, 1]
        for axis in used:
            guarded = [min(limits) for access in addresses if (limits := list(self._guard_limits(forms, access, axis)))]
            fitting = [
                limit for access, address in addresses.items() for limit in self._room(forms, access, address, axis)
            ]
            threads = {1: _ROWS if fitting == [] and self._has_rows(forms, addresses) else _VECTOR, 2: _SIDE, 3: _EDGE}[
                len(used)
            ]
            blocks = max(guarded) if guarded else min(fitting, default=threads // self._block[axis])
            if len(used) == 2 and not (guarded or fitting):
                blocks = min(self._tiles_down(forms, addresses, axis), default=blocks)
            grid[axis] = min(max(blocks, 1), MAX_GRID[axis])
        return grid[0], grid[1], grid[2]

    def _guard_limits(self, forms: Forms, access: Access, axis: int) -> Iterator[int]:
        for margin in self._margins(forms, access):
            if any(isinstance(leaf, Var | Length) for leaf in forms.leaves(margin)):
                continue  # a bound from memory, or a length that nobody gave
            others = (other for other in BLOCK_IDS if other.axis != axis)
            if (step := -_step(forms, margin, axis)) > 0 and forms.leaves(margin).isdisjoint(others):
                yield margin.offset // step + 1

    def _room(self, forms: Forms, access: Access, address: Polynomial, axis: int) -> Iterator[int]:
        if (step := _step(forms, address, axis)) > 0:
            binding = self._kernel.binding(access.address.slot)
            size = self._buffers[binding.name].size if binding.name in self._buffers else binding.size
            yield from [-(-size // step)] if size else []
            yield from (stride // step for factors, stride in address.terms if len(factors) == 1 and stride > step)

    def _tiles_down(self, forms: Forms, addresses: Mapping[Access, Polynomial], axis: int) -> Iterator[int]:
        """Where a block takes whole rows of a matrix, how many blocks make that square."""
        for access, address in addresses.items():
            row = _SIDE * max(self._kernel.binding(access.address.slot).element_type.size, 1)
            if (step := _step(forms, address, axis)) >= row:
                yield _SIDE * row // step

    def _has_rows(self, forms: Forms, addresses: Mapping[Access, Polynomial]) -> bool:
        return any(
            _step(forms, address, axis) > self._block[axis] * _SIDE // 4
            for address in addresses.values()
            for axis in range(3)
        )


def _step(forms: Forms, form: Polynomial, axis: int) -> int:
    """How far the form moves from one block to the next, or 0 if that is no number."""
    slope = forms.slope(form, BLOCK_IDS[axis])
    return (slope.constant or 0) if slope else 0
