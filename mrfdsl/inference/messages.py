"""The messages from a block of like factors to their variables.

Arrays are `[state…, lane, factor]`, so that every operation runs along the factors. Values are logs.
"""

from dataclasses import dataclass
from functools import cached_property, reduce

import numpy as np

_FLOOR = -1e4  # messages round a loop of constraints would otherwise fall until they passed for zeros


def log_sum(logs: np.ndarray, axes: tuple[int, ...]) -> np.ndarray:
    peak = _peak(logs, axes)
    return np.log(np.exp(logs - peak).sum(axes)) + peak.squeeze(axes)


def _peak(logs: np.ndarray, axes: int | tuple[int, ...] = 0) -> np.ndarray:
    """The maximum, but always finite, so that it can be subtracted."""
    return logs.max(axes, keepdims=True, initial=np.finfo(logs.dtype).min)


@dataclass(frozen=True, eq=False)
class Block:
    """For each place of the scope, `cells` and `messages` have an array `[state, lane, factor]`."""

    logs: np.ndarray  # [*shape, 1, factor], or with 1 for the factors if they share a table
    cells: list[np.ndarray]  # where each state lies in the flattened field
    messages: list[np.ndarray]
    strict: bool  # whether a message can hold a zero

    @cached_property
    def _states(self) -> tuple[int, ...]:
        return tuple(range(len(self.cells)))

    @cached_property
    def _weights(self) -> np.ndarray:
        return np.exp(self.logs - _peak(self.logs, self._states))

    def beliefs(self, field: np.ndarray) -> np.ndarray:
        """Each factor's table plus all that its variables tell it, not normalised."""
        return self._join(self._cavities(field), self._states)

    def update(self, field: np.ndarray, damping: float, maximum: bool) -> float:
        """Move towards m(x_i) = ln Σ exp(table + Σ_{j≠i} cavity(x_j)), and tell how far off that was."""
        cavities = self._cavities(field)
        for cavity in cavities:
            cavity -= _peak(cavity)
        fresh = None if maximum or self.strict else self._by_weights(cavities)
        residual = 0.0
        for change, message in zip(fresh or self._by_logs(cavities, maximum), self.messages, strict=True):
            change -= _peak(change)
            if self.strict:
                np.maximum(change, _FLOOR, out=change, where=change > -np.inf)
            change -= message
            if self.strict:
                change[message == -np.inf] = 0
            residual = max(residual, float(change.max()), -float(change.min()))
            change *= 1 - damping
            message += change
        return residual

    def _cavities(self, field: np.ndarray) -> list[np.ndarray]:
        """What each variable hears from elsewhere. A state that this factor rules out may stay ruled out."""
        cavities = [field.take(cells, mode="wrap") for cells in self.cells]
        for cavity, message in zip(cavities, self.messages, strict=True):
            np.subtract(cavity, message, out=cavity, where=message > -np.inf if self.strict else True)
        return cavities

    def _others(self, place: int) -> tuple[int, ...]:
        return self._states[:place] + self._states[place + 1 :]

    def _join(self, cavities: list[np.ndarray], places: tuple[int, ...]) -> np.ndarray:
        return reduce(np.add, (np.expand_dims(cavities[k], self._others(k)) for k in places), self.logs)

    def _by_logs(self, cavities: list[np.ndarray], maximum: bool) -> list[np.ndarray]:
        eliminate = np.max if maximum else log_sum
        return [eliminate(self._join(cavities, axes), axes) for axes in map(self._others, self._states)]

    def _by_weights(self, cavities: list[np.ndarray]) -> list[np.ndarray] | None:
        """The same sums with no exponential for each cell, or None if underflow may have spoilt them."""
        weights, limits = [np.exp(cavity) for cavity in cavities], np.finfo(self.logs.dtype)
        sums = [self._contract(weights, place) for place in self._states]
        if min(total.min() for total in sums) < limits.tiny / limits.eps:
            return None
        return [np.log(total, out=total) for total in sums]

    def _contract(self, weights: list[np.ndarray], place: int) -> np.ndarray:
        total, axes = self._weights, list(self._states)
        for other in self._others(place):
            weight, kept = weights[other], [axis for axis in axes if axis != other]
            if total.shape[-2:] == (1, 1):
                total = np.tensordot(total[..., 0, 0], weight, (axes.index(other), 0))
            else:
                total = np.einsum(total, [*axes, ...], weight, [other, ...], [*kept, ...])
            axes = kept
        return total
