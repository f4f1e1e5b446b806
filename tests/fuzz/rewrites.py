"""Ways to rewrite a kernel. Most choose at random where the cost model would, to reach what it seldom picks."""

from dataclasses import replace
from math import prod

from warpwise.analysis.facts import Facts
from warpwise.analysis.forms import Forms
from warpwise.ir.exprs import THREAD_IDS, Var
from warpwise.ir.kernel import MemoryClass
from warpwise.ir.types import U32
from warpwise.ir.walk import accesses
from warpwise.rewrite.counters import normalize_counters
from warpwise.rewrite.finish import tidied
from warpwise.rewrite.guards import jumps_to_guards
from warpwise.rewrite.interior import add_fast_paths
from warpwise.rewrite.launch.coarsen import Coarsening, coarsen
from warpwise.rewrite.launch.items import as_items
from warpwise.rewrite.outcome import Declined, Note, Rewritten
from warpwise.rewrite.passes import PASSES, apply_passes
from warpwise.rewrite.search import propose
from warpwise.rewrite.staging.emit import Tiling, stage_tiles
from warpwise.rewrite.staging.lift import lift
from warpwise.rewrite.staging.scopes import find_scopes
from warpwise.rewrite.staging.stage import Stage
from warpwise.rewrite.staging.team import Team
from warpwise.rewrite.staging.tiles import find_tiles

_QUICK_PASSES = [name for name in PASSES if name != "tile"]
_COARSENINGS = {
    1: (Coarsening((32, 1, 1), (1, 1)), Coarsening((8, 1, 1), (4, 1), (4, 1)), Coarsening((16, 1, 1), (2, 1))),
    2: (
        Coarsening((8, 4, 1), (1, 1)),
        Coarsening((8, 2, 1), (1, 4)),
        Coarsening((4, 2, 1), (2, 2)),
        Coarsening((2, 2, 1), (4, 4), (4, 4)),
        Coarsening((2, 4, 1), (4, 2), (2, 2)),
    ),
}


def _pass(name):
    return lambda dice, kernel, goal: [apply_passes(kernel, [name], goal)]


def _sequence(dice, kernel, goal):
    return [apply_passes(kernel, [dice.pick(*_QUICK_PASSES) for _ in range(dice.between(2, 5))], goal)]


def _noted(name, kernel, changed):
    return Rewritten(changed, (Note(name, 0, name),) * (changed != kernel))


def _dead_code(dice, kernel, goal):
    """The reader leaves none, so other passes go first."""
    before = apply_passes(kernel, ["unroll", "fold", "forward"], goal)
    after = apply_passes(before.kernel, ["dce"], goal)
    return [before.then(after)] * bool(after.changes)


def _pad(dice, kernel, goal):
    has_tile = any(binding.memory_class is MemoryClass.SHARED for binding in kernel.bindings)
    return [apply_passes(kernel, ["pad"], goal)] if has_tile else []


def _guards(dice, kernel, goal):
    return [_noted("guards", kernel, jumps_to_guards(kernel))]


def _counters(dice, kernel, goal):
    return [_noted("counters", kernel, normalize_counters(kernel, goal.launch.block))]


def _fast_paths(dice, kernel, goal):
    return [add_fast_paths(Forms(kernel, goal.launch.block), goal.aliasing, True, True)]


def _prepared(dice, kernel, goal):
    return apply_passes(kernel, ["registers", "hoist", "forward", "dce"] * dice.chance(30), goal)


def _tiling(dice, kernel, goal):
    team = Team(goal.launch.block, may_go_wide=dice.chance(50))
    result = _with_tiles(dice, _prepared(dice, kernel, goal), goal.launch, team, goal.aliasing)
    if dice.chance(40):
        result = result.then(*_fast_paths(dice, result.kernel, goal))
    return [result.then(PASSES["pad"](result.kernel, goal)) if dice.chance(15) else result]


def _with_tiles(dice, result, launch, team, aliasing):
    before = {binding.slot for binding in result.kernel.bindings}
    result = replace(result, kernel=tidied(normalize_counters(jumps_to_guards(result.kernel), launch.block)))
    for _ in range(dice.pick(1, 2, 3)):
        facts, tiles = Facts(result.kernel, launch, 64), {binding.slot for binding in result.kernel.bindings} - before
        kernel = result.kernel
        wanted = {
            a for a in accesses(kernel.body.ops) if kernel.binding(a.address.slot).memory_class is MemoryClass.GLOBAL
        }
        scopes = list(find_scopes(facts.symbolic, wanted, tiles))
        while scopes:
            scope = scopes.pop(dice.below(len(scopes)))
            try:
                lifted, marker = lift(facts, scope)
                stage = Stage(replace(facts, kernel=lifted), marker, scope.in_strips)
                if legal := find_tiles(stage, aliasing)[0]:
                    pipelined = scope.in_strips and dice.chance(65)
                    chosen, strip = tuple(dice.some(legal)), dice.pick(8, 4, 16)
                    tiling = Tiling(chosen, strip, pipelined, team.may_go_wide, asynchronous=strip != 4)
                    staged = stage_tiles(stage, tiling, team, aliasing)
                    result = result.then(replace(staged, kernel=tidied(staged.kernel)))
                    break
            except Declined:
                continue
    return result


def _launch(dice, kernel, goal):
    """The steps of `reshaped_launches`, with smaller blocks."""
    result = _prepared(dice, kernel, goal)
    items = as_items(jumps_to_guards(result.kernel), goal.launch.block, goal.launch.grid)
    plan, order = dice.pick(*_COARSENINGS[min(len(items.axes), 2)]), list(range(len(items.axes)))
    order.insert(0, order.pop(dice.below(len(order))))
    mapped = items.mapped(order, plan.covered)
    if (launch := mapped.interface.relaunch(goal.launch)) is None:
        return []
    ids = tuple(Var(U32, f"real thread {axis}") for axis in "xyz") if prod(plan.items) > 1 else ()
    kernel = replace(mapped.kernel, scalars=(*mapped.kernel.scalars, *ids))
    private = {binding.slot for binding in kernel.bindings if binding.memory_class is MemoryClass.SCRATCH}
    launch = replace(launch, scalars={**launch.scalars, **{thread.name: 0 for thread in ids}})
    interface = replace(mapped.interface, block=plan.block)
    result = result.then(Rewritten(kernel, (Note("launch", 0, "launch"),), interface=interface))
    if dice.chance(70):
        in_runs = frozenset(THREAD_IDS[axis] for axis, run in enumerate(plan.runs) if run > 1)
        team = Team(plan.block, ids or THREAD_IDS, dice.chance(50), in_runs)
        result = _with_tiles(dice, result, launch, team, goal.aliasing)
    kernel = tidied(result.kernel)
    if ids:
        result = result.then(_noted("coarsen", kernel, tidied(coarsen(kernel, plan, ids, private, goal.aliasing))))
    if dice.chance(60):
        opened = add_fast_paths(Forms(result.kernel, plan.block, plan.items[0]), goal.aliasing, True, True)
        result = result.then(replace(opened, kernel=tidied(opened.kernel)))
    return [result]


def _search(*allowed):
    def search(dice, kernel, goal):
        proposals = propose(kernel, replace(goal, allow=frozenset(allowed)))
        return [candidate.rewritten for candidate in (*proposals.candidates[:1], *proposals.considered)]

    return search


# Each with the percentage of kernels that it is tried on. That is high where it seldom applies or changes much, and
# low where it asks the cost model, which takes a second.
REWRITES = {
    "fold": (_pass("fold"), 10),
    "cse": (_pass("cse"), 10),
    "dce": (_dead_code, 15),
    "hoist": (_pass("hoist"), 20),
    "forward": (_pass("forward"), 20),
    "unroll": (_pass("unroll"), 10),
    "registers": (_pass("registers"), 25),
    "pad": (_pad, 100),
    "readonly": (_pass("readonly"), 7),
    "shared": (_pass("shared"), 55),
    "constant": (_pass("constant"), 35),
    "texture": (_pass("texture"), 15),
    "soa": (_pass("soa"), 30),
    "sequence": (_sequence, 10),
    "guards": (_guards, 15),
    "counters": (_counters, 30),
    "fast paths": (_fast_paths, 25),
    "tiling": (_tiling, 50),
    "launch": (_launch, 25),
    "tile": (_pass("tile"), 1),
    "search": (_search("constant", "texture", "soa"), 2),
    "search launch": (_search("launch"), 0.5),
}
