"""A figure of merit on held-out data that is cheap enough to take all through a fit."""

from collections.abc import Callable

import numpy as np

from mrfdsl.errors import OptionError
from mrfdsl.family.state import FREE, State
from mrfdsl.family.structure import Batch
from mrfdsl.inference.keys import Key
from mrfdsl.inference.mean_field import MeanField
from mrfdsl.inference.scores import pseudo_log_likelihood
from mrfdsl.learners.moment_matching import MomentMatching, exact_cost
from mrfdsl.learners.problem import Problem
from mrfdsl.learners.pseudolikelihood import has_plain_conditionals

_EXACT_BUDGET = 1e9  # operations
_MOST_LANES = 2000
_LEFT_OUT = 0.05


def held_out_score(problem: Problem) -> Callable[[np.ndarray], float]:
    """The mean log-likelihood if that is cheap, and else the mean pseudo-log-likelihood.

    Where unknown cells rule that out too, it is estimated by hiding a few more, and inferring them by mean field.
    """
    if np.isfinite(exact_cost(problem, _EXACT_BUDGET)):
        loss = MomentMatching().loss(problem)
        return lambda theta: -loss(theta)[0] / problem.total
    if not has_plain_conditionals(problem):
        raise OptionError(
            "--validate needs an exact likelihood, or real variables that are Gaussian given the others. Leave it out."
        )
    if all(batch.state.complete for batch in problem.batches):
        return lambda theta: (
            sum(b.summed(np.asarray(pseudo_log_likelihood(b.structure.at(theta), b))) for b in problem.batches)
            / problem.total
        )
    if problem.has_reals:
        raise OptionError(
            "--validate needs complete examples in a model with real variables. Use --drop-incomplete, or leave it out."
        )
    batches = [
        batch.take(np.arange(0, batch.state.lanes, batch.state.lanes // _MOST_LANES + 1)) for batch in problem.batches
    ]
    masks = [
        (Key(0).generator().random(b.state.codes.shape) < max(_LEFT_OUT, 1 / len(b.state.codes))) & (b.state.codes >= 0)
        for b in batches
    ]
    scale = (
        sum((b.state.codes >= 0).sum() for b in batches)
        / max(sum(mask.sum() for mask in masks), 1)
        / sum(b.total for b in batches)
    )
    return lambda theta: scale * sum(_left_out(theta, batch, mask) for batch, mask in zip(batches, masks, strict=True))


def _left_out(theta: np.ndarray, batch: Batch, mask: np.ndarray) -> float:
    layout, state = batch.structure.layout, batch.state
    soft = (
        MeanField(max_iter=10, tol=1e-2)
        .soften(batch.structure.at(theta), State(np.where(mask, FREE, state.codes), state.reals))
        .soft
    )
    variable, lane = np.nonzero(mask)
    chances = soft[layout.offsets[variable] + state.codes[variable, lane], lane]  # type: ignore[index]
    return float(np.log(np.maximum(chances, 1e-30)) @ batch.weight[layout.part[variable], lane])
