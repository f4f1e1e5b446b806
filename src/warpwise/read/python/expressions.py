"""Expressions, in the order in which Python evaluates them."""

from __future__ import annotations

import ast
from collections.abc import Callable, Sequence

import numpy as np

from warpwise.errors import Unsupported
from warpwise.ir import build
from warpwise.ir.exprs import Const, Expr
from warpwise.ir.operators import Operator
from warpwise.ir.ops import Span
from warpwise.ir.types import BOOL, I64, Scalar
from warpwise.read.python import arrays, calls, constants, intrinsics, memory, operations
from warpwise.read.python.arguments import type_of
from warpwise.read.python.context import Context, number
from warpwise.read.python.promotion import convert, unify
from warpwise.read.python.symbols import Symbol
from warpwise.read.python.values import NONE, Static, Unreadable, Value, View

_CONSTRUCTS = {
    ast.List: "a list",
    ast.ListComp: "a list comprehension",
    ast.Dict: "a dictionary",
    ast.Set: "a set",
    ast.GeneratorExp: "a generator",
    ast.JoinedStr: "an f-string",
    ast.NamedExpr: "`:=`",
    ast.Starred: "`*` before a value",
    ast.Import: "`import` inside a kernel",
    ast.ImportFrom: "`import` inside a kernel",
    ast.FunctionDef: "a function inside a kernel",
}


def unknown_construct(node: ast.AST) -> Unsupported:
    return Unsupported(f"{_CONSTRUCTS.get(type(node)) or f'`{type(node).__name__.lower()}`'} is not supported")


def value(context: Context, node: ast.expr) -> Value:
    with context.located(node):
        result = _value(context, node)
        if isinstance(result, Unreadable):
            raise Unsupported(f"`{ast.unparse(node)}` {result.reason}")
        return result


def _value(context: Context, node: ast.expr) -> Value:
    span = context.span(node)
    match node:
        case ast.Constant():
            return lift(context, node.value)
        case ast.Name():
            return _name(context, node.id)
        case ast.Tuple():
            return tuple(value(context, item) for item in node.elts)
        case ast.Attribute() | ast.Subscript():
            return arrays.read(context, target(context, node), span)
        case ast.BinOp():
            left, right = (number(value(context, side)) for side in (node.left, node.right))
            return operations.binary(context, node.op, left, right, span)
        case ast.UnaryOp(ast.Not()):
            return build.negate(condition(context, node.operand))
        case ast.UnaryOp():
            return operations.unary(context, node.op, number(value(context, node.operand)))
        case ast.BoolOp():
            return _short_circuit(context, node, node.values, lambda operand: number(value(context, operand)))
        case ast.Compare():
            return _chain(context, value(context, node.left), node.ops, node.comparators, span)
        case ast.IfExp():
            test = condition(context, node.test)
            return choose(context, test, lambda: value(context, node.body), lambda: value(context, node.orelse), span)
        case ast.Call():
            return calls.call(context, node)
    raise unknown_construct(node)


def condition(context: Context, node: ast.expr) -> Expr:
    if isinstance(node, ast.BoolOp):
        return _short_circuit(context, node, node.values, lambda operand: condition(context, operand))
    return convert(number(value(context, node)), BOOL)


def choose(
    context: Context, test: Expr, then: Callable[[], Value | None], otherwise: Callable[[], Value | None], span: Span
) -> Value:
    if isinstance(test, Const):
        chosen = then() if test.value else otherwise()
        return NONE if chosen is None else chosen
    return context.flow.fork(test, context.flow.aside(then), context.flow.aside(otherwise), span)


def lift(context: Context, meaning: object, name: str | None = None) -> Value:
    """What something from outside the kernel is inside it."""
    if isinstance(meaning, tuple):
        return tuple(lift(context, item) for item in meaning)
    if isinstance(meaning, np.ndarray):
        return memory.constant_array(context, meaning, name or "table")
    if isinstance(meaning, complex):
        raise Unsupported("complex numbers are not supported")
    if isinstance(meaning, int | float | np.generic):
        type = type_of(meaning).element
        assert isinstance(type, Scalar)
        plain = meaning.item() if isinstance(meaning, np.generic) else meaning
        return build.const(plain, type, None if type is BOOL else name)
    if isinstance(meaning, constants.HostArray):
        raise Unsupported(f"the contents of `{name}` are not known without running the file")
    if isinstance(meaning, Symbol) and meaning.path in intrinsics.REGISTERS:
        return intrinsics.REGISTERS[meaning.path]
    return NONE if meaning is None else Static(meaning)


def target(context: Context, node: ast.Attribute | ast.Subscript) -> Value:
    """As `value`, but an element is not loaded yet."""
    base = value(context, node.value)
    if isinstance(node, ast.Attribute):
        return _attribute(context, base, node.attr)
    if isinstance(base, tuple):
        return _from_tuple(context, base, node.slice)
    if isinstance(node.slice, ast.Tuple):
        return arrays.subscript(context, base, [_index(context, item) for item in node.slice.elts])
    index = _index(context, node.slice)
    return arrays.subscript(context, base, index if isinstance(index, tuple) else [index])


def item(context: Context, items: tuple[Value, ...], index: Value) -> Value:
    position = convert(context.integer(index, "an index"), I64)
    if known := context.constant(position):
        if not -len(items) <= known.value < len(items):
            if isinstance(items, arrays.Shape):
                arrays.expect_more_axes(context, items.array)
            raise Unsupported(f"a tuple of {len(items)} has no item {known.value}")
        return items[int(known.value)]
    numbers = list(map(number, items))
    if len({each.type for each in numbers}) != 1:
        raise Unsupported("a tuple of mixed types needs a constant index")
    chosen = numbers[-1]
    for at in reversed(range(len(numbers) - 1)):
        hit = build.any_of(build.binary(Operator.EQ, position, spelled) for spelled in (at, at - len(numbers)))
        chosen = build.select(hit, numbers[at], chosen)
    return chosen


def _name(context: Context, name: str) -> Value:
    if name in context.flow.names:
        return context.flow.names[name]
    definition = context.frame.definition
    stored = (node for node in ast.walk(definition.node) if isinstance(node, ast.Name))
    if any(node.id == name and isinstance(node.ctx, ast.Store) for node in stored):
        raise Unsupported(f"`{name}` is read before it is assigned")
    return lift(context, definition.scope.lookup(name), name)


def _attribute(context: Context, base: Value, name: str) -> Value:
    if isinstance(base, Static):
        return lift(context, constants.attribute(base.meaning, name), name.upper())
    if name not in ("shape", "size", "ndim", "dtype") or not isinstance(base, View | Expr):
        return arrays.field(context, base, name)
    if not isinstance(base, View):
        arrays.expect_more_axes(context, base)
        raise Unsupported(f"a number has no `.{name}`")
    if name == "dtype":
        return Static(base.element)
    if name == "ndim":
        return build.const(len(base.open_axes), I64)
    shape = arrays.shape(base)
    return shape if name == "shape" else arrays.product(list(map(number, shape)))


def _index(context: Context, node: ast.expr) -> Value | arrays.Slice:
    if not isinstance(node, ast.Slice):
        return value(context, node)
    if node.step:
        raise Unsupported("a slice with a step is not supported")
    return arrays.Slice(*(value(context, end) if end else None for end in (node.lower, node.upper)))


def _from_tuple(context: Context, items: tuple[Value, ...], node: ast.expr) -> Value:
    if not isinstance(node, ast.Slice):
        return item(context, items, value(context, node))
    ends = (node.lower, node.upper, node.step)
    start, stop, step = (context.whole_constant(value(context, e), "a tuple's slice") if e else None for e in ends)
    if step == 0:
        raise Unsupported("the step of a slice is zero")
    return items[start:stop:step]


def _short_circuit(
    context: Context, node: ast.BoolOp, operands: Sequence[ast.expr], read: Callable[[ast.expr], Expr]
) -> Expr:
    first = read(operands[0])
    if len(operands) == 1:
        return first
    return _and_or(
        context,
        isinstance(node.op, ast.And),
        first,
        lambda: _short_circuit(context, node, operands[1:], read),
        context.span(node),
    )


def _and_or(context: Context, is_and: bool, first: Expr, rest: Callable[[], Expr], span: Span) -> Expr:
    flow, test = context.flow, convert(first, BOOL)
    second = flow.aside(rest)
    if second.is_speculable and unify(build.scalar_type(first), build.scalar_type(number(second.value))) is BOOL:
        return (build.all_of if is_and else build.any_of)([first, number(second.value)])
    settled = flow.aside(lambda: build.const(not is_and, BOOL) if first.type is BOOL else first)
    return number(flow.fork(test, second, settled, span) if is_and else flow.fork(test, settled, second, span))


def _chain(context: Context, left: Value, operators: list[ast.cmpop], others: list[ast.expr], span: Span) -> Expr:
    right = value(context, others[0])
    test = _compare(context, operators[0], left, right)
    if len(operators) == 1:
        return test
    return _and_or(context, True, test, lambda: _chain(context, right, operators[1:], others[1:], span), span)


def _compare(context: Context, operator: ast.cmpop, left: Value, right: Value) -> Expr:
    if isinstance(operator, ast.Is | ast.IsNot) and right is NONE:
        return build.const((left is NONE) == isinstance(operator, ast.Is), BOOL)
    if isinstance(operator, ast.In | ast.NotIn) and isinstance(right, tuple):
        found = build.any_of(operations.compare(context, ast.Eq(), number(left), number(each)) for each in right)
        return found if isinstance(operator, ast.In) else build.negate(found)
    return operations.compare(context, operator, number(left), number(right))
