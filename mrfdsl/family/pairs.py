"""The block that serves all pairs within or between arrays, as one matrix."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mrfdsl.family.curves import Curve
from mrfdsl.family.maps import Packed, Sparse
from mrfdsl.family.state import Layout, State
from mrfdsl.family.tables import Gain, Tables
from mrfdsl.kernels.products import Rows, grouping_cost, product
lazy from mrfdsl.kernels.listing import active

_ALL = -1
_SAMPLED = 50  # variables
_SPARSE = 0.45  # below this many picks for each entry, summing rows beats a dense product
_VERY_SPARSE = _SPARSE / 2  # the share of ones below which it may pay to list the right side rather than the left


@dataclass(frozen=True, eq=False)
class Side:
    """Consecutive variables, and their feature columns φ.

    A discrete variable has an indicator for each level or, given `values`, one column that holds the value
    of its level. A real variable has one column, which holds `values[0]` times itself.
    """

    layout: Layout
    variables: slice
    values: np.ndarray | None

    @cached_property
    def real(self) -> bool:
        return self.variables.start >= self.layout.discrete

    @cached_property
    def offsets(self) -> np.ndarray:
        """Where each variable's columns begin."""
        if self.values is not None:
            return np.arange(self.variables.stop - self.variables.start + 1)
        offsets = self.layout.offsets[self.variables.start : self.variables.stop + 1]
        return offsets - offsets[0]

    @cached_property
    def width(self) -> int:
        return int(self.offsets[-1])

    def extents(self, places: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Where the columns of the variables at these `places` begin, and how many they are."""
        return self.offsets.take(places), np.diff(self.offsets).take(places)

    @cached_property
    def _among_reals(self) -> slice:
        return slice(self.variables.start - self.layout.discrete, self.variables.stop - self.layout.discrete)

    @cached_property
    def _rows(self) -> list[tuple[slice, float]]:
        """φ is the sum of these rows of the indicators, each times its number. So are a field's rows read."""
        layout = self.layout
        if self.real and self.values is not None:
            slopes = slice(layout.columns + self._among_reals.start, layout.columns + self._among_reals.stop)
            return [(slopes, float(self.values[0]))]
        begin, end = layout.offsets[[self.variables.start, self.variables.stop]].tolist()
        if self.values is None:
            return [(slice(begin, end), 1.0)]
        return [(slice(begin + a, end, len(self.values)), v) for a, v in enumerate(self.values.tolist()) if v]

    @cached_property
    def _indicated(self) -> int | None:
        """If φ holds only zeros and ones: the one level that it marks, or `_ALL`."""
        if self.values is None:
            return _ALL
        return int(self.values.argmax()) if not self.real and [gain for _, gain in self._rows] == [1] else None

    def is_among(self, wanted: np.ndarray | None) -> bool:
        """Whether a mask of variables, where None is all of them, marks any of these."""
        return wanted is None or bool(np.count_nonzero(wanted[self.variables]))

    def read(self, field: np.ndarray) -> np.ndarray:
        """The transpose of `add`. Of the probabilities of the levels, this gives the mean of φ."""
        parts = [field[rows] if gain == 1 else field[rows] * gain for rows, gain in self._rows]
        return sum(parts[1:], parts[0])

    def add(self, pull: np.ndarray, field: np.ndarray) -> None:
        """Add to a field what the score `pull · φ` gives to each variable."""
        for rows, gain in self._rows:
            field[rows] += pull if gain == 1 else pull * gain

    def add_product(self, left: Rows | np.ndarray, right: np.ndarray, field: np.ndarray) -> None:
        """`add` the transpose of `left @ right`, in place where φ is just some rows of the indicators."""
        if self._indicated is None:
            self.add(product(left, right, turned=True), field)
        else:
            ((rows, _),) = self._rows
            product(left, right, True, field[rows.start :], rows.step or 1)

    def variances(self, shares: np.ndarray, of_reals: np.ndarray) -> np.ndarray:
        """Var φ, from the share of each level and the variance of each real variable."""
        if self.real:
            return of_reals[self._among_reals] * self._rows[0][1] ** 2
        return sum(shares[rows] * gain**2 for rows, gain in self._rows) - self.read(shares) ** 2

    def dense(self, state: State, dtype: np.dtype) -> np.ndarray:
        """φ as `[column, lane]`."""

        def columns() -> np.ndarray:
            if self.values is None:
                return state.indicators(self.layout, self.variables, dtype)
            if self.real:
                return (state.reals[self._among_reals] * self.values[0]).astype(dtype)
            codes, level = state.codes[self.variables], self._indicated
            if state.soft is not None and codes.max() < 0:
                return self.read(state.soft).astype(dtype, copy=False)
            known = self.values.astype(dtype)[codes] if level is None else (codes == level).astype(dtype)
            return (
                known
                if state.soft is None
                else np.where(codes < 0, self.read(state.soft), known).astype(dtype, copy=False)
            )

        return state.derived((self, dtype), columns)

    @cached_property
    def _listed(self) -> tuple[int, tuple[float, float]] | None:
        """If φ holds only two numbers: the level to list, or `_ALL`, and what φ is without it and with it."""
        if self._indicated is not None:
            return self._indicated, (0, 1)
        return (1, tuple(self.values.tolist())) if self.values is not None and len(self.values) == 2 else None

    def listed_share(self, state: State) -> float:
        """Roughly how much of φ would be listed, or infinity if it cannot be."""

        def share() -> float:
            sample = codes[:: len(codes) // _SAMPLED | 1]
            return np.count_nonzero(sample == level) / sample.size

        if self._listed is None or self._is_soft(state):
            return np.inf
        level, codes = self._listed[0], state.codes[self.variables]
        return len(codes) / self.width if level == _ALL else state.of_codes((self, "share"), share)

    def _is_soft(self, state: State) -> bool:
        """Whether any of these cells stands for a distribution."""
        if state.soft is None:
            return False
        codes = state.codes[self.variables]
        return codes[0, 0] < 0 or state.of_codes((self, "least"), codes.min) < 0

    def operand(self, state: State, dtype: np.dtype, by_lane: bool) -> Rows | np.ndarray:
        """φ, or its transpose if `by_lane`, in the form that multiplies fastest."""
        if dtype == np.float32 and self._listed and not self._is_soft(state):
            rows = state.of_codes((self, by_lane), lambda: self._list(state, by_lane))
            if rows is not None:
                return rows
        return self.dense(state, dtype).T if by_lane else self.dense(state, dtype)

    def _list(self, state: State, by_lane: bool) -> Rows | None:
        assert self._listed
        (level, numbers), depth = self._listed, self.width if by_lane else state.lanes
        first, picked, grouped = active(state.codes[self.variables], self.offsets, level, by_lane, grouping_cost(depth))
        rows = Rows(first, picked, levels=numbers, grouped=grouped)
        return rows if rows.cost(depth) <= _SPARSE * self.width * state.lanes else None


@dataclass(frozen=True, eq=False)
class Pairs:
    """score = φ_leftᵀ W φ_right, or half of that where the two sides are one and W is symmetric."""

    layout: Layout
    left: Side
    right: Side
    scopes: np.ndarray  # int32 [pair, 2]
    steps: np.ndarray  # [pair, 3]: where its entries start in θ, and the steps along its left and right columns
    sign: int = 1  # of W against θ, which two sides that are one cannot carry
    # Where several blocks add up to one function of two levels, the first tabulates all of it and the others none.
    table: np.ndarray | None = None

    @cached_property
    def within(self) -> bool:
        return self.left is self.right

    @property
    def follows(self) -> bool:
        """Whether an earlier block has the same weights, and stands for the cliques of both."""
        return self.table is not None and not self.table.size

    @property
    def members(self) -> np.ndarray:
        return self.scopes

    @property
    def work(self) -> int:
        return self.left.width * self.right.width // 16

    @cached_property
    def map(self) -> Packed:
        shape = self.left.width, self.right.width
        start, down, across = self.steps.T
        row, column = self._places
        if not self.within and len(start) == shape[0] * shape[1]:  # then each variable has one column
            corner = start - (row * shape[1] + column)
            if (corner == corner[0]).all():
                return Packed(np.array([[0, 0, *shape, corner[0], shape[1], 1, 1]]), shape, symmetric=False)
        (top, height), (left, width) = self.left.extents(row), self.right.extents(column)
        return Packed.of([top, left, height, width, start, down, across], shape, self.within, self.sign)

    @property
    def _places(self) -> list[np.ndarray]:
        """For each side: the number of each pair's member within it."""
        return [self.scopes[:, k] - side.variables.start for k, side in enumerate((self.left, self.right))]

    def weights(self, theta: np.ndarray) -> np.ndarray:
        return self.map.apply(theta)

    def weights_transpose(self, gradient: np.ndarray, out: np.ndarray) -> None:
        self.map.transpose(gradient, out)

    def _pull(self, weights: np.ndarray, state: State, source: Side) -> tuple[Rows | np.ndarray, np.ndarray]:
        """The two factors of ∂score/∂φ of the side opposite `source`, which is `[lane, column]`."""
        return source.operand(state, weights.dtype, by_lane=True), weights if source is self.left else weights.T

    def _sparser_first(self, state: State) -> tuple[Side, Side]:
        share = self.right.listed_share(state)
        swap = share < _VERY_SPARSE and share < self.left.listed_share(state) / 2
        return (self.right, self.left) if swap else (self.left, self.right)

    def _outer(self, state: State, side: Side, other: np.ndarray, add_to: np.ndarray | None = None) -> np.ndarray:
        """Σ over lanes of φ_side ⊗ `other`, shaped as the weights."""
        return product(side.operand(state, other.dtype, by_lane=False), other.T, side is not self.left, add_to)

    def score(self, weights: np.ndarray, state: State, out: np.ndarray) -> None:
        source, target = self._sparser_first(state)
        terms = product(*self._pull(weights, state, source), turned=True) * target.dense(state, weights.dtype)
        out += terms.sum(0, dtype=np.float64) * (0.5 if self.within else 1)

    def score_transpose(self, state: State, weight: np.ndarray, add_to: np.ndarray | None = None) -> np.ndarray:
        source, target = self._sparser_first(state)
        return self._outer(
            state, source, target.dense(state, weight.dtype) * (weight / 2 if self.within else weight), add_to
        )

    def field(self, weights: np.ndarray, state: State, out: np.ndarray, wanted: np.ndarray | None = None) -> None:
        for source, target in self._directions:
            if target.is_among(wanted):
                target.add_product(*self._pull(weights, state, source), out)

    def field_transpose(self, state: State, field: np.ndarray) -> np.ndarray:
        sums = [self._outer(state, source, target.read(field)) for source, target in self._directions]
        return sum(sums[1:], sums[0])

    def mean_field(self, theta: np.ndarray, means: np.ndarray, out: np.ndarray) -> None:
        """Add to `out[row]` the field where the indicators are at their `means[row]`, without building the matrix."""
        pulls = self.map.multiply(theta, *self._means(means, theta.dtype))
        for side, pull in zip((self.left, self.right), pulls, strict=True):
            side.add(pull, out)

    def mean_field_transpose(self, means: np.ndarray, field: np.ndarray, out: np.ndarray) -> None:
        sums = [np.ascontiguousarray(side.read(field)) for side in (self.left, self.right)]
        self.map.multiply_transpose(sums, *self._means(means, out.dtype), out)

    def _means(self, means: np.ndarray, dtype: np.dtype) -> tuple[np.ndarray, np.ndarray]:
        """Of each side's φ, from those of the indicators."""
        return self.left.read(means).astype(dtype), self.right.read(means).astype(dtype)

    @property
    def _directions(self) -> list[tuple[Side, Side]]:
        return [(self.left, self.right)] if self.within else [(self.left, self.right), (self.right, self.left)]

    @cached_property
    def tabulated(self) -> tuple[Tables, ...]:
        """The same cliques, a table each."""
        if self.follows:
            return ()
        sides = self.left, self.right
        discrete = [k for k in (0, 1) if not sides[k].real]
        levels = self.layout.levels[self.scopes[:, discrete]]
        shapes, group = (
            np.unique(levels, axis=0, return_inverse=True)
            if levels.size and np.ptp(levels, 0).any()
            else (levels[:1], 0)
        )
        return tuple(
            self._tables(np.flatnonzero(np.broadcast_to(group == g, len(levels))), discrete, tuple(shape.tolist()))
            for g, shape in enumerate(shapes)
        )

    def _tables(self, pairs: np.ndarray, discrete: list[int], shape: tuple[int, ...]) -> Tables:
        scopes, steps, sizes = self.scopes[pairs], self.steps[pairs], iter(shape)
        index, gains = steps[:, 0, None, None], np.full((1, 1, 1), float(self.sign))
        for k, side in enumerate((self.left, self.right)):
            along = (1, -1, 1) if k == 0 else (1, 1, -1)
            levels = np.arange(1 if side.real else next(sizes)).reshape(along)
            if side.values is None:
                index = index + steps[:, k + 1, None, None] * levels
            else:
                gains = gains * side.values.reshape(along)
        places, values = (
            array.ravel() for array in np.broadcast_arrays(index, gains if self.table is None else self.table)
        )
        cells = np.flatnonzero(values)
        entries = Sparse.of(cells, places[cells], values[cells], (len(pairs), len(places) // len(pairs)))
        reals = np.delete(scopes, discrete, 1) - self.layout.discrete
        gain = Gain(Curve.monomial(*[1] * reals.shape[1]), reals, np.empty((len(pairs), 0))) if reals.size else None
        which = np.arange(len(pairs), dtype=np.int32)
        return Tables(self.layout, np.ascontiguousarray(scopes[:, discrete]), which, shape, entries, 0 * which, gain)
