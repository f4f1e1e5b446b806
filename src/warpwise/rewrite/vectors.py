"""Wide accesses: what neighbouring iterations take one by one is moved 8 or 16 bytes at a time."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, replace

from warpwise.analysis.aliasing import Aliasing, place_of
from warpwise.analysis.forms import Forms
from warpwise.analysis.loops import counted
from warpwise.analysis.polynomial import Polynomial
from warpwise.analysis.uniform import express, is_expressible
from warpwise.hardware.counting import WIDEST_ACCESS, WORD
from warpwise.ir import build
from warpwise.ir.effects import effects, escapes
from warpwise.ir.exprs import Apply, Const, Expr, Skew, Var, substitute
from warpwise.ir.kernel import KernelDescriptor, MemoryClass, Origin, accessed_type
from warpwise.ir.operators import Operator
from warpwise.ir.ops import Access, Carry, For, Let, Load, Loop, Op, Region, Store
from warpwise.ir.types import I32, Scalar, Vector
from warpwise.ir.walk import accesses, clone, defined_in, uses, walk
from warpwise.rewrite.fold import fold
from warpwise.rewrite.outcome import Note

# A longer body is not worth writing out four times.
_MOST_OPS = 24


@dataclass(frozen=True, slots=True)
class Widening:
    lanes: int
    members: dict[Access, tuple[Expr, ...]]  # each with the tests, on scalars, that make it aligned


def plan_widening(
    forms: Forms, aliasing: Aliasing, loop: For, body: Region, spaces: tuple[MemoryClass, ...]
) -> Widening | None:
    """`body` is the loop's, less the guards that are known to hold. Only what every iteration runs can be widened."""
    trips, shape, done = forms.trips(loop), counted(loop), effects(body.ops)
    inner = list(walk(body.ops))
    if not trips or not shape or shape.descending or not isinstance(shape.step, Const) or len(inner) > _MOST_OPS:
        return None
    if done.synchronizes or done.convergent or done.traps or escapes(body) or any(isinstance(op, Loop) for op in inner):
        return None
    dense = [op for op in body.ops if isinstance(op, Load | Store) and _is_dense(forms, loop, op, spaces)]
    # A form does not show that a loaded or carried value changes from one iteration to the next.
    changing = defined_in([replace(loop, body=body)])
    dense = [access for access in dense if changing.isdisjoint(forms.leaves(forms.bytes_of(access.address)))]
    movable = [access for access in dense if _is_movable(forms, aliasing, access, body)]
    for lanes in (lanes for lanes in (4, 2) if trips % lanes == 0):
        tests = {access: aligned_if(forms, loop, access, lanes) for access in movable}
        members: dict[Access, tuple[Expr, ...]] = {a: needed for a, needed in tests.items() if needed is not None}
        if members:
            return Widening(lanes, members)
    return None


def _is_dense(forms: Forms, loop: For, access: Access, spaces: tuple[MemoryClass, ...]) -> bool:
    step = Polynomial.number(accessed_type(access).size)
    return can_go_wide(forms.kernel, access, spaces) and forms.slope(run_address(forms, access), loop) == step


def can_go_wide(kernel: KernelDescriptor, access: Access, spaces: tuple[MemoryClass, ...]) -> bool:
    binding, type = kernel.binding(access.address.slot), accessed_type(access)
    ours = binding.origin is (Origin.KERNEL if binding.memory_class is MemoryClass.SHARED else Origin.PARAMETER)
    fixed = binding.memory_class is not MemoryClass.SHARED or binding.element_count is not None
    if binding.memory_class not in spaces or not ours or not fixed or binding.volatile:
        return False
    # Where a stray access is no fault, a run may cross the buffer's end, and its first elements must still count.
    if not kernel.semantics.out_of_range_faults and (binding.size is None or binding.size % WIDEST_ACCESS):
        return False
    return isinstance(type, Scalar) and type.size >= WORD and type == kernel.layout(access.address).type


def starts_aligned(slot: int, size: int) -> Expr:
    return build.binary(Operator.EQ, Skew(slot, size), 0)


def moved_wide(kernel: KernelDescriptor, access: Access, size: int) -> Note:
    name = kernel.binding(access.address.slot).name
    return Note("vectorize", access.span.line, f"`{name}` is moved {size} bytes at a time", name)


def run_address(forms: Forms, access: Access) -> Polynomial:
    """An index may wrap around, but never in the middle of an aligned run."""
    address = access.address
    inside = None if address.path else forms.inside_wrap(forms.of(address.index))
    return inside * forms.kernel.binding(address.slot).element_type.size if inside else forms.bytes_of(address)


def _is_movable(forms: Forms, aliasing: Aliasing, access: Access, body: Region) -> bool:
    """A load moves up to the first of its iterations, and a store down to the last."""
    sharing, order = aliasing.overlapping(forms.kernel, access.address.slot), list(accesses(body.ops))
    for other in (other for other in order if other is not access and other.address.slot in sharing):
        first, second = sorted((access, other), key=order.index)
        update = isinstance(first, Load) and place_of(forms, first) == place_of(forms, second)
        if not update and not (isinstance(first, Load) and isinstance(second, Load)):
            return False
    return True


def aligned_if(forms: Forms, loop: For | None, access: Access, lanes: int) -> tuple[Expr, ...] | None:
    """Tests on scalars under which the access starts an aligned run, if its buffer is aligned. None if none will do."""
    width, tests = lanes * accessed_type(access).size, []
    if not 2 * WORD <= width <= WIDEST_ACCESS:
        return None
    # Wrapping keeps the low bits.
    for monomial, coefficient in forms.unwrapped(run_address(forms, access)).terms:
        meanings = [forms.unknowns[unknown].meaning for unknown in monomial]
        if coefficient % width == 0 or meanings == [loop]:
            continue
        fixed = (Polynomial.unknown(unknown) for unknown in monomial)
        factor = next((form for form in fixed if is_expressible(forms, form, set(forms.kernel.scalars))), None)
        if factor is None or coefficient * lanes % width:
            return None
        tests.append(build.binary(Operator.EQ, build.binary(Operator.MOD, express(forms, factor, I32), lanes), 0))
    return tuple(tests)


def widen(loop: For, trips: int, widening: Widening) -> list[Op]:
    """The loop with `lanes` iterations in each of its own."""
    shape, lanes = counted(loop), widening.lanes
    assert shape is not None
    counter = replace(loop.counter)
    first = loop.start if trips == lanes else counter
    held = tuple(replace(carry.variable) for carry in loop.carried)
    vectors = {op: Var(Vector(build.scalar_type(_value(op)), lanes), "wide") for op in widening.members}
    stored: dict[Op, list[Store]] = {op: [] for op in widening.members}
    ops, values = list[Op](), tuple[Expr, ...](held)
    # Written out four times, a name for every step would hide the little that happens.
    used = Counter(uses(loop.body))
    once = {var for var in defined_in(loop.body.ops) if used[var] == 1 and var not in loop.body.values}
    for lane in range(lanes):
        at = fold(build.add(first, build.mul(shape.step, lane)))
        known = dict[Expr, Expr](zip((c.variable for c in loop.carried), values, strict=True)) | {loop.counter: at}
        copy = clone(loop.body, known, unnamed=once)
        for original, op in zip(loop.body.ops, copy.ops, strict=True):
            if isinstance(original, Load) and isinstance(op, Load) and original in vectors:
                ops += [replace(op, result=vectors[original])] if lane == 0 else []
                ops.append(Let(op.result, build.lane(vectors[original], lane), span=op.span))
            elif isinstance(original, Store) and isinstance(op, Store) and original in vectors:
                stored[original].append(op)
                packed = Apply(Operator.PACK, tuple(each.value for each in stored[original]), vectors[original].type)
                ops += [replace(stored[original][0], value=packed)] if lane == lanes - 1 else []
            else:
                ops.append(op)
        values = copy.values
    if trips == lanes:
        before = map(Let, held, (carry.initial for carry in loop.carried))
        return [*before, *ops, *map(Let, (carry.result for carry in loop.carried), values)]
    carried = tuple(Carry(variable, c.initial, c.result) for variable, c in zip(held, loop.carried, strict=True))
    condition = substitute(loop.condition, {loop.counter: counter})
    advance = build.add(counter, fold(build.mul(shape.step, lanes)))
    return [
        For(counter, loop.start, condition, advance, Region(tuple(ops), values), carried, loop.unroll, span=loop.span)
    ]


def _value(access: Access) -> Expr:
    return access.value if isinstance(access, Store) else access.result
