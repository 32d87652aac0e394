"""Learners by name, plug-ins included, and their options from text."""

from collections.abc import Mapping, Sequence
from dataclasses import MISSING, Field, fields, is_dataclass
from importlib.metadata import entry_points
from numbers import Real
from typing import Any, Literal, get_args, get_origin, get_type_hints

import numpy as np

from mrfdsl.errors import OptionError, listing, suggestion
from mrfdsl.learners.contrastive import CD, MCMC, PCD
from mrfdsl.learners.moment_matching import MomentMatching
from mrfdsl.learners.nce import NCE
from mrfdsl.learners.problem import Learner
from mrfdsl.learners.pseudolikelihood import Pseudolikelihood
from mrfdsl.learners.score_matching import ScoreMatching

ENTRY_POINT = "mrfdsl.learners"
AUTO = "auto"
_AUTO_HELP = (
    "Exact moment matching where that is cheap; else PCD with hidden variables; else pseudolikelihood or, "
    "where a real variable is not Gaussian, score matching or NCE."
)
_BUILT_IN: dict[str, Any] = {
    kind.name: kind for kind in (MomentMatching, Pseudolikelihood, MCMC, CD, PCD, ScoreMatching, NCE)
}


def names() -> list[str]:
    return list(dict.fromkeys([*_BUILT_IN, *(entry.name for entry in entry_points(group=ENTRY_POINT))]))


def kind_of(name: str) -> Any:
    if name in _BUILT_IN:
        return _BUILT_IN[name]
    for entry in entry_points(group=ENTRY_POINT, name=name):
        return entry.load()
    known = [AUTO, *names()]
    raise OptionError(
        f"There is no learner '{name}'. The learners are {listing(known)}.{suggestion(name, known)} "
        f"An installed package adds one under the entry-point group {ENTRY_POINT}."
    )


def options_of(kind: Any) -> dict[str, Field]:
    return {field.name: field for field in fields(kind)} if is_dataclass(kind) else {}


def catalogue() -> dict[str, dict[str, Any]]:
    """Each learner's description, and the default and the help of each of its options."""
    found: dict[str, dict[str, Any]] = {AUTO: {"description": _AUTO_HELP, "options": {}}}
    for name in names():
        kind = kind_of(name)
        options = {
            key: {
                "default": None if field.default is MISSING else field.default,
                "help": field.metadata.get("help", ""),
            }
            for key, field in options_of(kind).items()
        }
        found[name] = {"description": (kind.__doc__ or "").strip().partition("\n")[0], "options": options}
    return found


def create(name: str, options: Mapping[str, Any], others: Sequence[str] = ()) -> Learner:
    """The learner of that name. An option's value may be given as text. A misspelt one may be among `others`."""
    kind = kind_of(name)
    known, hints = options_of(kind), get_type_hints(kind)
    for key in options:
        if key not in known:
            raise OptionError(
                f"The learner {name} has no option '{key}'. It has {listing(known) or 'none'}."
                f"{suggestion(key, [*known, *others])}"
            )
    return checked(kind(**{key: _converted(key, value, hints[key]) for key, value in options.items()}))


def checked(learner: Any) -> Learner:
    if not isinstance(learner, Learner) or isinstance(learner, type):
        raise OptionError(
            "A learner is a name, or an object with a `name` and a `steps` method, such as PCD(k=5); not a class."
        )
    if type(learner) in _BUILT_IN.values():
        hints = get_type_hints(type(learner))
        for key in options_of(learner):
            value = _converted(key, getattr(learner, key), hints[key])
            if isinstance(value, Real) and not 0 < value < np.inf:  # type: ignore[operator]
                raise OptionError(f"The option {key} must be above 0, not {value}.")
    return learner


def _converted(key: str, value: Any, hint: Any) -> Any:
    if get_origin(hint) is Literal:
        if value not in get_args(hint):
            raise OptionError(
                f"The option {key} is one of {listing(get_args(hint))}, not "
                f"'{value}'.{suggestion(value, get_args(hint))}"
            )
        return value
    kinds = get_args(hint) or (hint,)
    if value is None and type(None) in kinds:
        return None
    if bool in kinds and isinstance(value, str):
        return _converted(key, value.lower(), Literal["true", "false"]) == "true"
    if int not in kinds and float not in kinds:
        return value
    try:
        number = float(value)
    except TypeError, ValueError:
        number = np.nan
    if np.isnan(number) or (float not in kinds and not number.is_integer()):
        raise OptionError(f"The option {key} takes a {'' if float in kinds else 'whole '}number, not '{value}'.")
    return number if float in kinds else int(number)
