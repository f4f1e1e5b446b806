"""How long one warp takes when nothing else is in its way: its chain of dependent memory round trips."""

from __future__ import annotations

from collections.abc import Mapping

from warpwise.analysis.aliasing import COMPILER_ALIASING
from warpwise.analysis.compiled import Compiled
from warpwise.analysis.facts import Facts
from warpwise.analysis.traffic import Traffic
from warpwise.hardware.counting import SECTOR
from warpwise.hardware.timing import Timing
from warpwise.ir.effects import effects
from warpwise.ir.exprs import Var, variables
from warpwise.ir.kernel import MemoryClass
from warpwise.ir.ops import Barrier, If, Loop, Op, Region, Store
from warpwise.ir.walk import operands, regions, results


class Latency:
    def __init__(self, facts: Facts, compiled: Compiled, flows: Mapping[Op, Traffic], timing: Timing) -> None:
        self._facts, self._compiled, self._flows, self._timing = facts, compiled, flows, timing
        self._loaded = effects(facts.kernel.body.ops).reads
        self._ready: dict[Var, float] = {}

    def cycles(self) -> float:
        return self._region(self._facts.kernel.body, 0.0, 1)

    def _region(self, region: Region, start: float, batch: float) -> float:
        """When the region is done. `batch` copies of it are in flight together, from the unrolled loops around it."""
        done = floor = start
        for op in region.ops:
            waits_for = (self._ready.get(var, 0.0) for expr in operands(op) for var in variables(expr))
            ready = max(floor, max(waits_for, default=floor))
            if isinstance(op, Loop):
                ready = self._loop(op, floor if op in self._compiled.flattened else max(ready, floor), batch)
                floor = floor if op in self._compiled.flattened and not self._holds_back_loads(op) else ready
            elif isinstance(op, If):
                ready += sum(self._side(op, side, ready, batch) for side in regions(op))
                floor = ready if self._holds_back_loads(op) else floor
            elif isinstance(op, Barrier):
                floor = ready = max(done, ready) + self._timing.barrier_cycles
            elif isinstance(op, Store):
                floor = ready if self._holds_back_loads(op) else floor
            elif op in self._flows:
                ready += self._round_trip(self._flows[op], batch)
            self._ready.update(dict.fromkeys(results(op), ready))
            done = max(done, ready)
        return done

    def _side(self, op: If, side: Region, start: float, batch: float) -> float:
        runs = self._facts.sample.runs
        taken = runs[side.ops[0]] / runs[op] if side.ops and runs[op] else 0.0
        return (self._region(side, start, batch) - start) * taken

    def _loop(self, loop: Loop, start: float, batch: float) -> float:
        together = (
            1 if self._holds_back_loads(loop) else min(self._compiled.unrolled[loop], self._timing.loads_in_flight)
        )
        outer = batch if loop in self._compiled.flattened else 1
        once = self._region(loop.body, start, together * outer) - start
        trips = self._facts.sample.trips(loop)
        return start + once * max(trips / together, min(trips, 1))

    def _holds_back_loads(self, op: Op) -> bool:
        """Whether later loads must wait for the op: it synchronizes, or stores where they might read."""
        done, kernel = effects([op]), self._facts.kernel
        stored = [slot for slot in done.writes if kernel.binding(slot).memory_class is MemoryClass.GLOBAL]
        others = [COMPILER_ALIASING.overlapping(kernel, slot) - {slot} for slot in stored]
        return done.synchronizes or not done.reads.isdisjoint(stored) or any(self._loaded & slots for slots in others)

    def _round_trip(self, flow: Traffic, batch: float) -> float:
        """A batch waits for its slowest load."""
        timing = self._timing
        if not flow.sectors:
            return timing.l1_cycles if flow.requests else 0.0
        misses_l1, misses_l2 = (
            min(size / SECTOR / flow.sectors * batch, 1) for size in (flow.l2_bytes, flow.dram_bytes)
        )
        return timing.l1_cycles + misses_l1 * timing.l2_cycles + misses_l2 * timing.dram_cycles
