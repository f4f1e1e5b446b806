"""What `tune` measured, and what `jit` did."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from rich.text import Text

from warpwise.report import style
from warpwise.report.optimization import described, optimization_text
from warpwise.report.style import line
from warpwise.verbs.optimize import KernelOptimization
from warpwise.verbs.tune import Timing, Tuning


def tuning_text(result: Tuning) -> Text:
    return Text("\n").join([optimization_text(result.optimization), *_timings(result.device, result.timings)])


def explanation(kernel: KernelOptimization, device: str, timings: Sequence[Timing]) -> str:
    """It is kept with the compiled kernel, so it names no line or size, which another call would change."""
    if kernel.changed:
        lines = [
            f"`{kernel.name}` runs rewritten on {device}, after {style.counted(kernel.trials, 'trial')} of the check:"
        ]
        lines += (f"  {text}" for text in dict.fromkeys(note.text for note in kernel.changes))
    else:
        lines = [f"`{kernel.name}` runs as written on {device}, because {kernel.reason}"]
    return "\n".join([*lines, *(text.plain for text in _timings(device, timings))])


def _timings(device: str, timings: Sequence[Timing]) -> Iterator[Text]:
    if not timings:
        return
    original = next(each.seconds for each in timings if not each.changes)
    yield line("  measured:  ", f"on {device}, by events, the median of {timings[0].launches} launches")
    for number, each in enumerate(timings, 1):
        gain = f", {original / each.seconds:.2f}x" if each.seconds else ""
        measured = (f"{style.duration(each.seconds)}{gain}", style.GOOD if number == 1 else "")
        yield line(f"  {number:3}. ", measured, f" (predicted: {style.predicted(each.predicted)})")
        yield described(each.changes)
