"""What follows `with`."""

from collections.abc import Callable, Sequence
from typing import Literal

from mrfdsl.errors import listing, suggestion
from mrfdsl.language import written
from mrfdsl.language.mistakes import Mistake, Mistakes
from mrfdsl.language.syntax import Constant, Expr, Options, Penalty

_PENALTIES: dict[str, Literal["l2", "l1", "group_l1"]] = {"l2": "l2", "l1": "l1", "group_l1": "group_l1"}
_OPTIONS = (*_PENALTIES, "seen", "shared")

type Strength = Callable[[written.Term], Expr]


def read_options(
    calls: Sequence[written.Call], indices: Sequence[str] | None, strength: Strength, mistakes: Mistakes
) -> Options:
    """`indices` are those of a clique's loops, or None on a param."""
    penalties = []
    shared: tuple[str, ...] = ()
    given = set()
    for call in calls:
        name = call.name.text
        with mistakes.recovering():
            if name not in _OPTIONS:
                known = f"The options are {listing(_OPTIONS)}.{suggestion(name, _OPTIONS)}"
                raise Mistake(call.name.span, f"'{name}' is not an option. {known}")
            if name in given:
                raise Mistake(call.span, f"'{name}' is given twice. Give each option once.")
            given.add(name)
            if name in _PENALTIES:
                penalties.append(_penalty(call, strength))
            elif name == "shared":
                shared = _shared(call, indices)
            elif call.arguments:
                raise Mistake(call.span, "'seen' takes no arguments.")
    return Options(tuple(penalties), "seen" in given, shared)


def _penalty(call: written.Call, strength: Strength) -> Penalty:
    name = call.name.text
    if len(call.arguments) != 1:
        raise Mistake(call.span, f"'{name}' takes one strength, as in {name}(0.1) or {name}(auto).")
    value = None if _bare_name(call.arguments[0]) == "auto" else strength(call.arguments[0])
    if isinstance(value, Constant) and not isinstance(value.value, str) and value.value < 0:
        raise Mistake(value.span, "The strength of a penalty must be 0 or more.")
    return Penalty(_PENALTIES[name], value, span=call.span)


def _shared(call: written.Call, indices: Sequence[str] | None) -> tuple[str, ...]:
    if indices is None:
        raise Mistake(call.span, "'shared' goes only on a clique. A param is shared wherever it is used.")
    names: list[str] = []
    for argument in call.arguments:
        name = _bare_name(argument)
        if name is None or name not in indices:
            known = f"They are {listing(indices)}." if indices else "It has none."
            raise Mistake(argument.span, f"'shared' names loop indices of its clique. {known}")
        if name in names:
            raise Mistake(argument.span, f"'{name}' is named twice. Name each index once.")
        names.append(name)
    return tuple(names or indices)


def _bare_name(term: written.Term) -> str | None:
    return term.name.text if isinstance(term, written.Word) and not term.indices else None
