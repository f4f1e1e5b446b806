"""The threads that move tiles. They are the kernel's own, unless each of them is to do the work of several."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import prod

from warpwise.ir import build
from warpwise.ir.exprs import THREAD_IDS, Apply, Expr, Var
from warpwise.ir.kernel import Dim3
from warpwise.ir.operators import Operator
from warpwise.ir.ops import If, Let, Op, Region
from warpwise.ir.types import I32, U32

_DIGIT_NAMES = ("plane", "line", "column")
# It gets a cell's position along each dimension, and how many cells the same thread has had before.
Visit = Callable[[list[Expr], Expr], list[Op]]


@dataclass(frozen=True, slots=True)
class Team:
    block: Dim3
    ids: tuple[Expr, ...] = THREAD_IDS
    may_go_wide: bool = False  # a launcher will see to it that the buffers are aligned
    read_in_runs: frozenset[Expr] = frozenset()  # the kernel's thread axes along which one thread reads neighbours

    def numbering(self) -> tuple[list[Op], Expr]:
        """A thread's place in the team, after the ops that work it out."""
        number = build.thread_number(self.block, ids=self.ids)
        return ([Let(named := Var(U32, "thread"), number)], named) if isinstance(number, Apply) else ([], number)

    def cells_each(self, extents: Sequence[int], run: int) -> int:
        return -(-prod(extents) // run // prod(self.block)) * run

    def share_out(self, number: Expr, extents: Sequence[int], run: int, visit: Visit) -> list[Op]:
        """Ops in which each cell is some thread's, once. `run` divides the last extent."""
        threads = prod(self.block)
        *outer, columns = *extents[:-1], extents[-1] // run

        def at(digits: list[Expr], turn: Expr) -> list[Op]:
            def in_run(lane: Expr) -> list[Op]:
                column = build.add(build.mul(build.cast(digits[-1], I32), run), lane) if run > 1 else digits[-1]
                lets, positions = _named([*digits[:-1], column], _DIGIT_NAMES)
                return [
                    *lets,
                    *visit(positions, build.add(build.mul(turn, run) if isinstance(turn, Var) else turn, lane)),
                ]

            return build.repeated(run, "lane", in_run)

        if not outer or threads % columns:
            return _stepping(
                number,
                threads,
                prod(outer) * columns,
                "cell",
                lambda cell, turn: at(_digits(cell, [*outer, columns]), turn),
            )
        # Each thread keeps its column, and the block goes down the lines.
        if self.block[0] == columns:
            top, column = build.thread_number(self.block, 1, self.ids), self.ids[0]
        elif threads == columns:
            top, column = build.zero(U32), number
        else:
            top, column = (build.binary(operator, number, columns) for operator in (Operator.DIV, Operator.MOD))
        return _stepping(
            top, threads // columns, prod(outer), "line", lambda line, turn: at([*_digits(line, outer), column], turn)
        )


def _stepping(start: Expr, step: int, count: int, name: str, visit: Callable[[Expr, Expr], list[Op]]) -> list[Op]:
    """Visits `start`, `start + step` and so on below `count`, in a loop whose trip count the compiler knows."""

    def one_turn(turn: Expr) -> list[Op]:
        moved = build.mul(turn, step) if isinstance(turn, Var) else turn
        lets, (position,) = _named(
            [moved if build.is_const(start, 0) else build.add(build.cast(moved, U32), start)], [name]
        )
        ops = visit(position, turn)
        return [*lets, *([If(build.less(position, count), Region(tuple(ops)))] if count % step else ops)]

    return build.repeated(-(-count // step), "turn", one_turn)


def _named(values: Sequence[Expr], names: Sequence[str]) -> tuple[list[Op], list[Expr]]:
    """Each value that is more than a name gets one. The last name goes to the last value."""
    lets, named = list[Op](), list[Expr]()
    for at, value in enumerate(values, len(names) - len(values)):
        if isinstance(value, Apply):
            lets.append(Let(variable := Var(I32, names[max(at, 0)]), build.cast(value, I32)))
            value = variable
        named.append(value)
    return lets, named


def _digits(number: Expr, extents: Sequence[int]) -> list[Expr]:
    digits: list[Expr] = []
    for at, extent in enumerate(extents):
        below = prod(extents[at + 1 :])
        digit = build.binary(Operator.DIV, number, below) if below > 1 else number
        digits.append(build.binary(Operator.MOD, digit, extent) if at else digit)
    return digits
