"""Calls. A device function is read in place, once for each call."""

from __future__ import annotations

import ast
from collections.abc import Mapping, Sequence

from warpwise.errors import Unsupported
from warpwise.ir import build
from warpwise.ir.exprs import Apply, Call, Expr
from warpwise.ir.types import Scalar
from warpwise.read.python import arrays, constants, expressions, intrinsics, maths, memory, statements
from warpwise.read.python.arguments import ArgumentType
from warpwise.read.python.context import Context, Frame, LibraryFunction, number
from warpwise.read.python.promotion import convert, overload
from warpwise.read.python.symbols import TYPES, Definition, Signature, Symbol, element_named
from warpwise.read.python.values import NONE, Place, Static, Value, View, describe

LIBRARY: dict[str, LibraryFunction] = {**maths.FUNCTIONS, **intrinsics.FUNCTIONS, **memory.FUNCTIONS}


def call(context: Context, node: ast.Call) -> Value:
    callee = expressions.value(context, node.func)
    meaning = callee.meaning if isinstance(callee, Static) else None
    is_cast = isinstance(meaning, Scalar) or (isinstance(meaning, Symbol) and meaning.path in TYPES)
    if not (is_cast or isinstance(meaning, Definition) or (isinstance(meaning, Symbol) and meaning.path in LIBRARY)):
        raise Unsupported(f"calling {describe(callee)} is not supported")
    positional = [expressions.value(context, argument) for argument in node.args]
    named = {keyword.arg or "**": expressions.value(context, keyword.value) for keyword in node.keywords}
    if isinstance(meaning, Definition):
        defaults = {name: expressions.lift(context, value) for name, value in _defaults(meaning).items()}
        return _inline(context, node, meaning, _bound(meaning, meaning.parameters, positional, named, defaults))
    if is_cast:
        type = element_named(meaning)
        assert isinstance(type, Scalar)
        return convert(number(*_bound(meaning, ["value"], positional, named, {}).values()), type)
    assert isinstance(meaning, Symbol)
    function = LIBRARY[meaning.path]
    if function.parameters is not None:
        positional = list(_bound(meaning, function.parameters, positional, named, function.defaults).values())
    elif named:
        raise Unsupported(f"`{meaning}` with keyword arguments is not supported")
    return function.read(context, node, *positional)


def _bound(
    callee: object,
    parameters: Sequence[str],
    positional: Sequence[Value],
    named: Mapping[str, Value],
    defaults: Mapping[str, Value],
) -> dict[str, Value]:
    given = {**defaults, **dict(zip(parameters, positional, strict=False)), **named}
    repeated = not named.keys().isdisjoint(parameters[: len(positional)])
    if len(positional) > len(parameters) or repeated or given.keys() != set(parameters):
        raise Unsupported(f"`{callee}` is supported only with the arguments ({', '.join(parameters)})")
    return {name: given[name] for name in parameters}


def _defaults(function: Definition) -> dict[str, object]:
    values = function.defaults
    if values is None:
        values = tuple(constants.evaluate(function.scope, default) for default in function.node.args.defaults)
    return dict(zip(reversed(function.parameters), reversed(values), strict=False))


def _inline(context: Context, node: ast.Call, function: Definition, arguments: dict[str, Value]) -> Value:
    if any(frame.definition.node is function.node for frame in context.frames):
        raise Unsupported(f"`{function}` is recursive")
    flow, span, caller = context.flow, context.span(node), context.flow.names
    signature = _chosen(context, function, list(arguments.values()))
    if signature:
        arguments = dict(zip(arguments, map(_as_declared, arguments.values(), signature.parameters), strict=True))
    is_foreign = function.text.file != context.frames[0].definition.text.file
    context.frames.append(Frame(function, (*context.frame.calls, node), span if is_foreign else None))
    flow.names = {statements.RETURNED: build.FALSE}
    for name, value in arguments.items():
        if isinstance(value, Apply | Call):
            flow.assign(name, value, span)
        else:
            flow.names[name] = value
    statements.block(context, function.node.body)
    result = flow.names.get(statements.RESULT, NONE)
    if result is not NONE and not flow.leaving and _may_fall_through(function.node.body):
        raise Unsupported(f"`{function}` returns a value on some paths and None on others")
    context.frames.pop()
    flow.names = caller
    return _as_declared(result, signature.result) if signature and signature.result else result


def _may_fall_through(body: Sequence[ast.stmt]) -> bool:
    match body[-1] if body else None:
        case ast.If(_, then, otherwise):
            return _may_fall_through(then) or _may_fall_through(otherwise)
        case ast.While(ast.Constant(forever)) as last if forever:
            return any(isinstance(node, ast.Break) for node in ast.walk(last))
        case ast.Return() | ast.Raise():
            return False
    return True


def _chosen(context: Context, function: Definition, arguments: list[Value]) -> Signature | None:
    if not function.signatures:
        return None
    fitting = {
        tuple(wanted.element for wanted in signature.parameters if _is_number(wanted)): signature
        for signature in reversed(function.signatures)
        if len(signature.parameters) == len(arguments) and all(map(_fits, arguments, signature.parameters))
    }
    if not fitting:
        for argument, wanted in zip(arguments, function.signatures[0].parameters, strict=False):
            if wanted.ndim is not None:
                arrays.expect_type(context, argument, wanted)
        raise Unsupported(f"no signature of `{function}` fits its arguments")
    given = [build.scalar_type(argument) for argument in arguments if isinstance(argument, Expr)]
    cases = [tuple(type for type in case if isinstance(type, Scalar)) for case in reversed(fitting)]
    return fitting[overload(cases, given)]


def _is_number(type: ArgumentType) -> bool:
    return type.ndim is None and isinstance(type.element, Scalar)


def _fits(value: Value, wanted: ArgumentType) -> bool:
    if isinstance(value, View):
        return (value.element, len(value.open_axes)) == (wanted.element, wanted.ndim)
    if isinstance(value, Place):
        return ArgumentType(value.type) == wanted
    return isinstance(value, Expr) and _is_number(wanted)


def _as_declared(value: Value, type: ArgumentType) -> Value:
    return convert(number(value), type.element) if type.ndim is None and isinstance(type.element, Scalar) else value
