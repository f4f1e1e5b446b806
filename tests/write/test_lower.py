"""Ops and semantics that CUDA has no word for."""

from dataclasses import replace

import numpy as np
import pytest
from write.written import ir, needs_nvcc, nvcc_complaints, outputs, read

from warpwise.errors import Unsupported
from warpwise.ir.launch import Buffer, Launch
from warpwise.write.cuda import parameter_names, write_kernel
from warpwise.write.targets.cuda import write_cuda

GUARDED = """kernel guarded workgroup_size=(64, 1, 1) semantics=vyre {
  binding @in: i32[] slot 0 visibility=read_only
  binding @out: i32[] slot 1
  binding @tile: i32[4][8] slot 2 memory_class=shared origin=kernel
  %i: i32 = let cast:i32(threadIdx.x) - 3
  %1: i32 = load @in[%i]
  %2: i32 = load @tile[%i / 8][mod(%i, 8)]
  %3: i32 = atomic add, @out[%i + 9000], 1
  %4: i32 = let cast:i32(7:u32 / threadIdx.x + mod(7:u32, threadIdx.x))
  store @out[%i * 2], %1 * 2147483647 + %2 + %3 + %4 + cast:i32(length(@in))
}"""


def copying(semantics="cuda", type="i32", offset="blockIdx.x * 400:u32", size="400", flags=""):
    return f"""kernel copying semantics={semantics} {{
      binding @in: {type}[] slot 0 visibility=read_only
      binding @out: {type}[] slot 1
      binding @tile: {type}[50][10] slot 2 memory_class=shared origin=kernel
      async_copy "t", @in, {offset}, @tile, 0, {size} {flags}
      async_wait "t"
      barrier
      %1: {type} = load @tile[threadIdx.x / 10:u32][mod(threadIdx.x, 10:u32)]
      store @out[blockIdx.x * blockDim.x + threadIdx.x], %1
    }}"""


def reducing(type, shape="", early_exit=""):
    return f"""kernel reducing {shape} {{
      binding @in: {type}[] slot 0 visibility=read_only
      binding @out: {type}[] slot 1
      {early_exit}
      %1: {type} = load @in[threadIdx.x]
      %sum: {type} = warp_reduce add, %1
      store @out[threadIdx.x], %sum
    }}"""


DIVERGENT = reducing("f32", early_exit="if threadIdx.x > 40:u32 {\n return\n }")


def assert_same_bits(text, given, grid=1, block=64):
    kernel = ir(text)
    buffers = {"in": Buffer(given.nbytes, given), "out": Buffer(given.itemsize * 128, np.ones(128, given.dtype))}
    launch = Launch((grid, 1, 1), (block, 1, 1), {}, buffers)
    told = replace(launch, scalars={"in_length": len(given), "out_length": 128})
    assert outputs(read(write_kernel(kernel)), told) == outputs(kernel, launch)


def test_vyre_kernels_get_guards_and_lengths():
    assert_same_bits(GUARDED, np.arange(5, 45, dtype=np.int32))
    assert parameter_names(ir(GUARDED)) == ["in", "out", "in_length", "out_length"]


def test_signed_arithmetic_wraps_in_vyre_kernels():
    kernel = ir("""kernel k semantics=vyre {
      binding @out: i32[1] slot 0
      scalar %n: i32
      store @out[0], %n * %n + 1
    }""")
    assert "  out[0] = (unsigned)n * n + 1;" in write_kernel(kernel).splitlines()


@pytest.mark.parametrize(("type", "dtype"), [("i32", np.int32), ("u8", np.uint8), ("f64", np.float64)])
def test_a_block_shares_a_copy_out(type, dtype):
    assert_same_bits(copying(type=type), np.arange(800).astype(dtype), grid=2, block=48)


def test_a_vyre_copy_counts_whole_words_and_pads_with_zeros():
    assert_same_bits(copying("vyre", offset="blockIdx.x * 130:u32", size="202"), np.arange(60, dtype=np.int32), grid=2)


def test_a_thread_may_copy_alone():
    assert_same_bits(copying(flags="cooperative=false"), np.arange(100, dtype=np.int32), block=1)


def test_only_whole_words_go_through_cp_async():
    assert "cp.async.ca.shared.global [%0], [%1], 16;" in write_kernel(ir(copying(type="f32x4")))
    assert "cp.async" not in write_kernel(ir(copying(type="u8")))


@pytest.mark.parametrize("semantics", ["cuda", "vyre"])
def test_the_cuda_that_is_run_waits_for_its_copies(semantics):
    text = write_cuda(ir(copying(semantics))).source
    assert text.index("cp.async.ca") < text.index("cp.async.wait_all") < text.rindex("__syncthreads")


def test_a_copy_of_part_of_a_vector_is_refused():
    with pytest.raises(Unsupported, match="part of an element"):
        write_kernel(ir(copying(type="f32x4", size="8")))


@pytest.mark.parametrize(("shape", "block"), [("workgroup_size=(64, 1, 1)", 64), ("", 45)])
@pytest.mark.parametrize(("type", "dtype"), [("f32", np.float32), ("u32", np.uint32)])
def test_a_warp_reduction_keeps_its_order(type, dtype, shape, block):
    given = np.random.default_rng(0).uniform(0, 1e6, 64).astype(dtype)
    assert_same_bits(reducing(type, shape), given, block=block)


def test_a_reduction_that_some_lanes_miss_asks_which_are_there():
    assert "unsigned lanes = __activemask();" in write_kernel(ir(DIVERGENT))


@needs_nvcc
@pytest.mark.parametrize("arch", [75, 90])
def test_nvcc_takes_lowered_code(arch, tmp_path):
    texts = [GUARDED, DIVERGENT, reducing("u32"), copying("vyre"), copying(type="f32x4")]
    assert nvcc_complaints("".join(write_kernel(ir(text)) for text in texts), tmp_path, arch) == ""
