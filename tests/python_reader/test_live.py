"""Functions of a running program, with their globals and closures."""

import math
from math import sqrt

import numpy as np
import pytest

import warpwise
from warpwise.ir.launch import Buffer, Launch
from warpwise.ir.walk import accesses
from warpwise.read.python import launch_scalars, read_function, type_of
from warpwise.simulate.run import simulate

WEIGHTS = np.array([1.0, 2.0])
WEIGHTS[1] = 10.0


def scaler(factor):
    def scale(a, out):
        for row in range(a.shape[0]):
            out[row] = sqrt(a[row, 1]) * factor + math.floor(WEIGHTS[1]) + np.float32(a[row, 0])

    return scale


def test_a_function_is_read_for_strided_arrays():
    whole = np.arange(24.0).reshape(4, 6)
    args = {"a": whole[::2, ::4], "out": np.zeros(2)}
    kernel = read_function(scaler(3), [type_of(value) for value in args.values()])
    buffers = {"a": Buffer(whole.nbytes, whole), "out": Buffer(16, args["out"])}
    run = simulate(kernel, Launch((1, 1, 1), (1, 1, 1), launch_scalars(args), buffers))
    assert run.array("out").tolist() == [16, 34]
    assert {op.span.line for op in accesses(kernel.body.ops)} == {scaler.__code__.co_firstlineno + 3}


def test_the_number_of_types_must_fit():
    with pytest.raises(warpwise.WarpwiseError, match="takes 2 arguments"):
        read_function(scaler(1), [])


def test_a_function_with_no_text_is_refused():
    names = {}
    exec("def kernel(a): pass", names)
    with pytest.raises(warpwise.WarpwiseError, match="cannot be found"):
        warpwise.load(names["kernel"])


def test_load_takes_a_dispatcher():
    numba = pytest.importorskip("numba")
    cuda = pytest.importorskip("numba.cuda")
    single, thread, add = numba.float32, cuda.threadIdx, cuda.atomic.add

    @cuda.jit(device=True)
    def twice(x, factor=2):
        return factor * x

    @cuda.jit
    def kernel(out):
        mine = cuda.local.array(1, single)
        mine[0] = twice(thread.x)
        add(out, 0, mine[0])

    assert warpwise.run(warpwise.load(kernel), grid=1, block=4, args={"out": np.zeros(1)}).buffers["out"] == 12
