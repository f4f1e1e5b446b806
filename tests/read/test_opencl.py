"""OpenCL C, where it differs from CUDA."""

from pathlib import Path

import pytest
from read.cuda_sources import only_kernel, output, read

import warpwise
from warpwise.ir.kernel import MemoryClass

PATH = Path("test.cl")


def with_body(body, before=""):
    return f"{before}\nkernel void k(global int* restrict out, global const int* in, int n) {{\n{body}\n}}"


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("int4 v = (int4)(1, 2, 3, n) * 2 + (int4)(10); v.s1 = -v.w; vstore4(v, 0, out);", [12, -20, 16, 20]),
        ("*(global int4*)out = max(((global const int4*)in)[1], 30); ((global int2*)out)->y += 1;", [30, 31, 36, 49]),
        ("float2 f = sqrt(convert_float2(vload2(1, in))); out[0] = f.x; out[1] = mad(f.y, f.y, 1.f);", [2, 10]),
        ("out[0] = 1 << (n + 30); out[1] = n < 9; out[2] = as_int(1.f); out[3] = abs(-n) > -1;", [8, 1, 0x3F800000]),
        ("out[1] = atomic_inc(out) + 7; atomic_add(out, n); atomic_cmpxchg(out + 2, 0, 3);", [6, 7, 3]),
    ],
)
def test_meaning(body, expected):
    assert output(only_kernel(with_body(body), path=PATH).descriptor) == expected


def test_work_items_share_local_memory():
    body = """
        local int tile[4];
        local int* own = tile + get_local_id(0);
        int i = get_global_id(0);
        *own = table[i] * SCALE;
        barrier(CLK_LOCAL_MEM_FENCE);
        out[i] = tile[get_global_size(0) - 1 - i];"""
    kernel = only_kernel(with_body(body, "constant int SCALE = 2, table[4] = {1, 2, 3, 4};"), path=PATH).descriptor
    assert output(kernel, threads=4) == [8, 6, 4, 2]
    assert [binding.memory_class for binding in kernel.bindings[2:]] == [MemoryClass.SHARED, MemoryClass.CONSTANT]


def test_the_signature():
    source = """
        void helper(global float* out) { *out = 1; }
        __attribute__((reqd_work_group_size(8, 4, 1)))
        __kernel void k(__global float* out, __constant float* taps, __local float* room) { helper(out); }"""
    kernel = only_kernel(source, path=PATH).descriptor
    assert kernel.workgroup_size == (8, 4, 1)
    assert [binding.memory_class for binding in kernel.bindings] == ["global", "constant", "shared"]


@pytest.mark.parametrize(
    ("before", "body", "cause"),
    [
        ("#define FLIP(v) v.yx", "int2 v = (int2)(1, 2); v = FLIP(v); out[0] = v.x;", "swizzle"),
        ("#define SECOND v.y", "int2 v = (int2)(1, 2); out[0] = SECOND;", "macro"),
        ("", "int2 v = (int2)(1, 2); v = v < 2;", "vectors"),
        ("", "out[0] = get_global_id(n);", "dimension"),
        ("", "float8 wide = 0;", "not supported"),
    ],
)
def test_what_is_not_supported(before, body, cause):
    (entry,) = read(with_body(body, before), PATH).skipped
    assert cause in entry.reason


def test_rewritten_kernels_take_their_places_in_the_file(tmp_path):
    head = "(int n, global const real* in, global real* out) {"
    summing = head + "\n  int i = get_global_id(0);\n  for (int j = 0; j < TAPS; j++) out[i] += in[j * n + i];\n}\n"
    kept = "typedef float real;\n#define TAPS 64\nkernel void clear(global real* out) { out[get_global_id(0)] = 0; }\n"
    (path := tmp_path / "k.cl").write_text(f"{kept}kernel void first{summing}kernel void second{summing}")
    result = warpwise.optimize(path, passes=["registers"])
    assert [each.changed for each in result.kernels] == [False, True, True]
    assert result.text.startswith(kept)
    assert result.text.count(head) == 2
    assert len(read(result.text, PATH).kernels) == 3
    assert len(read(result.text.replace("TAPS 64", "TAPS 65"), PATH).skipped) == 2
