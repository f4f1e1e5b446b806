import numpy as np
import pytest
from launcher.launching import DRIFT, source_file

from warpwise.errors import WarpwiseError
from warpwise.verbs.arrays import merge_arrays, split_array
from warpwise.verbs.descriptors import plan_binding_splits

FIELDS = [("position", "f4", 2), ("mass", "f8"), ("kind", "i4"), ("age", "i2"), ("spare", "f4", 8)]
BODY = np.dtype(FIELDS, align=True)


def split_of(text):
    (split,) = plan_binding_splits(source_file(text).kernels[0].descriptor).splits
    return split


def bodies():
    array = np.zeros(5, BODY)
    for at, name in enumerate(BODY.names):
        array[name] = np.arange(array[name].size).reshape(array[name].shape) + 100 * at
    return array


@pytest.fixture(scope="module")
def vectors():
    return split_of("__global__ void k(float4* v) { v[threadIdx.x].x += v[threadIdx.x].w; }")


@pytest.mark.parametrize("shape", [(24,), (6, 4), (2, 3, 4)])
def test_vectors(vectors, shape):
    array = np.arange(24, dtype=np.float32).reshape(shape)
    parts = split_array(array, vectors)
    assert list(parts) == ["v_x", "v_y", "v_z", "v_w"]
    assert parts["v_y"].tolist() == [1, 5, 9, 13, 17, 21] and parts["v_y"].flags.c_contiguous
    assert merge_arrays(parts, vectors).tolist() == array.reshape(6, 4).tolist()


def test_shaped_tensors():
    split = split_of("__global__ void k(int (*m)[2][3]) { m[threadIdx.x][0][0] += m[threadIdx.x][1][2]; }")
    array = np.arange(24, dtype=np.int32).reshape(4, 2, 3)
    parts = split_array(array, split)
    assert parts["m_1_2"].tolist() == array[:, 1, 2].tolist()
    assert merge_arrays(parts, split, dtype=(np.int32, (2, 3))).tolist() == array.tolist()


def test_records_of_mixed_fields():
    array, split = bodies(), split_of(DRIFT)
    parts = split_array(array, split)
    assert parts["bodies_position_1"].tolist() == array["position"][:, 1].tolist()
    assert parts["bodies_age"].dtype == np.int16
    assert merge_arrays(parts, split, dtype=BODY).tobytes() == array.tobytes()
    assert merge_arrays(parts, split).tobytes() == array.tobytes()


def test_a_merge_into_an_array_keeps_the_other_fields():
    array, wanted = bodies(), bodies()
    wanted["mass"] = 7
    merge_arrays({"bodies_mass": np.full(5, 7.0)}, split_of(DRIFT), out=array)
    assert array.tobytes() == wanted.tobytes()


@pytest.mark.parametrize("array", [np.zeros(7, np.float32), np.zeros((4, 3), np.float32), np.zeros(8), bodies()])
def test_an_array_of_other_elements_is_refused(vectors, array):
    with pytest.raises(WarpwiseError, match="element"):
        split_array(array, vectors)


def test_components_must_be_complete_and_equally_long(vectors):
    parts = split_array(np.zeros(8, np.float32), vectors)
    with pytest.raises(WarpwiseError, match="no array `v_y`"):
        merge_arrays({"v_x": parts["v_x"]}, vectors)
    with pytest.raises(WarpwiseError, match="`v_w` must have 2 elements"):
        merge_arrays(parts | {"v_w": np.zeros(1, np.float32)}, vectors)
