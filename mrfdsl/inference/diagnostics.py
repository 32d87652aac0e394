"""How far a sample can be trusted."""

from dataclasses import dataclass

import numpy as np

from mrfdsl.family.state import State

MOST_R_HAT = 1.05
LEAST_EFFECTIVE_SIZE = 100
MOST_ERROR = 0.2  # the standard error of a reliable log Z
_MOST_DRIFT = 0.2  # of log Z, from one run to a longer one
_LEAST_VARIANCE = 0.01  # a nearly constant quantity is judged as if it varied this much
_LEAST_WITHIN = 1e-6  # keeps the R-hat of frozen chains finite


@dataclass(frozen=True)
class Mixing:
    """The agreement of `chains` half-chains, on the quantity that they agree on least.

    With B the variance of their means and T that of a single draw, R-hat is √(T / (T − B)), and the
    effective sample size is `chains` × T / B, or the number of `draws` if that is less.
    """

    between: float  # B / T
    chains: int
    draws: int

    @staticmethod
    def of(between: np.ndarray, total: np.ndarray, chains: int, draws: int) -> Mixing:
        return Mixing(float((between / np.maximum(total, _LEAST_VARIANCE)).max(initial=0)), chains, draws)

    @property
    def r_hat(self) -> float:
        return float(np.clip(1 - self.between, _LEAST_WITHIN, 1) ** -0.5)

    @property
    def effective_size(self) -> float:
        return min(self.chains / float(np.clip(self.between, _LEAST_WITHIN, 1)), self.draws)

    @property
    def figures(self) -> dict[str, float]:
        return {"r_hat": self.r_hat, "effective_size": self.effective_size}

    @property
    def passed(self) -> bool:
        return self.r_hat < MOST_R_HAT and self.effective_size >= LEAST_EFFECTIVE_SIZE


def memory(early: State, late: State) -> float:
    """The correlation of a cell with its own past, pooled over the variables, in chains with one target.

    It estimates B / T of `Mixing` from two states of each chain: a chain agrees with its own past more
    than with another chain's only so far as it has not mixed.
    """
    own, others = (np.count_nonzero(late.codes != past) for past in (early.codes, np.roll(early.codes, 1, 1)))
    before, after = (state.reals[np.ptp(late.reals, 1) > 0] for state in (early, late))
    near, apart = (np.square(after - past).sum(1) for past in (before, np.roll(before, 1, 1)))
    of_reals = 1 - float(np.mean(near / apart)) if len(near) else -np.inf
    return max(1 - own / others if others > _LEAST_VARIANCE * late.lanes else 0.0, of_reals)


def normalised(log_weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Weights that sum to 1 along the last axis, or else are all 0, and the log of their former mean."""
    top = np.maximum(log_weights.max(-1, keepdims=True), np.finfo(float).min)
    weights = np.exp(log_weights - top)
    total = weights.sum(-1, keepdims=True)
    with np.errstate(divide="ignore"):
        return weights / np.maximum(total, 1), (top + np.log(total / weights.shape[-1]))[..., 0]


def effective_size(weights: np.ndarray) -> np.ndarray:
    """1 / Σ w² of normalised weights, or 0 if they are all 0."""
    squares = np.square(weights).sum(-1)
    return np.divide(1, squares, out=np.zeros_like(squares), where=squares > 0)


def relative_error(weights: np.ndarray) -> np.ndarray:
    """The standard error of the log of the mean weight, by the delta method, from normalised weights."""
    count = weights.shape[-1]
    return weights.std(-1) * count / np.sqrt(max(count - 1, 1))


def drift(before: np.ndarray | None, after: np.ndarray) -> float | None:
    """How far log Z moved, or None if there are not two finite values to compare."""
    if before is None or not np.isfinite(before + after).all():
        return None
    return float(np.abs(after - before).max())


def is_steady(moved: float | None, error: float) -> bool:
    """Whether a `drift` is negligible, once a standard error is allowed for."""
    return moved is not None and moved < _MOST_DRIFT + 2 * error
