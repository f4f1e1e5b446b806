"""The public verbs on CUDA that a test spells out."""

from pathlib import Path

import numpy as np

import warpwise
from warpwise.verbs.load import read

ROOT = Path(__file__).parents[1]
X = "int x = blockIdx.x * blockDim.x + threadIdx.x;"
XY = X + " int y = blockIdx.y * blockDim.y + threadIdx.y;"


def cuda(text):
    file = read(Path("kernel.cu"), text.encode())
    assert not file.skipped, file.skipped
    return file


def kernel(parameters, *lines):
    """The first of `lines` is line 2."""
    return cuda("\n".join([f"__global__ void k({parameters}) {{", *lines, "}\n"]))


def sites(source, **options):
    (audited,) = warpwise.audit(source, **options).kernels
    return audited.sites


def transactions(source, space, **options):
    return sum(site.transactions for site in sites(source, **options) if site.space == space)


def rewritten(source, **options):
    """The new text, and the report. The first rewrite that was proposed must have passed the check."""
    result = warpwise.optimize(source, **options)
    (report,) = result.kernels
    assert report.changed, (report.reason, report.rejected, report.declined)
    assert not report.rejected
    return result.text, report


def left_alone(source, **options):
    """Everything that is said of why."""
    result = warpwise.optimize(source, **options)
    (report,) = result.kernels
    assert not report.rejected
    assert result.output == result.original
    return " ".join([report.reason, *(note.text for note in report.declined)])


def done(report):
    return {(note.rewrite, note.buffer) for note in report.changes}


def floats(*shape):
    """Small whole numbers, whose sums and products are exact in any order."""
    return np.random.default_rng(sum(shape)).integers(-9, 10, shape).astype(np.float32)


def result_of(text, name, grid, block, **args):
    ran = warpwise.run(cuda(text), grid=grid, block=block, args=args)
    assert ran.fault is None
    return ran.buffers[name].reshape(args[name].shape)
