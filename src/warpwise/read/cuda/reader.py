"""Finds the kernels of a file, and reads each that can be read."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from warpwise.errors import Unsupported, WarpwiseError
from warpwise.read.cuda.dependencies import explained
from warpwise.read.cuda.kernels import read_kernel
from warpwise.read.cuda.launches import Launches
from warpwise.read.cuda.syntax import Extent, Kind, Node
from warpwise.read.cuda.text import Lexeme
from warpwise.read.cuda.unit import Unit
from warpwise.read.source import Skipped, SourceFile, SourceKernel


def read_cuda(
    path: Path, contents: bytes, include_dirs: Sequence[Path] = (), defines: Sequence[str] = (), arch: int = 90
) -> SourceFile:
    """Reads `contents` as if they were stored at `path`."""
    if b"\0" in contents:
        raise WarpwiseError(f"{path} holds NUL bytes, so it is UTF-16 or not text. Save it as UTF-8.")
    unit = Unit(path, contents, include_dirs, defines, arch)
    launches = Launches(unit)
    kernels: list[SourceKernel] = []
    skipped: list[Skipped] = []
    definitions = [node for node in unit.declarations if _defines_kernel(unit, node)]
    for node in definitions:
        line = unit.main.line(node.location.start)
        try:
            kernel = read_kernel(unit, node)
        except Unsupported as refusal:
            skipped.append(Skipped(node.name, str(path), refusal.line or line, refusal.reason))
        except RecursionError:
            skipped.append(Skipped(node.name, str(path), line, "it is nested too deeply"))
        else:
            kernels.append(replace(kernel, launches=launches.of(node)))
    skipped += _lost_kernels(unit, definitions, path)
    skipped.sort(key=lambda entry: entry.line)
    return SourceFile(path, contents, tuple(kernels), tuple(skipped), tuple(include_dirs), tuple(defines))


def _defines_kernel(unit: Unit, node: Node) -> bool:
    is_function = node.kind in (Kind.FUNCTION, Kind.FUNCTION_TEMPLATE)
    return is_function and node.location.file == unit.file and node.has(Kind.GLOBAL_ATTRIBUTE) and node.has(Kind.BLOCK)


def _lost_kernels(unit: Unit, found: list[Node], path: Path) -> Iterator[Skipped]:
    """Definitions that the tokens show, but that an error kept out of the tree."""
    code = unit.main.code
    for at in (at for at, token in enumerate(code) if token.text == "__global__"):
        end = next((end for end in range(at, len(code)) if code[end].text in ("{", ";")), None)
        if end is None or code[end].text == ";":
            continue
        header = Extent(unit.file, code[at].start, code[end].start)
        if any(header.holds(node.location) or node.extent.holds(header) for node in found):
            continue
        called = (
            code[word] for word in range(at, end) if code[word + 1].text == "(" and code[word].kind is Lexeme.WORD
        )
        name = next((token.text for token in called if not token.text.startswith("__")), "?")
        line = unit.main.line(header.start)
        yield Skipped(name, str(path), line, _why_lost(unit, line))


def _why_lost(unit: Unit, line: int) -> str:
    errors = [
        (unit.main.line(where.start), text)
        for where, text in unit.tree.errors
        if where.file == unit.file and not text.endswith("file not found")
    ]
    if not errors:
        return "it is not declared at file or namespace scope"
    at, text = min(errors, key=lambda error: abs(error[0] - line))
    return explained(unit, "it" if at == line else f"the code on line {at}, which takes it along,", text)
