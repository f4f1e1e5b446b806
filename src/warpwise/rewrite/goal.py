"""What a kernel is optimized for, and how candidates are compared."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

from warpwise.analysis.aliasing import Aliasing
from warpwise.analysis.copies import with_copies_spelled_out
from warpwise.analysis.cost import Cost, CostModel
from warpwise.analysis.facts import Facts
from warpwise.hardware.gpus import MAX_CONSTANT, MAX_STATIC_SHARED, Gpu
from warpwise.ir.launch import Launch
from warpwise.rewrite.outcome import Rewritten
from warpwise.rewrite.read_only import use_read_only_path

# Enough to rank candidates, and eight times quicker than the audit's sample.
SAMPLED_ROWS = 1024
# A change must lower the score by this share, which is about what the model can tell apart.
WORTHWHILE = 0.03
# L1 cycles are counted, while time is only modelled. So they break ties: half as many are worth 4% of the time.
_WEIGHT_OF_L1 = 0.06
# Beyond this, a gain would rest wholly on loads that the compiler is expected to merge.
_MOST_ADDED_L1 = 1.04


@dataclass(frozen=True, slots=True)
class Goal:
    launch: Launch
    gpu: Gpu
    aliasing: Aliasing = field(default_factory=Aliasing)
    pointers: frozenset[str] = frozenset()  # the parameters that can be given `const` and `__restrict__`
    shared_budget: int = MAX_STATIC_SHARED
    constant_budget: int = MAX_CONSTANT
    allow: frozenset[str] = frozenset()
    wide_accesses: bool = True  # the output language can move several elements of an array at once
    async_copies: bool = False  # it and the card can copy from global to shared memory in the background

    @property
    def static_shared(self) -> int:
        """How many bytes a kernel may declare."""
        return min(self.shared_budget, MAX_STATIC_SHARED) - (self.launch.dynamic_shared or 0)

    def facts(self, rewritten: Rewritten) -> Facts:
        launch = rewritten.interface.relaunch(self.launch) or self.launch
        return Facts(rewritten.kernel, launch, SAMPLED_ROWS)

    def cost(self, rewritten: Rewritten) -> Cost:
        facts = self.facts(rewritten)
        return CostModel(
            replace(facts, kernel=with_copies_spelled_out(facts.kernel, facts.launch.block)), self.gpu
        ).cost()

    def price(self, rewritten: Rewritten) -> Candidate:
        """As it would be handed out: with the read-only path."""
        marked = use_read_only_path(rewritten.kernel, self.aliasing, self.pointers)
        return Candidate(rewritten, self.cost(rewritten.then(marked)))


@dataclass(frozen=True, slots=True)
class Candidate:
    rewritten: Rewritten
    cost: Cost

    @property
    def score(self) -> float:
        return float(self.cost.seconds * (self.cost.l1_cycles_as_written + 1) ** _WEIGHT_OF_L1)

    def beats(self, other: Candidate, by: float = WORTHWHILE) -> bool:
        busier = self.cost.l1_cycles_as_written > other.cost.l1_cycles_as_written * _MOST_ADDED_L1
        return not busier and self.score < other.score * (1 - by)
