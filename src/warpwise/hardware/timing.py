"""The cost model's constants that no data sheet gives. docs/cost-model.md says how they were fitted."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Timing:
    # Latencies: of an L1 hit, and what each further level adds.
    l1_cycles: float = 30
    l2_cycles: float = 230
    dram_cycles: float = 350
    barrier_cycles: float = 30
    block_start_cycles: float = 300
    cycles_per_own_instruction: float = 2
    loads_in_flight: float = 16
    # Throughputs.
    cycles_per_global_request: float = 1.5  # the least that one takes of the L1 pipe
    cycles_per_stored_sector: float = 1
    price_of_partial_store: float = 2  # at L2, in whole sectors, on top of its own
    l2_bytes_per_cycle: float = 22  # for each SM, when all are at work
    l2_bytes_per_cycle_alone: float = 40
    dram_efficiency: float = 0.9
    issue_efficiency: float = 0.9
    # The limits overlap, but not perfectly: the time is their norm of this order.
    overlap: float = 3
    launch_seconds: float = 4e-6


TIMING = Timing()
