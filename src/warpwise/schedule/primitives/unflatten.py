"""Splits an axis that the kernel takes apart with `/` and `%`."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace

from warpwise.analysis.legality import Declined, Needless
from warpwise.analysis.polynomial import Polynomial
from warpwise.analysis.syntax.atoms import ONE, divided, exactly
from warpwise.analysis.syntax.axes import Axis
from warpwise.analysis.syntax.liveness import without_unused
from warpwise.analysis.syntax.program import INT_MAX
from warpwise.analysis.syntax.scope import Scope
from warpwise.schedule.canonical.ids import with_authors_name
from warpwise.schedule.nest import Nest
from warpwise.schedule.primitives.bind import covering
from warpwise.source.build import binary, cast, declare, name, number
from warpwise.source.parse import expression
from warpwise.source.tree import NOTHING, UNARY, Kind, Node, binding
from warpwise.source.types import constant, integer_bits
from warpwise.source.walk import replaced_in

_MOST_AXES = 6


@dataclass(frozen=True, slots=True)
class Unflatten:
    def apply(self, nest: Nest) -> Nest:
        if nest.binding:
            raise Declined("its axes are bound already")
        first = nest = _with_sums_as_unknowns(_with_launch_as_extent(nest))
        while changed := _simplified(nest) or _cancelled(nest) or _split(nest):
            nest = changed
        if nest is first:
            raise Needless("it takes no axis apart with `/` and `%`")
        nest = nest.with_body(without_unused(nest.body, nest.program))
        for axis in nest.axes:
            nest = with_authors_name(nest, axis)
        return nest


def _divisions(nest: Nest) -> list[tuple[Node, Scope, Polynomial, Polynomial]]:
    names, found = {axis.name for axis in nest.axes}, []
    for node, scope in nest.scope.visit(nest.body):
        if node.kind is Kind.BINARY and node.text in ("/", "%") and all(map(scope.is_integer, node.children)):
            left, right = node.children
            if scope.sources(left) and scope.sources(left) <= names and not scope.sources(right):
                found.append((node, scope, scope.polynomial(left), scope.polynomial(right)))
    return found


def _with_launch_as_extent(nest: Nest) -> Nest:
    """An id that has no guard goes as far as the launch does."""
    if len(nest.axes) != 1 or (axis := nest.axes[0]).extent is not NOTHING:
        return nest
    nest = nest.requiring(binary("<=", axis.coverage, number(INT_MAX)))
    return replace(nest, axes=(replace(axis, extent=cast("int", axis.coverage), coverage=NOTHING, origin=NOTHING),))


def _with_sums_as_unknowns(nest: Nest) -> Nest:
    """A divisor such as `width - 2` must stay one factor. A prefix without a sign hides it from polynomials."""

    def sums(nodes: Iterable[tuple[Node, Scope]]) -> dict[Node, Polynomial]:
        return {n: scope.polynomial(n) for n, scope in nodes if n.kind is Kind.BINARY and n.text in ("+", "-")}

    root, extents = nest.scope, [axis.extent for axis in nest.axes]
    divisors = [scope.inlined(node.children[1]) for node, scope, _, _ in _divisions(nest)]
    wanted = {each for each in sums(root.visit(divisors)).values() if len(each.terms) > 1}
    found = sums(root.visit((*nest.body, *extents))) if wanted else {}
    changes = {node: Node(Kind.PREFIX, "", (binding(node, UNARY),)) for node in found if found[node] in wanted}
    axes = (replace(axis, extent=new) for axis, new in zip(nest.axes, replaced_in(extents, changes), strict=True))
    return replace(nest, axes=tuple(axes), body=replaced_in(nest.body, changes))


def _simplified(nest: Nest) -> Nest | None:
    """`(high * n + low) / n` is `high` where `low` stays below `n`."""
    atoms = nest.program.atoms
    for node, scope, whole, divisor in _divisions(nest):
        quotient, rest = divided(whole, divisor)
        extents = {axis.name: scope.polynomial(axis.extent) for axis in nest.axes if axis.extent is not NOTHING}
        spare = (divisor - ONE - atoms.at(rest, {each: size - ONE for each, size in extents.items()})).constant
        positive = {unknown for size in extents.values() if len(size.terms) == 1 for unknown in size.unknowns}
        is_natural = all(factor > 0 for _, factor in whole.terms) and all(
            unknown in positive or atoms[unknown].node.text in extents for unknown in whole.unknowns
        )
        if spare is not None and spare >= 0 and is_natural:
            type = scope.type_of(node)
            value = atoms.expression(quotient if node.text == "/" else rest, type if integer_bits(type) > 32 else "")
            tests = (binary(">", atoms[each].node, number(0)) for each in positive & whole.unknowns)
            return nest.requiring(*tests).with_body(replaced_in(nest.body, {node: value}))
    return None


def _cancelled(nest: Nest) -> Nest | None:
    """`id - id / n * n` is a remainder, and so one axis."""
    names = {axis.name for axis in nest.axes}
    for node, scope in nest.scope.visit(nest.body):
        if node.kind is Kind.BINARY and node.text == "-" and scope.is_integer_type(type := scope.type_of(node)):
            left = nest.program.atoms.lone(scope.polynomial(node))
            if left.text in names and scope.sources(left) < scope.sources(node) <= names:
                value = left if scope.type_of(left) == type else cast(type, left)
                return nest.with_body(replaced_in(nest.body, {node: value}))
    return None


def _split(nest: Nest) -> Nest | None:
    atoms = nest.program.atoms
    for _, scope, whole, divisor in _divisions(nest):
        for at, axis in enumerate(nest.axes):
            stride, extent = atoms.stride(whole, axis.name), scope.polynomial(axis.extent)
            size = exactly(divisor, stride) if stride and stride.terms and axis.extent is not NOTHING else None
            if not size or size == ONE or not size.terms or exactly(size, extent):
                continue
            if not (others := exactly(extent, size)):  # the total is a parameter of its own
                parts = axis.extent, atoms.expression(size)
                tests = [expression(each, *parts) for each in ("$1 > 0", "$0 % $1 == 0")]
                if len(nest.axes) >= _MOST_AXES or not nest.holds(*tests):
                    continue
                nest, others = nest.requiring(*tests), scope.polynomial(binary("/", *parts))
            low, high = (
                Axis(nest.fresh(f"{axis.name}_{part}"), axis.type, atoms.expression(each))
                for part, each in (("low", size), ("high", others))
            )
            joined = binary("+", binary("*", name(high.name), low.extent), name(low.name))
            body = (declare(constant(axis.type), axis.name, joined), *nest.body)
            nest = replace(nest, body=body, axes=(*nest.axes[:at], low, high, *nest.axes[at + 1 :]))
            if axis.coverage is NOTHING:
                return nest
            wide = replace(axis, extent=atoms.expression(extent, "long long"))
            if integer_bits(nest.program.around.resolved(axis.type)) <= 32:
                nest = nest.requiring(binary("<=", wide.extent, number(INT_MAX)))
            if axis.is_strided:
                return replace(nest, single_turn=(*nest.single_turn, covering(wide)))
            return replace(nest, launch_requires=(*nest.launch_requires, covering(wide)))
    return None
