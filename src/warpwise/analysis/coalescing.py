"""How well a kernel's global accesses coalesce, judged by their patterns alone."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from warpwise.analysis.facts import Facts
from warpwise.analysis.patterns import AccessPattern, LanePattern, lane_pattern
from warpwise.hardware.counting import WARP
from warpwise.ir.ops import Access, Load, Store
from warpwise.ir.walk import walk

AccessKind = Literal["load", "store", "atomic"]


@dataclass(frozen=True, slots=True)
class CoalescingSite:
    op_index: int  # unique: the op's place among all ops at any depth, in program order
    kind: AccessKind
    binding_slot: int
    pattern: AccessPattern
    stride: int | str | None


@dataclass(frozen=True, slots=True)
class CoalescingReport:
    kernel_id: str
    sites: tuple[CoalescingSite, ...]  # in program order
    waste_score: float
    problematic_count: int


def kind_of(access: Access) -> AccessKind:
    return "load" if isinstance(access, Load) else "store" if isinstance(access, Store) else "atomic"


def coalescing(facts: Facts) -> CoalescingReport:
    places = {op: at for at, op in enumerate(walk(facts.kernel.body.ops))}
    lanes = {site: lane_pattern(facts, site) for site in facts.sites if site.space in ("global", "texture")}
    sites = (
        CoalescingSite(places[site.access], kind_of(site.access), site.slot, found.pattern, found.stride)
        for site, found in lanes.items()
    )
    problematic = sum(found.pattern in (AccessPattern.STRIDED, AccessPattern.SCATTERED) for found in lanes.values())
    return CoalescingReport(
        facts.kernel.name, tuple(sites), sum(1.0 - _throughput(f) for f in lanes.values()), problematic
    )


def _throughput(lanes: LanePattern) -> float:
    if lanes.pattern in (AccessPattern.UNIT_STRIDE, AccessPattern.BROADCAST):
        return 1
    return 1 / max(abs(lanes.stride_value), 1) if lanes.stride_value is not None else 1 / WARP
