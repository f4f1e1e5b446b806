"""The bindings as a descriptor declares them, with slots in the ranges that vyre wants."""

from __future__ import annotations

from itertools import count
from typing import Any

import msgspec

from warpwise.errors import Unsupported
from warpwise.ir import vyre_format as vyre
from warpwise.ir.kernel import BindingSlot, MemoryClass, Origin, is_local
from warpwise.ir.text import describe_type
from warpwise.ir.types import BOOL, U8, Scalar

_VISIBILITY_NAMES = {visibility: name for name, visibility in vyre.VISIBILITIES.items()}


def own_spelling(binding: BindingSlot) -> vyre.Spelling:
    """The spelling that it was read with, unless a rewrite has changed its type since."""
    spelling = binding.vyre_type and msgspec.json.decode(binding.vyre_type)
    return spelling if spelling and vyre.element_type(spelling) == binding.element_type else None


class Bindings:
    def __init__(self, bindings: tuple[BindingSlot, ...]) -> None:
        self.by_slot = {binding.slot: binding for binding in bindings}
        self.numbers = {b.slot: b.slot for b in bindings if (b.slot >= vyre.FIRST_SHARED_SLOT) == is_local(b)}
        self.converters: dict[Scalar, int] = {}
        for binding in bindings:
            self.number(binding)

    def number(self, binding: BindingSlot) -> None:
        if binding.slot not in self.numbers:
            taken, first = set(self.numbers.values()), vyre.FIRST_SHARED_SLOT if is_local(binding) else 0
            self.numbers[binding.slot] = next(number for number in count(first) if number not in taken)

    def converter(self, type: Scalar) -> int:
        """The number of a private word of this type. A store keeps the bits, which is vyre's only bitcast."""
        if type not in self.converters:
            slot = max(self.by_slot, default=0) + 1
            name = f"as_{type}_{slot}"
            self.by_slot[slot] = BindingSlot(slot, name, type, 1, MemoryClass.SCRATCH, origin=Origin.KERNEL)
            self.number(self.by_slot[slot])
            self.converters[type] = self.numbers[slot]
        return self.converters[type]

    def held_type(self, slot: int) -> Scalar | None:
        """What vyre's loads give and its stores take, where that is not the IR's element type."""
        binding = self.by_slot[slot]
        if binding.element_type is BOOL:  # ours takes a byte, and vyre's a word
            return U8
        return BOOL if own_spelling(binding) == "Bool" else None

    def load_kind(self, slot: int) -> str:
        memory = _class_name(self.by_slot[slot])
        return {"Shared": "LoadShared", "Constant": "LoadConstant", "Uniform": "LoadConstant"}.get(memory, "LoadGlobal")

    def store_kind(self, slot: int) -> str:
        return "StoreShared" if self.by_slot[slot].memory_class is MemoryClass.SHARED else "StoreGlobal"

    def declared(self) -> list[vyre.Binding]:
        return [self.declaration(binding) for binding in self.by_slot.values()]

    def declaration(self, binding: BindingSlot) -> vyre.Binding:
        type = U8 if binding.element_type is BOOL else binding.element_type
        spelling = own_spelling(binding) or vyre.implied_spelling(type)
        if spelling is None:
            raise Unsupported(f"a vyre descriptor has no type {describe_type(type)}, which `{binding.name}` holds")
        if binding.initial is not None or binding.volatile:
            what = "volatile" if binding.volatile else "initialised"
            raise Unsupported(f"a vyre descriptor has no {what} buffers, and `{binding.name}` is one")
        placed = binding.memory_class in (MemoryClass.CONSTANT, MemoryClass.TEXTURE)
        names: dict[str, Any] = {
            "memory_class": _class_name(binding),
            "visibility": _VISIBILITY_NAMES[binding.visibility],
            "warpwise_placement": binding.memory_class.value if placed else msgspec.UNSET,
        }
        slot = self.numbers[binding.slot]
        return vyre.Binding(
            slot=slot, element_type=spelling, element_count=binding.element_count, name=binding.name, **names
        )


def _class_name(binding: BindingSlot) -> str:
    if is_local(binding):
        return binding.memory_class.title()
    return binding.vyre_class or ("Constant" if binding.memory_class is MemoryClass.CONSTANT else "Global")
