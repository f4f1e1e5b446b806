import json

import numpy as np
import pytest
from placement.placing import FIRST_SHARED_SLOT, U32, as_json, cuda, descriptor, only, placed, ran, refusal, source_file

import warpwise
from warpwise import (
    AccessPattern,
    BindingSlot,
    LayoutHint,
    MemoryClass,
    Scalar,
    Vector,
    analyze_coalescing,
    aos_to_soa_promote,
    merge_arrays,
    plan_binding_splits,
    split_array,
    split_bindings,
)
from warpwise.ir.kernel import Origin

VEC3 = Vector(Scalar.F32, 3)
BODY = "struct Body { float x; double mass; short tags[2]; };"


def reading_twice(binding, *others):
    b = descriptor()
    points = b.bind(binding)
    for other in others:
        b.bind(other)
    points[b.global_id()], points[b.global_id() + 1]
    return b.build()


def of_vyre_type(type):
    """Reads ten elements of that type, and copies some."""
    whole = json.loads(as_json(copying()).contents)
    for binding in whole["bindings"]["slots"]:
        binding["element_type"] = type
    return source_file(json.dumps(whole), "k.json")


def copying():
    b = descriptor(4)
    a, out, i = b.buffer("a", VEC3, 10, read_only=True), b.buffer("out", VEC3, 10), b.global_id()
    a[i]
    out[i] = a[i + 2]
    return b.build()


def components(kernel):
    (split,) = plan_binding_splits(kernel).splits
    assert split.first_component_slot == split.component_bindings[0].slot
    return split.component_bindings


@pytest.mark.parametrize(
    "kernel",
    [
        only(of_vyre_type({"Array": {"element_size": 24}})),
        only(of_vyre_type({"Vec": {"element": "U32", "count": 1}})),
        reading_twice(BindingSlot(0, "p", VEC3, 8, MemoryClass.SCRATCH, origin=Origin.KERNEL)),
        reading_twice(BindingSlot(0, "p", U32)),
        reading_twice(BindingSlot(0, "p", VEC3), *(BindingSlot(at, f"o{at}", U32) for at in range(2, 1000, 2))),
    ],
    ids=["bytes", "one lane", "scratch", "scalar", "no slots in a row"],
)
def test_hint_plan_and_rewrite_agree_on_what_stays(kernel):
    assert {hint for _, hint in aos_to_soa_promote(kernel)} == {LayoutHint.AOS}
    assert plan_binding_splits(kernel).is_empty
    assert split_bindings(kernel) is kernel


@pytest.mark.parametrize(
    ("own", "other", "wanted"),
    [(4, 1, [5, 6, 7]), (0, 997, [1, 2, 3]), (FIRST_SHARED_SLOT - 1, 1, [2, 3, 4])],
)
def test_components_follow_the_highest_slot_or_take_a_gap_below_1000(own, other, wanted):
    kernel = reading_twice(BindingSlot(own, "p", VEC3), BindingSlot(other, "other", U32))
    assert [binding.slot for binding in components(kernel)] == wanted


def test_components_get_unused_names():
    kernel = reading_twice(BindingSlot(0, "p", VEC3), BindingSlot(1, "p_soa1", U32))
    assert [binding.name for binding in components(kernel)] == ["p_soa0", "p_soa12", "p_soa2"]


def test_a_tensor_keeps_all_its_numbers():
    file = of_vyre_type({"TensorShaped": {"element": "F32", "shape": [2, 3]}})
    assert [binding.element_count for binding in components(only(file))] == [10] * 6
    (split,), a = plan_binding_splits(only(file)).splits, np.arange(60, dtype=np.float32).reshape(10, 2, 3)
    written = source_file(placed(file, "soa")[1], "k.json")
    out = ran(written, 2, out=np.zeros(60, np.float32), **split_array(a, split))["out"]
    assert np.array_equal(out.reshape(10, 2, 3)[:8], a[2:])


def test_a_struct_of_mixed_fields_is_split_for_loads_and_stores():
    body = "if (i < n) { p[i].x += p[i].mass; p[i].tags[1] = p[i].tags[0] + 1; }"
    kernel = only(cuda("Body* p, int n", body, BODY))
    plan, split_kernel = plan_binding_splits(kernel), split_bindings(kernel)
    assert plan.component_binding_count == 4
    assert {site.pattern for site in analyze_coalescing(split_kernel).sites} == {AccessPattern.UNIT_STRIDE}
    bodies = np.zeros(40, np.dtype([("x", "f4"), ("mass", "f8"), ("tags", "i2", 2)], align=True))
    bodies["mass"], bodies["tags"] = np.arange(40) / 4, np.arange(80).reshape(40, 2)
    arrays = ran(split_kernel, 2, 32, n=40, **split_array(bodies, plan.splits[0]))
    after = merge_arrays(arrays, plan.splits[0], dtype=bodies.dtype)
    assert np.array_equal(after["x"], bodies["mass"])
    assert np.array_equal(after["tags"], np.arange(80).reshape(40, 2))


@pytest.mark.parametrize(
    ("body", "options", "reason"),
    [
        ("if (i < n) p[i].x += p[i].tags[i & 1];", {}, "does not name a fixed part"),
        ("if (i < n) p[i].x += q[i].x;", {"may_alias": [("p", "q")]}, "something else may reach its memory"),
        ("if (i < n) p[i].x += p[q[i].tags[0]].mass;", {}, "its length is not known"),
    ],
)
def test_what_cannot_be_split_is_refused_with_the_cause(body, options, reason):
    assert reason in refusal(cuda("Body* p, const Body* q, int n", body, BODY), "soa", block=32, **options)


def test_the_launcher_splits_only_where_that_pays():
    source = cuda("Body* p, int n", "if (i < n) p[i].x *= 2;", BODY)
    (report,) = warpwise.optimize(source, allow=["soa"], block=256, args={"n": 1 << 24}).kernels
    assert report.stays_split.seconds < report.before.seconds / 2
    assert any("`k_launch` does not split" in note.text for note in report.changes)
