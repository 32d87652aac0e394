"""The product of each variable's conditional, which needs no Z."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from mrfdsl.errors import OptionError
from mrfdsl.family.state import State
from mrfdsl.family.structure import Batch, Potentials
from mrfdsl.inference.conditionals import conditional_loss
from mrfdsl.inference.keys import Key
from mrfdsl.inference.scores import pseudo_log_likelihood
from mrfdsl.inference.sweeps import Sweeper
from mrfdsl.inference.walks import bent_variables
from mrfdsl.learners.completing import Completing
from mrfdsl.learners.problem import Problem, Terms
from mrfdsl.learners.sums import Loss, over_lanes


@dataclass(frozen=True)
class Pseudolikelihood(Completing):
    """Maximises Σ_v log p(x_v | its Markov blanket), with one θ shared by all the conditionals."""

    name: ClassVar[str] = "pseudolikelihood"

    def check(self, problem: Problem) -> None:
        super().check(problem)
        if not has_plain_conditionals(problem):
            raise OptionError(
                "pseudolikelihood needs each real variable to be Gaussian given the others, and one here is not. "
                "Use --learner score-matching, nce or pcd."
            )

    def loss(self, problem: Problem) -> Loss:
        return over_lanes(problem.batches, _loss)

    def terms(self, problem: Problem) -> Terms:
        return lambda theta: (
            -np.concatenate(
                [np.asarray(pseudo_log_likelihood(b.structure.at(theta), b)).ravel() for b in problem.batches]
            )
        )

    def rival(self, potentials: Potentials, batch: Batch, key: Key) -> State:
        return Sweeper.of(batch.structure).run(potentials, batch.state, 1, key)


def has_plain_conditionals(problem: Problem) -> bool:
    """Whether each variable, given the others, is discrete or Gaussian."""
    return not any(bent_variables(batch.structure).any() for batch in problem.batches)


def _loss(batch: Batch, theta: np.ndarray) -> tuple[float, np.ndarray]:
    structure = batch.structure
    field = structure.at(theta).field(batch.state)
    losses = conditional_loss(structure.layout, batch.state, field, batch.weight)
    return batch.summed(losses), structure.field_transpose(batch.state, field)
