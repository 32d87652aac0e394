"""Fitting real variables about their means, where the model allows it.

Far from 0, the sums of x and x² cancel each other and leave only rounding. If free biases can absorb a shift,
the same density is a member of the family of x − mean too, with the same penalty, and is fitted there.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import wraps
from typing import Any

import numpy as np

from mrfdsl.family.state import State
from mrfdsl.inference.keys import Key
from mrfdsl.inference.sweeps import random_state
from mrfdsl.learners.geometry import Biases, Rates
from mrfdsl.learners.problem import Problem, Step

type Steps = Callable[[Any, Problem, Step], Iterator[Step]]

_NEGLIGIBLE = 1e-6  # a mean, in standard deviations


@dataclass(frozen=True, eq=False)
class Shift:
    """The change from the values x to x − `means`."""

    biases: Biases
    means: np.ndarray  # [real variable, 1]

    @staticmethod
    def of(problem: Problem) -> Shift | None:
        """None where it is not needed, or where it would change the model or its penalty."""
        if not problem.has_reals or problem.conditional or problem.statistics is not None:
            return None
        batch = problem.batches[0]
        rates, biases = Rates.of(batch), Biases(batch.structure, ~problem.penalty.touches(problem.size))
        if (np.square(rates.means) < _NEGLIGIBLE**2 * rates.variances).all():
            return None
        rng = Key(0).generator()
        trial = Shift(biases, (rates.means[:, None] != 0) * rng.uniform(1, 2, (len(rates.means), 1)))
        return Shift(biases, rates.means[:, None]) if trial._holds(rng.standard_normal(problem.size)) else None

    def _holds(self, theta: np.ndarray) -> bool:
        """Whether scores at a few random states change by a constant, and by nothing else."""
        structure = self.biases.structure
        soft = structure.soft
        state = random_state(structure.layout, 8, Key(0))
        with np.errstate(all="ignore"):
            before = structure.at(theta).score(state, soft)
            after = structure.at(self.moved(theta, 1)).score(self.state(state), soft)
            return bool(np.ptp(after - before) <= 1e-9 * np.abs(before).max())

    def state(self, state: State) -> State:
        return State(state.codes, state.reals - self.means)

    def problem(self, problem: Problem) -> Problem:
        return replace(problem, batches=tuple(b.changed(self.state) for b in problem.batches))

    def moved(self, theta: np.ndarray, sign: int) -> np.ndarray:
        """θ for the shifted values or, with a `sign` of −1, back from them."""
        structure, theta = self.biases.structure, theta.astype(float)
        ends = State(np.zeros((structure.layout.discrete, 2), structure.layout.code_type), self.means * [0, sign])
        field = structure.at(theta).field(ends, blocks=structure.soft)
        self.biases.add(field[:, 1] - field[:, 0], theta)
        return theta

    def step(self, step: Step) -> Step:
        """A step of the shifted problem, in the user's terms.

        The two scores differ by a constant, and so do log Z.
        """
        theta, details, structure = self.moved(step.theta, -1), step.details, self.biases.structure
        if "log_z" in details:
            there = State(np.zeros((structure.layout.discrete, 1), structure.layout.code_type), self.means)
            soft = structure.soft
            gap = structure.at(theta).score(there, soft) - structure.at(step.theta).score(self.state(there), soft)
            details = {**details, "log_z": details["log_z"] + gap.item()}
        return replace(step, theta=theta, details=details)


def centred(steps: Steps) -> Steps:
    """Make a learner's `steps` work on centred data, and give θ as declared."""

    @wraps(steps)
    def about_the_means(learner: Any, problem: Problem, start: Step) -> Iterator[Step]:
        shift = Shift.of(problem)
        if shift is None:
            return steps(learner, problem, start)
        theta = shift.moved(start.theta, 1)
        if not start.iteration:  # a bias that was not given stays unset
            theta[start.theta == 0] = 0
        return map(shift.step, steps(learner, shift.problem(problem), replace(start, theta=theta)))

    return about_the_means
