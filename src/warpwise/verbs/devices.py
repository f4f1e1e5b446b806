"""`devices`: where kernels can run on this machine, and how to get the rest."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count


@dataclass(frozen=True, slots=True)
class DeviceEntry:
    name: str  # as `on` takes it
    available: bool
    description: str  # what it is, or what is missing


def devices() -> tuple[DeviceEntry, ...]:
    from warpwise.runners.devices import BACKENDS

    simulator = DeviceEntry("sim", True, "the simulator, which also finds races and stray accesses")
    return (simulator, *(entry for backend in BACKENDS for entry in _entries(backend)))


def _entries(backend: str) -> Iterator[DeviceEntry]:
    from warpwise.runners.device import Unavailable
    from warpwise.runners.devices import open_device

    for index in count():
        name = f"{backend}:{index}" if index else backend
        try:
            yield DeviceEntry(name, True, open_device(name).name)
        except Unavailable as reason:
            if not index:
                yield DeviceEntry(name, False, str(reason))
            return
