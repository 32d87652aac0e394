"""Questions about expressions, and substitution in them."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

from mrfdsl.language.syntax import Expr, Node, Ref, SetRef
from mrfdsl.language.trees import map_children, walk


def parts(*nodes: Node | None) -> Iterator[Node]:
    """The nodes and everything below them."""
    return (*walk(node) for node in nodes if node is not None)


def names(*nodes: Node | None) -> set[str]:
    return {part.name for part in parts(*nodes) if isinstance(part, Ref | SetRef)}


def rewrite(node: Any, change: Callable[[Node], Node | None]) -> Any:
    """`node`, or a tuple of nodes, with `change(n)` in place of each outermost n for which that is not None."""
    if isinstance(node, tuple):
        return tuple(rewrite(item, change) for item in node)
    return change(node) or map_children(node, lambda child: rewrite(child, change))


def substitute(node: Any, values: Mapping[str, Expr]) -> Any:
    """`node` with loop indices replaced."""
    return rewrite(node, lambda found: values.get(found.name) if isinstance(found, Ref) else None)
