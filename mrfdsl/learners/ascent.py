"""Steps along noisy gradients. Each optimiser keeps all that it remembers in one dict of arrays."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from mrfdsl.family.structure import Batch
from mrfdsl.learners.geometry import MOST_WHITENED, Biases, Centred, Geometry, Rates, Whitened, rough_information, units
from mrfdsl.learners.problem import Problem
lazy from mrfdsl.kernels.steps import advance

type Memory = dict[str, np.ndarray]

_MOMENTUM, _SECOND_MOMENT, _MEANS = 0.9, 0.999, 0.99  # what each running average keeps of itself
# Hidden variables are far from their optimum after fewer updates than this, and then longer steps do better.
UNHURRIED = 12_000


@dataclass(frozen=True, eq=False)
class Gradient:
    """Σ weight × f(x) over a batch whose weights may be negative, plus `rest`.

    It is left in this form so that a step can add it straight to θ. The first `examples` lanes are data.
    The next gradient may overwrite its arrays.
    """

    batch: Batch
    rest: np.ndarray | None = None
    examples: int = 0

    def add_to(self, out: np.ndarray, scale: float = 1.0) -> None:
        batch = self.batch
        batch.structure.statistics(batch.state, (batch.weight * scale).astype(out.dtype, copy=False), out)
        if self.rest is not None:
            out += scale * self.rest

    def penalised(self, problem: Problem, theta: np.ndarray) -> np.ndarray:
        """The gradient with each example's share of the ridge."""
        gradient = np.zeros_like(theta)
        problem.penalty.add_ridge_gradient(theta, gradient, -1 / problem.total)
        self.add_to(gradient)
        return gradient


@dataclass(frozen=True, eq=False)
class Plain:
    """The textbook's step: θ += rate × gradient."""

    problem: Problem
    rate: float

    def move(self, theta: np.ndarray, gradient: Gradient, memory: Memory, update: int) -> None:
        self.problem.penalty.add_ridge_gradient(theta, theta, -self.rate / self.problem.total)
        gradient.add_to(theta, self.rate)
        self.problem.penalty.shrink(theta, self.rate / self.problem.total)


@dataclass(frozen=True, eq=False)
class Adam:
    """Adam with one second moment for each array, in centred or whitened coordinates.

    The rate falls evenly to 0, which averages the noise away as the fit ends.
    """

    problem: Problem
    rate: float
    updates: int
    geometry: Geometry
    ends: np.ndarray  # array a runs from `ends[a]` to `ends[a + 1]`

    @staticmethod
    def of(problem: Problem, rate: float | None, updates: int) -> Adam:
        batch = problem.batches[0]
        if problem.size <= MOST_WHITENED and not problem.has_hidden and not problem.penalty.sparse:
            # A parameter that many variables share is measured by its effect on one of them.
            examples = max(problem.total, problem.cells / max(problem.size, 1))
            information = rough_information(problem) + np.diag(problem.penalty.curvature(problem.size))
            whitened = Whitened.of(information / examples)
            return Adam(problem, rate or 0.02, updates, whitened, np.unique([0, problem.size]))
        rates = Rates.of(batch)
        usable = problem.penalty.smooth(problem.size)
        scale: np.ndarray | None = units(problem).astype(problem.precision) if problem.has_reals else None
        centred = Centred(Biases(batch.structure, usable), np.concatenate([rates.shares, rates.means]), scale)
        # Steps in all of a variable's weights add up in its field.
        degree = problem.size * problem.total / problem.cells
        ends = np.sort([0, *(array.stop for array in problem.arrays)])
        usual = np.clip(0.035 / np.sqrt(degree), 0.002, 0.02)
        hasty = min(usual * min(np.sqrt(UNHURRIED / updates), 2.5), 0.01) * problem.has_hidden
        return Adam(problem, rate or float(max(usual, hasty)), updates, centred, ends)

    def move(self, theta: np.ndarray, gradient: Gradient, memory: Memory, update: int) -> None:
        geometry = self._following(gradient, memory, update)
        step = geometry.transpose(gradient.penalised(self.problem, theta))
        if "momentum" not in memory:
            memory["momentum"] = np.zeros_like(step)
            memory["squares"] = np.add.reduceat(np.square(step, dtype=float), self.ends[:-1])
        rate = self.rate * (1 - update / self.updates) / (1 - _MOMENTUM ** (update + 1))
        squares, penalty, sizes = memory["squares"], self.problem.penalty, np.diff(self.ends)
        rates = rate / np.sqrt(squares / np.maximum(sizes, 1) + 1e-12)
        found = advance(step, memory["momentum"], _MOMENTUM, self.ends, rates)
        squares += (found - squares) * max(1 - _SECOND_MOMENT, 1 / (update + 1))
        if not penalty.sparse:
            theta += geometry.apply(step)
            return
        # The proximal step comes before the centring, so that the biases make up only for what really moves.
        unit = 1 if not isinstance(geometry, Centred) or geometry.scale is None else geometry.scale
        shrunk = theta + step * unit
        penalty.shrink(shrunk, (rates / self.problem.total).astype(step.dtype).repeat(sizes) * unit**2)
        theta += geometry.apply((shrunk - theta) / unit)
        theta[(shrunk == 0) & penalty.touches(len(theta))] = 0

    def _following(self, gradient: Gradient, memory: Memory, update: int) -> Geometry:
        """The geometry, centred on the running means of the hidden variables in the data."""
        state, layout = gradient.batch.state, gradient.batch.structure.layout
        if not isinstance(self.geometry, Centred) or state.soft is None or self.problem.conditional:
            return self.geometry
        if "means" not in memory:
            memory["means"] = self.geometry.means.copy()
        shares, hidden = memory["means"][: layout.columns], self._hidden_columns
        found = state.soft[hidden, : gradient.examples].mean(1)
        shares[hidden] += max(1 - _MEANS, 1 / (update + 1)) * (found - shares[hidden])
        return replace(self.geometry, means=memory["means"])

    @cached_property
    def _hidden_columns(self) -> np.ndarray:
        levels = self.problem.batches[0].structure.layout.levels
        return np.flatnonzero(self.problem.hidden[0][: len(levels)].repeat(levels))
