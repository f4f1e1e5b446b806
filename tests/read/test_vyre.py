import json
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from warpwise.ir.kernel import MemoryClass
from warpwise.ir.launch import Buffer, Launch
from warpwise.ir.ops import For, Opaque
from warpwise.ir.text import from_text, to_text
from warpwise.ir.verify import verify
from warpwise.ir.walk import accesses, walk
from warpwise.read.vyre import MalformedDescriptor, read_vyre
from warpwise.simulate.run import simulate
from warpwise.write.vyre import write_vyre

TOP = 2**32 - 1


def op(kind, operands=(), result=None, **data):
    return {"kind": {kind: data} if data else kind, "operands": list(operands), "result": result}


def body(*ops, children=(), literals=()):
    return {"ops": list(ops), "child_bodies": list(children), "literals": list(literals)}


def binding(slot, name, type="U32", memory="Global"):
    return {"slot": slot, "element_type": type, "memory_class": memory, "visibility": "ReadWrite", "name": name}


def descriptor(root, *bindings, size=4):
    slots = list(bindings) or [binding(0, "data")]
    return {"id": "k", "bindings": {"slots": slots}, "dispatch": {"workgroup_size": [size, 1, 1]}, "body": root}


def read_bytes(contents):
    kernel = read_vyre(Path("k.json"), contents).kernels[0].descriptor
    verify(kernel)
    return kernel


def read(descriptor):
    return read_bytes(json.dumps(descriptor).encode())


def round_trip(kernel):
    return read_bytes(write_vyre(kernel).encode())


def flaws(descriptor):
    with pytest.raises(MalformedDescriptor) as caught:
        read(descriptor)
    return dict(caught.value.flaws)


def outcome(kernel, words):
    data = np.array(words, np.uint32)
    run = simulate(kernel, Launch((1, 1, 1), kernel.workgroup_size, buffers={"data": Buffer(data.nbytes, data)}))
    assert run.fault is None
    return run.array("data").tolist()


def sum_of_small_items():
    keep = body(
        op("LoopCarrier", [], 7, name="sum"), op({"BinOpKind": "Add"}, [7, 5], 8), op("LoopCarrierEnd", [8], name="sum")
    )
    loop = body(
        op("LoopIndex", [], 4, loop_var="j"),
        op("LoadGlobal", [0, 4], 5),
        op("LoopCarrierInit", [5], name="unread"),
        op({"BinOpKind": "Lt"}, [5, 2], 6),
        op("StructuredIfThen", [6, 0]),
        children=[keep],
    )
    region = body(
        op("GlobalInvocationId", [0], 0),
        op("Literal", [0], 1),
        op("Literal", [1], 2),
        op("LoopCarrierInit", [1], name="sum"),
        op("LoopCarrierInit", [1], name="unread"),
        op("StructuredForLoop", [1, 0, 0], loop_var="j"),
        op("LoopCarrier", [], 9, name="sum"),
        op("Barrier", ordering="Acquire"),
        op("StoreGlobal", [0, 0, 9]),
        children=[loop],
        literals=[{"U32": 0}, {"U32": 10}],
    )
    return descriptor(body(op("Region", [0], generator="größe"), children=[region]))


def test_carriers_become_results_and_pure_ops_become_trees():
    kernel = read(sum_of_small_items())
    assert kernel == from_text("""warpwise-ir 1
        kernel k workgroup_size=(4, 1, 1) semantics=vyre {
          binding @data: u32[] slot 0
          %gid_x: u32 = let blockIdx.x * 4:u32 + threadIdx.x
          %sum: u32 = for carry(%sum'2: u32 = 0:u32) %j: u32 = 0:u32, %j < %gid_x, %j + 1:u32 {
            %data_value: u32 = load @data[%j]
            %sum'3: u32 = if %data_value < 10:u32 {
              yield %sum'2 + %data_value
            } else {
              yield %sum'2
            }
            yield %sum'3
          }
          barrier ordering=Acquire
          store @data[%gid_x], %sum
        }""")
    assert outcome(kernel, [1, 50, 2, 4]) == outcome(round_trip(kernel), [1, 50, 2, 4]) == [0, 1, 1, 3]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("layout", [{}, {"indent": 2}, {"sort_keys": True}])
def test_a_span_points_at_its_op(encoding, layout):
    text = json.dumps(sum_of_small_items() | {"id": "größe"}, ensure_ascii=False, **layout)
    found = []
    for access in accesses(read_bytes(text.encode(encoding)).body.ops):
        rest = text.split("\n", access.span.line - 1)[-1][access.span.column - 1 :]
        found.append(json.JSONDecoder().raw_decode(rest)[0]["kind"])
    assert found == ["LoadGlobal", "StoreGlobal"]


@pytest.mark.parametrize(
    ("kind", "operands", "wanted"),
    [
        ({"BinOpKind": "Div"}, [7, 0], TOP),
        ({"BinOpKind": "Shl"}, [1, 33], 2),
        ({"BinOpKind": "Shr"}, [256, 36], 16),
        ({"BinOpKind": "AbsDiff"}, [3, 10], 7),
        ({"BinOpKind": "SaturatingAdd"}, [TOP - 1, 5], TOP),
        ({"BinOpKind": "SaturatingAdd"}, [4, 5], 9),
        ({"BinOpKind": "SaturatingSub"}, [3, 10], 0),
        ({"BinOpKind": "SaturatingMul"}, [1 << 20, 1 << 12], TOP),
        ({"BinOpKind": "SaturatingMul"}, [6, 7], 42),
        ({"BinOpKind": "RotateLeft"}, [0x80000001, 33], 3),
        ({"BinOpKind": "RotateRight"}, [5, 0], 5),
        ({"BinOpKind": "RotateRight"}, [5, 1], 0x80000002),
        ({"BinOpKind": "And"}, [2, 4], 1),
        ({"UnOpKind": "LogicalNot"}, [2], 0),
        ({"UnOpKind": "Ctz"}, [40], 3),
        ({"UnOpKind": "Ctz"}, [0], 32),
        ({"UnOpKind": "Unpack4High"}, [0x12345678], 7),
        ({"UnOpKind": "Unpack8High"}, [0x12345678], 0x12),
        ({"Cast": {"target": "U8"}}, [300], 44),
        ({"Cast": {"target": "I8"}}, [200], TOP - 55),
        ({"Cast": {"target": "F32"}}, [2], 0x40000000),
        ("Select", [4, 8, 9], 8),
    ],
)
def test_arithmetic_is_vyres(kind, operands, wanted):
    places = range(len(operands))
    root = body(
        *(op("Literal", [at], at) for at in places),
        *(op("LoadGlobal", [0, at], 10 + at) for at in places),
        op(kind, [10 + at for at in places], 20),
        op("StoreGlobal", [0, 0, 20]),
        literals=[{"U32": at} for at in places],
    )
    kernel = read(descriptor(root, size=1))
    assert outcome(kernel, operands)[0] == outcome(round_trip(kernel), operands)[0] == wanted


@pytest.mark.parametrize("twice", [True, False])
def test_a_long_chain_stays_linear_and_shallow(twice):
    adds = (op({"BinOpKind": "Add"}, [id, id if twice else 0], id + 1) for id in range(2000))
    kernel = read(descriptor(body(op("LocalInvocationId", [], 0), *adds, op("LoadGlobal", [0, 2000], 2001))))
    assert to_text(kernel).count("+") == write_vyre(kernel).count('"Add"') == 2000


def test_a_child_shadows_an_id_only_inside_itself():
    child = body(op("Literal", [0], 1), literals=[{"U32": 2}])
    ops = op("LocalInvocationId", [0], 0), op("Literal", [0], 1), op("StructuredBlock", [0])
    root = body(*ops, op("StoreGlobal", [0, 0, 1]), children=[child], literals=[{"U32": 1}])
    assert outcome(read(descriptor(root)), [0] * 4) == [1] * 4


def test_a_return_in_a_block_ends_the_lane():
    leave = body(op("StructuredBlock", [0]), op("StoreGlobal", [0, 0, 0]), children=[body(op("Return"))])
    ops = op("LocalInvocationId", [0], 0), op("StructuredIfThen", [0, 0]), op("StoreGlobal", [0, 0, 0])
    assert outcome(read(descriptor(body(*ops, children=[leave]))), [9] * 4) == [0, 9, 9, 9]


@pytest.mark.parametrize(
    ("type", "size"),
    [
        ("Bool", 4),
        ("I16", 2),
        ("F16", 2),
        ("Vec4U32", 16),
        ({"Vec": {"element": "BF16", "count": 3}}, 6),
        ({"TensorShaped": {"element": "F32", "shape": [3, 4]}}, 48),
        ({"Array": {"element_size": 12}}, 12),
        ({"SparseCsr": {"element": "F32"}}, 0),
        ({"Quantized": {"storage": "I4", "scale": "PerTensor", "zero_point": "Absent"}}, 1),
    ],
)
def test_a_type_keeps_its_size_and_its_spelling(type, size):
    root = body(op("LocalInvocationId", [0], 0), op("LoadGlobal", [0, 0], 1), op("StoreGlobal", [0, 0, 1]))
    kernel = read(descriptor(root, binding(0, "data", type)))
    assert kernel.binding(0).element_type.size == size
    assert json.loads(write_vyre(kernel))["bindings"]["slots"][0]["element_type"] == type
    assert round_trip(round_trip(kernel)) == round_trip(kernel)


def test_constant_is_global_unless_marked_and_names_are_distinct():
    marked = binding(2, "", memory="Constant") | {"warpwise_placement": "constant"}
    kernel = read(descriptor(body(), binding(0, "a", memory="Constant"), binding(1, "a", memory="Shared"), marked))
    assert [(each.name, each.memory_class) for each in kernel.bindings] == [
        ("a", MemoryClass.GLOBAL),
        ("a_1", MemoryClass.SHARED),
        ("slot_2", MemoryClass.CONSTANT),
    ]


def ops_that_cannot_run():
    return [
        op("Call", [0], 1, op_id="library::f"),
        op({"BinOpKind": "Shr"}, [1, 0], 2),
        op("Cast", [2], 3, target="U32"),
        op("MatrixMma", [0] * 10, 4, shape="M16N8K16", accum_type="F32"),
        op("Atomic", [5, 0, 7], 8, op="FetchNand", ordering="Relaxed"),
        op("Barrier", ordering="GridSync"),
        op("IndirectDispatch", [5], count_offset=8),
        op("OpaqueNode", [3], extension_kind="log", payload=[1, 2]),
    ]


def test_ops_that_cannot_run_are_written_back_as_they_came():
    root = body(op("LocalInvocationId", [0], 0), *ops_that_cannot_run())
    kernel = read(descriptor(root, binding(5, "data")))
    assert all(isinstance(each, Opaque) for each in kernel.body.ops)
    assert json.loads(write_vyre(kernel))["body"] == root


def test_a_carrier_that_changes_type_is_opaque_only_if_it_is_read():
    loop = body(op("Literal", [0], 1), op("LoopCarrierEnd", [1], name="c"), literals=[{"F32": 1.0}])
    ops = [op("LocalInvocationId", [], 0), op("LoopCarrierInit", [0], name="c")]
    ops.append(op("StructuredForLoop", [0, 0, 0], loop_var="i"))
    reading = [*ops, op("LoopCarrier", [], 2, name="c"), op("StoreGlobal", [0, 0, 2])]
    assert [type(each) for each in walk(read(descriptor(body(*ops, children=[loop]))).body.ops)] == [For]
    assert Opaque in [type(each) for each in walk(read(descriptor(body(*reading, children=[loop]))).body.ops)]


def test_every_flaw_is_reported_with_its_path():
    child = body(op("LoopIndex", [], 5, loop_var="i"), op("LoopCarrier", [], 6, name="c"))
    root = body(
        op("StructuredIfThen", [99, 0]),
        op("Teleport", [], 0),
        {"kind": {"BinOpKind": "Pow"}, "operands": [0, -1], "result": 1},
        op("LoadGlobal", [7, 5], 1),
        op("StoreGlobal", [0]),
        op("Literal", [3], 2),
        op("WorkgroupId", [3], 3),
        {"operands": []},
        children=[child],
        literals=[{"F32": None}, {"U32": 1.5}],
    )
    bindings = binding(0, "a", "U33"), binding(0, "b", memory="Cache"), binding(1 << 24, "c")
    found = flaws(descriptor(root, *bindings, size=0))
    assert set(found) == {
        "$.bindings.slots[0].element_type",
        "$.bindings.slots[1].memory_class",
        "$.bindings.slots[1].slot",
        "$.bindings.slots[2].slot",
        "$.dispatch.workgroup_size[0]",
        "$.body.literals[0]",
        "$.body.literals[1]",
        "$.body.ops[0].operands[0]",
        "$.body.child_bodies[0].ops[0].kind",
        "$.body.child_bodies[0].ops[1].kind",
        "$.body.ops[1].kind",
        "$.body.ops[2].kind",
        "$.body.ops[2].operands[1]",
        "$.body.ops[3].operands[0]",
        "$.body.ops[3].operands[1]",
        "$.body.ops[3].result",
        "$.body.ops[4].operands",
        "$.body.ops[5].operands[0]",
        "$.body.ops[6].operands[0]",
        "$.body.ops[7]",
    }
    assert found["$.body.ops[3].operands[0]"] == "no binding has slot 7"


@pytest.mark.parametrize("contents", [b"", b"[]", b"{", b'{"id": "\xff"}', b"[" * 100_000], ids=lambda text: text[:9])
def test_what_is_no_json_object_is_refused(contents):
    with pytest.raises(MalformedDescriptor) as caught:
        read_bytes(contents)
    assert [flaw.path for flaw in caught.value.flaws] == ["$"]


@pytest.mark.parametrize(("depth", "uses", "message"), [(120, 1, "nested more than"), (40, 2, "is used in more than")])
def test_a_descriptor_that_would_exhaust_the_reader_is_refused(depth, uses, message):
    root = body()
    for _ in range(depth):
        root = body(*[op("StructuredBlock", [0])] * uses, children=[root])
    assert all(message in flaw for flaw in flaws(descriptor(root)).values())


def test_a_syntax_error_has_its_line():
    with pytest.raises(MalformedDescriptor, match="line 3"):
        read_bytes(b'{\n "id": "k",\n}')


def places(tree):
    for key in tree if isinstance(tree, dict) else range(len(tree)) if isinstance(tree, list) else ():
        yield tree, key
        yield from places(tree[key])


@settings(max_examples=300, deadline=None)
@given(st.data())
def test_a_damaged_descriptor_is_refused_or_read_as_a_valid_kernel(data):
    damaged = sum_of_small_items()
    damaged["bindings"]["slots"].append(binding(5, "more", {"Vec": {"element": "F32", "count": 2}}))
    damaged["body"]["ops"] += ops_that_cannot_run()
    owner, key = data.draw(st.sampled_from(list(places(damaged))))
    others = st.sampled_from([json.dumps(each[at]) for each, at in places(damaged)]).map(json.loads)
    owner[key] = data.draw(others | st.sampled_from([None, {}, [], -1, "F32", {"F32": 0.5}]))
    try:
        kernel = read(damaged)
    except MalformedDescriptor as error:
        assert error.flaws
    else:
        assert round_trip(kernel).name == kernel.name
