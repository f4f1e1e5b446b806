"""Giving a kernel other thread ids, however its author has spelled the arithmetic on the old ones."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace

from warpwise.analysis.forms import Compound, Forms
from warpwise.analysis.polynomial import Polynomial
from warpwise.ir import build
from warpwise.ir.exprs import THREAD_IDS, Apply, Builtin, Call, Expr
from warpwise.ir.kernel import Dim3, KernelDescriptor
from warpwise.ir.operators import Operator
from warpwise.ir.ops import Region
from warpwise.ir.types import I32, U32
from warpwise.ir.walk import map_exprs
from warpwise.rewrite.shape import with_shape


def replace_ids(forms: Forms, region: Region, values: Mapping[Polynomial, Expr], rest: Mapping[Expr, Expr]) -> Region:
    """Each expression whose form is in `values` gives way to that value; then `rest` serves the builtins left over."""

    def replaced(expr: Expr) -> Expr:
        if isinstance(expr, Apply | Builtin) and build.is_integer(expr) and (known := values.get(forms.of(expr))):
            return build.cast(known, expr.type)
        if isinstance(expr, Apply | Call):
            return replace(expr, operands=tuple(map(replaced, expr.operands)))
        return rest.get(expr, expr)

    return map_exprs(region, replaced)


@dataclass(frozen=True, slots=True)
class Rows:
    """A flat block that its kernel cuts into rows, with `threadIdx.x / 32` and `% 32`, as a block with two axes."""

    kernel: KernelDescriptor
    block: Dim3

    def flattened(self, kernel: KernelDescriptor) -> KernelDescriptor:
        """From a kernel for two axes back to one for the flat block."""
        forms, (x, y, _) = Forms(kernel, self.block), THREAD_IDS
        parts = {x: build.binary(Operator.MOD, x, self.block[0]), y: build.binary(Operator.DIV, x, self.block[0])}
        whole: dict[Polynomial, Expr] = {forms.of(build.thread_number(self.block)): x}
        return replace(kernel, body=replace_ids(forms, kernel.body, whole, dict[Expr, Expr](parts.items())))


def find_rows(kernel: KernelDescriptor, block: Dim3) -> Rows | None:
    if block[1:] != (1, 1) or kernel.workgroup_size:
        return None
    forms = Forms(kernel, block)
    for unknown in list(forms.unknowns):
        match unknown.meaning:
            case Compound(Operator.DIV, (dividend, divisor)) if (
                dividend == forms.of(THREAD_IDS[0]) and divisor.constant
            ):
                if block[0] % divisor.constant == 0:
                    shape = divisor.constant, block[0] // divisor.constant, 1
                    return Rows(_with_rows(with_shape(kernel, block), forms, shape), shape)
    return None


def _with_rows(kernel: KernelDescriptor, forms: Forms, shape: Dim3) -> KernelDescriptor:
    x, y, _ = THREAD_IDS
    parts: dict[Polynomial, Expr] = {
        forms.of(build.binary(operator, build.cast(x, type), shape[0])): part
        for operator, part in ((Operator.MOD, x), (Operator.DIV, y))
        for type in (I32, U32)
    }
    rest: dict[Expr, Expr] = {x: build.thread_number(shape), y: build.zero(U32)}
    return replace(kernel, body=replace_ids(forms, kernel.body, parts, rest))
