"""Legal names that hide nothing, and the table of what each thing is called."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from warpwise.ir.exprs import Const, Function, Var
from warpwise.ir.types import Struct
from warpwise.write.dialect import Dialect


def identifier(text: str) -> str:
    """`matrix_width` for `matrix.width`. Names such as `__x` and `_X` belong to the compiler."""
    if re.fullmatch(r"(?!_[_A-Z])[A-Za-z_][A-Za-z0-9_]*", text):
        return text
    name = "_".join(re.findall(r"[A-Za-z0-9]+", text))
    return name if name[:1].isalpha() else f"unnamed_{name}".rstrip("_")


class Names:
    def __init__(self, dialect: Dialect, taken: Iterable[str] = ()) -> None:
        self._dialect = dialect
        self._taken = set(taken)
        self._numbers: dict[str, int] = {}
        self._log: list[tuple[str, str, int]] = []

    def is_free(self, name: str, may_hide_functions: bool = False) -> bool:
        dialect = self._dialect
        known = name in self._taken or name in dialect.keywords or dialect.predefined.fullmatch(name)
        return not known and (may_hide_functions or name not in dialect.library)

    def reserve(self, name: str) -> None:
        self._taken.add(name)

    def fresh(self, hint: str, may_hide_functions: bool = False) -> str:
        stem = identifier(hint)
        if self._dialect.predefined.fullmatch(f"{stem}_2"):
            stem = f"my_{stem}"
        first = number = self._numbers.get(stem, 1)
        while not self.is_free(name := stem if number == 1 else f"{stem.rstrip('_')}_{number}", may_hide_functions):
            number += 1
        self._taken.add(name)
        self._numbers[stem] = number + 1
        self._log.append((name, stem, first))
        return name

    @contextmanager
    def scope(self) -> Iterator[None]:
        """The names that are given inside are free again after it."""
        mark = len(self._log)
        yield
        while len(self._log) > mark:
            name, stem, self._numbers[stem] = self._log.pop()
            self._taken.remove(name)


@dataclass(slots=True)
class Symbols:
    variables: dict[Var, str] = field(default_factory=dict)
    buffers: dict[int, str] = field(default_factory=dict)
    functions: dict[Function, str] = field(default_factory=dict)
    constants: dict[tuple[str | None, Const], str] = field(default_factory=dict)
    structs: dict[Struct, str] = field(default_factory=dict)
    fields: dict[tuple[Struct, str], str] = field(default_factory=dict)  # only those that had to change
    hidden: set[str] = field(default_factory=set)  # library functions whose names a parameter has taken
