"""Walking and building syntax trees."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from mrfdsl.language.syntax import (
    Array,
    Expr,
    Lookup,
    Loop,
    Member,
    Node,
    Operation,
    Range,
    Ref,
    Size,
    Span,
    Subsets,
    Sum,
    Within,
)

COMPARISONS = ("==", "!=", "<", "<=", ">", ">=")

_SHORT_CHAIN = 8  # operands that are still grouped from the left, as they read
_BRANCHES: dict[type, tuple[str, ...]] = {
    Ref: ("indices",),
    Operation: ("operands",),
    Member: ("item", "set"),
    Size: ("set",),
    Sum: ("loops", "condition", "term"),
    Array: ("items",),
    Lookup: ("array", "variables"),
    Range: ("low", "high"),
    Subsets: ("set",),
    Within: ("radius", "coordinates"),
    Loop: ("set",),
}


def children(node: Node) -> Iterator[Node]:
    for name in _BRANCHES.get(type(node), ()):
        branch = getattr(node, name)
        if isinstance(branch, tuple):
            yield from branch
        elif branch is not None:
            yield branch


def walk(node: Node) -> Iterator[Node]:
    """`node` and all below it, parents first."""
    stack = [node]
    while stack:
        node = stack.pop()
        yield node
        stack += reversed(list(children(node)))


def map_children[N: Node](node: N, change: Callable[[Any], Node]) -> N:
    changed: dict[str, Any] = {}
    for name in _BRANCHES.get(type(node), ()):
        if branch := getattr(node, name):
            changed[name] = tuple(map(change, branch)) if isinstance(branch, tuple) else change(branch)
    return replace(node, **changed) if changed else node


def binary(operator: str, left: Expr, right: Expr) -> Operation:
    return Operation(operator, (left, right), span=Span(left.span.start, right.span.end))


def chain(operands: Sequence[Expr], operators: Sequence[str]) -> Expr:
    """Operands joined by operators of one precedence, as Python reads them."""
    if not operators:
        return operands[0]
    if operators[0] in COMPARISONS:
        return fold("and", list(map(binary, operators, operands[:-1], operands[1:], strict=True)))
    if operators[0] in ("+", "-"):
        return _signed_sum(operands, ("+", *operators))
    if operators[0] in ("and", "or"):
        return fold(operators[0], operands)
    factors = [operands[0]]
    for operator, operand in zip(operators, operands[1:], strict=True):
        if operator == "*":
            factors.append(operand)
        else:
            factors = [binary(operator, fold("*", factors), operand)]
    return fold("*", factors)


def fold(operator: str, operands: Sequence[Expr]) -> Expr:
    """An associative operator over many operands, at a depth that grows as the log of their number."""
    if len(operands) == 1:
        return operands[0]
    cut = _cut(operands)
    return binary(operator, fold(operator, operands[:cut]), fold(operator, operands[cut:]))


def _signed_sum(terms: Sequence[Expr], signs: Sequence[str]) -> Expr:
    """The sum with the first term's sign taken out: -a + b - c gives a - b + c."""
    if len(terms) == 1:
        return terms[0]
    cut = _cut(terms)
    left, right = _signed_sum(terms[:cut], signs[:cut]), _signed_sum(terms[cut:], signs[cut:])
    return binary("+" if signs[cut] == signs[0] else "-", left, right)


def _cut(operands: Sequence[Expr]) -> int:
    return len(operands) - 1 if len(operands) <= _SHORT_CHAIN else len(operands) // 2
