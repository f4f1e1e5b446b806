"""The corners of the IR mean on a device what they mean in the simulator, or are refused by name."""

from dataclasses import replace

import numpy as np
import pytest
from backends.devices import BACKENDS, PORTABLE, assert_runs_like_the_simulator, device, launch_of, read
from backends.suite import floats, integers
from write.random_kernels import LAUNCH, random_kernel

from warpwise.analysis.aliasing import Aliasing
from warpwise.errors import Unsupported
from warpwise.rewrite.placement.constant import promote_constants
from warpwise.rewrite.placement.texture import promote_textures
from warpwise.runners.module import DeviceFault
from warpwise.write.targets.opencl import write_opencl
from warpwise.write.targets.wgsl import write_wgsl

THREADS = 64
EDGES = np.array([0, 1, -1, 31, 32, 33, 2**31 - 1, -(2**31)], np.int32)
ODD_FLOATS = np.array([0.5, -0.5, 2.5, -3, 3e9, -5e9, np.inf, np.nan], np.float32)
# Each is the body of a kernel of `f`, `a` and `out`, with `t` for the thread. What comes before `@` stands outside.
BODIES = {
    "shifts and bits": """
        unsigned x = a[t / 8], y = a[t % 8];
        out[t] = (x << y) + (x >> y) + ((int)x >> y) + __umulhi(x, y) + __mulhi(x, y) + __brev(x)
               + 3 * __popc(x) + 5 * __clz(x) + 7 * __ffs(x) + (x < y) + abs((int)x / 2) + -y;""",
    "casts from floats": """
        float x = f[t % 8];
        out[t] = t < 8 ? (int)x : t < 16 ? (unsigned)x : t < 24 ? isnan(x) + 2 * isinf(x) : (int)roundf(x);""",
    "maths": """
        float x = t / 16.f - 2;
        f[t] = powf(x, 3.f) + tanhf(50 * x) + log10f(3 + x) + copysignf(expf(x), x)
             + fmodf(x, .75f) + __saturatef(x);""",
    "narrow memory": """
        __shared__ signed char bytes[64];
        short own[3] = {1, -2, 3};
        bytes[t] = a[t]; own[t % 3] = -a[t] >> 3;
        __syncthreads();
        out[t] = bytes[63 - t] * own[t & 1] + (unsigned char)bytes[t];""",
    "structs": """
        struct Mixed { float3 at; short id; bool on; char tag; }; struct Pair { int2 key; int rest[2]; }; @
        __shared__ Pair pairs[64];
        pairs[t].key = make_int2(t, a[t]); pairs[t].rest[t & 1] = t;
        __syncthreads();
        __shared__ Mixed mixed[64];
        mixed[t].at = make_float3(t, 1, 2); mixed[t].id = -t; mixed[t].on = t & 1; mixed[t].tag = t;
        __syncthreads();
        out[t] = mixed[63 - t].at.x + mixed[t ^ 1].id + mixed[t ^ 2].on + mixed[t ^ 3].tag + pairs[t ^ 4].key.x
               + pairs[t ^ 2].rest[t & 1];""",
    "vector loads": "int4 v = ((int4*)a)[t / 4]; ((int2*)out)[t] = make_int2(v.x ^ v.w, v.y);",
    "64 bits": "long long x = ((long long*)a)[t / 2]; ((double*)out)[t] = (double)(x / 7 >> 20) * 0.5;",
    "atomics": """
        __shared__ int most;
        if (t == 0) most = -99;
        __syncthreads();
        atomicMax(&most, t - 70); atomicAdd(f + 9, 0.25f); atomicInc((unsigned*)out + 1, 9);
        atomicDec((unsigned*)out + 2, 9); atomicCAS(out + 8 + t, out[8 + t], t);
        __syncthreads();
        if (t == 0) out[0] = most;""",
    "widening": """
        int x = a[t % 8];
        out[t] = ((long long)x < 8) + 2 * ((long long)(unsigned)x >> 31) + 8 * ((unsigned long long)x >> 60);""",
    "NaN and constants": "out[t] = (f[t % 8] != f[t % 8]) + 2 * (bool)f[t % 8] + warpSize + (t > 99 ? a[-1] : 0);",
    "guarded atomic": "out[t + 1] = t & 1 ? atomicAdd(out, 1) * 0 : 5;",
    "tables and functions": """
        __constant__ short steps[5] = {3, -1, 4, -1, 5}; __device__ int seen[2] = {7, 8}; constexpr int ROWS = 5;
        __device__ int select(int loop, int fn) { return loop < fn ? loop : ROWS; } @
        int local[4] = {1, 2, t, 4}, var = local[a[t] & 3], kernel = steps[t % ROWS], min = seen[t & 1];
        out[t] = select(var, kernel) + min + select(t < var, kernel > t);""",
    "barrier over global memory": "out[t] = t; __syncthreads(); out[64 + t] = out[63 - t];",
}


def kernel_with(body):
    before, _, body = body.rpartition("@")
    return read(f"{before}\n__global__ void dot(float* f, const int* a, int* out) {{ int t = threadIdx.x; {body} }}")


def launch():
    f, a = np.concatenate([ODD_FLOATS, floats(56)]), np.concatenate([EDGES, integers(56, 2**31)])
    return launch_of([1], [THREADS], f=f, a=a, out=integers(128, 99))


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("name", BODIES)
def test_construct(name, backend):
    assert_runs_like_the_simulator(backend, kernel_with(BODIES[name]), launch())


@pytest.mark.parametrize("backend", PORTABLE)
@pytest.mark.parametrize("seed", range(6))
def test_random_kernel(seed, backend):
    assert_runs_like_the_simulator(backend, random_kernel(seed), LAUNCH)


@pytest.mark.parametrize("backend", BACKENDS)
def test_shared_memory_that_the_launch_sizes(backend):
    kernel = kernel_with("extern __shared__ int row[]; row[t] = a[t]; __syncthreads(); out[t] = row[63 - t];")
    assert assert_runs_like_the_simulator(backend, kernel, launch(), dynamic_shared=256).manifest.shared_bytes == 256
    with pytest.raises(Unsupported, match="size of the shared array `row`"):
        device(backend).compile(kernel, block=(THREADS, 1, 1))


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize(("type", "lane"), [("unsigned char", ""), ("short", ""), ("int4", ".y"), ("uchar4", ".z")])
def test_narrow_and_wide_elements_in_tables_and_textures(type, lane, backend):
    kernel = read(f"""__global__ void k(const {type}* a, int* out) {{
        out[threadIdx.x] = a[threadIdx.x & 31]{lane} + 2 * a[threadIdx.x & 7]{lane}; }}""")
    kernel = kernel.with_binding(replace(kernel.bindings[0], element_count=32))  # a fetch reads all of a texel
    given = launch_of([1], [THREADS], a=integers(128, 2**32), out=integers(THREADS, 9))
    for kind, moved in (
        ("texture", promote_textures(kernel, Aliasing(), given.block)),
        ("constant", promote_constants(kernel, Aliasing(), 1024)),
    ):
        manifest = assert_runs_like_the_simulator(backend, moved.kernel, given).manifest
        assert {binding.name: binding.kind for binding in manifest.bindings} == {"a": kind, "out": "buffer"}


def test_wgsl_needs_64_bits_only_for_more_than_subscripts():
    indexed = kernel_with("const int* row = a + (long long)t * 2; out[(size_t)t * 2 + 1] = row[-t];")
    assert assert_runs_like_the_simulator("webgpu", indexed, launch()).manifest.features == ()
    assert write_wgsl(kernel_with(BODIES["64 bits"]), block=(1, 1, 1)).manifest.features == (
        "shader-f64",
        "shader-int64",
    )


@pytest.mark.parametrize("write", [write_opencl, write_wgsl])
@pytest.mark.parametrize(
    ("body", "named"),
    [
        ("out[t] = __shfl_xor_sync(~0u, t, 1);", "a shuffle"),
        ("out[t] = __ballot_sync(~0u, t);", "a vote"),
        ("__syncwarp();", "a warp barrier"),
        ("__threadfence();", "a device fence"),
        ("if (t > 40) return; __syncthreads(); out[t] = 1;", "a barrier that part of a block may not reach"),
    ],
)
def test_what_both_lack_is_refused(body, named, write):
    with pytest.raises(Unsupported, match=f"line 2: {named}"):
        write(kernel_with(body), block=(THREADS, 1, 1))


@pytest.mark.parametrize(
    ("body", "named"),
    [("f[t] = erff(f[t]);", "`erf` of f32"), ("atomicAdd((unsigned long long*)out, 1ull);", "atomic add of u64")],
)
def test_what_wgsl_lacks_is_refused(body, named):
    with pytest.raises(Unsupported, match=named):
        write_wgsl(kernel_with(body), block=(THREADS, 1, 1))
    assert_runs_like_the_simulator("opencl", kernel_with(body), launch())


@pytest.mark.parametrize("backend", PORTABLE)
def test_a_trap_is_an_error(backend):
    compiled = device(backend).compile(kernel_with("if (a[t] < 0) __trap(); out[t] = 1;"), block=(THREADS, 1, 1))
    out = np.zeros(THREADS, np.int32)
    with pytest.raises(DeviceFault, match="trapped"):
        compiled.launch((1, 1, 1), (THREADS, 1, 1), {"a": out - 1, "out": out})
    compiled.launch((1, 1, 1), (THREADS, 1, 1), {"a": out + 1, "out": out})
    assert out.all()


@pytest.mark.parametrize("ending", ["out[t] = x;", "if (x != 1) { out[t] = x; return; } out[t] = 0;"])
@pytest.mark.parametrize("trips", [60_000, 100_000])
def test_a_long_loop_is_right_or_is_an_error(trips, ending):
    kernel = kernel_with(f"unsigned x = 0; for (int i = 0; i < a[0]; i++) x += i ^ t; {ending}")
    compiled, out = device("webgpu").compile(kernel, block=(1, 1, 1)), np.zeros(1, np.uint32)
    try:
        compiled.launch((1, 1, 1), (1, 1, 1), {"a": np.array([trips], np.int32), "out": out})
    except DeviceFault as fault:
        assert trips > 65_535 and "65,535 iterations" in str(fault)
    else:
        assert out[0] == sum(range(trips)) % 2**32


def test_a_search_in_a_narrow_block_does_not_spend_the_loop_budget():
    kernel = kernel_with("int i = t; while (a[i] < 32) i++; out[t] = i;")
    assert_runs_like_the_simulator("webgpu", kernel, replace(launch(), block=(3, 1, 1)))


def test_too_much_workgroup_memory_is_refused():
    kernel = kernel_with("__shared__ int big[1 << 20]; big[t] = t; __syncthreads(); out[t] = big[t ^ 1];")
    with pytest.raises(Unsupported, match="needs 4194304 bytes of shared memory"):
        device("webgpu").compile(kernel, block=(THREADS, 1, 1))
