"""Full tables between two-level variables, multiplied at a quarter of their size."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from mrfdsl.family.pairs import Pairs, Side
from mrfdsl.family.state import State


@dataclass(frozen=True, eq=False)
class BitPairs(Pairs):
    """With x and y the indicators of the second levels, the tables add up to xᵀ C y + l·x + r·y + c.

    The weights are (C, l, r, c), and a field has 0 at each first level.
    """

    @cached_property
    def _bits(self) -> Pairs:
        left, right = (replace(side, values=np.array([0.0, 1.0])) for side in (self.left, self.right))
        return Pairs(self.layout, left, left if self.within else right, self.scopes, self.steps)

    @property
    def work(self) -> int:
        return self._bits.work

    def weights(self, theta: np.ndarray) -> Any:
        matrix = self.map.apply(theta)
        rises, firsts = matrix[1::2] - matrix[::2], matrix[::2].sum(0)
        return rises[:, 1::2] - rises[:, ::2], rises[:, ::2].sum(1), firsts[1::2] - firsts[::2], firsts[::2].sum()

    def _matrix(self, contrasts: np.ndarray, left: np.ndarray, right: np.ndarray, constant: float) -> np.ndarray:
        """The transpose of what `weights` does to the matrix."""
        matrix = np.empty(self.map.shape, contrasts.dtype)
        matrix[1::2, 1::2] = contrasts
        np.subtract(left[:, None], contrasts, out=matrix[1::2, ::2])
        np.subtract(np.column_stack([constant - right, right]).ravel(), matrix[1::2], out=matrix[::2])
        return matrix

    def _sides(self) -> tuple[Side, Side]:
        return self._bits.left, self._bits.right

    def score(self, weights: Any, state: State, out: np.ndarray) -> None:
        contrasts, *singles, constant = weights
        self._bits.score(contrasts, state, out)
        own = sum(w @ side.dense(state, w.dtype) for side, w in zip(self._sides(), singles, strict=True))
        out += (own + constant) * (0.5 if self.within else 1)

    def score_transpose(self, state: State, weight: np.ndarray, add_to: np.ndarray | None = None) -> np.ndarray:
        half = weight[0] / 2 if self.within else weight[0]
        left, right = (side.dense(state, weight.dtype) @ half for side in self._sides())
        matrix = self._matrix(self._bits.score_transpose(state, weight), left, right, half.sum())
        return matrix if add_to is None else np.add(add_to, matrix, out=add_to)

    def field(self, weights: Any, state: State, out: np.ndarray, wanted: np.ndarray | None = None) -> None:
        contrasts, left, right, _ = weights
        self._bits.field(contrasts, state, out, wanted)
        for side, pull in {self._bits.left: left, self._bits.right: right}.items():
            if side.is_among(wanted):
                side.add(pull[:, None], out)

    def field_transpose(self, state: State, field: np.ndarray) -> np.ndarray:
        left, right = (side.read(field).sum(1) for side in self._sides())
        return self._matrix(self._bits.field_transpose(state, field), left * (not self.within), right, 0)
