"""The kernels of numba_kernels.py give what Numba's CUDA simulator gives."""

import os
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import warpwise

KERNELS = Path(__file__).with_name("numba_kernels.py")
PARTICLE = np.dtype([("position", np.float32, (2,)), ("speed", np.float32), ("hits", np.int32)])
# Numba chooses between the GPU and its simulator when it is imported, so this needs a process of its own.
ORACLE = """
import pickle, sys, numba_kernels
cases = pickle.load(sys.stdin.buffer)
for name, (grid, block, args) in cases.items():
    getattr(numba_kernels, name)[grid, block](*args.values())
pickle.dump(cases, sys.stdout.buffer)
"""
random = np.random.default_rng(0)


def floats(*shape):
    return random.uniform(-2, 2, shape).astype(np.float32)


def integers(low, high, *shape):
    return random.integers(low, high, shape, dtype=np.int32)


def particles(count):
    made = np.zeros(count, PARTICLE)
    made["position"], made["speed"] = floats(count, 2), floats(count)
    return made


CASES = {
    "saxpy": (2, 8, {"alpha": 1.5, "x": floats(37), "y": floats(37)}),
    "tiled_matmul": ((2, 2), (4, 4), {"a": floats(7, 9), "b": np.asfortranarray(floats(9, 5)), "c": floats(7, 5)}),
    "block_sum": (3, 16, {"values": integers(-9, 9, 41), "total": integers(0, 1, 1)}),
    "smooth": (3, 8, {"signal": floats(21), "out": floats(21)}),
    "signs": (3, 8, {"a": integers(-20, 20, 23), "b": integers(-4, 4, 23) | 1, "out": integers(0, 1, 23, 5)}),
    "histogram": (3, 8, {"values": floats(22), "counts": integers(0, 1, 2, 5), "extremes": floats(2) * 0}),
    "advance": (2, 8, {"particles": particles(13), "dt": np.float32(0.5)}),
    "mandelbrot": ((3, 2), (4, 4), {"image": integers(0, 1, 7, 11)}),
    "sort_rows": (2, 4, {"table": floats(7, 5), "out": np.asfortranarray(floats(7, 6))}),
    "search": (2, 8, {"table": integers(-2, 10, 4, 5), "out": integers(0, 1, 11, 2)}),
    "functions": (2, 8, {"x": floats(15).astype(np.float64), "out": floats(4, 15)}),
    "spmv": (
        1,
        8,
        {
            "starts": np.array([0, 2, 2, 7, 9], np.int32),
            "columns": integers(-6, 6, 9),
            "values": floats(9),
            "x": floats(6),
            "y": floats(4),
        },
    ),
    "permute": ((2, 2, 2), (4, 2, 2), {"volume": integers(0, 99, 3, 4, 5), "out": integers(0, 1, 5, 3, 4)}),
    "collatz": (2, 8, {"steps": integers(0, 1, 16)}),
}


@pytest.fixture(scope="module")
def expected():
    pytest.importorskip("numba")
    environment = {**os.environ, "NUMBA_ENABLE_CUDASIM": "1"}
    command = [sys.executable, "-B", "-c", ORACLE]
    done = subprocess.run(command, input=pickle.dumps(CASES), capture_output=True, env=environment, cwd=KERNELS.parent)
    assert done.returncode == 0, done.stderr.decode()
    return {name: args for name, (_, _, args) in pickle.loads(done.stdout).items()}


@pytest.mark.parametrize("name", CASES)
def test_gives_what_the_simulator_gives(name, expected):
    grid, block, args = CASES[name]
    ran = warpwise.run(KERNELS, kernel=name, grid=grid, block=block, args=args)
    assert ran.fault is None
    for buffer, wanted in expected[name].items():
        if isinstance(wanted, np.ndarray) and wanted.dtype.kind == "f":
            # The simulator has Python's types, so it rounds at other points.
            np.testing.assert_allclose(ran.buffers[buffer], wanted, rtol=1e-5, atol=1e-6)
        elif isinstance(wanted, np.ndarray):
            assert ran.buffers[buffer].tobytes() == wanted.tobytes(), buffer


def test_every_kernel_is_read_with_no_types_given():
    file = warpwise.load(KERNELS)
    assert file.skipped == ()
    assert [kernel.descriptor.name for kernel in file.kernels] == list(CASES)
