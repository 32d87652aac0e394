"""A discrete model as plain log-tables: the form that message passing and Gibbs sampling read."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np


@dataclass(frozen=True, eq=False)
class Factors:
    """Factors of one shape. Factor c joins the variables `scopes[c]` by the table numbered `which[c]`.

    No variable occurs twice in a scope, but scopes may repeat, need not be sorted and are never empty.
    The values travel apart, as an array `[count, *shape]` of logs that may hold minus infinity.
    """

    scopes: np.ndarray  # int32 [factor, place]
    which: np.ndarray  # int32 [factor]
    count: int
    shape: tuple[int, ...]


@dataclass(frozen=True, eq=False)
class Network:
    """Variables and groups of factors.

    Examples of different structure stand side by side in one network, as its *parts*. No factor joins
    two parts. Examples of one structure are *lanes* instead, so a figure per example is `[part, lane]`.
    """

    levels: np.ndarray  # int32 [variable]: how many states each has
    groups: tuple[Factors, ...]
    part: np.ndarray  # int32 [variable]
    parts: int = 1

    @cached_property
    def offsets(self) -> np.ndarray:
        """Variable v has the columns from `offsets[v]` to `offsets[v + 1]`, one for each state."""
        return np.concatenate([[0], np.cumsum(self.levels, dtype=np.int64)])
