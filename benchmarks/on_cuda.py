"""The GPU benchmark's back end for NVIDIA cards: it builds with nvcc, and runs and times through CuPy."""

import ctypes
import hashlib
import re
import subprocess
from pathlib import Path

import numpy as np

# Calls the kernel, or its launcher where it has one, with arguments given as an array of pointers.
_ENTRY = """
#include <utility>
template <class R, class... A, size_t... I>
void call(R (*launcher)(dim3, dim3, cudaStream_t, A...), dim3* shape, void** args, std::index_sequence<I...>) {{
  launcher(shape[0], shape[1], 0, *(A*)args[I]...);
}}
template <class R, class... A> void call(R (*launcher)(dim3, dim3, cudaStream_t, A...), dim3* shape, void** args) {{
  call(launcher, shape, args, std::index_sequence_for<A...>());
}}
extern "C" int entry(dim3* shape, void** args) {{
  {call};
  return cudaGetLastError();
}}
"""
_SECONDS_PER_TIMING, _ROUNDS = 0.02, 5


def card() -> str:
    import cupy

    return cupy.cuda.runtime.getDeviceProperties(0)["name"].decode()


def build(source: str, kernel: str, folder: Path, contract: bool) -> Path:
    """Without `contract`, no multiplication and addition become one FMA, so that bits can be compared."""
    has_launcher = re.search(rf"\b{kernel}_launch\b", source)
    call = (
        f"call({kernel}_launch, shape, args)"
        if has_launcher
        else f"cudaLaunchKernel({kernel}, shape[0], shape[1], args)"
    )
    path = folder / f"{kernel}_{hashlib.sha256(f'{source}{contract}'.encode()).hexdigest()[:12]}.cu"
    path.write_text(source + _ENTRY.format(call=call))
    flags = ["-O3", "-arch=native", f"-fmad={str(contract).lower()}", "-shared", "-Xcompiler", "-fPIC"]
    subprocess.run(["nvcc", *flags, path, "-o", path.with_suffix(".so")], check=True)
    return path.with_suffix(".so")


def upload(array: np.ndarray):
    import cupy

    return cupy.asarray(array)


def run(library: Path, grid: tuple, block: tuple, arguments: dict) -> None:
    _launcher(library, grid, block, [*arguments.values()])()


def time(library: Path, grid: tuple, block: tuple, arguments: dict) -> float:
    return _seconds(_launcher(library, grid, block, [*arguments.values()]))


def ceiling(case, size: tuple, arguments: dict) -> tuple[str, float]:
    """cuBLAS in FP32 for a product of matrices; else a device copy that moves as many bytes as the buffers hold."""
    import cupy

    buffers = [arg for arg in arguments.values() if arg.ndim]
    if case.name == "matmul":  # CuPy leaves TF32 off unless CUPY_TF32 is set
        m, n, k = size
        a, b, c = (buffer.reshape(shape) for buffer, shape in zip(buffers, ((m, k), (k, n), (m, n)), strict=True))
        return "cuBLAS", _seconds(lambda: cupy.matmul(a, b, out=c))
    source = cupy.zeros(sum(buffer.nbytes for buffer in buffers) // 2, np.uint8)
    target = cupy.empty_like(source)
    return "copy", _seconds(lambda: target.data.copy_from_device_async(source.data, source.nbytes))


def _launcher(library: Path, grid: tuple, block: tuple, arguments: list):
    """A function that launches once. `arguments` are CuPy arrays and NumPy scalars."""
    entry = ctypes.CDLL(str(library)).entry
    shape = (ctypes.c_uint * 6)(*(*grid, 1, 1)[:3], *(*block, 1, 1)[:3])
    cells = [np.array([arg if isinstance(arg, np.generic) else np.uint64(arg.data.ptr)]) for arg in arguments]
    pointers = (ctypes.c_void_p * len(cells))(*(cell.ctypes.data for cell in cells))

    def launch(keep=(cells, arguments)):
        if error := entry(shape, pointers):
            raise RuntimeError(f"{library.name} failed with CUDA error {error}")

    return launch


def _seconds(launch) -> float:
    """By events, the median of a few batches."""
    import cupy

    def batch(count):
        start, end = cupy.cuda.Event(), cupy.cuda.Event()
        start.record()
        for _ in range(count):
            launch()
        end.record()
        end.synchronize()
        return cupy.cuda.get_elapsed_time(start, end) / 1e3 / count

    launch()
    count = min(max(int(_SECONDS_PER_TIMING / batch(1)), 1), 200)
    return float(np.median([batch(count) for _ in range(_ROUNDS)]))
