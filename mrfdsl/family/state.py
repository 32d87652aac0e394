"""Values of the variables, laid out `[variable, lane]`. A lane is an example or a chain."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np

from mrfdsl.family.cache import Cache
from mrfdsl.kernels.products import transposed

FREE = -1


@dataclass(frozen=True, eq=False)
class Layout:
    """The variables of a structure, discrete ones first, and the rows of its fields.

    A *field* is an array `[row, lane]`. A discrete variable has a row for each level: its logit given all
    the other variables. Then come the slope of the score along each real variable, and then its curvature.
    """

    levels: np.ndarray  # int32 [discrete variable]
    reals: int
    part: np.ndarray  # int32 [variable]: which of the examples that stand side by side it belongs to
    parts: int = 1
    derived: Cache = field(default_factory=Cache, init=False, repr=False)

    @cached_property
    def discrete(self) -> int:
        return len(self.levels)

    @property
    def variables(self) -> int:
        return self.discrete + self.reals

    @cached_property
    def offsets(self) -> np.ndarray:
        return np.concatenate([[0], np.cumsum(self.levels, dtype=np.int64)])

    @cached_property
    def columns(self) -> int:
        """How many rows of a field belong to the discrete variables."""
        return int(self.offsets[-1])

    @cached_property
    def rows(self) -> int:
        return self.columns + 2 * self.reals

    @cached_property
    def code_type(self) -> np.dtype:
        return np.min_scalar_type(-int(self.levels.max(initial=1)))

    def runs(self, variables: slice = slice(None), most: int | None = None) -> list[slice]:
        """Stretches of the discrete `variables` with equally many levels, of about `most` rows at most."""
        begin, end, _ = variables.indices(self.discrete)
        return self.derived((begin, end, most), lambda: self._runs(begin, end, most))

    def _runs(self, begin: int, end: int, most: int | None) -> list[slice]:
        edges = [begin, *(edge for edge in self._changes if begin < edge < end), end] if begin < end else []
        runs = []
        for start, stop in pairwise(edges):
            step = max(most // int(self.levels[start]), 1) if most else stop - start
            runs += [slice(at, min(at + step, stop)) for at in range(start, stop, step)]
        return runs

    @cached_property
    def _changes(self) -> list[int]:
        return (np.flatnonzero(np.diff(self.levels)) + 1).tolist()

    def rows_of(self, variables: slice) -> slice:
        """The rows of a field that belong to some discrete variables."""
        return slice(self.offsets[variables.start], self.offsets[variables.stop])

    def by_level(self, array: np.ndarray, run: slice) -> np.ndarray:
        """The rows of `array` for one run, as a view `[variable, level, lane]`."""
        return array[self.rows_of(run)].reshape(run.stop - run.start, int(self.levels[run.start]), array.shape[1])

    def by_part(self, values: np.ndarray, variables: slice) -> np.ndarray:
        """Sum `values[variable, lane]` within each part, in float64."""
        if self.parts == 1:
            return values.sum(0, dtype=np.float64, keepdims=True)
        totals = np.zeros((self.parts, values.shape[1]))
        np.add.at(totals, self.part[variables], values)
        return totals

    def blank(self, lanes: int = 1) -> State:
        """A state in which nothing is known."""
        return State(np.full((self.discrete, lanes), FREE, self.code_type), np.full((self.reals, lanes), np.nan))


@dataclass(frozen=True, eq=False)
class State:
    """Levels and real values. A cell that is FREE or NaN is not known.

    Where `soft` is given, an unknown discrete cell stands for the distribution in its rows of `soft`.
    """

    codes: np.ndarray
    reals: np.ndarray
    soft: np.ndarray | None = None
    of_codes: Cache = field(default_factory=Cache, repr=False)  # what does not depend on `soft`
    derived: Cache = field(default_factory=Cache, init=False, repr=False)

    def softened(self, soft: np.ndarray) -> State:
        return State(self.codes, self.reals, soft, self.of_codes)

    @property
    def lanes(self) -> int:
        return self.codes.shape[1]

    @cached_property
    def known(self) -> np.ndarray:
        """The mask `[variable, lane]`. Hidden variables, missing cells, evidence and prediction are all this."""
        return np.concatenate([self.codes >= 0, ~np.isnan(self.reals)])

    @cached_property
    def unknown_shares(self) -> np.ndarray:
        """For each discrete variable, the share of the lanes in which it is unknown."""
        shares = (self.codes.max(1, initial=FREE) < 0).astype(float)
        mixed = (self.codes.min(1, initial=0) < 0) & (shares == 0)
        shares[mixed] = np.count_nonzero(self.codes[mixed] < 0, 1) / self.lanes
        return shares

    @cached_property
    def complete(self) -> bool:
        return bool(self.codes.min(initial=0) >= 0 and not np.isnan(self.reals).any())

    def by_lane(self, variables: slice) -> np.ndarray:
        """`codes[variables].T` in C order."""
        return self.of_codes((variables.start, variables.stop), lambda: transposed(self.codes[variables]))

    def keep_by_lane(self, variables: slice, codes: np.ndarray) -> None:
        """Spare `by_lane` the copy, with the array that these variables were filled from."""
        self.of_codes[variables.start, variables.stop] = codes

    def take(self, lanes: np.ndarray | slice) -> State:
        def pick(array: np.ndarray) -> np.ndarray:
            return np.ascontiguousarray(array[:, lanes]) if isinstance(lanes, slice) else array.take(lanes, 1)

        return State(pick(self.codes), pick(self.reals), None if self.soft is None else pick(self.soft))

    def repeat(self, times: int) -> State:
        """Each lane `times` times in a row."""
        return self if times == 1 else self.take(np.arange(self.lanes).repeat(times))

    def filled(self, other: State) -> State:
        """This state, with its unknown cells taken from `other`."""
        return State(
            np.where(self.codes < 0, other.codes, self.codes), np.where(np.isnan(self.reals), other.reals, self.reals)
        )

    def indicators(self, layout: Layout, variables: slice = slice(None), dtype: Any = np.float64) -> np.ndarray:
        """φ `[row, lane]` of some discrete variables: 1 at a known level, and `soft` (or 0) where unknown."""
        blocks = [np.empty((0, self.lanes), dtype)]
        for run in layout.runs(variables):
            codes, levels = self.codes[run, None, :], layout.levels[run.start]
            hot = np.empty((len(codes), levels, self.lanes), dtype)
            np.equal(codes, np.arange(levels, dtype=codes.dtype)[:, None], out=hot)
            if self.soft is not None:
                np.copyto(hot, layout.by_level(self.soft, run), where=codes < 0)
            blocks.append(hot.reshape(-1, self.lanes))
        return blocks[1] if len(blocks) == 2 else np.concatenate(blocks)

    @staticmethod
    def join(states: Sequence[State]) -> State:
        """The lanes of several states, one after another."""
        soft, model = None, next((state.soft for state in states if state.soft is not None), None)
        if model is not None:
            soft = np.hstack(
                [np.zeros((len(model), s.lanes), model.dtype) if s.soft is None else s.soft for s in states]
            )
        return State(_side_by_side([s.codes for s in states]), np.concatenate([s.reals for s in states], 1), soft)


def _side_by_side(arrays: list[np.ndarray]) -> np.ndarray:
    """As `np.hstack`, but copying each row as one item, which is twice as fast where rows are short."""
    joined = np.empty((len(arrays[0]), sum(array.shape[1] for array in arrays)), np.result_type(*arrays))
    at = 0
    for array in arrays:
        if lanes := array.shape[1]:
            row = f"V{lanes * joined.itemsize}"
            joined[:, at : at + lanes].view(row)[:] = np.ascontiguousarray(array, joined.dtype).view(row)
            at += lanes
    return joined
