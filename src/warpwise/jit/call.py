"""What is the same for all calls whose arguments differ only in their addresses and their numbers."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from itertools import combinations
from typing import TYPE_CHECKING, Any, NamedTuple, cast

import numpy as np

from warpwise.errors import WarpwiseError
from warpwise.ir.kernel import Dim3, Origin
from warpwise.jit.arrays import DEFAULT_STREAM, DeviceArray, Value
from warpwise.jit.overlap import Groups, joined_arguments, overlapping
from warpwise.jit.programs import Builder, Program, Request
from warpwise.jit.sources import Outlines, Source
from warpwise.jit.split import SplitArray
from warpwise.jit.typed import Typed
from warpwise.read.python import launch_scalars, type_of
from warpwise.runners.compiled import Compiled, Shortcut
from warpwise.runners.devices import open_device
from warpwise.runners.module import DevicePointer
from warpwise.verbs.arguments import Declared

if TYPE_CHECKING:
    from warpwise.runners.cuda import CudaDevice

Typist = Callable[[Outlines, Mapping[str, SplitArray]], Typed]


class Configuration(NamedTuple):
    grid: Dim3
    block: Dim3
    stream: int | None
    dynamic_shared: int


class Call:
    def __init__(
        self,
        source: Source,
        typist: Typist,
        builder: Builder,
        configuration: Configuration,
        values: Sequence[Value],
        groups: Groups = (),
    ) -> None:
        self._parameters, self._builder, self._configuration = source.parameters, builder, configuration
        self._groups, self._with_groups = groups, partial(Call, source, typist, builder, configuration)
        named = dict(zip(source.parameters, values, strict=True))
        splits = {name: value for name, value in named.items() if isinstance(value, SplitArray)}
        # Arrays with gaps travel as dense copies, unless they overlap.
        gapped = [name for name, value in named.items() if isinstance(value, np.ndarray) and not value.flags.forc]
        if gapped and not source.knows_strides:
            raise WarpwiseError(f"`{gapped[0]}` is not contiguous")
        self._copied = [name for name in gapped if not any(name in group for group in groups)]
        dense: Any = {name: named[name] for name in (*self._copied, *splits)}
        outlines = named | {name: Declared(value.dtype, value.shape) for name, value in dense.items()}
        for name, split in splits.items():
            _require_even(name, split)
        self._typed = typed = typist(outlines, splits)
        arrays = {name: each for name, each in outlines.items() if not isinstance(each, int | float | np.generic)}
        self._sizes: dict[str, Any] = launch_scalars(arrays) if source.knows_strides else {}

        flat = self._flattened(values)
        on_device = {name: value for name, value in flat.items() if isinstance(value, DeviceArray)}
        on_host = [name for name, value in flat.items() if isinstance(value, np.ndarray)]
        _require_writable(flat, typed.written)
        self._reaches = {name: array.reach for name, array in on_device.items()}
        self._pairs = [pair for pair in combinations(on_host, 2) if not typed.written.isdisjoint(pair)]
        self._is_all_on_device = bool(on_device) and not on_host
        self._gpu = _only_gpu(on_device)
        streams = list(dict.fromkeys(array.stream for array in on_device.values() if array.stream))
        self._stream = configuration.stream or next(iter(streams), DEFAULT_STREAM)
        self._other_streams = [stream for stream in streams if stream != self._stream]
        self._program: Program | None = None
        self._shortcut: Shortcut | None = None
        self._joined: dict[Groups, Call] = {}

    def launch(self, values: Sequence[Value]) -> None:
        (grid, block, named_stream, _), stream = self._configuration, self._stream
        if self._other_streams:
            self._order((other, stream) for other in self._other_streams)
        if self._program is None and self._is_all_on_device:
            self.program(values)
        if not (self._shortcut and self._shortcut(self._addresses(values), stream)):
            call, given = self._serving(values)
            arguments = call._completed(given)
            (call._program or call._built(arguments)).runner.launch(grid, block, arguments, stream)
            for name in call._copied:
                if name in call._typed.written:
                    given[name][...] = arguments[name]
        if self._other_streams and not named_stream:  # whoever names a stream also waits for it
            self._order((stream, other) for other in self._other_streams)

    def program(self, values: Sequence[Value]) -> Program:
        call, given = self._serving(values)
        return call._program or call._built(call._completed(given))

    def request(self, arguments: Mapping[str, Any]) -> Request:
        grid, block, _, shared = self._configuration
        return Request(
            self._typed, self._groups, grid, block, shared, self._gpu, self._stream, self._sizes | {**arguments}
        )

    def _serving(self, values: Sequence[Value]) -> tuple[Call, dict[str, Any]]:
        flat = self._flattened(values)
        if not (groups := overlapping(flat, self._pairs)):
            return self, flat
        if groups not in self._joined:
            self._joined[groups] = self._with_groups(values, groups)
        return self._joined[groups], flat

    def _flattened(self, values: Sequence[Value]) -> dict[str, Any]:
        flat: dict[str, Any] = dict(zip(self._parameters, values, strict=True))
        for name, parts in self._typed.parts.items():
            split = flat.pop(name)
            flat |= {part: split[field] for field, part in parts.items()}
        return flat

    def _addresses(self, values: Sequence[Value]) -> dict[str, Any]:
        given = self._flattened(values)
        for name in self._reaches:
            given[name] = given[name].address
        given.update(self._sizes)
        return given

    def _completed(self, given: dict[str, Any]) -> dict[str, Any]:
        """As a runner takes them."""
        arguments = given | self._sizes
        for name, reach in self._reaches.items():
            arguments[name] = DevicePointer(arguments[name].address, reach)
        for name in self._copied:
            arguments[name] = np.ascontiguousarray(arguments[name])
        for group in self._groups:
            passed = (b for b in self._typed.source.descriptor.bindings if b.origin is Origin.PARAMETER)
            size = next(binding.element_type.size for binding in passed if binding.name == group[0])
            arguments |= joined_arguments(arguments, group, size)
        return arguments

    def _built(self, arguments: Mapping[str, Any]) -> Program:
        self._program = program = self._builder.program(self.request(arguments))
        if self._is_all_on_device and isinstance(program.runner, Compiled):
            self._shortcut = program.runner.shortcut(*self._configuration[:2], self._reaches)
        return program

    def _order(self, pairs: Iterable[tuple[int, int]]) -> None:
        device = cast("CudaDevice", open_device(f"cuda:{self._gpu}"))
        for first, then in pairs:
            device.order(first, then)


def _require_even(name: str, split: SplitArray) -> None:
    for field, column in split.items():
        if getattr(column, "shape", None) != split.shape or type_of(column).layout != "C":
            raise WarpwiseError(f"the field `{field}` of `{name}` must be a contiguous array of shape {split.shape}")


def _require_writable(arguments: Mapping[str, Any], written: Iterable[str]) -> None:
    for name in written:
        array = arguments[name]
        if array.is_read_only if isinstance(array, DeviceArray) else not array.flags.writeable:
            raise WarpwiseError(f"`{name}` is read-only, and the kernel writes it")


def _only_gpu(arrays: Mapping[str, DeviceArray]) -> int | None:
    names = {array.gpu: name for name, array in arrays.items() if array.gpu is not None}
    if len(names) > 1:
        raise WarpwiseError(" and ".join(f"`{name}` is on cuda:{gpu}" for gpu, name in names.items()))
    return next(iter(names), 0 if arrays else None)
