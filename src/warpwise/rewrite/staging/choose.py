"""Which accesses to stage, where, and in strips of what length: the cost model picks among the legal ways."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import cache

from warpwise.analysis.cost import bytes_in
from warpwise.analysis.facts import Facts
from warpwise.analysis.footprint import reuse
from warpwise.hardware import counting
from warpwise.ir.effects import effects
from warpwise.ir.kernel import MemoryClass
from warpwise.ir.ops import Access, Atomic, Op, Span
from warpwise.ir.walk import accesses
from warpwise.rewrite.banks import avoid_bank_conflicts
from warpwise.rewrite.counters import normalize_counters
from warpwise.rewrite.dead import remove_dead_code
from warpwise.rewrite.fold import fold_constants
from warpwise.rewrite.goal import Candidate, Goal
from warpwise.rewrite.guards import jumps_to_guards
from warpwise.rewrite.outcome import Declined, Note
from warpwise.rewrite.staging.emit import stage_tiles
from warpwise.rewrite.staging.lift import lift
from warpwise.rewrite.staging.scopes import Scope, find_scopes, is_short
from warpwise.rewrite.staging.stage import Stage
from warpwise.rewrite.staging.tiles import Tile, find_tiles, not_staged

_STRIPS = (8, 16, 32, 64, 128, 256)
_FIRST_STRIP = 32
# A strip twice as long must gain this much: it doubles the code, and the work of a ragged end.
_DOUBLING = 1.02
# These bound the search's time on long kernels. The scopes and tiles with the most traffic are the ones tried.
_ROUNDS, _SCOPES_PER_ROUND, _TILES_PER_SCOPE = 4, 6, 6
# An access is worth a try if it takes this many times its ideal sectors, or a block reads each element this often.
_WASTEFUL, _REREAD = 1.5, 2.0


def stage_what_pays(start: Candidate, goal: Goal, regardless: bool = False) -> Candidate:
    """`regardless` takes the best way to stage in each round even if the model says that it loses."""
    original = start.rewritten.kernel
    if effects(original.body.ops).unknown:
        return start
    best, kernel = start, remove_dead_code(normalize_counters(jumps_to_guards(original), goal.launch.block))
    declined: dict[Span, Note] = {}
    for _ in range(_ROUNDS):
        tiles = {binding.slot for binding in kernel.bindings} - {binding.slot for binding in original.bindings}
        attempt = _Round(goal.facts(kernel), goal, best, declined)
        found = min(attempt.candidates(tiles), key=lambda candidate: candidate.score, default=None)
        if found is None or not (regardless or found.beats(best)):
            break
        best, kernel = found, found.rewritten.kernel
    staged = {(note.line, note.buffer) for note in best.rewritten.changes if note.rewrite == "tile"}
    notes = (note for note in declined.values() if (note.line, note.buffer) not in staged)
    return replace(best, rewritten=best.rewritten.declining(*notes))


def _worth_a_try(facts: Facts) -> dict[Op, float]:
    """Each with its sectors."""
    sites = [site for site in facts.sites if site.space == "global" and not isinstance(site.access, Atomic)]
    rereads, found = reuse(facts, [site for site in sites if site.is_load]), dict[Op, float]()
    for site in sites:
        requests = facts.sample.requests[site.access]
        taken, ideal = map(requests.total, counting.transactions("global", requests.addresses, site.size, site.is_load))
        if taken and (taken >= _WASTEFUL * ideal or rereads.get(site, 1) >= _REREAD):
            found[site.access] = taken
    return found


class _Round:
    def __init__(self, facts: Facts, goal: Goal, so_far: Candidate, declined: dict[Span, Note]) -> None:
        self._facts, self._goal, self._so_far, self._declined = facts, goal, so_far, declined
        self._wanted = _worth_a_try(facts)

    def candidates(self, tiles: set[int]) -> Iterator[Candidate]:
        scopes = list(find_scopes(self._facts.symbolic, self._wanted.keys(), tiles))
        scopes.sort(key=lambda scope: -sum(self._wanted.get(access, 0) for access in accesses(scope.ops)))
        for scope in scopes[:_SCOPES_PER_ROUND]:
            try:
                if best := self._best_in(scope):
                    yield best
            except Declined as reason:
                for access in (access for access in accesses(scope.ops) if access in self._wanted):
                    self._declined.setdefault(access.span, self._note(access, reason))

    def _note(self, access: Access, reason: object) -> Note:
        return not_staged(self._facts.kernel, access, reason)

    def _best_in(self, scope: Scope) -> Candidate | None:
        kernel, marker = lift(self._facts, scope)
        stage = Stage(self._goal.facts(kernel), marker, scope.in_strips)
        pairs = zip(accesses([marker]), accesses(scope.ops), strict=True)
        sectors = {lifted: self._wanted[access] for lifted, access in pairs if access in self._wanted}
        legal, refused = find_tiles(stage, self._goal.aliasing)
        for access in sectors.keys() & refused.keys():
            self._declined.setdefault(access.span, refused[access])
        weights = {tile: sum(sectors.get(member, 0) for member in tile.members) for tile in legal}
        tiles = sorted((tile for tile in legal if weights[tile]), key=lambda tile: -weights[tile])[:_TILES_PER_SCOPE]
        best = self._descend(stage, tuple(sorted(tiles, key=legal.index))) if tiles else None
        reason = "the cost model predicts no gain from it" if best else "its tile would not fit in shared memory"
        self._declined.update({access.span: self._note(access, reason) for tile in tiles for access in tile.members})
        return best

    def _descend(self, stage: Stage, tiles: tuple[Tile, ...]) -> Candidate | None:
        """From all tiles and a middling strip, moves to a better neighbour while there is one."""
        trips = stage.facts.sample.longest[stage.loop] if stage.loop else 0
        # A short loop that one strip would cover is served by the scope around it.
        longest = trips if stage.loop and is_short(stage.forms, stage.loop) else 2 * trips
        strips = [strip for strip in _STRIPS if strip == _STRIPS[0] or strip < longest]
        priced = cache(lambda chosen, at: self._price(stage, chosen, strips[at]))

        def score(choice: tuple[tuple[Tile, ...], int]) -> tuple[bool, float]:
            candidate = priced(*choice)
            return (
                (False, candidate.score * _DOUBLING ** choice[1])
                if candidate
                else (True, len(choice[0]) * strips[choice[1]])
            )

        choice = tiles, min(_STRIPS.index(_FIRST_STRIP), len(strips) - 1)
        while True:
            chosen, at = choice
            around = [(chosen, other) for other in (at - 1, at + 1) if 0 <= other < len(strips)]
            around += [(tuple(t for t in chosen if t is not left), at) for left in chosen if len(chosen) > 1]
            if (better := min([choice, *around], key=score)) is choice:
                return priced(*choice)
            choice = better

    def _price(self, stage: Stage, tiles: tuple[Tile, ...], strip: int) -> Candidate | None:
        goal = self._goal
        staged = stage_tiles(stage, tiles, strip, goal.aliasing)
        if bytes_in(staged.kernel, MemoryClass.SHARED) > goal.static_shared:
            return None
        kernel = remove_dead_code(fold_constants(staged.kernel, keep_names=True))
        new = {binding.slot for binding in kernel.bindings} - {binding.slot for binding in stage.facts.kernel.bindings}
        padded = avoid_bank_conflicts(goal.facts(kernel), goal.static_shared, new)
        return goal.price(self._so_far.rewritten.then(staged).then(replace(padded, declined=())))
