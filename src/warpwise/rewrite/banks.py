"""Against bank conflicts: pad a shared array's rows, or swizzle its columns where padding does not fit."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from warpwise.analysis.cost import bytes_in
from warpwise.analysis.facts import Facts, Site
from warpwise.hardware import counting
from warpwise.hardware.counting import IDLE, LINE
from warpwise.ir import build
from warpwise.ir.exprs import Apply, Expr, Var
from warpwise.ir.kernel import BindingSlot, KernelDescriptor, MemoryClass, Origin
from warpwise.ir.operators import Operator
from warpwise.ir.ops import Access, Address, AsyncCopy, Let, Op
from warpwise.ir.types import U32, Array, Type, innermost
from warpwise.ir.walk import expand, walk
from warpwise.rewrite.outcome import Declined, Note, Rewritten

# In elements. Multiples of four come first, so that they win ties: they keep rows aligned for wide loads.
_PADS = (4, 8, 16, 1, 2, 3, 5)
# A new layout must save this share of the array's wavefronts.
_WORTHWHILE = 0.05


def avoid_bank_conflicts(facts: Facts, shared_budget: int, slots: set[int] | None = None) -> Rewritten:
    result = Rewritten(facts.kernel)
    for binding in facts.kernel.bindings:
        sites = [site for site in facts.sites if site.slot == binding.slot and site.space == "shared"]
        if not sites or (slots is not None and binding.slot not in slots) or not _has_conflicts(facts, sites):
            continue
        line = max(sites, key=lambda site: _wavefronts(facts, [site])).access.span.line
        room = shared_budget - bytes_in(result.kernel, MemoryClass.SHARED)
        try:
            _require_movable(facts.kernel, binding, sites)
            kernel, what = _best_layout(facts, result.kernel, binding, sites, room)
            result = result.then(Rewritten(kernel, (Note("pad", line, f"`{binding.name}` {what}", binding.name),)))
        except Declined as reason:
            note = Note("pad", line, f"`{binding.name}` keeps its bank conflicts, because {reason}")
            result = result.declining(note)
    return result


def _has_conflicts(facts: Facts, sites: list[Site]) -> bool:
    for site in sites:
        taken, ideal = counting.transactions(
            "shared", facts.sample.requests[site.access].addresses, site.size, site.is_load
        )
        if (taken > ideal).any():
            return True
    return False


def _wavefronts(facts: Facts, sites: list[Site], row: int = 1, pad: int = 0) -> float:
    """With `pad` more bytes after every `row` bytes."""
    total = 0.0
    for site in sites:
        requests = facts.sample.requests[site.access]
        moved = np.where(requests.addresses == IDLE, IDLE, requests.addresses + requests.addresses // row * pad)
        total += requests.total(counting.l1_cycles("shared", moved, site.size, site.is_load))
    return total


def _require_movable(kernel: KernelDescriptor, binding: BindingSlot, sites: list[Site]) -> None:
    if binding.element_count is None:
        raise Declined("its size is set by the launch")
    if binding.origin is not Origin.KERNEL:
        raise Declined("it is declared outside the kernel")
    if any(isinstance(op, AsyncCopy) and binding.slot in (op.source, op.destination) for op in walk(kernel.body.ops)):
        raise Declined("an async copy moves its bytes as they lie")
    for site in sites:
        if site.size > kernel.layout(site.access.address).type.size and not _stays_in_its_row(binding, site):
            raise Declined(f"line {site.access.span.line} takes several of its elements at once")


def _stays_in_its_row(binding: BindingSlot, site: Site) -> bool:
    """An aligned wide access does, if the rows are a whole number of such accesses long."""
    type = binding.element_type
    return isinstance(type, Array) and _columns(type) * innermost(type).size % site.size == 0


def _best_layout(
    facts: Facts, kernel: KernelDescriptor, binding: BindingSlot, sites: list[Site], room: int
) -> tuple[KernelDescriptor, str]:
    element, as_it_is = innermost(binding.element_type).size, _wavefronts(facts, sites)
    widest = max(site.size for site in sites)
    assert binding.size is not None
    padded = {
        (row, pad): _wavefronts(facts, sites, row * element, pad * element)
        for row, pad in _paddings(binding)
        if binding.size // row * pad <= room and pad * element % widest == 0
    }
    # Sampling blurs the counts, so the first of the nearly best is taken.
    good = [choice for choice, count in padded.items() if count <= min(padded.values()) * 1.02]
    if good and padded[good[0]] < as_it_is * (1 - _WORTHWHILE):
        return _padded(kernel, binding, *good[0])
    if widest <= element and (swizzled := _swizzled(kernel, binding)):
        after = Facts(swizzled, facts.launch, facts.rows)
        if _wavefronts(after, [site for site in after.sites if site.slot == binding.slot]) < as_it_is * (
            1 - _WORTHWHILE
        ):
            return swizzled, "has its columns swizzled against bank conflicts"
    raise Declined("no padding or swizzle that fits spreads these addresses over more banks")


def _paddings(binding: BindingSlot) -> Iterator[tuple[int, int]]:
    """(row length, pad) in elements. A flat array is cut into rows as wide as the banks, or a multiple of that."""
    if isinstance(binding.element_type, Array):
        yield from ((_columns(binding.element_type), pad) for pad in _PADS)
    elif LINE % binding.element_type.size == 0:
        width = LINE // binding.element_type.size
        yield from ((width * times, pad) for times in (1, 2, 4) for pad in (1, 2, 4, 8))


def _columns(type: Array) -> int:
    return _columns(type.element) if isinstance(type.element, Array) else type.count


def _widened(type: Array, pad: int) -> Type:
    if isinstance(type.element, Array):
        return Array(_widened(type.element, pad), type.count)
    return Array(type.element, type.count + pad)


def _padded(kernel: KernelDescriptor, binding: BindingSlot, row: int, pad: int) -> tuple[KernelDescriptor, str]:
    if isinstance(binding.element_type, Array):
        wider = replace(binding, element_type=_widened(binding.element_type, pad))
        return kernel.with_binding(
            wider
        ), f"has its rows padded from {row} to {row + pad} elements against bank conflicts"

    def spread(index: Expr) -> Expr:
        return build.add(index, build.mul(build.binary(Operator.DIV, index, row), pad))

    assert binding.element_count is not None
    longer = replace(binding, element_count=binding.element_count + (binding.element_count - 1) // row * pad)
    moved = _reindexed(kernel.with_binding(longer), binding, 0, lambda subscripts: spread(subscripts[0]))
    return moved, f"has a gap of {pad} after every {row} elements against bank conflicts"


def _swizzled(kernel: KernelDescriptor, binding: BindingSlot) -> KernelDescriptor | None:
    """XOR with the row number permutes each row, so the array needs no more room."""
    type, depth = binding.element_type, 0
    columns = _columns(type) if isinstance(type, Array) else binding.element_count or 0
    while isinstance(type, Array):
        type, depth = type.element, depth + 1
    width = min(columns & -columns, LINE // type.size)
    if width < 2 or width & width - 1:
        return None

    def permuted(subscripts: list[Expr]) -> Expr:
        row = subscripts[depth - 1] if depth else build.binary(Operator.DIV, subscripts[0], width)
        return build.binary(Operator.BIT_XOR, subscripts[depth], build.binary(Operator.MOD, row, width))

    return _reindexed(kernel, binding, depth, permuted)


def _reindexed(
    kernel: KernelDescriptor, binding: BindingSlot, depth: int, new_subscript: Callable[[list[Expr]], Expr]
) -> KernelDescriptor:
    """Replaces the subscript at `depth` in every access to the binding."""

    def change(op: Op) -> list[Op]:
        if not isinstance(op, Access) or op.address.slot != binding.slot:
            return [op]
        steps, named = [op.address.index, *op.address.path], list[Op]()
        # Unsigned, so that dividing is a shift.
        subscripts = [build.cast(subscript, U32) for subscript in op.address.subscripts[: depth + 1]]
        if not depth and isinstance(op.address.index, Apply):
            named.append(Let(index := Var(U32, f"{binding.name}_index"), subscripts[0], span=op.span))
            subscripts = [index]
        steps[depth] = new_subscript(subscripts)
        assert not isinstance(steps[0], str)
        return [*named, replace(op, address=Address(binding.slot, steps[0], tuple(steps[1:])))]

    return replace(kernel, body=expand(kernel.body, change))
