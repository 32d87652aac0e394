"""Full tables between two-level variables, multiplied at a quarter of their size."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from mrfdsl.family.maps import rows_of
from mrfdsl.family.pairs import Pairs, Side
from mrfdsl.family.state import State
from mrfdsl.kernels.packing import contrast


class Contrasts(NamedTuple):
    """The tables add up to xᵀ both y + left·x + right·y + Σ firsts, where x and y mark the second levels."""

    both: np.ndarray
    left: np.ndarray
    right: np.ndarray
    firsts: np.ndarray  # [left variable]


@dataclass(frozen=True, eq=False)
class BitPairs(Pairs):
    """Its weights are `Contrasts`, and its field has 0 at each first level."""

    @cached_property
    def _bits(self) -> Pairs:
        left, right = (replace(side, values=np.array([0.0, 1.0])) for side in (self.left, self.right))
        return Pairs(self.layout, left, left if self.within else right, self.scopes, self.steps)

    @property
    def work(self) -> int:
        return self._bits.work

    @cached_property
    def _runs(self) -> np.ndarray:
        """For `kernels.packing.contrast`."""
        top, left = self._places
        start, down, across = self.steps.T
        first, gap = rows_of(top, left, 1, start, down, across)
        length = np.diff(first, append=len(top))
        return np.column_stack(
            np.broadcast_arrays(top[first], left[first], length, start[first], gap, down[first], across[first])
        )

    def weights(self, theta: np.ndarray) -> Any:
        height, width = (side.width for side in self._sides())
        weights = Contrasts(*(np.zeros(shape, theta.dtype) for shape in ((height, width), height, width, height)))
        contrast(len(self.scopes))(theta, self._runs, *weights, False)
        return self._mirrored(weights)

    def weights_transpose(self, gradient: Any, out: np.ndarray) -> None:
        contrast(len(self.scopes))(out, self._runs, *self._mirrored(gradient), True)

    def _mirrored(self, own: Contrasts) -> Contrasts:
        """Within one side, each pair counts both ways round. This is its own transpose."""
        if not self.within:
            return own
        return Contrasts(own.both + own.both.T, own.left + own.right, own.left + own.right, 2 * own.firsts)

    def _sides(self) -> tuple[Side, Side]:
        return self._bits.left, self._bits.right

    def score(self, weights: Any, state: State, out: np.ndarray) -> None:
        both, *singles, firsts = weights
        self._bits.score(both, state, out)
        own = sum(w @ side.dense(state, w.dtype) for side, w in zip(self._sides(), singles, strict=True))
        out += (own + firsts.sum()) * (0.5 if self.within else 1)

    def score_transpose(self, state: State, weight: np.ndarray, add_to: np.ndarray | None = None) -> Any:
        assert add_to is None, "θ is never laid out as contrasts"
        half = weight[0] / 2 if self.within else weight[0]
        left, right = (side.dense(state, weight.dtype) @ half for side in self._sides())
        return Contrasts(self._bits.score_transpose(state, weight), left, right, np.full_like(left, half.sum()))

    def field(self, weights: Any, state: State, out: np.ndarray, wanted: np.ndarray | None = None) -> None:
        self._bits.field(weights.both, state, out, wanted)
        for side, pull in {self._bits.left: weights.left, self._bits.right: weights.right}.items():
            if side.is_among(wanted):
                side.add(pull[:, None], out)

    def field_transpose(self, state: State, field: np.ndarray) -> Any:
        ones = np.ones(state.lanes, field.dtype)
        right = self._bits.right.read(field) @ ones
        left = np.zeros_like(right) if self.within else self._bits.left.read(field) @ ones
        return Contrasts(self._bits.field_transpose(state, field), left, right, np.zeros_like(left))

    def mean_field(self, theta: np.ndarray, means: np.ndarray, out: np.ndarray) -> None:
        self.field(self.weights(theta), self.layout.blank().softened(means[:, None]), out[:, None])

    def mean_field_transpose(self, means: np.ndarray, field: np.ndarray, out: np.ndarray) -> None:
        self.weights_transpose(self.field_transpose(self.layout.blank().softened(means[:, None]), field[:, None]), out)
