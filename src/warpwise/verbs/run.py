"""`run`: one launch, and the buffers as it leaves them."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from typing import Any, Unpack

from numpy.typing import NDArray

from warpwise.errors import WarpwiseError
from warpwise.verbs.launch import LaunchOptions, UsedLaunch, require_known_arguments, resolve
from warpwise.verbs.load import Source, as_file, only_kernel
from warpwise.verbs.progress import Progress, silently


@dataclass(frozen=True, slots=True)
class Ran:
    launch: UsedLaunch
    buffers: dict[str, NDArray[Any]]
    fault: str | None
    finished: bool  # a race does not stop the run; another fault does


def run(source: Source, *, on: str = "sim", progress: Progress = silently, **launch: Unpack[LaunchOptions]) -> Ran:
    """Buffers that are given no contents get made-up ones. The arrays that were given are not changed."""
    from warpwise.simulate.run import simulate

    if on != "sim":
        raise WarpwiseError(f"cannot run on `{on}`; there is only sim")
    kernel = only_kernel(as_file(source), launch.get("kernel"))
    require_known_arguments([kernel], launch.get("args"))
    resolved = resolve(kernel, launch)
    done = simulate(kernel.descriptor, resolved.launch, stop_at_race=False, progress=partial(progress, "simulating"))
    buffers = {name: done.array(name) for name in done.buffers}
    for name, given in resolved.launch.buffers.items():
        if given.contents is not None and given.contents.dtype == buffers[name].dtype:
            buffers[name] = buffers[name].reshape(given.contents.shape)
    return Ran(resolved.summary(), buffers, done.fault.message if done.fault else None, done.finished)
