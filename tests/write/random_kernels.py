"""Random kernels for one thread, with few names so that the versions of each overlap."""

import random

import numpy as np

from warpwise.ir import build
from warpwise.ir.exprs import Apply, Var
from warpwise.ir.kernel import BindingSlot, KernelDescriptor
from warpwise.ir.launch import Buffer, Launch
from warpwise.ir.operators import COMPARISONS, Operator
from warpwise.ir.ops import Address, Atomic, AtomicKind, Carry, Exit, For, If, Let, Load, Region, Store
from warpwise.ir.types import BOOL, F32, F64, I32, I64, U32, Scalar

CELLS = 16
INTEGER_OPERATORS = [Operator(name) for name in ("add", "sub", "mul", "bit_and", "bit_or", "bit_xor", "min", "max")]
CONTENTS = {"a": np.arange(CELLS, dtype=np.int32) * 7 - 20, "out": np.zeros(4096, np.int64)}
LAUNCH = Launch((1, 1, 1), (1, 1, 1), {"n": 3}, {name: Buffer(a.nbytes, a) for name, a in CONTENTS.items()})


class RandomKernel:
    def __init__(self, seed, types):
        self.random, self.types, self.stores = random.Random(seed), types, 0
        n = Var(I32, "n")
        bindings = BindingSlot(0, "a", I32), BindingSlot(1, "out", I64)
        self.kernel = KernelDescriptor(f"random_{seed}", bindings, (n,), self.region([n], 14, 3, (), None, Exit.YIELD))

    def var(self, type=None):
        return Var(type or self.random.choice(self.types), self.random.choice(["x", "x", "y", None, None]))

    def leaf(self, type, scope):
        if self.random.random() < 0.2:
            return build.const(self.random.choice([0, 1, 2, -3, 200, 70000, -(2**31), 2**32 - 1, 0.1]), type)
        return self.converted(self.random.choice(scope[-self.random.choice([1, 2, 4, 99]) :]), type)

    def converted(self, value, type):
        if value.type.is_float and not type.is_float:  # C++ leaves a float out of range undefined
            value = build.less(value, build.const(1.5, value.type))
        return build.cast(value, type)

    def expr(self, type, scope, depth=2):
        pick, kind = self.random.choice, self.random.random()
        if not depth or kind < 0.3:
            return self.leaf(type, scope)

        def operand(of=type):
            return self.expr(of, scope, depth - 1)

        if kind < 0.4:
            return build.select(operand(BOOL), operand(), operand())
        if kind < 0.5:
            return self.converted(operand(pick(self.types)), type)
        if type is BOOL:
            if kind < 0.6:
                return Apply(Operator.NOT, (operand(),), BOOL)
            if kind < 0.7:
                return build.binary(pick([Operator.AND, Operator.OR, Operator.BIT_XOR]), operand(), operand())
            compared = pick(self.types)
            return build.binary(pick(sorted(COMPARISONS)), operand(compared), operand(compared))
        if kind < 0.57:
            return Apply(Operator.NEG if type.is_float else pick([Operator.NEG, Operator.BIT_NOT]), (operand(),), type)
        if type.is_float:
            return build.binary(pick([Operator.ADD, Operator.SUB, Operator.MUL]), operand(), operand())
        if kind < 0.7:
            return build.binary(pick([Operator.SHL, Operator.SHR, Operator.DIV, Operator.MOD]), operand(), 3)
        return build.binary(pick(INTEGER_OPERATORS), operand(), operand())

    def address(self, scope):
        index = self.expr(U32, scope, 1) if self.random.random() < 0.5 else build.const(1, U32)
        return Address(0, build.binary(Operator.MOD, index, CELLS))

    def handed(self, variables, scope):
        """Mostly plain variables, which makes swaps and shared homes likely."""
        alike = ([var for var in scope if var.type is wanted.type] for wanted in variables)
        return tuple(
            self.random.choice(found[-3:]) if found and self.random.random() < 0.7 else self.expr(wanted.type, scope)
            for wanted, found in zip(variables, alike, strict=True)
        )

    def region(self, scope, length, depth, yields, carried, exit):
        scope, ops = list(scope), []
        for _ in range(length):
            op, defined = self.op(scope, depth, carried)
            ops.append(op)
            scope += defined
        wanted = yields if exit is Exit.YIELD else () if exit is Exit.RETURN else carried
        return Region(tuple(ops), self.handed(wanted, scope), exit)

    def op(self, scope, depth, carried):
        kind, result = self.random.random() * (1 if depth else 0.75), self.var(I32)
        if kind < 0.2:
            result = self.var()
            return Let(result, self.expr(result.type, scope)), [result]
        if kind < 0.38:
            return Load(result, self.address(scope)), [result]
        if kind < 0.42:
            return Atomic(result, AtomicKind.ADD, self.address(scope), self.expr(I32, scope, 1)), [result]
        if kind < 0.52:
            return Store(self.address(scope), self.expr(I32, scope)), []
        if kind < 0.75:
            self.stores += 1
            return Store(Address(1, build.const(self.stores)), self.observed(scope)), []
        return self.branch(scope, depth, carried) if kind < 0.9 else self.loop(scope, depth)

    def observed(self, scope):
        value = self.expr(self.random.choice(self.types), scope, 1)
        if value.type in (F32, F64):  # the bits of a NaN are not defined
            wide = build.cast(value, F64)
            is_nan = Apply(Operator.IS_NAN, (wide,), BOOL)
            return build.select(is_nan, build.const(1, I64), Apply(Operator.BITCAST, (wide,), I64))
        return build.cast(value, I64)

    def branch(self, scope, depth, carried):
        results = [self.var() for _ in range(self.random.randrange(3))]
        exits = [Exit.YIELD, self.random.choice([Exit.YIELD] * 2 + [Exit.BREAK, Exit.CONTINUE] * (carried is not None))]
        self.random.shuffle(exits)
        arms = (self.region(scope, self.random.randrange(4), depth - 1, results, carried, exit) for exit in exits)
        return If(self.expr(BOOL, scope), *arms, tuple(results)), results

    def loop(self, scope, depth):
        counter, inside = self.var(I32), [self.var() for _ in range(self.random.randrange(4))]
        initial = self.handed(inside, scope)
        carried = tuple(Carry(var, first, Var(var.type, var.name)) for var, first in zip(inside, initial, strict=True))
        start = build.binary(Operator.BIT_AND, self.expr(I32, scope, 1), 1)
        body = self.region([*scope, counter, *inside], self.random.randrange(6), depth - 1, inside, inside, Exit.YIELD)
        loop = For(counter, start, build.less(counter, 3), build.add(counter, 1), body, carried)
        return loop, [carry.result for carry in carried]


def random_kernel(seed):
    """Even seeds have one type, and stress the variables. Odd ones have all, and stress the conversions."""
    return RandomKernel(seed, list(Scalar) if seed % 2 else [I32]).kernel
