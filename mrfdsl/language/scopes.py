"""The variables that a clique joins."""

from collections.abc import Sequence

from mrfdsl.errors import listing
from mrfdsl.language.mistakes import Mistakes
from mrfdsl.language.names import Namespace
from mrfdsl.language.syntax import Expr, Loop, Node, Ref, VariableDecl
from mrfdsl.language.trees import walk


def is_random(names: Namespace, node: Node) -> bool:
    meaning = names.meanings.get(node.name) if isinstance(node, Ref) else None
    return isinstance(meaning, VariableDecl) and meaning.role != "input"


def check_within_scope(names: Namespace, potential: Expr, scope: Sequence[Ref], mistakes: Mistakes) -> None:
    """By name only: whether the indices agree depends on the values of the loops."""
    inside = dict.fromkeys(ref.name for ref in scope)
    reported = set()
    for ref in _refs(potential):
        if is_random(names, ref) and ref.name not in inside and ref.name not in reported:
            reported.add(ref.name)
            mistakes.add(
                ref.span,
                f"The potential uses '{ref.name}', but the clique's scope has only {listing(inside)}. "
                "Add it to the scope.",
            )


def scope_of_require(names: Namespace, test: Expr) -> tuple[Ref, ...]:
    """The variables that `test` names, each once.

    A random array that a sum runs over counts as a whole. An input whose indices vary within the clique,
    by a sum or by a random variable, is left out, as inputs need not be listed.
    """
    summed = {*node.names for node in walk(test) if isinstance(node, Loop)}
    scope = []
    for ref in _refs(test):
        if not isinstance(names.meanings.get(ref.name), VariableDecl):
            continue
        inner = (*_refs(index) for index in ref.indices)
        varies = any(each.name in summed or is_random(names, each) for each in inner)
        if is_random(names, ref):
            scope.append(Ref(ref.name, span=ref.span) if varies else ref)
        elif not varies and not names.is_whole_array(ref):
            scope.append(ref)
    return tuple(dict.fromkeys(scope))


def _refs(tree: Node) -> list[Ref]:
    return [node for node in walk(tree) if isinstance(node, Ref)]
