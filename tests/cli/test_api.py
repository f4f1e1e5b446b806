"""What the verbs make of options that only Python can give."""

import numpy as np
import pytest
from gate.command import EXAMPLES

import warpwise

SAXPY = EXAMPLES / "saxpy.cu"


@pytest.fixture(scope="module")
def saxpy():
    return warpwise.load(SAXPY)


def test_a_shape_may_be_a_numpy_integer(saxpy):
    assert warpwise.audit(saxpy, block=np.int64(64)).kernels[0].launch.block == (64, 1, 1)


@pytest.mark.parametrize("block", [2.5, (32.7, 2), (None,)])
def test_a_shape_is_never_rounded(saxpy, block):
    with pytest.raises(warpwise.WarpwiseError, match="whole numbers"):
        warpwise.audit(saxpy, block=block)


def test_a_kernel_that_is_not_there_is_no_clean_audit(saxpy):
    with pytest.raises(warpwise.WarpwiseError, match="only `saxpy`"):
        warpwise.audit(saxpy, kernel="daxpy")


def test_may_alias_takes_pairs(saxpy):
    with pytest.raises(warpwise.WarpwiseError, match="pairs"):
        warpwise.check(saxpy, saxpy, may_alias=("x", "y"))


@pytest.mark.parametrize("option", ["defines", "include_dirs"])
def test_a_string_is_not_taken_letter_by_letter(option):
    with pytest.raises(warpwise.WarpwiseError, match="lists"):
        warpwise.load(SAXPY, **{option: "FAST"})
