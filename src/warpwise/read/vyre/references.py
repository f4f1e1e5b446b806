"""Checks that each id, slot, pool entry, child, counter and carrier that an op names is there for it."""

from __future__ import annotations

from collections import ChainMap, Counter

from warpwise.read.vyre.decode import Block, Descriptor, Flaw, Step

# Ops may share a child. Sharing at every depth would double the kernel each time.
_MOST_USES_OF_A_BODY = 16


def broken_references(descriptor: Descriptor) -> list[Flaw]:
    checker = _Checker(descriptor.slots)
    checker.block(descriptor.body, ChainMap(), ())
    return checker.flaws


class _Checker:
    def __init__(self, slots: set[int] | None) -> None:
        self.slots = slots
        self.flaws: list[Flaw] = []
        self.uses = Counter[Block]()
        # The carriers that every lane here has assigned. None where no lane arrives, or where a flaw hides them.
        self.assigned: set[str] | None = set()

    def block(self, block: Block, ids: ChainMap[int, None], counters: tuple[str, ...]) -> None:
        own: set[int] = set()
        for step in block.steps:
            for at, (role, number) in enumerate(step.operands):
                if message := self.missing(role, number, block, ids):
                    self.flaws.append(Flaw(f"{step.path}.operands[{at}]", message))
            self.names(step, counters)
            self.children(step, block, ids, counters)
            for result in step.results:
                if result in own:
                    self.flaws.append(Flaw(f"{step.path}.result", f"id {result} is defined twice in one body"))
                own.add(result)
                ids[result] = None

    def missing(self, role: str, number: int, block: Block, ids: ChainMap[int, None]) -> str | None:
        match role:
            case "value" if number not in ids:
                return f"id {number} is not defined before this op, in its body or one around it"
            case "slot" if self.slots is not None and number not in self.slots:
                return f"no binding has slot {number}"
            case "axis" if number > 2:
                return f"an axis is 0, 1 or 2, not {number}"
            case "pool" if block.literals is not None and number >= len(block.literals):
                return f"this body has no literal {number}"
            case "child" if block.children is not None and number >= len(block.children):
                return f"this body has no child {number}"
        return None

    def names(self, step: Step, counters: tuple[str, ...]) -> None:
        kind, data = step.kind
        if kind == "LoopIndex" and data["loop_var"] not in counters:
            self.flaws.append(Flaw(f"{step.path}.kind", f"no enclosing loop has the counter `{data['loop_var']}`"))
        elif self.assigned is None or kind in ("Return", "Flawed"):
            self.assigned = None
        elif kind in ("LoopCarrierInit", "LoopCarrierEnd"):
            self.assigned.add(data["name"])
        elif kind == "LoopCarrier" and data["name"] not in self.assigned:
            self.flaws.append(Flaw(f"{step.path}.kind", f"carrier `{data['name']}` may be read before it is assigned"))

    def children(self, step: Step, block: Block, ids: ChainMap[int, None], counters: tuple[str, ...]) -> None:
        kind, before, afterwards = step.kind.name, self.assigned, []
        if kind == "StructuredForLoop":
            counters = (*counters, step.kind.data["loop_var"])
        for number in step.numbers("child"):
            self.assigned, inner = None if before is None else set(before), ids.new_child()
            if block.children and number < len(block.children) and self.may_enter(block.children[number], step):
                self.block(block.children[number], inner, counters)
            else:
                self.assigned = None
            afterwards.append(self.assigned)
            if kind in ("StructuredBlock", "Region"):
                ids.update(inner.maps[0])
        if kind in ("StructuredIfThen", "StructuredForLoop"):
            self.assigned = before
        elif kind == "StructuredIfThenElse":
            arriving = [assigned for assigned in afterwards if assigned is not None]
            self.assigned = set.intersection(*arriving) if arriving else None

    def may_enter(self, child: Block, step: Step) -> bool:
        self.uses[child] += 1
        if self.uses[child] > _MOST_USES_OF_A_BODY:
            self.flaws.append(Flaw(step.path, f"its child is used in more than {_MOST_USES_OF_A_BODY} places"))
        return self.uses[child] <= _MOST_USES_OF_A_BODY
