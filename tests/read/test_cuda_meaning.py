"""What is read computes what the source does.

Each kernel in `kernels/` says above itself what it leaves in `out`. Those numbers come from compiling it with g++.
"""

import re
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from read.cuda_sources import only_kernel, output, read, run, with_body

from warpwise.ir.launch import Buffer, Launch
from warpwise.simulate.run import simulate

CASE = re.compile(r"(?:// threads: (\d+)\n)?(?:// out: (.*)\n)?__global__ void (\w+)")
CASES = [
    pytest.param(path, name, int(threads or 1), expected, id=name)
    for path in sorted(Path(__file__).with_name("kernels").glob("*.cu"))
    for threads, expected, name in CASE.findall(path.read_text())
]


@cache
def kernels_of(path):
    file = read(path.read_bytes(), path)
    assert file.skipped == ()
    return {kernel.descriptor.name: kernel.descriptor for kernel in file.kernels}


@pytest.mark.parametrize(("path", "name", "threads", "expected"), CASES)
def test_kernel_gives_the_compilers_numbers(path, name, threads, expected):
    assert output(kernels_of(path)[name], threads) == [int(number) for number in expected.split()]


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("out[0] = __mul24(-n, 0x1000003); out[1] = __umul24(0x1000002, n);", [-15, 10]),
        ("out[0] = __float2int_rn(n / 2.f); out[1] = __float2int_ru(n / 2.f); out[2] = __ffs(n - 1);", [2, 3, 3]),
        ("out[0] = __mulhi(-n, 1 << 30); out[1] = __brev(n) >> 28; out[2] = __saturatef(n);", [-2, 10, 1]),
        ("float s, c; __sincosf(n - 5, &s, &c); out[0] = s; out[1] = c;", [0, 1]),
        ("out[0] = fma(1.f, 1.f, 1 << 24); out[1] = fma(1.f, 1.f, 0x1p24f);", [16777217, 16777216]),
        ("out[0] = std::min(std::max(n, 7), in[3]);", [7]),
        ("__stcs(out, __ldcs(in + 2) + __ldg(&in[3]));", [13]),
        ("out[0] = atomicCAS(out + 1, 0, 7); atomicCAS(out + 1, 0, 8); atomicSub(out + 2, n);", [0, 7, -5]),
        ("unsigned* u = (unsigned*)out; atomicInc(u, 9); atomicDec(u + 1, 9); atomicXor(u + 2, 6);", [1, 9, 6]),
    ],
)
def test_cuda_functions(body, expected):
    assert output(only_kernel(with_body(body)).descriptor) == expected


def test_votes():
    body = """
        int t = threadIdx.x, odd = __ballot_sync(~0u, t < 4 && t & 1);
        int any = __any_sync(~0u, t), all = __all_sync(~0u, t);
        if (t == 0) out[0] = odd, out[1] = all, out[2] = any;"""
    assert output(only_kernel(with_body(body)).descriptor, threads=32) == [0b1010, 0, 1]


@pytest.mark.parametrize(
    ("stop", "stops"), [("if (n == 5) __trap();", True), ("assert(n < 5);", True), ("assert(n);", False)]
)
def test_traps(stop, stops):
    assert (run(only_kernel(with_body(stop)).descriptor).fault is not None) == stops


def test_dynamic_shared_arrays_start_at_one_address():
    body = """
        extern __shared__ float floats[];
        extern __shared__ int ints[];
        int* after = (int*)&floats[2];
        floats[1] = 1; *after = n;
        out[0] = ints[1]; out[1] = ints[2];"""
    assert output(only_kernel(with_body(body)).descriptor) == [0x3F800000, 5]


def test_a_texture_is_fetched_through_a_function():
    kernel = only_kernel("""
        __device__ int second(cudaTextureObject_t t, int i) { return tex1Dfetch<int2>(t, i).y; }
        __global__ void k(cudaTextureObject_t pairs, int* out) { out[threadIdx.x] = second(pairs, threadIdx.x); }""")
    buffers = {"pairs": Buffer(24, np.arange(6, dtype=np.int32)), "out": Buffer(12)}
    assert simulate(kernel.descriptor, Launch((1, 1, 1), (3, 1, 1), {}, buffers)).array("out").tolist() == [1, 3, 5]
