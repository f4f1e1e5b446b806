"""Prints the parts of one kernel: what must stand before it, its parameters and its body."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from warpwise.errors import Unsupported
from warpwise.ir.exprs import Const, Function, Var
from warpwise.ir.kernel import BindingSlot, KernelDescriptor, MemoryClass, Origin, Visibility, is_local
from warpwise.ir.source import Comment
from warpwise.ir.types import I32, Array, Struct
from warpwise.write.body import BodyPrinter
from warpwise.write.dialect import Dialect
from warpwise.write.expressions import ExpressionPrinter
from warpwise.write.layout import wrapped
from warpwise.write.literals import dimensions, initializer, literal
from warpwise.write.lower import lower
from warpwise.write.mentions import Mentions
from warpwise.write.names import Names, Symbols, identifier
from warpwise.write.nesting import Nesting
from warpwise.write.statements import Program
from warpwise.write.unused import without_unused


@dataclass(frozen=True, slots=True)
class Surroundings:
    """What the file that the kernel goes into has already."""

    original: KernelDescriptor | None = None  # all that it refers to is declared there
    parameters: Mapping[str, str] = field(default_factory=dict)  # those that stay, and how the body spells them
    reserved: frozenset[str] = frozenset()
    step: str = "  "  # one level of indentation
    spellings: Symbols | None = None  # if a printer wrote `original`, what it called things


class KernelPrinter:
    expressions = ExpressionPrinter

    def __init__(self, kernel: KernelDescriptor, dialect: Dialect, around: Surroundings) -> None:
        self.kernel = kernel = lower(kernel)
        self.dialect, self.around = dialect, around
        body, used = without_unused(kernel)
        self._mentions = Mentions(kernel, body)
        self._program = Program(Nesting(kernel, body, dialect.has_lazy_choice), kernel.scalars, used)
        self._names, self._symbols = Names(dialect, around.reserved), Symbols()
        self._values = self.expressions(
            kernel, dialect, self._symbols, self._program.nesting.inlined, self._program.homes.of
        )
        self.new_names: list[str] = []  # at file scope
        self._outside = set(dialect.file_scope)
        self._adopt_surroundings()
        new_parameters = self._name_parameters()
        self.name = self._kernel_name()
        self.preamble = self._declare_outside()  # paragraphs of lines
        self.parameters = {item.name or "": self._parameter(item) for item in new_parameters}  # those to declare

    @property
    def symbols(self) -> Symbols:
        return self._symbols

    def _bindings(self, origin: Origin) -> list[BindingSlot]:
        bindings = (binding for binding in self.kernel.bindings if binding.origin is origin)
        return [each for each in bindings if origin is Origin.PARAMETER or each.slot in self._mentions.slots]

    def _adopt_surroundings(self) -> None:
        symbols, original = self._symbols, self.around.original
        if "warpSize" in self.dialect.keywords:
            symbols.constants["warpSize", Const(32, I32)] = "warpSize"
        if original is None:
            return
        known, spelled = Mentions(original, original.body), self.around.spellings
        symbols.functions |= {function: function.name for function in known.functions}
        symbols.constants |= {key: key[0] for key in known.constants if key[0]}
        symbols.structs |= {struct: struct.name for struct in known.structs}
        outside = {binding.name for binding in original.bindings if binding.origin is Origin.FILE}
        symbols.buffers |= {each.slot: each.name for each in self._bindings(Origin.FILE) if each.name in outside}
        if spelled:
            symbols.functions, symbols.constants = dict(spelled.functions), dict(spelled.constants)
            symbols.structs, symbols.fields = dict(spelled.structs), dict(spelled.fields)
            symbols.buffers = {slot: spelled.buffers[slot] for slot in symbols.buffers if slot in spelled.buffers}
        for table in (symbols.functions, symbols.constants, symbols.structs, symbols.buffers, self.around.parameters):
            for word in re.findall(r"\w+", " ".join(table.values())):
                self._names.reserve(word)

    def _name_parameters(self) -> list[BindingSlot | Var]:
        """A launch gives values by name, so a parameter may even hide a library function."""
        items: list[BindingSlot | Var] = [*self._bindings(Origin.PARAMETER), *self.kernel.scalars]
        for item in sorted(items, key=lambda item: identifier(item.name or "") != item.name):
            name = self.around.parameters.get(item.name or "")
            if name is None:
                name = self._names.fresh(item.name or "argument", may_hide_functions=True)
            if isinstance(item, Var):
                self._symbols.variables[item] = name
            else:
                self._symbols.buffers[item.slot] = name
            self._symbols.hidden.add(re.split(r"\W", name)[0])
        return [item for item in items if item.name not in self.around.parameters]

    def _kernel_name(self) -> str:
        """It may be that of a parameter, or overload a library function."""
        name = self.kernel.name
        if self.around.original is None or name != self.around.original.name:
            name = Names(self.dialect, {"main", "std", *self.around.reserved}).fresh(name, may_hide_functions=True)
        self._outside.add(name)
        return name

    def _file_name(self, hint: str) -> str:
        while (name := self._names.fresh(hint)) in self._outside:
            pass
        self.new_names.append(name)
        return self.new_names[-1]

    def _parameter(self, item: BindingSlot | Var) -> str:
        if isinstance(item, Var):
            return f"{self._values.type(item.type)} {self._symbols.variables[item]}"
        name = self._symbols.buffers[item.slot]
        if item.memory_class is MemoryClass.TEXTURE:
            return f"{self.dialect.texture_type} {name}"
        if is_local(item):
            raise Unsupported(f"`{item.name}` is in {item.memory_class} memory, and so cannot be a parameter")
        pointer = f"* {self.dialect.restrict} {name}" if item.restrict else f"* {name}"
        if isinstance(item.element_type, Array):
            pointer = f" ({pointer.replace('* ', '*', not item.restrict)}){dimensions(item.element_type)}"
        return f"{self._qualified_type(item)}{pointer}"

    def is_const(self, binding: BindingSlot) -> bool:
        return binding.visibility is Visibility.READ_ONLY and binding.slot not in self._mentions.written

    def _qualified_type(self, binding: BindingSlot) -> str:
        may_be_const = binding.origin is Origin.PARAMETER or (
            binding.memory_class is MemoryClass.GLOBAL and binding.initial is not None
        )
        const = "const " if may_be_const and self.is_const(binding) else ""
        return f"{const}{'volatile ' if binding.volatile else ''}{self._values.type(binding.element_type)}"

    def _declare_outside(self) -> list[list[str]]:
        symbols, mentions = self._symbols, self._mentions
        # These first, since host code refers to them by name.
        tables = [binding for binding in self._bindings(Origin.FILE) if binding.slot not in symbols.buffers]
        for binding in tables:
            symbols.buffers[binding.slot] = self._file_name(binding.name)
            if self.around.original and symbols.buffers[binding.slot] != binding.name:
                raise Unsupported(f"the name `{binding.name}` is not free for a variable in this file")
        constants = [line for key in mentions.constants if key not in symbols.constants for line in self._constant(key)]
        structs = [self._struct(struct) for struct in mentions.structs if struct not in symbols.structs]
        variables = [line for binding in tables for line in self._wrapped("", self._variable(binding))]
        functions = [self._function(each) for each in mentions.functions if each not in symbols.functions]
        return [paragraph for paragraph in (constants, *structs, variables, *functions) if paragraph]

    def _wrapped(self, indent: str, text: str) -> list[str]:
        return wrapped(indent, text, 2 * self.around.step)

    def _constant(self, key: tuple[str | None, Const]) -> list[str]:
        """One whose name is not free, such as `FLT_MAX`, is written as a number."""
        name, const = key
        if not name or not self._names.is_free(identifier(name)) or not math.isfinite(const.value):
            return []
        self._symbols.constants[key] = name = self._file_name(name)
        return [f"constexpr {self._values.type(const.type)} {name} = {literal(const, self.dialect)};"]

    def _struct(self, struct: Struct) -> list[str]:
        self._symbols.structs[struct] = name = self._file_name(struct.name)
        names, members, end = Names(self.dialect, self._symbols.structs.values()), [], 0
        for member in struct.fields:
            spelled = self._symbols.fields[struct, member.name] = names.fresh(member.name, may_hide_functions=True)
            # Stricter alignment explains a gap without adding a member, which an initialiser would have to fill.
            aligns = (member.type.align << doublings for doublings in range(12))
            align = next((each for each in aligns if _rounded_up(end, each) == member.offset), None)
            if align is None or align > struct.align:
                raise Unsupported(f"the layout of `{struct.name}` cannot be written as {self.dialect.name}")
            stricter = f"{self.dialect.align.format(align)} " if align > member.type.align else ""
            members.append(f"{stricter}{self._values.type(member.type)} {spelled}{dimensions(member.type)};")
            end = member.offset + member.type.size
        if _rounded_up(max(end, 1), struct.align) < struct.size:
            members.append(f"char {names.fresh('padding')}[{struct.size - end}];")
        natural = max((member.type.align for member in struct.fields), default=1)
        align_text = f"{self.dialect.align.format(struct.align)} " if struct.align > natural else ""
        return [f"struct {align_text}{name} {{", *(self.around.step + member for member in members), "};"]

    def _function(self, function: Function) -> list[str]:
        self._symbols.functions[function] = name = self._file_name(function.name)
        names = Names(self.dialect, {*self.around.reserved, *self.new_names})
        for var in function.parameters:
            self._symbols.variables[var] = names.fresh(var.name or "value")
        parameters = ", ".join(map(self._parameter, function.parameters))
        head = f"{self.dialect.function_prefix} {self._values.type(function.body.type)} {name}({parameters}) {{"
        body = f"return {self._values.assigned(function.body)};"
        one_line = self._wrapped("", f"{head} {body} }}")
        return (
            one_line if len(one_line) == 1 else [*self._wrapped("", head), *self._wrapped(self.around.step, body), "}"]
        )

    def _variable(self, binding: BindingSlot) -> str:
        unsized = binding.element_count is None
        in_kernel = is_local(binding)
        if (
            binding.memory_class is MemoryClass.TEXTURE
            or (unsized and binding.memory_class is not MemoryClass.SHARED)
            or (binding.origin is Origin.KERNEL and not in_kernel)
        ):
            raise Unsupported(f"`{binding.name}` cannot be declared in {binding.memory_class} memory as it is")
        words = ["extern" * unsized, self.dialect.address_spaces[binding.memory_class]]
        words += [self.dialect.align.format(binding.align) if binding.align else "", self._qualified_type(binding)]
        count = "" if binding.bare else "[]" if unsized else f"[{max(binding.element_count or 0, 1)}]"
        words.append(f"{self._symbols.buffers[binding.slot]}{count}{dimensions(binding.element_type)}")
        if binding.initial is not None:
            whole = binding.element_type if binding.bare else Array(binding.element_type, binding.element_count or 0)
            words += ["=", initializer(whole, binding.initial.ljust(whole.size, b"\0"), self.dialect)]
        return " ".join(word for word in words if word) + ";"

    def body(self, indent: str, comments: Iterable[Comment] = ()) -> list[str]:
        """The lines between the braces."""
        lines = self._declare_inside(indent)
        return lines + BodyPrinter(self._program, self._values, self._names, self.around.step, comments).lines(indent)

    def _declare_inside(self, indent: str) -> list[str]:
        arrays = self._bindings(Origin.KERNEL)
        unsized = [f"`{binding.name}`" for binding in arrays if binding.element_count is None]
        if len(unsized) > 1:
            raise Unsupported(f"{' and '.join(unsized)} are both sized at run time, and would overlap")
        for binding in arrays:
            self._symbols.buffers[binding.slot] = self._names.fresh(binding.name)
        return [line for binding in arrays for line in self._wrapped(indent, self._variable(binding))]


def _rounded_up(size: int, align: int) -> int:
    return -(-size // align) * align
