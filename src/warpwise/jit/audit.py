"""An audit that shows itself: as text in a terminal, and as the interactive page in a notebook."""

from __future__ import annotations

from dataclasses import dataclass
from html import escape

from rich.text import Text

from warpwise.gate.review import Review, review
from warpwise.hardware.gpus import DEFAULT_GPU
from warpwise.jit.programs import Request
from warpwise.jit.sources import Source
from warpwise.report.audit import audit_text
from warpwise.verbs.audit import Audit, audit
from warpwise.verbs.repository import Survey

# A frame keeps the page's styles and script apart from the notebook's.
_FRAME = (
    '<iframe sandbox="allow-scripts" style="width:100%;height:48rem;border:0;resize:vertical" srcdoc="{}"></iframe>'
)


@dataclass(frozen=True, repr=False)
class ShownAudit(Audit):
    _review: Review

    def __rich__(self) -> Text:
        return audit_text(self._review)

    def __repr__(self) -> str:
        return self.__rich__().plain

    def _repr_html_(self) -> str:
        from warpwise.report.html import audit_html

        return _FRAME.format(escape(audit_html(self._review).decode()))


def audited(source: Source, request: Request, exact: bool = False, gpu: str = DEFAULT_GPU) -> ShownAudit:
    result = audit(file := request.file(source.file), exact=exact, gpu=gpu, block=request.block)
    sources = {str(file.path): source.text().encode(errors="replace")}
    return ShownAudit(result.kernels, result.skipped, review(Survey(result, sources)))
