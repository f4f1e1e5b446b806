"""Which tile can serve an access: it has a dimension for each axis that the index moves along."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass

from warpwise.analysis.aliasing import Aliasing, Place, place_of
from warpwise.analysis.forms import Compound, Forms
from warpwise.analysis.paths import Path, paths
from warpwise.analysis.polynomial import Polynomial
from warpwise.ir import build
from warpwise.ir.effects import effects
from warpwise.ir.exprs import Builtin, Expr
from warpwise.ir.kernel import KernelDescriptor, MemoryClass
from warpwise.ir.ops import Access, Atomic, Fence, For, Load, Store
from warpwise.ir.walk import accesses, walk
from warpwise.rewrite.outcome import Declined, Note
from warpwise.rewrite.staging.scopes import is_short
from warpwise.rewrite.staging.stage import Axis, Stage
from warpwise.rewrite.staging.witness import Dimension, Freedom, find_freedoms


@dataclass(frozen=True, slots=True, eq=False)
class Tile:
    members: tuple[Access, ...]  # one thread finds them all at one place
    dimensions: tuple[Dimension, ...]  # neighbours along the last one are nearest in memory
    freedoms: tuple[Freedom, ...]
    # When an element is read, and when it is written: always one of the lists must hold in full.
    read_when: tuple[tuple[Expr, ...], ...]
    written_when: tuple[tuple[Expr, ...], ...]

    @property
    def slot(self) -> int:
        return self.members[0].address.slot


def find_tiles(stage: Stage, aliasing: Aliasing) -> tuple[list[Tile], dict[Access, Note]]:
    """The tiles that are legal, and for each other access why it has none."""
    kernel, guards = stage.facts.kernel, tuple(build.conjuncts(stage.marker.condition))
    groups: dict[Place, dict[Access, Path]] = defaultdict(dict)
    for access, path in paths(stage.marker.then.ops, Path(guards)):
        if kernel.binding(access.address.slot).memory_class is MemoryClass.GLOBAL:
            groups[place_of(stage.forms, access)][access] = path
    tiles, declined = [], {}
    for place, group in groups.items():
        for members in _sharing_a_tile(group):
            try:
                _require_undisturbed(stage, aliasing, place, members)
                tiles.append(_tile(stage, place, members))
            except Declined as reason:
                declined.update({access: not_staged(kernel, access, reason) for access in members})
    return [tile for tile in tiles if tile.dimensions], declined


def not_staged(kernel: KernelDescriptor, access: Access, reason: object) -> Note:
    name = kernel.binding(access.address.slot).name
    return Note("tile", access.span.line, f"`{name}` is not staged, because {reason}", name)


def _sharing_a_tile(group: dict[Access, Path]) -> list[dict[Access, Path]]:
    """A load can use the tile of one that runs whenever it does itself. The first member is that one."""
    if not all(isinstance(access, Load) for access in group):
        return [group]
    parts: list[dict[Access, Path]] = []
    for access, path in sorted(group.items(), key=lambda member: len(member[1].guards) + len(member[1].loops)):
        for part in parts:
            leader = next(iter(part.values()))
            if set(leader.guards) <= set(path.guards) and set(leader.loops) <= set(path.loops):
                part[access] = path
                break
        else:
            parts.append({access: path})
    return parts


def _require_undisturbed(stage: Stage, aliasing: Aliasing, place: Place, members: dict[Access, Path]) -> None:
    """Staged accesses happen earlier or later than they did, and in another thread."""
    kernel = stage.facts.kernel
    sharing, writes = aliasing.overlapping(kernel, place.slot), not all(isinstance(a, Load) for a in members)
    if kernel.binding(place.slot).volatile:
        raise Declined("it is volatile")
    if not effects(kernel.body.ops).may_write(sharing):
        return
    if any(isinstance(op, Fence) for op in walk(kernel.body.ops)):
        raise Declined("a fence orders the kernel's writes to it")
    for other in accesses(stage.marker.then.ops):
        if other.address.slot in sharing and isinstance(other, Atomic):
            raise Declined(f"line {other.span.line} updates it atomically")
        if other.address.slot in sharing and other not in members and (writes or isinstance(other, Store)):
            raise Declined(
                f"line {other.span.line} may {'write' if isinstance(other, Store) else 'read'} the same elements"
            )
    if writes and not kernel.semantics.out_of_range_faults and any(isinstance(a, Load) for a in members):
        raise Declined("a store out of range would be dropped, and a tile would keep it")


def _tile(stage: Stage, place: Place, members: dict[Access, Path]) -> Tile:
    written = any(isinstance(access, Store) for access in members)
    deciding = members if written else dict([next(iter(members.items()))])
    loops = _loops(stage, list(deciding.values()))
    strip_guards = tuple(build.conjuncts(stage.loop.condition)) if stage.loop else ()
    for access, path in deciding.items():
        stage.require_computable(access.address.subscripts, loops, "its index")
        stage.require_computable(path.guards, loops, "the test in front of it")
    axes: list[Axis] = [*stage.threads, *loops]
    used = [axis for axis in axes if axis in stage.forms.leaves(place.address)]
    if written:
        _require_one_cell_each(stage, place, axes, used)
    dimensions = [Dimension(axis) for axis in used] if written else _with_halos(stage, place.address, used)
    numeric = stage.facts.numeric
    address = numeric.bytes_of(next(iter(members)).address)
    dimensions.sort(key=lambda dimension: -_distance(numeric, address, dimension.axis))
    when = {access: (*path.guards, *strip_guards) for access, path in deciding.items()}
    ignored = [axis for axis in axes if axis not in used]
    return Tile(
        tuple(members),
        tuple(dimensions),
        find_freedoms(stage, ignored, dimensions, next(iter(when.values()))),
        tuple(dict.fromkeys(guards for access, guards in when.items() if isinstance(access, Load))),
        tuple(dict.fromkeys(guards for access, guards in when.items() if isinstance(access, Store))),
    )


def _loops(stage: Stage, members: list[Path]) -> list[For]:
    if any(path.loops != members[0].loops for path in members):
        raise Declined("it is read and written in different loops")
    for loop in members[0].loops:
        if not isinstance(loop, For) or (loop is not stage.loop and not is_short(stage.forms, loop)):
            raise Declined(f"the loop on line {loop.span.line} has no fixed, small trip count")
    if not all(path.every_iteration for path in members):
        raise Declined("a jump may pass it by")
    return [loop for loop in members[0].loops if isinstance(loop, For)]


def _require_one_cell_each(stage: Stage, place: Place, axes: list[Axis], used: list[Axis]) -> None:
    """Two threads never write one element, or they would race. One thread must not do so from two cells either."""
    if len(used) < len(axes):
        raise Declined("several threads or iterations may write one element")
    steps = []
    for loop in (axis for axis in axes if isinstance(axis, For)):
        slope = stage.forms.slope(place.address, loop)
        if slope is None or slope.constant is None:
            raise Declined("two iterations may write one element")
        steps.append((abs(slope.constant), stage.extent(loop, strip=1 << 64)))
    covered = place.type.size
    for distance, count in sorted(steps):
        if distance < covered:
            raise Declined("two iterations may write one element")
        covered += distance * (count - 1)


def _with_halos(stage: Stage, address: Polynomial, used: list[Axis]) -> list[Dimension]:
    """A thread axis and a loop that move the index alike, as in `a[i + d]`, are one dimension."""
    loops = [axis for axis in used if isinstance(axis, For)]
    dimensions = []
    for thread in (axis for axis in used if isinstance(axis, Builtin)):
        pairs = ((loop, sign) for loop in loops for sign in (1, -1) if stage.forms.slides(address, thread, loop, sign))
        dimensions.append(Dimension(thread, *next(pairs, (None, 1))))
        loops = [loop for loop in loops if loop is not dimensions[-1].halo]
    return dimensions + [Dimension(loop) for loop in loops]


def _distance(forms: Forms, form: Polynomial, axis: Axis) -> int:
    """About how far one step along the axis moves the form."""
    total = 0
    for monomial, coefficient in form.terms:
        for unknown in (forms.unknowns[number] for number in monomial if axis in forms.unknowns[number].leaves):
            parts = unknown.meaning.operands if isinstance(unknown.meaning, Compound) else ()
            # A product with another unknown is taken to be a row's length.
            total += abs(coefficient) * max((_distance(forms, part, axis) for part in parts), default=1) << 10 * (
                len(monomial) - 1
            )
    return total
