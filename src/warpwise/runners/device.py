"""The one interface of all runners: a `Device` builds `Module`s, and a `Compiled` launches the right one."""

from __future__ import annotations

from abc import ABC, abstractmethod

import msgspec

from warpwise.errors import WarpwiseError
from warpwise.ir.interface import Interface
from warpwise.ir.kernel import Dim3, KernelDescriptor
from warpwise.runners.compiled import Built, Bundle, Compiled
from warpwise.runners.module import Module


class Unavailable(WarpwiseError):
    """A back end lacks its package, its driver or a device. The message says how to get it."""


class Device(ABC):
    name: str  # for people
    target: str  # devices with the same target can load each other's bytes
    language: str
    is_gpu: bool
    has_events = True  # otherwise it times by the host's clock
    compiler = ""  # its version, where what it builds is saved

    def compile(
        self,
        kernel: KernelDescriptor,
        interface: Interface = Interface(),  # noqa: B008 (frozen)
        original: KernelDescriptor | None = None,
        *,
        block: Dim3 | None = None,
        dynamic_shared: int | None = None,
        fused: bool = True,
    ) -> Compiled:
        """`original` runs in place of `kernel` where the interface's conditions fail or arguments overlap.

        `block` is the shape that callers launch with. Given, it is compiled in and another is refused; WebGPU needs
        it. `fused` permits FMA contraction, which WebGPU cannot turn off.
        """
        main = self._build(kernel, interface, interface.block or block, dynamic_shared, fused)
        differs = original is not None and original != kernel
        fallback = self._build(original, Interface(), block, dynamic_shared, fused) if original and differs else None
        return Compiled(Bundle(self.target, block, main, fallback), self._load)

    def load(self, saved: bytes) -> Compiled:
        """What `Compiled.to_bytes` gave."""
        try:
            bundle = Bundle.from_bytes(saved)
        except (msgspec.DecodeError, ValueError) as error:
            raise WarpwiseError(f"the saved kernel is damaged: {error}") from None
        if bundle.target != self.target:
            raise WarpwiseError(f"the saved kernel is for {bundle.target}, not {self.target}")
        return Compiled(bundle, self._load)

    @abstractmethod
    def _build(
        self,
        kernel: KernelDescriptor,
        interface: Interface,
        block: Dim3 | None,
        dynamic_shared: int | None,
        fused: bool,
    ) -> Built: ...

    @abstractmethod
    def _load(self, built: Built) -> Module: ...
