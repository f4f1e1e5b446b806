"""The time that a launcher takes to move data, on top of the kernel's."""

from __future__ import annotations

from warpwise.hardware.counting import SECTOR
from warpwise.hardware.timing import TIMING
from warpwise.ir.effects import effects
from warpwise.ir.exprs import Length, nodes
from warpwise.ir.interface import Split, on_host
from warpwise.ir.launch import Launch
from warpwise.rewrite.goal import Goal
from warpwise.rewrite.outcome import Rewritten


def setup_seconds(rewritten: Rewritten) -> float:
    """To fill a table, or to make a texture and wait for it, counts as one more launch."""
    return (len(rewritten.interface.constants) + len(rewritten.interface.textures)) * TIMING.launch_seconds


def splitting_seconds(rewritten: Rewritten, goal: Goal) -> float:
    """The split and the merge, each as a copy that is bound by DRAM."""
    kernel, seconds = rewritten.kernel, 0.0
    done, rate = effects(kernel.body.ops), goal.gpu.dram_bytes_per_second * TIMING.dram_efficiency
    for split in rewritten.interface.splits:
        # A merge writes parts of sectors, which must be read first.
        for is_moved, passes in ((done.may_touch, 1), (done.may_write, 2)):
            if moved := [component for component in split.components if is_moved([component.slot])]:
                packed = sum(kernel.binding(component.slot).element_type.size for component in moved)
                sectors = len({component.offset // SECTOR for component in moved})
                spread = min(sectors * SECTOR, split.source.element_type.size)
                seconds += TIMING.launch_seconds + _elements(split, goal.launch) * (packed + passes * spread) / rate
    return seconds


def _elements(split: Split, launch: Launch) -> float:
    if not any(isinstance(node, Length) for node in nodes(split.elements)):
        return on_host(split.elements, launch)
    given = launch.buffers.get(split.source.name)
    return given.size / split.source.element_type.size if given else launch.blocks * launch.threads_per_block
