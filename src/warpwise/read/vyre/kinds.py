"""Every kind of op in a descriptor: the data that it has, and what its operands stand for."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any, Literal

from warpwise.ir.vyre_format import ATOMICS, REDUCTIONS, Spelling, Variant, Word, compact, element_type, part, variant
from warpwise.read.vyre.operators import BINARY_NAMES, UNARY_NAMES

ATOMIC_SYNONYMS = {"CompareExchangeWeak": "CompareExchange", "LruUpdate": "Max"}
_ORDERING = Literal["Relaxed", "Acquire", "Release", "AcqRel", "SeqCst", "GridSync"]


def _each(names: str, roles: str = "", **parts: Any) -> dict[str, tuple[list[str], dict[str, Any]]]:
    return {name: (roles.split(), parts) for name in names.split()}


_WITH_RESULT = {
    **_each("Literal", "pool"),
    **_each("LocalInvocationId GlobalInvocationId WorkgroupId", "axis"),
    **_each("SubgroupLocalId SubgroupSize"),
    **_each("LoadGlobal LoadShared LoadConstant", "slot value"),
    **_each("BufferLength", "slot"),
    **_each("Copy UnOpKind SubgroupBallot", "value"),
    **_each("Cast", "value", target=Any),
    **_each("BinOpKind SubgroupShuffle SubgroupBroadcast", "value value"),
    **_each("Fma Select", "value value value"),
    **_each("MatrixMma", "value " * 10, accum_type=str),
    **_each("Atomic", "slot value value", op=Any, ordering=_ORDERING),
    **_each("SubgroupReduce", "value", op=Any),
    **_each("LoopIndex", loop_var=str),
    **_each("LoopCarrier", name=str),
    **_each("Call", op_id=str),
    **_each("OpaqueExpr"),
}
_KINDS = {
    **_WITH_RESULT,
    **_each("StoreGlobal StoreShared", "slot value value"),
    **_each("StructuredIfThen", "value child"),
    **_each("StructuredIfThenElse", "value child child"),
    **_each("StructuredForLoop", "value value child", loop_var=str),
    **_each("StructuredBlock Region", "child"),
    **_each("LoopCarrierInit LoopCarrierEnd", "value", name=str),
    **_each("AsyncLoad AsyncStore", "slot slot value value", tag=str),
    **_each("AsyncWait Resume", tag=str),
    **_each("Barrier", ordering=_ORDERING),
    **_each("Trap", "value", tag=str),
    **_each("IndirectDispatch", "slot", count_offset=int),
    **_each("Return OpaqueNode"),
}


def checked_kind(spelling: Spelling) -> Variant:
    """Raises `ValueError` for what is malformed."""
    kind = variant(spelling)
    if kind.name not in _KINDS:
        raise ValueError(f"`{kind.name}` is no kind of op")
    for key, type in _KINDS[kind.name][1].items():
        part(kind, key, type)
    match kind.name:
        case "BinOpKind":
            _check_operator(kind.data, BINARY_NAMES, "binary operator")
        case "UnOpKind":
            _check_operator(kind.data, UNARY_NAMES, "unary operator")
        case "Atomic":
            _check_operator(kind.data["op"], {*ATOMICS, *ATOMIC_SYNONYMS, "FetchNand"}, "atomic operation")
        case "SubgroupReduce":
            _check_operator(kind.data["op"], REDUCTIONS, "reduction")
        case "Cast":
            element_type(kind.data["target"])
    return kind


def _check_operator(spelling: Spelling, names: Collection[str], what: str) -> None:
    is_extension = isinstance(spelling, dict) and list(spelling) == ["Opaque"]
    if not is_extension and not (isinstance(spelling, str) and spelling in names):
        raise ValueError(f"{compact(spelling)} is no {what}")


def roles(kind: Variant, given: list[Word]) -> list[str]:
    """What each operand is: a `value`, or the number of a `slot`, `axis`, `pool` entry or `child`."""
    if kind.name in ("Call", "OpaqueExpr", "OpaqueNode"):
        return ["value"] * len(given)
    usual = _KINDS[kind.name][0]
    if kind.name == "Atomic" and kind.data["op"] in ("CompareExchange", "CompareExchangeWeak"):
        return [*usual, "value"]
    return [] if usual == ["axis"] and not given else usual


def result_count(kind: Variant) -> int:
    return 4 if kind.name == "MatrixMma" else int(kind.name in _WITH_RESULT)
