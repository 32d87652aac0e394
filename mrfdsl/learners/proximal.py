"""Proximal L-BFGS: each step minimises a quadratic model of the loss plus the exact l1 and group norms."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from mrfdsl.family.penalty import Norms
from mrfdsl.learners.geometry import MOST_WHITENED, Geometry, Whitened, rough_information, scaled
from mrfdsl.learners.lbfgs import DECREASE, MOST_TRIALS, History, Point, evaluate, first_point
from mrfdsl.learners.problem import Problem
from mrfdsl.learners.sums import Loss

_MOST_NEWTON_STEPS = 8
_SOLVED = 0.05  # the error, relative to the step, at which the model counts as minimised
_MOST_DOUBLE = 10**4  # parameters whose history is deep, and so needs float64


@dataclass(eq=False)
class Quadratic:
    """What is known of the smooth loss. It does not depend on λ, so it serves a whole path.

    In `geometry` a charged parameter is only multiplied by its `scale`, so that a zero stays a zero.
    """

    geometry: Geometry
    scale: np.ndarray
    history: History
    gradient: np.ndarray  # at the latest point, in the geometry's coordinates

    @staticmethod
    def of(problem: Problem, dtype: type) -> Quadratic:
        size, norms = problem.size, problem.penalty.norms(problem.size)
        charged, free = norms.charged, ~norms.charged

        def evened(curvature: np.ndarray) -> np.ndarray:
            mean = norms.pooled(curvature) / norms.pooled(np.ones(size))
            return np.where(mean > 0, mean, 1) ** -0.5

        geometry: Geometry
        if size <= MOST_WHITENED:
            # The free parameters are whitened, and follow the charged ones so as to cancel what they can.
            information = rough_information(problem) + np.diag(problem.penalty.curvature(size))
            white = Whitened.of(information[np.ix_(free, free)]).matrix
            shared, own = white.T @ information[free], np.diag(information)
            scale = evened(np.maximum(own - (shared**2).sum(0), 1e-8 * own))
            matrix = np.diag(scale)
            matrix[np.ix_(free, charged)] = -white @ (shared * scale)[:, charged]
            matrix[np.ix_(free, free)] = white
            geometry = Whitened(matrix)
        else:
            centred = scaled(problem, dtype, free)
            assert centred.scale is not None
            scale = evened(centred.scale.astype(float) ** -2).astype(dtype)
            geometry = replace(centred, scale=scale)
        history = History(size, np.dtype(dtype if size > _MOST_DOUBLE else float))
        return Quadratic(geometry, scale.astype(float), history, np.zeros(size))

    def record(self, step: np.ndarray, change: np.ndarray) -> None:
        """Take in a step and the change of the gradient over it, scaled so that the step has length 1."""
        history, length = self.history, np.linalg.norm(step)
        if step @ change > 1e-10 * length * np.linalg.norm(change):
            history.record(step, 1 / length, 0 * change, change / length)
        if history.order:
            row, used = history.order[-1], 2 * len(history.order)
            history.products[:used, row] = history.products[row, :used] = history.vectors[:used] @ history.vectors[row]

    def compact(self, kept: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        """γ, the `kept` columns of V, and N in B = γ I − Vᵀ N⁻¹ V (Byrd, Nocedal and Schnabel)."""
        history, used = self.history, 2 * len(self.history.order)
        rows, products = history.vectors[:used].take(kept, 1), history.products[:used, :used]
        if not used:
            return 2.0, rows, products
        last, age = history.order[-1], np.argsort(history.order)
        gamma, crossed = products[last + 1, last + 1] / products[last, last + 1], products[::2, 1::2]
        middle = np.empty((used, used))
        middle[::2, ::2] = products[::2, ::2] / gamma
        middle[::2, 1::2] = crossed * (age[:, None] > age) / gamma
        middle[1::2, ::2] = middle[::2, 1::2].T
        middle[1::2, 1::2] = -np.diag(np.diag(crossed))
        return gamma, rows, middle

    def step(self, norms: Norms, at: np.ndarray) -> tuple[np.ndarray, float]:
        """The p that minimises g·p + ½ pᵀBp + h(at + p), and its gain without the quadratic term.

        With c = N⁻¹Vp it is the proximal map of at − (g − Vᵀc)/γ, so Newton's method has only c to find.
        Screening leaves out the groups that are zero and whose gradient is too small to move them.
        """
        moving = norms.pooled(np.abs(at) + np.abs(norms.shrunk(self.gradient, 1.0))) > 0
        kept = np.flatnonzero(moving | ~norms.charged)
        full, norms, at, gradient = np.zeros(len(at)), norms.take(kept), at[kept], self.gradient[kept]
        gamma, rows, middle = self.compact(kept)
        shares, lowest, gain = np.zeros(len(rows), rows.dtype), np.inf, 0.0
        inverse = np.linalg.inv(middle)
        for _ in range(_MOST_NEWTON_STEPS):
            target = at - (gradient - shares @ rows) / gamma
            step = norms.shrunk(target, 1 / gamma) - at
            seen = rows @ step.astype(rows.dtype)
            implied, linear = inverse @ seen, gradient @ step + norms.rise(at, step)
            value = linear + abs(gamma * step @ step - seen @ implied) / 2
            if value < lowest:
                lowest, gain, full[kept] = value, -linear, step
            error = (implied - shares).astype(rows.dtype) @ rows
            if error @ error <= (_SOLVED * gamma) ** 2 * (step @ step) * 1e-2:
                break
            slope = middle - norms.sensitivity(target, 1 / gamma, rows) / gamma
            shares -= np.linalg.solve(slope, middle @ shares - seen)
        return full, gain


def minimise(loss: Loss, theta: np.ndarray, norms: Norms, model: Quadratic, noise: float) -> Iterator[Point]:
    """Ever better points of `loss` plus `norms`, until no step makes progress. `model` is kept up to date."""
    point, charged, norms = first_point(loss, model.geometry, theta), norms.charged, norms.scaled(model.scale)
    while True:
        at, model.gradient = charged * point.theta / model.scale, point.gradient.astype(float)
        try:
            step, gain = model.step(norms, at)
        except np.linalg.LinAlgError:
            model.history.clear()
            continue
        yield replace(point, value=point.value + norms.rise(0 * at, at), decrement=abs(gain))
        move, length = model.geometry.apply(step.astype(theta.dtype)), 1.0
        for _ in range(MOST_TRIALS if gain > 0 else 0):
            moved = np.where(charged, (at + length * step) * model.scale, point.theta + length * move)
            trial = evaluate(loss, model.geometry, moved.astype(theta.dtype))
            change, charge = trial.gradient - model.gradient, norms.rise(at, length * step)
            rise = trial.value - point.value + charge
            # Where rounding hides the gain, the mean of the two slopes still shows it.
            by_slopes = length * (model.gradient + change / 2) @ step + charge
            if np.isfinite(rise + by_slopes) and (
                rise <= -DECREASE * length * gain or (rise < noise and by_slopes < -0.1 * length * gain)
            ):
                model.record(length * step, change)
                point = trial
                break
            bottom = length * gain / (2 * (rise + length * gain)) if 0 < rise < np.inf else 0.25
            length *= min(max(bottom, 0.1), 0.5)
        else:
            if not model.history.order:
                return
            model.history.clear()
