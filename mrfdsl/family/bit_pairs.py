"""Full tables between two-level variables, multiplied at a quarter of their size."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from mrfdsl.family.maps import rows_of
from mrfdsl.family.pairs import Pairs, Side
from mrfdsl.family.state import State
from mrfdsl.kernels.packing import contrast


@dataclass(frozen=True, eq=False)
class BitPairs(Pairs):
    """With x and y the indicators of the second levels, the tables add up to xᵀ C y + l·x + r·y + c.

    The weights are C, l, r and the share of c in each row. A field has 0 at each first level.
    """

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
        top, left = (self.scopes - [self.left.variables.start, self.right.variables.start]).T
        start, down, across = self.steps.T
        first, gap = rows_of(top, left, 1, start, down, across)
        length = np.diff(first, append=len(top))
        return np.column_stack(
            np.broadcast_arrays(top[first], left[first], length, start[first], gap, down[first], across[first])
        )

    def weights(self, theta: np.ndarray) -> Any:
        height, width = (side.width for side in self._sides())
        weights = [np.zeros(shape, theta.dtype) for shape in ((height, width), height, width, height)]
        contrast(len(self.scopes))(theta, self._runs, *weights, False)
        return self._mirrored(*weights)

    def weights_transpose(self, gradient: Any, out: np.ndarray) -> None:
        contrast(len(self.scopes))(out, self._runs, *self._mirrored(*gradient), True)

    def _mirrored(self, contrasts: np.ndarray, left: np.ndarray, right: np.ndarray, firsts: np.ndarray) -> Any:
        """Within one side, each pair counts both ways round. This is its own transpose."""
        if not self.within:
            return contrasts, left, right, firsts
        return contrasts + contrasts.T, left + right, left + right, 2 * firsts

    def _sides(self) -> tuple[Side, Side]:
        return self._bits.left, self._bits.right

    def score(self, weights: Any, state: State, out: np.ndarray) -> None:
        contrasts, *singles, firsts = weights
        self._bits.score(contrasts, state, out)
        own = sum(w @ side.dense(state, w.dtype) for side, w in zip(self._sides(), singles, strict=True))
        out += (own + firsts.sum()) * (0.5 if self.within else 1)

    def score_transpose(self, state: State, weight: np.ndarray, add_to: np.ndarray | None = None) -> Any:
        half = weight[0] / 2 if self.within else weight[0]
        left, right = (side.dense(state, weight.dtype) @ half for side in self._sides())
        return self._bits.score_transpose(state, weight), left, right, np.full_like(left, half.sum())

    def field(self, weights: Any, state: State, out: np.ndarray, wanted: np.ndarray | None = None) -> None:
        contrasts, left, right, _ = weights
        self._bits.field(contrasts, state, out, wanted)
        for side, pull in {self._bits.left: left, self._bits.right: right}.items():
            if side.is_among(wanted):
                side.add(pull[:, None], out)

    def field_transpose(self, state: State, field: np.ndarray) -> Any:
        ones = np.ones(state.lanes, field.dtype)
        right = self._bits.right.read(field) @ ones
        left = 0 * right if self.within else self._bits.left.read(field) @ ones
        return self._bits.field_transpose(state, field), left, right, 0 * left

    def mean_field(self, theta: np.ndarray, means: np.ndarray, out: np.ndarray) -> None:
        self.field(self.weights(theta), self.layout.blank().softened(means[:, None]), out[:, None])

    def mean_field_transpose(self, means: np.ndarray, field: np.ndarray, out: np.ndarray) -> None:
        self.weights_transpose(self.field_transpose(self.layout.blank().softened(means[:, None]), field[:, None]), out)
