"""The mistakes that a user can make. Each message says where, what is wrong and what to do."""

import math
from collections.abc import Iterable
from difflib import get_close_matches
from typing import Any


class Error(Exception):
    """The root of every mistake in a model, its data or its options."""


class ModelError(Error):
    """The model is wrong."""


class DataError(Error):
    """The data, or a file, is wrong or does not suit the model."""


class OptionError(Error):
    """An option is wrong, or does not suit the model."""


class LimitError(Error):
    """The job is past a stated limit or the memory budget."""


class ImpossibleError(Error):
    """The evidence and the constraints leave no state with a probability above zero."""


class FitError(Error):
    """A fit diverged, or its result cannot answer the question."""


class ClusterError(Error):
    """A cluster cannot be reached, or has gone."""


def listing(items: Iterable[object], most: int = 12) -> str:
    """`a, b, c`, cut short after `most` items."""
    texts = [str(item) for item in items]
    rest = f" and {len(texts) - most:,} more" if len(texts) > most else ""
    return ", ".join(texts[:most]) + rest


def counted(number: int, one: str, many: str = "") -> str:
    """`1 index`, `2 indices`."""
    return f"{number:,} {one if number == 1 else many or one + 's'}"


def suggestion(name: object, known: Iterable[object]) -> str:
    """` Did you mean 'x'?` for the known name nearest to `name`, or nothing."""
    by_folded = {str(item).casefold(): item for item in known}
    near = get_close_matches(str(name).casefold(), by_folded, n=1)
    return f" Did you mean '{by_folded[near[0]]}'?" if near else ""


def finite_number(value: Any, complaint: str) -> float:
    """`value` as a finite float, or else an `OptionError` with the `complaint`."""
    try:
        if math.isfinite(number := float(value)):
            return number
    except TypeError, ValueError:
        pass
    raise OptionError(complaint)
