"""Each kernel here once came out wrong, or stopped the optimizer."""

from dataclasses import replace

import pytest
from fuzz.cases import Case
from fuzz.trial import Subject, read
from sources import X

from warpwise.analysis.extent import find_extent
from warpwise.analysis.forms import Forms
from warpwise.analysis.legality import Declined
from warpwise.analysis.syntax.bounds import slack
from warpwise.ir.interface import on_host
from warpwise.ir.launch import Launch
from warpwise.rewrite.placement.shared import MODEST_BOUNDS
from warpwise.schedule.primitives.bind import Bind, Tile
from warpwise.schedule.primitives.distribute import Distribute
from warpwise.schedule.primitives.privatize import Privatize
from warpwise.schedule.primitives.promote import Promote
from warpwise.schedule.primitives.reuse import Reuse
from warpwise.schedule.primitives.transpose import Transpose
from warpwise.schedule.primitives.unflatten import Unflatten
from warpwise.schedule.primitives.vectorize import Vectorize
from warpwise.search.build import CANONICAL, Builder
from warpwise.search.passes import apply_passes
from warpwise.source.conditions import guarded
from warpwise.source.parse import expression, statements
from warpwise.source.render import render

SIGNATURE = "(const float* a, const float (*wide)[32], const int* idx, float* out, int n, int k, int w)"


def subject(body, block=(32, 1, 1), **scalars):
    source = f"__global__ void found{SIGNATURE} {{\nint x = blockIdx.x * blockDim.x + threadIdx.x;\n{body}\n}}"
    return Subject(Case(source, (Launch((2, 1, 1), block, {"n": 61, "k": 19, "w": 20} | scalars),)))


def changes(subject, name, seeds=1):
    """Raises `Mismatch` unless every rewrite is right."""
    made = [rewritten for seed in range(seeds) for rewritten in subject.rewrites(name, seed)]
    ran = [rewritten for rewritten in made if subject.require_equivalent(rewritten)]
    return {(note.rewrite, note.buffer) for rewritten in ran for note in rewritten.changes}


def test_a_narrowed_row_length_is_not_the_scalar_itself():
    body = "out[x] = a[x % (unsigned char)w] + a[x / w];"
    assert ("Bind", None) in changes(subject(body, w=259), "schedule", seeds=6)


def test_an_accumulator_that_was_just_stored_is_not_read():
    body = "out[x] = 1; for (int j = 0; j < k; j++) out[x] += a[j];"
    assert changes(subject(body.replace("a[j]", "j"), k=0), "registers") == {("registers", "out")}


def test_three_neighbouring_shared_loads_can_be_priced():
    body = """__shared__ float t[32][4];
        for (int j = 0; j < 4; j++) t[threadIdx.x][j] = a[x + j];
        float s = 0; for (int j = 0; j < 3; j++) s += t[threadIdx.x][j]; out[x] = s;"""
    assert changes(subject(body), "search")


def test_threads_past_the_edge_do_not_divide_by_a_tiles_zeros():
    body = """if (x >= n) return;
        float s = 0; for (int j = 0; j < k; j++) { int q = idx[x * w + j]; s += j ? 9 / (q - 64 * (x < n)) : 0; }
        out[x] = s;"""
    assert ("Stage", None) in changes(subject(body), "schedule", seeds=30)


def test_leading_zeros_depend_on_the_width():
    assert ("forward", "a") not in changes(subject("out[x] = a[__clz(x)] + a[__clzll((long long)x)];"), "forward")


@pytest.mark.parametrize("name", ["fold", "cse", "dce", "hoist", "forward"])
def test_a_pass_that_changes_nothing_claims_no_change(name):
    case = Subject(
        Case(
            "__global__ void k(float* out, float s) { out[threadIdx.x] = s * s; }",
            (Launch((1, 1, 1), (32, 1, 1), {"s": 2.0}),),
        )
    )
    assert apply_passes(case.kernel, [name], case.goal).changes == ()


def test_the_end_of_a_strip_does_not_overflow():
    body = "float s = 0; for (int j = n - 40; j < n; j++) s += a[x * w + (j - (n - 40))]; out[x] = s;"
    assert ("tile", "a") in changes(subject(body, n=2**31 - 1, w=40), "tile")


def extent_of_a(body, **scalars):
    """As a launcher works it out, or None where it runs the original."""
    kernel = read(f"__global__ void k(const float* a, float* out, long long n, size_t size, int w) {{ {body} }}")
    extent = find_extent(Forms(kernel, (32, 1, 1)), 0)
    launch = Launch((1, 1, 1), (32, 1, 1), {"n": 9, "size": 9, "w": 7} | scalars)
    is_served = extent and all(on_host(condition, launch) for condition in extent.requires)
    return on_host(extent.elements, launch) if is_served else None


def test_a_subtracted_number_that_only_its_type_bounds_gives_no_extent():
    body = "long long x = threadIdx.x, at = x - x / (w & 255) * (w & 255); if (at >= 1) out[x] = a[at];"
    assert extent_of_a(body) is None


@pytest.mark.parametrize(("bound", "no_limit"), [("n", 2**63 - 1), ("size", 2**64 - 1)])
def test_the_host_works_out_no_extent_that_overflows(bound, no_limit):
    body = f"long long x = blockIdx.x * 32LL + threadIdx.x; if (x < {bound}) out[x] = a[4 * x];"
    assert extent_of_a(body) == 33
    assert extent_of_a(body, **{bound: no_limit}) in (None, 125)


def bounded_by(type, *bounds):
    source = f"""__global__ void k(const float* a, float* out, {type} n) {{
        int x = blockIdx.x * blockDim.x + threadIdx.x;
        if (x <= n) out[x] = a[x] + a[x + 1]; }}"""
    return Subject(Case(source, tuple(Launch((2, 1, 1), (32, 1, 1), {"n": n}) for n in bounds)))


def test_a_new_grid_does_not_overflow_at_the_largest_bound():
    assert ("Bind", None) in changes(bounded_by("long long", 61, 2**63 - 1), "schedule", seeds=6)


@pytest.mark.parametrize(("type", "is_assumed"), [("int", False), ("size_t", True)])
def test_a_copy_states_that_a_wide_bound_must_not_be_huge(type, is_assumed):
    case = bounded_by(type, 61)
    rewritten = apply_passes(case.kernel, ["shared"], case.goal)
    assert rewritten.changes and (MODEST_BOUNDS in rewritten.assumptions) == is_assumed


def builder(subject):
    return Builder(subject.text, replace(subject.goal, allow=frozenset({"launch"})))


def scheduled(subject, *steps):
    return builder(subject).built((*CANONICAL, *steps))


def test_a_loop_is_not_cut_after_a_continue():
    inner = "int top = 0; for (int j = 0; j < k; j++) top += idx[j]; out[x] += top;"
    left = subject(f"for (int t = 0; t < 3; t++) {{ if (x > 2) {{ if (x + t < 9) continue; }} {inner} }}")
    with pytest.raises(Declined, match="the `continue` on line 3 would skip"):
        scheduled(left, Bind((Tile("x", 32, 2),)), Reuse())


def test_all_lanes_leave_a_loop_although_one_stores():
    first = "int turns = 0; for (int t = 0; t < 3; t++) { if (x % 3 == t) { out[x] = 7; break; } turns++; }"
    left = subject(first + "int top = 0; for (int j = 0; j < k; j++) top += j * turns; out[x] += top;")
    assert left.require_equivalent(scheduled(left, Distribute((Tile("", 32), Tile("x", 2)))))


def test_an_accumulator_is_stored_wherever_any_of_its_updates_runs():
    left = subject("for (int j = 0; j < k; j++) { if (x < 8) out[x] = j; out[x] += 2; }")
    assert changes(left, "registers") == {("registers", "out")}


def test_an_unsigned_difference_does_not_grow_with_its_thread():
    left = subject("out[x] = 1;")
    assert slack(expression("x - 3u > 70"), scope := builder(left).nest(CANONICAL).scope) is None
    assert slack(expression("x + 3u > 70"), scope) is not None


def test_a_guard_joins_a_branch_that_has_no_braces():
    (joined,) = guarded([expression("a")], statements("if (b) x = 1;"))
    assert render(joined) == "if (a && b) x = 1;"


@pytest.mark.parametrize(
    "turn",
    [
        "float own[3] = {}; own[x] = a[j]; s += own[1];",
        "float own[3] = {}; *(own + x) = a[j]; s += own[1];",
        "int share = 12 / (3 - x); int more = share + 1; s += a[j] + more;",
    ],
)
def test_a_guard_stays_where_it_keeps_an_index_or_a_divisor_in_range(turn):
    left = subject(f"if (x < 3) {{ float s = 0; for (int j = 0; j < k; j++) {{ {turn} }} out[x] = s; }}")
    assert left.require_equivalent(scheduled(left, Bind((Tile("x", 32, 2),)), Reuse()))


def test_wide_loads_tell_variables_of_one_name_apart():
    left = subject("if (x < n) { float s; { int at = x; s = a[at]; } { int at = x + 4; s += a[at]; } out[x] = s; }")
    wide = scheduled(left, Bind((Tile("x", 32, 4, 4),)), Vectorize())
    assert wide.edited.body.count("const uint4*") == 2 and left.require_equivalent(wide)


def test_a_block_that_goes_from_tile_to_tile_transposes_nothing():
    body = "if (x < 8 * k) atomicAdd(&bins[x / 8 + x % 8], (int)a[x]);"
    source = f"__global__ void found(const float* a, int* bins, int k) {{ {X} {body} }}"
    left = Subject(Case(source, (Launch((2, 1, 1), (128, 1, 1), {"k": 30}),)))
    steps = Unflatten(), Bind((Tile("x_high", 4, 2), Tile("x_low", 8))), Privatize()
    assert left.require_equivalent(scheduled(left, *steps))
    with pytest.raises(Declined, match="fill its tiles again"):
        scheduled(left, *steps, Transpose())


def test_a_pointer_that_moves_unevenly_gets_no_element_for_each_item():
    inner = "for (int t = 0; t < 4; t++) s += a[t] * *p;"
    left = subject(
        f"float s = 0; const float* p = a + x; for (int j = 1; j < k; j *= 2) {{ p++; {inner} }} out[x] = s;"
    )
    with pytest.raises(Declined, match="the pointer `p`"):
        scheduled(left, Bind((Tile("x", 32, 2),)), Reuse())


@pytest.mark.parametrize("element", ["rows[idx[0]][x]", "OUT(idx[0], x)"])
def test_an_element_whose_row_changes_in_memory_stays_there(element):
    loop = f"for (int j = 0; j < k; j++) {{ {element} += 1; idx[j & 0] = j % 2; }}"
    body = f"__shared__ int rows[2][1]; rows[0][x] = 0; rows[1][x] = 0; idx[0] = 0; {loop} out[2] = rows[0][x];"
    source = f"__global__ void found(int* idx, int* out, int k) {{ {X} {body} }}"
    left = Subject(Case(source, (Launch((1, 1, 1), (1, 1, 1), {"k": 5}),), prelude="#define OUT(r, c) out[r + c]\n"))
    with pytest.raises(Declined):
        Builder(left.text, replace(left.goal, allow=frozenset({"restrict"}))).built((Promote(),))


def test_an_element_that_may_never_be_read_is_not_loaded_into_a_register():
    left = subject("for (int j = 0; j < k; j++) { out[x] = j; if (x > n) out[x] += 2; }")
    assert not changes(left, "registers")
