"""Index forms against brute force, with C's arithmetic spelled out in Python integers."""

import operator
from math import prod

from fuzz.dice import Dice, drawn
from fuzz.effort import SCALE, examples
from hypothesis import given

from warpwise.analysis.forms import Compound, Forms
from warpwise.ir import build
from warpwise.ir.exprs import BLOCK_IDS, THREAD_IDS, Apply, Const, Var
from warpwise.ir.kernel import KernelDescriptor
from warpwise.ir.operators import Operator
from warpwise.ir.ops import Region
from warpwise.ir.types import BOOL, I32, I64, U8, U32, Scalar

BLOCK = (8, 3, 1)
X, Y, BLOCK_X = THREAD_IDS[0], THREAD_IDS[1], BLOCK_IDS[0]
SCALARS = (Var(I32, "n"), Var(U32, "u"), Var(I64, "wide"), Var(U8, "byte"))
TYPES = (I32, U32, I64, Scalar.U64)
ORDERS = (Operator.LT, Operator.LE, Operator.GT, Operator.GE, Operator.EQ, Operator.NE)


def quotient(a, b):
    return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


MEANINGS = {
    **{Operator.ADD: operator.add, Operator.SUB: operator.sub, Operator.MUL: operator.mul, Operator.DIV: quotient},
    **{Operator.MOD: lambda a, b: a - quotient(a, b) * b, Operator.MIN: min, Operator.MAX: max},
    **{Operator.SHL: operator.lshift, Operator.SHR: operator.rshift, Operator.BIT_AND: operator.and_},
    **{Operator.BIT_XOR: operator.xor, Operator.NEG: operator.neg, Operator.CAST: int},
    **{order: getattr(operator, order.name.lower()) for order in ORDERS},
    Operator.SELECT: lambda condition, yes, no: yes if condition else no,
}
BINARY = (*list(MEANINGS)[:3] * 3, *list(MEANINGS)[3:11])


def wrapped(value, type):
    low, high = type.limits
    return (value - low) % (high - low + 1) + low


def brute_force(expr, point):
    """Raises ArithmeticError where C leaves the result undefined."""
    if not isinstance(expr, Apply):
        return int(expr.value) if isinstance(expr, Const) else point[expr]
    exact = MEANINGS[expr.operator](*(brute_force(operand, point) for operand in expr.operands))
    if (
        expr.type.is_signed
        and expr.operator not in (Operator.CAST, Operator.SHL)
        and wrapped(exact, expr.type) != exact
    ):
        raise OverflowError
    return wrapped(exact, expr.type)


def by_form(forms, form, point):
    def unknown(number):
        meaning, (low, high) = forms.unknowns[number].meaning, forms.unknowns[number].range
        if isinstance(meaning, Compound):
            operands = [by_form(forms, operand, point) for operand in meaning.operands]
            value = wrapped(MEANINGS[meaning.operator](*operands) if len(operands) > 1 else operands[0], meaning.type)
        else:
            value = point[meaning]
        assert low <= value <= high
        return value

    return sum(coefficient * prod(map(unknown, monomial)) for monomial, coefficient in form.terms)


def expression(dice, type, depth):
    kind = dice.weighted({"leaf": 1, "binary": 8, "cast": 2, "select": 1, "negate": 1}) if depth else "leaf"
    if kind == "leaf":
        number = build.const(wrapped(dice.pick(1, 0, 2, 3, 8, -1, -5, 255, 1 << 31), type), type)
        return build.cast(dice.pick(X, X, Y, BLOCK_X, number, number, dice.pick(*SCALARS)), type)
    if kind == "cast":
        return build.cast(
            build.cast(expression(dice, dice.pick(*TYPES), depth - 1), dice.pick(*TYPES, U8, Scalar.I16)), type
        )
    left = expression(dice, type, depth - 1)
    if kind == "negate":
        return Apply(Operator.NEG, (left,), type)
    right, chosen = expression(dice, type, dice.below(depth)), dice.pick(*BINARY)
    if kind == "select":
        return Apply(Operator.SELECT, (comparison(dice, depth - 1), left, right), type)
    if chosen in (Operator.SHL, Operator.SHR) or (
        chosen in (Operator.DIV, Operator.MOD, Operator.BIT_AND) and dice.chance(80)
    ):
        right = build.const(dice.pick(1, 2, 3, 4, 7, 8, 31), type)
    return Apply(chosen, (left, right), type)


def comparison(dice, depth):
    type = dice.pick(*TYPES)
    return Apply(
        dice.pick(*ORDERS), (expression(dice, type, depth), expression(dice, type, dice.below(depth + 1))), BOOL
    )


def question(dice):
    values = (0, 1, 5, -1, -7, 256, (1 << 31) - 1, 1 << 31, 1 << 63)
    point = {scalar: wrapped(dice.pick(*values), scalar.type) for scalar in SCALARS}
    return comparison(dice, dice.between(1, 4)), point | {
        Y: dice.below(BLOCK[1]),
        BLOCK_X: dice.pick(0, 1, 249_999_999),
    }


def compared_values(condition, point):
    """Asserts all that the forms say of a comparison and its left side, for each thread along x."""
    forms, expr, values = Forms(KernelDescriptor("k", (), SCALARS, Region()), BLOCK), condition.operands[0], {}
    form = forms.of(expr)
    for x in range(BLOCK[0]):
        try:
            holds, values[x] = (brute_force(each, point | {X: x}) for each in (condition, expr))
        except ArithmeticError:
            continue
        assert by_form(forms, form, point | {X: x}) == values[x]
        assert forms.range(form)[0] <= values[x] <= forms.range(form)[1]
        assert forms.decided(condition) in (None, holds)
        if x - 1 in values:
            step, slope, direction = values[x] - values[x - 1], forms.slope(form, X), forms.direction(form, X)
            assert slope is None or by_form(forms, slope, point) == step
            assert direction is None or step == 0 or step * direction > 0
    return len(values)


@examples(100)
@given(drawn(question))
def test_drawn_forms_equal_their_expressions(asked):
    compared_values(*asked)


def test_seeded_forms_equal_their_expressions():
    count = 2000 * SCALE
    assert sum(bool(compared_values(*question(Dice.seeded(seed)))) for seed in range(count)) > count * 0.7
