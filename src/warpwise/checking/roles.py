"""What each scalar parameter is for, as far as choosing its values goes. A wrong guess only wastes trials."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from math import log, prod

from warpwise.ir.exprs import BLOCK_IDS, THREAD_IDS, Apply, Call, Const, Expr, Var, nodes
from warpwise.ir.kernel import Dim3
from warpwise.ir.launch import Launch
from warpwise.ir.operators import COMPARISONS, Operator
from warpwise.ir.ops import Let, Loop
from warpwise.ir.types import Scalar
from warpwise.simulate.influence import NOTHING, Sources
from warpwise.simulate.program import Program

_MOST_ITEMS_PER_THREAD, _MOST_ITEMS_PER_THIN_BLOCK = 16, 128


@dataclass(frozen=True, slots=True)
class Extent:
    """The product of these scalars bounds the work along an axis of the grid."""

    names: tuple[str, ...]
    axis: int
    items_per_thread: float  # less than 1 where threads share an item, such as a row

    def items_per_block(self, block: Dim3) -> int:
        return max(round(block[self.axis] * self.items_per_thread), 1)


@dataclass(frozen=True, slots=True)
class Roles:
    types: dict[str, Scalar]
    extents: tuple[Extent, ...]
    trip_counts: tuple[str, ...]  # an extent may be one too
    axes: tuple[int, ...]  # of the grid, that the kernel tells apart
    constants: tuple[int | float, ...]  # that it compares something with

    @property
    def extent_names(self) -> list[str]:
        return list(dict.fromkeys(name for extent in self.extents for name in extent.names))

    @property
    def pure_trip_counts(self) -> list[str]:
        return [name for name in self.trip_counts if name not in self.extent_names]


def find_roles(program: Program, launch: Launch) -> Roles:
    scalars = [var for var in program.kernel.scalars if var.name in launch.scalars]
    types = {var.name: var.type for var in scalars if var.name and isinstance(var.type, Scalar)}

    def integers(sources: Sources) -> list[str]:
        named = {source.name for source in sources if isinstance(source, Var)}
        return [name for name, type in types.items() if name in named and type.is_integer]

    extents: dict[Extent, None] = {}
    # What a thread has loaded depends on its ids too, but a threshold for that is no extent.
    for comparison in (each for each in comparisons(program) if not _is_data(program, each)):
        left, right = (program.influence.of([side]) for side in comparison.operands)
        for position, bound in ((left, right), (right, left)):
            if bound.isdisjoint((*BLOCK_IDS, *THREAD_IDS)) and (names := integers(bound)):
                axes = (axis for axis in range(3) if BLOCK_IDS[axis] in position)
                extents |= dict.fromkeys(_extent(names, integers(position), axis, launch) for axis in axes)

    def bounding(loop: Loop) -> Sources:
        """A loop without a condition is bounded by the tests of its `break`s."""
        return program.influence.of([loop.condition]) or program.influence.ending(loop)

    trip_counts = integers(NOTHING.union(*(bounding(op) for op in program.ops if isinstance(op, Loop))))
    mentioned = {node for expr in program.exprs for node in nodes(expr) if not isinstance(node, Apply)}
    used_axes = tuple(axis for axis in range(3) if BLOCK_IDS[axis] in mentioned)
    return Roles(types, tuple(extents), tuple(trip_counts), used_axes, compared_constants(program))


def comparisons(program: Program) -> Iterator[Apply]:
    pending = program.exprs[::-1]
    while pending:
        for node in nodes(pending.pop()):
            if isinstance(node, Call):
                pending.append(node.inlined())
            elif isinstance(node, Apply) and node.operator in COMPARISONS:
                yield node


def compared_with_data(program: Program) -> list[int | float | str]:
    """The constants, and the names of the scalars, in the comparisons that look at what a buffer holds."""
    definitions = {op.result: op.value for op in program.ops if isinstance(op, Let)}
    found: dict[int | float | str, None] = {}
    pending: list[Expr] = [comparison for comparison in comparisons(program) if _is_data(program, comparison)]
    while pending:
        for node in nodes(pending.pop()):
            if isinstance(node, Const):
                found[node.value] = found[-node.value] = None  # `abs(x) > 2` and `x + 2 > 0`
            elif isinstance(node, Var) and node in definitions:
                pending.append(definitions.pop(node))
            elif isinstance(node, Var) and node.name and node in program.kernel.scalars:
                found[node.name] = None
    return list(found)


def compares_data(program: Program) -> bool:
    """Whether it may matter which of two equal values, or whether a NaN, comes first."""
    applied = (node for expr in program.exprs for node in nodes(expr) if isinstance(node, Apply))
    extremes = (node for node in applied if node.operator in (Operator.MIN, Operator.MAX))
    return any(_is_data(program, test) for test in (*comparisons(program), *extremes))


def _is_data(program: Program, expr: Expr) -> bool:
    return any(isinstance(source, int) for source in program.influence.of([expr]))


def compared_constants(program: Program) -> tuple[int | float, ...]:
    sides = (side for comparison in comparisons(program) for side in comparison.operands)
    return tuple(dict.fromkeys(side.value for side in sides if isinstance(side, Const)))


def tested_values(program: Program) -> list[tuple[str, int | float]]:
    """Each scalar that is itself compared with a constant, with that constant."""
    pairs = (sides for test in comparisons(program) for sides in (test.operands, test.operands[::-1]))
    found = (
        (scalar.name, value.value)
        for scalar, value in pairs
        if isinstance(scalar, Var) and scalar.name and scalar in program.kernel.scalars and isinstance(value, Const)
    )
    return list(dict.fromkeys(found))


def _extent(names: list[str], divisors: list[str], axis: int, launch: Launch) -> Extent:
    """A bound is like `n - radius`, `id < width * height` or `id / width < height`: whichever fits the real launch."""
    threads = launch.grid[axis] * launch.block[axis]

    def items(factors: list[str]) -> int:
        return prod(max(int(launch.scalars[name]), 1) for name in factors)

    largest = [max(names, key=lambda name: launch.scalars[name])]
    factors = min(largest, names, names + divisors, key=lambda factors: abs(log(items(factors) / threads)))
    if launch.grid[axis] > 1 and (sharing := round(threads / items(factors))) > 1:
        return Extent(tuple(factors), axis, 1 / sharing if sharing <= launch.block[axis] else 1)
    per_thread = round(items(factors) / threads)
    most = max(_MOST_ITEMS_PER_THREAD, _MOST_ITEMS_PER_THIN_BLOCK // launch.block[axis])
    return Extent(tuple(factors), axis, per_thread if 1 <= per_thread <= most else 1)
