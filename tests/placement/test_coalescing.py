import json

import pytest
from placement.placing import U32, descriptor, only, source_file

import warpwise
from warpwise import AccessPattern, analyze_coalescing

UNIT, BROADCAST, SCATTERED = AccessPattern.UNIT_STRIDE, AccessPattern.BROADCAST, AccessPattern.SCATTERED


def patterns(kernel):
    sites = analyze_coalescing(kernel).sites
    return [site.stride if site.pattern is AccessPattern.STRIDED else site.pattern for site in sites]


def doubled(b, times):
    value = b.global_id()
    for _ in range(times):
        value = b.let(value + value)
    return value


@pytest.mark.parametrize(
    ("size", "index", "wanted"),
    [
        (32, lambda b: b.const(4, U32) + 9, BROADCAST),
        (32, lambda b: b.global_id() - 3, UNIT),
        (32, lambda b: b.block_id() * 32 + b.thread_id(), UNIT),
        (32, lambda b: b.global_id() << 3, 8),
        (32, lambda b: b.global_id() * 3 * 2, 6),
        (32, lambda b: doubled(b, 22), 1 << 22),
        (32, lambda b: b.global_id(1), BROADCAST),
        ((1, 32, 1), lambda b: b.thread_id(0), BROADCAST),
        ((1, 32, 1), lambda b: b.thread_id(1), UNIT),
        ((32, 4, 1), lambda b: b.global_id(1) * 640 + b.global_id(0), UNIT),
    ],
)
def test_a_pattern_follows_the_value_of_the_index_and_the_shape_of_the_block(size, index, wanted):
    b = descriptor(size)
    b.buffer("a", U32)[index(b)]
    assert patterns(b.build()) == [wanted]


def test_indices_are_followed_into_loops_and_branches():
    b = descriptor()
    a, i = b.buffer("a", U32), b.global_id()
    key = a[i]
    with b.for_(b.const(0, U32), 5) as step, b.if_(i < 900):
        a[i + step]
        a[key]
    assert patterns(b.build()) == [UNIT, UNIT, SCATTERED]


def test_every_site_has_an_address_of_its_own():
    b = descriptor()
    a, c, i = b.buffer("a", U32), b.buffer("c", U32, slot=5), b.global_id()
    with b.if_(i < 7):
        c[i * 4] = a[i]
    with b.else_():
        c[i * 4] = a[a[i]]
    report = analyze_coalescing(b.build())
    assert len({site.op_index for site in report.sites}) == 5
    assert [(site.kind, site.binding_slot) for site in report.sites[:2]] == [("load", 0), ("store", 5)]
    assert (report.kernel_id, report.problematic_count) == ("k", 3)
    assert report.waste_score == pytest.approx(2 * (1 - 1 / 4) + 1 - 1 / 32)


def op(kind, operands, result=None):
    return {"kind": kind, "operands": operands, "result": result}


def test_an_id_from_outside_is_no_position_in_the_pool_and_constant_loads_are_seen():
    """Ids 0 and 1 come from the root, and the child's pool has other numbers at those positions."""
    inner = [op({"BinOpKind": "Mul"}, [0, 1], 2), op("LoadConstant", [0, 2], 3), op("LoadConstant", [0, 0], 4)]
    child = {"ops": inner, "child_bodies": [], "literals": [{"U32": 1}, {"U32": 1}]}
    outer = [op("GlobalInvocationId", [0], 0), op("Literal", [0], 1), op("StructuredBlock", [0])]
    table = {"slot": 0, "element_type": "U32", "memory_class": "Constant", "visibility": "ReadOnly", "name": "a"}
    whole = {
        "id": "pools",
        "bindings": {"slots": [table]},
        "dispatch": {"workgroup_size": [32, 1, 1]},
        "body": {"ops": outer, "child_bodies": [child], "literals": [{"U32": 5}]},
    }
    file = source_file(json.dumps(whole), "k.json")
    assert patterns(only(file)) == [5, UNIT]
    assert warpwise.audit(file).kernels[0].problematic_count == 1
