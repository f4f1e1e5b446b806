"""`allow=["launch"]`: kernels of one kind get one treatment, however they are spelled."""

import pytest
from backends.devices import need_nvrtc
from sources import XY, X, done, kernel, rewritten

import warpwise
from warpwise.runners.nvrtc import build_cubin

PARAMETERS = "const float* a, const float* b, float* c, int n"
SQUARE = {"block": (16, 16), "grid": (256, 256), "args": {"n": 4096}}
FLAT = {"block": 256, "grid": 65536, "args": {"n": 4096}}
ROWS_OF_A_FLAT_BLOCK = "int row = blockIdx.x * 32 + threadIdx.x / 32, col = blockIdx.y * 32 + threadIdx.x % 32;"
PRODUCT = "s += a[row * n + i] * b[i * n + col];"


def product(ids, step=PRODUCT, start="0"):
    loop = f"float s = {start}; for (int i = 0; i < n; i++) {{ {step} }}"
    return kernel(PARAMETERS, ids, "if (row >= n || col >= n) return;", loop, "c[row * n + col] = s;")


@pytest.mark.parametrize(
    ("source", "launch"),
    [
        (product(f"{XY} int row = x, col = y;"), SQUARE),
        (product(f"{X} int row = x / n, col = x % n;"), FLAT),
        (product(ROWS_OF_A_FLAT_BLOCK), {**SQUARE, "block": 1024, "grid": (128, 128)}),
        (product(f"{XY} int row = y, col = x;", "s += a[row * n + i] * a[col * n + i];"), SQUARE),
        (product(f"{XY} int row = y, col = x;", "s = fminf(s, a[row * n + i] + b[i * n + col]);", "1e30f"), SQUARE),
    ],
    ids=["x on the rows", "flat id", "flat block", "gram", "min-plus"],
)
def test_a_product_of_any_kind_is_tiled_in_registers(source, launch):
    text, report = rewritten(source, allow=["launch"], **launch)
    assert {"launch", "tile", "vectorize", "interior"} <= {rewrite for rewrite, _ in done(report)}
    assert "the work of 8 x 8" in text
    assert report.predicted_speedup > 5
    need_nvrtc()
    assert not build_cubin(warpwise.optimize(report.descriptor, passes=[], to="cuda", **launch).text).spilled_bytes


def test_swapping_the_axes_is_enough_where_nothing_is_read_twice():
    source = kernel(PARAMETERS, XY, "if (x < n && y < n) c[x * n + y] = a[x * n + y] + b[x * n + y];")
    text, report = rewritten(source, allow=["launch"], **SQUARE)
    assert "x runs along what was y" in text
    assert "__shared__" not in text
    assert "65535" in text[text.index(f"cudaError_t {report.launcher}") :]


@pytest.mark.parametrize(
    "line",
    ["__shared__ float t[256]; t[threadIdx.x] = v; __syncthreads(); v = t[0];", "v = __shfl_xor_sync(~0u, v, 1);"],
)
def test_threads_that_work_together_keep_their_launch(line):
    source = kernel(PARAMETERS, X, "float v = a[x];", line, "c[x] = v;")
    (report,) = warpwise.optimize(source, allow=["launch"], **FLAT).kernels
    assert "launch" not in {rewrite for rewrite, _ in done(report)}
    assert any("the launch stays as it is" in note.text for note in report.declined)


def test_a_permission_does_not_make_the_result_slower():
    loop = "float s = 0; for (int j = 0; j < 64; j++) s = s * a[x] + b[j];"
    source = kernel(PARAMETERS, X, "if (x >= n) return;", loop, "c[x] = s;")
    plain, allowed = (rewritten(source, block=256, allow=allow)[1] for allow in ([], ["constant"]))
    assert allowed.after.seconds <= plain.after.seconds
