"""Decodes a descriptor piece by piece, so that one flaw hides no other and each op knows where it stands."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Annotated, Any, NamedTuple

import msgspec
import numpy as np
from msgspec import Meta, Raw

from warpwise.ir import build
from warpwise.ir.exprs import Const
from warpwise.ir.kernel import Dim3
from warpwise.ir.ops import Span
from warpwise.ir.vyre_format import (
    FIRST_SHARED_SLOT,
    SCALARS,
    Binding,
    Instruction,
    Spelling,
    Variant,
    Word,
    converted,
    element_type,
    variant,
)
from warpwise.read.vyre.kinds import checked_kind, result_count, roles

_DEEPEST_BODY = 100
_Extent = Annotated[int, Meta(ge=1, lt=1 << 32)]
_LITERALS = {"U32": Word, "I32": Annotated[int, Meta(ge=-(1 << 31), lt=1 << 31)], "F32": float, "Bool": bool}
_Fields = dict[str, Raw]


class Flaw(NamedTuple):
    path: str
    message: str


@dataclass(frozen=True, slots=True)
class Step:
    """An op whose shape is right. One that is flawed has the kind `Flawed`, and keeps only its result."""

    kind: Variant
    operands: tuple[tuple[str, int], ...]  # each with its role
    results: range
    path: str
    span: Span
    cooperative: bool = False

    def numbers(self, role: str) -> list[int]:
        return [number for own, number in self.operands if own == role]


@dataclass(frozen=True, slots=True, eq=False)
class Block:
    """`children` and `literals` are None where the list itself is flawed."""

    steps: list[Step] = field(default_factory=list)
    children: list[Block] | None = None
    literals: list[Const] | None = None


@dataclass(frozen=True, slots=True)
class Descriptor:
    """Complete only if decoding found no flaw."""

    id: str
    bindings: list[Binding]
    slots: set[int] | None  # None if a flaw hides which are declared
    workgroup_size: Dim3
    body: Block


def decode(text: bytes) -> tuple[Descriptor, list[Flaw]]:
    decoder = _Decoder(text)
    top = decoder.value(Raw(text), _Fields, "$")
    id = decoder.field(top, "id", str, "$")
    declared = decoder.field(decoder.field(top, "bindings", _Fields, "$"), "slots", list[Raw], "$.bindings")
    bindings, slots = decoder.bindings(declared)
    dispatch = decoder.field(top, "dispatch", _Fields, "$")
    size = decoder.field(dispatch, "workgroup_size", tuple[_Extent, _Extent, _Extent], "$.dispatch")
    body = decoder.block(decoder.field(top, "body", _Fields, "$"), "$.body", 0)
    return Descriptor(id, bindings, slots, size, body), decoder.flaws


def _literal(spelling: Spelling) -> Const:
    name, data = variant(spelling)
    if name not in _LITERALS:
        raise ValueError(f"a literal is U32, I32, F32 or Bool, not {name}")
    if name == "F32" and data is None:
        raise ValueError("null may stand for NaN or either infinity; compute the value instead, as in 1.0 / 0.0")
    return build.const(converted(data, _LITERALS[name], name), SCALARS[name])


class _Positions:
    """msgspec's `Raw` is a view into the text, so its address says where it stands."""

    def __init__(self, text: bytes) -> None:
        self.bytes = np.frombuffer(text, np.uint8)
        self.breaks = np.concatenate([[-1], np.flatnonzero(self.bytes == ord("\n")), [len(text)]])
        self.continuations = np.flatnonzero(self.bytes & 0xC0 == 0x80)  # of UTF-8: bytes that start no character

    def span(self, raw: Raw) -> Span:
        start = np.frombuffer(memoryview(raw), np.uint8).ctypes.data - self.bytes.ctypes.data
        line = int(self.breaks.searchsorted(start))
        offsets = np.array([self.breaks[line - 1], start, min(start + len(raw), self.breaks[line])])
        before, first, last = (offsets - self.continuations.searchsorted(offsets)).tolist()
        return Span(line, first - before, last - first)


class _Decoder:
    """Each method gives None for what is flawed, and says nothing more about the parts of a None."""

    def __init__(self, text: bytes) -> None:
        self.flaws: list[Flaw] = []
        self.positions = _Positions(text)

    def value(self, raw: Raw, type: Any, path: str) -> Any:
        try:
            return msgspec.json.decode(raw, type=type)
        except msgspec.ValidationError as error:
            message, _, inside = str(error).partition(" - at `$")
            self.flaws.append(Flaw(path + inside.removesuffix("`"), message[0].lower() + message[1:]))
            return None

    def field(self, fields: _Fields | None, name: str, type: Any, path: str) -> Any:
        if fields is not None and name not in fields:
            self.flaws.append(Flaw(path, f"`{name}` is missing"))
        return self.value(fields[name], type, f"{path}.{name}") if fields and name in fields else None

    def struct(self, raw: Raw, type: Any, path: str) -> Any:
        """A flawed field is None."""
        try:
            return msgspec.json.decode(raw, type=type)
        except msgspec.ValidationError:
            fields = self.value(raw, _Fields, path)
        wanted = (each for each in msgspec.structs.fields(type) if each.required or each.name in (fields or ()))
        return type(**{each.name: self.field(fields, each.name, each.type, path) for each in wanted})

    def interpreted(self, interpret: Callable[[Spelling], Any], spelling: Spelling, path: str, known: int) -> Any:
        """`known` counts the flaws from before the object that holds `spelling` was decoded."""
        if spelling is None and len(self.flaws) > known:
            return None
        try:
            return interpret(spelling)
        except ValueError as error:
            self.flaws.append(Flaw(path, str(error)))
            return None

    def bindings(self, declared: list[Raw] | None) -> tuple[list[Binding], set[int] | None]:
        bindings, slots = [], set[Any]()
        for at, raw in enumerate(declared or ()):
            path, known = f"$.bindings.slots[{at}]", len(self.flaws)
            bindings.append(binding := self.struct(raw, Binding, path))
            self.interpreted(element_type, binding.element_type, f"{path}.element_type", known)
            if binding.slot is not None and binding.slot in slots:
                self.flaws.append(Flaw(f"{path}.slot", f"slot {binding.slot} is declared twice"))
            if binding.memory_class in ("Global", "Constant", "Uniform") and (binding.slot or 0) >= FIRST_SHARED_SLOT:
                self.flaws.append(Flaw(f"{path}.slot", f"a {binding.memory_class} slot is below {FIRST_SHARED_SLOT}"))
            slots.add(binding.slot)
        return bindings, None if declared is None or None in slots else slots

    def block(self, fields: _Fields | None, path: str, depth: int) -> Block:
        if depth > _DEEPEST_BODY:
            self.flaws.append(Flaw(path, f"bodies are nested more than {_DEEPEST_BODY} deep"))
            return Block()
        ops, children, literals = (
            self.field(fields, key, list[Raw], path) for key in ("ops", "child_bodies", "literals")
        )
        steps = [self.step(raw, at) for raw, at in _numbered(ops, f"{path}.ops")]
        pool = [self.literal(raw, at) for raw, at in _numbered(literals, f"{path}.literals")]
        nested = _numbered(children, f"{path}.child_bodies")
        blocks = [self.block(self.value(raw, _Fields, at), at, depth + 1) for raw, at in nested]
        return Block(steps, None if children is None else blocks, None if literals is None else pool)

    def literal(self, raw: Raw, path: str) -> Any:
        known = len(self.flaws)
        return self.interpreted(_literal, self.value(raw, Any, path), path, known)

    def step(self, raw: Raw, path: str) -> Step:
        known, span = len(self.flaws), self.positions.span(raw)
        op = self.struct(raw, Instruction, path)
        kind = self.interpreted(checked_kind, op.kind, f"{path}.kind", known)
        count = 0 if op.result is None else result_count(kind) if kind else 1
        results = range(op.result or 0, (op.result or 0) + count)
        if kind and op.operands is not None:
            wanted = roles(kind, op.operands)
            if len(op.operands) >= len(wanted):
                operands = tuple(zip(wanted, op.operands, strict=False))
                return Step(kind, operands, results, path, span, bool(op.warpwise_cooperative))
            message = f"{kind.name} takes ({', '.join(wanted)}), but has {len(op.operands)} of them"
            self.flaws.append(Flaw(f"{path}.operands", message))
        return Step(Variant("Flawed", None), (), results, path, span)


def _numbered(items: list[Raw] | None, path: str) -> Iterator[tuple[Raw, str]]:
    return ((raw, f"{path}[{at}]") for at, raw in enumerate(items or ()))
