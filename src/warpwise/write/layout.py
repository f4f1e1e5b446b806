"""Lines of text: wrapping them, and comments."""

from __future__ import annotations

import re
import textwrap
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Sequence

from warpwise.ir.source import Comment

WIDTH = 120
_TAB = 4
# A line may end after any of these, and rather after an early one.
_BREAKS = (";", ",", "?", ":", "||", "&&", "=", "|", "+", "-", "<", "*")
_RANKS = {symbol: rank for rank, symbol in enumerate(_BREAKS)} | {"-": _BREAKS.index("+")}
_MARKS = re.compile(r"[(\[{]|[)\]}]|[,;](?= )|(?<= )[-+*/%&|^<>=!?:]+(?= )")


def columns(text: str) -> int:
    return len(text.expandtabs(_TAB))


def wrapped(indent: str, text: str, continuation: str) -> list[str]:
    """Breaks code after the loosest operator in the second half of each line."""
    if columns(indent) + len(text) <= WIDTH:
        return [indent + text]
    breaks, depth = [], 0
    for mark in _MARKS.finditer(text):
        if mark[0] in "([{":
            depth += 1
        elif mark[0] in ")]}":
            depth -= 1
        else:
            breaks.append((mark.end(), depth, _RANKS.get(mark[0], len(_BREAKS))))
    lines, start, first, prefix = [], 0, 0, indent
    while len(text) - start > (room := max(WIDTH - columns(prefix), WIDTH // 3)) and first < len(breaks):
        stop = max(bisect_left(breaks, (start + room + 1,)), first + 1)
        chosen = min(range(first, stop), key=lambda at: (breaks[at][0] - start < room // 3, *breaks[at][1:], -at))
        lines.append(prefix + text[start : breaks[chosen][0]])
        start, first, prefix = breaks[chosen][0] + 1, chosen + 1, indent + continuation
    return [*lines, prefix + text[start:]]


def signature_lines(head: str, parameters: Iterable[str], tail: str) -> list[str]:
    """Parameters that do not fit on the first line stand under the first one."""
    hanging = " " * (columns(head) if columns(head) <= WIDTH // 2 else _TAB)
    *others, last = list(parameters) or [""]
    lines = [head]
    for at, piece in enumerate([*(f"{parameter}," for parameter in others), last + tail]):
        if at and columns(lines[-1]) + 1 + len(piece) > WIDTH:
            lines.append(hanging + piece)
        else:
            lines[-1] += f" {piece}" if at else piece
    return lines


def note_lines(notes: Iterable[object], indent: str = "") -> list[str]:
    """`//` comments that stay comments, whatever the notes hold."""
    lines = []
    for line in (line for note in notes for line in str(note).splitlines()):
        printable = "".join(each if each.isprintable() else " " for each in line)
        for part in textwrap.wrap(printable, max(WIDTH - 4 - columns(indent), 40), break_on_hyphens=False):
            # A backslash, or its trigraph, would join the next line to this one.
            lines.append(f"{indent}// {part}{'.' if part.endswith(('??/', chr(92))) else ''}")
    return lines


class Comments:
    """Hands each of the author's comments to the first statement that comes from its line, or from the next one."""

    def __init__(self, comments: Iterable[Comment], lines: Sequence[int]) -> None:
        known = sorted({line for line in lines if line})
        self._by_line: dict[int | None, list[Comment]] = defaultdict(list)
        for comment in comments:
            at = bisect_left(known, comment.line)
            self._by_line[known[at] if at < len(known) else None].append(comment)

    def waits_at(self, line: int) -> bool:
        return line in self._by_line

    def take(self, line: int | None, indent: str) -> tuple[list[str], str]:
        """The lines to put above the statement, and what to put after its first line. None is the body's end."""
        comments = self._by_line.pop(line, [])
        last = comments[-1] if comments else None
        if last and last.trailing and last.line == line and "\n" not in last.text:
            return [indent + comment.text for comment in comments[:-1]], last.text
        return [indent + comment.text for comment in comments], ""
