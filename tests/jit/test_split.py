"""Records that stay split."""

import numpy as np
import pytest
from jit.kernels import particles, step, whole

import warpwise
from warpwise import SplitArray, WarpwiseError

DRIFT = """
struct Body { float x; int id; float speed; };
__global__ void drift(Body* bodies, const int* chosen) { bodies[chosen[threadIdx.x]].x += bodies[0].speed; }
"""


def test_it_gives_what_whole_records_give(on):
    kernel, records = warpwise.jit(step, on=on), particles(50)
    split = SplitArray(records)
    assert list(split) == ["position_0", "position_1", "speed_0", "speed_1", "steps"]
    for _ in range(3):
        kernel[2, 32](records)
        kernel[2, 32](split)
    assert (split["steps"] == 3).all() and (split.merged() == records).all()


def test_fields_are_used_in_place_and_found_by_name(on):
    x = np.zeros(4, np.float32)
    bodies = SplitArray({"speed": np.full(4, 2, np.float32), "x": x, "id": np.zeros(4, np.int32)})
    warpwise.jit(DRIFT.replace("chosen[threadIdx.x]", "chosen[0]"), on=on)[1, 1](bodies, np.array([3], np.int32))
    assert x.tolist() == [0, 0, 0, 2]


def test_an_audit_sees_the_split():
    def strides(records):
        return {site.pattern.value for site in warpwise.jit(step).audit(2, 32, records).kernels[0].sites}

    assert strides(particles(64)) == {"strided"} and strides(SplitArray(particles(64))) == {"unit_stride"}


def test_what_cannot_stay_split_is_refused():
    chosen, good = np.zeros(1, np.int32), {"x": whole(4), "id": whole(4, dtype="i4"), "speed": whole(4)}
    for text, fields, message in (
        (DRIFT, good | {"id": whole(4)}, r"have \(x: float32, id: int32, speed: float32\)"),
        (DRIFT, good | {"speed": whole(3)}, r"`speed` of `bodies` must be a contiguous array of shape \(4,\)"),
        (DRIFT.replace("bodies[0].speed", "((float*)bodies)[chosen[0]]"), good, "`bodies` cannot stay split"),
    ):
        with pytest.raises(WarpwiseError, match=message):
            warpwise.jit(text, on="sim")[1, 1](SplitArray(fields), chosen)
    with pytest.raises(WarpwiseError, match="structured NumPy array"):
        SplitArray(whole(4))
