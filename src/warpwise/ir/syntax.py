"""What the printer and the parser of the text form agree on."""

from __future__ import annotations

import re
from dataclasses import MISSING, Field, fields
from typing import Any

from warpwise.ir import ops
from warpwise.ir.operators import Operator

MAGIC, VERSION = "warpwise-ir", 1
PLAIN_NAME = r"[A-Za-z_][\w.]*"
AXES = "xyz"

# Each infix operator's symbol, and how tightly it binds. The others are written as calls.
INFIX = {
    Operator.OR: ("||", 1),
    Operator.AND: ("&&", 2),
    Operator.EQ: ("==", 3),
    Operator.NE: ("!=", 3),
    Operator.LT: ("<", 3),
    Operator.LE: ("<=", 3),
    Operator.GT: (">", 3),
    Operator.GE: (">=", 3),
    Operator.ADD: ("+", 4),
    Operator.SUB: ("-", 4),
    Operator.MUL: ("*", 5),
    Operator.DIV: ("/", 5),
}

# The fields that have a syntax of their own, or that stand before the `=`.
KERNEL_SYNTAX = ("name", "bindings", "scalars", "body", "span")
BINDING_SYNTAX = ("name", "element_type", "element_count")
OP_SYNTAX = ("span", "result", "results", "counter", "carried", "body", "then", "otherwise")


def op_name(kind: type[ops.Op]) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])", "_", kind.__name__).lower()


OPS = {op_name(kind): kind for kind in vars(ops).values() if isinstance(kind, type) and ops.Op in kind.__mro__[1:]}


def plain_fields(kind: type, special: tuple[str, ...]) -> tuple[list[Field[Any]], list[Field[Any]]]:
    """The fields that must be given, which are written in order, and the others, which are written `name=value`."""
    plain = [field for field in fields(kind) if field.name not in special]
    return [field for field in plain if field.default is MISSING], [f for f in plain if f.default is not MISSING]
