import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from warpwise.errors import Unsupported
from warpwise.ir.launch import Buffer, Launch
from warpwise.ir.ops import AsyncCopy
from warpwise.ir.text import from_text
from warpwise.ir.verify import verify
from warpwise.read.vyre import read_vyre
from warpwise.simulate.run import simulate
from warpwise.write.vyre import write_vyre

TILE = "binding @tile: u32[12] slot 2 memory_class=shared origin=kernel"


def kernel_with(body, *declarations, functions=""):
    interface = "\n".join(declarations)
    kernel = from_text(f"""warpwise-ir 1
        {functions}
        kernel k workgroup_size=(8, 1, 1) semantics=vyre {{
          binding @in: u32[] slot 0 visibility=read_only vyre_class=Constant
          binding @out: u32[] slot 1
          {interface}
          %g: u32 = let blockIdx.x * blockDim.x + threadIdx.x
          %x: u32 = load @in[%g]
          {body}
        }}""")
    verify(kernel)
    return kernel


def round_trip(kernel):
    back = read_vyre(Path("k.json"), write_vyre(kernel).encode()).kernels[0].descriptor
    verify(back)
    return back


def written_ops(kernel):
    def within(body):
        return body["ops"] + [op for child in body["child_bodies"] for op in within(child)]

    return within(json.loads(write_vyre(kernel))["body"])


def kinds(kernel):
    return [op["kind"] if isinstance(op["kind"], str) else next(iter(op["kind"])) for op in written_ops(kernel)]


def output(kernel):
    words = np.array([0, 1, 2, 7, 31, 32, 33, 70, 200, 300, 2**31, 2**32 - 1, 2**32 - 7, 5, 64, 9] * 4, np.uint32)
    buffers = {name: Buffer(words.nbytes, words + (name == "out")) for name in ("in", "out", "pairs", "others")}
    run = simulate(kernel, Launch((2, 1, 1), (8, 1, 1), buffers=buffers))
    assert run.fault is None
    return b"".join(run.array(name).tobytes() for name in sorted(run.buffers))


def assert_keeps_its_meaning(kernel):
    assert output(round_trip(kernel)) == output(kernel)
    ids = [op["result"] for op in written_ops(kernel) if op["result"] is not None]
    assert len(ids) == len(set(ids))


@pytest.mark.parametrize(
    "value",
    [
        "shl(%g + 1:u32, %x)",
        "shr(%x, 40)",
        "cast:u32(shr(-77, %x))",
        "cast:u32(shr(cast:i64(%x) * -81985529216486895:i64, 29))",
        "cast:u32(cast:u8(%x) * 7:u8 / 3:u8)",
        "cast:u32(shr(cast:i8(%x), %g))",
        "cast:u32(popcount:i32(%x) - 9)",
        "bitcast:u32(cast:f32(%x) * 0.1:f32) + 1:u32",
        "bitcast:u32(min(-inf:f32, cast:f32(%x)))",
        "cast:u32(is_nan(nan:f32))",
        "cast:u32(cast:f64(%x) * 0.5:f64)",
        "^outer(%x) + blockDim.x",
    ],
)
def test_an_expression_keeps_its_value(value):
    functions = "function ^inner(%v: u32) = %v * %v\nfunction ^outer(%v: u32) = ^inner(%v + 1:u32)"
    assert_keeps_its_meaning(kernel_with(f"store @out[%g], {value}", functions=functions))


@pytest.mark.parametrize(
    "header",
    [
        "u32 = 0:u32, %i < %g, %i + 1:u32",
        "u32 = threadIdx.x, %i < 70:u32, %i + 32:u32",
        "u32 = %g, %i <= 12:u32, blockDim.x + %i",
        "u32 = 1:u32, %i + 3:u32 < %g && 9:u32 > %i, %i + 4:u32",
        "i32 = -3, %i < cast:i32(%g) - 5, %i + 1",
        "i32 = cast:i32(%g), %i >= 0, %i + -3",
        "i64 = 9:i64, %i > cast:i64(%g), %i - 2:i64",
        "u32 = 16:u32, %i > 0:u32, shr(%i, 1)",
        "i32 = 0, %i != 10, %i + 5",
    ],
)
def test_a_loop_keeps_its_iterations_and_its_swapping_carries(header):
    body = f"""%p: u32, %q: u32 = for carry(%a: u32 = %x, %b: u32 = 1:u32) %i: {header} {{
          yield %b * 3:u32 + cast:u32(%i), %a
        }}
        store @out[%g], %p * 5:u32 + %q"""
    assert_keeps_its_meaning(kernel_with(body))


def test_branches_yield_through_carriers_of_distinct_names():
    body = """%v: u32 = if %x < 40:u32 {
          %v'2: u32 = if %x == 7:u32 {
            return
          } else {
            yield %x + 1:u32
          }
          yield %v'2 * 2:u32
        } else {
          yield 5:u32
        }
        store @out[%g], %v"""
    assert_keeps_its_meaning(kernel_with(body))


def test_added_arrays_are_flattened_and_renumbered():
    kernel = kernel_with(
        """store @tile[threadIdx.x / 4:u32][cast:i64(bit_and(threadIdx.x, 3:u32))], %x
        barrier
        %y: u32 = load @tile[bit_and(threadIdx.x, 1:u32)][threadIdx.x / 2:u32]
        store @own[1], %y
        %z: u32 = load @own[1]
        store @out[%g], %z + length(@tile)""",
        "binding @tile: u32[2][5] slot 2 memory_class=shared origin=kernel",
        "binding @own: u32[2] slot 16777216 memory_class=scratch origin=kernel",
        "binding @pairs: u32[] slot 16777217",
    )
    assert_keeps_its_meaning(kernel)
    slots = json.loads(write_vyre(kernel))["bindings"]["slots"][2:]
    assert [(each["slot"], each["element_count"]) for each in slots] == [(16777217, 10), (16777216, 2), (2, None)]


@pytest.mark.parametrize(
    "body",
    [
        "%v: u32x4 = load @in[%g * 4:u32]\nstore @out[%g * 2:u32], pack(lane(%v, 3), lane(%v, 0))",
        "%v: u32x2 = load @pairs[%g]\nstore @others[%g], %v",
        "%v: u32x2 = load @pairs[%g]\nstore @out[%g], lane(%v, 1)",
        "%v: u32 = load @pairs[%g].y\nstore @others[%g], pack(%v, %x)",
        """%v: u32x2 = load @pairs[%g]
        %w: u32x2 = if %x < 9:u32 {
          yield pack(%x, %g)
        } else {
          yield %v
        }
        store @others[%g], %w""",
    ],
)
def test_vectors_move_whole_or_lane_by_lane(body):
    assert_keeps_its_meaning(kernel_with(body, "binding @pairs: u32x2[] slot 2", "binding @others: u32x2[] slot 3"))


@pytest.mark.parametrize(
    "op",
    [
        "shuffle xor, 4294967295:u32, %x, 5, 32",
        "shuffle up, -1, %x, 2, 32",
        "vote ballot, -1, %x < 9:u32",
        "warp_reduce bit_xor, %x",
        "atomic sub, @out[%g + 20:u32], %x",
        "atomic compare_exchange, @out[%g + 16:u32], 4:u32 expected=8:u32",
    ],
)
def test_warp_ops_and_atomics_keep_their_results(op):
    assert_keeps_its_meaning(kernel_with(f"%r: u32 = {op}\nstore @out[%g], %r"))


def staged(source_offset, destination_offset):
    body = f"""async_copy t, @in, {source_offset}, @tile, {destination_offset}, 40:u32
        %later: u32 = let blockIdx.x * 8:u32 + threadIdx.x
        async_wait t
        barrier ordering=Acquire
        %y: u32 = load @tile[threadIdx.x + 2:u32]
        store @out[%later], %y"""
    return kernel_with(body, TILE)


def test_a_cooperative_copy_reads_back_as_one_and_ops_keep_their_order():
    kernel = staged("blockIdx.x * 32:u32", "0")
    assert_keeps_its_meaning(kernel)
    order = kinds(kernel)
    assert order[order.index("AsyncLoad") :][:4] == ["AsyncLoad", "GlobalInvocationId", "AsyncWait", "Barrier"]
    assert [op.cooperative for op in round_trip(kernel).body.ops if isinstance(op, AsyncCopy)] == [True]


@pytest.mark.parametrize("offsets", [("blockIdx.x * 32:u32", "8:u32"), ("cast:i32(blockIdx.x) * 32 - 12", "0")])
def test_a_copy_that_vyre_cannot_place_becomes_a_loop(offsets):
    assert_keeps_its_meaning(kernel := staged(*offsets))
    assert {"AsyncLoad", "AsyncWait"}.isdisjoint(kinds(kernel))


@pytest.mark.parametrize(
    ("attributes", "memory", "placement", "load"),
    [
        ("", "Global", None, "LoadGlobal"),
        ("vyre_class=Uniform", "Uniform", None, "LoadConstant"),
        ("memory_class=constant", "Constant", "constant", "LoadConstant"),
        ("memory_class=texture", "Global", "texture", "LoadGlobal"),
        ("memory_class=texture vyre_class=Constant", "Constant", "texture", "LoadConstant"),
    ],
)
def test_a_placement_survives(attributes, memory, placement, load):
    kernel = kernel_with("%t: f32 = load @table[0]", f"binding @table: f32[4] slot 2 visibility=read_only {attributes}")
    written = json.loads(write_vyre(kernel))["bindings"]["slots"][2]
    assert (written["memory_class"], written.get("warpwise_placement"), kinds(kernel)[-1]) == (memory, placement, load)
    assert round_trip(kernel).bindings == kernel.bindings


@pytest.mark.parametrize(
    ("text", "declaration", "name"),
    [
        ("", "scalar %n: i32", "scalar parameters, and k takes `n`"),
        ("", "binding @p: $Point[] slot 2", "structs, and `p` holds Point"),
        ("", 'binding @h: foreign("half", 2, 2)[] slot 2', "no type half"),
        ("while false at 12 {\n}", "", "line 12: a vyre descriptor has no while loops"),
        ("for %i: i32 = 0, %i < 4, %i + 1 {\nbreak\n}", "", "`break`"),
        ("for %i: u32 = 1:u32, %i < %x, %i * 2:u32 {\n}", "", "trip count"),
        ("fence device", "", "fences"),
        ("store @out[0], gridDim.x", "", "gridDim"),
        ("store @out[0], erf(1:f32)", "", "operator erf"),
        ("%r: f32 = atomic add, @out[0], 1:f32", "", "atomic add on f32"),
        ("%r: u32 = vote ballot, 15, true", "", "lane masks"),
        ("opaque printf", "", "printf"),
    ],
)
def test_what_the_format_lacks_is_refused_by_name(text, declaration, name):
    with pytest.raises(Unsupported, match=name):
        write_vyre(kernel_with(text, declaration, functions="struct $Point(x: f32 at 0) size 4 align 4"))


def test_a_kernel_needs_a_fixed_workgroup():
    with pytest.raises(Unsupported, match="workgroup size"):
        write_vyre(replace(kernel_with(""), workgroup_size=None))
