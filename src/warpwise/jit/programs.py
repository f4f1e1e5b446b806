"""From a typed kernel to something that launches: choose a device, then fetch it from a cache, or build it."""

from __future__ import annotations

import threading
import warnings
from bisect import bisect
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from warpwise.errors import Unsupported, WarpwiseError
from warpwise.ir.kernel import Dim3, KernelDescriptor
from warpwise.ir.launch import Launch
from warpwise.ir.text import to_text
from warpwise.jit import cache as disk
from warpwise.jit.overlap import Groups, joined_kernel
from warpwise.jit.typed import Typed
from warpwise.read.source import FoundLaunch, SourceFile, SourceKernel
from warpwise.report.tuning import explanation
from warpwise.runners.compiled import Compiled
from warpwise.runners.device import Device
from warpwise.runners.devices import best_devices, model_of, open_device
from warpwise.verbs.arguments import scalars_of
from warpwise.verbs.goals import Wishes, permitted
from warpwise.verbs.optimize import optimizer_for
from warpwise.verbs.output import Output
from warpwise.verbs.tune import DEFAULT_REWRITES, Trial, fastest, first_to_compile, timeable

if TYPE_CHECKING:
    from warpwise.jit.simulated import Simulated

# Threads in a launch. A small warm-up must not settle the rewrite for the real size, and a new size must not recompile.
_SIZE_CLASSES = (1 << 14, 1 << 18)


@dataclass(frozen=True, slots=True)
class Program:
    runner: Compiled | Simulated
    explanation: str


@dataclass(frozen=True, slots=True)
class Request:
    """One call. Only its types, its block and the class of its size decide whether a program serves it."""

    typed: Typed
    groups: Groups  # of host arrays that overlap
    grid: Dim3
    block: Dim3
    dynamic_shared: int
    gpu: int | None  # that holds its arrays
    stream: int
    arguments: Mapping[str, Any]

    @property
    def launch(self) -> Launch:
        """With no buffers, whose lengths would count as declared and could be compiled in."""
        scalars = scalars_of(self.typed.source.descriptor, self.arguments)
        return Launch(self.grid, self.block, scalars, dynamic_shared=self.dynamic_shared)

    def file(self, name: str = "") -> SourceFile:
        """As the verbs take it: one kernel with one launch, and no text that a rewrite would go into."""
        found = FoundLaunch(0, self.grid, self.block, self.launch.scalars, self.dynamic_shared)
        return SourceFile(Path(name), b"", (replace(self.typed.source, launches=(found,)),))


class Builder:
    def __init__(self, on: str | None, allow: Collection[str], tune: bool, uses_disk: bool) -> None:
        self._on, self._tune, self._uses_disk = on, tune, uses_disk
        self._allow = (timeable if tune else permitted)(allow.split(",") if isinstance(allow, str) else allow)
        self._programs: dict[object, Program] = {}
        self._lock = threading.Lock()

    def program(self, request: Request) -> Program:
        kernel, threads = request.typed.source.descriptor, np.prod((*request.grid, *request.block), dtype=float)
        shape = (request.groups, request.block, request.dynamic_shared, bisect(_SIZE_CLASSES, threads))
        with self._lock:
            if (key := (kernel, shape, request.gpu)) not in self._programs:
                self._programs[key] = self._placed(request, shape)
            return self._programs[key]

    def _placed(self, request: Request, shape: object) -> Program:
        kernel = joined_kernel(request.typed.source.descriptor, request.groups)
        is_chosen, obstacles = self._on is not None or request.gpu is not None, list[str]()
        for device in self._chosen(request.gpu) if is_chosen else best_devices(obstacles):
            try:
                program = self._on_device(device, kernel, request, shape)
            except Unsupported as refusal:
                if is_chosen:
                    raise
                obstacles.append(f"{device.name} cannot run `{kernel.name}`: {refusal}")
                continue
            if not (is_chosen or device.is_gpu):
                _say_once(f"warpwise finds no GPU, so kernels run on {device.name}. See `warpwise devices`.")
            return program
        if not is_chosen:
            _say_once(f"warpwise runs kernels on its simulator, which is slow, because {'; '.join(obstacles)}")
        return _simulated(kernel, request)

    def _chosen(self, gpu: int | None) -> Iterable[Device]:
        if gpu is None:
            return () if self._on == "sim" else (open_device(self._on or ""),)
        if self._on not in (None, "cuda", f"cuda:{gpu}"):
            raise WarpwiseError(f"the arrays are on cuda:{gpu}, and the kernel is to run on {self._on}")
        return (open_device(f"cuda:{gpu}"),)

    def _on_device(self, device: Device, kernel: KernelDescriptor, request: Request, shape: object) -> Program:
        # The kernel's IR holds all that was read: its source, its device functions, its constants and its types.
        options = (sorted(self._allow), self._tune)
        key = disk.key_of(to_text(kernel), shape, options, device.name, device.target, device.compiler)
        if self._uses_disk and (entry := disk.fetch(key)):
            with suppress(WarpwiseError):
                return Program(device.load(entry.compiled), entry.explanation)
        compiled, text = self._built(device, kernel, request)
        if self._uses_disk:
            try:
                disk.store(key, disk.Entry(compiled.to_bytes(), text))
            except OSError as error:
                _say_once(f"warpwise cannot keep compiled kernels in {disk.folder()}: {error.strerror}")
        return Program(compiled, text)

    def _built(self, device: Device, kernel: KernelDescriptor, request: Request) -> tuple[Compiled, str]:
        # First of all, since a device that refuses the original should not cost a search.
        original = device.compile(kernel, block=request.block, dynamic_shared=request.dynamic_shared)
        request.typed.require_checked(launch := request.launch)
        if request.groups:
            return original, f"`{kernel.name}` runs as written on {device.name}, because its arguments overlap"
        file = request.file()
        source: SourceKernel = file.kernels[0]
        wishes = Wishes(model_of(device), self._allow, runs_as=device.language)
        optimizer = optimizer_for(file, source, {"block": request.block}, wishes, Output(file, "cuda"))
        trial = Trial(device, kernel, launch, request.arguments, request.stream)
        best = fastest(optimizer, trial, DEFAULT_REWRITES) if self._tune else first_to_compile(optimizer, trial)
        return best.compiled, explanation(best.report, device.name, best.timings)


def _simulated(kernel: KernelDescriptor, request: Request) -> Program:
    from warpwise.jit.simulated import Simulated

    request.typed.require_checked(request.launch)
    return Program(Simulated(kernel, request.dynamic_shared), f"`{kernel.name}` runs as written on the simulator")


@cache
def _say_once(message: str) -> None:
    warnings.warn(message, RuntimeWarning, stacklevel=1)
