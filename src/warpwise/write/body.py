"""Prints statements."""

from __future__ import annotations

from collections.abc import Iterable

from warpwise.ir import build
from warpwise.ir.exprs import Apply, Expr, Var, variables
from warpwise.ir.operators import COMPARISONS, Operator
from warpwise.ir.ops import (
    FULL_UNROLL,
    AsyncWait,
    Atomic,
    Barrier,
    Fence,
    For,
    If,
    Load,
    Loop,
    Op,
    Shuffle,
    Store,
    Trap,
    Vote,
)
from warpwise.ir.source import Comment
from warpwise.ir.types import BOOL, Type
from warpwise.write import conversions
from warpwise.write.expressions import INFIX, ExpressionPrinter, Level
from warpwise.write.layout import WIDTH, Comments, columns, wrapped
from warpwise.write.lowered import StartCopy
from warpwise.write.names import Names
from warpwise.write.statements import Assign, Branch, Jump, Perform, Program, Repeat, Statement, every_statement

_ROLES: dict[type, str] = {Atomic: "previous", Shuffle: "shuffled", Vote: "vote"}


class BodyPrinter:
    def __init__(
        self, program: Program, values: ExpressionPrinter, names: Names, step: str, comments: Iterable[Comment]
    ) -> None:
        self.program, self.values, self.names, self.step = program, values, names, step
        self.dialect, self.spelled = values.dialect, values.symbols.variables
        self.comments = Comments(comments, [statement.line for statement in every_statement(program.statements)])

    def lines(self, indent: str) -> list[str]:
        return self._block(self.program.statements, indent) + self.comments.take(None, indent)[0]

    def _wrapped(self, indent: str, text: str) -> list[str]:
        return wrapped(indent, text, 2 * self.step)

    def _block(self, block: list[Statement], indent: str) -> list[str]:
        lines: list[str] = []
        namesakes: dict[tuple[str | None, Type], Var] = {}
        with self.names.scope():
            for statement in block:
                above, after = self.comments.take(statement.line, indent)
                new = [home for home in statement.declares if self._name(home, statement, namesakes)]
                joined = statement.target if isinstance(statement, Assign) and statement.target in new else None
                own = self._statement(statement, indent, declares=joined is not None)
                first = next(at for at, line in enumerate(own) if not line.startswith("#"))
                if after and columns(own[first]) + 2 + len(after) <= WIDTH:
                    own[first] += f"  {after}"
                elif after:
                    above.append(indent + after)
                lines += above
                lines += (f"{indent}{self._declarator(home)};" for home in new if home is not joined)
                lines += own
        return lines

    def _name(self, home: Var, statement: Statement, namesakes: dict[tuple[str | None, Type], Var]) -> bool:
        """False if it takes over a variable of this block that has the same name and is done with."""
        name = self.program.homes.name(home)
        earlier = namesakes.get((name, home.type)) if name else None
        namesakes[name, home.type] = home
        if earlier and self.program.last_mention[earlier] < statement.position:
            self.spelled[home] = self.spelled[earlier]
            return False
        self.spelled[home] = self.names.fresh(name or self._role(home))
        return True

    def _role(self, home: Var) -> str:
        value = self.program.first_value[home]
        if home.type is BOOL:
            return "condition"
        if isinstance(value, If):
            value = value.then.values[0]
        if not isinstance(value, Op):
            inlined = self.program.nesting.inlined
            value = next((inlined[var] for var in variables(value) if var in inlined), value)
        if isinstance(value, Load):
            fields = [step for step in value.address.path if isinstance(step, str)]
            return f"{self.values.kernel.binding(value.address.slot).name}_{fields[-1] if fields else 'value'}"
        return _ROLES.get(type(value), "value")

    def _declarator(self, home: Var) -> str:
        return self.dialect.declarator.format(type=self.values.type(home.type), name=self.spelled[home])

    def _statement(self, statement: Statement, indent: str, declares: bool) -> list[str]:
        match statement:
            case Assign(target, value) if declares:
                text = f"{self._declarator(target)} = {self.values.assigned(value)}"
            case Assign(target, value):
                text = self._assignment(target, value)
            case Jump(exit):
                text = exit.value
            case Branch():
                return self._branch(statement, indent)
            case Repeat():
                return self._loop(statement, indent)
            case Perform(StartCopy() | AsyncWait() as op):
                return self._asynchronous(op, indent)
            case _:
                assert isinstance(statement, Perform)
                text = self._effect(statement.op)
        return self._wrapped(indent, f"{text};")

    def _assignment(self, target: Var, value: Expr | Op) -> str:
        name = self.spelled[target]
        if isinstance(value, Expr) and (update := self._as_update(value)):
            old, rest = update
            if isinstance(old, Var) and self.spelled.get(self.values.home(old)) == name:
                return name + self._update(*rest)
        return f"{name} = {self.values.assigned(value)}"

    def _as_update(self, value: Expr) -> tuple[Expr, tuple[Operator, Expr]] | None:
        """`x` and `+ y` of a value that `x += y` would compute."""
        node = conversions.uncast(value)
        if not isinstance(node, Apply) or node.operator not in INFIX or node.operator in COMPARISONS:
            return None
        type = build.scalar_type(node)
        if type.size < 4 or value.type is BOOL or (node.operator, type) in self.dialect.functions:
            return None
        old, operand = self.values.operands(node)
        return (old, (node.operator, operand)) if old.type == value.type else None

    def _update(self, operator: Operator, operand: Expr) -> str:
        symbol, text = INFIX[operator][0], self.values.code(operand).text
        return 2 * symbol if text == "1" and symbol in "+-" else f" {symbol}= {text}"

    def _store(self, store: Store) -> str:
        place = self.values.place(store.address, store.value.type)
        if not self.values.kernel.binding(store.address.slot).volatile and (update := self._as_update(store.value)):
            old, rest = update
            load = self.values.inlined.get(old) if isinstance(old, Var) else None
            if isinstance(load, Load) and load.address == store.address and not load.read_only_path:
                change = self._update(*rest)
                return (place.text if change[0] == " " else place.at(Level.ATOM)) + change
        return f"{place.text} = {self.values.assigned(store.value)}"

    def _effect(self, op: Op) -> str:
        match op:
            case Store():
                return self._store(op)
            case Barrier(None):
                return self.dialect.block_barrier
            case Barrier(mask) if mask is not None:
                everyone = build.is_const(mask, 0xFFFFFFFF)
                return self.dialect.warp_barrier.format("" if everyone else self.values.code(mask).text)
            case Fence(scope):
                return f"{self.dialect.fences[scope]}()"
            case Trap():
                return self.dialect.trap
        code = self.values.result(op)
        return code.text if code.level is Level.ATOM and not isinstance(op, Load) else f"(void){code.at(Level.PREFIX)}"

    def _asynchronous(self, op: StartCopy | AsyncWait, indent: str) -> list[str]:
        test = f"#if {self.dialect.async_test}"
        if isinstance(op, AsyncWait):
            return [test, indent + self.dialect.async_wait, "#endif"]
        destination, source = (self.values.place(end, op.type).text for end in (op.destination, op.source))
        operands = {"size": op.type.size, "destination": f"&{destination}", "source": f"&{source}"}
        started = [indent + line.format(**operands) for line in self.dialect.async_copy]
        return [test, *started, "#else", *self._wrapped(indent, f"{destination} = {source};"), "#endif"]

    def _stands_alone(self, block: list[Statement], before_else: bool = False) -> bool:
        """Whether it needs no braces."""
        if self.dialect.needs_braces or len(block) != 1 or block[0].declares or self.comments.waits_at(block[0].line):
            return False
        match block[0]:
            case Branch(otherwise=otherwise):
                return not otherwise and not before_else
            case Repeat(loop):
                return loop.unroll is None and not before_else
            case Perform(StartCopy() | AsyncWait()):
                return False
        return True

    def _headed(self, header: str, block: list[Statement], indent: str, braces: bool) -> list[str]:
        """Without the closing brace."""
        inner = self._block(block, indent + self.step)
        if braces:
            return self._wrapped(indent, f"{header} {{") + inner
        if len(inner) == 1 and not isinstance(block[0], Branch | Repeat):
            line = f"{indent}{header} {inner[0].lstrip()}"
            if columns(line) <= WIDTH:
                return [line]
        return self._wrapped(indent, header) + inner

    def _branch(self, branch: Branch, indent: str) -> list[str]:
        arms: list[tuple[Expr | None, list[Statement]]] = [(branch.condition, branch.then)]
        rest = branch.otherwise
        while len(rest) == 1 and isinstance(link := rest[0], Branch) and not link.declares:
            if self.comments.waits_at(link.line):
                break
            arms.append((link.condition, link.then))
            rest = link.otherwise
        arms += [(None, rest)] if rest else []
        braces = not all(self._stands_alone(block, before_else=len(arms) > 1) for _, block in arms)
        lines: list[str] = []
        for condition, block in arms:
            words = ["} else" if braces else "else"] if lines else []
            words += [] if condition is None else [f"if ({self.values.test(condition).text})"]
            lines += self._headed(" ".join(words), block, indent, braces)
        return [*lines, indent + "}"] if braces else lines

    def _loop(self, repeat: Repeat, indent: str) -> list[str]:
        loop, braces = repeat.loop, not self._stands_alone(repeat.body)
        pragma = [] if loop.unroll is None else ["#pragma unroll" + f" {loop.unroll}" * (loop.unroll != FULL_UNROLL)]
        with self.names.scope():
            lines = pragma + self._headed(self._loop_header(loop), repeat.body, indent, braces)
        return [*lines, indent + "}"] if braces else lines

    def _loop_header(self, loop: Loop) -> str:
        if not isinstance(loop, For):
            return f"while ({self.values.test(loop.condition).text})"
        hint = loop.counter.name or next((name for name in "ijk" if self.names.is_free(name)), "i")
        self.spelled[loop.counter] = self.names.fresh(hint)
        start = f"{self._declarator(loop.counter)} = {self.values.assigned(loop.start)}"
        condition = "" if loop.condition == build.TRUE else f" {self.values.test(loop.condition).text}"
        return f"for ({start};{condition}; {self._assignment(loop.counter, loop.advance)})"
