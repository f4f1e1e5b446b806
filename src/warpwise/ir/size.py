"""Whether a kernel is within the limits. It does not recurse, and looks at a shared expression once."""

from __future__ import annotations

from warpwise import limits
from warpwise.errors import Unsupported
from warpwise.ir.exprs import Apply, Call, Expr
from warpwise.ir.kernel import KernelDescriptor
from warpwise.ir.walk import operands, regions


def require_within_limits(kernel: KernelDescriptor) -> None:
    pending, ops, nodes = [(kernel.body, 0, kernel.span.line)], 0, 0
    measured: dict[int, tuple[int, int]] = {}
    while pending:
        region, depth, line = pending.pop()
        if depth > limits.DEEPEST_BLOCK:
            raise Unsupported(f"its branches and loops are nested more than {limits.DEEPEST_BLOCK} deep", line)
        if (ops := ops + len(region.ops)) > limits.MOST_OPS:
            raise Unsupported(f"it has more than {limits.MOST_OPS:,} ops", kernel.span.line)
        pending += ((inner, depth + 1, op.span.line) for op in region.ops for inner in regions(op))
        exprs = [(expr, op.span.line) for op in region.ops for expr in operands(op)]
        for expr, where in (*exprs, *((value, line) for value in region.values)):
            size, height = _measure(expr, measured)
            if height > limits.DEEPEST_EXPRESSION:
                raise Unsupported(f"an expression is nested more than {limits.DEEPEST_EXPRESSION} deep", where)
            if (nodes := nodes + size) > limits.MOST_OPERANDS:
                raise Unsupported(f"it has more than {limits.MOST_OPERANDS:,} operands", where)


def _measure(root: Expr, measured: dict[int, tuple[int, int]]) -> tuple[int, int]:
    """Its size and its height. A call counts with its function's body."""
    pending = [root]
    while pending:
        expr = pending[-1]
        parts = expr.operands if isinstance(expr, Apply | Call) else ()
        needed = (*parts, expr.function.body) if isinstance(expr, Call) else parts
        if missing := [part for part in needed if id(part) not in measured]:
            pending += missing
            continue
        size, height = (sum(measured[id(p)][0] for p in parts), max((measured[id(p)][1] for p in parts), default=0))
        own_size, own_height = measured[id(expr.function.body)] if isinstance(expr, Call) else (1, 1)
        measured[id(pending.pop())] = size + own_size, height + own_height
    return measured[id(root)]
