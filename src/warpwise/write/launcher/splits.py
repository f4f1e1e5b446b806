"""For a buffer that is split: the struct of its arrays, and the helpers that split and merge it."""

from __future__ import annotations

from warpwise.ir.effects import effects
from warpwise.ir.interface import Split
from warpwise.ir.types import LANE_NAMES, Array, Scalar, Struct, Type, Vector, innermost
from warpwise.write.dialect import CUDA
from warpwise.write.launcher.host import Host
from warpwise.write.launcher.kernel import NewKernel
from warpwise.write.layout import note_lines
from warpwise.write.literals import dimensions, type_name
from warpwise.write.names import Names, identifier

_THREADS = 256
_MOST_BLOCKS = 1 << 16


class SplitBuffer:
    def __init__(self, host: Host, kernel: NewKernel, split: Split) -> None:
        self._host, self._symbols, self.split = host, kernel.printer.symbols, split
        stem, new = identifier(split.source.name), kernel.version.kernel
        self.struct, self.variable = host.declare(f"{stem}_arrays"), host.local(f"{stem}_arrays")
        self.splitter, self.merger = host.declare(f"split_{stem}"), host.declare(f"merge_{stem}")
        self.paths = {each.slot: self._path(split.source.element_type, each.offset) for each in split.components}
        self.types = {each.slot: new.binding(each.slot).element_type for each in split.components}
        names = Names(CUDA, host.taken)
        self.fields = {slot: names.fresh(_field_name(path), True) for slot, path in self.paths.items()}
        done = effects(new.body.ops)
        self.touched = [slot for slot in self.fields if done.may_touch([slot])]
        self.written = [slot for slot in self.fields if done.may_write([slot])]

    def _path(self, type: Type, offset: int) -> str:
        if isinstance(type, Struct):
            field = next(each for each in type.fields if each.offset <= offset < each.offset + each.type.size)
            name = self._symbols.fields.get((type, field.name), field.name)
            return f".{name}{self._path(field.type, offset - field.offset)}"
        if isinstance(type, Array | Vector):
            at, rest = divmod(offset, type.element.size)
            return f"[{at}]{self._path(type.element, rest)}" if isinstance(type, Array) else f".{LANE_NAMES[at]}"
        return ""

    def type(self, slot: int) -> str:
        return type_name(self.types[slot], CUDA, self._symbols)

    def pointer(self, qualifier: str, name: str = "") -> str:
        """The declaration of a pointer to whole elements or, without a name, its type."""
        element = self.split.source.element_type
        spelled = qualifier + type_name(element, CUDA, self._symbols)
        return (
            f"{spelled} (*{name}){dimensions(element)}" if isinstance(element, Array) else f"{spelled}* {name}".strip()
        )

    def paragraphs(self) -> list[list[str]]:
        host, name = self._host, self.split.source.name
        needed = ", ".join(f"`{self.fields[slot]}`" for slot in self.touched)
        struct = [
            *note_lines([f"`{name}`, with an array for each field. The kernel uses only {needed}."], host.margin),
            f"{host.margin}struct {self.struct} {{",
            *host.lines(*(f"{self.type(slot)}* {field};" for slot, field in self.fields.items())),
            host.margin + "};",
        ]
        return [struct, *self._helper(self.splitter, splits=True), *self._helper(self.merger, splits=False)]

    def _helper(self, name: str, splits: bool) -> list[list[str]]:
        host, end = self._host, self._host.margin + "}"
        kernel, names = host.declare(f"{name.removeprefix(f'{host.kernel_name}_')}_kernel"), Names(CUDA, host.taken)
        whole, arrays, count, stream, at, blocks = map(
            names.fresh, ("whole", "arrays", "count", "stream", "i", "blocks")
        )
        parameters = [self.pointer("const " * splits, whole), f"{self.struct} {arrays}", f"long long {count}"]
        copies = (self._copy(slot, f"{whole}[{at}]", arrays, at, splits) for slot in self.fields)
        loop = host.lines(
            f"for (long long {at} = blockIdx.x * blockDim.x + threadIdx.x; {at} < {count}; "
            f"{at} += gridDim.x * blockDim.x) {{",
            *(f"\t{copy}" for copy in copies),
            "}",
        )
        launch = host.lines(
            f"unsigned {blocks} = (unsigned)min(({count} + {_THREADS - 1}) / {_THREADS}, {_MOST_BLOCKS}ll);",
            f"if ({count} > 0) {kernel}<<<{blocks}, {_THREADS}, 0, {stream}>>>({whole}, {arrays}, {count});",
            "return cudaPeekAtLastError();",
        )
        note = f"Copies `{count}` elements {'into' if splits else 'back from'} those arrays that are not null."
        head = host.signature(f"{host.linkage}cudaError_t {name}", (*parameters, f"cudaStream_t {stream}"))
        return [
            [*host.signature(f"{host.storage}{CUDA.kernel_prefix} {kernel}", parameters), *loop, end],
            [*note_lines([note], host.margin), *head, *launch, end],
        ]

    def _copy(self, slot: int, element: str, arrays: str, at: str, splits: bool) -> str:
        type, array, part = self.types[slot], f"{arrays}.{self.fields[slot]}", element + self.paths[slot]
        # What the IR knows as an integer may be an enum.
        in_struct = isinstance(innermost(self.split.source.element_type), Struct)
        if in_struct and isinstance(type, Scalar) and type.is_integer:
            part = f"({self.type(slot)}{'' if splits else '&'}){part}"
        return f"if ({array}) {array}[{at}] = {part};" if splits else f"if ({array}) {part} = {array}[{at}];"


def _field_name(path: str) -> str:
    """`position_x` for `.position.x`, and `at_2` for `[2]`."""
    return identifier(path[1:] if path.startswith(".") else f"at{path}")
