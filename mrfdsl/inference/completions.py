"""Listing the ways to fill in unknown cells."""

from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from mrfdsl.family.state import Layout, State

_KEPT_CELLS = 1 << 25


@dataclass(frozen=True, eq=False)
class Completions:
    """Every way to fill in each lane's unknown cells among the `listed` variables, lane after lane."""

    state: State
    listed: np.ndarray
    radix: np.ndarray  # [listed variable, lane]

    @staticmethod
    def of(state: State, layout: Layout, among: np.ndarray | bool = True) -> Completions:
        listed = np.flatnonzero((state.codes < 0).any(1) & among)
        return Completions(state, listed, np.where(state.codes[listed] < 0, layout.levels[listed, None], 1))

    @cached_property
    def starts(self) -> np.ndarray:
        return np.append(0, self.radix.prod(0, dtype=np.int64).cumsum())

    @property
    def count(self) -> int:
        return int(self.starts[-1])

    @cached_property
    def owner(self) -> np.ndarray:
        return np.repeat(np.arange(self.state.lanes), np.diff(self.starts))

    def best(self, scores: np.ndarray) -> np.ndarray:
        """The number of each lane's completion with the highest score."""
        return np.lexsort((-scores, self.owner))[self.starts[:-1]]

    def drawn(self, shares: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
        """The numbers of `count` completions, of each lane in turn, drawn by their `shares` of it."""
        ends, lane = shares.cumsum(), np.arange(count) % self.state.lanes
        tops = ends[self.starts[1:] - 1]
        return np.searchsorted(ends, tops[lane] - np.diff(tops, prepend=0)[lane] * rng.random(count))

    def take(self, numbers: slice | np.ndarray) -> State:
        if isinstance(numbers, slice):
            take = partial(self.take, np.arange(numbers.start, numbers.stop))
            small = self.count * len(self.state.codes) <= _KEPT_CELLS
            return self.state.derived((self, numbers.start), take) if small else take()
        owner = self.owner[numbers]
        state, rest = self.state.take(owner), numbers - self.starts[owner]
        for variable, radix in zip(self.listed, self.radix[:, owner], strict=True):
            rest, level = np.divmod(rest, radix)
            state.codes[variable] = np.maximum(state.codes[variable], level)
        return state
