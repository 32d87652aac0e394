"""The base of the learners whose loss needs complete examples."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from mrfdsl.errors import OptionError
from mrfdsl.inference.sweeps import Sweeper
from mrfdsl.learners.centring import centred
from mrfdsl.learners.chains import dispersed, require_mobility
from mrfdsl.learners.deterministic import Deterministic
from mrfdsl.learners.problem import Problem, Step, by_completeness, option, repeated
from mrfdsl.resources import require_memory

_COMPLETED_LANES = 40_000  # in all, by default
_SWEEPS = 10  # between one round's completions and the next


@dataclass(frozen=True)
class Completing(Deterministic):
    """Unknown cells are drawn from the model's conditional, and the fit and the draws take turns."""

    completions: int | None = option(None, "draws of the missing cells of each example (2 to 10)")
    rounds: int = option(8, "times that missing cells are drawn afresh")

    def roughly(self, tol: float) -> Completing:
        """Rough fits along a penalty path start warm, so two rounds do."""
        return replace(self, tol=max(self.tol or 0, tol), rounds=min(self.rounds, 2))

    def check(self, problem: Problem) -> None:
        """Refuse a model that this learner cannot fit."""
        require_mobility(problem, self.name)

    def fit_complete(self, problem: Problem, filled: Problem, start: Step) -> Iterator[Step]:
        """One round, on the `filled` version of `problem`."""
        return self.descend(problem, self.loss(filled), start)

    @centred
    def steps(self, problem: Problem, start: Step) -> Iterator[Step]:
        if problem.statistics is not None:
            raise OptionError("This learner needs examples. To fit moments, use moment-matching or pcd.")
        self.check(problem)
        step = self.begin(problem, start)
        complete, incomplete = by_completeness(problem.batches)
        lanes = sum(batch.weight.size for batch in incomplete)
        copies = self.completions or int(np.clip(_COMPLETED_LANES // max(lanes, 1), 2, 10))
        cells = sum(batch.lanes * batch.structure.layout.variables for batch in incomplete)
        require_memory(3 * copies * cells, "Completing the examples", "Use --learner pcd or --drop-incomplete")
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
            filled = replace(problem, batches=(*complete, *map(repeated, incomplete, states, strict=True)))
            rough = self if turn == rounds - 1 else replace(self, tol=1e-3)
            for step in rough.fit_complete(problem, filled, step):  # noqa: B020
                yield step if rough is self else replace(step, converged=False, reason="")
