"""How many labels an element of a set has, and so how many indices a loop or an array takes."""

from collections.abc import Sequence

from mrfdsl.errors import counted
from mrfdsl.language.mistakes import Mistake, Mistakes
from mrfdsl.language.names import Namespace
from mrfdsl.language.syntax import Listed, Ref, SetExpr, SetRef, Span, Subsets, Within


class Arities:
    """A set from outside takes its arity from the first loop over it, or else from an array's indices."""

    def __init__(self, names: Namespace, mistakes: Mistakes) -> None:
        self._names = names
        self._mistakes = mistakes
        self._inferred: dict[SetExpr, int] = {}
        self._waiting: list[tuple[Ref, Sequence[SetExpr]]] = []

    def of(self, elements: SetExpr) -> int | None:
        """None while it is unknown."""
        match definition := self._names.definition(elements):
            case SetRef():
                return self._inferred.get(definition)
            case Listed():
                return len(definition.elements[0]) if definition.elements else None
            case Subsets():
                return definition.size
            case Within():
                return 2
        return 1

    def settle(self, elements: SetExpr, wanted: int) -> int:
        """The arity, which becomes `wanted` if it was unknown."""
        return self.of(elements) or self._inferred.setdefault(self._names.definition(elements), wanted)

    def require_single(self, elements: SetExpr, span: Span, what: str) -> None:
        if (arity := self.settle(elements, 1)) != 1:
            raise Mistake(span, f"{what} needs a set of single labels, but each element here has {arity}.")

    def check_indices(self, ref: Ref, axes: Sequence[SetExpr]) -> None:
        if ref.indices and any(self.of(axis) is None for axis in axes):
            self._waiting.append((ref, axes))
        else:
            self._check(ref, axes)

    def finish(self) -> None:
        """Checks the indices that waited for a loop to tell the arity of their sets."""
        for ref, axes in sorted(self._waiting, key=lambda use: len(use[1])):
            unknown = [axis for axis in axes if self.of(axis) is None]
            spare = len(ref.indices) - sum(self.of(axis) or 0 for axis in axes)
            alike = len({self._names.definition(axis) for axis in unknown}) == 1
            for axis in unknown:
                self.settle(axis, max(1, spare // len(unknown)) if alike else 1)
            with self._mistakes.recovering():
                self._check(ref, axes)

    def _check(self, ref: Ref, axes: Sequence[SetExpr]) -> None:
        wanted = sum(self.of(axis) or 1 for axis in axes)
        if len(ref.indices) == wanted:
            return
        if not axes:
            raise Mistake(ref.span, f"'{ref.name}' is not an array, so it takes no indices.")
        why = " An axis over pairs, subsets or edges takes one for each member." if wanted > len(axes) else ""
        takes = counted(wanted, "index", "indices")
        raise Mistake(ref.span, f"'{ref.name}' takes {takes}, but has {len(ref.indices) or 'none'}.{why}")
