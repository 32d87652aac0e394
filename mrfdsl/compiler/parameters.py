"""Where each declared parameter and learned table lies in the vector θ."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from itertools import permutations, product
from math import prod
from typing import Any

import numpy as np
from scipy import sparse

from mrfdsl.graph.arrays import element_name
from mrfdsl.graph.sets import ABSENT, Set, matches, search
from mrfdsl.language.syntax import Label, Node, Options

_MOST_DENSE = 10**8


@dataclass(frozen=True, eq=False)
class Parameter:
    """An array of weights. An entry's *key* is its flat position in `shape`.

    Only the entries in `keys` exist, if that is given; the rest are 0. Reordering the axes by one of the
    `symmetries` gives the same entry.
    """

    name: str
    node: Node
    axes: tuple[Set, ...]
    options: Options
    table_axes: int = 0  # of a learned table: how many of the last axes run over the scope's levels
    symmetries: tuple[tuple[int, ...], ...] = ()
    mirror: tuple[int, ...] = ()  # the order of the axes when the two members of the first are exchanged
    keys: np.ndarray | None = None
    offset: int = 0

    @cached_property
    def shape(self) -> tuple[int, ...]:
        return tuple(map(len, self.axes))

    @property
    def size(self) -> int:
        return prod(self.shape) if self.keys is None else len(self.keys)

    @property
    def span(self) -> slice:
        return slice(self.offset, self.offset + self.size)

    def key(self, positions: Sequence[np.ndarray]) -> np.ndarray:
        """The key of the entry at a position along each axis, or a negative number if one is ABSENT."""
        strides = [prod(self.shape[k + 1 :]) for k in range(len(self.shape))]
        absent = -prod(self.shape)

        def flat(order: Sequence[int]) -> np.ndarray:
            steps = [
                np.where(positions[k] < 0, absent, positions[k] * np.int64(s))
                for k, s in zip(order, strides, strict=True)
            ]
            return sum(sorted(steps, key=lambda step: np.shape(step)[:-1] != ()), np.array(0))

        return reduce(np.minimum, map(flat, [range(len(strides)), *self.symmetries]))

    def index(self, keys: np.ndarray) -> np.ndarray:
        """The position in θ of each key, or ABSENT."""
        found = keys if self.keys is None else search(self.keys, keys)
        return np.where(found < 0, ABSENT, found + self.offset)

    def existing(self, keys: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The row and the cell of each of `keys[row, cell]` that has an entry, and its position in θ."""
        if self.keys is None:
            row, cell = np.nonzero(keys >= 0)
            return row, cell, keys[row, cell] + self.offset
        row, cell, found = matches(self.keys, keys)
        return row, cell, found + self.offset

    def positions(self, entries: Any = slice(None)) -> tuple[np.ndarray, ...]:
        """Where some of the existing entries lie along each axis."""
        keys = np.arange(self.size) if self.keys is None else self.keys
        return np.unravel_index(keys[entries], self.shape) if self.shape else ()

    def labels(self, entries: Any = slice(None)) -> list[tuple[Label, ...]]:
        along = zip(self.axes, self.positions(entries), strict=True)
        places = [place[at].tolist() for axis, at in along for place in axis.places]
        return list(zip(*places, strict=True)) if places else [()] * len(np.arange(self.size)[entries])

    def names(self, entries: Any = slice(None)) -> list[str]:
        return [element_name(self.name, labels) for labels in self.labels(entries)]

    @property
    def groups(self) -> np.ndarray:
        """For each entry, a number for its table, or else for its element of the first axis."""
        inner = self.shape[len(self.shape) - self.table_axes :] if self.table_axes else self.shape[1:]
        return (np.arange(self.size) if self.keys is None else self.keys) // prod(inner)

    @cached_property
    def _spread(self) -> tuple[bool, ...]:
        """By axis: whether it is all the pairs or subsets of a set, which a user sees as a symmetric array."""
        return tuple(axis.all_subsets and len(axis.alphabets[0]) ** axis.arity <= _MOST_DENSE for axis in self.axes)

    @cached_property
    def shown_shape(self) -> tuple[int, ...]:
        sizes = [
            map(len, axis.alphabets) if spread else [len(axis)]
            for axis, spread in zip(self.axes, self._spread, strict=True)
        ]
        return tuple(*along for along in sizes)

    def _shown_cells(self) -> list[tuple[np.ndarray, ...]]:
        """The index of each entry in the array that a user sees, once for each copy of it there."""
        positions, copies = self.positions(), []
        ways = [
            list(permutations(range(a.arity))) if spread else [None]
            for a, spread in zip(self.axes, self._spread, strict=True)
        ]
        for symmetry, turns in product([range(len(self.axes)), *self.symmetries], product(*ways)):
            order = self.mirror if self.mirror and turns[0] == (1, 0) else symmetry
            cells: list[np.ndarray] = []
            for axis, k, turn in zip(self.axes, order, turns, strict=True):
                cells += [axis.members[positions[k], place] for place in turn] if turn else [positions[k]]
            copies.append(tuple(cells))
        return copies if self.mirror or not self.table_axes or not any(self._spread) else copies[:1]

    def shown(self, theta: np.ndarray) -> Any:
        """The array as declared: a NumPy array, or a sparse one where most of a huge array does not exist."""
        values = theta[self.span]
        if self.keys is None and not any(self._spread):
            return values.reshape(self.shape).copy()
        copies = self._shown_cells()
        if prod(self.shown_shape) > max(_MOST_DENSE, 10 * self.size):
            return sparse.coo_array((values, copies[0]), self.shown_shape)
        array = np.zeros(self.shown_shape)
        for cells in copies:
            array[cells] = values
        return array

    def entries(self, array: np.ndarray) -> np.ndarray | None:
        """The inverse of `shown`, or None if `array` has the wrong shape. One number stands for all."""
        if array.ndim == 0 or (array.shape == self.shape and self.keys is None):
            return np.broadcast_to(array, self.shape if array.ndim else self.size).ravel()
        if array.shape == self.shown_shape:
            return array[self._shown_cells()[0]]
        return array[self.positions()] if array.shape == self.shape else None
