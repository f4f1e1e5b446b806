"""How the written code reads."""

from textwrap import dedent

import pytest
from write.written import ir, needs_nvcc, nvcc_complaints, read

from warpwise.errors import Unsupported
from warpwise.write.cuda import parameter_names, write_kernel

# Each is written exactly as it was read.
IDIOMS = {
    "tiles": """
        constexpr int TILE = 16;

        __global__ void __launch_bounds__(256) tiles(const float* __restrict__ a, float* __restrict__ c, int n) {
          __shared__ __align__(16) float tile[16][17];
          extern __shared__ float spare[];
          int t = threadIdx.x;
          if (blockDim.x != 256) __trap();
          float sum = t < n ? c[t] : 0.0f;
          for (int first = 0; first < n; first += TILE) {
            tile[t / TILE][t % TILE] = a[first + t];
            __syncthreads();
        #pragma unroll 4
            for (int i = 0; i < TILE; i++) sum += tile[i][t & 15] * spare[i];
            __syncthreads();
          }
          c[t] -= sum;
        }""",
    "control": """
        __global__ void control(int* out, int n) {
          int best = 0;
          while (best < n) {
            if (out[best] < 0) break;
            if (out[best] == 1) best += 2;
            else if (n > 3 && out[1] > 2) best *= 3;
            else best++;
          }
          if (n > 0) {
            if (n > 9) out[0] = 1;
            else out[1]++;
          }
          if ((n < 0 && best > 1) || n == 7) return;
          out[2] = best;
        }""",
    "warps": """
        __global__ void warps(const float4* in, float* out, unsigned* counts) {
          float4 four = in[threadIdx.x];
          float sum = four.x + (four.y - __ldg(&out[1]));
          for (int offset = 16; offset > 0; offset >>= 1) sum += __shfl_down_sync(0xffffffffu, sum, offset);
          __syncwarp();
          counts[1] = __ballot_sync(0xffffffffu, sum > 0.0f);
          counts[atomicAdd(&counts[0], 1u)] = 7;
          *(float4*)&out[4] = in[0];
        }""",
    "surroundings": """
        struct __align__(16) Body {
          float mass;
          __align__(8) short tags[2];
        };

        __constant__ float weights[2][2] = {{0.1f, -0.0f}, {1e-45f, 3.0f}};

        __device__ inline int clamp_to(int v, int size) { return min(max(v, 0), size - 1); }

        __global__ void surroundings(Body* bodies, int n) {
          bodies[clamp_to(threadIdx.x, n)].mass = weights[bodies[0].tags[1]][1];
        }""",
}


def body(text):
    return dedent("\n".join(write_kernel(ir(text)).splitlines()[1:-1])).splitlines()


@pytest.mark.parametrize("name", IDIOMS)
def test_plain_code_comes_back_as_it_was(name):
    source = dedent(IDIOMS[name]).lstrip() + "\n"
    assert write_kernel(read(source)) == source


@needs_nvcc
def test_nvcc_takes_the_idioms(tmp_path):
    assert nvcc_complaints("".join(write_kernel(read(source)) for source in IDIOMS.values()), tmp_path) == ""


def test_a_load_stays_before_a_store_and_outside_a_condition():
    assert body("""kernel k {
      binding @a: i32[] slot 0
      scalar %n: i32
      %1: i32 = load @a[0]
      store @a[%n], 1
      %2: i32 = load @a[1]
      store @a[2], select(%n > 0, %2, %1)
    }""") == ["int a_value = a[0];", "a[n] = 1;", "int a_value_2 = a[1];", "a[2] = n > 0 ? a_value_2 : a_value;"]


def test_a_vector_load_stays_whole():
    assert body("""kernel k {
      binding @a: f32x4[] slot 0
      %1: f32x4 = load @a[0]
      store @a[1].y, lane(%1, 0)
    }""") == ["float4 a_value = a[0];", "a[1].y = a_value.x;"]


def test_a_swap_takes_one_temporary():
    assert body("""kernel k {
      binding @out: i32[] slot 0
      %x: i32, %y: i32 = for carry(%x'2: i32 = 1, %y'2: i32 = 2) %i: i32 = 0, %i < 3, %i + 1 {
        yield %y'2, %x'2
      }
      store @out[%x], %y
    }""")[3:6] == ["  int next_x = y;", "  y = x;", "  x = next_x;"]


def test_values_that_nothing_needs_are_left_out():
    assert body("""kernel k {
      binding @out: i32[] slot 0
      binding @spare: i32[4] slot 1 memory_class=shared origin=kernel
      %idle: i32 = load @spare[0]
      %count: i32 = for carry(%count'2: i32 = %idle) %i: i32 = 0, %i < 3, %i + 1 {
        store @out[%i], 0
        yield %count'2 + 1
      }
    }""") == ["for (int i = 0; i < 3; i++) out[i] = 0;"]


def test_a_constant_that_does_not_fit_saturates():
    assert body("""kernel k {
      binding @out: u32[] slot 0
      store @out[0], cast:u32(-1.5:f32)
      store @out[1], cast:u32(1e+20:f32)
    }""") == ["out[0] = 0u;", "out[1] = 0xffffffffu;"]


def test_names_become_legal_and_hide_nothing():
    kernel = ir("""kernel "my kernel" {
      binding @"a b": i32[] slot 0
      binding @a_b: i32[] slot 1
      scalar %min: i32
      scalar %m.width: i32
      %float: i32 = let min(%min, %m.width)
      %"*/ 9": i32 = let %float + 1
      %max: i32 = let max(%"*/ 9", 1)
      store @"a b"[%max], %max
    }""")
    assert write_kernel(kernel).splitlines() == [
        "__global__ void my_kernel(int* a_b_2, int* a_b, int min, int m_width) {",
        "  int float_2 = ::min(min, m_width);",
        "  int unnamed_9 = float_2 + 1;",
        "  int max_2 = max(unnamed_9, 1);",
        "  a_b_2[max_2] = max_2;",
        "}",
    ]
    assert parameter_names(kernel) == ["a b", "a_b", "min", "m.width"]


@pytest.mark.parametrize("note", ["C:\\", "C:\\  ", "one\nint two;", "one\rint two;", "why??/", "a\0b", "long " * 80])
def test_notes_stay_comments(note):
    kernel = read("__global__ void k(int* out) { out[0] = 1; }")
    written, plain = write_kernel(kernel, [note]), write_kernel(kernel)
    comments = written.removesuffix(plain).splitlines()
    assert comments and all(line.startswith("// ") and line.isprintable() and len(line) <= 120 for line in comments)
    assert read(written) == kernel


def test_long_lines_are_wrapped():
    terms = " + ".join(f"in[(threadIdx.x + {at}) * pitch]" for at in range(1, 20))
    kernel = read(f"__global__ void k(const float* in, float* out, unsigned pitch) {{ out[0] = {terms}; }}")
    written = write_kernel(kernel)
    assert all(len(line) <= 120 and line.endswith(("{", "] +", ";", "}")) for line in written.splitlines())
    assert read(written) == kernel


def test_a_texture_is_fetched():
    kernel = ir("""kernel k {
      binding @in: f32[] slot 0 memory_class=texture visibility=read_only
      binding @out: f32[] slot 1
      %1: f32 = load @in[threadIdx.x]
      store @out[0], %1
    }""")
    assert write_kernel(kernel).splitlines()[:2] == [
        "__global__ void k(cudaTextureObject_t in, float* out) {",
        "  out[0] = tex1Dfetch<float>(in, threadIdx.x);",
    ]


def test_a_buffer_that_is_written_is_not_const():
    kernel = ir("kernel k {\n binding @a: i32[] slot 0 visibility=read_only\n store @a[0], 1\n}")
    assert "k(int* a)" in write_kernel(kernel)


def test_what_has_no_meaning_is_refused_by_name():
    with pytest.raises(Unsupported, match="`mma`"):
        write_kernel(ir('kernel k {\n %1: i32 = opaque "mma"\n}'))
    kernel = ir('kernel k {\n binding @a: foreign("half", 2, 2)[] slot 0\n}')
    with pytest.raises(Unsupported, match="`half`"):
        write_kernel(kernel)
