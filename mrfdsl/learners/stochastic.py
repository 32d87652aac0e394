"""The base of the learners that step along the gradients of minibatches."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Literal

import numpy as np

from mrfdsl.errors import FitError
from mrfdsl.learners.ascent import UNHURRIED, Adam, Gradient, Memory, Plain
from mrfdsl.learners.centring import centred
from mrfdsl.learners.minibatches import updates_per_epoch
from mrfdsl.learners.problem import Problem, Step, option
from mrfdsl.learners.starts import independent, proper, shaken

_CHECKS, _CHECKED_EVERY = 100, 32  # in a fit; and the fewest updates between two
_DIVERGED = 1e15


@dataclass(frozen=True)
class Stochastic(ABC):
    """Give it a `name` and `gradients`. It adds the penalties, and makes a planned number of updates."""

    batch_size: int = option(100, "examples in a minibatch")
    epochs: float | None = option(None, "passes over the data (by its size and the model's)")
    max_iter: int | None = option(None, "the most updates; without epochs, exactly so many")
    learning_rate: float | None = option(None, "the first step size (by the model's size)")
    optimizer: Literal["adam", "sgd"] = option(
        "adam", "adam, with centring and a falling rate, or sgd, the textbook's fixed step"
    )

    @abstractmethod
    def gradients(self, problem: Problem, theta: np.ndarray, memory: Memory, start: int) -> Iterator[Gradient]:
        """For each update from `start` on, at θ as it then stands: the gradient of the mean objective.

        Whatever lasts from one update to the next belongs in `memory`, which checkpoints save.
        """

    def updates(self, problem: Problem) -> int:
        per_epoch = updates_per_epoch(problem, self.batch_size)
        if self.epochs:
            return min(int(np.ceil(self.epochs * per_epoch)), self.max_iter or 2**62)
        if problem.conditional or problem.size * problem.total < problem.cells / 10:
            return self.max_iter or 1000  # each minibatch says much about each parameter
        epochs, fewest, most = (100, UNHURRIED, 60_000) if problem.has_hidden else (20, 4000, 20_000)
        return self.max_iter or int(np.clip(epochs * per_epoch, fewest, most))

    @centred
    def steps(self, problem: Problem, start: Step) -> Iterator[Step]:
        updates, theta, plain = self.updates(problem), start.theta, self.optimizer == "sgd"
        optimiser = (
            Plain(problem, self.learning_rate or 0.05) if plain else Adam.of(problem, self.learning_rate, updates)
        )
        if not start.iteration:
            theta = theta if plain else independent(problem, theta)
            theta = proper(problem, shaken(problem, theta, problem.key / "start", 0.3))
        theta = theta.astype(problem.precision)
        memory = {name: array.copy() for name, array in start.memory.items()}
        gradients = self.gradients(problem, theta, memory, start.iteration)
        for update, gradient in zip(range(start.iteration, updates), gradients, strict=False):
            checked = update % max(updates // _CHECKS, _CHECKED_EVERY) == 0 or update + 1 == updates
            norm = _size(gradient.penalised(problem, theta), update) if checked else None
            optimiser.move(theta, gradient, memory, update)
            if checked:
                _size(theta, update)
            yield Step(theta, update + 1, gradient_norm=norm, planned=updates, memory=memory)
        further = 1 + min(updates // 100, 100)
        gap = sum(gradient.penalised(problem, theta) for gradient in islice(gradients, further)) / further
        reason = f"it made the {updates:,} planned updates"
        yield Step(
            theta, updates, reason=reason, planned=updates, details={"moment_gap": _size(np.asarray(gap), updates)}
        )


def _size(values: np.ndarray, update: int) -> float:
    """The root mean square."""
    with np.errstate(all="ignore"):
        size = float(np.sqrt(values @ values / max(len(values), 1)))
    if not size < _DIVERGED:
        raise FitError(f"The fit diverged by update {update + 1:,}. Lower --opt learning_rate, or add an l2 penalty.")
    return size
