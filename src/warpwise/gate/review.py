"""An audit's findings as one list, each marked as new, known or silenced, and whether they fail the gate."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from warpwise.gate.rules import FAULT, LEVELS, RULES, WIDENED, Level
from warpwise.gate.silence import is_silenced
from warpwise.ir.ops import Span
from warpwise.verbs.audit import AccessSite, Audit, KernelAudit
from warpwise.verbs.repository import Survey

State = Literal["new", "baseline", "silenced"]
# What --fail-on takes besides the names of rules.
CONDITIONS = (*LEVELS, "skipped", "never")
_ACCESSES = {"load": "load from", "store": "store to", "atomic": "atomic on"}


@dataclass(frozen=True, slots=True, eq=False)
class Diagnostic:
    rule: str
    kernel: KernelAudit
    span: Span
    title: str
    cause: str
    fix: str = ""
    site: AccessSite | None = None
    seconds_saved: float = 0.0
    code: str = ""  # the text of the span without its blanks, which is the same after a move or a reformatting
    state: State = "new"

    @property
    def level(self) -> Level:
        return RULES[self.rule].level

    @property
    def access(self) -> str:
        return f"{self.site.kind} {self.site.buffer}" if self.site else ""


@dataclass(frozen=True, slots=True)
class Review:
    audit: Audit
    sources: Mapping[str, Sequence[str]]  # the lines of each file that was read
    diagnostics: tuple[Diagnostic, ...]  # by kernel, and in program order

    @property
    def new(self) -> list[Diagnostic]:
        return [diagnostic for diagnostic in self.diagnostics if diagnostic.state == "new"]

    def of(self, kernel: KernelAudit) -> list[Diagnostic]:
        return [diagnostic for diagnostic in self.diagnostics if diagnostic.kernel is kernel]

    def failures(self, fail_on: Collection[str]) -> int:
        """A level stands for those above it too."""
        levels = {level for at, lowest in enumerate(LEVELS) if lowest in fail_on for level in LEVELS[at:]}
        found = sum(diagnostic.rule in fail_on or diagnostic.level in levels for diagnostic in self.new)
        return found + len(self.audit.skipped) * ("skipped" in fail_on)


def review(survey: Survey, ignore: Collection[str] = ()) -> Review:
    sources = {name: source_lines(contents) for name, contents in survey.sources.items()}
    diagnostics = (
        _in_source(diagnostic, sources.get(kernel.file, ()))
        for kernel in survey.audit.kernels
        for diagnostic in _diagnostics(kernel)
        if diagnostic.rule not in ignore
    )
    return Review(survey.audit, sources, tuple(diagnostics))


def source_lines(contents: bytes) -> list[str]:
    # Split as bytes, where a form feed ends no line.
    return [raw.decode("utf-8-sig", "replace") for raw in contents.splitlines()]


def _diagnostics(kernel: KernelAudit) -> Iterator[Diagnostic]:
    if kernel.fault:
        yield Diagnostic(FAULT, kernel, Span(kernel.line), RULES[FAULT].title, kernel.fault)
    for remark in kernel.remarks:
        span, (cause, _, fix) = Span(remark.line, remark.column, remark.length), remark.text.partition(": ")
        yield Diagnostic(WIDENED, kernel, span, RULES[WIDENED].title, cause, fix)
    # An inlined function gives one place in the source several sites.
    places: dict[object, Diagnostic] = {}
    for at, site in enumerate(kernel.sites):
        if not (finding := site.finding):
            continue
        span, article = Span(site.line, site.column, site.length), "an" if site.kind == "atomic" else "a"
        title = RULES[finding.rule].title.format(an=article, access=_ACCESSES[site.kind], buffer=site.buffer)
        place = (span, title) if site.line else at
        first = places.get(place) or Diagnostic(
            finding.rule.value, kernel, span, title, finding.cause, finding.fix, site
        )
        places[place] = replace(first, seconds_saved=first.seconds_saved + site.seconds_saved)
    yield from places.values()


def _in_source(diagnostic: Diagnostic, source: Sequence[str]) -> Diagnostic:
    line, column, length = diagnostic.span
    text = source[line - 1][column - 1 : column - 1 + length] if 0 < line <= len(source) and column else ""
    state: State = "silenced" if is_silenced(source, line, diagnostic.rule) else "new"
    return replace(diagnostic, code="".join(text.split()), state=state)
