"""One kernel, for one set of argument types. Types that nobody gave are guessed from how the kernel uses them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

from warpwise.errors import Unsupported
from warpwise.ir.effects import effects
from warpwise.ir.exprs import Expr, Var
from warpwise.ir.kernel import BindingSlot, KernelDescriptor, Origin, Visibility
from warpwise.ir.ops import Let, Region
from warpwise.ir.types import F32, I64, Scalar, Struct
from warpwise.ir.verify import verify
from warpwise.ir.walk import expand, uses, walk
from warpwise.read.prune import prune
from warpwise.read.python import arrays, statements
from warpwise.read.python.arguments import ArgumentType, extent_name, stride_name
from warpwise.read.python.context import Context, Mistyped
from warpwise.read.python.provenance import BetterGuess
from warpwise.read.python.signs import settle_signs
from warpwise.read.python.symbols import Definition
from warpwise.read.python.values import Axis, Value, View
from warpwise.read.source import ArrayParameter, SourceKernel

_GUESSES_PER_PARAMETER = 12


def read_kernel(
    definition: Definition, known: Mapping[str, ArgumentType], records: Sequence[Struct] = ()
) -> SourceKernel:
    guesses = {name: ArgumentType(F32) for name in definition.parameters if name not in known}
    for _ in range(_GUESSES_PER_PARAMETER * len(guesses) + 1):
        try:
            return _Reading(definition, known, guesses, records).kernel()
        except BetterGuess as better:
            guesses |= better.types
        except Mistyped as error:
            guessed = ", ".join(f"{name}: {type}" for name, type in guesses.items())
            raise Unsupported(error.reason + f" (guessing {guessed})" * bool(guesses), error.line) from None
        except RecursionError:
            raise Unsupported("it is nested too deeply", definition.node.lineno) from None
    raise Unsupported("no one set of argument types fits how it uses them", definition.node.lineno)


class _Reading:
    def __init__(
        self,
        definition: Definition,
        known: Mapping[str, ArgumentType],
        guesses: Mapping[str, ArgumentType],
        records: Sequence[Struct],
    ) -> None:
        self._definition, self._guesses = definition, guesses
        self._types = {name: known.get(name) or guesses[name] for name in definition.parameters}
        self._context = Context(definition, guesses, records)
        self._scalars: list[Var] = []
        self._sizes: list[Var] = []

    def kernel(self) -> SourceKernel:
        context, node = self._context, self._definition.node
        with context.located(node):
            context.flow.names = {name: self._parameter(name, type) for name, type in self._types.items()}
        statements.block(context, node.body)
        body, alike = settle_signs(prune(Region(tuple(context.flow.ops))), self._sizes, self._scalars)
        body = _without_unused_lets(body)
        used, written = set(uses(body)), effects(body.ops).writes
        descriptor = KernelDescriptor(
            node.name,
            tuple(_finished(binding, binding.slot in written) for binding in context.bindings),
            tuple(scalar for scalar in self._scalars if scalar in used or scalar not in self._sizes),
            body,
            span=context.span(node),
        )
        verify(descriptor)
        return SourceKernel(
            descriptor,
            unplaceable="warpwise does not write Python",
            remarks=tuple(sorted(context.provenance.remarks.values())),
            arrays=tuple(
                ArrayParameter(name, tuple(extent_name(name, axis) for axis in range(type.ndim)), type.layout == "F")
                for name, type in self._types.items()
                if type.ndim is not None
            ),
            alike=tuple(map(frozenset, alike)),
            assumed_types={name: str(type) for name, type in self._guesses.items()},
        )

    def _parameter(self, name: str, type: ArgumentType) -> Value:
        if type.ndim is None:
            if not isinstance(type.element, Scalar):
                raise Unsupported(f"`{name}` is a record that is passed by value, which is not supported")
            self._scalars.append(Var(type.element, name))
            self._context.provenance.comes_from(self._scalars[-1], name)
            return self._scalars[-1]
        slot = self._context.bind(name, BindingSlot(0, name, type.element)).slot
        extents = [self._size(extent_name(name, axis)) for axis in range(type.ndim)]
        strides = [
            self._size(stride_name(name, axis))
            if type.layout == "strided"
            else arrays.product(extents[axis + 1 :] if type.layout == "C" else extents[:axis])
            for axis in range(type.ndim)
        ]
        return View(slot, type.element, tuple(Axis(arrays.ZERO, extent) for extent in extents), tuple(strides))

    def _size(self, name: str) -> Expr:
        self._sizes.append(Var(I64, name))
        self._scalars.append(self._sizes[-1])
        return self._sizes[-1]


def _finished(binding: BindingSlot, is_written: bool) -> BindingSlot:
    if binding.origin is Origin.PARAMETER and not is_written:
        return replace(binding, visibility=Visibility.READ_ONLY)
    return replace(binding, name=binding.name or f"array_{binding.slot}")


def _without_unused_lets(body: Region) -> Region:
    """Such as those that only gave a shared array its shape, or that name an extent which nothing needs."""
    used = set(uses(body))
    unused = {op for op in walk(body.ops) if isinstance(op, Let) and op.result not in used}
    return _without_unused_lets(expand(body, lambda op: [] if op in unused else [op])) if unused else body
