"""Short ways to spell a kernel and its launch."""

from pathlib import Path

import numpy as np

from warpwise.ir.launch import Buffer, Launch
from warpwise.ir.parse import from_text
from warpwise.read.cuda import read_cuda
from warpwise.simulate.run import simulate

EXAMPLES = Path(__file__).parents[2] / "examples"
TUNED = EXAMPLES.parent / "benchmarks" / "tuned"


def cuda(source):
    file = read_cuda(Path("kernel.cu"), source.encode())
    assert file.kernels, file.skipped
    return file.kernels[0].descriptor


def kernel(parameters, *lines):
    """The first of `lines` is line 2."""
    return cuda("\n".join([f"__global__ void k({parameters}) {{ int t = threadIdx.x;", *lines, "}"]))


def example(name):
    return cuda((EXAMPLES / f"{name}.cu").read_text())


def ir(body, options=""):
    return from_text(f"warpwise-ir 1\nkernel k {options} {{\n{body}\n}}\n")


def launch(grid=1, block=32, **arguments):
    def dim3(shape):
        return (*np.atleast_1d(shape).tolist(), 1, 1)[:3]

    given = {name: Buffer(a.nbytes, a) if isinstance(a, np.ndarray) else a for name, a in arguments.items()}
    buffers = {name: value for name, value in given.items() if isinstance(value, Buffer)}
    return Launch(dim3(grid), dim3(block), {name: given[name] for name in given if name not in buffers}, buffers)


def output(descriptor, grid=1, block=32, **arguments):
    """The buffer `out` after a run without a fault."""
    run = simulate(descriptor, launch(grid, block, **arguments))
    assert run.fault is None
    return run.array("out")
