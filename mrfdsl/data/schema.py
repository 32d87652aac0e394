"""What a model asks of its data, and what it gets back."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

type Label = int | float | str
type Element = tuple[Label, ...]

MISSING = -1  # the code of a cell with no value
UNSEEN = -2  # the code of an input or a target whose level training never saw


@dataclass(frozen=True)
class Axis:
    """One index set of an array.

    A `fixed` axis lists its elements. The others name a set that the data supplies: once for all
    examples (`columns`, `levels`), or example by example (`rows`, `open`).
    """

    kind: Literal["fixed", "columns", "levels", "rows", "open"]
    name: str = ""
    members: tuple[np.ndarray, ...] = ()  # the labels in each place of the elements, if fixed


@dataclass(frozen=True)
class Slot:
    """An array of observed variables, inputs or constants that the data must fill."""

    name: str
    role: Literal["var", "input", "const"]
    axes: tuple[Axis, ...]
    domain: tuple[Label, ...] | Literal["real", "levels"]
    level_set: str = ""  # the named set of `levels` that it shares; if empty, each element has its own


@dataclass(frozen=True)
class Schema:
    slots: tuple[Slot, ...]
    open_sets: Mapping[str, int] = field(default_factory=dict)  # each example's own sets, with their arity
    rows: str = ""  # the `rows` set, if there is one
    hidden: tuple[str, ...] = ()  # names whose columns, if any, are not data


@dataclass(frozen=True)
class Vocabulary:
    """What training data settles once, so that later data is read the same way."""

    # The labels of the `columns` set and of each named set of `levels`.
    sets: Mapping[str, tuple[Label, ...]] = field(default_factory=dict)
    # By slot: the levels of each element, last index fastest, leaving out `rows` and `open` axes.
    levels: Mapping[str, tuple[tuple[Label, ...], ...]] = field(default_factory=dict)


@dataclass(frozen=True)
class ExampleSet:
    """A `rows` or open set. Example e has the elements from `starts[e]` to `starts[e + 1]`."""

    starts: np.ndarray
    members: tuple[np.ndarray, ...] = ()  # the labels in each place; if empty, each example counts from 0
    unordered: bool = False


@dataclass(frozen=True)
class Observations:
    """Examples, coded.

    `values[name]` is flat: example after example, and within one, last index fastest. It holds
    positions in the domain (or MISSING or UNSEEN) as signed integers, or float64 with NaN for missing.
    A real input whose last axis is `columns` may instead be a SciPy CSR array with that axis as its columns.
    """

    count: int
    weights: np.ndarray
    values: Mapping[str, Any]
    sets: Mapping[str, ExampleSet] = field(default_factory=dict)
