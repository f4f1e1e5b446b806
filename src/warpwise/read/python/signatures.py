"""The signatures in `@cuda.jit("void(f4[:, ::1], i4)")` and `@cuda.jit(void(float32[:], int32))`."""

from __future__ import annotations

import ast

from warpwise.errors import Unsupported
from warpwise.read.python.arguments import ArgumentType, Layout
from warpwise.read.python.constants import evaluate
from warpwise.read.python.symbols import Scope, Signature, Symbol, element_named, symbol

_NOTHING = (Symbol("numba.void"), Symbol("numba.none"))


class _InString:
    def lookup(self, name: str) -> object:
        return symbol(f"numba.{name}")


def signatures_of(scope: Scope, decorator: ast.expr) -> tuple[Signature, ...]:
    if not isinstance(decorator, ast.Call):
        return ()
    named = [keyword.value for keyword in decorator.keywords if keyword.arg in ("func_or_sig", "argtypes")]
    return tuple(signature for node in (decorator.args + named)[:1] for signature in _signatures(scope, node))


def parse_signature(text: str) -> Signature:
    try:
        return _signature(_InString(), ast.parse(text.strip(), mode="eval").body)
    except SyntaxError:
        raise Unsupported(f"{text!r} is not a signature") from None


def _signatures(scope: Scope, node: ast.expr) -> list[Signature]:
    if isinstance(node, ast.List):
        return [signature for item in node.elts for signature in _signatures(scope, item)]
    if isinstance(node, ast.Constant | ast.Name) and isinstance(text := evaluate(scope, node), str):
        return [parse_signature(text)]
    return [_signature(scope, node)]


def _signature(scope: Scope, node: ast.expr) -> Signature:
    match node:
        case ast.Call(result, parameters):
            returned = None if evaluate(scope, result) in _NOTHING else _type(scope, result)
            return Signature(tuple(_type(scope, parameter) for parameter in parameters), returned)
        case ast.Tuple(parameters):
            return Signature(tuple(_type(scope, parameter) for parameter in parameters))
    return Signature((_type(scope, node),))


def _type(scope: Scope, node: ast.expr) -> ArgumentType:
    if not isinstance(node, ast.Subscript):
        return ArgumentType(element_named(evaluate(scope, node)))
    axes = node.slice.elts if isinstance(node.slice, ast.Tuple) else [node.slice]
    dense = [isinstance(axis, ast.Slice) and axis.step is not None for axis in axes]
    layout: Layout = "C" if not dense or dense[-1] else "F" if dense[0] else "strided"
    return ArgumentType(element_named(evaluate(scope, node.value)), len(axes), layout)
