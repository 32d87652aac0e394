"""Whole arrays: their shapes, and how a potential applies one to its scope."""

from collections.abc import Sequence
from dataclasses import replace

from mrfdsl.language.arities import Arities
from mrfdsl.language.labels import written_labels
from mrfdsl.language.mistakes import Mistake
from mrfdsl.language.names import Namespace
from mrfdsl.language.syntax import Array, ConstDecl, Expr, Lookup, Member, Operation, Ref, SetExpr, Sum, VariableDecl
from mrfdsl.language.trees import walk

type Shape = tuple[int | None, ...]  # None for a length that only the compiler knows


class Arrays:
    def __init__(self, names: Namespace, arities: Arities) -> None:
        self._names = names
        self._arities = arities

    def check_value(self, name: str, axes: Sequence[SetExpr], value: Expr) -> None:
        """A const or a start is one number for every entry, or an array of the declared shape."""
        shape = self._shape(value)
        if shape and not axes:
            raise Mistake(value.span, f"This is an array, but '{name}' has no axes. Write them: {name}[S].")
        declared = self._lengths(axes)
        if shape and all(self._arities.of(axis) == 1 for axis in axes) and not _agree(shape, declared):
            raise Mistake(value.span, f"This array is {_spell(shape)}, but '{name}' is {_spell(declared)}.")

    def apply(self, potential: Expr, scope: tuple[Ref, ...]) -> Expr:
        """Looks up each largest constant part that holds an array at the levels of the scope."""
        if self._is_constant(potential):
            return self._lookup(potential, scope) if self._shape(potential) else potential
        match potential:
            case Operation():
                return replace(potential, operands=tuple(self.apply(x, scope) for x in potential.operands))
            case Sum():
                return replace(potential, term=self.apply(potential.term, scope))
            case Member():
                return replace(potential, item=self.apply(potential.item, scope))
        return potential

    def _is_constant(self, value: Expr) -> bool:
        refs = (node for node in walk(value) if isinstance(node, Ref))
        if any(isinstance(node, Sum | Member) for node in walk(value)):
            return False
        return all(isinstance(self._names.meanings.get(ref.name), ConstDecl) for ref in refs)

    def _lookup(self, array: Expr, scope: tuple[Ref, ...]) -> Lookup:
        domains = []
        for ref in scope:
            if self._names.is_real(ref) or self._names.is_whole_array(ref):
                what = "real" if self._names.is_real(ref) else "a whole array"
                rule = "An array is applied to a scope of single, discrete variables"
                raise Mistake(array.span, f"{rule}, but '{ref.name}' is {what}.")
            variable = self._names.meanings[ref.name]
            assert isinstance(variable, VariableDecl)
            domains.append(variable.domain)
        shape, wanted = self._shape(array), self._lengths(domains)
        if not _agree(shape, wanted):
            raise Mistake(
                array.span,
                f"This array is {_spell(shape)}, but the scope is {_spell(wanted)}. "
                "It needs one axis for each variable, and one entry for each level.",
            )
        return Lookup(array, scope, span=array.span)

    def _shape(self, value: Expr) -> Shape:
        match value:
            case Array():
                first = self._shape(value.items[0])
                for item in value.items[1:]:
                    if not _agree(shape := self._shape(item), first):
                        problem = f"This item is {_spell(shape)}, but the first is {_spell(first)}."
                        raise Mistake(item.span, f"{problem} The rows of an array must be alike.")
                return (len(value.items), *first)
            case Ref(indices=()) if isinstance(const := self._names.meanings.get(value.name), ConstDecl):
                return self._lengths(const.axes)
            case Operation():
                shapes = [shape for shape in map(self._shape, value.operands) if shape] or [()]
                for shape in shapes[1:]:
                    if not _agree(shape, shapes[0]):
                        problem = f"One array here is {_spell(shapes[0])}, and another is {_spell(shape)}."
                        raise Mistake(value.span, f"{problem} They must be alike.")
                return shapes[0]
            case Sum(term=inner) | Member(item=inner):
                return self._shape(inner)
        return ()

    def _lengths(self, axes: Sequence[SetExpr]) -> Shape:
        labels = (written_labels(self._names, axis) for axis in axes)
        return tuple(len(each) if each else None for each in labels)


def _agree(one: Shape, other: Shape) -> bool:
    return len(one) == len(other) and all(a == b or None in (a, b) for a, b in zip(one, other, strict=True))


def _spell(shape: Shape) -> str:
    lengths = ["n" if length is None else str(length) for length in shape]
    if len(lengths) == 1:
        return f"of length {lengths[0]}"
    return " × ".join(lengths) or "one number"
