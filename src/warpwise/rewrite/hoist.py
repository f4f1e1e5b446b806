"""Hoisting: what is the same in every iteration is done once, before the loop."""

from __future__ import annotations

from dataclasses import replace

from warpwise.analysis.aliasing import Aliasing, place_of
from warpwise.analysis.forms import Forms
from warpwise.analysis.paths import entered
from warpwise.ir import build
from warpwise.ir.effects import effects, escapes_from, may_fault
from warpwise.ir.exprs import Const, Expr, Var, variables
from warpwise.ir.ops import If, Let, Load, Loop, Op, Region
from warpwise.ir.walk import accesses, defined_in, expand, map_regions, operands, region_arguments
from warpwise.rewrite.fold import tidy_condition
from warpwise.rewrite.outcome import Note, Rewritten


def hoist(forms: Forms, aliasing: Aliasing) -> Rewritten:
    kernel, changes = forms.kernel, []

    def out_of(op: Op) -> list[Op]:
        if not isinstance(op, Loop):
            return [op]
        changing, before = defined_in(op.body.ops) | set(region_arguments(op)), list[Op]()

        def remaining(region: Region, certain: bool) -> Region:
            kept = []
            for inner in region.ops:
                fixed = changing.isdisjoint(var for expr in operands(inner) for var in variables(expr))
                # A constant costs nothing where it is, and is often an accumulator's first value.
                if (
                    fixed
                    and isinstance(inner, Let)
                    and not isinstance(inner.value, Const)
                    and not may_fault(inner.value)
                ):
                    before.append(inner)
                elif fixed and certain and isinstance(inner, Load) and is_unchanged_by(forms, aliasing, inner, op):
                    before.append(load_if(tidy_condition(forms, [entered(op)]), inner))
                    name = kernel.binding(inner.address.slot).name
                    changes.append(Note("hoist", inner.span.line, f"`{name}` is read once, before the loop"))
                else:
                    certain &= not escapes_from(inner) and not effects([inner]).traps
                    kept.append(
                        map_regions(inner, lambda side: remaining(side, False)) if isinstance(inner, If) else inner
                    )
                    continue
                changing.discard(inner.result)
            return replace(region, ops=tuple(kept))

        body = remaining(op.body, True)
        return [*before, replace(op, body=body)]

    return Rewritten(replace(kernel, body=expand(kernel.body, out_of)), tuple(changes))


def load_if(condition: Expr, load: Load) -> Op:
    """The load where the condition holds, and zero elsewhere."""
    if condition == build.TRUE:
        return load
    value = Var(load.result.type)
    then = Region((replace(load, result=value),), (value,))
    return If(condition, then, Region((), (build.zero(value.type),)), (load.result,), span=load.span)


def is_unchanged_by(forms: Forms, aliasing: Aliasing, load: Load, loop: Loop) -> bool:
    """Whether nothing can write what the load reads while the loop runs."""
    kernel, slot = forms.kernel, load.address.slot
    if kernel.binding(slot).volatile:
        return False
    if not effects(kernel.body.ops).may_write(aliasing.overlapping(kernel, slot)):
        return True
    place = place_of(forms, load)
    writes = (place_of(forms, access) for access in accesses([loop]) if not isinstance(access, Load))
    # Two addresses that both move with the loop may be apart in each iteration and still meet across iterations.
    moves = not defined_in([loop]).isdisjoint(var for index in load.address.subscripts for var in variables(index))
    return not effects([loop]).synchronizes and not any(
        (moves and write.slot == slot) or aliasing.may_conflict(forms, place, write) for write in writes
    )
