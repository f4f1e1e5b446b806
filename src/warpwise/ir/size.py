"""Whether a kernel is within the limits."""

from __future__ import annotations

from warpwise import limits
from warpwise.errors import Unsupported
from warpwise.ir.exprs import Apply, Call, Expr, Var
from warpwise.ir.kernel import KernelDescriptor
from warpwise.ir.walk import operands, regions


def require_within_limits(kernel: KernelDescriptor) -> None:
    pending, ops, nodes = [(kernel.body, 0, kernel.span.line)], 0, 0
    ruler = _Ruler()
    while pending:
        region, depth, line = pending.pop()
        if depth > limits.DEEPEST_BLOCK:
            raise Unsupported(f"its branches and loops are nested more than {limits.DEEPEST_BLOCK} deep", line)
        if (ops := ops + len(region.ops)) > limits.MOST_OPS:
            raise Unsupported(f"it has more than {limits.MOST_OPS:,} ops", kernel.span.line)
        pending += ((inner, depth + 1, op.span.line) for op in region.ops for inner in regions(op))
        exprs = [(expr, op.span.line) for op in region.ops for expr in operands(op)]
        for expr, where in (*exprs, *((value, line) for value in region.values)):
            size, height = ruler.measure(expr)
            if height > limits.DEEPEST_EXPRESSION:
                raise Unsupported(f"an expression is nested more than {limits.DEEPEST_EXPRESSION} deep", where)
            if (nodes := nodes + size) > limits.MOST_OPERANDS:
                raise Unsupported(f"it has more than {limits.MOST_OPERANDS:,} operands", where)


class _Ruler:
    """Measures expressions as if their calls were written out, which may take exponential time if they are."""

    def __init__(self) -> None:
        self._measures: dict[int, tuple[int, int]] = {}
        self._uses: dict[tuple[int, Var], int] = {}

    def measure(self, expr: Expr, depth: int = 1) -> tuple[int, int]:
        """Its size and its height."""
        if not isinstance(expr, Apply | Call) or depth > limits.DEEPEST_EXPRESSION:
            return 1, 1
        if id(expr) not in self._measures:
            size, height = self.measure(expr.function.body, depth + 1) if isinstance(expr, Call) else (1, 1)
            parts = [(times, *self.measure(operand, depth + 1)) for times, operand in self._copies(expr)]
            size += sum(times * part for times, part, _ in parts)
            self._measures[id(expr)] = size, height + max((part for _, _, part in parts), default=0)
        return self._measures[id(expr)]

    def _copies(self, expr: Apply | Call) -> list[tuple[int, Expr]]:
        if isinstance(expr, Apply):
            return [(1, operand) for operand in expr.operands]
        times = (max(self._count(parameter, expr.function.body), 1) for parameter in expr.function.parameters)
        return list(zip(times, expr.operands, strict=True))

    def _count(self, variable: Var, expr: Expr) -> int:
        if not isinstance(expr, Apply | Call):
            return expr is variable
        if (key := (id(expr), variable)) not in self._uses:
            self._uses[key] = sum(times * self._count(variable, operand) for times, operand in self._copies(expr))
        return self._uses[key]
