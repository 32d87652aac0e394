"""The name of a method of inference, and its options."""

from dataclasses import dataclass, field, replace

import numpy as np

from mrfdsl.errors import OptionError, listing, suggestion
from mrfdsl.inference.keys import Key

METHODS = {
    "auto": "exact where that fits the budget, and otherwise approximate",
    "exact": "the cheapest exact method, or an error if none fits the budget",
    "approximate": "the best approximation for this kind of model",
    "junction-tree": "exact, by passing messages between cliques",
    "bp": "loopy belief propagation, with the Bethe estimate of log Z",
    "mean-field": "the closest independent distribution, and a lower bound on log Z",
    "gibbs": "chains that draw each variable given the others",
    "metropolis": "chains that propose a level for each variable, and accept or reject it",
    "tempering": "Gibbs chains that swap states along a ladder of temperatures",
    "ais": "annealed importance sampling from a base-rate model",
    "importance": "importance sampling from independent variables",
}


@dataclass(frozen=True, eq=False)
class Method:
    """An option that is None is chosen from the model, or raised until the diagnostics pass."""

    name: str = "auto"
    key: Key = field(default=Key(0))
    sweeps: int | None = None  # of each chain
    chains: int | None = None  # for each example; for AIS and importance sampling, the weighted draws
    rates: np.ndarray | None = None  # [column]: the base-rate model, as the probability of each level
    steps: int | None = None  # sweeps in AIS's schedule
    damping: float = 0.5  # the share of its old value that a BP message keeps
    max_iter: int = 500  # of BP and mean field
    tol: float = 1e-6

    def __post_init__(self) -> None:
        if self.name not in METHODS:
            raise OptionError(
                f"There is no method '{self.name}'.{suggestion(self.name, METHODS)} The methods are {listing(METHODS)}."
            )
        for option in ("sweeps", "chains", "steps", "max_iter"):
            value = getattr(self, option)
            if value is not None and not (isinstance(value, int | np.integer) and value >= 1):
                raise OptionError(f"{option} must be a whole number, at least 1, not {value!r}.")
        if not 0 <= self.damping < 1:
            raise OptionError(f"damping must be at least 0 and below 1, not {self.damping}.")
        if not self.tol >= 0:
            raise OptionError(f"tol must not be negative, and it is {self.tol}.")

    def __truediv__(self, step: str | int) -> Method:
        """The same options, with unrelated draws."""
        return replace(self, key=self.key / step)
