"""Accesses per second of processor time: the simulator, with counts and race detection, beside two others."""

import os
import shutil
import subprocess
import sys
import time
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from warpwise.ir.launch import Buffer, Launch
from warpwise.read.cuda import read_cuda
from warpwise.runners.devices import open_device
from warpwise.simulate.run import simulate

EXAMPLES = Path(__file__).parents[1] / "examples"
LONGEST_ROW = 2048


@dataclass(frozen=True)
class Work:
    example: str
    grid: tuple[int, int, int]
    block: tuple[int, int, int]
    arguments: dict  # in the kernel's order
    accesses: int  # by single threads
    output: str
    expected: np.ndarray

    @property
    def kernel(self):
        path = EXAMPLES / f"{self.example}.cu"
        return read_cuda(path, path.read_bytes()).kernels[0].descriptor


def floats(count):
    return np.random.default_rng(count).random(count, np.float32)


def matmul(n):
    a, b = floats(2 * n * n).reshape(2, -1)
    arguments = {"a": a, "b": b, "c": np.zeros_like(a), "m": n, "n": n, "k": n}
    product = (a.reshape(n, n) @ b.reshape(n, n)).ravel()
    return Work("matmul", (n // 16, n // 16, 1), (16, 16, 1), arguments, n * n * (2 * n + 1), "c", product)


def transpose(n):
    matrix = floats(n * n)
    arguments = {"in": matrix, "out": np.zeros_like(matrix), "width": n, "height": n}
    return Work(
        "transpose", (n // 16, n // 16, 1), (16, 16, 1), arguments, 2 * n * n, "out", matrix.reshape(n, n).T.ravel()
    )


def spmv(rows, heavy_tail=False):
    random = np.random.default_rng(0)
    lengths = np.minimum(4 + 4 * random.pareto(1.2, rows), LONGEST_ROW) if heavy_tail else random.integers(1, 32, rows)
    starts = np.concatenate([[0], lengths.astype(int).cumsum()]).astype(np.int32)
    columns, values, x = random.integers(0, rows, starts[-1], np.int32), floats(starts[-1]), floats(rows)
    arguments = {"starts": starts, "columns": columns, "values": values, "x": x, "y": np.zeros_like(x), "rows": rows}
    product = np.add.reduceat(values * x[columns], starts[:-1])
    return Work("spmv", (rows // 128, 1, 1), (128, 1, 1), arguments, 3 * (rows + len(values)), "y", product)


# How to make each, its size, a size that Numba's simulator finishes, and how many times Oclgrind's rate is the target.
CASES = {
    "matmul": (matmul, 128, 32, 50),
    "transpose": (transpose, 1024, 64, 50),
    "SpMV": (spmv, 1 << 15, 1 << 11, 50),
    "SpMV, heavy tail": (lambda rows: spmv(rows, heavy_tail=True), 1 << 15, 1 << 11, 5),
}


def rate(work, run, repeats):
    """The best of a few runs, each of which must give the right numbers."""
    best = 0
    for _ in range(repeats):
        started = time.process_time()
        output = run()
        best = max(best, work.accesses / (time.process_time() - started))
        np.testing.assert_allclose(output, work.expected, rtol=1e-4)
    return best


def in_warpwise(work):
    buffers = {name: Buffer(a.nbytes, a) for name, a in work.arguments.items() if isinstance(a, np.ndarray)}
    scalars = {name: value for name, value in work.arguments.items() if name not in buffers}
    kernel, launch = work.kernel, Launch(work.grid, work.block, scalars, buffers)

    def run():
        done = simulate(kernel, launch, count=True)
        assert done.fault is None and all(count.requests for count in done.counts.values())
        return done.array(work.output)

    return rate(work, run, 5)


def in_oclgrind(work):
    device = open_device("opencl")
    assert "Oclgrind" in device.name
    compiled = device.compile(work.kernel, block=work.block)

    def run():
        compiled.launch(work.grid, work.block, work.arguments)
        return work.arguments[work.output]

    return rate(work, run, 2)


def in_numba(work):
    global cuda  # which the simulator replaces among a kernel's globals
    from numba import cuda

    def matmul(a, b, c, m, n, k):
        col, row = cuda.grid(2)
        if row < m and col < n:
            total = 0.0
            for i in range(k):
                total += a[row * k + i] * b[i * n + col]
            c[row * n + col] = total

    def transpose(source, out, width, height):
        x, y = cuda.grid(2)
        if x < width and y < height:
            out[x * height + y] = source[y * width + x]

    def spmv(starts, columns, values, x, y, rows):
        row = cuda.grid(1)
        if row < rows:
            total = 0.0
            for e in range(starts[row], starts[row + 1]):
                total += values[e] * x[columns[e]]
            y[row] = total

    kernel = cuda.jit({"matmul": matmul, "transpose": transpose, "spmv": spmv}[work.example])

    def run():
        kernel[work.grid, work.block](*work.arguments.values())
        return work.arguments[work.output]

    return rate(work, run, 2)


def in_child(peer, name):
    """Oclgrind wraps a process, and Numba chooses its simulator when it is imported."""
    wrapper = ["oclgrind", "--data-races", "--num-threads", "1"] * (peer == "oclgrind")
    environment = os.environ | {"NUMBA_ENABLE_CUDASIM": "1"}
    return float(subprocess.check_output([*wrapper, sys.executable, __file__, peer, name], env=environment))


def main():
    if not (shutil.which("oclgrind") and find_spec("pyopencl") and find_spec("numba")):
        sys.exit("this benchmark needs oclgrind, pyopencl and numba")
    print(f"{'million accesses/s':20}{'warpwise':>10}{'Oclgrind':>10}{'Numba':>10}{'to Oclgrind':>13}{'target':>8}")
    missed = False
    for name, (make, size, _, target) in CASES.items():
        ours, oclgrind, numba = in_warpwise(make(size)), in_child("oclgrind", name), in_child("numba", name)
        rates = f"{ours / 1e6:10.1f}{oclgrind / 1e6:10.2f}{numba / 1e6:10.3f}"
        print(f"{name:20}{rates}{ours / oclgrind:12.0f}x{target:7}x", flush=True)
        missed |= ours < target * oclgrind
    return int(missed)


if __name__ == "__main__":
    if len(sys.argv) == 1:
        sys.exit(main())
    make, size, small, _ = CASES[sys.argv[2]]
    print(in_oclgrind(make(size)) if sys.argv[1] == "oclgrind" else in_numba(make(small)))
