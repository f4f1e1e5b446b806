"""Combines atomics in the thread and in the block, so that few of them reach global memory."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from warpwise.analysis.legality import Declined, Forbidden, Needless
from warpwise.analysis.syntax.accesses import Access, accesses, writes_before_accesses
from warpwise.analysis.syntax.bounds import Ranges
from warpwise.analysis.syntax.dependence import commutes
from warpwise.analysis.syntax.program import WARP
from warpwise.analysis.syntax.scope import Role
from warpwise.schedule.nest import Nest, barrier, has_collective
from warpwise.source.build import block, cast, declare, name, number
from warpwise.source.loops import counted_loop
from warpwise.source.parse import expression, statements
from warpwise.source.render import commented
from warpwise.source.tree import NOTHING, Kind, Node, bare
from warpwise.source.types import constant, integer_bits, is_unsigned, plain
from warpwise.source.walk import replaced_in, substituted, walk

# Enough blocks to fill a large card, and few enough that each has much to combine.
_MOST_BLOCKS = 1056
_FEWEST_ITEMS_OF_A_THREAD = 16
_USUAL_WINDOW, _LARGEST_WINDOW = 1024, 4096
_MERGES = {"Add": "+", "Min": "min", "Max": "max", "And": "&", "Or": "|", "Xor": "^"}


@dataclass(frozen=True, slots=True)
class Privatize:
    def apply(self, nest: Nest) -> Nest:
        binding, root = nest.bound, nest.scope
        if (
            binding.keeps_launch
            or binding.thread is NOTHING
            or binding.threads % WARP
            or any(map(has_collective, nest.body))
        ):
            raise Declined("its blocks cannot go on from tile to tile")
        first, reasons = nest, list[Declined]()
        for buffer in dict.fromkeys(
            each.buffer for each in accesses(nest.body, root) if each.is_atomic and not each.is_shared
        ):
            try:
                for _ in _groups(nest, buffer):
                    nest = _privatized(nest, _groups(nest, buffer)[0])
            except Declined as reason:
                reasons.append(reason)
        if nest is first:
            raise reasons[0] if reasons else Needless("it has no atomics")
        axis = nest.axes[0]
        if axis.tile == 1:
            return nest
        tiles = max(_FEWEST_ITEMS_OF_A_THREAD // nest.items, 1) if binding.lanes == 1 else 1
        few = expression(f"($0 + {tiles - 1}) / {tiles}", binding.grid[0]) if tiles > 1 else binding.grid[0]
        grid = (expression(f"{nest.unhidden('min')}((int)$0, {_MOST_BLOCKS})", few), *binding.grid[1:])
        declarations = tuple(node for node in binding.declarations if node.text != axis.origin.text)
        return replace(nest, binding=replace(binding, grid=grid, declarations=declarations, is_persistent=True))


def _groups(nest: Nest, buffer: str) -> list[list[Access]]:
    """The accesses that one register or one copy takes. Elements at constant places each get a register."""
    own = [each for each in nest.accesses if each.buffer == buffer]
    is_apart = all(each.is_atomic and each.index is not None and each.index.constant is not None for each in own)
    places = dict.fromkeys(each.index for each in own)
    return [[each for each in own if each.index == place] for place in places] if is_apart else [own]


def _privatized(nest: Nest, own: Sequence[Access]) -> Nest:
    root, buffer = nest.scope, own[0].buffer
    lines = {node.children[0]: node for node in walk(*nest.body) if node.kind is Kind.EXPRESSION}
    first, operator = own[0], own[0].writer.text.removeprefix("atomic")
    if root.role(buffer) is not Role.PARAMETER:
        raise Declined(f"the atomic on line {first.node.line} is not plainly on a parameter's buffer")
    if any(each.writer.text != first.writer.text or each.node not in lines for each in own):
        raise Declined(f"the kernel uses what `{buffer}` holds while it updates that")
    is_integer = bool(integer_bits(nest.program.around.resolved(first.type)))
    is_scalar = first.type and root.is_number_type(first.type)
    if operator not in _MERGES or not is_scalar or (operator != "Add" and integer_bits(first.type) != 32):
        raise Declined(f"`{first.writer.text}` on line {first.node.line} cannot be combined")
    if not commutes(first):
        raise Forbidden("reorder", f"`{buffer}` would be added up in another order, and so round differently")
    later = [(a, b) for a, b in writes_before_accesses(nest.body, root) if a.buffer == buffer != b.buffer]
    nest = replace(
        nest.needing_apart((buffer, b.buffer) for _, b in later), is_reordered=nest.is_reordered or not is_integer
    )
    identity = _identity(operator, first.type)
    addresses = {each.scope.key(each.node.children[0]) if each.index is None else each.index for each in own}
    if len(addresses) == 1 and all(each.scope.sources(_address(each, nest)) <= {"blockIdx"} for each in own):
        return _in_register(nest, own, lines, operator, identity)
    return _in_window(nest, own, lines, identity)


def _address(atomic: Access, nest: Nest) -> Node:
    """With the block's ids for the coordinates that all its items have in common."""
    common = {axis.name: cast(axis.type, axis.origin) for axis in nest.axes if axis.tile == 1}
    return substituted(atomic.scope.inlined(atomic.node.children[0]), common)


def _identity(operator: str, type: str) -> str:
    if not integer_bits(type) and type not in ("float", "double"):
        return f"({type})0"  # a half cannot be compared with an `int`
    if is_unsigned(type):
        return "0xffffffffu" if operator in ("Min", "And") else "0"
    return {"Min": "2147483647", "Max": "(-2147483647 - 1)", "And": "-1"}.get(operator, "0")


def _in_register(nest: Nest, own: Sequence[Access], lines: dict[Node, Node], operator: str, identity: str) -> Nest:
    first, thread = own[0], nest.bound.thread
    wanted = (f"{first.buffer}_part", f"{first.buffer}_parts", "offset", "warp", "other")
    part, parts, offset, warp, other = map(nest.fresh, wanted)
    nest.release(offset, warp, other)
    # In a variable, since a macro called `max` would shuffle twice.
    exchanged = declare(constant(first.type), other, expression(f"__shfl_xor_sync(0xffffffff, {part}, {offset})"))

    def merged(value: Node) -> tuple[Node, ...]:
        sign = _MERGES[operator]
        return statements(
            f"{part} = {nest.unhidden(sign)}({part}, $0);" if sign.isalpha() else f"{part} {sign}= $0;", value
        )

    def operand(access: Access) -> Node:
        value = access.node.children[1]
        return value if plain(access.scope.type_of(value)) == first.type else cast(first.type, value)

    body = replaced_in(nest.body, {lines[each.node]: merged(operand(each)) for each in own})
    after = statements(
        f"""for (int {offset} = {WARP // 2}; {offset} > 0; {offset} /= 2) {{ $1; }}
        if ($0 % {WARP} == 0) {parts}[$0 / {WARP}] = {part};
        __syncthreads();
        if ($0 == 0) {{
            for (int {warp} = 1; {warp} < {nest.bound.threads // WARP}; {warp}++) {{ $2; }}
            if ({part} != {identity}) {first.writer.text}($3, {part});
        }}""",
        thread,
        (exchanged, *merged(name(other))),
        merged(expression(f"{parts}[{warp}]")),
        _address(first, nest),
    )
    before = (*nest.before, declare(first.type, part, expression(identity)))
    after = (*nest.after, commented(after[0], "The block makes one atomic."), *after[1:])
    nest = replace(nest, body=body, before=before, after=after).with_shared(
        first.type, parts, [nest.bound.threads // WARP]
    )
    return nest.noting(
        "privatize", first.node.line, f"a block combines its atomics on `{first.buffer}` into one", first.buffer
    )


def _in_window(nest: Nest, own: Sequence[Access], lines: dict[Node, Node], identity: str) -> Nest:
    """The buffer's first elements have a copy in shared memory. An atomic on any other is made as before."""
    first, indices = own[0], [_index(each) for each in own]
    is_byte = all(
        plain(each.scope.type_of(index)) in ("unsigned char", "uint8_t")
        for each, index in zip(own, indices, strict=True)
    )
    size = 256 if is_byte else _window(nest, own)
    copy, at, changes = nest.fresh(f"{first.buffer}_copy"), nest.fresh("bin"), {}
    for access, index in zip(own, indices, strict=True):
        call, value = access.writer.text, access.node.children[1]
        if is_byte:
            changes[lines[access.node]] = statements(f"{call}(&{copy}[$0], $1);", index, value)[0]
        else:
            near, far = (f"{call}(&{each}[{at}], $1);" for each in (copy, first.buffer))
            text = f"const long long {at} = $0; if ({at} >= 0 && {at} < {size}) {near} else {far}"
            changes[lines[access.node]] = block(statements(text, index, value))

    def each_element(text: str) -> Node:
        return counted_loop("int", at, nest.bound.thread, number(size), statements(text), number(nest.bound.threads))

    flush = each_element(f"if ({copy}[{at}] != {identity}) {first.writer.text}(&{first.buffer}[{at}], {copy}[{at}]);")
    before = (*nest.before, each_element(f"{copy}[{at}] = {identity};"), barrier())
    nest = replace(nest, body=replaced_in(nest.body, changes), before=before, after=(*nest.after, barrier(), flush))
    text = f"a block keeps its own copy of the first {size} elements of `{first.buffer}` in shared memory"
    return nest.with_shared(first.type, copy, [size]).noting("privatize", first.node.line, text, first.buffer)


def _index(atomic: Access) -> Node:
    address = bare(atomic.node.children[0])
    address = bare(address.children[0]) if address.kind is Kind.PREFIX and address.text == "&" else address
    if (address.kind is Kind.INDEX or address.text == "+") and bare(address.children[0]).text == atomic.buffer:
        return address.children[1]
    if address.text == atomic.buffer:
        return number(0)
    if atomic.index is None:
        raise Declined(f"which element of `{atomic.buffer}` line {atomic.node.line} updates cannot be told")
    return atomic.scope.program.atoms.expression(atomic.index, "long long")


def _window(nest: Nest, own: Sequence[Access]) -> int:
    program, ranges = nest.program, Ranges(nest.axes, nest.accesses, nest.program)
    found = [ranges.of(each.index, each.scope) if each.index else None for each in own]
    ends = [program.value(program.atoms.expression(each[1], "long long")) if each else None for each in found]
    wanted = program.lengths.get(own[0].buffer) or max(_USUAL_WINDOW if end is None else end + 1 for end in ends)
    return min(1 << (wanted - 1).bit_length(), _LARGEST_WINDOW)
