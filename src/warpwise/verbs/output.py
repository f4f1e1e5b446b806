"""From rewritten kernels to the text that users get, and from that text back to a kernel for the check."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from warpwise.errors import Unsupported, WarpwiseError
from warpwise.ir.kernel import KernelDescriptor
from warpwise.ir.text import to_text
from warpwise.read.source import SourceFile, SourceKernel
from warpwise.rewrite.outcome import Rewritten
from warpwise.verbs.load import LANGUAGES, read

_ENDINGS = {"cuda": ".cu", "vyre": ".json", "ir": ".ir"}


@dataclass(frozen=True, slots=True)
class Handout:
    """A kernel, what takes its place, and the sentences that stand above that."""

    source: SourceKernel
    rewritten: Rewritten
    notes: tuple[str, ...] = ()

    @property
    def changed(self) -> bool:
        return bool(self.rewritten.changes)


class Output:
    def __init__(self, file: SourceFile, language: str | None) -> None:
        own = LANGUAGES.get(file.path.suffix.lower())
        self._file, self.language = file, language or (own if own in _ENDINGS else "cuda") or "cuda"
        if self.language not in _ENDINGS:
            raise WarpwiseError(f"cannot write `{language}`; there are {', '.join(_ENDINGS)}")
        self.in_place = self.language == own and bool(file.contents)

    @property
    def splices(self) -> bool:
        return self.in_place and self.language == "cuda"

    def write(self, handouts: Sequence[Handout]) -> bytes:
        if self.in_place and not any(handout.changed for handout in handouts):
            return self._file.contents
        if self.splices:
            from warpwise.write.splice import Replacement, splice

            replacements = [
                Replacement(placement, handout.source.descriptor, handout.rewritten.kernel, handout.notes)
                for handout in handouts
                if handout.changed and (placement := handout.source.placement)
            ]
            return splice(self._file.contents, replacements)
        if self.language != "cuda" and len(handouts) > 1:
            raise WarpwiseError(f"a {self.language} file holds one kernel: choose it with --kernel")
        return "\n".join(map(self._standalone, handouts)).encode(errors="surrogateescape")

    def _standalone(self, handout: Handout) -> str:
        if self.language == "ir":
            return to_text(handout.rewritten.kernel)
        if self.language == "vyre":
            from warpwise.write.vyre import write_vyre

            return write_vyre(handout.rewritten.kernel)
        from warpwise.write.cuda import write_kernel

        return write_kernel(handout.rewritten.kernel, handout.notes)

    def read_back(self, handout: Handout) -> KernelDescriptor:
        """What the written text means. Checking that, and not the IR, checks the writer too."""
        written, file, name = self.write([handout]), self._file, handout.source.descriptor.name
        if not self.in_place:
            return handout.rewritten.kernel
        again = read(file.path, written, file.include_dirs, file.defines)
        # Overloads have one name, and keep their order.
        rank = [kernel for kernel in file.kernels if kernel.descriptor.name == name].index(handout.source)
        found = [kernel.descriptor for kernel in again.kernels if kernel.descriptor.name == name]
        if len(again.skipped) > len(file.skipped) or len(found) <= rank:
            reasons = [entry.reason for entry in again.skipped if entry.name == name]
            raise Unsupported(f"it does not read back: {(reasons or ['it is gone'])[0]}")
        return found[rank]
