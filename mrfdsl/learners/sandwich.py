"""The covariance of an estimate whose loss is not the likelihood of independent, counted cases."""

from dataclasses import replace

import numpy as np

from mrfdsl.learners.curvature import Optimum
from mrfdsl.resources import parallel_map, require_memory

_STEP = 1e-4  # standard errors


def sandwich(optimum: Optimum) -> np.ndarray | None:
    """A⁻¹ (Σ cases × g gᵀ + ridge) A⁻ᵀ, in the coordinates of `Curvature.finite`, where the Hessian is 1.

    g is the gradient of one case's loss. Where unknown cells are drawn, g is its mean over the draws, and
    A is the Hessian plus Σ Cov(g, f | known cells), since the draws move with θ too.
    """
    theta, directions, fractional = optimum.theta, optimum.curvature.finite, optimum.problem.unmerged is not None
    rows = optimum.problem.units()[0]
    problem, copies = (rows, [1] * len(rows.batches)) if optimum.sums_out else replace(optimum, problem=rows).completed
    terms = optimum.learner.terms(problem)
    if terms is None:
        return None
    here, count = terms(theta), directions.shape[1]
    require_memory(16.0 * len(here) * count, "The sandwich standard errors", "Use --no-errors")
    moved = parallel_map(lambda direction: (terms(theta + _STEP * direction) - here) / _STEP, directions.T)
    slopes = np.nan_to_num(np.reshape(moved, (count, len(here))), copy=False)
    bread, begin = np.eye(count), 0
    meat = (directions.T * problem.penalty.curvature(problem.size)) @ directions
    for batch, times in zip(problem.batches, copies, strict=True):
        own = slopes[:, begin : begin + batch.weight.size].reshape(count, batch.weight.size // times, times)
        begin, weight, mean = begin + batch.weight.size, batch.weight.reshape(-1, times).sum(1), own.mean(2)
        meat += (mean * (weight**2 if fractional else weight)) @ mean.T
        if times > 1:
            scores = [batch.structure.at(theta + d).score(batch.state) for d in (0 * theta, *directions.T)]
            spread = (own - mean[:, :, None]) * weight[:, None] / (times - 1)
            bread += spread.reshape(count, -1) @ np.subtract(scores[1:], scores[0]).reshape(count, -1).T
    meat += slopes[:, begin:] @ slopes[:, begin:].T
    inverse = np.linalg.pinv(bread)
    return inverse @ meat @ inverse.T
