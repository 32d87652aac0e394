"""Limited-memory BFGS, which passes over its history twice an iteration and keeps θ's precision."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from mrfdsl.errors import FitError
from mrfdsl.kernels.vectors import combine, copied, dot, piecewise, scaled_sum
from mrfdsl.learners.geometry import Geometry
from mrfdsl.learners.sums import Loss

DECREASE, _CURVATURE = 1e-4, 0.9  # Wolfe's conditions
MOST_TRIALS = 30
_DEEPEST, _SHALLOW = 40, 16  # steps in the history; and those that are enough on top of a `Guess`

type Guess = Callable[[np.ndarray], np.ndarray]  # H₀: a guess at the inverse Hessian, as a new array from a gradient


@dataclass(frozen=True, eq=False)
class Point:
    theta: np.ndarray
    value: float
    gradient: np.ndarray  # in the geometry's coordinates
    decrement: float = np.inf  # gᵀ H⁻¹ g: about twice what is still to be gained


class History:
    """The last few steps s and changes of gradient y, and their products with one another.

    With a `Guess`, H₀ y is kept in place of y. So H₀ is applied just once an iteration, to the new gradient.
    """

    def __init__(self, size: int, dtype: np.dtype, deepest: int = _DEEPEST) -> None:
        self.depth = min(6 if size > 10**6 else 20 if size > 10**4 else _DEEPEST, deepest)
        self.vectors = np.zeros((2 * self.depth, size), dtype)  # s and y by turns
        self.products = np.zeros((2 * self.depth, 2 * self.depth))
        self.order: list[int] = []  # the row of each s, oldest first
        self._with_gradient = np.zeros(2 * self.depth)

    def clear(self) -> None:
        self.order = []

    def record(
        self, step: np.ndarray, length: float, old: np.ndarray, new: np.ndarray, kept: np.ndarray | None = None
    ) -> None:
        """Take in the step `length * step`, over which the gradient went from `old` to `new`. `kept` is H₀ y."""
        row = self.order.pop(0) if len(self.order) == self.depth else 2 * len(self.order)
        self.order.append(row)
        used, s, y = self.vectors[: 2 * len(self.order)], self.vectors[row], self.vectors[row + 1]

        def update(piece: slice) -> np.ndarray:
            np.multiply(step[piece], length, out=s[piece])
            change = new[piece] - old[piece]
            y[piece] = change if kept is None else kept[piece]
            return np.array([used[:, piece] @ change, used[:, piece] @ new[piece]], float)

        with_y, self._with_gradient[: len(used)] = np.sum(piecewise(update, len(new)), 0)
        self.products[: len(used), row + 1] = self.products[row + 1, : len(used)] = with_y
        if not with_y[row] > 1e-12 * with_y[row + 1] > 0:
            self.clear()

    def direction(self, guessed: np.ndarray) -> np.ndarray:
        """−H⁻¹ g, from H₀ g of the gradient last recorded: the two-loop recursion, on coefficients, not vectors."""
        if not self.order:
            return -guessed
        products, shares, alphas = self.products, np.zeros(len(self.products)), {}
        for row in reversed(self.order):
            alphas[row] = (self._with_gradient[row] + products[row] @ shares) / products[row, row + 1]
            shares[row + 1] = -alphas[row]
        last = self.order[-1]
        own = float(products[last, last + 1] / products[last + 1, last + 1])
        shares *= own
        for row in self.order:
            beta = (own * self._with_gradient[row + 1] + products[row + 1] @ shares) / products[row, row + 1]
            shares[row] = alphas[row] - beta
        used, direction = self.vectors[: 2 * len(self.order)], np.empty_like(guessed)
        weights = -shares[: len(used)].astype(guessed.dtype)
        piecewise(lambda p: np.subtract(weights @ used[:, p], own * guessed[p], out=direction[p]), len(guessed))
        return direction


def minimise(loss: Loss, point: Point, geometry: Geometry, noise: float, guess: Guess | None = None) -> Iterator[Point]:
    """Ever better points, until no step makes progress. `noise` is the rounding error of the loss."""
    history = History(len(point.theta), point.theta.dtype, _SHALLOW if guess else _DEEPEST)
    guessed = guess(point.gradient) if guess else point.gradient
    while True:
        direction = history.direction(guessed)
        slope = dot(direction, point.gradient)
        yield replace(point, decrement=abs(slope))
        length = 1.0 if history.order else min(0.5, (abs(point.value) + 1) / (abs(slope) + 1))
        found = _search(loss, geometry, point, direction, slope, length, noise) if slope < 0 else None
        if found:
            old, before, (point, length) = point.gradient, guessed, found
            guessed = guess(point.gradient) if guess else point.gradient
            change = combine(np.subtract, guessed, before, before) if guess else None
            history.record(direction, length, old, point.gradient, change)
        elif history.order:
            history.clear()
        else:
            return


def first_point(loss: Loss, geometry: Geometry, theta: np.ndarray) -> Point:
    point = evaluate(loss, geometry, theta)
    if not np.isfinite(point.value):
        raise FitError("The loss is not finite at the starting values. Give the parameters other ones.")
    return point


def evaluate(loss: Loss, geometry: Geometry, theta: np.ndarray) -> Point:
    with np.errstate(all="ignore"):
        value, gradient = loss(theta)
        return Point(theta, value, geometry.transpose(gradient))


def _search(
    loss: Loss, geometry: Geometry, start: Point, direction: np.ndarray, slope: float, length: float, noise: float
) -> tuple[Point, float] | None:
    """A point along `direction` that is lower and, if it can be had, less steep; and how far along it is."""
    step, best, overshot = geometry.apply(copied(direction)), None, False
    for _ in range(MOST_TRIALS):
        trial = evaluate(loss, geometry, scaled_sum(start.theta, length, step))
        rise, slope_there = trial.value - start.value, dot(direction, trial.gradient)
        # Where rounding hides the gain, a slope that has not turned to its mirror image still shows it.
        lower = rise <= DECREASE * length * slope or (rise < noise and slope_there < -0.8 * slope)
        if lower and np.isfinite(slope_there):
            best = trial, length
            if overshot or slope_there >= _CURVATURE * slope:
                break
            length *= 4
        elif best:
            break
        else:
            bottom = slope * length / (2 * (slope * length - rise)) if slope * length < rise < np.inf else 0.25
            length, overshot = length * min(max(bottom, 0.1), 0.5), True
    return best
