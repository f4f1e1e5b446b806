"""The values that users give for a launch: shapes, numbers, `f32[128,64]` and `@data.npy`."""

from __future__ import annotations

import re
from collections.abc import Sequence
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from warpwise.errors import WarpwiseError
from warpwise.ir.arithmetic import DTYPES
from warpwise.ir.kernel import BindingSlot, Dim3
from warpwise.ir.launch import Buffer
from warpwise.ir.types import BOOL, Scalar, Vector, innermost

Argument = int | float | str | np.generic | NDArray[Any]
Shape = int | str | Sequence[int]
_DECLARED = re.compile(r"(\w+)\[(\d+(?:, *\d+)*)\]")


def as_shape(what: str, given: Shape, limits: Dim3) -> Dim3:
    try:
        sizes = (
            [given]
            if isinstance(given, int)
            else [int(s) for s in (given.split(",") if isinstance(given, str) else given)]
        )
    except ValueError:
        sizes = []
    if not 1 <= len(sizes) <= len(limits) or min(sizes) < 1:
        raise WarpwiseError(f"the {what} must be one to three positive whole numbers, such as 32,8; got {given!r}")
    x, y, z = [*sizes, 1, 1][:3]
    for axis, size, limit in zip("xyz", (x, y, z), limits, strict=True):
        if size > limit:
            raise WarpwiseError(f"the {what} can be at most {limit} along {axis}; got {size}")
    return x, y, z


def as_scalar(name: str, type: Scalar, given: Argument) -> int | float:
    text = {"true": "1", "false": "0"}.get(str(given).lower(), str(given))
    try:
        value = float(text) if type.is_float else int(text, 16 if "x" in text else 10)
    except ValueError:
        raise WarpwiseError(f"`{name}` takes a {'' if type.is_float else 'whole '}number; got {text[:40]!r}") from None
    if not type.is_float and not type.limits[0] <= value <= type.limits[1]:
        raise WarpwiseError(f"`{name}` has type {type}, which cannot hold {value}")
    return value


def as_buffer(binding: BindingSlot, given: Argument) -> Buffer:
    if isinstance(given, str) and given.startswith("@"):
        given = _load_array(given[1:])
    if isinstance(given, np.ndarray):
        buffer, dtype = Buffer(given.nbytes, np.ascontiguousarray(given)), given.dtype
    elif (declared := _DECLARED.fullmatch(str(given))) and declared[1] in {type.value for type in Scalar}:
        dtype = DTYPES[Scalar(declared[1])]
        buffer = Buffer(prod(map(int, declared[2].split(","))) * dtype.itemsize)
    else:
        raise WarpwiseError(
            f"`{binding.name}` is a buffer: give a shape such as f32[128,64], or @file.npy; got {given!r}"
        )
    _require_fitting(binding, dtype, buffer.size)
    return buffer


def _load_array(path: str) -> NDArray[Any]:
    try:
        with open(path, "rb") as file:  # noqa: PTH123
            array: NDArray[Any] = np.lib.format.read_array(file, allow_pickle=False)
    except (OSError, ValueError, EOFError) as error:
        raise WarpwiseError(
            f"cannot read {path} as a .npy array: {getattr(error, 'strerror', None) or error}"
        ) from None
    return array


def _require_fitting(binding: BindingSlot, dtype: np.dtype[Any], size: int) -> None:
    element = innermost(binding.element_type)
    element = element.element if isinstance(element, Vector) else element
    if isinstance(element, Scalar) and element is not BOOL:
        alike = dtype.itemsize == element.size and dtype.kind in ("f" if element.is_float else "iu")
        if not alike or not dtype.isnative:
            raise WarpwiseError(f"`{binding.name}` holds {element}, and was given {dtype}")
    if dtype.hasobject or size % max(binding.element_type.size, 1):
        whole = binding.element_type.size
        raise WarpwiseError(f"`{binding.name}` has elements of {whole} bytes, and was given {size} bytes of {dtype}")
