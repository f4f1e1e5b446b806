"""The stretches of a kernel for which a tile can be filled once: a strip of a loop, or a run of straight code."""

from __future__ import annotations

from collections.abc import Iterator, Set
from dataclasses import dataclass
from itertools import groupby

from warpwise.analysis.forms import Forms
from warpwise.ir.effects import effects, escapes, escapes_from
from warpwise.ir.ops import Loop, Op, Region
from warpwise.ir.walk import accesses, regions, walk

# An inner loop with up to this many iterations can be a dimension of a tile.
LONGEST_INNER_LOOP = 256
# Rewrites look up to 512 iterations ahead. With such steps, that fits between 2 billion and the end of an `int`.
LONGEST_STEP = 1 << 18
_NOT_WORTH_CUTTING = 16


@dataclass(frozen=True, slots=True)
class Scope:
    ops: tuple[Op, ...]
    in_strips: bool  # it is one loop, to be cut into strips


def find_scopes(forms: Forms, wanted: Set[Op], tiles: Set[int]) -> Iterator[Scope]:
    """Those that hold a wanted access. What has to do with the `tiles` of an earlier round is left alone."""

    def is_straight(op: Op) -> bool:
        done, loops = effects([op]), (inner for inner in walk([op]) if isinstance(inner, Loop))
        quiet = not done.convergent and not done.traps and not done.may_touch(tiles) and not escapes_from(op)
        return quiet and all(is_short(forms, loop) for loop in loops)

    def visit(region: Region, in_a_run: bool) -> Iterator[Scope]:
        for straight, group in groupby(region.ops, is_straight):
            ops = tuple(group)
            holding = [at for at, op in enumerate(ops) if not wanted.isdisjoint(accesses([op]))]
            if straight and holding and not in_a_run:
                yield Scope(ops[holding[0] : holding[-1] + 1], in_strips=False)
            for op in (ops[at] for at in holding):
                if isinstance(op, Loop) and effects([op]).may_touch(tiles):
                    continue
                if isinstance(op, Loop) and not (straight and (forms.trips(op) or 0) <= _NOT_WORTH_CUTTING):
                    yield Scope((op,), in_strips=True)
                for inner in regions(op):
                    yield from visit(inner, straight)

    return visit(forms.kernel.body, False)


def is_short(forms: Forms, loop: Loop) -> bool:
    return 0 < (forms.trips(loop) or 0) <= LONGEST_INNER_LOOP and not escapes(loop.body)
