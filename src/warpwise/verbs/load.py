"""`load`: a file in, its kernels out. The reader follows the file's ending."""

from __future__ import annotations

from collections.abc import Sequence
from os import PathLike
from pathlib import Path

from warpwise.errors import WarpwiseError
from warpwise.ir.kernel import KernelDescriptor
from warpwise.read.source import SourceFile, SourceKernel

Source = str | PathLike[str] | SourceFile | KernelDescriptor
LANGUAGES = {".cu": "cuda", ".cuh": "cuda", ".json": "vyre", ".ir": "ir"}


def load(
    path: str | PathLike[str], *, include_dirs: Sequence[str | PathLike[str]] = (), defines: Sequence[str] = ()
) -> SourceFile:
    """Reads a file without running it. `defines` are `NAME` or `NAME=VALUE`, as after a compiler's `-D`."""
    file = Path(path)
    try:
        contents = file.read_bytes()
    except OSError as error:
        raise WarpwiseError(f"cannot read {file}: {error.strerror}") from None
    return read(file, contents, [Path(folder) for folder in include_dirs], defines)


def read(path: Path, contents: bytes, include_dirs: Sequence[Path] = (), defines: Sequence[str] = ()) -> SourceFile:
    # Each reader is imported when it is needed: libclang alone is 60 MB.
    match LANGUAGES.get(path.suffix.lower()):
        case "cuda":
            from warpwise.read.cuda import read_cuda

            return read_cuda(path, contents, include_dirs, defines)
        case "vyre":
            from warpwise.read.vyre import read_vyre

            return read_vyre(path, contents)
        case "ir":
            from warpwise.ir.parse import from_text

            return SourceFile(path, contents, (SourceKernel(from_text(contents.decode("utf-8-sig", "replace"))),))
    raise WarpwiseError(f"cannot tell the language of {path}: its name must end in {', '.join(LANGUAGES)}")


def as_file(source: Source) -> SourceFile:
    if isinstance(source, KernelDescriptor):
        return SourceFile(Path(f"{source.name}.ir"), b"", (SourceKernel(source),))
    return source if isinstance(source, SourceFile) else load(source)


def choose_kernels(file: SourceFile, name: str | None) -> list[SourceKernel]:
    """All of them, or the one of that name. It is an error if there is none."""
    if chosen := [kernel for kernel in file.kernels if name in (None, kernel.descriptor.name)]:
        return chosen
    if skipped := [entry for entry in file.skipped if name in (None, entry.name)]:
        raise WarpwiseError("\n".join(f"{s.file}:{s.line}: cannot read `{s.name}`: {s.reason}" for s in skipped))
    if file.kernels:
        raise WarpwiseError(f"{file.path} has no kernel `{name}`, only {_names(file.kernels)}")
    raise WarpwiseError(f"{file.path} has no kernel")


def only_kernel(file: SourceFile, name: str | None) -> SourceKernel:
    chosen = choose_kernels(file, name)
    if len(chosen) > 1:
        raise WarpwiseError(f"{file.path} has several kernels: choose one of {_names(chosen)} with --kernel")
    return chosen[0]


def _names(kernels: Sequence[SourceKernel]) -> str:
    return ", ".join(f"`{kernel.descriptor.name}`" for kernel in kernels)
