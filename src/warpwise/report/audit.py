"""An audit for the terminal, in the manner of a compiler's diagnostics: the worst line first."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

from rich.text import Text

from warpwise.analysis.findings import Finding, Rule
from warpwise.analysis.patterns import AccessPattern
from warpwise.report import style
from warpwise.report.style import line
from warpwise.verbs.audit import AccessSite, Audit, KernelAudit

_UNITS = {"global": "sector", "texture": "sector", "shared": "wavefront", "constant": "address"}
_TITLES = {
    Rule.UNCOALESCED: "uncoalesced {kind} {preposition} `{buffer}`",
    Rule.BANK_CONFLICT: "bank conflicts in a {kind} {preposition} `{buffer}`",
    Rule.SERIALIZED_CONSTANT: "serialized {kind} {preposition} `{buffer}`",
    Rule.ACCUMULATES_IN_MEMORY: "`{buffer}` is updated in memory in every iteration",
    Rule.READ_AGAIN: "`{buffer}` is read again and again",
}
_WIDEST_EXCERPT = 110


def audit_text(audit: Audit, sources: Mapping[str, bytes]) -> Text:
    """`sources` has the contents of each file, by name."""
    lines: list[Text] = []
    for kernel in audit.kernels:
        source = [raw.decode("utf-8-sig", "replace") for raw in sources.get(kernel.file, b"").splitlines()]
        lines += _kernel(kernel, source)
    findings = [site.finding for kernel in audit.kernels for site in kernel.sites if site.finding]
    warnings = sum(finding.rule is not Rule.READ_AGAIN for finding in findings)
    totals = [
        style.counted(len(audit.kernels), "kernel"),
        style.counted(warnings, "warning"),
        style.counted(len(findings) - warnings, "note"),
    ]
    advice = ". `warpwise optimize` makes the fixes that are safe and pay." if findings else ""
    return Text("\n").join([*lines, *style.skipped_lines(audit.skipped), line((", ".join(totals), "bold"), advice)])


def _kernel(kernel: KernelAudit, source: Sequence[str]) -> Iterator[Text]:
    yield line(("kernel ", "bold"), (kernel.name, style.GOOD), f" at {kernel.file}:{kernel.line}")
    yield from style.launch_lines(kernel.launch)
    yield line("  predicted: ", style.predicted(kernel.predicted))
    yield line()
    if kernel.fault:
        yield from (line(("error", style.ERROR), (f": {kernel.fault}", "bold")), line())
    found = [(site, site.finding) for site in kernel.sites if site.finding]
    for site, finding in sorted(found, key=lambda pair: -pair[1].avoidable_transactions):
        yield from _diagnostic(kernel, site, finding, source)
    yield from _table(kernel.sites)


def _diagnostic(kernel: KernelAudit, site: AccessSite, finding: Finding, source: Sequence[str]) -> Iterator[Text]:
    level, colour = ("note", style.NOTE) if finding.rule is Rule.READ_AGAIN else ("warning", style.WARNING)
    title = _TITLES[finding.rule].format(
        kind=site.kind, buffer=site.buffer, preposition="from" if site.kind == "load" else "to"
    )
    margin = " " * len(str(site.line))
    yield line((f"{level}[{finding.rule}]", colour), (f": {title}", "bold"))
    yield line((f"{margin}--> ", style.GUTTER), f"{kernel.file}:{site.line}:{site.column}")
    if 0 < site.line <= len(source):
        cut = max(site.column - 20, 0) if site.column + site.length > _WIDEST_EXCERPT else 0
        excerpt, before = source[site.line - 1][cut : cut + _WIDEST_EXCERPT], max(site.column - 1 - cut, 0)
        carets = "^" * max(min(site.length, len(excerpt) - before), 1)
        yield line((f"{margin} |", style.GUTTER))
        yield line((f"{site.line} | ", style.GUTTER), excerpt)
        yield line((f"{margin} | ", style.GUTTER), " " * before, (f"{carets} {_cost(site)}", colour))
        yield line((f"{margin} |", style.GUTTER))
    else:
        yield line((f"{margin} = ", style.GUTTER), ("cost", "bold"), f": {_cost(site)}")
    yield line((f"{margin} = ", style.GUTTER), ("cause", "bold"), f": {finding.cause}")
    yield line((f"{margin} = ", style.GUTTER), ("fix", "bold"), f": {finding.fix}")
    yield line()


def _cost(site: AccessSite) -> str:
    taken, ideal = _per_request(site, site.transactions), _per_request(site, site.ideal_transactions)
    unit = _UNITS[site.space]
    units = unit if taken == "1" else f"{unit}es" if unit.endswith("s") else f"{unit}s"
    against = f" where {ideal} would do" if taken != ideal else ""
    return f"{taken} {units} per request{against}, in {site.requests:,} requests"


def _per_request(site: AccessSite, count: int) -> str:
    return f"{count / site.requests:.1f}".removesuffix(".0") if site.requests else "-"


def _pattern(site: AccessSite) -> str:
    return f"stride {site.stride}" if site.pattern is AccessPattern.STRIDED else site.pattern.replace("_", " ")


def _table(sites: Sequence[AccessSite]) -> Iterator[Text]:
    if not sites:
        return
    rows = [("line", "access", "space", "pattern", "per request", "ideal", "requests", "")]
    rows += [
        (
            str(site.line), f"{site.kind} {site.buffer}", site.space, _pattern(site),
            _per_request(site, site.transactions), _per_request(site, site.ideal_transactions),
            f"{site.requests:,}", "exact" if site.exact else "estimated",
        )
        for site in sites
    ]  # fmt: skip
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row, site in zip(rows, (None, *sites), strict=True):
        cells = (f"{cell:{side}{width}}" for cell, side, width in zip(row, "><<<>>><", widths, strict=True))
        wasteful = site and site.finding and site.finding.rule is not Rule.READ_AGAIN
        yield line(("  " + "  ".join(cells).rstrip(), "dim" if site is None else "yellow" if wasteful else ""))
    yield line()
