"""The variables that a loop carries from turn to turn, where the order of the turns does not decide their result."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

from warpwise.analysis.legality import Declined, Forbidden
from warpwise.analysis.syntax.calls import expansion
from warpwise.analysis.syntax.counted import Counted, increment
from warpwise.analysis.syntax.scope import Role, Scope, assigned
from warpwise.source.build import name
from warpwise.source.conditions import MIRRORED, conjuncts, guarded
from warpwise.source.parse import Unparsed, parse_expression, statements
from warpwise.source.render import render
from warpwise.source.tree import NOTHING, Kind, Node, bare, statements_of
from warpwise.source.types import is_floating, is_pointer, plain
from warpwise.source.walk import declared_in, substituted, transform

_EXTREMES = ("min", "max", "fmin", "fmax", "fminf", "fmaxf")
_IDENTITIES = {"+": "0", "^": "0", "*": "1"}


@dataclass(frozen=True, slots=True)
class Choice:
    """`top = top > value ? top : value`, also in a macro or a helper. A NaN or a -0 makes its order matter."""

    statement: Node
    value: Node
    form: str  # what is assigned, with `$0` for the value


@dataclass(frozen=True, slots=True)
class Fold:
    """`variable = variable operator value`, or the same with a function."""

    variable: str
    operator: str
    rounds: bool
    choice: Choice | None = None

    @property
    def variables(self) -> tuple[str, ...]:
        return (self.variable,)

    @property
    def identity(self) -> str | None:
        """None where it does no harm to fold in the first value several times."""
        return _IDENTITIES.get(self.operator)

    def merged(self, others: Mapping[str, Node]) -> tuple[Node, ...]:
        own = self.variable
        if self.choice:
            return statements(f"{own} = {self.choice.form};", others[own])
        is_call = self.operator in _EXTREMES
        return statements(
            f"{own} = {self.operator}({own}, $0);" if is_call else f"{own} {self.operator}= $0;", others[own]
        )


@dataclass(frozen=True, slots=True)
class Selection:
    """`if (value sign key) { key = value; payload = ...; }`. Among equal values, the turn decides."""

    statement: Node
    key: str
    sign: str
    payloads: tuple[str, ...]
    position: str = ""  # the variable that holds the turn
    lookup: Node = NOTHING  # what is compared, if the key is only its index: `if (a[i] < a[key]) key = i;`

    @property
    def variables(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(filter(None, (self.key, *self.payloads, self.position))))

    def merged(self, others: Mapping[str, Node]) -> tuple[Node, ...]:
        order, ours = ">" if "=" in self.sign else "<", name(self.key) if self.lookup is NOTHING else self.lookup
        test = f"$0 {self.sign[0]} $3" + (f" || ($0 == $3 && $1 {order} {self.position})" if self.position else "")
        # After a loop without turns, there may be no element to look up.
        test = test if self.lookup is NOTHING else f"$1 != {self.position} && ({test})"
        taken = [node for each in self.variables for node in statements(f"{each} = $0;", others[each])]
        theirs, position = substituted(ours, others), others.get(self.position, NOTHING)
        return statements(f"if ({test}) {{ $2; }}", theirs, position, taken, ours)


Reduction = Fold | Selection


def with_choices_as_branches(loop: Node, scope: Scope) -> Node:
    """`top = v > top ? v : top;` is `if (v > top) top = v;`."""

    def branch(node: Node) -> Node | None:
        step = bare(node.children[0]) if node.kind is Kind.EXPRESSION else NOTHING
        if (
            step.text != "="
            or step.children[0].kind is not Kind.NAME
            or (choice := bare(step.children[1])).kind is not Kind.CHOICE
        ):
            return None
        (condition, then, otherwise), target = map(bare, choice.children), step.children[0].text
        return guarded([condition], statements(f"{target} = $0;", then))[0] if otherwise.text == target else None

    return transform(loop, branch)


def reductions(loop: Counted, scope: Scope, carried: frozenset[str]) -> list[Reduction]:
    """`scope` is that inside the loop."""
    found: dict[str, Reduction] = {}

    def read(body: Sequence[Node], outer: Scope) -> None:
        for node, here in outer.along(body):
            if not (used := scope.program.names(node) & carried):
                continue
            if (
                reduction := _choice(node, here, carried)
                or _fold(node, here, carried)
                or _flag(node, here, carried)
                or _selection(node, here, carried)
            ):
                if any(found.setdefault(each, reduction) != reduction for each in reduction.variables):
                    raise Declined(f"the loop on line {loop.node.line} updates `{min(used)}` in two ways")
            elif node.kind in (Kind.IF, Kind.FOR, Kind.BLOCK):
                for child, inner in [(node, here)] if node.kind is Kind.BLOCK else here.children(node):
                    read(statements_of(child), inner)
            else:
                raise Declined(
                    f"each turn of the loop on line {loop.node.line} needs `{min(used)}` from the one before"
                )

    read(loop.body, scope)
    rounding = [each.variable for each in found.values() if isinstance(each, Fold) and each.rounds]
    if rounding and "reorder" not in scope.program.allow:
        raise Forbidden("reorder", f"`{rounding[0]}` would be added up in another order, and so round differently")
    return list(dict.fromkeys(found.values()))


def _fold(node: Node, scope: Scope, carried: frozenset[str]) -> Fold | None:
    step = bare(node.children[0]) if node.kind is Kind.EXPRESSION else NOTHING
    if step.kind not in (Kind.ASSIGN, Kind.PREFIX, Kind.POSTFIX) or (target := step.children[0]).text not in carried:
        return None
    value = bare(step.children[-1])
    if stepped := increment(step):
        operator, operand = "+", stepped[1]
    elif step.text in ("*=", "|=", "&=", "^="):
        operator, operand = step.text[0], value
    elif step.text == "=" and value.text in ("+", "*", "|", "&", "^", *_EXTREMES) and len(value.children) == 2:
        others = [each for each in value.children if bare(each).text != target.text]
        operator, operand = value.text, others[0] if len(others) == 1 else target
    elif step.text == "=" and value.text in ("fma", "fmaf") and bare(value.children[-1]).text == target.text:
        operator, operand = "+", Node(Kind.LIST, "{", value.children[:2])
    else:
        return None
    type, is_integer = plain(scope.type_of(target)), scope.is_integer(target)
    if scope.program.names(operand) & carried or (is_integer and not scope.is_integer_type(type)):
        return None
    if operator in scope.program.around.macros or operator in scope.program.around.functions:
        return None
    if is_integer and (not scope.is_integer(operand) or (operator in _EXTREMES and not _fits(operand, type, scope))):
        return None
    return Fold(target.text, operator, rounds=not is_integer and operator not in _EXTREMES)


def _flag(node: Node, scope: Scope, carried: frozenset[str]) -> Fold | None:
    """`found = true;` holds if any turn runs it."""
    step = bare(node.children[0]) if node.kind is Kind.EXPRESSION else NOTHING
    if step.text != "=" or (target := step.children[0]).kind is not Kind.NAME or target.text not in carried:
        return None
    if not scope.is_integer(target) or not re.fullmatch(r"true|false|\d+", (value := bare(step.children[1])).text):
        return None
    form = f"$0 == ({plain(scope.type_of(target))}){value.text} ? $0 : {target.text}"
    return None if is_pointer(scope.type_of(target)) else Fold(target.text, "?", False, Choice(node, value, form))


def _choice(node: Node, scope: Scope, carried: frozenset[str]) -> Fold | None:
    step = bare(node.children[0]) if node.kind is Kind.EXPRESSION else NOTHING
    if step.text != "=" or (target := step.children[0]).text not in carried:
        return None
    value, type = bare(step.children[1]), plain(scope.type_of(target))
    choice = bare(_called(value, type, scope) if value.kind is Kind.CALL else value)
    if choice.kind is not Kind.CHOICE or (test := bare(choice.children[0])).text not in ("<", ">", "<=", ">="):
        return None
    others = [bare(each) for each in choice.children[1:] if not scope.program.names(each) & carried]
    if len(others) != 1 or not _fits(others[0], type, scope):
        return None
    pair = {scope.key(target), key := scope.key(others[0])}
    if any(set(map(scope.key, each)) != pair for each in (test.children, choice.children[1:])):
        return None
    form = render(transform(value, lambda each: name("$0") if scope.key(each) == key else None))
    return Fold(target.text, "?", False, Choice(node, others[0], form)) if "$0" in form else None


def _called(call: Node, type: str, scope: Scope) -> Node:
    """What a macro or a helper of one expression gives, if it has only one definition."""
    around = scope.program.around
    if around.only_definition(call.text):
        return expansion(call, around) or NOTHING
    if call.text in around.macros or len(functions := around.functions.get(call.text, [])) != 1:
        return NOTHING
    parameters, body = functions[0].parameters, re.fullmatch(r"\{\s*return\b([^;]*);\s*\}", functions[0].body)
    types = {scope.type_of(call) or type, *(plain(each.type) for each in parameters)}
    if not body or not types <= {type, *(each.name for each in functions[0].template_parameters)}:
        return NOTHING
    with suppress(Unparsed):
        given = {each.name: argument for each, argument in zip(parameters, call.children, strict=False)}
        return substituted(parse_expression(body[1], around.types), given)
    return NOTHING


def _selection(node: Node, scope: Scope, carried: frozenset[str]) -> Selection | None:
    if node.kind is not Kind.IF or node.children[2] is not NOTHING:
        return None
    program, values = scope.program, {}
    for statement in statements_of(node.children[1]):
        step = bare(statement.children[0]) if statement.kind is Kind.EXPRESSION else NOTHING
        if step.text != "=" or step.children[0].text not in carried or program.names(step.children[1]) & carried:
            return None
        values[step.children[0].text] = step.children[1]
    tests = [part for part in conjuncts(node.children[0]) if program.names(part) & carried]
    if len(tests) != 1 or tests[0].text not in ("<", ">", "<=", ">="):
        return None
    (value, key), sign = map(bare, tests[0].children), tests[0].text
    if program.names(value) & carried:
        value, key, sign = key, value, MIRRORED[sign]
    if key.kind is not Kind.NAME and len(values) == 1:
        return _by_lookup(Selection(node, min(values), sign, (), lookup=key), value, *values.values(), scope=scope)
    if key.kind is not Kind.NAME or key.text not in values or scope.key(value) != scope.key(values[key.text]):
        return None
    if not _fits(value, plain(scope.type_of(name(key.text))), scope):
        return None
    return Selection(node, key.text, sign, tuple(each for each in values if each != key.text))


def _by_lookup(selection: Selection, value: Node, index: Node, *, scope: Scope) -> Selection | None:
    if scope.role(value.text) is Role.VALUE and _fits(selection.lookup, plain(scope.type_of(value)), scope):
        value = scope.variables[value.text].declaration.children[0]
    used, loop = scope.program.names(selection.lookup) - {selection.key}, scope.loops[-1]
    own = declared_in(loop) | assigned(loop)
    looked_up = substituted(selection.lookup, {selection.key: index})
    is_steady = not used & own and selection.key not in scope.program.names(looked_up)
    is_index = scope.is_integer_type(scope.type_of(name(selection.key))) and scope.is_integer(index)
    return selection if is_steady and is_index and scope.key(looked_up) == scope.key(value) else None


def _fits(value: Node, type: str, scope: Scope) -> bool:
    """Whether a variable of the type holds the value as it is."""
    own = plain(scope.type_of(value))
    own = own or ("float" if value.kind is Kind.CALL and value.text.endswith(("f", "2float")) else "")
    return own == type or (is_floating(own) and (type == "double" or (type == "float" and own != "double")))
