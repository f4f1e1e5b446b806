"""Splits and merges NumPy arrays as `split_bindings` splits a kernel's buffers."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from math import prod
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from warpwise.errors import WarpwiseError
from warpwise.ir.arithmetic import DTYPES
from warpwise.ir.kernel import BindingSlot
from warpwise.ir.types import Scalar
from warpwise.rewrite.placement.soa import BindingSplit


def split_array(array: NDArray[Any], split: BindingSplit) -> dict[str, NDArray[Any]]:
    """A new flat array for each component, by its binding's name.

    `array` has a structured dtype whose numbers are the components, in order. Or it has the components' one dtype,
    and is flat or has elements as its last axes.
    """
    parts = _parts(np.ascontiguousarray(array), split)
    return {binding.name: part.copy() for binding, part in zip(split.component_bindings, parts, strict=True)}


def merge_arrays(
    arrays: Mapping[str, NDArray[Any]],
    split: BindingSplit,
    *,
    dtype: DTypeLike | None = None,
    out: NDArray[Any] | None = None,
) -> NDArray[Any]:
    """Undoes `split_array`. With `out`, it fills that in, and components that are not given keep their values.

    Otherwise the result has `dtype` or, by default, a row for each element. Components of mixed types give records
    that are laid out as in C, with the bindings' names as fields.
    """
    bindings = split.component_bindings
    given = {binding.name: np.asarray(arrays[binding.name]) for binding in bindings if binding.name in arrays}
    if out is None:
        if missing := [binding.name for binding in bindings if binding.name not in given]:
            raise WarpwiseError(f"there is no array `{missing[0]}`; give all components, or `out`")
        element = _element(bindings) if dtype is None else np.dtype(dtype)
        is_number = element.names is None and element.subdtype is None
        count = given[bindings[0].name].size
        out = np.zeros((count, len(bindings)) if is_number else count, element)
    elif not out.flags.c_contiguous:
        raise WarpwiseError("`out` must be contiguous")
    pairs = [(b, part) for b, part in zip(bindings, _parts(out, split), strict=True) if b.name in given]
    for binding, part in pairs:
        if (given[binding.name].dtype, given[binding.name].size) != (part.dtype, part.size):
            got = f"{given[binding.name].size} of {given[binding.name].dtype}"
            raise WarpwiseError(f"`{binding.name}` must have {part.size} elements of {part.dtype}; got {got}")
    for binding, part in pairs:
        part[:] = given[binding.name].reshape(-1)
    return out


def _dtype(binding: BindingSlot) -> np.dtype[Any]:
    assert isinstance(binding.element_type, Scalar)
    return DTYPES[binding.element_type]


def _element(bindings: tuple[BindingSlot, ...]) -> np.dtype[Any]:
    if len({binding.element_type for binding in bindings}) == 1:
        return _dtype(bindings[0])
    return np.dtype([(binding.name, _dtype(binding)) for binding in bindings], align=True)


def _parts(array: NDArray[Any], split: BindingSplit) -> list[NDArray[Any]]:
    """Views of a contiguous array."""
    wanted = [_dtype(binding) for binding in split.component_bindings]
    if array.dtype.names:
        parts = list(_columns(array.reshape(-1)))
    elif array.size % len(wanted) or (array.ndim > 1 and len(wanted) not in _trailing_sizes(array.shape)):
        raise WarpwiseError(f"an array of shape {array.shape} does not hold elements of {len(wanted)} numbers")
    else:
        parts = list(array.reshape(-1, len(wanted)).T)
    if (found := [part.dtype for part in parts]) != wanted:
        raise WarpwiseError(f"an element must hold {', '.join(map(str, wanted))}; got {', '.join(map(str, found))}")
    return parts


def _trailing_sizes(shape: tuple[int, ...]) -> list[int]:
    return [prod(shape[axis:]) for axis in range(len(shape))]


def _columns(records: NDArray[Any]) -> Iterator[NDArray[Any]]:
    if records.ndim > 1:
        for at in range(records.shape[1]):
            yield from _columns(records[:, at])
    elif fields := records.dtype.fields:
        for name in sorted(records.dtype.names or (), key=lambda name: fields[name][1]):
            yield from _columns(records[name])
    else:
        yield records
