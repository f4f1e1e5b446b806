"""What each access asks of L1, of L2 and of DRAM over a whole launch."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from warpwise.analysis.compiled import Compiled
from warpwise.analysis.facts import Facts, Site
from warpwise.analysis.footprint import Footprints
from warpwise.hardware import counting
from warpwise.hardware.counting import IDLE, LINE, SECTOR, WARP
from warpwise.hardware.gpus import Gpu

# DRAM is read two sectors at a time.
_DRAM_READ = 2 * SECTOR
# The share of a cache that holds data until its next use. An H100's L2 keeps a copy in each of its halves.
_USABLE_L1, _USABLE_L2 = 0.75, 0.6


@dataclass(slots=True)
class Traffic:
    requests: float  # after fusion
    l1_cycles: float
    l1_cycles_as_written: float
    sectors: float = 0
    lines: float = 0
    partly_written: float = 0  # sectors beyond those that the stored bytes would fill
    l2_bytes: float = 0
    dram_bytes: float = 0


def traffic(facts: Facts, compiled: Compiled, gpu: Gpu, resident_blocks: int, shared_bytes: int) -> dict[Site, Traffic]:
    flows = {site: _at_l1(facts, site, compiled.fused(site)) for site in facts.sites}
    far = [site for site in facts.sites if site.space in ("global", "texture") and flows[site].requests]
    loads, stores = [site for site in far if site.is_load], [site for site in far if not site.is_load]
    warps = resident_blocks * -(-facts.launch.threads_per_block // WARP)
    room = (gpu.architecture.l1_bytes - resident_blocks * shared_bytes) * _USABLE_L1
    for sites, touched in Footprints(facts, 1).bytes(loads).items():
        asked = sum(flows[site].sectors for site in sites) * SECTOR
        once = min(touched * facts.launch.blocks, asked)
        # Lines that the resident warps walk along must all fit, or they are gone before their next use.
        walked = warps * LINE * max(flows[site].lines / flows[site].requests for site in sites)
        again = (asked - once) * max(0.0, 1 - room / walked)
        for site in sites:
            flows[site].l2_bytes = (once + again) * flows[site].sectors * SECTOR / asked
    for site in stores:
        flows[site].l2_bytes = flows[site].sectors * SECTOR
    _share_out_dram(facts, flows, (loads, stores), gpu, resident_blocks * gpu.sms)
    return flows


def _at_l1(facts: Facts, site: Site, fused: int) -> Traffic:
    requests = facts.sample.requests[site.access]
    addresses, size = requests.addresses, site.size * fused
    cycles = written = requests.total(
        counting.l1_cycles(site.space, addresses, min(site.size, counting.WIDEST_ACCESS), site.is_load)
    )
    if fused > 1:
        wide = np.where(addresses == IDLE, IDLE, addresses // size * size)
        cycles = requests.total(counting.l1_cycles(site.space, wide, size, site.is_load))
    flow = Traffic(float(requests.weights.sum()) / fused, cycles / fused, written)
    if site.space in ("global", "texture"):
        flow.sectors, filled = map(requests.total, counting.transactions("global", addresses, site.size, site.is_load))
        flow.partly_written = 0 if site.is_load else max(flow.sectors - filled, 0)
        flow.lines = requests.total(counting.distinct(addresses // LINE))
    return flow


def _share_out_dram(
    facts: Facts, flows: dict[Site, Traffic], kinds: tuple[list[Site], list[Site]], gpu: Gpu, wave: int
) -> None:
    """Each wave of resident blocks fetches its data once, and what fits in L2 is fetched once for all waves."""
    blocks = facts.launch.blocks
    whole, one_wave = Footprints(facts, blocks), Footprints(facts, min(wave, blocks))
    for sites, granule in zip(kinds, (_DRAM_READ, SECTOR), strict=True):
        by_slot: dict[int, list[Site]] = defaultdict(list)
        for site in sites:
            by_slot[site.slot].append(site)
        for members in by_slot.values():
            touched = whole.of_buffer(members, granule)
            if touched > gpu.l2_bytes * _USABLE_L2:
                touched = max(touched, one_wave.of_buffer(members, granule) * max(blocks / wave, 1))
            reaching_l2 = sum(flows[site].l2_bytes for site in members)
            for site in members:
                flows[site].dram_bytes = min(touched / reaching_l2, granule / SECTOR) * flows[site].l2_bytes
