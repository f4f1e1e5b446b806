"""What `jit` gives. It keeps a `Call` for each launch and set of shapes, and calls share their programs."""

from __future__ import annotations

import operator
from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import lru_cache, partial, update_wrapper
from math import prod
from typing import TYPE_CHECKING, Any

import numpy as np

from warpwise.errors import Unsupported, WarpwiseError
from warpwise.hardware.gpus import MAX_BLOCK, MAX_GRID, MAX_THREADS_PER_BLOCK
from warpwise.ir.types import I64
from warpwise.jit.arrays import DeviceArray, Value, adopt, stream_handle
from warpwise.jit.call import Call, Configuration
from warpwise.jit.programs import Builder
from warpwise.jit.sources import Outlines, PythonFunction, Source
from warpwise.jit.split import SplitArray
from warpwise.jit.typed import Typed
from warpwise.verbs.arguments import Shape, as_shape

if TYPE_CHECKING:
    from warpwise.jit.audit import ShownAudit

_MOST_KEPT = 1024
_NUMBERS = (int, float, np.generic)
_LARGEST_I64 = I64.limits[1]


class JitKernel:
    def __init__(self, source: Source, builder: Builder) -> None:
        self._source, self._builder = source, builder
        self._typed: dict[Hashable, Typed] = {}
        self._calls: dict[Hashable, Call] = {}
        if isinstance(source, PythonFunction):
            update_wrapper(self, source.function, updated=())
            # As a dispatcher of Numba's has them, so that other kernels can call it and `load` can read it.
            self.py_func, self.nopython_signatures = source.function, source.signatures
            self._can_compile = not source.signatures

    def __repr__(self) -> str:
        return f"<warpwise.jit kernel {self._source.name}({', '.join(self._source.parameters)})>"

    def __getitem__(self, configuration: tuple[Any, ...]) -> Callable[..., None]:
        """`kernel[grid, block](...)`, or `kernel[grid, block, stream, shared_bytes](...)`."""
        if not isinstance(configuration, tuple) or not 2 <= len(configuration) <= 4:
            raise WarpwiseError(f"launch it as `{self._source.name}[grid, block]`, or add a stream and shared bytes")
        return partial(self._launch, _configured(*configuration))

    def __call__(self, *launch: Any, shared_mem: int = 0, stream: Any = None) -> None:
        """`kernel(grid, block, arguments)`, as CuPy's `RawKernel` is called."""
        if len(launch) != 3 or not isinstance(launch[2], tuple | list):
            raise WarpwiseError(f"launch it as `{self._source.name}[grid, block](...)`")
        self._launch(_configured(launch[0], launch[1], stream, shared_mem), *launch[2])

    def audit(self, grid: Shape, block: Shape, *arguments: Any, shared_mem: int = 0, **options: Any) -> ShownAudit:
        """Of the kernel as it is written. Nothing runs. `options` are `exact` and `gpu`, as for `warpwise.audit`."""
        from warpwise.jit.audit import audited

        call, values = self._prepared(_configured(grid, block, None, shared_mem), arguments)
        return audited(self._source, call.request(dict(zip(self._source.parameters, values, strict=True))), **options)

    def explain(self, grid: Shape, block: Shape, *arguments: Any, shared_mem: int = 0) -> str:
        """Where this call would run, and what was done to the kernel. It compiles, and leaves the arrays alone."""
        call, values = self._prepared(_configured(grid, block, None, shared_mem), arguments)
        return call.program(values).explanation

    def _launch(self, configuration: Configuration, *arguments: Any) -> None:
        values = self._adopted(arguments, configuration.stream)
        self._call(configuration, values).launch(values)

    def _prepared(self, configuration: Configuration, arguments: Sequence[Any]) -> tuple[Call, list[Value]]:
        values = self._adopted(arguments, configuration.stream)
        return self._call(configuration, values), values

    def _adopted(self, arguments: Sequence[Any], stream: int | None) -> list[Value]:
        source = self._source
        if len(arguments) != len(source.parameters):
            raise WarpwiseError(f"`{source.name}` takes ({', '.join(source.parameters)}); got {len(arguments)} values")
        if source.watches and not all(map(operator.call, tuple(source.watches.values()))):
            for kept in (source.watches, self._typed, self._calls):
                kept.clear()
        values: list[Value] = []
        try:
            for argument in arguments:
                values.append(adopt(argument, stream))
        except Unsupported as refusal:
            raise WarpwiseError(f"`{source.name}` cannot take `{source.parameters[len(values)]}`: {refusal}") from None
        return values

    def _call(self, configuration: Configuration, values: Sequence[Value]) -> Call:
        key = (configuration, *map(_geometry, values))
        if (call := self._calls.get(key)) is None:
            if len(self._calls) >= _MOST_KEPT:
                self._calls.clear()
            call = self._calls[key] = Call(self._source, self._typed_for, self._builder, configuration, values)
        return call

    def _typed_for(self, outlines: Outlines, splits: Mapping[str, SplitArray]) -> Typed:
        columns = ((name, field, column.dtype) for name, split in splits.items() for field, column in split.items())
        if (typed := self._typed.get(key := (self._source.types(outlines), *columns))) is None:
            typed = self._typed[key] = Typed(self._source.read(outlines), splits)
        return typed


def _geometry(value: Any) -> object:
    if isinstance(value, np.ndarray):
        return value.dtype, value.shape, value.strides, value.flags.writeable
    if isinstance(value, DeviceArray):
        return value[1:]
    if isinstance(value, _NUMBERS):
        return np.uint64 if type(value) is int and value > _LARGEST_I64 else type(value)
    return value.dtype, value.shape, *value, *map(_geometry, value.values())


def _configured(grid: Any, block: Any, stream: Any = None, dynamic_shared: Any = 0) -> Configuration:
    try:
        return _checked(grid, block, stream_handle(stream), dynamic_shared)
    except TypeError:  # a list, say, cannot be a key
        return _checked.__wrapped__(grid, block, stream_handle(stream), dynamic_shared)


@lru_cache(maxsize=_MOST_KEPT, typed=True)
def _checked(grid: Any, block: Any, stream: int | None, dynamic_shared: Any) -> Configuration:
    if prod(threads := as_shape("block", block, MAX_BLOCK)) > MAX_THREADS_PER_BLOCK:
        raise WarpwiseError(f"a block can have at most {MAX_THREADS_PER_BLOCK} threads; got {prod(threads)}")
    if not isinstance(dynamic_shared, int | np.integer) or dynamic_shared < 0:
        raise WarpwiseError(f"the shared bytes must be a whole number, and not negative; got {dynamic_shared!r}")
    return Configuration(as_shape("grid", grid, MAX_GRID), threads, stream, int(dynamic_shared))
