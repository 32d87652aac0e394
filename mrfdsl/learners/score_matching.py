"""Score matching for real variables and ratio matching for discrete ones: losses on the field, with no Z."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import ClassVar

import numpy as np

from mrfdsl.errors import OptionError
from mrfdsl.family.state import State
from mrfdsl.family.structure import Batch
from mrfdsl.inference.conditionals import derivatives, normalise, runs
from mrfdsl.inference.gaussian import curved
from mrfdsl.inference.keys import Key
from mrfdsl.inference.sweeps import random_state
from mrfdsl.learners.completing import Completing
from mrfdsl.learners.geometry import MOST_WHITENED, Rates, information
from mrfdsl.learners.problem import Problem, Step, Terms
from mrfdsl.learners.sums import Loss, cut, over_lanes

_PROBES = 64


@dataclass(frozen=True)
class ScoreMatching(Completing):
    """Hyvärinen's score matching for real variables, and ratio matching for discrete ones.

    A real variable adds σ² (½ slope² + curvature) of the score, where its variance σ² in the data takes
    away its units. A discrete one adds Σ_level (p(level | its Markov blanket) − [it has that level])².
    """

    name: ClassVar[str] = "score-matching"

    def check(self, problem: Problem) -> None:
        super().check(problem)
        if flaw := unsuited(problem):
            raise OptionError(
                f"score-matching needs a smooth density over all the real numbers, and {flaw}. "
                "Use --learner moment-matching, nce or pcd."
            )

    def loss(self, problem: Problem) -> Loss:
        return over_lanes(problem.batches, partial(_loss, _common_variances(problem)))

    def terms(self, problem: Problem) -> Terms:
        common = _common_variances(problem)
        return lambda theta: np.concatenate([_losses(common, batch, theta)[0].ravel() for batch in problem.batches])

    def fit_complete(self, problem: Problem, filled: Problem, start: Step) -> Iterator[Step]:
        """With only real variables the loss is quadratic, and one linear solve leaves the descent nothing to do."""
        loss, penalty = self.loss(filled), problem.penalty
        quadratic = not any(batch.structure.layout.discrete for batch in problem.batches) and not penalty.sparse
        if quadratic and problem.size <= MOST_WHITENED:
            hessian, gradient = np.diag(penalty.curvature(problem.size)), loss(start.theta)[1]
            penalty.add_ridge_gradient(start.theta, gradient)
            common = _common_variances(filled)
            for part in (*cut(batch.loaded()) for batch in filled.batches):
                hessian += information(part, np.empty((0, 1)), _variances(common, part))
            scale = np.where(np.diag(hessian) > 0, np.diag(hessian), np.inf) ** -0.5
            step = np.linalg.lstsq(hessian * scale * scale[:, None], gradient * scale, 1e-13)[0]
            start = replace(start, theta=start.theta - step * scale)
        return self.descend(problem, loss, start)


def unsuited(problem: Problem) -> str | None:
    """Why the integration by parts behind score matching fails for this model, if it does."""
    for batch in problem.batches if problem.conditional else problem.batches[:1]:
        rates, state = Rates.of(batch), random_state(batch.structure.layout, _PROBES, Key(0))
        reach = np.sqrt(rates.variances[:, None]) * state.reals * np.geomspace(1, 30, _PROBES)
        probes = State(state.codes, rates.means[:, None] * (np.arange(_PROBES) % 2) + reach)
        for _, gain in curved(batch.structure):
            values = gain.at(probes, gain.curve)
            if np.isnan(values).any() or (not gain.curve.smooth and (values == -np.inf).any()):
                return "this model's support is bounded"
            if not gain.curve.smooth or not np.isfinite(gain.at(State(probes.codes, 0 * reach), gain.curve)).all():
                return "a feature here has a corner, a step or a pole"
    return None


def _common_variances(problem: Problem) -> np.ndarray | None:
    """Of the real variables, unless each batch has its own."""
    return None if problem.conditional else Rates.of(problem.batches[0]).variances[:, None]


def _variances(common: np.ndarray | None, batch: Batch) -> np.ndarray:
    return batch.state.derived(_variances, lambda: Rates.of(batch).variances[:, None]) if common is None else common


def _losses(common: np.ndarray | None, batch: Batch, theta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The loss `[part, lane]`, and the gradient of its weighted sum in the field."""
    layout, state, variances = batch.structure.layout, batch.state, _variances(common, batch)
    field, reals = batch.structure.at(theta).field(state), slice(layout.discrete, None)
    slope, curvature = derivatives(layout, field)
    losses = layout.by_part(variances * (slope**2 / 2 + curvature), reals)
    curvature[:] = variances * batch.weight[layout.part[reals]]
    slope *= curvature
    for run in runs(layout, state.lanes):
        chances = layout.by_level(field, run)
        normalise(chances)
        errors = chances - state.indicators(layout, run, field.dtype).reshape(chances.shape)
        losses += layout.by_part(np.square(errors).sum(1), run)
        chances *= (errors - (chances * errors).sum(1, keepdims=True)) * (2 * batch.weight[layout.part[run], None])
    return losses, field


def _loss(common: np.ndarray | None, batch: Batch, theta: np.ndarray) -> tuple[float, np.ndarray]:
    losses, field = _losses(common, batch, theta)
    return float((losses * batch.weight).sum()), batch.structure.field_transpose(batch.state, field)
