"""The launches on which two kernels are compared: small, odd and always the same."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from itertools import count
from math import gcd, isqrt, lcm, prod
from random import Random

from warpwise.checking.roles import compared_constants, compared_with_data, compares_data, find_roles, tested_values
from warpwise.hardware.gpus import MAX_THREADS_PER_BLOCK
from warpwise.ir.kernel import Dim3
from warpwise.ir.launch import Buffer, Launch
from warpwise.ir.ops import Shuffle, Vote
from warpwise.simulate.contents import Filling
from warpwise.simulate.program import Program

_MOST_LANES = 8192
_MOST_LANES_IN_LONG_LOOPS = 2048
_MOST_LANES_IF_LARGE = 1 << 16
# Multiples of 4, as wide accesses need, and of no tile's size.
_LARGE_ROW, _LARGE_SIDE = 1284, 164
_LONG_LOOP = 100
_WIDEST_RUN = 16  # elements in one access
_SHORT_TRIPS = (5, 3, 7, 2)


class Fit(Enum):
    """How a trial's extents relate to its grid."""

    RAGGED = auto()
    EXACT = auto()
    SHORT_GRID = auto()
    TINY = auto()  # and the grid is oversized
    SINGLE = auto()
    LARGE = auto()  # more than one block covers, even if each of its threads does the work of many


class Rest(Enum):
    """The values of the integers that are neither extents nor trip counts."""

    REAL = auto()
    ROOMY = auto()  # beyond every extent, as a pitch must be
    SMALL = auto()


@dataclass(frozen=True, slots=True)
class Trial:
    launch: Launch
    filling: Filling = Filling.SMALL
    blocks: tuple[int, ...] | None = None  # None for all
    aliases: Mapping[str, str] = field(default_factory=dict)
    shifts: Mapping[str, int] = field(default_factory=dict)  # bytes, into the memory that is shared
    unaligned: tuple[str, ...] = ()
    nulls: tuple[str, ...] = ()
    is_large: bool = False  # it may take far more work than the others
    is_cheap: bool = False
    has_long_loop: bool = False

    def __str__(self) -> str:
        launch = self.launch
        grid, block = (
            "x".join(map(str, shape[: 3 if shape[2] > 1 else 2])).removesuffix("x1")
            for shape in (launch.grid, launch.block)
        )
        parts = [f"{name}={value}" for name, value in launch.scalars.items()]
        for name, home in self.aliases.items():
            shift = self.shifts.get(name)
            parts.append(f"`{name}` {shift} bytes into `{home}`" if shift else f"`{name}` and `{home}` one buffer")
        parts += [f"`{name}` null" for name in self.nulls]
        if len(self.unaligned) == 1:
            parts.append(f"`{self.unaligned[0]}` only aligned to its elements")
        elif self.unaligned:
            parts.append("buffers that are only aligned to their elements")
        return ", ".join([*parts, f"grid {grid} and block {block}"])


def sample_blocks(grid: Dim3) -> tuple[int, ...]:
    """The first block, the last along each axis, and the very last: the ragged ones are among them."""
    x, y, z = grid
    return tuple(sorted({0, x - 1, (y - 1) * x, (z - 1) * x * y, x * y * z - 1}))


class Planner:
    def __init__(
        self,
        original: Program,
        other: Program,
        launch: Launch,
        may_alias: Sequence[tuple[str, str]],
        reshapes: bool,
        is_served: Callable[[Launch], object] | None = None,
    ) -> None:
        """`is_served` tells whether a launcher would run the other kernel."""
        self._real, self._may_alias, self._is_served = launch, may_alias, is_served
        self._roles = find_roles(original, launch)
        self._constants = [*self._roles.constants, *compared_constants(other), 0, 1]
        self._tested = tested_values(original)
        self._with_data = [*compared_with_data(original), *compared_with_data(other)]
        self._compares_data = any(map(compares_data, (original, other)))
        self._addressed = dict.fromkeys(original.kernel.binding(base.slot).name for base in original.bases)
        self._random = Random(0)
        self._buffers = tuple(dict.fromkeys(b.name for program in (original, other) for b in program.kernel.bindings))
        self._large_side = _LARGE_SIDE if len(self._roles.axes) > 1 else _LARGE_ROW
        self._turns = count()
        self._shapes = _other_shapes(launch.block) if reshapes and not original.kernel.workgroup_size else []
        self._works_in_warps = any(isinstance(op, Shuffle | Vote) for op in other.ops)
        # A buffer whose length the kernel asks for must have one.
        asked = {program.kernel.binding(slot).name for program in (original, other) for slot in program.measured}
        self._unsized = {
            binding.name: binding.element_type.size
            for binding in original.kernel.bindings
            if binding.name in asked and binding.name not in launch.buffers and binding.size is None
        }

    def essential(self) -> Iterator[Trial]:
        """One for each promise. They run whatever they cost."""
        yield self._trial(Fit.RAGGED, 37)
        yield self._real_launch()
        for shape in self._shapes[: 1 + self._works_in_warps]:
            yield self._trial(Fit.RAGGED, 5, block=shape)
        yield replace(self._trial(Fit.EXACT, 8, Rest.ROOMY, Filling.ASCENDING), unaligned=self._buffers)
        for first, second in self._may_alias:
            for fit in (Fit.SINGLE, Fit.TINY, Fit.RAGGED):
                yield replace(self._trial(fit, 5), aliases={second: first})
        if self._with_data:
            yield self._trial(Fit.RAGGED, 3, filling=Filling.COMPARED)
        if self._compares_data:
            yield self._trial(Fit.TINY, 41, filling=Filling.TIED)
            yield self._trial(Fit.RAGGED, 5, filling=Filling.EXTREME)
        for name in sorted(self._addressed):
            yield replace(self._trial(Fit.TINY, 3), nulls=(name,))

    def for_overlaps(self) -> Iterator[Trial]:
        """With few threads at work, the original has the best chance not to race."""
        yield self._trial(Fit.SINGLE, 5, Rest.SMALL)
        yield self._trial(Fit.TINY, 3)

    def compared(self, trial: Trial) -> tuple[int | float, ...]:
        scalars = trial.launch.scalars
        values = (scalars.get(value, 0) if isinstance(value, str) else value for value in self._with_data)
        return tuple(dict.fromkeys(values))

    def large(self) -> Iterator[Trial]:
        """For a kernel with a launch of its own, whose blocks may be far larger than the original's."""
        yield replace(self._trial(Fit.LARGE, 36, Rest.REAL), is_large=True)

    def further(self) -> Iterator[Trial]:
        """The most telling first, since they run only while there is time."""
        yield self._trial(Fit.TINY, 3, Rest.SMALL, Filling.TINY)
        yield self._trial(Fit.RAGGED, 0, Rest.REAL, Filling.EXTREME)
        yield self._trial(Fit.SHORT_GRID, 1, Rest.ROOMY, Filling.WIDE)
        yield self._trial(Fit.TINY, 2, Rest.ROOMY, Filling.EXTREME)
        for name in self._roles.extent_names:
            yield self._trial(Fit.TINY, 3, fixed={name: 0})
        for name in self._roles.trip_counts:
            if self._roles.types[name].is_signed:
                yield self._trial(Fit.TINY, 3, fixed={name: -3})
        yield self._trial(Fit.EXACT, 64, Rest.REAL, Filling.WIDE)
        yield self._scaled_down()
        for shape in self._shapes[1 + self._works_in_warps :]:
            yield self._trial(Fit.RAGGED, 3, Rest.ROOMY, block=shape)
        yield self._trial(Fit.SINGLE, 17, Rest.SMALL, Filling.ASCENDING)
        for trips, fit in ((263, Fit.RAGGED), (523, Fit.TINY), (256, Fit.EXACT)):
            for _ in self._roles.pure_trip_counts or self._roles.trip_counts[:1]:
                yield self._trial(fit, trips, Rest.ROOMY)
        if self._real.blocks > 1:
            yield replace(self._real_launch(), blocks=(0,))

    def searching(self) -> Iterator[Trial]:
        """Without end, to reach code that the others missed: the scalars lie around the kernels' own constants."""
        yield self._beyond_the_real_grid()
        pick = self._random.choice
        for turn in count():
            fixed: dict[str, int | float] = {}
            for name, type in self._roles.types.items():
                if self._random.random() < 0.4:
                    value = pick(self._constants)
                    if type.is_float:
                        fixed[name] = float(value)
                    elif isinstance(value, int):
                        fixed[name] = min(max(value + pick((-1, 0, 0, 1)), type.limits[0]), type.limits[1])
            block = pick(self._shapes) if self._shapes and turn % 3 == 0 else None
            trips = pick((0, 1, 2, 4, 7, 16, 31, 32, 33, 67, 128, 131, 263))
            yield self._trial(pick(list(Fit)), trips, pick(list(Rest)), pick(list(Filling)), block, fixed)

    def at_tested_values(self, trials: Iterable[Trial]) -> Iterator[Trial]:
        """The same again, with one scalar at a value that the original tests for, as in `d != 0`."""
        for trial in trials:
            for name, value in self._tested:
                if (scalars := trial.launch.scalars).get(name, value) != value:
                    yield replace(trial, launch=replace(trial.launch, scalars={**scalars, name: value}))

    def _trial(
        self,
        fit: Fit,
        trips: int,
        rest: Rest = Rest.REAL,
        filling: Filling = Filling.SMALL,
        block: Dim3 | None = None,
        fixed: Mapping[str, int | float] | None = None,
    ) -> Trial:
        block, turn = block or self._real.block, next(self._turns)
        sizes = self._extents(fit, block, turn)
        if trips >= _LONG_LOOP:
            sizes |= {name: max(sizes[name], trips) for name in self._roles.trip_counts if name in sizes}
        # Loops may be nested, so only one is long at a time.
        loops = self._roles.pure_trip_counts
        for place, name in enumerate(loops):
            sizes[name] = trips if place == turn % len(loops) else _SHORT_TRIPS[place % len(_SHORT_TRIPS)]
        scalars = {**self._real.scalars, **self._others(rest, max(sizes.values(), default=0)), **sizes, **(fixed or {})}
        most = _MOST_LANES_IN_LONG_LOOPS if trips >= _LONG_LOOP else _MOST_LANES
        grid = self._grid(fit, block, scalars, _MOST_LANES_IF_LARGE if fit is Fit.LARGE else most)
        launch = replace(self._real, grid=grid, block=block, scalars=scalars)
        if self._is_served and not self._is_served(launch):
            near = (
                replace(launch, scalars=each, grid=self._grid(fit, block, each, _MOST_LANES_IF_LARGE))
                for each in self._more_like_the_real(scalars)
            )
            launch = next(filter(self._is_served, near), launch)
        if turn % 2:  # given contents fit the real sizes, and may fault with any others
            launch = replace(launch, buffers={name: Buffer(given.size) for name, given in launch.buffers.items()})
        if block != self._real.block:
            launch = replace(launch, dynamic_shared=None)
        return Trial(self._with_lengths(launch, fit), filling, is_cheap=trips <= 3, has_long_loop=trips >= _LONG_LOOP)

    def _more_like_the_real(self, scalars: Mapping[str, int | float]) -> Iterator[dict[str, int | float]]:
        """A launcher may want rows as aligned as the real ones. A pitch is rounded first, so that rows stay ragged."""
        if whole := self._with_total_as_product(scalars):
            yield whole
        real = {name: value for name, value in self._real.scalars.items() if isinstance(value, int)}
        rounded = {name: scalars[name] + -scalars[name] % gcd(value, _WIDEST_RUN) for name, value in real.items()}
        fitting = {
            name: value
            for name, value in rounded.items()
            if name in self._roles.types and self._roles.types[name].is_integer
            if value <= self._roles.types[name].limits[1]
        }
        yield {**scalars, **{name: value for name, value in fitting.items() if name not in self._roles.extent_names}}
        yield {**scalars, **fitting}

    def _with_total_as_product(self, scalars: Mapping[str, int | float]) -> dict[str, int | float] | None:
        """For a kernel that is given the number of its items beside sizes that divide it in the real launch."""
        real = {name: value for name, value in self._real.scalars.items() if isinstance(value, int) and value > 0}
        totals = [name for name in self._roles.extent_names if name in real]
        if len(totals) != 1:
            return None
        left, names = real.pop(totals[0]), list[str]()
        for name, value in real.items():
            if left % value == 0:
                left, names = left // value, [*names, name]
        side = int(max(scalars[totals[0]], 1) ** (1 / max(len(names), 1)))
        sizes = {name: side + at for at, name in enumerate(names)}
        return {**scalars, **sizes, totals[0]: 2 * prod(sizes.values())} if names else None

    def _extents(self, fit: Fit, block: Dim3, turn: int) -> dict[str, int]:
        sizes: dict[str, int] = {}
        for place, extent in enumerate(self._roles.extents):
            span = extent.items_per_block(block)
            whole_blocks = 1 + (place + turn) % 2
            if fit is Fit.EXACT:
                items = span * whole_blocks
            elif fit is Fit.LARGE:
                items = _LARGE_SIDE ** len(extent.names) if len(extent.names) > 1 else self._large_side
            elif fit in (Fit.TINY, Fit.SINGLE):
                items = 1 if fit is Fit.SINGLE else 3 + 2 * (place % 3)
            else:
                items = span * whole_blocks + (self._random.randrange(span) | 1)
            for left, name in zip(count(len(extent.names), -1), extent.names):
                factor = max(int(items ** (1 / left)), 1)
                sizes[name] = lcm(sizes.get(name, 1), factor) if fit is Fit.EXACT else max(sizes.get(name, 0), factor)
                items = -(-items // factor)
        return sizes

    def _others(self, rest: Rest, largest: int) -> dict[str, int | float]:
        values: dict[str, int | float] = {}
        for place, (name, type) in enumerate(self._roles.types.items() if rest is not Rest.REAL else ()):
            if type.is_float:
                values[name] = round(self._random.uniform(-2, 2), 2)
            elif rest is Rest.ROOMY and type.size >= 4:
                values[name] = (largest | 1) + 2 * place + 2
            else:
                values[name] = self._random.randint(0, 1) if not type.is_integer else self._random.randint(1, 5)
        return values

    def _grid(self, fit: Fit, block: Dim3, scalars: Mapping[str, int | float], most_lanes: int) -> Dim3:
        grid = [1, 1, 1]
        for axis in self._roles.axes:
            needs = [
                -(-prod(int(scalars[name]) for name in extent.names) // extent.items_per_block(block))
                for extent in self._roles.extents
                if extent.axis == axis
            ]
            needed = max(needs, default=1 if fit is Fit.SINGLE else 2 + (axis == 0))
            if fit is Fit.LARGE and not needs:  # a flat block may stand for a square one
                side = min(block[axis], isqrt(prod(block))) if len(self._roles.axes) > 1 else block[axis]
                needed = -(-self._large_side // (side if block[axis] > 1 else isqrt(prod(block))))
            grid[axis] = max(needed + {Fit.SHORT_GRID: -1, Fit.TINY: 1}.get(fit, 0), 1)
        while prod(grid) * prod(block) > most_lanes and max(grid) > 2:
            longest = grid.index(max(grid))
            grid[longest] = max(min(grid[longest] - 1, most_lanes // prod(block)), 2)
        return grid[0], grid[1], grid[2]

    def _with_lengths(self, launch: Launch, fit: Fit) -> Launch:
        threads = launch.blocks * launch.threads_per_block
        length = {Fit.RAGGED: max(threads - 7, 1), Fit.SHORT_GRID: threads + 37, Fit.TINY: 5, Fit.SINGLE: 1}.get(
            fit, threads
        )
        sized = {name: Buffer(length * size) for name, size in self._unsized.items()}
        return replace(launch, buffers={**launch.buffers, **sized})

    def _real_launch(self) -> Trial:
        """Very long loops are shortened, but keep their remainder."""
        real, loops = self._real, self._roles.pure_trip_counts
        shortened = {name: 128 + real.scalars[name] % 128 for name in loops if real.scalars[name] > 256}
        launch = self._with_lengths(replace(real, scalars={**real.scalars, **shortened}), Fit.EXACT)
        is_small = real.blocks * real.threads_per_block <= _MOST_LANES
        return Trial(launch, blocks=None if is_small else sample_blocks(real.grid))

    def _beyond_the_real_grid(self) -> Trial:
        """Where sizes are constants, only these blocks are at an edge."""
        launch = self._real_launch().launch
        x, y, z = (blocks + (axis in self._roles.axes) for axis, blocks in enumerate(launch.grid))
        return Trial(replace(launch, grid=(x, y, z)), blocks=sample_blocks((x, y, z)))

    def _scaled_down(self) -> Trial:
        """The real launch in small, for kernels that rely on sizes that match each other and the grid."""
        real = self._real
        divisor = max(min((blocks for blocks in real.grid if blocks > 1), default=2) // 2, 1)
        scalars = {
            name: value // divisor if isinstance(value, int) and value % divisor == 0 else value
            for name, value in real.scalars.items()
        }
        x, y, z = (-(-blocks // divisor) for blocks in real.grid)
        launch = self._with_lengths(replace(real, grid=(x, y, z), scalars=scalars), Fit.EXACT)
        is_small = launch.blocks * launch.threads_per_block <= _MOST_LANES
        return Trial(launch, Filling.ASCENDING, None if is_small else sample_blocks(launch.grid))


def _other_shapes(block: Dim3) -> list[Dim3]:
    x, y, z = block
    ragged = 3 * min(x, 128) // 8  # its last warp is not full
    shapes = [(x // 2, y, z), (ragged, y, z), (2 * x, y, z), (x, y // 2, z), (x, 2 * y, z), (x, y, z // 2)]
    return [shape for shape in shapes if shape != block and 0 < prod(shape) <= MAX_THREADS_PER_BLOCK]
