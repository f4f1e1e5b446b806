"""Everything that a declaration depends on, and whether clang understood all of it.

After an error clang goes on with a guess: an unknown type becomes `int`, and statements and initialisers vanish,
often with no message where they stood. So the tokens are followed as well as the tree.
"""

from __future__ import annotations

import re
from dataclasses import dataclass, field

from warpwise.errors import Unsupported
from warpwise.read.cuda.syntax import FUNCTIONS, RECORDS, VARIABLES, Extent, Kind, Node
from warpwise.read.cuda.types import is_dependent
from warpwise.read.cuda.unit import PRELUDE, Unit, free_words

_NOT_YET = {
    word: what
    for what, words in {
        "half precision": "half half2 __half __half2 __nv_bfloat16 __nv_bfloat162 nv_bfloat16",
        "a cooperative group": "cooperative_groups this_thread_block this_grid thread_block tiled_partition",
        "a texture that is not read with `tex1Dfetch`": "tex1D tex2D tex3D tex2DLayered texCubemap",
        "a surface": "cudaSurfaceObject_t surf1Dread surf1Dwrite surf2Dread surf2Dwrite",
        "`printf`": "printf",
        "inline assembly": "asm __asm __asm__",
    }.items()
    for word in words.split()
}
_UNKNOWN_NAME = re.compile(r"(?:use of undeclared identifier|unknown type name|no template named) '(\w+)'")
# These are never looked for, so their absence is not worth a mention.
_SYSTEM_HEADER = re.compile(
    r"[\w/]+|sys/.*|(std\w+|math|string|time|assert|float|limits|unistd|ctype|errno|memory|omp"
    r"|cuda|cuda_runtime\w*|device_\w+|vector_\w+)\.h"
)
_REFERENCES = (Kind.NAME, Kind.MEMBER, Kind.CALL, Kind.TYPE_REFERENCE)
_PATTERNS = (Kind.FUNCTION_TEMPLATE, Kind.CLASS_TEMPLATE)


@dataclass(slots=True)
class Dependencies:
    """Both in the order of first use."""

    declarations: dict[Node, None] = field(default_factory=dict)
    words: dict[str, None] = field(default_factory=dict)  # macros among them


def trusted_dependencies(unit: Unit, root: Node) -> Dependencies:
    """Refuses if any of them has an error."""
    found = Dependencies()
    _inspect(unit, [(root, 0)], found)
    return found


def _inspect(unit: Unit, pending: list[tuple[Node, int]], found: Dependencies) -> None:
    for declaration, line in pending:
        if declaration not in found.declarations and declaration.location.file not in (PRELUDE, ""):
            found.declarations[declaration] = None
            pending += _Inspection(unit, declaration, line, found).uses()


@dataclass(slots=True)
class _Inspection:
    unit: Unit
    declaration: Node
    line: int  # where the root leads to this declaration; 0 for the root itself
    found: Dependencies

    def uses(self) -> list[tuple[Node, int]]:
        extent, nodes = self._extent(), self._nodes()
        own = {node.name for node in nodes if node.kind in (*VARIABLES, Kind.FIELD) and node is not self.declaration}
        tokens = self.unit.code(extent)
        first_seen = {token.text: token.start for token in reversed(tokens)}
        named: list[tuple[Node, Extent]] = []
        for written in dict.fromkeys(free_words(tokens)):
            where = Extent(extent.file, first_seen[written], first_seen[written])
            for word in self.unit.through_macros([written]):
                if word not in own or self.unit.macros(word):
                    self.found.words[word] = None
                    named += [(node, where) for node in self._named(word, where)]
        if error := self.unit.error_in(extent):
            if not _UNKNOWN_NAME.fullmatch(error[1]):  # it may only follow from an error in something that it names
                _inspect(self.unit, [(node, self._line(where)) for node, where in named], self.found)
            raise self._refusal(error[1], error[0])
        if cause := self.unit.guessed_condition(self.declaration, self.found.words):
            raise self._refusal(f"in an `#if` that it depends on, {cause}", extent)
        used = []
        for node in nodes:
            if node.is_invalid or (node.is_expression and is_dependent(node.type) and not self._is_pattern()):
                raise self._refusal(self._cause(named), node.extent)
            if node.kind in _REFERENCES and (target := node.referenced) and not extent.holds(target.location):
                used.append((target.definition or target, node.extent))
        return [(node, self._line(where)) for node, where in (*used, *named)]

    def _named(self, word: str, where: Extent) -> list[Node]:
        declared = self.unit.named.get(word, [])
        if word in _NOT_YET and not declared and not self.unit.macros(word):
            raise Unsupported(f"{_NOT_YET[word]} is not supported yet", self._line(where))
        # A sound function matters only if the tree calls it: others of its name may be overloads for the host.
        return [
            node
            for node in declared
            if node.kind is not Kind.NAMESPACE and (node.kind not in FUNCTIONS or node.is_invalid)
        ]

    def _nodes(self) -> list[Node]:
        """The methods of a struct count once they are called."""
        if self.declaration.kind not in RECORDS:
            return list(self.declaration.walk())
        members = (child for child in self.declaration.children if child.kind not in FUNCTIONS)
        return [self.declaration, *(node for child in members for node in child.walk())]

    def _extent(self) -> Extent:
        """A broken initialiser is cut out of its declaration's extent, and an enumerator depends on those before."""
        declaration = self.declaration
        if declaration.kind is Kind.ENUMERATOR:
            return declaration.scopes[-1].extent
        extent = declaration.extent
        if declaration.kind in (*FUNCTIONS, Kind.PARAMETER):
            return extent
        text = self.unit.text(extent.file)
        following = range(text.code_index(extent.end), len(text.code))
        return extent._replace(
            end=next((text.code[at].end for at in following if text.code[at].text == ";"), extent.end)
        )

    def _is_pattern(self) -> bool:
        return any(node.kind in _PATTERNS for node in (self.declaration, *self.declaration.scopes))

    def _cause(self, named: list[tuple[Node, Extent]]) -> str:
        errors = ((node, self.unit.error_in(node.extent)) for node, _ in named if node is not self.declaration)
        return next(
            (f"in `{node.name}`, {error[1]}" for node, error in errors if error), "it uses a broken declaration"
        )

    def _line(self, where: Extent) -> int:
        return self.line or (self.unit.main.line(where.start) if where.file == self.unit.file else 0)

    def _refusal(self, message: str, where: Extent) -> Unsupported:
        subject = f"`{self.declaration.name}`, which it uses," if self.line else "it"
        return Unsupported(explained(self.unit, subject, message), self._line(where))


def explained(unit: Unit, subject: str, message: str) -> str:
    """clang's message as a reason. An unknown name may well compile: it can be in a header that was not read."""
    missing = (text.split("'")[1] for _, text in unit.tree.errors if text.endswith("file not found"))
    own = [header for header in dict.fromkeys(missing) if not _SYSTEM_HEADER.fullmatch(header)]
    hint = f" (not found: {', '.join(own)}; -I says where to look)" if own else ""
    hint += "".join(f" ({text})" for _, text in unit.tree.errors if text.endswith("encoding is not supported"))
    if unknown := _UNKNOWN_NAME.fullmatch(message):
        return f"{subject} needs `{unknown[1]}`, which is neither in the files that were read nor built in{hint}"
    return f"{subject} does not compile: {message}{hint}"
