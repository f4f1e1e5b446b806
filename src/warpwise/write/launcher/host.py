"""The launcher's side of things: its parameters, its names, and the values that it works out."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace

from warpwise.errors import Unsupported
from warpwise.ir import build
from warpwise.ir.exprs import Builtin, Call, Coordinate, Expr, Length, Var, transform
from warpwise.ir.kernel import BindingSlot, Origin
from warpwise.ir.source import Parameter
from warpwise.ir.types import U32
from warpwise.write.dialect import CUDA
from warpwise.write.expressions import Code, ExpressionPrinter
from warpwise.write.layout import signature_lines, wrapped
from warpwise.write.literals import type_name
from warpwise.write.names import Names, Symbols
from warpwise.write.printer import KernelPrinter, Surroundings

_DEVICE_ONLY = re.compile(r"\b(__grid_constant__|__restrict(__)?)\s*")
_NUMBER_WORD = re.compile(r"const|bool|char|short|int|long|(un)?signed|float|double|size_t|u?int\d+_t")


class Host:
    """`parameters` has the original's, by the names that the IR has for them."""

    def __init__(
        self, name: str, parameters: dict[str, Parameter], around: Surroundings, margin: str = "", linkage: str = ""
    ) -> None:
        assert around.original
        self.kernel_name, self.original, self.around = name, around.original, around
        self.margin, self.linkage = margin, linkage
        self.new_names: set[str] = set()  # at file scope
        # A parameter must not hide what the launcher calls.
        self._locals = Names(CUDA, [name, *(each.name for each in parameters.values())])
        self.parameters = {
            key: replace(each, name=self.local(each.name)) if each.name in (name, "min", "max") else each
            for key, each in parameters.items()
        }
        self.grid, self.block, self.stream, self.error = map(self.local, ("grid", "block", "stream", "error"))

    @property
    def storage(self) -> str:
        """For what the launcher brings along. Beside a kernel in a header, it must not be defined twice."""
        return "static " if "static" in self.linkage else ""

    @property
    def taken(self) -> frozenset[str]:
        return self.around.reserved | self.new_names

    def local(self, hint: str) -> str:
        while (name := self._locals.fresh(hint)) in self.taken:
            pass
        return name

    def unused_name(self, suffix: str) -> str:
        taken = {*self.taken, *(parameter.name for parameter in self.parameters.values())}
        return Names(CUDA, taken).fresh(f"{self.kernel_name}_{suffix}")

    def declare(self, suffix: str) -> str:
        self.new_names.add(name := self.unused_name(suffix))
        return name

    def declarations(self) -> dict[str, str]:
        texts = {key: each.before + each.name + each.after for key, each in self.parameters.items()}
        return {key: _DEVICE_ONLY.sub("", text) for key, text in texts.items()}

    def head(self, name: str, declarations: Iterable[str], ending: str = " {") -> list[str]:
        launch = (f"dim3 {self.grid}", f"dim3 {self.block}", f"cudaStream_t {self.stream}")
        return self.signature(f"{self.linkage}cudaError_t {name}", (*launch, *declarations), ending)

    def signature(self, start: str, declarations: Iterable[str], ending: str = " {") -> list[str]:
        return signature_lines(f"{self.margin}{start}(", declarations, f"){ending}")

    def lines(self, *statements: str, depth: int = 1) -> list[str]:
        """A tab at the start of a statement stands for one more level."""
        step, lines = self.around.step, []
        for statement in statements:
            code = statement.lstrip("\t")
            lines += wrapped(self.margin + step * (depth + len(statement) - len(code)), code, 2 * step)
        return lines

    def spelling(self, name: str) -> str:
        """Of a parameter, or of a part of one, such as `matrix.width`."""
        if name in self.parameters:
            return self.parameters[name].name
        root = re.split(r"[.\[]", name)[0]
        if root not in self.parameters:
            raise Unsupported(f"the launcher has no parameter `{name}`")
        return self.parameters[root].name + name.removeprefix(root)

    def scalar(self, var: Var) -> str:
        """With a cast, unless it is plainly no enum."""
        name = var.name or ""
        declared = self.parameters.get(name)
        is_number = declared and all(map(_NUMBER_WORD.fullmatch, re.findall(r"\w+", declared.before)))
        cast = "" if is_number or build.scalar_type(var).is_float else f"({type_name(var.type, CUDA, Symbols())})"
        return cast + self.spelling(name)

    def pointer(self, name: str, wanted: str) -> str:
        """With a cast, unless it is plainly of the type `wanted`: the IR's `long long` may be the author's `long`."""
        declared = self.parameters.get(name)
        given = _words(declared.before + declared.after) if declared else []
        fits = _words(wanted) in (given, sorted(["const", *given]))
        return self.spelling(name) if fits else f"({wanted}){self.spelling(name)}"

    def length(self, binding: BindingSlot) -> str:
        if binding.element_count is not None:
            return str(binding.element_count)
        if (name := length_of(binding, list(self.parameters))) is None:
            raise Unsupported(f"the launcher does not know the length of `{binding.name}`")
        return self.spelling(name)

    def code(self, expr: Expr, lengths: dict[int, BindingSlot]) -> Code:
        """`lengths` has, for each slot, the original's buffer that is as long."""
        symbols = Symbols()

        def spelled(node: Expr) -> Expr:
            match node:
                case Call():
                    return transform(node.inlined(), spelled)
                case Var() if node not in symbols.variables:
                    var, text = Var(node.type), self.scalar(node)
                case Builtin(coordinate, axis):
                    shape = {Coordinate.GRID_DIM: self.grid, Coordinate.BLOCK_DIM: self.block}[coordinate]
                    var, text = Var(U32), f"{shape}.{'xyz'[axis]}"
                case Length(slot):
                    var, text = Var(U32), self.length(lengths[slot])
                case _:
                    return node
            symbols.variables[var] = text
            return var

        return ExpressionPrinter(self.original, CUDA, symbols, {}).code(transform(expr, spelled))


def length_of(binding: BindingSlot, names: Sequence[str]) -> str | None:
    """The scalar that the printer adds for it."""
    return next((name for name in reversed(names) if name.rstrip("_") == f"{binding.name}_length"), None)


def parameters_of(printer: KernelPrinter) -> dict[str, Parameter]:
    kernel, symbols = printer.kernel, printer.symbols
    spellings = {var.name or "": symbols.variables[var] for var in kernel.scalars}
    spellings |= {b.name: symbols.buffers[b.slot] for b in kernel.bindings if b.origin is Origin.PARAMETER}
    return {name: _taken_apart(declaration, spellings[name]) for name, declaration in printer.parameters.items()}


def _taken_apart(declaration: str, name: str) -> Parameter:
    *_, found = re.finditer(rf"\b{re.escape(name)}\b", declaration)
    return Parameter(declaration[: found.start()], name, declaration[found.end() :])


def type_in(parameter: Parameter) -> str:
    return _DEVICE_ONLY.sub("", parameter.before + parameter.after).strip()


def _words(type: str) -> list[str]:
    words = re.findall(r"\w+|\S", _DEVICE_ONLY.sub("", type).replace("unsigned int", "unsigned"))
    return sorted(word for word in words if word != "struct")
