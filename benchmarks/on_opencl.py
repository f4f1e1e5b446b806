"""The GPU benchmark's back end for any OpenCL device. It runs the versions that need no launcher in C++."""

from functools import cache
from pathlib import Path

import numpy as np

from warpwise.runners.devices import open_device
from warpwise.verbs.load import read

device = cache(lambda: open_device("opencl"))


def card() -> str:
    return device().name


def build(source: str, kernel: str, folder: Path, contract: bool):
    if f"{kernel}_launch" in source:
        return None
    return read(Path(f"{kernel}.cu"), source.encode()).kernels[0].descriptor, contract


def upload(array: np.ndarray) -> np.ndarray:
    return array


def run(built, grid: tuple, block: tuple, arguments: dict) -> None:
    _compiled(built, block).launch(_dim3(grid), _dim3(block), arguments)


def time(built, grid: tuple, block: tuple, arguments: dict) -> float:
    return _compiled(built, block).time(_dim3(grid), _dim3(block), arguments)


def ceiling(case, size: tuple, arguments: dict) -> tuple[str, float]:
    """A kernel that moves as many bytes as the buffers hold."""
    source = """__global__ void move(const int* in, int* out, int n) {
      int i = blockIdx.x * blockDim.x + threadIdx.x;
      if (i < n) out[i] = in[i];
    }"""
    n = sum(arg.nbytes for arg in arguments.values() if arg.ndim) // 8
    copied = {"in": np.zeros(n, np.int32), "out": np.zeros(n, np.int32), "n": n}
    return "copy", time(build(source, "move", Path(), True), (-(-n // 256),), (256,), copied)


def _compiled(built, block: tuple):
    descriptor, contract = built
    return device().compile(descriptor, block=_dim3(block), fused=contract)


def _dim3(shape: tuple) -> tuple:
    return (*shape, 1, 1)[:3]
