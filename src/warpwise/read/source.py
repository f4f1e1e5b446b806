"""What a reader gives back."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from warpwise.ir.kernel import Dim3, KernelDescriptor
from warpwise.ir.source import LaunchText, Placement


@dataclass(frozen=True, slots=True)
class FoundLaunch:
    """What one `<<<>>>` in the file says for certain. None, or a missing name, means that it could not be told."""

    line: int
    grid: Dim3 | None = None
    block: Dim3 | None = None
    scalars: Mapping[str, int | float] = field(default_factory=dict)
    dynamic_shared: int | None = None
    aliases: tuple[tuple[str, str], ...] = ()  # pairs of parameters that get pointers into one allocation
    # If it is spelled out in host code, where a function that stands beside the kernel could be called instead.
    text: LaunchText | None = field(default=None, compare=False)


@dataclass(frozen=True, slots=True)
class SourceKernel:
    descriptor: KernelDescriptor
    launches: tuple[FoundLaunch, ...] = ()
    placement: Placement | None = None  # None if it cannot be replaced, as when a macro spells it
    unplaceable: str = ""  # why there is no placement


@dataclass(frozen=True, slots=True)
class Skipped:
    name: str
    file: str
    line: int
    reason: str


@dataclass(frozen=True, slots=True)
class SourceFile:
    path: Path
    contents: bytes
    kernels: tuple[SourceKernel, ...]
    skipped: tuple[Skipped, ...] = ()
    include_dirs: tuple[Path, ...] = ()
    defines: tuple[str, ...] = ()  # NAME or NAME=VALUE
