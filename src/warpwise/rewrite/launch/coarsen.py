"""Coarsening: one thread does the work of several, and what they would all load is loaded once.

Code that is the same for a thread's items stays as it is, loops and barriers too. Each stretch of other code between
runs in a loop over the items, and what must outlive its stretch is kept in an array of registers:

    sum = 0;                               for (item) sum[item] = 0;
    for (i) sum += a[y][i] * b[i][x];      for (i) { for (y) a_value[y] = a[y][i];  for (x) b_value[x] = b[i][x];
                                                     for (y, x) sum[y][x] += a_value[y] * b_value[x]; }
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence, Set
from dataclasses import dataclass, replace

from warpwise.analysis.aliasing import Aliasing
from warpwise.analysis.dependence import Dependence
from warpwise.ir import build
from warpwise.ir.effects import effects, escapes, escapes_from, may_fault
from warpwise.ir.exprs import THREAD_IDS, Expr, Var, nodes, variables
from warpwise.ir.kernel import BindingSlot, Dim3, KernelDescriptor, MemoryClass, Origin
from warpwise.ir.ops import Access, Address, Exit, For, If, Let, Load, Op, Region, Store
from warpwise.ir.types import U32, Array, Type, array_of
from warpwise.ir.walk import (
    clone,
    defined_in,
    expand,
    expressions,
    operands,
    regions,
    replace_uses,
    results,
    uses,
    walk,
)
from warpwise.rewrite.outcome import Declined

_AXES = (1, 0)  # outermost first
Item = dict[int, Expr]  # its number along each axis


@dataclass(frozen=True, slots=True)
class Coarsening:
    block: Dim3  # of real threads
    items: tuple[int, int]  # for each thread, along x and y
    runs: tuple[int, int] = (1, 1)  # how many of them are neighbours

    @property
    def covered(self) -> Dim3:
        return self.block[0] * self.items[0], self.block[1] * self.items[1], self.block[2]


def coarsen(
    kernel: KernelDescriptor, plan: Coarsening, ids: Sequence[Expr], private: Set[int], aliasing: Aliasing
) -> KernelDescriptor:
    """In `kernel`, the thread ids number the items, and the scalars `ids` stand for the real threads.

    Each item gets its own copy of the scratch arrays in `private`.
    """
    coarsener = _Coarsener(kernel, plan, ids, private, aliasing)
    body = replace_uses(coarsener.region(kernel.body, {}, ()), dict(zip(ids, THREAD_IDS, strict=True)))
    return replace(coarsener.kernel, body=body, scalars=tuple(s for s in kernel.scalars if s not in ids))


class _Coarsener:
    def __init__(
        self, kernel: KernelDescriptor, plan: Coarsening, ids: Sequence[Expr], private: Set[int], aliasing: Aliasing
    ) -> None:
        self.kernel, self._plan, self._ids, self._private, self._aliasing = kernel, plan, ids, private, aliasing
        self._dependence = Dependence(kernel, plan.covered, private)
        self._axes = [axis for axis in _AXES if plan.items[axis] > 1]
        self._pure: dict[Var, Let] = {}  # what any stretch can work out again for itself
        self._homes: dict[Var, int] = {}
        self._values_of: dict[object, int] = {}
        for binding in map(kernel.binding, private):
            assert binding.element_count is not None
            self._declare(binding.name, Array(binding.element_type, binding.element_count), self._axes, binding.slot)

    def _declare(self, name: str, type: Type, axes: Sequence[int], slot: int | None = None) -> int:
        count, *inner = (self._plan.items[axis] for axis in axes)
        name, slot = (self.kernel.unused_name(name), self.kernel.free_slot()) if slot is None else (name, slot)
        binding = BindingSlot(slot, name, array_of(type, *inner), count, MemoryClass.SCRATCH, origin=Origin.KERNEL)
        self.kernel = self.kernel.with_binding(binding)
        return slot

    def _varies(self, exprs: Iterable[Expr]) -> bool:
        return not all(map(self._dependence.is_uniform, exprs))

    def _is_per_item(self, op: Op) -> bool:
        inner = list(walk([op]))
        exprs = [*(expr for each in inner for expr in (*operands(each), *results(each)))]
        return self._varies(exprs) or effects([op]).may_touch(self._private)

    def _is_shared_structure(self, op: Op) -> bool:
        if isinstance(op, For):
            return not self._varies([op.counter, op.condition]) and not escapes(op.body)
        return isinstance(op, If) and not self._varies([op.condition]) and not escapes_from(op)

    def region(self, region: Region, held: dict[int, Var], targets: Sequence[int | None]) -> Region:
        """`held` says which value each array has. The region's values go to `targets`, or stay where that is None."""
        if region.exit is not Exit.YIELD:
            raise Declined("a thread may leave early")
        ops: list[Op] = []
        stretch: list[Op] = []
        local = {*held.values()} - self._outer(held, targets) | defined_in(region.ops)
        for at, op in enumerate(region.ops):
            if not self._is_per_item(op) and (isinstance(op, Let) or not stretch):
                ops.append(op)
            elif isinstance(op, Let) and not may_fault(op.value) and self._is_pure([op.value]):
                self._pure[op.result] = op
            elif self._is_per_item(op) and not self._is_shared_structure(op):
                stretch.append(op)
            else:
                later = Region(region.ops[at:], region.values)
                ops += self._stretch(stretch, held, later, self._entries(op, held, later, local))
                ops.append(self._structure(op, held) if self._is_per_item(op) else op)
                stretch = []
        leaving = [(slot, value) for slot, value in zip(targets, region.values, strict=True) if slot is not None]
        ops += self._stretch(stretch, held, Region(), leaving)
        return Region(
            tuple(ops), tuple(value for slot, value in zip(targets, region.values, strict=True) if slot is None)
        )

    def _outer(self, held: dict[int, Var], targets: Sequence[int | None]) -> set[Var]:
        """An enclosing loop may need these again, so their arrays must not be used for anything else."""
        return {value for slot, value in held.items() if slot not in targets}

    def _is_pure(self, exprs: Iterable[Expr]) -> bool:
        return all(var in self._pure or not self._varies([var]) for expr in exprs for var in variables(expr))

    def _entries(self, op: Op, held: dict[int, Var], later: Region, local: Set[Var]) -> list[tuple[int, Expr]]:
        """Gives an array to each value that the op carries or yields, and says what must be put there first."""
        entries: list[tuple[int, Expr]] = []
        needed = set(uses(replace(later, ops=later.ops[1:])))
        if isinstance(op, For):
            needed |= set(uses(op.body))
            for carry in (carry for carry in op.carried if self._varies([carry.result])):
                slot = self._reusable(carry.initial, held, local - needed)
                if slot is None or any(slot == taken for taken, _ in entries):
                    slot = self._declare(carry.variable.name or "value", carry.variable.type, self._axes)
                self._homes[carry.variable] = self._homes[carry.result] = slot
                entries.append((slot, carry.initial))
        elif isinstance(op, If):
            taken = set[int]()
            for at, result in enumerate(op.results):
                if self._varies([result]):
                    sources = (source for side in regions(op) for source in _sources(side, at))
                    free = (self._reusable(source, held, local - needed) for source in sources)
                    slot = next((slot for slot in free if slot is not None and slot not in taken), None)
                    self._homes[result] = (
                        self._declare(result.name or "value", result.type, self._axes) if slot is None else slot
                    )
                    taken.add(self._homes[result])
        return entries

    def _reusable(self, value: Expr, held: dict[int, Var], dying: Set[Var]) -> int | None:
        slot = self._homes.get(value) if isinstance(value, Var) and value in dying else None
        return slot if slot is not None and held.get(slot) is value else None

    def _structure(self, op: Op, held: dict[int, Var]) -> Op:
        targets = [self._homes.get(result) for result in results(op)]
        if isinstance(op, For):
            inside = held | {slot: c.variable for slot, c in zip(targets, op.carried, strict=True) if slot is not None}
            kept = tuple(carry for slot, carry in zip(targets, op.carried, strict=True) if slot is None)
            rebuilt: Op = replace(op, body=self.region(op.body, inside, targets), carried=kept)
        else:
            assert isinstance(op, If)
            then, otherwise = (self.region(side, dict(held), targets) for side in regions(op))
            shared = tuple(result for slot, result in zip(targets, op.results, strict=True) if slot is None)
            rebuilt = replace(op, then=then, otherwise=otherwise, results=shared)
        held.update((slot, result) for slot, result in zip(targets, results(op), strict=True) if slot is not None)
        return rebuilt

    def _stretch(self, ops: list[Op], held: dict[int, Var], later: Region, stores: list[tuple[int, Expr]]) -> list[Op]:
        done = effects(ops)
        if done.convergent or any(map(escapes_from, ops)):
            raise Declined("a barrier or a jump depends on the item")
        stores = [(slot, value) for slot, value in stores if held.get(slot) is not value]
        needed = set(uses(replace(later, ops=later.ops[1:]))) | _uses_inside(later)
        for result in (result for op in ops for result in results(op) if result in needed):
            self._homes[result] = self._declare(result.name or "value", result.type, self._axes)
            stores.append((self._homes[result], result))
        if not stores and not done.observable:
            return []
        hoisted, fetched = list[Op](), dict[Load, tuple[int, list[int]]]()
        for load in (op for op in ops if isinstance(op, Load) and self._is_pure(op.address.subscripts)):
            axes = [a for a in self._axes if any(a in self._dependence.thread_axes(i) for i in load.address.subscripts)]
            binding = self.kernel.binding(load.address.slot)
            unchanged = (
                not done.may_write(self._aliasing.overlapping(self.kernel, binding.slot)) and not binding.volatile
            )
            if 0 < len(axes) < len(self._axes) and unchanged and binding.slot not in self._private:
                # Copies of one load, in a full strip and a ragged one, are never needed at the same time.
                key = (
                    binding.slot,
                    load.result.type,
                    tuple(axes),
                    sum(op.address.slot == binding.slot for op in fetched),
                )
                if key not in self._values_of:
                    name = f"{binding.name.removesuffix('_tile')}_value"
                    self._values_of[key] = self._declare(name, load.result.type, axes)
                slot = self._values_of[key]
                fetched[load] = slot, axes
                hoisted += self._for_items(axes, held, _body([load], [(slot, load.result)], axes, {}))
        looped = self._for_items(self._axes, held, _body(ops, stores, self._axes, fetched))
        for slot, value in stores:
            held.pop(slot, None)
            held.update({slot: value} if isinstance(value, Var) else {})
        return [*hoisted, *looped]

    def _for_items(self, axes: Sequence[int], held: dict[int, Var], body: Callable[[Item], list[Op]]) -> list[Op]:
        def nest(remaining: Sequence[int], item: Item, positions: dict[Expr, Expr]) -> list[Op]:
            if not remaining:
                return self._for_one(body(item), item, positions, held)
            axis, name = remaining[0], "xy"[remaining[0]]
            run, threads = self._plan.runs[axis], self._plan.block[axis]

            def in_group(group: Expr) -> list[Op]:
                def at(lane: Expr) -> list[Op]:
                    skipped = build.cast(_times(group, threads * run), U32)
                    position = build.add(build.add(skipped, build.mul(self._ids[axis], run)), build.cast(lane, U32))
                    number = build.add(_times(group, run), lane)
                    return nest(remaining[1:], item | {axis: number}, positions | {THREAD_IDS[axis]: position})

                return build.repeated(run, f"{name}_lane", at)

            return build.repeated(self._plan.items[axis] // run, f"{name}_{'group' if run > 1 else 'item'}", in_group)

        def plain(remaining: Sequence[int], item: Item) -> list[Op]:
            if not remaining:
                return self._for_one(body(item), item, {}, held)
            axis = remaining[0]
            return build.repeated(
                self._plan.items[axis], "xy"[axis], lambda at: plain(remaining[1:], item | {axis: at})
            )

        # Where it does not matter which items they are, one loop for each axis reads better.
        simple = plain(axes, {})
        if not any(node in THREAD_IDS for expr in expressions(Region(tuple(simple))) for node in nodes(expr)):
            return simple
        return nest(axes, {}, dict(zip(THREAD_IDS, self._ids, strict=True)))

    def _for_one(self, ops: list[Op], item: Item, positions: dict[Expr, Expr], held: dict[int, Var]) -> list[Op]:
        """The ops for one item, after what they need: values from their arrays, and arithmetic done anew."""
        defined, before = defined_in(ops), dict[Var, Op]()

        def provide(variable: Var) -> None:
            if variable in defined or variable in before or not self._varies([variable]):
                return
            if variable in self._pure:
                for operand in variables(self._pure[variable].value):
                    provide(operand)
                before[variable] = self._pure[variable]
            elif held.get(self._homes.get(variable, -1)) is variable:
                before[variable] = Load(variable, _element(self._homes[variable], item, self._axes))
            else:
                raise Declined("a value would have to be kept in two places")

        def own_copy(op: Op) -> list[Op]:
            if not isinstance(op, Access) or op.address.slot not in self._private:
                return [op]
            outer = _element(op.address.slot, item, self._axes)
            return [replace(op, address=replace(outer, path=(*outer.path, op.address.index, *op.address.path)))]

        for variable in uses(Region(tuple(ops))):
            provide(variable)
        # The array has the name.
        passing = {var for var, op in before.items() if isinstance(op, Load)}
        passing |= {op.value for op in ops if isinstance(op, Store) and isinstance(op.value, Var) and not op.span.line}
        return list(clone(expand(Region((*before.values(), *ops)), own_copy), positions, passing).ops)


def _body(
    ops: list[Op], stores: list[tuple[int, Expr]], axes: Sequence[int], fetched: dict[Load, tuple[int, list[int]]]
) -> Callable[[Item], list[Op]]:
    def body(item: Item) -> list[Op]:
        def from_array(op: Op) -> Op:
            if not isinstance(op, Load) or op not in fetched:
                return op
            slot, along = fetched[op]
            return Load(op.result, _element(slot, item, along), span=op.span)

        return [*map(from_array, ops), *(Store(_element(slot, item, axes), value) for slot, value in stores)]

    return body


def _element(slot: int, item: Item, axes: Sequence[int]) -> Address:
    index, *path = (item[axis] for axis in axes)
    return Address(slot, index, tuple(path))


def _times(counter: Expr, factor: int) -> Expr:
    return build.mul(counter, factor) if isinstance(counter, Var) else counter


def _sources(side: Region, at: int) -> Iterable[Expr]:
    """The value that a side yields, and what that started from if loops and branches made it."""
    value = side.values[at]
    yield value
    for op in side.ops:
        for place in (place for place, result in enumerate(results(op)) if result is value):
            if isinstance(op, For):
                yield op.carried[place].initial
            elif isinstance(op, If):
                yield from (source for inner in regions(op) for source in _sources(inner, place))


def _uses_inside(later: Region) -> set[Var]:
    """Those of the next op, apart from the first values of what it carries."""
    return {var for op in later.ops[:1] for region in regions(op) for var in uses(region)}
