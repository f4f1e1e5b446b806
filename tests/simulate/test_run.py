import numpy as np
import pytest
from simulate.kernels import example, ir, kernel, launch, output

from warpwise.errors import WarpwiseError
from warpwise.ir.launch import Buffer
from warpwise.simulate.faults import FaultKind
from warpwise.simulate.run import simulate
from warpwise.simulate.tally import Count

LANES = np.arange(32)


def test_matmul_adds_in_program_order():
    rng = np.random.default_rng(0)
    a, b = rng.random((37, 21), np.float32), rng.random((21, 50), np.float32)
    run = simulate(example("matmul"), launch((4, 3), (16, 16), a=a, b=b, m=37, n=50, k=21))
    wanted = sum(np.outer(a[:, i], b[i]) for i in range(21))
    assert run.array("c").tobytes() == wanted.tobytes()


def test_blocks_beyond_one_batch_get_fresh_shared_memory_and_report_progress():
    values, heard = np.arange(300 * 256, dtype=np.float32) % 7, []
    arguments = {"in": values, "n": len(values)}
    run = simulate(example("block_sum"), launch(300, 256, **arguments), progress=lambda *done: heard.append(done))
    assert np.array_equal(run.array("out"), values.reshape(300, 256).sum(axis=1))
    assert len(heard) > 1
    assert heard[-1] == (300, 300)


def test_lanes_leave_a_long_loop_in_every_way():
    collatz = kernel(
        "const int* in, int* out",
        "int i = blockIdx.x * blockDim.x + t, v = in[i], steps = 0;",
        "while (true) {",
        "  if (v == 1) break;",
        "  if (v == 91) return;",
        "  steps++;",
        "  if (v % 2 == 0) { v /= 2; continue; }",
        "  v = 3 * v + 1;",
        "}",
        "out[i] = steps;",
    )

    def steps(v, done=0):
        return done if v == 1 else -1 if v == 91 else steps(3 * v + 1 if v % 2 else v // 2, done + 1)

    starts = np.ones(4800, np.int32)
    starts[::97] = np.arange(1, 51)
    got = output(collatz, 100, 48, out=np.full(4800, -1, np.int32), **{"in": starts})
    assert got.tolist() == [steps(int(v)) for v in starts]


def test_dropping_finished_warps_keeps_counts_exact():
    run = simulate(example("lower_matvec"), launch(16, 128, rows=2048, pitch=2048), count=True)
    matrix = next(iter(run.counts.values()))
    assert matrix.requests == sum(range(32, 2049, 32))
    assert matrix.transactions == 2048 * 2049 // 2


def test_counts_of_a_transpose():
    run = simulate(example("transpose"), launch((2, 2), (32, 32), width=64, height=64), count=True)
    assert list(run.counts.values()) == [Count(128, 512, 512, 128), Count(128, 4096, 512, 4096)]


def test_counts_follow_the_memory_class():
    classes = ir("""
      binding @table: f32[64] slot 0 memory_class=constant
      binding @image: f32[64] slot 1 memory_class=texture
      %1: f32 = load @table[threadIdx.x / 8:u32]
      %2: f32 = load @image[threadIdx.x * 2:u32]""")
    assert [count.transactions for count in simulate(classes, launch(), count=True).counts.values()] == [4, 8]


def test_only_sites_steered_by_made_up_contents_are_estimated():
    lookup = example("lookup")
    made_up = simulate(lookup, launch(n=32), count=True)
    assert [op in made_up.estimated for op in made_up.counts] == [False, True, True, False]
    assert not simulate(lookup, launch(n=32, words=LANES.astype(np.uint32))).estimated


def test_made_up_contents_depend_on_name_address_and_seed_alone():
    copy = kernel("const float* in, float* out, long at", "out[t] = in[at + t] * in[at + t];")
    far = 1 << 40
    assert np.array_equal(output(copy, at=far)[5:], output(copy, at=far + 5)[:-5])
    assert len(set(output(copy, at=far))) == 32
    assert not np.array_equal(output(copy, at=0), simulate(copy, launch(at=0), seed=1).array("out"))


def test_a_subset_of_blocks():
    run = simulate(kernel("int* out", "out[blockIdx.x] = 1;"), launch(1 << 30, 1), blocks=[7, (1 << 30) - 1])
    assert run.footprint("out").written.tolist() == [7, (1 << 30) - 1]


def test_arrays_have_their_elements_type_and_leave_the_arguments_alone():
    particles = np.arange(16, dtype=np.float32)
    after = simulate(example("particles"), launch(p=particles, dt=2.0, n=2)).array("p")
    assert after["x"].tolist() == [6, 30]
    assert particles.tolist() == list(range(16))
    pairs = output(kernel("int2* out", "out[t] = make_int2(t, -t);"), out=Buffer(40 * 8))
    assert pairs.shape == (40, 2)
    assert pairs[31].tolist() == [31, -31]


def test_wide_and_narrow_accesses_meet_in_memory():
    mixed = kernel(
        "const unsigned* in, unsigned char* out",
        "uint4 v = ((const uint4*)in)[t];",
        "((unsigned*)out)[t] = v.w;",
        "out[4 * t + 1] = 1;",
    )
    words = output(mixed, **{"in": np.arange(128, dtype=np.uint32)}).view(np.uint32)
    assert np.array_equal(words, 4 * LANES + 3 + 256)


def test_dynamic_shared_arrays_overlap():
    overlapping = kernel("int* out", "extern __shared__ int a[], b[];", "a[t] = t;", "out[t] = b[t];")
    assert np.array_equal(output(overlapping), LANES)


@pytest.mark.parametrize(
    ("call", "step"),
    [
        ("atomicAdd(cell, t)", lambda old, t: old + t),
        ("atomicSub(cell, t)", lambda old, t: (old - t) % 2**32),
        ("atomicMax(cell, t * 5 % 11)", lambda old, t: max(old, t * 5 % 11)),
        ("atomicXor(cell, t)", lambda old, t: old ^ t),
        ("atomicExch(cell, t)", lambda old, t: t),
        ("atomicCAS(cell, t / 6, t)", lambda old, t: t if old == t // 6 else old),
        ("atomicInc(cell, 4)", lambda old, t: 0 if old >= 4 else old + 1),
        ("atomicDec(cell, 4)", lambda old, t: 4 if old == 0 or old > 4 else old - 1),
    ],
)
@pytest.mark.parametrize("keeps_old", [True, False])
def test_atomics_act_in_lane_order(call, step, keeps_old):
    cells, found = [0, 0, 0], []
    for t in range(32):
        found.append(cells[t % 3])
        cells[t % 3] = step(cells[t % 3], t)
    atomic = kernel("unsigned* out", "unsigned* cell = out + t % 3;", f"{'out[3 + t] = ' * keeps_old}{call};")
    assert output(atomic, out=np.zeros(35, np.uint32)).tolist() == cells + (found if keeps_old else [0] * 32)


@pytest.mark.parametrize(
    ("call", "wanted"),
    [
        ("__shfl_sync(~0u, t, 3, 8)", LANES // 8 * 8 + 3),
        ("__shfl_up_sync(~0u, t, 2, 16)", np.where(LANES % 16 < 2, LANES, LANES - 2)),
        ("__shfl_down_sync(~0u, t, 5)", np.where(LANES > 26, LANES, LANES + 5)),
        ("__shfl_xor_sync(~0u, t, 6)", LANES ^ 6),
        ("__ballot_sync(~0u, t < 5)", [31] * 32),
        ("__any_sync(~0u, t == 5) + 2 * __all_sync(~0u, t != 5)", [1] * 32),
    ],
)
def test_warp_functions(call, wanted):
    assert np.array_equal(output(kernel("int* out", f"out[t] = {call};")), wanted)


def test_a_warp_reduces_over_the_lanes_that_arrive():
    odd_lanes = ir("""
      binding @out: u32[] slot 0
      if mod(threadIdx.x, 2:u32) == 1:u32 {
        %1: u32 = warp_reduce add, threadIdx.x
        store @out[threadIdx.x], %1
      }""")
    assert output(odd_lanes, block=40)[[1, 31, 33]].tolist() == [256, 256, 33 + 35 + 37 + 39]


def test_vyre_gives_zeros_where_cuda_faults():
    forgiving = ir(
        """
      binding @in: u32[] slot 0
      binding @out: u32[] slot 1
      binding @tile: u32[4] slot 2 memory_class=shared origin=kernel
      %1: u32 = load @in[threadIdx.x]
      %2: u32 = load @tile[threadIdx.x]
      store @out[threadIdx.x], %1 + %2 + 10:u32 * length(@in) + mod(0:u32, %2)""",
        "semantics=vyre",
    )
    arguments = {"in": np.array([1, 2], np.uint32), "out": Buffer(12)}
    assert output(forgiving, **arguments).tolist() == [21, 22, 20]


def test_vyre_flushes_subnormals_and_has_one_nan():
    halve = ir(
        """
      binding @out: f32[] slot 0
      %1: f32 = load @out[threadIdx.x]
      store @out[threadIdx.x], %1 * 0.5:f32""",
        "semantics=vyre",
    )
    bits = np.array([0x80800000, 0xFFC00001, 0x40000000], np.uint32)
    assert output(halve, out=bits).view(np.uint32).tolist() == [0x80000000, 0x7FC00000, 0x3F800000]


def test_vyre_shuffles_among_the_active_lanes_and_runs_past_a_race():
    racing = ir(
        """
      binding @out: u32[] slot 0
      store @out[0], 7:u32
      %1: u32 = vote ballot, 0:u32, true
      %2: u32 = shuffle index, 0:u32, threadIdx.x, 2, 32
      store @out[1], %1 + %2""",
        "semantics=vyre",
    )
    run = simulate(racing, launch(block=4))
    assert (run.fault.kind, run.finished) == (FaultKind.RACE, True)
    assert run.array("out").tolist() == [7, 17]


def test_bad_requests_are_explained():
    saxpy = example("saxpy")
    with pytest.raises(WarpwiseError, match="no value for `n`"):
        simulate(saxpy, launch(alpha=1.0))
    with pytest.raises(WarpwiseError, match="only blocks 0 to 0"):
        simulate(saxpy, launch(alpha=1.0, n=1), blocks=[1])
    with pytest.raises(WarpwiseError, match="no buffer `z`"):
        simulate(saxpy, launch(alpha=1.0, n=1)).array("z")


@pytest.mark.parametrize("first", [0, (1 << 29) - 64, 1 << 33])
def test_counts_of_some_lanes_are_the_same_at_any_address(first):
    some = kernel("float* far", f"if (t % 2 == 0) far[t * 4 + {first}LL] = 1;")
    assert list(simulate(some, launch(), count=True).counts.values()) == [Count(1, 16, 2, 4)]
