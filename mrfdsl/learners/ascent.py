"""Steps along noisy gradients. Each optimiser keeps all that it remembers in one dict of arrays."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from mrfdsl.family.state import State
from mrfdsl.kernels.adam import advance
from mrfdsl.kernels.vectors import dot
from mrfdsl.learners.geometry import (
    MOST_WHITENED,
    Biases,
    Centred,
    Geometry,
    Rates,
    Whitened,
    rough_information,
)
from mrfdsl.learners.problem import Problem

Memory = dict[str, np.ndarray]

_MOMENTUM, _SECOND_MOMENT, _MEANS = 0.9, 0.999, 0.99  # what each running average keeps of itself


@dataclass(frozen=True, eq=False)
class Plain:
    """The textbook's step: θ += rate × gradient."""

    rate: float

    def move(
        self, theta: np.ndarray, gradient: np.ndarray, memory: Memory, update: int, seen: State | None
    ) -> None:
        gradient *= self.rate
        theta += gradient


@dataclass(frozen=True, eq=False)
class Adam:
    """Adam with one second moment for each array, in centred or whitened coordinates.

    The rate falls evenly to 0, which averages the noise away as the fit ends.
    """

    rate: float
    updates: int
    geometry: Geometry
    arrays: tuple[slice, ...]

    @staticmethod
    def of(problem: Problem, rate: float | None, updates: int) -> Adam:
        batch = problem.batches[0]
        if problem.size <= MOST_WHITENED and not problem.has_hidden:
            # A parameter that many variables share is measured by its effect on one of them.
            examples = max(problem.total, problem.cells / max(problem.size, 1))
            information = rough_information(problem) + np.diag(problem.penalty.curvature(problem.size))
            return Adam(rate or 0.02, updates, Whitened.of(information / examples), (slice(0, problem.size),))
        rates = Rates.of(batch)
        centred = Centred(Biases(batch.structure), np.concatenate([rates.shares, rates.means]))
        # Steps in all of a variable's weights add up in its field.
        degree = problem.size * problem.total / problem.cells
        return Adam(
            rate or float(np.clip(0.035 / np.sqrt(degree), 0.002, 0.02)), updates, centred, problem.arrays
        )

    def move(
        self, theta: np.ndarray, gradient: np.ndarray, memory: Memory, update: int, seen: State | None
    ) -> None:
        """`seen` is the minibatch with its hidden variables inferred, whose means the centring follows."""
        geometry = self.geometry
        if isinstance(geometry, Centred) and seen is not None and seen.soft is not None:
            layout, means = (
                geometry.biases.structure.layout,
                memory.setdefault("means", geometry.means.copy()),
            )
            hidden = (seen.codes[:, 0] < 0).repeat(layout.levels)
            means[: layout.columns] += (1 - _MEANS) * hidden * (seen.soft.mean(1) - means[: layout.columns])
            geometry = replace(geometry, means=means)
        step = geometry.transpose(gradient)
        if "momentum" not in memory:
            memory["momentum"] = np.zeros_like(step)
            memory["squares"] = np.array([dot(step[array], step[array]) for array in self.arrays])
        squares, rate = (
            memory["squares"],
            self.rate * (1 - update / self.updates) / (1 - _MOMENTUM ** (update + 1)),
        )
        for k, array in enumerate(self.arrays):
            size = array.stop - array.start
            found = advance(size)(
                step[array],
                memory["momentum"][array],
                _MOMENTUM,
                rate * np.sqrt(size / (squares[k] + 1e-12 * size + 1e-300)),
            )
            squares[k] += (found - squares[k]) * max(1 - _SECOND_MOMENT, 1 / (update + 1))
        theta += geometry.apply(step)
