"""Turns checked bodies into SSA: one `Let` for each pure op, and results and carries in place of carriers."""

from __future__ import annotations

from collections import ChainMap
from dataclasses import dataclass, field, replace

from warpwise.ir import build, ops
from warpwise.ir import vyre_format as vyre
from warpwise.ir.exprs import BLOCK_IDS, THREAD_IDS, Apply, Expr, Length, Var
from warpwise.ir.kernel import BindingSlot, Dim3
from warpwise.ir.operators import COMPARISONS
from warpwise.ir.ops import Address, Carry, Exit, Op, Region, Span
from warpwise.ir.signatures import can_reduce
from warpwise.ir.types import BOOL, F32, U32, Foreign, Scalar, Type
from warpwise.read.vyre import operators
from warpwise.read.vyre.decode import Block, Step
from warpwise.read.vyre.kinds import ATOMIC_SYNONYMS, result_count
from warpwise.read.vyre.tidy import tidy

_UNKNOWN = Foreign("unknown")


def lower(body: Block, bindings: tuple[BindingSlot, ...], size: Dim3) -> Region:
    lowering = _Lowering({binding.slot: binding for binding in bindings}, size)
    lowering.block(body)
    return tidy(lowering.scope.region([]), set(lowering.pinned), lowering.joining)


@dataclass
class _Scope:
    """A region in the making. `known` has ids by number, and counters and coordinates by (kind, name)."""

    known: ChainMap[object, Expr] = field(default_factory=ChainMap)
    carriers: dict[str, Expr] = field(default_factory=dict)
    ops: list[Op] = field(default_factory=list)
    returned: bool = False

    def inner(self) -> _Scope:
        return _Scope(self.known.new_child(), dict(self.carriers))

    def region(self, values: list[Expr]) -> Region:
        return Region(tuple(self.ops), tuple(values), Exit.RETURN if self.returned else Exit.YIELD)


class _Lowering:
    def __init__(self, bindings: dict[int, BindingSlot], size: Dim3) -> None:
        self.bindings, self.size = bindings, size
        self.scope = _Scope()
        self.span = Span()
        self.pinned: list[Var] = []  # coordinates, which stay where they are written
        self.joining: set[Var] = set()  # conversions that only a carrier needs
        self.assignments: dict[Block, dict[str, None]] = {}

    def emit(self, op: Op) -> None:
        self.scope.ops.append(replace(op, span=self.span))

    def block(self, block: Block) -> None:
        for step in block.steps:
            if self.scope.returned:
                break
            self.span = step.span
            values = [self.scope.known[id] for id in step.numbers("value")]
            children = [(block.children or [])[number] for number in step.numbers("child")]
            if children:
                self.structured(step, values, children)
                continue
            results = self.step(step, values, block)
            if results is None:
                results = self.opaque(step, values)
            self.scope.known.update(zip(step.results, map(self.held, results), strict=False))

    def held(self, value: Expr) -> Expr:
        if not isinstance(value, Apply):
            return value
        self.emit(let := ops.Let(Var(value.type), value))
        return let.result

    def step(self, step: Step, values: list[Expr], block: Block) -> list[Expr] | None:
        """The op's results, or None if we cannot give it a meaning."""
        kind, data = step.kind
        slots = step.numbers("slot")
        match kind:
            case "StoreGlobal" | "StoreShared":
                self.store(self.bindings[slots[0]], *values)
            case "AsyncLoad" | "AsyncStore":
                offset, size, start = *map(self.unsigned, values), build.const(0, U32)
                offsets = (offset, start) if kind == "AsyncLoad" else (start, offset)
                self.emit(
                    ops.AsyncCopy(data["tag"], slots[0], offsets[0], slots[1], offsets[1], size, step.cooperative)
                )
            case "AsyncWait":
                self.emit(ops.AsyncWait(data["tag"]))
            case "Barrier" if data["ordering"] != "GridSync":
                self.emit(ops.Barrier(ordering=_unless_usual(data["ordering"])))
            case "Trap":
                self.emit(ops.Trap(data["tag"], values[0]))
            case "LoopCarrierInit" | "LoopCarrierEnd":
                self.scope.carriers[data["name"]] = values[0]
            case "Return":
                self.scope.returned = True
            case _:
                result = self.value(step, values, block)
                return None if result is None else [result]
        return []

    def value(self, step: Step, values: list[Expr], block: Block) -> Expr | None:
        kind, data = step.kind
        axis = next(iter(step.numbers("axis")), 0)
        scalars = all(isinstance(value.type, Scalar) for value in values)
        match kind:
            case "Literal":
                return (block.literals or [])[step.numbers("pool")[0]]
            case "LocalInvocationId":
                return THREAD_IDS[axis]
            case "WorkgroupId":
                return BLOCK_IDS[axis]
            case "GlobalInvocationId":
                return self.coordinate(f"gid_{'xyz'[axis]}", vyre.global_id(axis, self.size))
            case "SubgroupLocalId" | "SubgroupSize":
                return self.coordinate(*vyre.subgroup_values(self.size)[kind])
            case "BufferLength":
                return Length(step.numbers("slot")[0])
            case "LoopIndex":
                return self.scope.known["counter", data["loop_var"]]
            case "LoopCarrier":
                return self.scope.carriers[data["name"]]
            case "Copy":
                return values[0]
            case "BinOpKind" if scalars and isinstance(data, str):
                return operators.binary_op(data, *values)
            case "UnOpKind" if scalars and isinstance(data, str):
                return operators.unary_op(data, *values)
            case "Cast" if scalars and (target := vyre.SCALARS.get(vyre.variant(data["target"]).name)):
                return operators.cast(values[0], target)
            case "Fma":
                return operators.fma(*values)
            case "Select":
                return operators.choice(*values)
            case "LoadGlobal" | "LoadShared" | "LoadConstant":
                return self.load(self.bindings[step.numbers("slot")[0]], values[0])
            case "Atomic":
                return self.atomic(step, values)
        return self.subgroup(step, values)

    def coordinate(self, name: str, value: Expr) -> Expr:
        if ("coordinate", name) not in self.scope.known:
            self.emit(let := ops.Let(Var(U32, name), value))
            self.pinned.append(let.result)
            self.scope.known["coordinate", name] = let.result
        return self.scope.known["coordinate", name]

    def load(self, binding: BindingSlot, index: Expr) -> Expr:
        result = Var(vyre.loaded_type(binding.element_type), f"{binding.name}_value")
        self.emit(ops.Load(result, Address(binding.slot, self.word(index))))
        return operators.truth(result) if _holds_bools(binding) else build.cast(result, vyre.widened(result.type))

    def store(self, binding: BindingSlot, index: Expr, value: Expr) -> None:
        address = Address(binding.slot, self.word(index))
        if _holds_bools(binding):
            value = self.condition(value)
        self.emit(ops.Store(address, self.bits(value, vyre.loaded_type(binding.element_type))))

    def atomic(self, step: Step, values: list[Expr]) -> Expr | None:
        name, binding = vyre.variant(step.kind.data["op"]).name, self.bindings[step.numbers("slot")[0]]
        kind, element = vyre.ATOMICS.get(ATOMIC_SYNONYMS.get(name, name)), binding.element_type
        if kind is None or not isinstance(element, Scalar) or element.size != U32.size:
            return None
        address, (*expected, value) = (
            Address(binding.slot, self.word(values[0])),
            [self.bits(v, U32) for v in values[1:]],
        )
        old, ordering = Var(U32, f"{binding.name}_old"), _unless_usual(step.kind.data["ordering"])
        self.emit(ops.Atomic(old, kind, address, value, expected[0] if expected else None, ordering))
        return old

    def subgroup(self, step: Step, values: list[Expr]) -> Expr | None:
        match step.kind.name:
            case "SubgroupBallot":
                result = Var(U32, "ballot")
                self.emit(ops.Vote(result, ops.VoteKind.BALLOT, vyre.ALL_LANES, self.condition(values[0])))
            case "SubgroupShuffle" | "SubgroupBroadcast" if isinstance(values[0].type, Scalar):
                result, width = Var(values[0].type, "shuffled"), build.const(vyre.SUBGROUP_SIZE, U32)
                lane = self.word(values[1])
                self.emit(ops.Shuffle(result, ops.ShuffleKind.INDEX, vyre.ALL_LANES, values[0], lane, width))
            case "SubgroupReduce":
                operator = vyre.REDUCTIONS.get(vyre.variant(step.kind.data["op"]).name)
                if operator is None or not can_reduce(operator, values[0].type):
                    return None
                result = Var(values[0].type, "reduced")
                self.emit(ops.WarpReduce(result, operator, values[0]))
            case _:
                return None
        return result

    def opaque(self, step: Step, values: list[Expr]) -> list[Expr]:
        kind, data = step.kind
        results = tuple(Var(_opaque_type(step.kind)) for _ in range(result_count(step.kind)))
        spelling, slots = vyre.compact(kind if data is None else {kind: data}), tuple(step.numbers("slot"))
        self.emit(ops.Opaque(results, _opaque_name(step.kind), tuple(values), slots, spelling))
        return list(results)

    def taken_as(self, value: Expr, type: Type) -> Var:
        """Where only a backend knows how one type passes for another, the value goes through an opaque copy."""
        self.emit(copy := ops.Opaque((Var(type),), "a conversion", (value,), vyre_kind=vyre.compact("Copy")))
        return copy.results[0]

    def bits(self, value: Expr, type: Type) -> Expr:
        return operators.stored_as(value, type) or self.taken_as(value, type)

    def word(self, value: Expr) -> Expr:
        if operators.is_integer(value.type):
            return value
        return build.cast(value, U32) if value.type is BOOL else self.taken_as(value, U32)

    def unsigned(self, value: Expr) -> Expr:
        return build.cast(self.word(value), U32)

    def condition(self, value: Expr) -> Expr:
        return operators.truth(value) if isinstance(value.type, Scalar) else self.taken_as(value, BOOL)

    def structured(self, step: Step, values: list[Expr], children: list[Block]) -> None:
        if step.kind.name == "StructuredForLoop":
            low, high = map(self.unsigned, values)
            self.loop(Var(U32, step.kind.data["loop_var"]), low, high, children[0])
        elif values:
            self.branch(self.condition(values[0]), children[0], children[1] if children[1:] else Block())
        else:
            self.inline(children[0])

    def inline(self, child: Block) -> None:
        """An id that the child redefines has its outer meaning again afterwards."""
        outer, self.scope.known = self.scope.known, self.scope.known.new_child()
        self.block(child)
        outer.update({key: value for key, value in self.scope.known.maps[0].items() if key not in outer})
        self.scope.known = outer

    def run(self, child: Block, scope: _Scope) -> _Scope:
        outer, span, self.scope = self.scope, self.span, scope
        self.block(child)
        self.scope, self.span = outer, span
        return scope

    def closed(self, scope: _Scope, wanted: dict[str, Var]) -> Region:
        """The scope as a region that yields these carriers, in these types."""
        outer, self.scope, values = self.scope, scope, []
        for name, var in () if scope.returned else wanted.items():
            value = scope.carriers[name]
            if value.type is BOOL and operators.is_integer(var.type):
                value = build.cast(value, var.type)
            elif value.type != var.type:
                self.joining.add(value := self.taken_as(value, var.type))
            values.append(value)
        self.scope = outer
        return scope.region(values)

    def branch(self, condition: Expr, *children: Block) -> None:
        scopes = [self.run(child, self.scope.inner()) for child in children]
        arriving = [scope.carriers for scope in scopes if not scope.returned]
        results = {
            name: Var(arriving[0][name].type, name)
            for child in children
            for name in self.assigned_in(child)
            if arriving and all(name in carriers for carriers in arriving)
        }
        then, otherwise = (self.closed(scope, results) for scope in scopes)
        self.emit(ops.If(condition, then, otherwise, tuple(results.values())))
        self.scope.carriers.update(results)
        self.scope.returned = not arriving

    def loop(self, counter: Var, low: Expr, high: Expr, child: Block) -> None:
        before, scope = self.scope.carriers, self.scope.inner()
        inside = {name: Var(before[name].type, name) for name in self.assigned_in(child) if name in before}
        carries = {name: Carry(var, before[name], Var(var.type, name)) for name, var in inside.items()}
        scope.carriers.update(inside)
        scope.known["counter", counter.name] = counter
        body = self.closed(self.run(child, scope), inside)
        self.emit(ops.For(counter, low, build.less(counter, high), build.add(counter, 1), body, (*carries.values(),)))
        before.update({name: carry.result for name, carry in carries.items()})

    def assigned_in(self, block: Block) -> dict[str, None]:
        """The carriers that it assigns at any depth, in order."""
        if block not in self.assignments:
            names = self.assignments[block] = {}
            for step in block.steps:
                if step.kind.name in ("LoopCarrierInit", "LoopCarrierEnd"):
                    names[step.kind.data["name"]] = None
                for number in step.numbers("child"):
                    names |= self.assigned_in((block.children or [])[number])
        return self.assignments[block]


def _holds_bools(binding: BindingSlot) -> bool:
    return binding.vyre_type == vyre.compact("Bool")


def _unless_usual(ordering: str) -> str | None:
    return None if ordering == "SeqCst" else ordering


def _opaque_type(kind: vyre.Variant) -> Type:
    match kind:
        case "Cast", {"target": target}:
            return BOOL if target == "Bool" else vyre.widened(vyre.loaded_type(vyre.element_type(target)))
        case "BinOpKind", str(name) if vyre.BINARY.get(name) in COMPARISONS:
            return BOOL
        case "MatrixMma", {"accum_type": "F32"}:
            return F32
    return U32 if kind.name == "Atomic" else _UNKNOWN


def _opaque_name(kind: vyre.Variant) -> str:
    match kind.data:
        case str(detail) | {"op_id": str(detail)} | {"extension_kind": str(detail)} | {"op": str(detail)}:
            return f"{kind.name} {detail}"
    return "Barrier GridSync" if kind.name == "Barrier" else kind.name
