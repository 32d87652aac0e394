"""The product of each variable's conditional, which needs no Z."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import ClassVar

import numpy as np

from mrfdsl.family.structure import Batch
from mrfdsl.inference.conditionals import conditional_loss
from mrfdsl.inference.sweeps import Sweeper
from mrfdsl.learners.chains import dispersed, require_mobility
from mrfdsl.learners.deterministic import Deterministic
from mrfdsl.learners.problem import Loss, Problem, Step, by_completeness, cut, option, repeated, summed

_COMPLETED_LANES = 40_000  # in all, by default
_SWEEPS = 10  # between one round's completions and the next


@dataclass(frozen=True)
class Pseudolikelihood(Deterministic):
    """Maximises Σ_v log p(x_v | its Markov blanket), with one θ shared by all the conditionals.

    Unknown cells are drawn from the model's conditional, and the fit and the draws take turns.
    """

    name: ClassVar[str] = "pseudolikelihood"
    completions: int | None = option(None, "draws of the missing cells of each example (2 to 10)")
    rounds: int = option(8, "times that missing cells are drawn afresh")

    def loss(self, problem: Problem) -> Loss:
        return summed([partial(_loss, part) for batch in problem.batches for part in cut(batch)])

    def steps(self, problem: Problem, start: Step) -> Iterator[Step]:
        require_mobility(problem, self.name)
        step = self.begin(problem, start)
        halves = [by_completeness(batch) for batch in problem.batches]
        complete, incomplete = [whole for whole, _ in halves if whole], [rest for _, rest in halves if rest]
        lanes = sum(batch.weight.size for batch in incomplete)
        copies = self.completions or int(np.clip(_COMPLETED_LANES // max(lanes, 1), 2, 10))
        givens = [batch.state.repeat(copies) for batch in incomplete]
        states = [
            dispersed(b.structure.at(step.theta), given, problem.key)
            for b, given in zip(incomplete, givens, strict=True)
        ]
        rounds = self.rounds * (5 if problem.has_hidden else 1) if incomplete else 1
        for turn in range(rounds):
            for k, batch in enumerate(incomplete):
                key = problem.key / "completions" / turn / k
                states[k] = Sweeper.of(batch.structure).run(
                    batch.structure.at(step.theta), states[k], _SWEEPS, key, givens[k]
                )
            filled = replace(problem, batches=(*complete, *map(repeated, incomplete, states)))
            rough = self if turn == rounds - 1 else replace(self, tol=1e-3)
            for step in rough.descend(problem, self.loss(filled), step):  # noqa: B020
                yield step if rough is self else replace(step, converged=False, reason="")


def _loss(batch: Batch, theta: np.ndarray) -> tuple[float, np.ndarray]:
    structure = batch.structure
    field = structure.at(theta).field(batch.state)
    losses = conditional_loss(structure.layout, batch.state, field, batch.weight)
    return float((losses * batch.weight).sum(where=batch.weight > 0)), structure.field_transpose(
        batch.state, field
    )
