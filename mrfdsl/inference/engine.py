"""What every engine is asked, and what it answers."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Flag, auto
from typing import Any, Protocol

import numpy as np

from mrfdsl.family.state import State
from mrfdsl.family.structure import Batch, Potentials


class Want(Flag):
    LOG_Z = auto()
    MARGINALS = auto()
    STATISTICS = auto()


@dataclass(frozen=True, eq=False)
class Expectation:
    """The answers about the unknown cells of a batch, given its known ones. What was not wanted may be None.

    An impossible example has a log Z of minus infinity, and adds nothing to the statistics.
    """

    method: str
    log_z: np.ndarray | None = None  # [part, lane]: ln Σ exp(score) over the unknown cells
    marginals: np.ndarray | None = None  # [column, lane] of the discrete variables, one-hot where known
    statistics: np.ndarray | None = None  # Σ weight × E[f | known]: the gradient of Σ weight × log Z
    moments: np.ndarray | None = None  # [mean or variance, real variable, lane], wanted with the marginals
    exact: bool = True
    lower_bound: bool = False  # whether log Z is one
    reliable: bool = True  # whether the diagnostics passed
    std_error: np.ndarray | None = None  # of log Z
    diagnostics: Mapping[str, Any] = field(default_factory=dict)


class Engine(Protocol):
    """A way to sum out unknown cells, planned for one structure and the cells that one batch leaves unknown.

    It then serves any parameters, and any batch of lanes like those.
    """

    def expect(self, potentials: Potentials, batch: Batch, want: Want) -> Expectation: ...


@dataclass(frozen=True, eq=False)
class Draws:
    """Complete states, and how far to trust them."""

    state: State
    method: str
    exact: bool = True
    reliable: bool = True
    diagnostics: Mapping[str, Any] = field(default_factory=dict)
