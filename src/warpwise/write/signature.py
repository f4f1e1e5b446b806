"""Edits the author's signature, as little as the new kernel needs."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import NamedTuple

from warpwise.errors import Unsupported
from warpwise.ir.kernel import BindingSlot, KernelDescriptor, MemoryClass, Origin, Visibility
from warpwise.ir.source import Placement
from warpwise.write.dialect import CUDA
from warpwise.write.layout import WIDTH, columns
from warpwise.write.printer import KernelPrinter

_BOUND = re.compile(rb"__launch_bounds__\s*\(([^(),]+)[,)]")
_TOKEN = re.compile(rb"//(?:\\\r?\n|[^\n])*|/\*.*?\*/|&&|[\w\x80-\xff$]+|\S", re.DOTALL)


class Edit(NamedTuple):
    start: int
    end: int
    text: bytes


@dataclass(frozen=True, slots=True)
class _Parameter:
    start: int
    end: int
    words: tuple[str, ...]


def _root(name: str) -> str:
    """`matrix` for `matrix.width`."""
    return re.split(r"[.\[]", name)[0]


def _interface(kernel: KernelDescriptor) -> dict[str, object]:
    """For each parameter, what cannot change unless it is declared anew."""
    buffers = (binding for binding in kernel.bindings if binding.origin is Origin.PARAMETER)
    kinds: dict[str, object] = {b.name: (b.element_type, b.memory_class is MemoryClass.TEXTURE) for b in buffers}
    return kinds | {scalar.name or "": scalar.type for scalar in kernel.scalars}


class Signature:
    def __init__(
        self, contents: bytes, placement: Placement, original: KernelDescriptor, new: KernelDescriptor
    ) -> None:
        self._contents, self._placement, self._original, self._new = contents, placement, original, new
        self._parameters, self._close = self._split()
        before, after = _interface(original), _interface(new)
        self._dropped = [name for name, kind in before.items() if after.get(name) != kind]
        self.kept = {name: self._spelling(name) for name in before if name not in self._dropped}

    def _split(self) -> tuple[list[_Parameter], int]:
        """The parameters, and where the `)` after them is."""
        found: list[list[re.Match[bytes]]] = [[]]
        depth, angles, close = 0, 0, self._placement.body[0]
        for token in _TOKEN.finditer(self._contents, self._placement.name, self._placement.body[0]):
            depth -= token[0] in (b")", b"]", b"}")
            if depth == 0 and token[0] == b")":
                close = token.start()
                break
            angles += (token[0] == b"<") - (token[0] == b">") if depth == 1 else 0
            if depth == 1 and angles <= 0 and token[0] == b",":
                found.append([])
            elif depth and not token[0].startswith((b"//", b"/*")):
                found[-1].append(token)
            depth += token[0] in (b"(", b"[", b"{")
        return [
            _Parameter(each[0].start(), each[-1].end(), tuple(token[0].decode(errors="replace") for token in each))
            for each in found
            if each
        ], close

    def _declaration(self, name: str) -> _Parameter | None:
        return next((each for each in self._parameters if _root(name) in each.words[1:]), None)

    def _spelling(self, name: str) -> str:
        declaration = self._declaration(name)
        return f"((unsigned char*){name})" if declaration and "void" in declaration.words else name

    def edits(self, printer: KernelPrinter, newline: bytes, keeps_body: bool) -> list[Edit]:
        edits = self._qualifiers(printer, keeps_body) + self._launch_bounds()
        if printer.name != self._original.name:
            name = self._placement.name
            edits.append(Edit(name, name + len(self._original.name.encode()), printer.name.encode()))
        if self._dropped or printer.parameters:
            edits += self._changed_list(dict(printer.parameters))
        return edits + self._line_breaks(edits, newline)

    def _launch_bounds(self) -> list[Edit]:
        placement, wanted = self._placement, self._new.max_threads
        if not wanted or wanted == self._original.max_threads:
            return []
        if not self._original.max_threads:
            return [Edit(placement.name, placement.name, f"{CUDA.launch_bounds.format(wanted)} ".encode())]
        if written := _BOUND.search(self._contents, placement.start, placement.body[0]):
            return [Edit(*written.span(1), str(wanted).encode())]
        raise Unsupported(f"the launch bounds of `{self._original.name}` are not written where they can be changed")

    def _qualifiers(self, printer: KernelPrinter, keeps_body: bool) -> list[Edit]:
        before = {binding.name: binding for binding in self._original.bindings if binding.origin is Origin.PARAMETER}
        edits = []
        for binding in self._new.bindings:
            if binding.name in self.kept and (where := self._placement.pointers.get(binding.name)):
                start, name = where
                takes_const = not keeps_body or self._is_only_subscripted(binding.name)
                if takes_const and self._gains_const(before[binding.name], binding, printer):
                    edits.append(Edit(start, start, b"const "))
                if binding.restrict and not before[binding.name].restrict:
                    space = (
                        " " if self._contents[name - 2 : name] != b" *" and self._contents[name - 1] == ord("*") else ""
                    )
                    edits.append(Edit(name, name, f"{space}{CUDA.restrict} ".encode()))
        return edits

    def _is_only_subscripted(self, name: str) -> bool:
        """Otherwise the author's body may hand it to a pointer that is not `const`."""
        words = [b"", *_TOKEN.findall(self._contents, *self._placement.body), b""]
        around = (words[at - 1 : at + 2] for at, word in enumerate(words) if word == name.encode())
        return all(before != b"&" and after == b"[" for before, _, after in around)

    def _gains_const(self, old: BindingSlot, new: BindingSlot, printer: KernelPrinter) -> bool:
        return printer.is_const(new) and old.visibility is not Visibility.READ_ONLY and not self._placement.redeclared

    def _changed_list(self, added: dict[str, str]) -> list[Edit]:
        """A parameter that keeps its name keeps its place. New ones go last."""
        if self._placement.redeclared:
            raise Unsupported(
                f"`{self._original.name}` has a prototype or a pointer to it, so its parameters must stay"
            )
        texts: dict[_Parameter, str | None] = {}
        for name in self._dropped:
            if (declaration := self._declaration(name)) is None or _root(name) != name:
                raise Unsupported(f"the parameter `{name}` is not declared on its own, so it cannot change")
            texts[declaration] = added.pop(name, None)
        edits, any_left = [], False
        for at, parameter in enumerate(self._parameters):
            text = texts.get(parameter, "")
            if text is None and any_left:
                edits.append(Edit(self._parameters[at - 1].end, parameter.end, b""))
            elif text is None:
                following = self._parameters[at + 1].start if at + 1 < len(self._parameters) else parameter.end
                edits.append(Edit(parameter.start, following, b""))
            elif parameter.words == ("void",):
                edits.append(Edit(parameter.start, parameter.end, b""))
            else:
                any_left = True
                edits += [Edit(parameter.start, parameter.end, text.encode())] if text else []
        end = self._parameters[-1].end if self._parameters else self._close
        return [*edits, Edit(end, end, ", ".join([""] * any_left + list(added.values())).encode())]

    def _line_breaks(self, edits: list[Edit], newline: bytes) -> list[Edit]:
        """Breaks a signature on one line that the edits made too long."""
        contents, opening = self._contents, self._placement.body[0]
        start = contents.rfind(b"\n", 0, self._placement.name) + 1
        if not edits or not self._parameters or self._dropped or b"\n" in contents[start : self._close]:
            return []

        def column(offset: int, inclusive: bool) -> int:
            grown = sum(len(edit.text) for edit in edits if edit.start < offset + inclusive)
            return columns(contents[start:offset].decode(errors="replace")) + grown

        hanging = column(self._parameters[0].start, inclusive=False)
        hanging = hanging if hanging <= WIDTH // 2 else 4
        tail = 3 if b"\n" not in contents[self._close : opening] else 1
        breaks, shift = [], 0
        for previous, parameter in zip(self._parameters, self._parameters[1:], strict=False):
            end = column(parameter.end, inclusive=True) + (tail if parameter is self._parameters[-1] else 1)
            if end - shift > WIDTH and contents[previous.end : parameter.start] == b", ":
                breaks.append(Edit(parameter.start - 1, parameter.start, newline + b" " * hanging))
                shift = column(parameter.start, inclusive=False) - hanging
        return breaks
