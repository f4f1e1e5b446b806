import pytest
from placement.placing import U32, as_json, cuda, descriptor, named, placed, refusal, slots, summing

import warpwise
from warpwise import MemoryClass, analyze_texture_promotion, texture_promote

GATHER = "if (i < n) out[i] = table[keys[i] & 63] + table[i & 63];"


def gather(type="float", body=GATHER):
    return cuda(f"const unsigned* keys, const {type}* table, float* out, int n", body)


def test_a_load_counts_as_often_as_it_runs():
    b = descriptor()
    looped, once = (b.buffer(name, U32, read_only=True) for name in ("looped", "once"))
    with b.for_(b.const(0, U32), 64) as at:
        looped[at]
    once[b.thread_id()]
    (candidate,) = analyze_texture_promotion(b.build()).candidates
    assert (candidate.binding_slot, candidate.load_count, candidate.estimated_speedup_factor) == (0, 64, 7.5)


def test_a_read_only_buffer_that_is_written_is_no_candidate():
    b = descriptor()
    a, i = b.buffer("a", U32, read_only=True), b.global_id()
    a[i] = a[i] * a[i]
    assert analyze_texture_promotion(kernel := b.build()).candidates == ()
    assert texture_promote(kernel) is kernel


def test_a_descriptor_marks_a_texture():
    a = slots(placed(as_json(summing(0, 1)), "texture")[1])["a"]
    assert (a["memory_class"], a["warpwise_placement"]) == ("Global", "texture")


def test_a_lane_of_a_vector_comes_from_the_whole_texel():
    body = "if (i < n) out[i] = table[keys[i] & 63].y * table[3].w;"
    source = gather("float4", body)
    assert "reads only a part of a texel" in refusal(source, "texture", block=32)
    assert "tex1Dfetch<float4>(table, 3)" in placed(source, "texture", block=32, args={"table": "f32[64,4]"})[1]
    both = gather("float2", "if (i < n) out[i] = table[i].x * table[i].y;")
    assert "tex1Dfetch<float2>(table, i)" in placed(both, "texture", block=32)[1]


@pytest.mark.parametrize(
    ("source", "reason"),
    [
        (gather("double"), "a texel is one, two or four numbers"),
        (gather("float3", "if (i < n) out[i] = table[i].x + table[i].z;"), "a texel is one, two or four numbers"),
        (gather(body="if (i < n) out[i] = table[keys[i]] + table[0];"), "its length is not known"),
        (gather(body="if (i < n) out[i] = table[1] + ((const int*)table)[2];"), "reads it as another type"),
    ],
)
def test_what_cannot_be_fetched_is_refused_with_the_cause(source, reason):
    assert reason in refusal(source, "texture", block=32)


def test_the_cost_model_says_why_it_takes_no_texture():
    (report,) = warpwise.optimize(gather(), allow=["texture"], block=256, args={"n": 1 << 24}).kernels
    assert named(report.descriptor, MemoryClass.TEXTURE) == []
    assert any("the same L1" in note.text for note in report.declined)
