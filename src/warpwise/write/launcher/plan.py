"""What is to be written, and what came of it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

from warpwise.ir.interface import Interface
from warpwise.ir.kernel import KernelDescriptor


@dataclass(frozen=True, slots=True)
class Version:
    """A kernel that stands beside the original, because it cannot be launched as that is."""

    kernel: KernelDescriptor
    interface: Interface
    notes: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class Launcher:
    runs: Version | None = None  # None: it only launches the kernel of the original's name
    offers: Version | None = None  # one with splits, which only its own entry point launches


@dataclass(frozen=True, slots=True)
class WrittenKernel:
    name: str
    meanings: Mapping[str, str]  # the IR's name for each parameter and table, by the name in the text


def launcher_name(kernel: str) -> str:
    return f"{kernel}_launch"


def split_entry_name(kernel: str) -> str:
    return f"{kernel}_soa_launch"
