"""Drop-in staging and padding. Results are compared with NumPy, at sizes that the optimizer was not told of."""

import numpy as np
import pytest
from sources import XY, X, cuda, done, floats, kernel, left_alone, result_of, rewritten, sites, transactions

import warpwise

BIG = {"block": (16, 16), "grid": (128, 128), "args": {"n": 2048, "m": 2048}}
ROWS = {"block": 128, "grid": 512, "args": {"n": 65536, "m": 2048}}
SHAPES = [(1, 1), (37, 21), (32, 48)]
TWO = "const float* a, float* out, int n, int m"


@pytest.mark.parametrize(
    "body",
    [
        "if (x < m && y < n) out[x * n + y] = a[y * m + x];",
        "if (x >= n || y >= m) return; out[y * n + x] = a[x * m + y];",
        "const float* p = a + (size_t)y * m; float* to = out + y; if (y < n) if (x < m) to[(size_t)x * n] = p[x];",
    ],
    ids=["strided store", "strided load", "pointers"],
)
def test_a_transpose_is_coalesced_on_both_sides(body):
    text, _ = rewritten(kernel(TWO, XY, body), **BIG)
    assert not [site for site in sites(cuda(text), **BIG) if site.space == "global" and site.finding]
    for n, m in SHAPES:
        got = result_of(text, "out", (3, 3), (16, 16), a=(a := floats(n, m)), out=floats(m, n), n=n, m=m)
        np.testing.assert_array_equal(got, a.T)


@pytest.mark.parametrize(
    "loop",
    [
        "for (int i = 0; i < m; i++) s += a[x * m + i];",
        "for (int i = m - 1; i >= 0; --i) s += a[x * m + i];",
        "int i = 0; while (i < m) { s += a[x * m + i]; i++; }",
        "const float* p = a + x * m; for (int i = 0; i < m; i++) s += *p++;",
    ],
    ids=["up", "down", "while", "pointer"],
)
def test_rows_are_read_through_a_tile(loop):
    source = kernel(TWO, X, "if (x >= n) return;", "float s = 0;", loop, "out[x] = s;")
    text, _ = rewritten(source, **ROWS)
    assert transactions(cuda(text), "global", **ROWS) < transactions(source, "global", **ROWS) / 7
    for n, m in [*SHAPES, (131, 70), (5, 0)]:
        got = result_of(text, "out", 2, 128, a=(a := floats(n, m)), out=floats(n), n=n, m=m)
        np.testing.assert_array_equal(got, a.sum(axis=1))


def test_both_factors_of_a_product_are_tiled():
    body = "float s = 0; for (int i = 0; i < m; i++) s += a[y * m + i] * b[i * n + x]; out[y * n + x] = s;"
    text, report = rewritten(kernel(f"const float* b, {TWO}", XY, "if (x >= n || y >= n) return;", body), **BIG)
    assert {("tile", "a"), ("tile", "b")} <= done(report)
    assert all(name in text for name in ("a_tile", "b_tile", "float s", "for (int i"))
    for n, m in SHAPES:
        a, b = floats(n, m), floats(m, n)
        got = result_of(text, "out", (3, 3), (16, 16), a=a, b=b, out=floats(n, n), n=n, m=m)
        np.testing.assert_array_equal(got, a @ b)


def test_a_triangle_reads_nothing_above_its_diagonal():
    body = "float s = 0; for (int i = 0; i <= x; i++) s += a[x * m + i]; out[x] = s;"
    text, _ = rewritten(kernel(TWO, X, "if (x >= n) return;", body), block=128, args={"n": 16384, "m": 16384})
    a = floats(70, 90)
    got = result_of(text, "out", 1, 128, a=a.ravel()[: 69 * 90 + 70], out=floats(70), n=70, m=90)
    np.testing.assert_array_equal(got, np.tril(a).sum(axis=1))


def test_another_block_shape_traps():
    text, report = rewritten(kernel(TWO, XY, "if (x < m && y < n) out[x * n + y] = a[y * m + x];"), **BIG)
    assert any("16 x 16" in assumption and assumption in text for assumption in report.assumptions)
    ran = warpwise.run(cuda(text), grid=1, block=(32, 8), args={"a": floats(4), "out": floats(4), "n": 2, "m": 2})
    assert "trap" in ran.fault


def test_the_sizes_that_were_given_are_not_baked_in():
    text, _ = rewritten(kernel(TWO, XY, "if (x < m && y < n) out[x * n + y] = a[y * m + x];"), **BIG)
    assert "2048" not in text


def test_a_tile_keeps_to_its_budget():
    source = kernel(TWO, X, "float s = 0; for (int i = 0; i < m; i++) s += a[x * m + i]; out[x] = s;")
    _, report = rewritten(source, shared_budget=8192, **ROWS)
    assert 0 < sum(b.size for b in report.descriptor.bindings if b.memory_class is warpwise.MemoryClass.SHARED) <= 8192
    assert "would not fit" in left_alone(source, shared_budget=64, **ROWS)


def test_a_buffer_that_the_loop_may_write_is_not_staged():
    source = kernel(TWO, X, "for (int i = 0; i < m; i++) out[x] += a[x * m + i];")
    assert "`a` is not staged" in left_alone(source, may_alias=[("a", "out")], **ROWS)


def test_an_index_from_memory_is_not_staged():
    body = "float s = 0; for (int i = 0; i < m; i++) s += a[at[x] * m + i]; out[x] = s;"
    assert "`a` is not staged" in left_alone(kernel(f"const int* at, {TWO}", X, body), **ROWS)


def test_a_kernel_that_races_is_left_alone():
    source = kernel(TWO, X, "for (int i = 0; i < m; i++) out[x] += a[x * m + i];")
    assert "race" in left_alone(source, block=(32, 8), grid=64, args={"n": 2048, "m": 2048})


def test_a_kernel_that_gains_nothing_is_left_alone():
    source = kernel(TWO, X, "if (x < n) out[x] = 2 * a[x];")
    assert "bound by DRAM" in left_alone(source, block=256, args={"n": 1 << 26})


@pytest.mark.parametrize(("budget", "declared"), [(48 << 10, "tile[32][33]"), (4096, "tile[32][32]")])
def test_bank_conflicts_go_by_padding_or_where_that_does_not_fit_by_a_swizzle(budget, declared):
    lines = (
        "__shared__ float tile[32][32]; int x = threadIdx.x, y = threadIdx.y, at = blockIdx.x * 1024 + y * 32 + x;",
        "tile[y][x] = a[at]; __syncthreads(); out[at] = tile[x][y];",
    )
    launch = {"block": (32, 32), "grid": 4096}
    text, _ = rewritten(kernel("const float* a, float* out", *lines), shared_budget=budget, **launch)
    assert declared in text
    assert transactions(cuda(text), "shared", **launch) == 2 * 32 * 4096
    a = floats(32, 32)
    np.testing.assert_array_equal(result_of(text, "out", 1, (32, 32), a=a, out=floats(32, 32)), a.T)


def test_a_stencil_gets_a_path_without_guards_that_serves_any_block():
    body = "for (int i = -20; i <= 20; i++) if (x + i >= 0 && x + i < n) s += (x + i) % 7;"
    source = kernel("float* out, int n", X, "if (x >= n) return;", "float s = 0;", body, "out[x] = s;")
    text, report = rewritten(source, block=256, args={"n": 1 << 24})
    assert ("interior", None) in done(report)
    expected = np.convolve(np.arange(90) % 7, np.ones(41), "same")
    np.testing.assert_array_equal(result_of(text, "out", 2, 48, out=floats(90), n=90), expected)
