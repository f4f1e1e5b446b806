"""What a runner does around the launch."""

from dataclasses import replace

import numpy as np
import pytest
from backends.devices import (
    BACKENDS,
    arguments_of,
    assert_alike,
    assert_runs_like_the_simulator,
    device,
    launch_of,
    read,
)
from backends.suite import compile_on, example, floats, rewritten

from warpwise.errors import WarpwiseError
from warpwise.ir import build
from warpwise.ir.exprs import BLOCK_DIMS, GRID_DIMS, Var
from warpwise.ir.interface import Interface
from warpwise.ir.kernel import MemoryClass
from warpwise.ir.types import I32, U32
from warpwise.runners.devices import open_device
from warpwise.runners.module import DevicePointer

ONE, BLOCK = (1, 1, 1), (8, 1, 1)
ADD = "__global__ void add(const int* x, int* y, int n) { y[threadIdx.x] = x[threadIdx.x] + n; }"


def numbers():
    return np.arange(8, dtype=np.int32)


@pytest.fixture(params=BACKENDS)
def on(request):
    return device(request.param)


def test_saved_bytes_launch_again(on):
    case, saved = example("particles"), compile_on(on, "particles", "soa").to_bytes()
    arguments = arguments_of(case.launch)
    on.load(saved).launch(case.launch.grid, case.launch.block, arguments)
    assert_alike(arguments, case.expected)
    for damaged in (saved[:-9], saved[:99] + bytes([saved[99] ^ 1]) + saved[100:], b""):
        with pytest.raises(WarpwiseError, match="damaged"):
            on.load(damaged)


def test_bytes_of_another_device_are_refused():
    with pytest.raises(WarpwiseError, match="is for opencl"):
        device("webgpu").load(device("opencl").compile(read(ADD)).to_bytes())


def test_the_original_runs_where_a_condition_fails(on):
    original, marked = read(ADD), read(ADD.replace("+ n", "+ n + 100"))
    interface = Interface(requires=(build.less(original.scalars[0], 5),))
    compiled = on.compile(marked, interface, original, block=BLOCK)
    for n, added in ((4, 104), (5, 5)):
        y = numbers()
        assert compiled.launch(ONE, BLOCK, {"x": numbers(), "y": y, "n": n}) == (n < 5)
        assert y[0] == added
    with pytest.raises(WarpwiseError, match="has no original"):
        on.compile(marked, interface, block=BLOCK).launch(ONE, BLOCK, {"x": numbers(), "y": y, "n": 5})


def test_a_changed_launch_is_computed(on):
    kernel = read("__global__ void k(int* y, int old) { y[0] = gridDim.x; y[1] = blockDim.x; y[2] = old; }")
    one = build.const(1, U32)
    grid = (build.mul(GRID_DIMS[0], build.cast(Var(I32, "n"), U32)), one, one)
    interface = Interface(grid=grid, block=ONE, scalars=((kernel.scalars[0], build.cast(BLOCK_DIMS[0], I32)),))
    compiled, y = on.compile(kernel, interface, block=BLOCK), np.zeros(3, np.int32)
    compiled.launch((2, 1, 1), BLOCK, {"y": y, "n": 0})
    assert not y.any()
    compiled.launch((2, 1, 1), BLOCK, {"y": y, "n": 3})
    assert y.tolist() == [6, 1, 8]


def test_data_can_stay_split(on):
    case, compiled = example("particles"), compile_on(on, "particles", "soa")
    rows, (split,) = case.launch.buffers["p"].contents.reshape(-1, 8), compiled.manifest.host.splits
    parts = {part.name: rows[:, part.offset // 4].copy() for part in split.parts}
    assert list(parts) == ["p_x", "p_y", "p_vx", "p_vy"]
    compiled.launch(case.launch.grid, case.launch.block, {**case.launch.scalars, **parts})
    assert_alike(parts, {"p_y": case.expected["p"].reshape(-1, 8)[:, 1]})


@pytest.mark.parametrize("backend", ["opencl", BACKENDS[-1]])
def test_one_array_given_twice_runs_the_original(backend):
    source = "__global__ void k(const int* x, int* y) { y[threadIdx.x] = 7; y[threadIdx.x] += x[threadIdx.x]; }"
    compiled, both = device(backend).compile(read(source.replace("7", "8")), original=read(source)), numbers()
    assert not compiled.launch(ONE, BLOCK, {"x": both, "y": both})
    assert (both == 14).all()


def test_webgpu_refuses_one_array_given_twice():
    with pytest.raises(WarpwiseError, match="both `y` and `x`"):
        device("webgpu").compile(read(ADD), block=BLOCK).launch(ONE, BLOCK, {"x": (y := numbers()), "y": y, "n": 1})


def test_a_texture_longer_than_a_row(on):
    plain = read("__global__ void k(const float2* x, float* y) { y[threadIdx.x] = x[threadIdx.x * 2500].y; }")
    fetching = plain.with_binding(replace(plain.bindings[0], memory_class=MemoryClass.TEXTURE))
    x, y = floats(40_000).reshape(-1, 2), floats(8)
    used = on.compile(fetching, original=plain, block=BLOCK).launch(ONE, BLOCK, {"x": x, "y": y})
    assert used or on.target == "opencl"  # PoCL has no images of two channels
    assert (y == x[::2500, 1]).all()


def test_timing_leaves_the_arrays_alone(on):
    y = numbers()
    assert 0 < on.compile(read(ADD), block=BLOCK).time(ONE, BLOCK, {"x": numbers(), "y": y, "n": 1}, repeats=3) < 1
    assert (y == numbers()).all()


@pytest.mark.parametrize("backend", BACKENDS)
def test_partly_overlapping_arrays_need_a_device_with_pointers(backend):
    compiled, shared = device(backend).compile(read(ADD), block=BLOCK), np.zeros(9, "i4")
    arguments = {"x": shared[1:], "y": shared[:8], "n": 1}
    if backend == "cuda":
        compiled.launch(ONE, BLOCK, arguments)
        assert shared[:8].all()
        return
    with pytest.raises(WarpwiseError, match="`x` and `y` overlap"):
        compiled.launch(ONE, BLOCK, arguments)


def test_bad_arguments_are_named(on):
    compiled, frozen = on.compile(read(ADD), block=BLOCK), np.frombuffer(bytes(32), np.int32)
    good = {"x": numbers(), "y": numbers(), "n": 1}
    for arguments, message in (
        ({"x": numbers(), "n": 1}, "no value for `y`"),
        ({**good, "n": numbers()}, "`n` takes a number"),
        ({**good, "n": 1.5}, r"takes \(n: i32\)"),
        ({**good, "n": 1 << 40}, r"takes \(n: i32\)"),
        ({**good, "x": [1, 2]}, "`x` takes an array"),
        ({**good, "x": np.zeros(16, np.int32)[::2]}, "`x` is not contiguous"),
        ({**good, "y": frozen}, "`y` is read-only"),
    ):
        with pytest.raises(WarpwiseError, match=message):
            compiled.launch(ONE, BLOCK, arguments)
    with pytest.raises(WarpwiseError, match="compiled for blocks of"):
        compiled.launch(ONE, (4, 1, 1), good)
    with pytest.raises(WarpwiseError, match="make no launch"):
        compiled.launch((0, 1, 1), BLOCK, good)


def test_threads_take_their_own_branches_before_a_return_that_follows_barriers():
    kernel = read("""__global__ void k(const float* a, float* out, int count, int end) {
        __shared__ float tile[64];
        if (count < 9) {
            float sum = 0;
            for (int k = 0; k < count; k++) {
                __syncthreads();
                tile[threadIdx.x] = a[k];
                __syncthreads();
                if (threadIdx.x < end) sum += tile[63 - threadIdx.x];
            }
            if (threadIdx.x < end) out[threadIdx.x] = sum;
            return;
        }
        if (threadIdx.x < end) out[threadIdx.x] = 1;
    }""")
    assert_runs_like_the_simulator("opencl", kernel, launch_of([1], [64], a=floats(5), out=floats(64), count=5, end=20))


def test_threads_take_their_own_branches_after_a_loop_with_barriers():
    kernel = read("""__global__ void k(const float* a, float* out, long count, int end) {
        __shared__ float tile[64];
        int i = threadIdx.x * 4;
        float sum = 0;
        if (i + 3 < end && count > 0) sum = out[i];
        else if (i < end) sum = count > 0 ? out[i + 1] : 0;
        for (long k = 0; k < count; k++) {
            tile[threadIdx.x] = a[k];
            __syncthreads();
            sum += tile[63 - threadIdx.x];
            __syncthreads();
        }
        if (i + 3 < end && count > 0) out[i] = sum;
        else {
            if (i < end) if (count > 0) out[i + 1] = sum;
            if (i + 1 < end) if (count > 0) out[i + 2] = sum;
        }
    }""")
    assert_runs_like_the_simulator(
        "opencl", kernel, launch_of([1], [64], a=floats(5), out=floats(320), count=5, end=20)
    )


def test_an_unknown_device_is_named():
    with pytest.raises(WarpwiseError, match="no device `metal`; there are cuda, webgpu, opencl"):
        open_device("metal")


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("name", "how", "skew"),
    [
        ("matmul", "optimized", 0),
        ("fir", "constant", 0),
        ("particles", "soa", 0),
        ("fir", "texture", 0),
        ("fir", "texture", 4),
    ],
)
def test_device_memory_is_used_in_place_on_a_stream(name, how, skew):
    gpu, case = device("cuda"), example(name)
    compiled, arguments, pointers = compile_on(gpu, name, how), arguments_of(case.launch), {}
    with gpu as driver:
        _, handle = driver.cuStreamCreate(driver.CUstream_flags.CU_STREAM_NON_BLOCKING.value)
        stream = int(handle)
        for buffer in case.launch.buffers:
            _, start = driver.cuMemAlloc(arguments[buffer].nbytes + skew)
            pointers[buffer] = DevicePointer(int(start) + skew, arguments[buffer].nbytes)
            gpu.upload(arguments[buffer].view(np.uint8), pointers[buffer].address, stream)
    assert rewritten(name, how).changes
    assert compiled.launch(case.launch.grid, case.launch.block, {**arguments, **pointers}, stream) == (not skew)
    for buffer, pointer in pointers.items():
        gpu.download(pointer.address, arguments[buffer].view(np.uint8), stream)
    assert_alike(arguments, case.expected)
