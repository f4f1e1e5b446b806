"""What the fixes for a kernel's findings would save, without making them: good for ranking, and no promise."""

from __future__ import annotations

from collections.abc import Mapping

from warpwise.analysis.cost import CostModel
from warpwise.analysis.facts import Facts, Site
from warpwise.analysis.findings import Finding, Rule
from warpwise.analysis.traffic import Traffic
from warpwise.hardware.counting import SECTOR
from warpwise.hardware.gpus import Gpu


def savings(compiled: Facts, gpu: Gpu, found: Mapping[Site, tuple[Finding, int]]) -> dict[Site, float]:
    """`found` has each finding of the kernel as written, with its site's transactions.

    The fixes are priced on the kernel as compiled, so what the compiler does by itself is not claimed.
    """
    avoidable = sum(finding.avoidable_transactions for finding, _ in found.values())
    if not avoidable:
        return {}
    model, by_place = CostModel(compiled, gpu), {_place(site): each for site, each in found.items()}
    before = model.cost().seconds
    for site, flow in model.flows.items():
        if _place(site) in by_place:
            finding, taken = by_place[_place(site)]
            _fix(flow, finding.rule, max(1 - finding.avoidable_transactions / max(taken, 1), 0))
    saved = max(before - model.cost().seconds, 0)
    return {site: saved * finding.avoidable_transactions / avoidable for site, (finding, _) in found.items()}


def _place(site: Site) -> object:
    """What stays the same when an access is moved or unrolled."""
    return site.access.span, site.slot, site.is_load


def _fix(flow: Traffic, rule: Rule, share_left: float) -> None:
    flow.l1_cycles *= share_left
    flow.sectors *= share_left
    flow.lines *= share_left
    flow.partly_written = 0 if rule is Rule.UNCOALESCED else flow.partly_written * share_left
    flow.l2_bytes = min(flow.l2_bytes, flow.sectors * SECTOR)
    flow.dram_bytes = min(flow.dram_bytes, flow.l2_bytes)
    if rule is Rule.READ_AGAIN:
        flow.l1_cycles += flow.requests  # the tile is still read
    if rule in (Rule.READ_AGAIN, Rule.ACCUMULATES_IN_MEMORY):
        flow.requests *= share_left
