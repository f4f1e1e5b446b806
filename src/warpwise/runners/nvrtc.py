"""CUDA source to a cubin. This needs neither a GPU nor a driver."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import Any

from warpwise.errors import WarpwiseError
from warpwise.runners.device import Unavailable

INSTALL = "pip install 'warpwise[cuda]'"


@dataclass(frozen=True, slots=True)
class Cubin:
    """The figures are the largest among its kernels."""

    code: bytes
    registers: int  # of each thread
    spilled_bytes: int  # stores and loads together


def build_cubin(source: str, architecture: str = "sm_90", *, fused: bool = True) -> Cubin:
    nvrtc = load_nvrtc()
    options = [f"--gpu-architecture={architecture}", "--std=c++17", "--ptxas-options=-v", f"--fmad={fused}".lower()]
    program = _checked(nvrtc.nvrtcCreateProgram(source.encode(), b"kernel.cu", 0, [], []))
    try:
        (status,) = nvrtc.nvrtcCompileProgram(program, len(options), [option.encode() for option in options])
        log = _fetched(program, nvrtc.nvrtcGetProgramLogSize, nvrtc.nvrtcGetProgramLog).rstrip(b"\0").decode()
        if status:
            raise WarpwiseError(f"NVRTC cannot build the kernel for {architecture}:\n{log.strip() or status.name}")
        code = _fetched(program, nvrtc.nvrtcGetCUBINSize, nvrtc.nvrtcGetCUBIN)
    finally:
        nvrtc.nvrtcDestroyProgram(program)

    def most(pattern: str) -> int:
        return max(map(int, re.findall(pattern, log)), default=0)

    spilled = most(r"(\d+) bytes spill stores") + most(r"(\d+) bytes spill loads")
    return Cubin(code, most(r"Used (\d+) reg"), spilled)


def load_nvrtc() -> Any:
    try:
        from cuda.bindings import nvrtc

        nvrtc.nvrtcVersion()
    except (ImportError, RuntimeError):
        raise Unavailable(f"NVRTC is not installed: {INSTALL}") from None
    return nvrtc


def _checked(returned: tuple[Any, ...]) -> Any:
    if returned[0]:
        raise WarpwiseError(f"NVRTC failed: {returned[0].name}")
    return returned[-1]


def _fetched(program: Any, size: Any, fetch: Any) -> bytes:
    contents = bytearray(_checked(size(program)))
    _checked(fetch(program, contents))
    return bytes(contents)
