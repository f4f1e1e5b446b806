import pytest
from placement.placing import U32, as_json, cuda, descriptor, named, placed, refusal, slots, source_file

import warpwise
from warpwise import MemoryClass, const_buffer_promote
from warpwise.ir.ops import AsyncCopy, AsyncWait

POLYNOMIAL = "if (i < n) { float sum = 0; for (int t = 0; t < %s; t++) sum = sum * x[i] + taps[%s]; out[i] = sum; }"
PARAMETERS = "const float* x, const float* taps, float* out, int n, int m"
LARGE = {"block": 256, "args": {"n": 1 << 24, "m": 64}}


def tables(kernel, **options):
    return named(const_buffer_promote(kernel, **options), MemoryClass.CONSTANT)


def reading_twice(then=lambda b, table: None, count=12, read_only=True):
    b = descriptor()
    table = b.buffer("table", U32, count, read_only=read_only)
    b.buffer("out", U32)[b.global_id()] = table[b.const(0, U32)] + table[b.const(5, U32)]
    then(b, table)
    return b.build()


def copying(into_table, other):
    def copy(b, table):
        ends = [other(b).binding.slot, table.binding.slot][:: 1 if into_table else -1]
        zero, size = b.const(0, U32).expr, b.const(16, U32).expr
        b.emit(AsyncCopy("t", ends[0], zero, ends[1], zero, size, cooperative=False))
        b.emit(AsyncWait("t"))

    return copy


@pytest.mark.parametrize(
    "kernel",
    [
        reading_twice(lambda b, table: table.__setitem__(b.thread_id(), 1)),
        reading_twice(lambda b, table: table.atomic("add", b.thread_id(), 1)),
        reading_twice(copying(True, lambda b: b.buffer("other", U32))),
        reading_twice(copying(True, lambda b: b.shared("other", U32, 4))),
        reading_twice(count=None),
        reading_twice(count=16385),
        reading_twice(read_only=False),
    ],
    ids=["store", "atomic", "copy from global", "copy from shared", "unsized", "too large", "declared writable"],
)
def test_what_forbids_a_table(kernel):
    assert const_buffer_promote(kernel) is kernel


def test_an_opaque_op_forbids_a_table():
    text = as_json(reading_twice()).contents.decode()
    call = '{"kind": {"Call": {"op_id": "anything"}}, "operands": [], "result": 999},'
    (kernel,) = source_file(text.replace('"ops": [', f'"ops": [{call}', 1), "k.json").kernels
    assert tables(reading_twice()) == ["table"]
    assert tables(kernel.descriptor) == []


def test_a_copy_out_of_a_table_is_a_read():
    assert tables(reading_twice(copying(False, lambda b: b.shared("other", U32, 4)))) == ["table"]


@pytest.mark.parametrize(("trips", "wanted"), [(1, []), (40, ["table"])])
def test_a_load_counts_as_often_as_it_runs_at_any_depth(trips, wanted):
    b = descriptor()
    table = b.buffer("table", U32, 40, read_only=True)
    with b.if_(b.thread_id() < 5), b.for_(b.const(0, U32), trips) as at:
        table[at]
    assert tables(b.build()) == wanted


@pytest.mark.parametrize(
    ("options", "wanted"),
    [({}, ["often"]), ({"budget_bytes": 1 << 20}, ["often"]), ({"budget_bytes": 39_999}, [])],
)
def test_one_budget_holds_for_all_tables_and_goes_to_the_most_read(options, wanted):
    b = descriptor()
    for name, loads in (("seldom", 2), ("often", 3)):
        table = b.buffer(name, U32, 10_000, read_only=True)
        for at in range(loads):
            table[b.const(at, U32)]
    once = const_buffer_promote(b.build(), **options)
    assert named(once, MemoryClass.CONSTANT) == wanted
    assert const_buffer_promote(once, **options) is once


def test_a_descriptor_marks_a_real_table():
    table = slots(placed(as_json(reading_twice()), "constant")[1])["table"]
    assert (table["memory_class"], table["warpwise_placement"]) == ("Constant", "constant")


def test_a_length_comes_from_the_indices_or_from_the_user():
    report, text = placed(cuda(PARAMETERS, POLYNOMIAL % (8, "t")), "constant", **LARGE)
    assert "__constant__ float k_taps[8];" in text
    assert "`taps` has at least 8 elements" in report.assumptions
    unbounded = cuda(PARAMETERS, POLYNOMIAL % ("m", "t"))
    assert "`taps` is no constant table, because its length is not known" in refusal(unbounded, "constant", **LARGE)
    assert "k_taps[70];" in placed(unbounded, "constant", block=64, args={"taps": "f32[70]", "m": 9})[1]


def test_the_cost_model_takes_a_table_only_where_a_warp_reads_one_address():
    def optimized(index):
        source = cuda(PARAMETERS, POLYNOMIAL % (64, index))
        return warpwise.optimize(source, allow=["constant"], shared_budget=0, **LARGE).kernels[0]

    together, apart = optimized("t"), optimized("(__float_as_int(x[i]) + t) & 63")
    assert named(together.descriptor, MemoryClass.CONSTANT) == ["taps"]
    assert named(apart.descriptor, MemoryClass.CONSTANT) == []
    assert any("read different addresses" in note.text for note in apart.declined)
