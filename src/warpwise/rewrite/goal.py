"""What a kernel is optimized for, and how candidates are compared."""

from __future__ import annotations

from dataclasses import dataclass, field

from warpwise.analysis.aliasing import Aliasing
from warpwise.analysis.copies import with_copies_spelled_out
from warpwise.analysis.cost import Cost, CostModel
from warpwise.analysis.facts import Facts
from warpwise.hardware.gpus import MAX_CONSTANT, MAX_STATIC_SHARED, Gpu
from warpwise.ir.kernel import KernelDescriptor
from warpwise.ir.launch import Launch
from warpwise.rewrite.outcome import Rewritten
from warpwise.rewrite.read_only import use_read_only_path

# Enough to rank candidates, and eight times quicker than the audit's sample.
_SAMPLED_ROWS = 1024
# A change must lower the score by this share, which is about what the model can tell apart.
_WORTHWHILE = 0.03
# L1 cycles are counted, while time is only modelled. So they break ties: half as many are worth 4% of the time.
_WEIGHT_OF_L1 = 0.06


@dataclass(frozen=True, slots=True)
class Goal:
    launch: Launch
    gpu: Gpu
    aliasing: Aliasing = field(default_factory=Aliasing)
    pointers: frozenset[str] = frozenset()  # the parameters that can be given `const` and `__restrict__`
    shared_budget: int = MAX_STATIC_SHARED
    constant_budget: int = MAX_CONSTANT
    allow: frozenset[str] = frozenset()

    @property
    def static_shared(self) -> int:
        """How many bytes a kernel may declare."""
        return min(self.shared_budget, MAX_STATIC_SHARED) - (self.launch.dynamic_shared or 0)

    def facts(self, kernel: KernelDescriptor) -> Facts:
        return Facts(kernel, self.launch, _SAMPLED_ROWS)

    def cost(self, kernel: KernelDescriptor) -> Cost:
        return CostModel(self.facts(with_copies_spelled_out(kernel, self.launch.block)), self.gpu).cost()

    def price(self, rewritten: Rewritten) -> Candidate:
        """As it would be handed out: with the read-only path."""
        return Candidate(
            rewritten, self.cost(use_read_only_path(rewritten.kernel, self.aliasing, self.pointers).kernel)
        )


@dataclass(frozen=True, slots=True)
class Candidate:
    rewritten: Rewritten
    cost: Cost

    @property
    def score(self) -> float:
        return float(self.cost.seconds * (self.cost.l1_cycles_as_written + 1) ** _WEIGHT_OF_L1)

    def beats(self, other: Candidate) -> bool:
        return self.score < other.score * (1 - _WORTHWHILE)
