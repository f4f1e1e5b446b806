"""The predicted time of a launch, from the five things that can limit it."""

from __future__ import annotations

from dataclasses import dataclass

from warpwise.analysis.compiled import Compiled
from warpwise.analysis.facts import Facts, Site
from warpwise.analysis.latency import Latency
from warpwise.analysis.traffic import Traffic, traffic
from warpwise.hardware.counting import SECTOR, WARP, WORD
from warpwise.hardware.gpus import MAX_REGISTERS_PER_THREAD, REGISTERS_PER_SM, Gpu
from warpwise.hardware.timing import TIMING, Timing
from warpwise.ir.kernel import KernelDescriptor, MemoryClass
from warpwise.ir.ops import Barrier, Op
from warpwise.ir.walk import walk

_SCHEDULERS = 4
_BASE_REGISTERS = 32


@dataclass(frozen=True, slots=True)
class Cost:
    """Each limit is the time in seconds that the launch would take if nothing else held it up."""

    seconds: float
    l1: float
    l2: float
    dram: float
    issue: float
    latency: float
    occupancy: float
    l1_cycles_as_written: float

    @property
    def bound(self) -> str:
        limits = {
            "L1": self.l1,
            "L2": self.l2,
            "DRAM": self.dram,
            "instruction issue": self.issue,
            "latency": self.latency,
        }
        return max(limits, key=lambda name: limits[name])


def bytes_in(kernel: KernelDescriptor, memory_class: MemoryClass) -> int:
    """Of the bindings whose size is fixed."""
    return sum(binding.size or 0 for binding in kernel.bindings if binding.memory_class is memory_class)


class CostModel:
    """Counts the kernel's work once; `cost` then prices it."""

    def __init__(self, facts: Facts, gpu: Gpu) -> None:
        self._facts, self._gpu = facts, gpu
        kernel, launch = facts.kernel, facts.launch
        shared = bytes_in(kernel, MemoryClass.SHARED) + (launch.dynamic_shared or 0)
        registers = _BASE_REGISTERS + bytes_in(kernel, MemoryClass.SCRATCH) // WORD
        self._warps_per_block = -(-launch.threads_per_block // WARP)
        registers = min(registers, MAX_REGISTERS_PER_THREAD, REGISTERS_PER_SM // WARP // self._warps_per_block)
        self._busiest = -(-launch.blocks // gpu.sms)  # blocks on the SM that gets the most
        self._resident = max(min(gpu.resident_blocks(launch.threads_per_block, registers, shared), self._busiest), 1)
        self._compiled = Compiled(facts, gpu.architecture)
        self.flows = traffic(facts, self._compiled, gpu, self._resident, shared)
        runs = facts.sample.runs
        # Barriers make a block's warps wait together and work together, so only other blocks can hide a wait.
        self._in_step = any(isinstance(op, Barrier) and op.warp_mask is None for op in walk(kernel.body.ops))
        self._instructions = sum(self._compiled.instructions(op) * runs[op] for op in walk(kernel.body.ops))
        self._instructions -= sum(runs[site.access] - flow.requests for site, flow in self.flows.items())

    def cost(self, timing: Timing = TIMING) -> Cost:
        gpu, blocks = self._gpu, self._facts.launch.blocks
        # Turns a count over the whole launch into seconds on the SM that ends last.
        per_sm = self._busiest / blocks * self._imbalance() / gpu.clock_hz
        l1_cycles = sum(_l1_cycles(site, flow, timing) for site, flow in self.flows.items())
        l2_rate = min(timing.l2_bytes_per_cycle * gpu.sms / min(blocks, gpu.sms), timing.l2_bytes_per_cycle_alone)
        l2_cycles = sum(_l2_load(flow, timing) for flow in self.flows.values()) / l2_rate
        issue_cycles = self._instructions / _SCHEDULERS / timing.issue_efficiency
        dram_bytes = sum(flow.dram_bytes for flow in self.flows.values())
        by_op: dict[Op, Traffic] = {site.access: flow for site, flow in self.flows.items()}
        waiting = Latency(self._facts, self._compiled, by_op, timing).cycles() + timing.block_start_cycles
        working = (self._instructions * timing.cycles_per_own_instruction + l1_cycles) / self._warps_per_block
        if self._in_step:
            working = max(working, l1_cycles, issue_cycles)
        limits = (
            l1_cycles * per_sm,
            l2_cycles * per_sm,
            dram_bytes / gpu.dram_bytes_per_second / timing.dram_efficiency,
            issue_cycles * per_sm,
            (waiting * blocks + working) / self._resident * per_sm,
        )
        seconds = sum(limit**timing.overlap for limit in limits) ** (1 / timing.overlap) + timing.launch_seconds
        occupancy = self._resident * self._warps_per_block / gpu.architecture.resident_warps
        return Cost(seconds, *limits, occupancy, sum(flow.l1_cycles_as_written for flow in self.flows.values()))

    def _imbalance(self) -> float:
        """Where loops differ in length and an SM has few blocks, the longest one sets the time."""
        sample = self._facts.sample
        outermost = [loop for loop in sample.iterations if not self._facts.loops_around[loop]]
        usual = sum(sample.trips(loop) for loop in outermost)
        return 1 + (sum(sample.longest[loop] for loop in outermost) / usual - 1) / self._busiest if usual else 1


def _l2_load(flow: Traffic, timing: Timing) -> float:
    return flow.l2_bytes + flow.partly_written * SECTOR * timing.price_of_partial_store


def _l1_cycles(site: Site, flow: Traffic, timing: Timing) -> float:
    if not flow.sectors:
        return flow.l1_cycles
    written = 0 if site.is_load else flow.sectors * timing.cycles_per_stored_sector
    return max(flow.l1_cycles, flow.requests * timing.cycles_per_global_request, written)
