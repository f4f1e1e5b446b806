"""The names of a file that is never run. A name has a meaning only if the file gives it just one."""

from __future__ import annotations

import ast
import builtins
import math
from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from warpwise.errors import Unsupported
from warpwise.read.python.constants import HostArray, evaluate
from warpwise.read.python.signatures import signatures_of
from warpwise.read.python.symbols import TYPES, Definition, Symbol, Text, symbol

_Function = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda
_Comprehension = ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp
_OWNERS = _Function | _Comprehension | ast.ClassDef
JIT = Symbol("numba.cuda.jit")
_COMPILERS = (JIT, *map(Symbol, ("numba.jit", "numba.njit", "numba.extending.register_jitable")))
_STARRED = {
    "math": {name for name in dir(math) if not name.startswith("_")},
    "numpy": set(np.__all__),
    "numba": {"cuda", "jit", "njit", "void", "from_dtype", "types"}
    | {name.removeprefix("numba.") for name in TYPES if name.startswith("numba.") and name != "numba.bool"},
}
_LOOKS = ("shape", "size", "dtype", "ndim", "sum", "astype", "copy")
_LOOKERS = tuple(map(Symbol, ("builtins.len", "builtins.print", "numpy.array", "numpy.dtype", "numba.cuda.to_device")))


class FileScope:
    """The module, or a function or class in it."""

    def __init__(self, node: ast.AST, text: Text, outer: FileScope | None = None) -> None:
        self.node, self.text, self._outer = node, text, outer
        self.own_nodes = list(own_nodes(node))
        self._bindings: defaultdict[str, list[ast.AST]] = defaultdict(list)
        self._values: dict[str, object] = {}
        self._pending: set[str] = set()
        self._stars: list[str] = []
        self._parents = {child: parent for parent in (node, *self.own_nodes) for child in ast.iter_child_nodes(parent)}
        for each in self.own_nodes:
            self._note_binding(each)
        # A function does not see the names of a class around it.
        self.around = outer if outer and isinstance(node, ast.ClassDef) else self
        self.inner = [FileScope(each, text, self.around) for each in self.own_nodes if isinstance(each, _OWNERS)]

    def all_scopes(self) -> Iterator[FileScope]:
        yield self
        for scope in self.inner:
            yield from scope.all_scopes()

    @property
    def names(self) -> list[str]:
        return [*self._bindings, *(self._outer.names if self._outer else ())]

    def lookup(self, name: str) -> object:
        if name not in self._bindings:
            return self._outer.lookup(name) if self._outer else self._predefined(name)
        if name not in self._values:
            if name in self._pending:
                raise Unsupported(f"`{name}` is defined by itself")
            self._pending.add(name)
            try:
                self._values[name] = self._meaning(name)
            finally:
                self._pending.remove(name)
        return self._values[name]

    def decorator(self, node: ast.FunctionDef) -> tuple[Symbol, ast.expr] | None:
        """The one by which Numba compiles the function."""
        for decorator in node.decorator_list:
            meaning = self.attempt(decorator.func if isinstance(decorator, ast.Call) else decorator)
            if isinstance(meaning, Symbol) and meaning in _COMPILERS:
                return meaning, decorator
        return None

    def definition(self, node: ast.FunctionDef) -> Definition:
        if (found := self.decorator(node)) is None:
            raise Unsupported(f"`{node.name}` has no decorator that is known to be Numba's `cuda.jit`")
        if found[1] is not node.decorator_list[-1]:
            raise Unsupported(f"`{node.name}` goes through `@{ast.unparse(node.decorator_list[-1])}` before Numba")
        return Definition(node, self.around, self.text, signatures_of(self, found[1]))

    def attempt(self, node: ast.expr) -> object:
        try:
            return evaluate(self, node)
        except Unsupported:
            return None

    def _note_binding(self, node: ast.AST) -> None:
        match node:
            case ast.alias("*") if isinstance(statement := self._parents[node], ast.ImportFrom):
                self._stars.append(statement.module or ".")
            case ast.alias(name, asname):
                self._bindings[asname or name.partition(".")[0]].append(node)
            case ast.Name(name, ast.Store()) | ast.arg(name) | ast.FunctionDef(name) | ast.ClassDef(name):
                self._bindings[name].append(node)
            case ast.ExceptHandler(name=str(name)) | ast.MatchAs(name=str(name)):
                self._bindings[name].append(node)

    def _predefined(self, name: str) -> object:
        for module in reversed(self._stars):
            if name in _STARRED.get(module, ()):
                return symbol(f"{module}.{name}")
        if hasattr(builtins, name):
            return Symbol(f"builtins.{name}")
        raise Unsupported(f"`{name}` is not defined in this file")

    def _meaning(self, name: str) -> object:
        bindings = self._bindings[name]
        if isinstance(bindings[0], ast.alias):  # a kernel runs only where the import has worked
            bindings = bindings[:1] + [binding for binding in bindings[1:] if not self._is_fallback(binding)]
        shared = (node for node in ast.walk(self.node) if isinstance(node, ast.Global | ast.Nonlocal))
        if any(name in node.names for node in shared):
            raise Unsupported(f"`{name}` is declared `global` or `nonlocal`, so a function may change it")
        try:
            values = [self._bound_value(name, binding) for binding in bindings]
        except Unsupported:
            if len(bindings) == 1:
                raise
            values = []
        if not values or any(not _same(value, values[0]) for value in values[1:]):
            raise Unsupported(f"`{name}` is assigned more than once")
        if isinstance(values[0], np.ndarray | list) and self._may_change(name):
            if isinstance(values[0], list):
                raise Unsupported(f"the list `{name}` may change while the file runs")
            return HostArray.like(values[0])
        return values[0]

    def _is_fallback(self, binding: ast.AST) -> bool:
        return isinstance(self._parents.get(self._parents[binding]), ast.ExceptHandler)

    def _bound_value(self, name: str, binding: ast.AST) -> object:
        parent = self._parents[binding]
        match binding, parent:
            case ast.alias(module, asname), ast.Import():
                return symbol(module if asname else name)
            case ast.alias(imported), ast.ImportFrom(module, _, level):
                return symbol(f"{'.' * level}{module or ''}.{imported}")
            case ast.FunctionDef() as function, _:
                return self.definition(function)
            case ast.ClassDef(), _:
                raise Unsupported(f"`{name}` is a class, and classes are not supported")
            case ast.arg(), _:
                raise Unsupported(f"`{name}` is a parameter of `{getattr(self.node, 'name', 'a lambda')}`")
            case _, ast.Assign(value=value) | ast.AnnAssign(value=ast.expr() as value):
                return self._assigned(name, value)
            case _, ast.Tuple(targets) if isinstance(statement := self._parents[parent], ast.Assign):
                items = self._assigned(name, statement.value)
                if isinstance(items, tuple) and all(isinstance(target, ast.Name) for target in targets):
                    for target, item in zip(targets, items, strict=False):
                        if target is binding and not isinstance(item, np.ndarray | list):
                            return item
        raise Unsupported(f"`{name}` has no value that is known without running the file")

    def _assigned(self, name: str, value: ast.expr) -> object:
        try:
            return evaluate(self, value)
        except Unsupported as error:
            raise Unsupported(f"`{name}` is no constant: {error.reason}") from None

    def _may_change(self, name: str) -> bool:
        """Whether host code does more with the array than look at it."""
        for scope in self.all_scopes():
            if isinstance(scope.node, ast.FunctionDef) and scope._outer and scope._outer.decorator(scope.node):
                continue
            for node in scope.own_nodes:
                if isinstance(node, ast.Name) and node.id == name and not scope._only_looks(node):
                    return True
        return False

    def _only_looks(self, node: ast.Name) -> bool:
        match self._parents[node]:
            case ast.Attribute(attr=attribute, ctx=ast.Load()):
                return attribute in _LOOKS
            case ast.Call(function):
                return self.attempt(function) in _LOOKERS if isinstance(function, ast.Name | ast.Attribute) else False
            case ast.Assign(targets):
                return targets == [node]
            case ast.AnnAssign(target):
                return target is node
            case parent:
                return isinstance(parent, ast.BinOp | ast.UnaryOp | ast.Compare)


def own_nodes(owner: ast.AST) -> Iterator[ast.AST]:
    """In the order of the text, and without what is inside the functions and classes among them."""
    pending = list(ast.iter_child_nodes(owner))[::-1]
    while pending:
        yield (node := pending.pop())
        if not isinstance(node, _OWNERS):
            pending += reversed(list(ast.iter_child_nodes(node)))


def _same(first: object, second: object) -> bool:
    return not isinstance(first, np.ndarray | Definition) and repr(first) == repr(second)
