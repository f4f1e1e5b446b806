"""Works out expressions that stand outside kernels. It calls nothing but a few pure functions of its own choice."""

from __future__ import annotations

import ast
import math
import operator
import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from types import ModuleType
from typing import Any

import numpy as np

from warpwise.errors import Unsupported
from warpwise.hardware.gpus import MAX_CONSTANT
from warpwise.ir.types import Scalar
from warpwise.read.python.symbols import TYPES, Scope, Symbol, dtype_of, symbol

_OPERATORS: dict[type[ast.AST], Callable[..., Any]] = {
    ast.Add: operator.add, ast.Sub: operator.sub, ast.Mult: operator.mul, ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv, ast.Mod: operator.mod, ast.Pow: operator.pow, ast.LShift: operator.lshift,
    ast.RShift: operator.rshift, ast.BitAnd: operator.and_, ast.BitOr: operator.or_, ast.BitXor: operator.xor,
    ast.USub: operator.neg, ast.UAdd: operator.pos, ast.Invert: operator.invert, ast.Not: operator.not_,
}  # fmt: skip
_SHARED_NAMES = ("ceil", "floor", "sqrt", "exp", "log", "log2", "log10", "sin", "cos", "tan", "prod")
_PURE: dict[str, Callable[..., Any]] = {
    **{f"builtins.{function.__name__}": function for function in (int, float, len, min, max, abs, round, tuple)},
    **{f"math.{name}": getattr(math, name) for name in _SHARED_NAMES},
    **{f"numpy.{name}": getattr(np, name) for name in (*_SHARED_NAMES, "dtype", "array", "asarray", "sum")},
    "numba.from_dtype": np.dtype,
    "numba.np.numpy_support.from_dtype": np.dtype,
}
_METHODS = ("astype", "reshape", "sum", "copy")
_MAKERS = {f"numpy.{name}": getattr(np, name) for name in ("zeros", "ones", "full", "arange", "linspace")}
_UNFILLED = ("numpy.empty", "numba.cuda.device_array", "numba.cuda.pinned_array", "numba.cuda.managed_array")
_RANDOM = ("numpy.random.random", "numpy.random.random_sample")
_LIKE = ("numpy.empty_like", "numpy.zeros_like", "numpy.ones_like", "numba.cuda.device_array_like")
_LARGEST_POWER = 1024


@dataclass(frozen=True, slots=True)
class HostArray:
    """An array in C order, of which all is known but its contents."""

    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    strides: None = None

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @staticmethod
    def like(array: Any) -> HostArray:
        if isinstance(array, np.ndarray) and not array.flags.c_contiguous:
            raise Unsupported("it is not in C order")
        return HostArray(array.shape, array.dtype)


@dataclass(frozen=True, slots=True)
class Namespace:
    """One of a live function's own modules, whose attributes `adopt` brings in by name."""

    live: ModuleType
    adopt: Callable[[str], object]


def evaluate(scope: Scope, node: ast.expr) -> Any:
    try:
        with warnings.catch_warnings(action="ignore"):
            return _evaluate(scope, node)
    except (ArithmeticError, AttributeError, LookupError, MemoryError, TypeError, ValueError):
        raise _unknown(node) from None


def attribute(base: object, name: str) -> object:
    if isinstance(base, Symbol):
        return symbol(f"{base.path}.{name}")
    if isinstance(base, Namespace) and hasattr(base.live, name):
        return base.adopt(name)
    if isinstance(base, np.ndarray | HostArray) and name in ("shape", "size", "dtype"):
        return getattr(base, name)
    if isinstance(base, Scalar) and name == "type":
        return base
    raise Unsupported(f"the attribute `.{name}` is not supported")


def _unknown(node: ast.expr) -> Unsupported:
    return Unsupported(f"`{ast.unparse(node)[:60]}` is not known without running the file")


def _evaluate(scope: Scope, node: ast.expr) -> Any:
    match node:
        case ast.Constant():
            return node.value
        case ast.Name():
            return scope.lookup(node.id)
        case ast.Attribute():
            return attribute(_evaluate(scope, node.value), node.attr)
        case ast.Tuple(items) | ast.List(items):
            return (tuple if isinstance(node, ast.Tuple) else list)(_evaluate(scope, item) for item in items)
        case ast.Subscript() if isinstance(items := _evaluate(scope, node.value), tuple | list):
            return items[_evaluate(scope, node.slice)]
        case ast.UnaryOp():
            return _OPERATORS[type(node.op)](_plain(_evaluate(scope, node.operand)))
        case ast.BinOp():
            left, right = _plain(_evaluate(scope, node.left)), _plain(_evaluate(scope, node.right))
            repeats = any(isinstance(side, tuple | list | str | bytes) for side in (left, right))
            explodes = isinstance(node.op, ast.Pow | ast.LShift) and np.max(right) > _LARGEST_POWER
            if not explodes and not (repeats and not isinstance(node.op, ast.Add)):
                return _OPERATORS[type(node.op)](left, right)
        case ast.Call():
            return _call(scope, node)
    raise _unknown(node)


def _plain(value: Any) -> Any:
    """As NumPy and Python take it."""
    if isinstance(value, tuple | list):
        return type(value)(map(_plain, value))
    if isinstance(value, Symbol):
        return {"builtins.float": float, "builtins.int": int}.get(value.path) or dtype_of(value)
    if value is None or isinstance(value, int | float | str | np.generic | np.ndarray | np.dtype):
        return value
    raise TypeError


def _call(scope: Scope, node: ast.Call) -> Any:
    def given() -> tuple[list[Any], dict[str, Any]]:
        named = {keyword.arg or "**": _plain(_evaluate(scope, keyword.value)) for keyword in node.keywords}
        return [_plain(_evaluate(scope, argument)) for argument in node.args], named

    if isinstance(node.func, ast.Attribute) and node.func.attr in _METHODS:
        owner = _evaluate(scope, node.func.value)
        if isinstance(owner, np.ndarray | HostArray):
            return _method(owner, node.func.attr, *given())
    callee = _evaluate(scope, node.func)
    path = callee.path if isinstance(callee, Symbol) else ""
    if path == "numba.cuda.to_device" or (path in _LIKE and len(node.args) == 1 and not node.keywords):
        return HostArray.like(_evaluate(scope, node.args[0]))
    if path == "numpy.random.rand" or path == "numpy.random.randn":
        return _unfilled(given()[0])
    if path in (*_UNFILLED, *_RANDOM, *_MAKERS, *_PURE, *TYPES):
        positional, named = given()
        if path in _MAKERS:
            return _made(path, positional, named)
        function = _PURE.get(path) or (dtype_of(callee).type if path in TYPES else _unfilled)
        return function(*positional, **named)
    raise _unknown(node)


def _unfilled(shape: Any, dtype: Any = float) -> HostArray:
    return HostArray(tuple(map(operator.index, shape if np.iterable(shape) else [shape])), np.dtype(dtype))


def _made(path: str, positional: list[Any], named: dict[str, Any]) -> Any:
    """Only what fits into constant memory is really made."""
    make = _MAKERS[path]
    if make is np.linspace or (make is np.arange and len(positional) > 1):
        step = positional[2] if len(positional) > 2 else named.get("num" if make is np.linspace else "step", 1)
        if (step if make is np.linspace else (positional[1] - positional[0]) / step) > MAX_CONSTANT:
            raise MemoryError
    elif (outline := _unfilled(positional[0])).size > MAX_CONSTANT and "order" not in named:
        return replace(outline, dtype=make(0, *positional[1:], **named).dtype)
    elif outline.size > MAX_CONSTANT:
        raise MemoryError
    return make(*positional, **named)


def _method(owner: Any, name: str, positional: list[Any], named: dict[str, Any]) -> Any:
    if isinstance(owner, np.ndarray):
        return getattr(owner, name)(*positional, **named)
    if name == "astype" and not named:
        return replace(owner, dtype=np.dtype(*positional))
    if name == "reshape" and not named:
        return replace(owner, shape=np.broadcast_to(0, owner.size).reshape(*positional).shape)
    raise TypeError
