"""From a kernel and its `Interface` to the parts of a manifest, and from a formula back to an expression."""

from __future__ import annotations

from collections.abc import Collection, Sequence

from warpwise.errors import Unsupported
from warpwise.ir import build
from warpwise.ir.exprs import Apply, Builtin, Call, Const, Coordinate, Expr, Length, Var, nodes
from warpwise.ir.interface import Interface, Split
from warpwise.ir.kernel import BindingSlot, KernelDescriptor, MemoryClass, Origin
from warpwise.ir.operators import Operator
from warpwise.ir.types import Scalar, Vector
from warpwise.write.targets.manifest import Binding, Formula, HostPlan, Kind, Number, Part, SplitBuffer

_KINDS: dict[MemoryClass, Kind] = {MemoryClass.CONSTANT: "constant", MemoryClass.TEXTURE: "texture"}


def describe_binding(binding: BindingSlot, identifier: str, place: int, written: bool) -> Binding:
    kind, type = _KINDS.get(binding.memory_class, "buffer"), binding.element_type
    channel = type.element if isinstance(type, Vector) else type
    return Binding(
        binding.name,
        identifier,
        kind,
        place,
        type.size,
        binding.element_count,
        written,
        channel if kind == "texture" and isinstance(channel, Scalar) else None,
        (binding.initial or b"") if binding.origin is Origin.FILE else None,
    )


def describe_scalars(kernel: KernelDescriptor, passed: Sequence[Var], places: Sequence[int]) -> tuple[Number, ...]:
    """`passed` has the kernel's scalars as the target takes them, and the lengths that lowering added."""
    own, numbers, end = {scalar.name for scalar in kernel.scalars}, [], 0
    lengths = {f"{binding.name}_length": binding for binding in kernel.bindings}
    for scalar, place in zip(passed, places, strict=True):
        name, type = scalar.name or "", scalar.type
        if not isinstance(type, Scalar):
            raise Unsupported(f"the parameter `{name}` is no plain number, so a launch cannot give it")
        offset = -(-end // type.size) * type.size
        end = offset + type.size
        if name in own or (measured := lengths.get(name.rstrip("_"))) is None:
            numbers.append(Number(name, type, place, offset))
        else:
            numbers.append(Number(name, type, place, offset, measured.name, measured.element_type.size))
    return tuple(numbers)


def describe_plan(kernel: KernelDescriptor, interface: Interface, used: Collection[str]) -> HostPlan:
    """`used` names the buffers that the written kernel takes or measures."""
    names = {binding.slot: binding.name for binding in (*kernel.bindings, *(s.source for s in interface.splits))}
    grid = interface.grid and (_formula(interface.grid[0]), _formula(interface.grid[1]), _formula(interface.grid[2]))
    return HostPlan(
        tuple(map(_formula, interface.requires)),
        tuple((names[slot], size) for slot, size in interface.aligned),
        tuple(_split(kernel, split, used) for split in interface.splits),
        grid,
        interface.block,
        tuple((var.name or "", _formula(value)) for var, value in interface.scalars),
    )


def _split(kernel: KernelDescriptor, split: Split, used: Collection[str]) -> SplitBuffer:
    components = ((kernel.binding(each.slot), each.offset) for each in split.components)
    parts = tuple(Part(part.name, offset, part.element_type.size) for part, offset in components if part.name in used)
    takes_all = any(isinstance(node, Length) for node in nodes(split.elements))
    elements = None if takes_all else _formula(split.elements)
    return SplitBuffer(split.source.name, split.source.element_type.size, parts, elements)


def _formula(expr: Expr) -> Formula:
    type = build.scalar_type(expr)
    match expr:
        case Const(value):
            return Formula("const", type, value)
        case Var(_, name):
            return Formula("scalar", type, name)
        case Builtin(coordinate, axis):
            return Formula(coordinate.value, type, axis)
        case Apply(operator, operands):
            return Formula(operator.value, type, operands=tuple(map(_formula, operands)))
        case Call():
            return _formula(expr.inlined())
    raise TypeError(f"the host does not know {expr}")


def expression(formula: Formula) -> Expr:
    match formula.op, formula.value:
        case "const", int(value) | float(value):
            return build.const(value, formula.type)
        case "scalar", str(name):
            return Var(formula.type, name)
        case "gridDim" | "blockDim", int(axis):
            return Builtin(Coordinate(formula.op), axis)
    return Apply(Operator(formula.op), tuple(map(expression, formula.operands)), formula.type)
