"""What the back ends' tests share."""

import os
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from warpwise.ir.launch import Buffer, Launch
from warpwise.read.cuda import read_cuda
from warpwise.runners.device import Unavailable
from warpwise.runners.devices import open_device
from warpwise.runners.nvrtc import load_nvrtc
from warpwise.simulate.run import simulate

ROOT = Path(__file__).parents[2]
PORTABLE = ["opencl", "webgpu"]
BACKENDS = [*PORTABLE, pytest.param("cuda", marks=pytest.mark.gpu)]
# Of a float, and of the largest in its buffer. WebGPU may fuse a product into a sum.
TOLERANCE = 1e-5


def missing(reason):
    (pytest.fail if os.environ.get("CI") else pytest.skip)(str(reason))


def device(name):
    try:
        return open_device(name)
    except Unavailable as reason:
        (pytest.skip if name == "cuda" else missing)(str(reason))


def need_nvrtc():
    try:
        load_nvrtc()
    except Unavailable as reason:
        missing(reason)


def need_program(name):
    if not shutil.which(name):
        missing(f"{name} is not installed")


def read(source):
    found = read_cuda(Path("kernel.cu"), source.encode())
    assert not found.skipped, found.skipped
    return found.kernels[0].descriptor


def launch_of(grid, block, **arguments):
    arrays = {name: Buffer(a.nbytes, a) for name, a in arguments.items() if isinstance(a, np.ndarray)}
    scalars = {name: value for name, value in arguments.items() if name not in arrays}
    return Launch((*grid, 1, 1)[:3], (*block, 1, 1)[:3], scalars, arrays)


def arguments_of(launch):
    return {**launch.scalars, **{name: buffer.contents.copy() for name, buffer in launch.buffers.items()}}


def simulated(kernel, launch):
    run = simulate(kernel, launch)
    assert run.fault is None, run.fault
    raw = {name: np.ascontiguousarray(run.array(name)).tobytes() for name in launch.buffers}
    return {name: np.frombuffer(raw[name], buffer.contents.dtype) for name, buffer in launch.buffers.items()}


def assert_alike(arguments, expected):
    for name, wanted in expected.items():
        got = arguments[name].ravel()
        if wanted.dtype.kind == "f":
            largest = np.abs(wanted[np.isfinite(wanted)]).max(initial=0)
            np.testing.assert_allclose(got, wanted, TOLERANCE, TOLERANCE * largest, err_msg=name)
        else:
            np.testing.assert_array_equal(got, wanted, err_msg=name)


def assert_runs_like_the_simulator(name, kernel, launch, dynamic_shared=None):
    compiled = device(name).compile(kernel, block=launch.block, dynamic_shared=dynamic_shared, fused=False)
    compiled.launch(launch.grid, launch.block, arguments := arguments_of(launch))
    assert_alike(arguments, simulated(kernel, replace(launch, dynamic_shared=dynamic_shared)))
    return compiled
