"""What nvcc takes and clang does not. A file that has one of these errors is parsed again, without its cause."""

from __future__ import annotations

import re
from collections.abc import Callable

from warpwise.read.cuda.syntax import Tree

_BARE_REGISTER = re.compile(rb"(mov\.[ubs]\d+\s+%\d+\s*,\s*)%(?=[a-z])")


def lacks_texture_references(tree: Tree) -> bool:
    return any(text == "no template named 'texture'" for _, text in tree.errors)


def without_bare_registers(tree: Tree, contents_of: Callable[[str], bytes]) -> dict[str, bytes]:
    """The files whose assembly has `%clock` for `%%clock`. It becomes `_clock`, so that no offset moves."""
    files = {where.file for where, text in tree.errors if text.startswith("invalid % escape")}
    return {file: _BARE_REGISTER.sub(rb"\1_", contents_of(file)) for file in files if file}
