"""Applies schedules to a kernel, and makes text and a kernel of the result."""

from __future__ import annotations

import difflib
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Protocol

from warpwise.analysis.legality import Declined, Forbidden
from warpwise.analysis.syntax.bounds import UnknownExtent
from warpwise.cost.model import bytes_in
from warpwise.errors import Unsupported
from warpwise.hardware.gpus import MAX_THREADS_PER_BLOCK
from warpwise.ir import build
from warpwise.ir.interface import Interface, Moved
from warpwise.ir.kernel import MemoryClass
from warpwise.ir.types import I32, I64, U32
from warpwise.read.cuda.on_host import Host, NotKnown
from warpwise.rewrite.goal import Goal
from warpwise.rewrite.outcome import Rewritten, Unreadable
from warpwise.schedule.canonical.form import FindAxes, Normalize
from warpwise.schedule.lower import lower
from warpwise.schedule.nest import Nest, distinct
from warpwise.schedule.overlap import nonzero_divisors, overlap_tests, with_named_ends
from warpwise.schedule.primitives.inline import Inline
from warpwise.schedule.primitives.unflatten import Unflatten
from warpwise.search.printed import Printed
from warpwise.search.subject import Subject
from warpwise.source.build import binary, block, number
from warpwise.source.conditions import all_of
from warpwise.source.edited import Edited, NewLaunch
from warpwise.source.parse import expression, statements
from warpwise.source.render import render, with_comments
from warpwise.source.tokens import words
from warpwise.source.tree import Kind, Node
from warpwise.source.walk import substituted, walk


class Step(Protocol):
    def apply(self, nest: Nest) -> Nest: ...


Schedule = tuple[Step, ...]
_BOUNDS = frozenset({"__launch_bounds__", "__maxnreg__"})
_ON_DEVICE = re.compile(r"warpSize|__(u?mul|clz|ffs|popc|brev|u?sad|(float|double)2)\w*")
CANONICAL: Schedule = (Normalize(), FindAxes())
INLINED: Schedule = (Normalize(), Inline(), *CANONICAL)


class Builder:
    def __init__(self, subject: Subject, goal: Goal) -> None:
        self.subject, self.goal, self._host = subject, goal, subject.host(goal)
        self.program = subject.program(goal, self._host)
        self._nests: dict[Schedule, Nest | Declined] = {}

    def nest(self, schedule: Schedule) -> Nest:
        """Schedules with one beginning share its work. Raises `Declined`."""
        if schedule not in self._nests:
            try:
                writes_out = schedule[:1] == CANONICAL[:1]
                start = self.nest(schedule[:-1]) if schedule[1:] else self.subject.nest(self.program, writes_out)
                self._nests[schedule] = schedule[-1].apply(start.for_next_step()) if schedule else start
            except Declined as reason:
                self._nests[schedule] = reason
        if isinstance(found := self._nests[schedule], Declined):
            raise found
        return found

    def is_legal(self, schedule: Schedule) -> bool:
        with suppress(Declined):
            return bool(self.nest(schedule))
        return False

    def built(self, schedule: Schedule, with_tests: bool = True) -> Rewritten:
        """Without its tests and the original below them, it is quicker to price, and no rewrite to hand out."""
        nest = self.nest(schedule)
        code, tests = lower(nest)
        bounded, apart = self._overlap_tests(nest, schedule)
        tests = self._tidy((*tests, *bounded))
        if early := _local_types(nest) & words(render(block((*nest.before, *tests, *apart)))):
            raise Declined(f"it would need `{min(early)}` before the kernel declares that")
        for test in tests:
            if self._host.value(substituted(test, dict(nest.scalars))) == 0:
                raise Declined(f"it would need `{render(test)}`, which does not hold for this launch")
        tree, style = self.subject.tree(writes_out=not self.is_legal(())), self.subject.style
        if nest.tables or (nest.binding and not nest.binding.keeps_launch):
            if apart and isinstance(self.subject, Printed):
                raise Forbidden(
                    "restrict", "`{}` may overlap `{}`, which its launcher cannot test".format(*min(nest.apart))
                )
            edited = Edited(
                render(block(code), tree.indent, style), nest.restricted, launch=self._launch(nest, tests, apart)
            )
        elif (tests or apart) and (with_tests or bytes_in(self.subject.kernel, MemoryClass.SHARED)):
            ends, short = with_named_ends(apart, replace(nest, given=set(self.program.around.words)))
            fast = statements("if ($0) { $1; return; }", all_of((*tests, *short)), code)
            body = render(tree.holding((*ends, *fast)), None, style).removesuffix((tree.gaps or "}")[-1])
            edited = Edited(body + self._original_statements(), nest.restricted)
        else:
            edited = Edited(render(with_comments(tree.holding(code), tree), None, style), nest.restricted)
        has_bounds = _BOUNDS & self.program.around.expanded_words(self.subject.function.specifiers)
        if not edited.launch and nest.is_heavy and not has_bounds:
            # The largest block must still launch. Unless told that one is enough, ptxas saves registers for two.
            edited = replace(edited, bounds=f"{MAX_THREADS_PER_BLOCK}{', 1' if nest.filled else ''}")
        try:
            kernel = self.subject.read(edited)
        except Unsupported as reason:
            raise Unreadable(f"it does not read back: {reason}") from None
        added_bytes = bytes_in(kernel, MemoryClass.SHARED) - bytes_in(self.subject.kernel, MemoryClass.SHARED)
        if not edited.launch and (tests or apart):  # a debug build keeps the arrays of both copies, whatever the tests
            added_bytes = max(added_bytes, nest.shared_bytes + bytes_in(self.subject.kernel, MemoryClass.SHARED))
        if added_bytes > self.program.shared_room:
            raise Declined("its shared memory does not fit beside that of the original code")
        old = self.subject.function.body.splitlines()
        # A line with only a brace is a matter of style.
        added = sum(
            bool(re.match(r"\+.*\w", line)) for line in difflib.unified_diff(old, edited.body.splitlines(), n=0)
        )
        told = tuple(map(repr, schedule))
        done = Rewritten(
            kernel, nest.changes, schedule=told, edited=edited, is_reordered=nest.is_reordered, added_lines=added
        )
        return self.subject.as_rewritten(with_interface(done, self.subject, self._host))

    def _original_statements(self) -> str:
        rest = self.subject.function.body[1:]
        indent = self.subject.definition.margin + self.subject.style.unit
        return rest if rest.lstrip(" \t").startswith("\n") else f"\n{indent}{rest.lstrip()}"

    def _overlap_tests(self, nest: Nest, schedule: Schedule) -> tuple[Sequence[Node], tuple[Node, ...]]:
        if not nest.apart:
            return (), ()
        if not self.goal.tests_addresses:
            raise Forbidden(
                "restrict", "`{}` may overlap `{}`, which this language cannot test".format(*min(nest.apart))
            )
        try:
            plain = self.nest((*(INLINED if Inline() in schedule else CANONICAL), *{Unflatten()} & {*schedule}))
        except Declined:
            raise UnknownExtent(min(nest.apart)[0]) from None
        bounded, apart = overlap_tests(nest.apart, plain)
        return (*plain.requires, *bounded, *(each for test in apart for each in nonzero_divisors(test))), apart

    def _tidy(self, tests: Iterable[Node]) -> tuple[Node, ...]:
        """Each after the tests of its divisors, and none that always holds or that another implies."""
        names, is_fixed = self.program.names, self.goal.has_fixed_block
        whole = distinct(each for test in tests for each in (*nonzero_divisors(test), test))
        texts = {render(test): test for test in whole}

        def is_implied(test: Node) -> bool:
            left, right = test.children if test.kind is Kind.BINARY else (test, test)
            if test.text in ("!=", ">="):
                return render(binary(">", left, right)) in texts
            stricter = (
                o.children[1] for o in whole if o.text == "<=" == test.text and render(o.children[0]) == render(left)
            )
            return right.text.isdigit() and any(o.text.isdigit() and int(o.text) < int(right.text) for o in stricter)

        def always_holds(test: Node) -> bool:
            is_known = names(test) <= ({"blockDim"} if is_fixed else set()) and "sizeof" not in render(test)
            return is_known and bool(self._host.value(test))

        return tuple(test for test in whole if not is_implied(test) and not always_holds(test))

    def _launch(self, nest: Nest, tests: tuple[Node, ...], apart: tuple[Node, ...]) -> NewLaunch:
        grid, shape = (nest.binding.grid, nest.binding.block) if nest.binding and nest.binding.grid else ((), ())
        used = self.program.names(*tests, *apart, *grid)
        if by_card := used & self.program.around.by_card:
            raise Declined(f"`{min(by_card)}` depends on the card, which a launcher cannot see")
        if on_device := next((each for each in sorted(used) if _ON_DEVICE.fullmatch(each)), None):
            raise Declined(f"a launcher cannot use `{on_device}`")
        for helper in sorted(used & self.program.around.functions.keys() - {"min", "max"}):
            if not all(_runs_on_host(each.specifiers) for each in self.program.around.functions[helper]):
                raise Declined(f"a launcher cannot call `{helper}`")
        scalars = tuple((each, _safe_to_divide(value)) for each, value in nest.scalars)
        return NewLaunch(tests, grid, shape, scalars, nest.tables, tuple(dict(sorted(nest.aligned)).items()), apart)


def _local_types(nest: Nest) -> set[str]:
    inert = (node.text for node in walk(*nest.body) if node.kind is Kind.INERT)
    found = (re.match(r"typedef\b.*?(\w+)\s*;|(?:using|struct|enum)\s+(\w+)\s*[={]", text, re.DOTALL) for text in inert)
    return {each[1] or each[2] for each in found if each}


def _safe_to_divide(value: Node) -> Node:
    """A launcher works it out before its tests, and on the host a division by zero ends the program."""
    tests = distinct(nonzero_divisors(value))
    return expression("$0 ? $1 : 0", all_of(tests[::-1]), value) if tests else value


def _runs_on_host(specifiers: str) -> bool:
    return "__host__" in specifiers or "__device__" not in specifiers


def with_interface(done: Rewritten, subject: Subject, host: Host) -> Rewritten:
    """What the launcher does, in the terms of the cost model and the check."""
    if not done.edited or not (launch := done.edited.launch):
        return done
    tables = {subject.launcher.table_name(buffer): buffer for buffer, _ in launch.tables}
    bindings = (replace(b, name=tables.get(b.name.rpartition("::")[2], b.name)) for b in done.kernel.bindings)
    kernel = replace(done.kernel, bindings=tuple(bindings))
    slots, values = {binding.name: binding.slot for binding in kernel.bindings}, dict(launch.scalars)
    aligned = [(slots[buffer], size) for buffer, size in launch.aligned if buffer in slots]
    try:
        requires = [host.condition(substituted(test, values)) for test in launch.tests]
        x, y, z = (
            build.cast(host.integer(substituted(size, values)), U32) for size in (*launch.grid, *[number(1)] * 3)[:3]
        )
        scalars = [
            (var, build.cast(host.integer(values[var.name]), I32)) for var in kernel.scalars if var.name in values
        ]
    except NotKnown:
        raise Declined("the host cannot work out its extents") from None
    constants = tuple(
        Moved(slots[buffer], build.const(length, I64)) for buffer, length in launch.tables if buffer in slots
    )
    shape = (launch.block[0], launch.block[1], launch.block[2]) if launch.block else None
    interface = Interface(
        tuple(requires), tuple(aligned), constants, (), (), (x, y, z) if shape else None, shape, tuple(scalars)
    )
    return replace(done, kernel=kernel, interface=interface)
