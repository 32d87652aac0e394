"""Writing out potentials where they are used, without one name capturing another.

While a statement is resolved, the arguments of a potential and the indices of a sum go by private names.
These hold a backtick, which no written name can.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import count
from typing import Any

from mrfdsl.language import limits
from mrfdsl.language.mistakes import FollowOn, Mistake, too_deep
from mrfdsl.language.syntax import Expr, Loop, Node, Ref, Span, Sum
from mrfdsl.language.trees import children, map_children


@dataclass(frozen=True)
class Potential(Node):
    name: str
    arguments: tuple[str, ...]
    body: Expr


def private(name: str, place: Span) -> str:
    return f"{name}`{place.start}"


def public(name: str) -> str:
    return name.partition("`")[0]


def measure(tree: Node, span: Span, most: float = float("inf")) -> int:
    """The number of nodes, counted no further than just past `most`. Refuses a tree that is too deep."""
    level, size = [tree], 0
    for _ in range(limits.DEPTH + 1):
        size += len(level)
        below: list[Node] = []
        for node in level:
            below += children(node)
            if size + len(below) > most:
                return size + len(below)
        if not below:
            return size
        level = below
    raise too_deep(span)


class Inliner:
    """Keeps count of what a model's potentials expand to."""

    def __init__(self) -> None:
        self._nodes = 0
        self._refused: set[str] = set()

    def apply(self, potential: Potential, arguments: Sequence[Expr], span: Span) -> Expr:
        if self._nodes > limits.TOTAL_EXPANSION or potential.name in self._refused:
            raise FollowOn
        result = _substitute(potential.body, dict(zip(potential.arguments, arguments, strict=True)))
        size = measure(result, span, limits.EXPANSION)
        self._nodes += size
        if size > limits.EXPANSION:
            self._refused.add(potential.name)
            raise Mistake(
                span,
                f"Written out, this use of '{potential.name}' has more than {limits.EXPANSION:,} terms, "
                "the limit. Write a long sum with sum(… for …).",
            )
        if self._nodes > limits.TOTAL_EXPANSION:
            raise Mistake(
                span,
                f"Written out, the potentials used so far have more than {limits.TOTAL_EXPANSION:,} terms, "
                "the limit for a model. Write statements that are alike as one, with a loop.",
            )
        return result


def _substitute(body: Expr, values: Mapping[str, Expr]) -> Expr:
    def visit(node: Any) -> Any:
        if isinstance(node, Ref) and node.name in values:
            return values[node.name]
        return map_children(node, visit)

    return visit(body)


class IndexNames:
    """Gives each sum of one statement indices of its own: `k`, then `k'2`, `k'3`…"""

    def __init__(self, is_taken: Callable[[str], bool]) -> None:
        self._is_taken = is_taken
        self._suffixes: dict[str, count[int]] = {}
        self._given: set[str] = set()
        self._current: dict[str, str] = {}

    def rename[N: Node](self, node: N) -> N:
        result: Any = node
        if isinstance(node, Sum):
            outer = self._current
            self._current = outer | {name: self._fresh(name) for loop in node.loops for name in loop.names}
            result = map_children(node, self.rename)
            self._current = outer
            return result
        if isinstance(node, Loop):
            result = replace(node, names=tuple(self._current.get(name, name) for name in node.names))
        elif isinstance(node, Ref) and node.name in self._current:
            result = replace(node, name=self._current[node.name])
        return map_children(result, self.rename)

    def _fresh(self, private_name: str) -> str:
        name = stem = public(private_name)
        suffixes = self._suffixes.setdefault(stem, count(2))
        while name in self._given or self._is_taken(name):
            name = f"{stem}'{next(suffixes)}"
        self._given.add(name)
        return name
