"""Wide accesses with no launcher, and pipelines that copy in the background."""

from dataclasses import replace

import numpy as np
import pytest
from sources import ROOT, X, cuda, done, floats, kernel, result_of, rewritten
from write.written import ir, needs_nvcc, nvcc_complaints

import warpwise
from warpwise.analysis.aliasing import Aliasing
from warpwise.analysis.forms import Forms
from warpwise.ir.launch import Launch
from warpwise.ir.ops import AsyncWait
from warpwise.ir.parse import from_text
from warpwise.ir.text import to_text
from warpwise.ir.walk import expand
from warpwise.rewrite.interior import add_fast_paths
from warpwise.rewrite.neighbours import widen_neighbours
from warpwise.simulate.run import simulate

POINTERS = "const float* a, float* out, int n"
GRAY = "if (x < n) out[x] = (a[4 * x + 2] + a[4 * x + 1] + a[4 * x]) * a[4 * x + 3];"
FEW_ROWS = {"args": {"rows": 8192}}


def widened(*lines, aliases=()):
    descriptor = kernel(POINTERS, X, *lines).kernels[0].descriptor
    return {note.text for note in widen_neighbours(Forms(descriptor), Aliasing(aliases), False).changes}


def test_neighbours_become_one_load_behind_a_test_of_the_pointer():
    text, _ = rewritten(kernel(POINTERS, X, GRAY))
    assert "if ((size_t)a % 16 == 0) {" in text
    assert "*(const float4*)&a[4 * x]" in text
    a = floats(40, 4)
    found = result_of(text, "out", 2, 32, a=a, out=np.zeros(40, "f4"), n=40)
    np.testing.assert_array_equal(found, a[:, :3].sum(axis=1) * a[:, 3])


def test_the_check_notices_a_wide_load_without_its_test():
    original = kernel(POINTERS, X, GRAY)
    text, _ = rewritten(original)
    assert warpwise.check(original, cuda(text)).remarks == ()
    (remark,) = warpwise.check(original, cuda(text.replace("% 16", "% 4"))).remarks
    assert "aligned" in remark


def test_a_short_loop_goes_wide_away_from_the_edge():
    source = kernel(POINTERS, X, "for (int j = 0; j < 4; j++) if (4 * x + j < n) out[4 * x + j] = a[4 * x + j] * 2;")
    text, report = rewritten(source)
    assert {("vectorize", "a"), ("vectorize", "out")} <= done(report)
    a = floats(127)
    np.testing.assert_array_equal(result_of(text, "out", 1, 32, a=a, out=np.zeros_like(a), n=127), 2 * a)


def test_a_row_pitch_is_tested_too():
    text, _ = rewritten(kernel(POINTERS, X, "out[x * n] = 1; out[x * n + 1] = 2;"), args={"n": 2})
    assert "(size_t)out % 8 == 0 && n % 2 == 0" in text


def test_fields_of_a_struct():
    assert done(rewritten(ROOT / "examples/particles.cu")[1]) >= {("vectorize", "p")}


@pytest.mark.parametrize(
    "line",
    [
        "out[x] = a[2 * x + 1] + a[2 * x + 2];",
        "out[x] = a[3 * x] + a[3 * x + 1];",
        "float v = a[2 * x]; if (v < 0) return; out[x] = a[2 * x + 1];",
        "out[2 * x] = 1; if (x > n) return; out[2 * x + 1] = 2;",
        "out[2 * x] = 1; out[2 * x + 1] = out[2 * x] + out[n];",
        "float v = a[2 * x]; __syncthreads(); out[x] = v + a[2 * x + 1];",
        "out[2 * x + 1] = 1; __syncthreads(); float v = __ldg(&out[2 * x]); out[2 * x + 1] += v;",
        "out[x] = a[2ll * (unsigned)n] + a[2u * (unsigned)n + 1];",
    ],
)
def test_what_may_not_be_merged(line):
    assert widened(line) == set()


@pytest.mark.parametrize(("length", "goes_wide"), [("", False), ("63", False), ("64", True)])
def test_no_run_may_cross_an_end_beyond_which_loads_give_zero(length, goes_wide):
    descriptor = ir(f"""kernel k workgroup_size=(64, 1, 1) semantics=vyre {{
      binding @in: f32[{length}] slot 0 visibility=read_only
      binding @out: f32[] slot 1
      %1: f32 = load @in[threadIdx.x * 2:u32]
      %2: f32 = load @in[threadIdx.x * 2:u32 + 1:u32]
      store @out[threadIdx.x], %1 + %2
    }}""")
    assert bool(widen_neighbours(Forms(descriptor), Aliasing(), False).changes) == goes_wide


@pytest.mark.parametrize(("start", "opens"), [("n / 3", True), ("64 / n", False)])
def test_the_test_for_a_fast_path_divides_by_no_zero(start, opens):
    inner = f"for (int j = {start}; j < {start} + 3; j++) if (x + j < n) out[x] += a[j];"
    descriptor = kernel(POINTERS, X, f"for (int r = 0; r < 2; r++) if (n != 0) {inner}").kernels[0].descriptor
    assert bool(add_fast_paths(Forms(descriptor), Aliasing(), False, False).changes) == opens


def test_a_store_that_may_alias_keeps_loads_apart():
    line = "out[x] = a[2 * x]; out[x] += a[2 * x + 1];"
    assert widened(line) == {"`a` is moved 8 bytes at a time"}
    assert widened(line, aliases=(("a", "out"),)) == set()


@pytest.mark.parametrize(("test", "expected"), [("(size_t)(a + x) % 16", [0, 4, 8, 12, 0]), ("(size_t)a & 7", [0] * 5)])
def test_a_kernel_that_tests_a_pointer_runs_and_is_left_alone(test, expected):
    source = kernel(POINTERS, X, f"out[x] = {test};")
    ran = warpwise.run(source, grid=1, block=5, args={"out": np.ones(5, "f4")})
    assert ran.buffers["out"].tolist() == expected
    assert "aligned" in warpwise.optimize(source).kernels[0].reason
    text = to_text(source.kernels[0].descriptor)
    assert to_text(from_text(text)) == text
    with pytest.raises(warpwise.WarpwiseError, match="address"):
        warpwise.optimize(source, to="wgsl")


@pytest.fixture(scope="module")
def pipelined():
    return rewritten(ROOT / "examples/matvec.cu", **FEW_ROWS)


def test_a_pipeline_copies_straight_into_its_tiles(pipelined):
    text, report = pipelined
    assert ("pipeline", None) in done(report)
    assert text.index("cp.async.ca") < text.index("cp.async.wait_all") < text.index("__syncthreads")
    a, x = floats(130, 70), floats(70)
    found = result_of(text, "y", 2, 128, a=a, x=x, y=np.zeros(130, "f4"), rows=130, cols=70)
    np.testing.assert_array_equal(found, a @ x)


def test_a_pipeline_without_its_wait_is_a_fault(pipelined):
    descriptor, launch = pipelined[1].descriptor, Launch((1, 1, 1), (128, 1, 1), {"rows": 128, "cols": 70})
    assert simulate(from_text(to_text(descriptor)), launch).fault is None
    hasty = replace(descriptor, body=expand(descriptor.body, lambda op: [] if isinstance(op, AsyncWait) else [op]))
    assert "has been waited for" in simulate(from_text(to_text(hasty)), launch).fault.message


def test_a_card_without_background_copies_gets_none():
    assert "cp.async" not in rewritten(ROOT / "examples/matvec.cu", gpu="t4", args={"rows": 2048})[0]


@needs_nvcc
@pytest.mark.parametrize("arch", [75, 90])
def test_both_compile_without_a_word(pipelined, tmp_path, arch):
    assert nvcc_complaints(pipelined[0] + rewritten(kernel(POINTERS, X, GRAY))[0], tmp_path, arch) == ""
