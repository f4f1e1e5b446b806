"""What the writer's tests share."""

import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

from warpwise.ir.parse import from_text
from warpwise.read.cuda import read_cuda
from warpwise.simulate.run import simulate

ROOT = Path(__file__).parents[2]
needs_nvcc = pytest.mark.skipif(not shutil.which("nvcc"), reason="nvcc is not installed")


def read_all(source):
    found = read_cuda(Path("kernel.cu"), source if isinstance(source, bytes) else source.encode())
    assert not found.skipped, found.skipped
    return found.kernels


def read(source):
    (kernel,) = read_all(source)
    return kernel.descriptor


def ir(text):
    return from_text(f"warpwise-ir 1\n{text}")


def outputs(kernel, launch):
    """The bytes of each buffer that the launch lists."""
    run = simulate(kernel, launch)
    assert run.fault is None, run.fault
    return {name: np.ascontiguousarray(run.array(name)).tobytes() for name in launch.buffers}


def nvcc_complaints(source, folder, arch=90):
    (folder / "kernel.cu").write_text(source)
    command = ["nvcc", f"-arch=sm_{arch}", "-cubin", "kernel.cu"]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    return done.stdout + done.stderr
