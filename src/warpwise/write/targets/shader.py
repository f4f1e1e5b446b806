"""What the writers of OpenCL C and WGSL share: their calls, their helper functions and their manifest."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence

import msgspec

from warpwise.errors import Unsupported
from warpwise.ir import build
from warpwise.ir.exprs import Apply
from warpwise.ir.interface import Interface
from warpwise.ir.kernel import KernelDescriptor, Origin
from warpwise.ir.operators import Operator
from warpwise.ir.ops import Load
from warpwise.ir.signatures import BIT_COUNTS
from warpwise.ir.types import LANE_NAMES, Scalar, texture_channel
from warpwise.write.dialect import Dialect
from warpwise.write.expressions import Code, ExpressionPrinter
from warpwise.write.mentions import Mentions
from warpwise.write.printer import KernelPrinter
from warpwise.write.targets.describe import describe_binding, describe_plan, describe_scalars
from warpwise.write.targets.manifest import Binding, Manifest
from warpwise.write.targets.shape import shared_bytes


class ShaderExpressions(ExpressionPrinter):
    def _apply(self, node: Apply) -> Code:
        if node.operator is Operator.FAST_DIV:
            return super()._apply(Apply(Operator.DIV, node.operands, node.type))
        return super()._apply(node)

    def _library_call(self, name: str, node: Apply) -> Code:
        """A count of bits has its operand's type here."""
        code = self._call(name, node.operands)
        differs = node.operator in BIT_COUNTS and node.type != node.operands[0].type
        return self._cast(code, node.type) if differs else code

    def _fetch(self, load: Load) -> Code:
        """Both languages fetch four channels, whatever the texel has."""
        binding, address = self.kernel.binding(load.address.slot), load.address
        texel = binding.element_type
        if not (channel := texture_channel(texel)):
            raise Unsupported(f"`{binding.name}` cannot be a texture of {self.dialect.name}", load.span.line)
        if self.kernel.layout(address).type != load.result.type:
            raise Unsupported(f"a texture cannot serve this load from `{binding.name}`", load.span.line)
        lanes = "".join(map(str, address.path or LANE_NAMES[: texel.size // channel.size]))
        return self._texel(load, channel, "" if len(lanes) == len(LANE_NAMES) else f".{lanes}")

    def _texel(self, load: Load, channel: Scalar, swizzle: str) -> Code:
        raise NotImplementedError

    def _index(self, load: Load, type: Scalar) -> str:
        return self.code(build.cast(load.address.index, type)).text


def joined(paragraphs: Iterable[Sequence[str]]) -> str:
    return "\n\n".join("\n".join(paragraph) for paragraph in paragraphs if paragraph) + "\n"


def helpers_for(source: str, dialect: Dialect) -> list[list[str]]:
    needed: list[str] = []
    for name, text in reversed(list(dialect.helpers.items())):
        if re.search(rf"\b{name}\(", " ".join([source, *needed])):
            needed.append(text)
    return [[text] for text in reversed(needed)]


def manifest_of(
    original: KernelDescriptor,
    interface: Interface,
    printer: KernelPrinter,
    status: int,
    places: Mapping[int, int],
    scalar_places: Sequence[int],
    language: str,
    granule: int = 1,
) -> Manifest:
    """Buffers are described as the host knows them, whatever types lowering gave them. `places` is by slot."""
    kernel, bindings = printer.kernel, []
    mentions = Mentions(kernel, kernel.body)
    for slot in (binding.slot for binding in kernel.bindings if binding.origin is Origin.PARAMETER):
        name, place = printer.symbols.buffers[slot], places[slot]
        if slot == status:
            bindings.append(Binding(kernel.binding(slot).name, name, "status", place, 4, 1, written=True))
        else:
            bindings.append(describe_binding(original.binding(slot), name, place, slot in mentions.written))
    scalars = describe_scalars(original, kernel.scalars, scalar_places)
    used = {binding.name for binding in bindings} | {scalar.length_of or "" for scalar in scalars}
    shared = shared_bytes(kernel, mentions.slots, granule)
    manifest = Manifest(1, language, printer.name, kernel.workgroup_size, tuple(bindings), scalars, shared)
    return msgspec.structs.replace(manifest, host=describe_plan(original, interface, used))
