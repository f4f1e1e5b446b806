"""Which accesses to stage, where, and in strips of what length: the cost model picks among the legal ways."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache
from math import inf

from warpwise.analysis.facts import Facts
from warpwise.analysis.footprint import reuse
from warpwise.hardware import counting
from warpwise.ir.effects import effects
from warpwise.ir.launch import Launch
from warpwise.ir.ops import Access, Atomic, Op, Span
from warpwise.ir.walk import accesses
from warpwise.rewrite.counters import normalize_counters
from warpwise.rewrite.finish import Finisher, tidied
from warpwise.rewrite.goal import SAMPLED_ROWS, Candidate, Goal
from warpwise.rewrite.guards import jumps_to_guards
from warpwise.rewrite.ids import find_rows
from warpwise.rewrite.outcome import Declined, Note, Rewritten
from warpwise.rewrite.staging.emit import Tiling, stage_tiles
from warpwise.rewrite.staging.lift import lift
from warpwise.rewrite.staging.scopes import Scope, find_scopes, is_short
from warpwise.rewrite.staging.stage import Stage
from warpwise.rewrite.staging.team import Team
from warpwise.rewrite.staging.tiles import Tile, find_tiles, not_staged

_STRIPS = (8, 16, 32, 64, 128, 256)
# What makes the code longer must gain this much: a strip of twice the length, or a pipeline.
_PRICE_OF_LENGTH = 1.02
# A tile must gain this share. Small stencils lose about as much by staging, where the model sees no difference.
_WORTH_A_BARRIER = 0.07
# These bound the search's time on long kernels. The scopes and tiles with the most traffic are the ones tried.
_ROUNDS, _SCOPES_PER_ROUND, _TILES_PER_SCOPE = 4, 6, 6
# Tuning a tiling does not gain this factor, and a tile that gains this much is not left out again.
_HOPELESS, _ESSENTIAL = 2.0, 1.1
# An access is worth a try if it takes this many times its ideal sectors, or a block reads each element this often.
_WASTEFUL, _REREAD = 1.5, 2.0


@dataclass(frozen=True, slots=True)
class _Staged:
    draft: Rewritten
    finished: Candidate


def stage_in_place(start: Candidate, goal: Goal, regardless: bool = False) -> Candidate:
    """For the launch as it is."""
    draft, launch, finisher = start.rewritten, goal.launch, Finisher(goal, start.rewritten.kernel)
    if rows := find_rows(draft.kernel, launch.block):
        draft, launch = replace(draft, kernel=rows.kernel), replace(launch, block=rows.block)
        finisher = replace(finisher, complete=lambda staged: replace(staged, kernel=rows.flattened(staged.kernel)))
    return stage_what_pays(draft, start, launch, Team(launch.block), finisher, regardless)


def stage_what_pays(
    draft: Rewritten,
    plain: Candidate,
    launch: Launch,
    team: Team,
    finisher: Finisher,
    regardless: bool = False,
    rival: float = inf,
) -> Candidate:
    """`plain` is what `draft` comes to without tiles. `regardless` stages even where the model says that it loses.

    `rival` is the best score that has been reached in another way.
    """
    if effects(draft.kernel.body.ops).unknown:
        return plain
    best = _Staged(
        replace(draft, kernel=tidied(normalize_counters(jumps_to_guards(draft.kernel), launch.block))), plain
    )
    declined: dict[Span, Note] = {}
    for _ in range(_ROUNDS):
        tiles = {binding.slot for binding in best.draft.kernel.bindings} - {b.slot for b in draft.kernel.bindings}
        options = _Round(best.draft, launch, team, finisher, declined, rival).options(tiles)
        found = min(options, key=lambda option: option.finished.score, default=None)
        if found and not finisher.fast_paths and not regardless:
            faster = replace(finisher, fast_paths=True).finish(found.draft)
            found = (
                replace(found, finished=faster)
                if faster.beats(found.finished) or not found.finished.beats(best.finished)
                else found
            )
        if found is None or not (regardless or found.finished.beats(best.finished, _WORTH_A_BARRIER)):
            break
        best = found
    result = best.finished
    staged = {(note.line, note.buffer) for note in result.rewritten.changes if note.rewrite == "tile"}
    notes = (note for note in declined.values() if (note.line, note.buffer) not in staged)
    return replace(result, rewritten=result.rewritten.declining(*notes))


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
    def __init__(
        self, draft: Rewritten, launch: Launch, team: Team, finisher: Finisher, declined: dict[Span, Note], rival: float
    ) -> None:
        self._draft, self._team, self._finisher, self._declined = draft, team, finisher, declined
        self._facts, self._aliasing = Facts(draft.kernel, launch, SAMPLED_ROWS), finisher.goal.aliasing
        self._wanted, self._rival = _worth_a_try(self._facts), rival

    def options(self, tiles: set[int]) -> Iterator[_Staged]:
        scopes = list(find_scopes(self._facts.symbolic, self._wanted.keys(), tiles))
        scopes.sort(key=lambda scope: -sum(self._wanted.get(access, 0) for access in accesses(scope.ops)))
        for scope in scopes[:_SCOPES_PER_ROUND]:
            try:
                yield from self._best_in(scope)
            except Declined as reason:
                for access in (access for access in accesses(scope.ops) if access in self._wanted):
                    self._declined.setdefault(access.span, self._note(access, reason))

    def _note(self, access: Access, reason: object) -> Note:
        return not_staged(self._facts.kernel, access, reason)

    def _best_in(self, scope: Scope) -> Iterator[_Staged]:
        kernel, marker = lift(self._facts, scope)
        stage = Stage(replace(self._facts, kernel=kernel), marker, scope.in_strips)
        pairs = zip(accesses([marker]), accesses(scope.ops), strict=True)
        sectors = {lifted: self._wanted[access] for lifted, access in pairs if access in self._wanted}
        legal, refused = find_tiles(stage, self._aliasing)
        for access in sectors.keys() & refused.keys():
            self._declined.setdefault(access.span, refused[access])
        weights = {tile: sum(sectors.get(member, 0) for member in tile.members) for tile in legal}
        tiles = sorted((tile for tile in legal if weights[tile]), key=lambda tile: -weights[tile])[:_TILES_PER_SCOPE]
        if tiles:
            first = Tiling(tuple(sorted(tiles, key=legal.index)), _STRIPS[0], wide=self._team.may_go_wide)
            yield self._descend(stage, replace(first, asynchronous=self._finisher.goal.async_copies))
            reason = "the cost model predicts no gain from it"
            self._declined.update({access.span: self._note(access, reason) for t in tiles for access in t.members})

    def _descend(self, stage: Stage, tiling: Tiling) -> _Staged:
        """From all tiles and a short strip, moves to a better neighbour while there is one."""
        trips = stage.facts.sample.longest[stage.loop] if stage.loop else 0
        # A short loop that one strip would cover is served by the scope around it.
        longest = trips if stage.loop and is_short(stage.forms, stage.loop) else 2 * trips

        @cache
        def tried(tiling: Tiling) -> _Staged | Declined:
            try:
                draft = self._draft.then(stage_tiles(stage, tiling, self._team, self._aliasing))
                return _Staged(replace(draft, kernel=tidied(draft.kernel)), self._finisher.finish(draft))
            except Declined as reason:
                return reason

        def score(tiling: Tiling) -> tuple[bool, float]:
            if isinstance(outcome := tried(tiling), Declined):
                return True, len(tiling.tiles) * tiling.strip + tiling.pipelined
            return False, outcome.finished.score * _PRICE_OF_LENGTH ** (_STRIPS.index(tiling.strip) + tiling.pipelined)

        def neighbours(tiling: Tiling) -> Iterator[Tiling]:
            strips = (tiling.strip * 2, tiling.strip * 4, tiling.strip // 2)
            yield from (replace(tiling, strip=strip) for strip in strips if strip in _STRIPS and strip < longest)
            yield from [replace(tiling, pipelined=not tiling.pipelined)] if stage.loop else []
            yield from [replace(tiling, wide=not tiling.wide)] if self._team.may_go_wide else []
            for left_out in [tile for tile in tiling.tiles if tile not in essential and len(tiling.tiles) > 1]:
                yield (fewer := replace(tiling, tiles=tuple(tile for tile in tiling.tiles if tile is not left_out)))
                (fails, without), (failed, now) = score(fewer), score(tiling)
                if not (fails or failed) and without > now * _ESSENTIAL:
                    essential.append(left_out)

        def has_a_chance(tiling: Tiling) -> bool:
            failed, now = score(tiling)
            return failed or now < self._rival * _HOPELESS

        essential: list[Tile] = []
        while has_a_chance(tiling) and (better := min([tiling, *neighbours(tiling)], key=score)) is not tiling:
            tiling = better
        if isinstance(outcome := tried(tiling), Declined):
            raise outcome
        self._rival = min(self._rival, outcome.finished.score)
        return outcome
