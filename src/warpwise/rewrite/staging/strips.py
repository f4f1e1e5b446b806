"""A loop cut into strips: the loop over the strips, and the work within one."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from warpwise.analysis.forms import fits
from warpwise.analysis.loops import iteration
from warpwise.ir import build
from warpwise.ir.exprs import Expr, Var, substitute
from warpwise.ir.operators import Operator
from warpwise.ir.ops import FULL_UNROLL, For, If, Let, Loop, Op, Region
from warpwise.ir.types import I32
from warpwise.ir.walk import clone, uses, walk
from warpwise.rewrite.fold import fold
from warpwise.rewrite.outcome import Declined
from warpwise.rewrite.staging.stage import Axis, Stage, Viewpoint


@dataclass(frozen=True, slots=True)
class Strips:
    stage: Stage
    loop: For
    length: int

    @property
    def all_full(self) -> bool:
        trips = self.stage.forms.trips(self.loop)
        return bool(trips and trips % self.length == 0)

    def distance(self, iterations: int) -> Expr:
        return fold(build.mul(self.stage.shape.step, iterations), keep_names=True)

    def any_thread_has(self, first: Var) -> tuple[list[Op], Expr]:
        """Whether there is a strip from `first` on: the loop's test, for the thread that runs longest."""
        stage = self.stage
        stop = stage.forms.of(stage.shape.stop)
        # That thread may be one that the original never asked for its bound, which therefore must not overflow.
        is_safe = fits(stage.forms.range(stop), build.scalar_type(stage.shape.stop))
        point: dict[Axis, Expr] = {self.loop: build.const(0)}
        for thread in stage.threads:
            direction = stage.forms.direction(stop, thread)
            if direction is None or (direction and not is_safe):
                raise Declined("it cannot be told which thread runs the loop longest")
            point[thread] = build.const(stage.extent(thread, 0) - 1 if direction > 0 else 0)
        seen = Viewpoint(stage, point, first, "last", self.loop.span)
        return seen.lets, seen.of(self.loop.condition)

    def work(self, first: Expr, held: tuple[Var, ...], body_at: Callable[[Expr], Region]) -> Region:
        """`body_at` gives the loop's body for a position in the strip.

        A full strip gets a loop of its own, which the compiler can unroll and whose loads it can fuse.
        """
        loop, shape = self.loop, self.stage.shape
        name, still_used = loop.counter.name or "i", loop.counter in uses(body_at(build.const(0)))
        offset = Var(I32, f"{name}_in_tile" if still_used else name)
        moved = fold(build.mul(build.cast(offset, first.type), shape.step), keep_names=True)
        body = body_at(offset)
        body = replace(body, ops=(Let(loop.counter, build.add(first, moved), span=loop.span), *body.ops))
        flat = not any(isinstance(op, Loop) for op in walk(body.ops)) and loop.unroll != 1
        counting = (offset, build.const(0), build.less(offset, self.length), build.add(offset, 1))
        full = _started(For(*counting, body, loop.carried, FULL_UNROLL if flat else None, span=loop.span), held)
        if self.all_full:
            return full
        rest = replace(loop, start=first, unroll=None)
        rest = replace(rest, body=body_at(iteration(rest)))
        if not flat and shape.stop.type is first.type:
            end = build.binary(Operator.MIN, shape.stop, build.add(first, self.distance(self.length - shape.inclusive)))
            test = build.binary(Operator.LE if shape.inclusive else Operator.LT, loop.counter, end)
            return _started(replace(rest, condition=test), held)
        after = tuple(map(replace, held))
        is_full = substitute(loop.condition, {loop.counter: build.add(first, self.distance(self.length - 1))})
        return Region((If(is_full, full, _started(replace(rest, unroll=1), held), after, span=loop.span),), after)


def _started(loop: For, values: Sequence[Expr]) -> Region:
    """A copy of the loop whose carried values start from `values`."""
    carried = tuple(replace(carry, initial=value) for carry, value in zip(loop.carried, values, strict=True))
    return clone(Region((replace(loop, carried=carried),), tuple(carry.result for carry in carried)))
