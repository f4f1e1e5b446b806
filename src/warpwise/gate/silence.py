"""`// warpwise: ignore[rule, ...]`, at the end of a line or alone on the line above it."""

from __future__ import annotations

import re
from collections.abc import Sequence

_COMMENT = re.compile(r"(?://|/\*|#)\s*warpwise:\s*ignore(?:\s*\[(?P<rules>[^\]]*)\]|(?![\w-]|\s*\[))")


def is_silenced(source: Sequence[str], line: int, rule: str) -> bool:
    if not 0 < line <= len(source):
        return False
    above = source[line - 2].lstrip() if line > 1 else ""
    comments = (_COMMENT.search(source[line - 1]), _COMMENT.match(above))
    return any(c["rules"] is None or rule in c["rules"].replace(",", " ").split() for c in comments if c)
