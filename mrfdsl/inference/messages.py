"""The messages from a block of like factors to their variables. Values are logs."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mrfdsl.kernels import messages as kernels


def log_sum(logs: np.ndarray, axes: tuple[int, ...]) -> np.ndarray:
    peak = _peak(logs, axes)
    return np.log(np.exp(logs - peak).sum(axes)) + peak.squeeze(axes)


def _peak(logs: np.ndarray, axes: int | tuple[int, ...]) -> np.ndarray:
    """The maximum, but always finite, so that it can be subtracted."""
    return logs.max(axes, keepdims=True, initial=np.finfo(logs.dtype).min)


@dataclass(frozen=True, eq=False)
class Stack:
    """The log-tables `[table, *shape]` of a group, in the forms that `kernels.messages.update` reads."""

    tables: np.ndarray

    @property
    def shape(self) -> tuple[int, ...]:
        return self.tables.shape[1:]

    @cached_property
    def rows(self) -> np.ndarray:
        return np.cumsum([0, *self.shape])

    @cached_property
    def flat(self) -> tuple[np.ndarray, np.ndarray]:
        """The logs and the weights, `[cell, table]`."""
        logs = np.ascontiguousarray(self.tables.reshape(len(self.tables), -1).T, float)
        return logs, np.exp(logs - _peak(logs, 0))

    @cached_property
    def walk(self) -> tuple[np.ndarray, np.ndarray]:
        """For each place: the cells by their level there, and the rows of their levels elsewhere."""
        places, rows = len(self.shape), self.rows[:-1, None].astype(np.uint32)
        row = np.indices(self.shape, np.uint32).reshape(places, -1) + rows
        cells, others = np.empty_like(row), np.empty((*row.shape, places - 1), np.uint32)
        for place in range(places):
            cells[place] = np.argsort(row[place], kind="stable")
            others[place] = np.delete(row, place, 0).T[cells[place]]
        return cells, others


@dataclass(frozen=True, eq=False)
class Messages:
    """Some of a group's factors. A column is one factor in one lane, with the factors running fastest."""

    stack: Stack
    which: np.ndarray  # int32 [column]
    homes: np.ndarray  # int32 [place, column]: where the variable's states begin in the flattened field
    messages: np.ndarray  # [place and state, column]

    def update(self, field: np.ndarray, damping: float, maximum: bool) -> float:
        """Send new messages, and tell how far off the old ones were."""
        stack = self.stack
        return kernels.update(
            self.messages, field.ravel(), self.homes, *stack.flat, self.which, stack.rows, *stack.walk, damping, maximum
        )

    def deliver(self, field: np.ndarray) -> None:
        kernels.deliver(self.messages, field.ravel(), self.homes, self.stack.rows)

    def beliefs(self, field: np.ndarray) -> np.ndarray:
        """Each factor's table plus all that its variables tell it, as `[*shape, lane, factor]`, not normalised."""
        shape, rows = self.stack.shape, self.stack.rows
        total = self.stack.flat[0].take(self.which, 1).reshape(*shape, -1)
        for place, levels in enumerate(shape):
            said = self.messages[rows[place] : rows[place + 1]]
            cavity = field.take(self.homes[place] + np.arange(levels)[:, None]) - np.where(said > -np.inf, said, 0)
            total += np.expand_dims(cavity, tuple(other for other in range(len(shape)) if other != place))
        return total.reshape(*shape, len(field), -1)
