"""Records that stay split into their fields from one launch to the next."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from copy import copy
from typing import Any

import numpy as np
from numpy.typing import NDArray

from warpwise.errors import WarpwiseError
from warpwise.ir.arithmetic import DTYPES
from warpwise.ir.types import Scalar
from warpwise.rewrite.placement.soa import fields_of


class SplitArray(Mapping[str, Any]):
    """An array of records, held as one array for each number in a record. A kernel still writes `p[i].x`.

    It copies a structured NumPy array, or takes arrays of any kind, by field, without a copy.
    """

    def __init__(self, records: NDArray[Any] | Mapping[str, Any]) -> None:
        from warpwise.jit.arrays import adopt

        if isinstance(records, np.ndarray) and records.dtype.names:
            self.dtype: np.dtype[Any] = records.dtype
            self._columns = {name: view.copy() for name, view in _fields(records).items()}
        elif isinstance(records, Mapping) and records:
            self._columns = dict(records)
            types = [(name, getattr(adopt(column), "dtype", object)) for name, column in records.items()]
            self.dtype = records.dtype if isinstance(records, SplitArray) else np.dtype(types, align=True)
        else:
            raise WarpwiseError("a SplitArray is made of a structured NumPy array, or of a dict of arrays")
        self.shape: tuple[int, ...] = tuple(getattr(next(iter(self._columns.values())), "shape", ()))

    def __getitem__(self, field: str) -> Any:
        return self._columns[field]

    def __iter__(self) -> Iterator[str]:
        return iter(self._columns)

    def __len__(self) -> int:
        return len(self._columns)

    def __repr__(self) -> str:
        return f"<SplitArray of shape {self.shape}: {', '.join(self)}>"

    def map(self, move: Callable[[Any], Any]) -> SplitArray:
        """With `move` applied to each field's array, as in `map(cupy.asarray)`. It must keep the shape and type."""
        moved = copy(self)
        moved._columns = {name: move(column) for name, column in self._columns.items()}
        return moved

    def merged(self) -> NDArray[Any]:
        """A new structured array. The fields must be on the host."""
        records = np.zeros(self.shape, self.dtype)
        for name, view in _fields(records).items():
            view[...] = self._columns[name]
        return records


def _fields(records: NDArray[Any]) -> dict[str, NDArray[Any]]:
    from warpwise.read.python.arguments import element_of

    fields = fields_of(element_of(records.dtype)).items()
    return {name: records.getfield(DTYPES[type], at) for name, (at, type) in fields if isinstance(type, Scalar)}
