import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from simulate.kernels import ir, kernel, launch, output

from warpwise.ir.launch import Buffer
from warpwise.simulate.faults import FaultKind
from warpwise.simulate.run import simulate

SHARED = "__shared__ int s[64];"


def fault(lines, grid=1, block=64, **options):
    return simulate(kernel("int* out", *lines), launch(grid, block, out=Buffer(4 * 256)), **options).fault


@pytest.mark.parametrize(
    ("kind", "at", "lines"),
    [
        (FaultKind.RACE, (2,), ["out[0] = 1;"]),
        (FaultKind.RACE, (3, 4), [SHARED, "s[t] = t;", "out[t] = s[63 - t];"]),
        (FaultKind.RACE, (4, 5), [SHARED, "s[t] = t; __syncthreads();", "out[t] = s[t ^ 1];", "s[t] = 0;"]),
        (FaultKind.RACE, (2, 3), ["out[64 + t] = out[0];", "if (t == 63) out[0] = 1;"]),
        (FaultKind.RACE, (2, 3), ["out[64 + t] = out[0];", "if (t == 0) out[0] = 1;"]),
        (FaultKind.RACE, (2, 3), ["atomicAdd(out, 1);", "out[1 + t] = out[0];"]),
        (FaultKind.RACE, (3, 4), [SHARED, "s[t] = t; __syncwarp();", "out[t] = s[t ^ 32];"]),
        (FaultKind.RACE, (3, 4), [SHARED, "s[t] = t; __syncwarp(0xffffu << (t & 16));", "out[t] = s[t ^ 16];"]),
        (FaultKind.STRAY, (2,), ["out[t - 1] = 0;"]),
        (FaultKind.STRAY, (2,), ["out[193 + t] = 0;"]),
        (FaultKind.STRAY, (2,), ["((int4*)out)[1 + t] = make_int4(0, 0, 0, 0);"]),
        (FaultKind.STRAY, (3,), ["__shared__ int s[8][8];", "s[t / 8][t % 8 + 1] = 0;"]),
        (FaultKind.STRAY, (3,), ["__shared__ int s[8][8];", "s[1L << 61][t] = 0;"]),
        (FaultKind.STRAY, (3,), ["int own[4];", "own[t % 5] = 0; out[t] = own[0];"]),
        (FaultKind.MISALIGNED, (2,), ["*(int2*)(out + 2 * t + 1) = make_int2(0, 0);"]),
        (FaultKind.UNDEFINED_VALUE, (3, 4), [SHARED, "int v = s[t];", "out[t] = v + 1;"]),
        (FaultKind.UNDEFINED_VALUE, (3,), [SHARED, "if (s[t]) out[t] = 1;"]),
        (FaultKind.UNDEFINED_VALUE, (3,), [SHARED, "out[s[t]] = 1;"]),
        (FaultKind.UNDEFINED_VALUE, (3,), ["int own[4]; own[t % 2] = own[3];", "out[t] = own[t % 2];"]),
        (FaultKind.UNDEFINED_VALUE, (3,), ["if (t > 40) return;", "out[t] = __shfl_down_sync(~0u, t, 1);"]),
        (FaultKind.DIVERGENT_BARRIER, (2,), ["if (t < 32) __syncthreads();", "out[t] = 0;"]),
        (FaultKind.DIVERGENT_BARRIER, (2,), ["if (t < 32) __syncthreads();", "else __syncthreads();"]),
        (FaultKind.DIVERGENT_BARRIER, (2,), ["for (int i = 0; i <= t; i++) __syncthreads();", "out[t] = 0;"]),
        (FaultKind.DIVISION_BY_ZERO, (2,), ["out[t] = 7 % (t - 9);"]),
        (FaultKind.TRAP, (2,), ["if (t == 5) __trap();"]),
        (FaultKind.OUT_OF_FUEL, (2,), ["for (int i = 0; i != 1; i += 2)", "for (int j = 0; j < 3; j++) out[t] = j;"]),
    ],
)
def test_faults(kind, at, lines):
    found = fault(lines, fuel=20_000)
    assert (found.kind, found.lines) == (kind, at)


@pytest.mark.parametrize(
    "lines",
    [
        [SHARED, "s[t] = t; __syncthreads(); out[t] = s[63 - t]; __syncthreads(); s[t] = 0;"],
        [SHARED, "s[t] = t; __syncwarp(); out[t] = s[t ^ 31]; __syncwarp(); s[t] = 0;"],
        ["out[t] = t; __syncthreads(); out[64 + t] = out[63 - t];"],
        ["atomicAdd(out, 1); __syncthreads(); out[1 + t] = out[0];"],
        [SHARED, "if (t > 40) return;", "s[t] = t; __syncthreads(); out[t] = s[40 - t];"],
        [SHARED, "if (t <= 40) { s[t] = t; __syncthreads(); out[t] = s[40 - t]; }"],
        [SHARED, "if (t < 9) s[t] = t;", "int v = 2 * s[t];", "if (v > 4) v = 4;", "if (t < 9) out[t] = v;"],
        [SHARED, "if (t < 9) s[t] = t;", "int v = s[t];", "if (t < 9 && v > 2) out[t] = 1;"],
        ["__shared__ int s[8][8];", "s[0][t] = 0;"],
        ["if (t != 9) out[t] = 7 / (t - 9);"],
    ],
)
def test_near_misses(lines):
    assert fault(lines) is None


def test_a_race_names_both_threads_and_both_lines():
    assert fault([SHARED, "s[t] = t;", "out[t] = s[63 - t];"]).message == (
        "On line 4, thread 0 of block 0 reads `s[63]`, which thread 63 of block 0 writes on line 3, "
        "with no barrier between them: a data race."
    )


@pytest.mark.parametrize("last", [1, 599])
def test_no_barrier_orders_two_blocks(last):
    lines = ["if (blockIdx.x == 0) out[t] = 1;", "__syncthreads();", f"if (blockIdx.x == {last}) out[64 + t] = out[t];"]
    assert f"of block {last} reads `out[0]`, which thread 0 of block 0 writes" in fault(lines, grid=600).message


def test_a_run_may_go_on_past_a_race():
    run = simulate(kernel("int* out", "out[0] = 1;", "out[1 + t] = 2;"), launch(), stop_at_race=False)
    assert (run.fault.kind, run.array("out").sum()) == (FaultKind.RACE, 65)


def test_opaque_ops_cannot_run():
    found = simulate(ir('opaque "mma"'), launch()).fault
    assert (found.kind, found.message) == (FaultKind.CANNOT_RUN, "The kernel uses `mma`, which cannot be simulated.")


def test_a_fault_says_whether_made_up_contents_caused_it():
    scatter = kernel("const int* to, int* out", "out[to[t]] = t;")
    assert simulate(scatter, launch(block=128)).fault.estimated
    assert not simulate(scatter, launch(to=np.zeros(32, np.int32))).fault.estimated


def staged(*steps, cooperative=True):
    offset, size = ("0", 128) if cooperative else ("4:u32 * threadIdx.x", 4)
    spelled = {
        "copy": f'async_copy "a", @in, {offset}, @tile, {offset}, {size} cooperative={str(cooperative).lower()}',
        "wait": 'async_wait "a"',
        "wait for another": 'async_wait "b"',
        "use own": "%1: u32 = load @tile[threadIdx.x]\nstore @out[threadIdx.x], %1",
        "use other": "%1: u32 = load @tile[31:u32 - threadIdx.x]\nstore @out[threadIdx.x], %1",
    }
    bindings = ["@in: u32[] slot 0", "@out: u32[] slot 1", "@tile: u32[32] slot 2 memory_class=shared origin=kernel"]
    return ir("\n".join([*(f"binding {binding}" for binding in bindings), *(spelled.get(s, s) for s in steps)]))


@pytest.mark.parametrize(
    ("kind", "copying"),
    [
        (FaultKind.UNFINISHED_COPY, staged("copy", "barrier", "use own")),
        (FaultKind.UNFINISHED_COPY, staged("copy", "wait for another", "barrier", "use own")),
        (FaultKind.UNFINISHED_COPY, staged("copy", "use own", cooperative=False)),
        (FaultKind.RACE, staged("copy", "barrier", "wait", "use own")),
        (FaultKind.RACE, staged("copy", "wait", "barrier", "use own", "copy")),
        (FaultKind.RACE, staged("copy", "wait", "use other", cooperative=False)),
        (FaultKind.DIVERGENT_BARRIER, staged("if threadIdx.x < 9:u32 {", "copy", "}")),
    ],
)
def test_misused_copies(kind, copying):
    assert simulate(copying, launch()).fault.kind is kind


def test_copies_deliver_after_the_wait():
    words = {"in": np.arange(32, dtype=np.uint32)}
    assert np.array_equal(output(staged("copy", "wait", "barrier", "use other"), **words), words["in"][::-1])
    assert np.array_equal(output(staged("copy", "wait", "use own", cooperative=False), **words), words["in"])


THREADS = [(block, t) for block in (0, 1) for t in (0, 1, 2, 32, 33)]
STEPS = st.sampled_from(["block", "warp"]) | st.tuples(
    st.sampled_from(["read", "read", "write", "atomic"]), st.sets(st.sampled_from(THREADS), min_size=1, max_size=3)
)


def races_by_definition(steps):
    accesses = [(at, step[0], who) for at, step in enumerate(steps) if isinstance(step, tuple) for who in step[1]]
    for start, first_use, first in accesses:
        for end, second_use, second in accesses:
            same_block = first[0] == second[0]
            same_warp = same_block and first[1] // 32 == second[1] // 32
            ordered = (same_block and "block" in steps[start:end]) or (same_warp and "warp" in steps[start:end])
            conflict = first_use != second_use or first_use == "write"
            if start <= end and first != second and conflict and not ordered:
                return True
    return False


@settings(max_examples=300, deadline=None, derandomize=True, database=None)
@given(st.lists(STEPS, max_size=7), st.booleans())
def test_races_are_exactly_the_unordered_conflicts(steps, one_block):
    if one_block:
        steps = [step if isinstance(step, str) else (step[0], {(0, t) for _, t in step[1]}) for step in steps]
    spelled = {
        "block": "barrier",
        "warp": "barrier warp_mask=4294967295:u32",
        "read": "%{}: i32 = load @out[0]",
        "write": "store @out[0], 1",
        "atomic": "%{}: i32 = atomic add, @out[0], 1",
    }
    lines = ["binding @out: i32[] slot 0"]
    for number, step in enumerate(steps, 1):
        if isinstance(step, str):
            lines.append(spelled[step])
        else:
            who = " || ".join(f"blockIdx.x == {block}:u32 && threadIdx.x == {t}:u32" for block, t in step[1])
            lines += [f"if {who} {{", spelled[step[0]].format(number), "}"]
    assert (simulate(ir("\n".join(lines)), launch(2, 64)).fault is not None) == races_by_definition(steps)
