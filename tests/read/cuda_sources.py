"""Shorthand for the CUDA reader's tests."""

from pathlib import Path

import numpy as np

from warpwise.ir.launch import Buffer, Launch
from warpwise.ir.verify import verify
from warpwise.read.cuda import read_cuda
from warpwise.simulate.run import simulate

SIGNATURE = "(int* out, const int* in, int n)"


def read(source, path=Path("test.cu"), **options):
    file = read_cuda(path, source if isinstance(source, bytes) else source.encode(), **options)
    for kernel in file.kernels:
        verify(kernel.descriptor)
    return file


def only_kernel(source, **options):
    file = read(source, **options)
    assert file.skipped == ()
    (kernel,) = file.kernels
    return kernel


def with_body(body, before=""):
    """The body starts two lines after the last line of `before`."""
    return f"{before}\n__global__ void k{SIGNATURE} {{\n{body}\n}}\n"


def run(descriptor, threads=1):
    """With 16 zeros in `out`, the squares from 0 in `in`, and `n` 5."""
    arrays = {"out": np.zeros(16, np.int32), "in": np.arange(16, dtype=np.int32) ** 2}
    buffers = {name: Buffer(array.nbytes, array) for name, array in arrays.items()}
    return simulate(descriptor, Launch((1, 1, 1), (threads, 1, 1), {"n": 5}, buffers))


def output(descriptor, threads=1):
    """Without the zeros at its end."""
    result = run(descriptor, threads)
    assert result.fault is None
    return np.trim_zeros(result.array("out"), "b").tolist()
