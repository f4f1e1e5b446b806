"""A kernel's body as the statements of a C-like language, and where each variable is declared."""

from __future__ import annotations

from collections import Counter, defaultdict, deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from warpwise.ir import build
from warpwise.ir.exprs import Expr, Var
from warpwise.ir.liveness import receivers
from warpwise.ir.ops import Exit, For, If, Let, Loop, Op, Region
from warpwise.ir.walk import results
from warpwise.write.homes import Homes
from warpwise.write.nesting import Nesting


@dataclass(eq=False, kw_only=True)
class Statement:
    line: int = 0
    declares: list[Var] = field(default_factory=list)  # the homes that it is the first to need
    position: int = 0  # in written order


@dataclass(eq=False)
class Assign(Statement):
    target: Var
    value: Expr | Op


@dataclass(eq=False)
class Perform(Statement):
    op: Op


@dataclass(eq=False)
class Jump(Statement):
    exit: Exit


@dataclass(eq=False)
class Branch(Statement):
    condition: Expr
    then: list[Statement]
    otherwise: list[Statement]


@dataclass(eq=False)
class Repeat(Statement):
    loop: Loop
    body: list[Statement]


def blocks(statement: Statement) -> tuple[list[Statement], ...]:
    if isinstance(statement, Branch):
        return statement.then, statement.otherwise
    return (statement.body,) if isinstance(statement, Repeat) else ()


def every_statement(block: Iterable[Statement]) -> Iterator[Statement]:
    for statement in block:
        yield statement
        for inner in blocks(statement):
            yield from every_statement(inner)


class Program:
    def __init__(self, nesting: Nesting, parameters: Sequence[Var], used: set[Var]) -> None:
        self.nesting, self.homes, self._used = nesting, Homes(nesting, parameters), used
        self.statements = self._block(nesting.body, (), (), implied=Exit.RETURN)
        self.last_mention: dict[Var, int] = {}
        self.first_value: dict[Var, Expr | Op] = {}
        self._declared = set(parameters)
        self._paths: dict[Var, list[tuple[list[Statement], Statement]]] = {}
        for position, statement in enumerate(every_statement(self.statements)):
            statement.position = position
        self._note_mentions(self.statements, [])
        for home, path in self._paths.items():
            path[-1][1].declares.append(home)

    def _block(
        self, region: Region, yields: Sequence[Var], carried: Sequence[Var], implied: Exit = Exit.YIELD
    ) -> list[Statement]:
        block = [statement for op in region.ops for statement in self._statements(op, carried)]
        block += self._assign_together(zip(receivers(region, yields, carried), region.values, strict=True))
        return block if region.exit in (Exit.YIELD, implied) else [*block, Jump(region.exit)]

    def _statements(self, op: Op, carried: Sequence[Var]) -> list[Statement]:
        line = op.span.line
        if isinstance(op, Loop):
            inner = [carry.variable for carry in op.carried]
            entry = self._assign_together((carry.variable, carry.initial) for carry in op.carried)
            return [*entry, Repeat(op, self._block(op.body, inner, inner, implied=Exit.CONTINUE), line=line)]
        if isinstance(op, If) and not self.nesting.is_choice(op):
            then, otherwise = (self._block(branch, op.results, carried) for branch in (op.then, op.otherwise))
            if otherwise and not then:
                return [Branch(build.negate(op.condition), otherwise, [], line=line)]
            return [Branch(op.condition, then, otherwise, line=line)]
        if not isinstance(op, Let) and self._used.isdisjoint(results(op)):
            return [Perform(op, line=line)]
        target, value = self.homes.of(results(op)[0]), op.value if isinstance(op, Let) else op
        return [] if self._is_in(value, target) else [Assign(target, value, line=line)]

    def _is_in(self, value: Expr | Op, home: Var) -> bool:
        return isinstance(value, Var) and self.homes.of(value) is home

    def _homes_read(self, exprs: Iterable[Expr]) -> list[Var]:
        return [self.homes.of(var) for var in self.nesting.reads(exprs)]

    def _assign_together(self, pairs: Iterable[tuple[Var, Expr]]) -> list[Statement]:
        """Assigns as if all values were computed first. Only a cycle, such as a swap, takes a temporary."""
        left = {home: value for var, value in pairs if not self._is_in(value, home := self.homes.of(var))}
        needs: dict[Var, list[Var]] = defaultdict(list)
        for home, value in left.items():
            needs[home] = [other for other in self._homes_read([value]) if other in left and other is not home]
        readers = Counter(other for others in needs.values() for other in others)
        ready, in_order = deque(home for home in left if not readers[home]), iter(list(left))
        now: list[Statement] = []
        last: list[Statement] = []
        while left:
            if ready:
                home = target = ready.popleft()
            else:
                home = next(home for home in in_order if home in left)
                target = Var(home.type, f"next_{self.homes.name(home) or 'value'}")
                last.append(Assign(home, self.homes.of(target)))
            now.append(Assign(target, left.pop(home)))
            for other in needs[home]:
                readers[other] -= 1
                if not readers[other] and other in left:
                    ready.append(other)
        return now + last

    def _mentions(self, statement: Statement) -> list[Var]:
        match statement:
            case Assign(target, value):
                self.first_value.setdefault(target, value)
                return [*self._homes_read(self.nesting.parts(value) if isinstance(value, Op) else [value]), target]
            case Perform(op):
                return self._homes_read(self.nesting.parts(op))
            case Branch(condition):
                return self._homes_read([condition])
            case Repeat(For() as loop):
                self._declared.add(loop.counter)
                return self._homes_read([loop.start, loop.condition, loop.advance])
            case Repeat(loop):
                return self._homes_read([loop.condition])
        return []

    def _note_mentions(self, block: list[Statement], outer: list[tuple[list[Statement], Statement]]) -> None:
        """Keeps for each home the way to its first mention, cut back to the blocks that hold all the others too."""
        for statement in block:
            here = [*outer, (block, statement)]
            for home in self._mentions(statement):
                self.last_mention[home] = statement.position
                if home not in self._declared:
                    path = self._paths.setdefault(home, list(here))
                    while len(path) > len(here) or path[-1][0] is not here[len(path) - 1][0]:
                        path.pop()
            for inner in blocks(statement):
                self._note_mentions(inner, here)
