"""The base of the learners that minimise a loss over all the data."""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from typing import Any, ClassVar

import numpy as np

from mrfdsl.family.state import State
from mrfdsl.family.structure import Batch, Potentials
from mrfdsl.inference.keys import Key
from mrfdsl.learners import lbfgs, proximal
from mrfdsl.learners.deflation import deflated
from mrfdsl.learners.geometry import geometry
from mrfdsl.learners.problem import Problem, Step, Terms, option
from mrfdsl.learners.starts import independent, proper, shaken
from mrfdsl.learners.sums import Loss

_TOLERANCE: dict[Any, float] = {np.float64: 1e-8, np.float32: 1e-4}
_SETTLING = 0.3  # of the tolerance: the last few entries reach zero slowly
_ROUGH = 9  # iterations, after which θ is good enough to show where the loss is stiff
_STALLED = 30  # how far above the tolerance rounding may stop a fit that still counts as converged


@dataclass(frozen=True)
class Deterministic(ABC):
    """Give it a `name` and a `loss`. It adds the penalties, and minimises the sum by (proximal) L-BFGS."""

    name: ClassVar[str]
    max_iter: int = option(2000, "the most iterations")
    tol: float | None = option(
        None, "stop at this scaled gradient norm per example and variable (1e-8; 1e-4 for large models)"
    )

    @abstractmethod
    def loss(self, problem: Problem) -> Loss:
        """The summed loss without penalties, and its gradient."""

    def terms(self, problem: Problem) -> Terms | None:
        """The loss example by example, which sandwich errors need.

        Entries for other random draws may follow, scaled so that their squared gradients add to the variance.
        """
        return None

    def rival(self, potentials: Potentials, batch: Batch, key: Key) -> State | None:
        """A draw of the states that the loss weighs against the examples. It shows where the loss is stiff."""
        return None

    def roughly(self, tol: float) -> Deterministic:
        """The same learner, stopping at `tol` if not sooner."""
        return replace(self, tol=max(self.tol or 0, tol))

    def steps(self, problem: Problem, start: Step) -> Iterator[Step]:
        return self.descend(problem, self.loss(problem), self.begin(problem, start))

    def begin(self, problem: Problem, start: Step) -> Step:
        if start.iteration:
            return start
        theta = independent(problem, shaken(problem, start.theta, problem.key / "start", 1.0))
        return replace(start, theta=proper(problem, theta))

    def descend(self, problem: Problem, loss: Loss, start: Step) -> Iterator[Step]:
        dtype, penalty = np.float64 if problem.has_reals else problem.precision, problem.penalty

        def objective(theta: np.ndarray) -> tuple[float, np.ndarray]:
            value, gradient = loss(theta)
            penalty.add_ridge_gradient(theta, gradient)
            return value + penalty.ridge(theta), gradient

        tol = self.tol or _TOLERANCE[dtype] * (_SETTLING if penalty.sparse else 1)
        cells = max(problem.cells, 1e-300)
        # A score is a running sum, whose rounding grows with its terms.
        terms = max(64, *(batch.structure.layout.reals for batch in problem.batches))
        noise = cells * float(np.finfo(dtype).eps) * (terms if dtype is np.float64 else 4)
        step, recent = start, deque[float](maxlen=2)
        theta: np.ndarray = start.theta.astype(dtype)
        model = None
        if penalty.sparse:
            model = start.warm or proximal.Quadratic.of(problem, dtype)
            points = proximal.minimise(objective, theta, penalty.norms(problem.size), model, noise)
        else:
            points = self._minimise(problem, objective, theta, noise)
        for count, point in enumerate(points):
            recent.append(float(np.sqrt(point.decrement / cells)))
            step = Step(point.theta, start.iteration + count, point.value, recent[-1], False, warm=model)
            if max(recent) <= tol:
                yield replace(step, converged=True, reason="the gradient is below the tolerance")
                return
            if count >= self.max_iter:
                yield replace(step, reason=f"it reached max_iter = {self.max_iter}")
                return
            yield step
        yield replace(step, converged=min(recent) <= _STALLED * tol, reason="no step lowers the objective any further")

    def _minimise(self, problem: Problem, objective: Loss, theta: np.ndarray, noise: float) -> Iterator[lbfgs.Point]:
        """By L-BFGS, which begins again if a rough θ gives a better guess at the curvature."""
        coordinates = geometry(problem, theta.dtype.type)
        minimise = partial(lbfgs.minimise, objective, geometry=coordinates, noise=noise)
        for count, point in enumerate(minimise(lbfgs.first_point(objective, coordinates, theta))):
            yield point
            if count == _ROUGH and (guess := deflated(problem, coordinates, point.theta, self.rival)):
                break
        else:
            return
        yield from islice(minimise(point, guess=guess), 1, None)
