"""The sets that are written out, and the built-in ones."""

from collections.abc import Sequence
from typing import Literal

from mrfdsl.errors import counted
from mrfdsl.language import written
from mrfdsl.language.mistakes import Mistake
from mrfdsl.language.syntax import Constant, Expr, Label, Listed, Operation, Range, SetExpr, Span, Special

_LISTED: dict[str, tuple[tuple[Label, ...], ...]] = {"bit": ((0,), (1,)), "spin": ((-1,), (1,))}
_SPECIAL: dict[str, Literal["columns", "rows", "levels", "real"]] = {
    "columns": "columns",
    "rows": "rows",
    "levels": "levels",
    "real": "real",
}
BUILT_IN = (*_LISTED, *_SPECIAL)


def built_in(name: str, allowed: Sequence[str], span: Span) -> SetExpr:
    if name in _LISTED:
        return Listed(_LISTED[name], span=span)
    if name in allowed:
        return Special(_SPECIAL[name], span=span)
    if name == "real":
        raise Mistake(span, "'real' can only be the domain of a variable, as in var x: real.")
    places = "a domain, or the whole value of a set" if name == "levels" else "the whole value of a set"
    raise Mistake(span, f"'{name}' can only be {places}. Declare set S = {name}, and use S here.")


def listed(braces: written.Braces) -> Listed:
    elements: dict[tuple[str, ...], tuple[Label, ...]] = {}
    for element in braces.elements:
        labels = tuple(label.value for label in element.labels)
        if len(labels) != (arity := len(braces.elements[0].labels)):
            has = counted(len(labels), "label")
            raise Mistake(element.span, f"This element has {has}, but the first has {arity}. All must agree.")
        spelling = tuple(map(str, labels))  # a data file cannot tell 1 from "1"
        if spelling in elements:
            raise Mistake(element.span, "This element is already in the set. List each one once.")
        elements[spelling] = labels
    return Listed(tuple(elements.values()), span=braces.span)


def letters(term: written.Term, span: Span) -> Listed:
    if not (isinstance(term, Constant) and isinstance(term.value, str) and term.value):
        raise Mistake(term.span, 'letters takes its labels in quotes, as in letters("ACGT").')
    elements = (written.Element((Constant(letter),), span=_letter(term, i)) for i, letter in enumerate(term.value))
    return listed(written.Braces(tuple(elements), span=span))


def _letter(text: Constant, position: int) -> Span:
    start = text.span.start + 1 + position
    return Span(start, start + 1)


def between(low: Expr, high: Expr, span: Span) -> Range:
    first, last = _integer(low), _integer(high)
    if first is not None and last is not None and first > last:
        raise Mistake(span, f"This range is empty. Write the lower end first: {last}..{first}.")
    return Range(low, high, span=span)


def count(number: Expr, span: Span) -> Range:
    """The integers from 0 to `number` - 1."""
    size = _integer(number)
    if size is not None and size < 1:
        raise Mistake(span, f"A set of {size} elements is empty. A count must be 1 or more.")
    last = Operation("-", (number, Constant(1, span=span)), span=span)
    return Range(Constant(0, span=span), last if size is None else Constant(size - 1, span=span), span=span)


def subset_size(term: written.Term) -> int:
    if not (isinstance(term, Constant) and isinstance(term.value, int) and term.value >= 1):
        raise Mistake(term.span, "The size of the subsets must be written as a whole number, 1 or more.")
    return term.value


def _integer(bound: Expr) -> int | None:
    """The value of a literal, which must be whole."""
    if not isinstance(bound, Constant):
        return None
    if not isinstance(bound.value, int):
        raise Mistake(bound.span, "A count, or an end of a range, is a whole number. List labels in {…}.")
    return bound.value
