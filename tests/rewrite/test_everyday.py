"""Histograms, elementwise kernels and reductions, in the spellings that authors use."""

import pytest
from backends.devices import need_nvrtc
from sources import XY, X, cuda, done, kernel, left_alone, rewritten

from warpwise.runners.nvrtc import build_cubin

FLAT = {"block": 256, "grid": 65536, "args": {"n": 1 << 24}, "allow": ["launch", "restrict"]}


def each(parameters, body, before=""):
    return cuda(f"{before}\n__global__ void k({parameters}, int n) {{\n{X}\nif (x >= n) return;\n{body}\n}}\n")


def buffers(report, rewrite):
    return {buffer for name, buffer in done(report) if name == rewrite}


@pytest.mark.parametrize(
    "body",
    [
        "int at = 0; for (int j = 1; j < n; j++) if (a[x * n + j] <= a[x * n + at]) at = j; b[x] = at;",
        "float top = b[x]; for (int j = 0; j < n; j++) top = max(top, a[x * n + j]); b[x] = top;",
        "float low = 9; for (int j = 0; j < n; j++) { float v = a[x * n + j]; low = least(low, v); } b[x] = low;",
        "const float* p = a + x * n; float top = 0; for (int j = 0; j < n; j++) top = fmaxf(top, *p++); b[x] = top;",
    ],
    ids=["index only", "macro", "helper", "step in a call"],
)
def test_extremes_are_split_with_their_ties_and_nans(body):
    before = (
        "#define max(a, b) ((a) > (b) ? (a) : (b))\n__device__ float least(float a, float b) { return a < b ? a : b; }"
    )
    source = each("const float* a, float* b", body, before)
    text, _ = rewritten(source, block=128, grid=32, args={"n": 4096}, allow=["launch", "restrict"])
    assert "__shfl_xor_sync" in text or "_parts" in text


@pytest.mark.parametrize(
    "guard",
    [
        "if (x >= total) return; int w = cols;",
        "int w = cols; if (x / w / rows >= n) return;",
        "int w = cols - 2; if (x >= n * rows * w) return;",
    ],
    ids=["own total", "quotient", "sum"],
)
def test_a_flat_id_is_taken_apart_however_its_end_is_spelled(guard):
    body = "int c = x % w, r = x / w % rows, at = x / w / rows; b[(at * w + c) * rows + r] = a[x];"
    source = kernel("const float* a, float* b, int rows, int cols, int n, int total", X, guard, body)
    args = {"rows": 1024, "cols": 1024, "n": 16, "total": 1 << 24}
    assert buffers(rewritten(source, **{**FLAT, "args": args})[1], "tile")


def test_a_sum_by_atomics_names_both_permissions_that_it_needs():
    source = each("const float* a, float* sum", "atomicAdd(sum, a[x]);")
    assert "`--allow launch,reorder` would permit" in left_alone(source, **{**FLAT, "allow": []})


def test_a_histogram_whose_bins_never_leave_the_copy_passes_the_check():
    _, report = rewritten(each("const int* a, int* bins", "atomicAdd(&bins[min(max(a[x], 0), 63)], 1);"), **FLAT)
    assert buffers(report, "privatize") == {"bins"}


def test_each_total_in_a_buffer_gets_a_register_whatever_the_buffer_is_called():
    text, _ = rewritten(each("const int* a, int* min", "atomicMin(&min[0], a[x]); atomicMax(&min[1], a[x]);"), **FLAT)
    assert "min_part2" in text
    assert " min(" not in text and "(min(" not in text
    need_nvrtc()
    build_cubin(text[: text.index("// Call this")])


@pytest.mark.parametrize(
    ("type", "body"),
    [
        ("unsigned char", "for (int c = 0; c < 3; c++) { int at = 3 * x + c; b[at] = a[at] + b[at]; }"),
        ("unsigned char", "if (__ldg(a + x) > 9) b[x] = a[x]; else b[x] = 0;"),
        ("short", "b[x] += a[x % 1024];"),
        ("Pixel", "b[x].r = a[x].b; b[x].g = a[x].g; b[x].b = a[x].r;"),
    ],
    ids=["channels", "branches", "bias", "fields"],
)
def test_elements_that_every_item_touches_move_together(type, body):
    source = each(f"const {type}* a, {type}* b", body, "struct Pixel { unsigned char r, g, b; };")
    assert buffers(rewritten(source, **FLAT)[1], "vectorize") == {"a", "b"}


ROWS = {"block": 128, "grid": 128, "args": {"n": 16384}, "allow": ["launch", "reorder"]}


@pytest.mark.parametrize(
    "body",
    [
        "float s = 0; for (int r = 1; r < rows; r++) s += a[r * n + x]; b[x] += s;",
        "for (int r = 0; r < rows; r++) b[x] += 2 * a[r * n + x];",
    ],
    ids=["in a variable", "in place"],
)
def test_a_few_long_sums_are_split_across_blocks(body):
    options = {**ROWS, "grid": 1, "args": {"n": 64, "rows": 1 << 20}}
    text, report = rewritten(each("const float* a, float* b, int rows", body), **options)
    assert "atomicAdd(&b[x]" in text
    assert "round differently" in " ".join(report.assumptions)


def test_a_sum_that_is_assigned_stays_in_one_block():
    body = "float s = 0; for (int r = 0; r < rows; r++) s += a[r * n + x]; b[x] = s;"
    options = {**ROWS, "grid": 1, "args": {"n": 64, "rows": 1 << 20}}
    assert "atomicAdd" not in rewritten(each("const float* a, float* b, int rows", body), **options)[0]


def test_a_helper_with_a_loop_is_written_out_under_other_names():
    helper = "__device__ float dot(const float* b, int x) { float n = 0; while (x--) n += *b++; return n; }"
    text, report = rewritten(each("const float* a, float* b", "b[x] = 1 + dot(a + x * n, n);", helper), **ROWS)
    assert ("inline", None) in done(report)
    assert "its own copy of `dot`" in text


@pytest.mark.parametrize("step", ["b[x * n + j] = s += a[x * n + j];", "s += b[x * n + j]; b[x * n + j] = s;"])
def test_a_running_sum_is_stored_through_a_tile(step):
    source = each("const float* a, float* b", f"float s = 0; for (int j = 0; j < n; j++) {{ {step} }}")
    assert "written through a" in rewritten(source, **{**ROWS, "allow": []}, passes=["tile"])[0]


def test_a_flat_id_without_a_guard_is_taken_apart():
    source = kernel("const float* a, float* b, int n", X, "b[x % n * n + x / n] = a[x];")
    assert buffers(rewritten(source, **{**FLAT, "args": {"n": 4096}})[1], "tile")


@pytest.mark.parametrize(
    ("result", "shows"),
    [
        ("expf(a[x] - top)", False),
        ("(2 * top > 1) + fabsf(-top / 3)", False),
        ("top", True),
        ("a[x] - top", True),
        ("expf(1 / top)", True),
        ("copysignf(1, top)", True),
        ("expf(INVERSE)", True),
    ],
)
def test_a_maximum_keeps_the_first_of_its_zeros_only_where_the_sign_could_show(result, shows):
    body = f"float top = -9; for (int j = 0; j < n; j++) if (a[x * n + j] > top) top = a[x * n + j]; b[x] = {result};"
    source = each("const float* a, float* b", body, "#define INVERSE (1 / top)")
    text, _ = rewritten(source, block=128, grid=32, args={"n": 4096}, allow=["launch", "restrict"])
    assert ("top_turn" in text) == shows


@pytest.mark.parametrize("again", ["for (j = 0; j < n; j++) {0};", "j = 0; while (j < n) {{ {0}; j++; }}"])
def test_a_counter_may_serve_a_second_loop(again):
    first = "float low = a[x * n]; int j = 1; while (j < n) { if (a[x * n + j] < low) low = a[x * n + j]; ++j; }"
    source = each("const float* a, float* b", first + again.format("b[x * n + j] = low - a[x * n + j]"))
    _, report = rewritten(source, block=64, grid=64, args={"n": 4096}, allow=["launch", "restrict"])
    assert "in the loops on lines" in report.changes[0].text


def test_a_counter_that_is_set_anew_does_not_take_the_place_of_a_later_loops_own():
    loops = (
        "int j; float s = 0; j = 0; while (j < n) s += a[x * n + j++];"
        "for (j = n - 1; j >= 0; --j) b[x * n + j] = a[x * n + j] / s;"
    )
    options = {"block": 64, "grid": 64, "args": {"n": 4096}, "allow": ["launch", "restrict", "reorder"]}
    assert "in the loops on lines" in rewritten(each("const float* a, float* b", loops), **options)[1].changes[0].text


WITHOUT_RESTRICT = {**FLAT, "allow": ["launch", "reorder"]}


@pytest.mark.parametrize(("type", "index"), [("unsigned char", "a[j]"), ("unsigned", "a[j] % 100")])
def test_a_histogram_in_a_grid_stride_loop_needs_no_promise_about_overlap(type, index):
    loop = f"for (int j = x; j < n; j += blockDim.x * gridDim.x) atomicAdd(&bins[{index}], 1);"
    text, report = rewritten(kernel(f"const {type}* a, int* bins, int n", X, loop), **{**WITHOUT_RESTRICT, "grid": 512})
    assert buffers(report, "privatize") == {"bins"}
    assert f"(size_t)(bins + {256 if index == 'a[j]' else 100}) <= (size_t)a" in text


def test_a_block_makes_one_atomic_for_its_row():
    source = kernel("const int* a, int* b, int n", X, "if (x < n * n) atomicAdd(&b[x / n], a[x]);")
    text, _ = rewritten(source, **{**FLAT, "args": {"n": 4096}})
    assert "atomicAdd(&b[(int)blockIdx.y], b_part);" in text


def test_a_flag_that_any_turn_may_set_is_merged():
    body = "bool any = false; for (int j = 0; j < n; j++) if (a[x * n + j] > 62) any = true; b[x] = any;"
    assert (
        "any = other_any == (bool)true ? other_any : any;" in rewritten(each("const int* a, int* b", body), **ROWS)[0]
    )


def test_a_remainder_may_be_spelled_as_a_difference():
    body = "for (int j = x; j < n * n; j += blockDim.x * gridDim.x) { int r = j / n; b[(j - r * n) * n + r] = a[j]; }"
    source = kernel("const float* a, float* b, int n", X, body)
    assert buffers(rewritten(source, **{**WITHOUT_RESTRICT, "grid": 512, "args": {"n": 4096}})[1], "tile")


def test_an_element_behind_a_macro_gets_a_tile():
    body = "float s = 0; for (int j = 0; j < n; j++) s += A(x, j); b[x] = s;"
    source = each("const float* a, float* b", body, "#define A(row, column) a[(row) * n + (column)]")
    assert "= A(x, j);" in rewritten(source, **{**ROWS, "allow": []}, passes=["tile"])[0]


def test_an_image_with_a_pitch_and_a_threshold_is_widened():
    body = "if (x < w && y < h) b[y * pitch + x] = a[y * pitch + x] > limit ? 255 : 0;"
    source = kernel("const unsigned char* a, unsigned char* b, int w, int h, size_t pitch, int limit", XY, body)
    args = {"w": 4096, "h": 4096, "pitch": 4096, "limit": 9}
    _, report = rewritten(source, block=(32, 8), grid=(128, 512), args=args, allow=["launch"])
    assert buffers(report, "vectorize") == {"a", "b"} and report.trials > 8


def test_rounding_is_not_judged_through_a_buffer_of_another_type():
    body = "float s = 0; for (int j = 0; j < n; j++) s += a[x * n + j] * 0.1f; b[x] = s;"
    assert rewritten(each("const short* a, float* b", body), **ROWS)[1].errors


def test_a_small_batch_does_not_cost_a_convolution_its_register_tile():
    source = kernel(
        "const float* a, const float* w, float* b, int n, int inputs, int outputs",
        f"{X} int o = blockIdx.y, image = blockIdx.z; if (x >= n) return; float s = 0;",
        "for (int c = 0; c < inputs; c++) for (int d = 0; d < 5; d++)",
        "if (x + d < n) s += a[(image * inputs + c) * n + x + d] * w[(o * inputs + c) * 5 + d];",
        "b[(image * outputs + o) * n + x] = s;",
    )
    args = {"n": 8192, "inputs": 64, "outputs": 128}
    assert buffers(rewritten(source, block=128, grid=(64, 128, 4), args=args, allow=["launch"])[1], "registers")


@pytest.mark.parametrize(
    "loop",
    [
        "int j = 0; for (;;) { if (j >= m) break; s += a[x * m + j]; ++j; }",
        "for (int left = m; left > 0; left--) s += a[x * m + m - left];",
        "for (int j = 0; j < m; j++) { float v = a[x * m + j]; s += v; }",
    ],
    ids=["endless", "countdown", "named"],
)
def test_a_tiled_loop_unrolls_whole_strips_and_idle_blocks_leave(loop):
    source = kernel("const float* a, float* b, int n, int m", X, f"if (x < n) {{ float s = 0; {loop} b[x] = s; }}")
    text, _ = rewritten(source, block=128, grid=512, args={"n": 65536, "m": 1024})
    assert "if (first_x >= n) return;" in text and "_count == 32" in text
