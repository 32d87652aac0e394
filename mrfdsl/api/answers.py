"""What queries return: plain values that also say how far to trust them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from mrfdsl.data import Columns
from mrfdsl.data.names import meant


@dataclass(frozen=True)
class Trust:
    method: str
    exact: bool = True
    reliable: bool = True  # whether the diagnostics passed
    std_error: float | None = None  # of log Z
    lower_bound: bool = False
    diagnostics: Mapping[str, Any] = field(default_factory=dict)

    @staticmethod
    def of(*answers: Any) -> Trust:
        """Of a result that rests on several `Expectation`s, `Draws` or other `Trust`s."""
        errors = [np.mean(error) for answer in answers if (error := getattr(answer, "std_error", None)) is not None]
        inexact = [answer for answer in answers if not answer.exact]
        return Trust(
            " + ".join(dict.fromkeys(answer.method for answer in inexact or answers[:1])),
            not inexact,
            all(answer.reliable for answer in answers),
            float(max(errors)) if errors else None,
            any(getattr(answer, "lower_bound", False) for answer in answers),
            {key: value for answer in answers for key, value in answer.diagnostics.items()},
        )


class Trusted:
    """Gives `method`, `exact`, `reliable`, `std_error`, `lower_bound` and `diagnostics`."""

    trust: Trust

    def trusting(self, trust: Trust) -> Any:
        self.trust = trust
        return self

    def __getattr__(self, name: str) -> Any:
        if name in Trust.__dataclass_fields__:
            return getattr(self.trust, name)
        raise AttributeError(name)


class Estimate(Trusted, float):
    """A number, such as log Z."""


class Findings(Trusted, dict[Any, Any]):
    """Marginals or levels by variable, or probabilities by tuple of labels."""

    score: float  # of a most probable state: its summed potentials

    def __missing__(self, column: Any) -> Any:
        """A variable may go by the name of its column, as it may in `given`."""
        if isinstance(column, tuple) or (found := meant(column, self)) is None:
            raise KeyError(column)
        return list(self.values())[found]


class Samples(Trusted, dict[str, Any]):
    """Arrays of labels by variable name, sample first."""

    seed: int
    tabulate: Callable[[], Columns]

    def __repr__(self) -> str:
        arrays = ", ".join(f"{name} {getattr(own, 'shape', f'({len(own)}, …)')}" for name, own in self.items())
        return f"<Samples by {self.method}, seed {self.seed}: {arrays}>"

    def to_frame(self) -> Any:
        """A pandas frame of the observed variables, which `fit` reads back."""
        return self.tabulate().to_frame()
