"""Out of SSA: which values share one mutable variable, their home.

Values that flow into one another are first put together on trust. One walk then tracks which value each home
holds, and any that is read after it was overwritten gets a home of its own. That only takes writes away from the
others, so the walk needs no repeating.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from warpwise.ir.exprs import Expr, Var
from warpwise.ir.liveness import receivers
from warpwise.ir.ops import Exit, For, If, Let, Loop, Region
from warpwise.ir.walk import defined_in, results, walk
from warpwise.write.nesting import Nesting


class Homes:
    def __init__(self, nesting: Nesting, parameters: Iterable[Var]) -> None:
        self._nesting = nesting
        ops = list(walk(nesting.body.ops))
        # A loop's result is what its variable last held, so the two never part.
        self._same = {carry.result: carry.variable for op in ops if isinstance(op, Loop) for carry in op.carried}
        self._alone = {*parameters, *(op.counter for op in ops if isinstance(op, For))}
        self._parents: dict[Var, Var] = {}
        self._group(nesting.body, (), ())
        self._evicted: set[Var] = set()
        self._held: dict[Var, Var | None] = {}
        self._log: list[tuple[Var, Var | None]] = []
        self._follow(nesting.body)
        self._homes: dict[Var, Var] = {}

    def of(self, var: Var) -> Var:
        """One of the values that live there stands for the home."""
        var = self._same.get(var, var)
        if var in self._evicted or var in self._alone:
            return var
        root = self._root(var)
        return self._homes.setdefault(root, var)

    def name(self, home: Var) -> str | None:
        return home.name if home in self._evicted else self._root(home).name

    def _root(self, var: Var) -> Var:
        root = var = self._same.get(var, var)
        while root in self._parents:
            root = self._parents[root]
        while var is not root:
            self._parents[var], var = root, self._parents[var]
        return root

    def _join(self, target: Var, value: Expr) -> None:
        if not isinstance(value, Var) or value in self._alone or value in self._nesting.inlined:
            return
        kept, joining = self._root(target), self._root(value)
        if kept is not joining and kept.type == joining.type and joining.name in (None, kept.name):
            self._parents[joining] = kept

    def _group(self, region: Region, yields: Sequence[Var], carried: Sequence[Var]) -> None:
        for op in region.ops:
            if isinstance(op, Loop):
                for carry in op.carried:
                    self._join(carry.variable, carry.initial)
                inner = [carry.variable for carry in op.carried]
                self._group(op.body, inner, inner)
            elif isinstance(op, If) and not self._nesting.is_choice(op):
                self._group(op.then, op.results, carried)
                self._group(op.otherwise, op.results, carried)
            elif isinstance(op, Let) and op.result.name:
                earlier = (var for var in self._nesting.reads([op.value]) if var.name == op.result.name)
                if updated := next(earlier, None):
                    self._join(op.result, updated)
        for target, value in zip(receivers(region, yields, carried), region.values, strict=True):
            self._join(target, value)

    def _read(self, exprs: Iterable[Expr]) -> None:
        for var in self._nesting.reads(exprs):
            var = self._same.get(var, var)
            if var not in self._alone and self._held.get(self._root(var)) is not var:
                self._evicted.add(var)

    def _put(self, root: Var, value: Var | None) -> None:
        self._log.append((root, self._held.get(root)))
        self._held[root] = value

    def _write(self, written: Iterable[Var]) -> None:
        for var in written:
            self._put(self._root(var), self._same.get(var, var))

    def _aside(self, region: Region) -> set[Var]:
        """Follows the region, undoes its writes, and gives the homes that they went to."""
        mark = len(self._log)
        self._follow(region)
        written = {root for root, _ in self._log[mark:]}
        while len(self._log) > mark:
            root, self._held[root] = self._log.pop()
        return written

    def _follow(self, region: Region) -> None:
        for op in region.ops:
            if isinstance(op, Loop):
                self._follow_loop(op)
            else:
                self._read(self._nesting.parts(op))
            if isinstance(op, If) and not self._nesting.is_choice(op):
                written = [(branch, self._aside(branch)) for branch in (op.then, op.otherwise)]
                for root in (root for branch, roots in written if branch.exit is Exit.YIELD for root in roots):
                    self._put(root, None)
            self._write(results(op))
        self._read(region.values)

    def _follow_loop(self, loop: Loop) -> None:
        carried = [carry.variable for carry in loop.carried]
        self._read(carry.initial for carry in loop.carried)
        self._write(carried)
        self._read([loop.start] if isinstance(loop, For) else [])
        for var in defined_in(loop.body.ops):
            self._put(self._root(var), None)
        self._write(carried)
        self._read([loop.condition, loop.advance] if isinstance(loop, For) else [loop.condition])
        self._aside(loop.body)
