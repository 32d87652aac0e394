"""The block that serves any cliques, by index arrays."""

import dataclasses
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from math import prod

import numpy as np
from scipy import sparse

from mrfdsl.family.cache import Cache
from mrfdsl.family.curves import Curve, argument
from mrfdsl.family.maps import Product, Sparse
from mrfdsl.family.network import Factors
from mrfdsl.family.state import Layout, State
from mrfdsl.kernels.tables import contract
lazy from mrfdsl.kernels import singles

_WHOLE = -1  # the place that stands for reading all of a clique's members
_LANES, _VECTORISED = 8, 20_000  # lanes, and operations in all, from which vectors pay


@dataclass(frozen=True, eq=False)
class Gain:
    """A function of real variables that multiplies each clique's table."""

    curve: Curve
    reals: np.ndarray  # [clique, argument], numbered among the real variables
    numbers: np.ndarray  # [clique, argument]

    def at(self, state: State, curve: Curve) -> np.ndarray:
        """`curve`, which is this one or a derivative of it, as `[clique, lane]`."""
        arguments = [*(state.reals[column] for column in self.reals.T), *self.numbers.T[:, :, None]]
        values, shape = curve(arguments), (len(self.reals), state.lanes)
        return values if values.shape == shape else np.broadcast_to(values, shape)


@dataclass(frozen=True)
class _Reading:
    """One pass over the cliques: see `kernels.tables.contract`."""

    place: int
    rows: np.ndarray
    curve: Curve | None


@dataclass(frozen=True, eq=False)
class Tables:
    """score = Σ_c weights[which[c], state of scopes[c]] · gain_c. The weights are `[table, cell]`."""

    layout: Layout
    scopes: np.ndarray  # int32 [clique, place], of discrete variables, none twice
    which: np.ndarray  # int32 [clique]
    shape: tuple[int, ...]
    map: Sparse | Product
    part: np.ndarray  # int32 [clique]
    gain: Gain | None = None
    derived: Cache = dataclasses.field(default_factory=Cache, init=False, repr=False)

    @property
    def tabulated(self) -> tuple[Tables, ...]:
        return (self,)

    @cached_property
    def work(self) -> int:
        """Roughly the operations that a field costs in one lane."""
        return len(self.scopes) * (sum(self.shape) + 1)

    @cached_property
    def factors(self) -> Factors:
        return Factors(self.scopes, self.which, self.map.shape[0], self.shape)

    @cached_property
    def members(self) -> np.ndarray:
        """All the variables of each clique, discrete and real."""
        return np.hstack([self.scopes, self.gain.reals + self.layout.discrete]) if self.gain else self.scopes

    def scaled(self, numbers: np.ndarray) -> Tables:
        """These cliques with `numbers[clique, 1]` for their gain."""
        return replace(self, gain=Gain(Curve(argument(0), 0), self.scopes[:, :0], numbers))

    def weights(self, theta: np.ndarray) -> np.ndarray:
        return self.map.apply(theta)

    def weights_transpose(self, gradient: np.ndarray, out: np.ndarray) -> None:
        self.map.transpose(gradient.reshape(self.map.shape), out)

    def score(self, weights: np.ndarray, state: State, out: np.ndarray) -> None:
        self._run(weights, state, self._whole, out, transpose=False)

    def score_transpose(self, state: State, weight: np.ndarray) -> np.ndarray:
        sums = np.zeros(self.map.shape, weight.dtype)
        if self._are_biases and state.lanes >= _LANES and self.work * state.lanes >= _VECTORISED:
            arrays = self.map.used, self.scopes, self.which, state.codes, _soft(state, weight.dtype)
            singles.count(sums, *arrays, self.layout.offsets, weight)
        else:
            self._run(sums, state, self._whole, weight, transpose=True)
        return sums

    @cached_property
    def _are_biases(self) -> bool:
        return len(self.shape) == 1 == self.layout.parts and not self.gain and self.map.used.sum() <= 2

    def field(self, weights: np.ndarray, state: State, out: np.ndarray, wanted: np.ndarray | None = None) -> None:
        """Add to the field `out`, at least in the rows of the `wanted` variables."""
        passes = self._passes if wanted is None else self.derived.during(wanted, lambda: self._passes_for(wanted))
        for block, reading in passes:
            block._run(weights, state, reading, out, transpose=False)

    @property
    def _passes(self) -> list[tuple[Tables, _Reading]]:
        return [(self, reading) for _, reading in self._conditionals]

    def _passes_for(self, wanted: np.ndarray) -> list[tuple[Tables, _Reading]]:
        """Each pass, over just the cliques in which it serves a wanted variable."""
        passes = []
        for column, reading in self._conditionals:
            if (near := wanted[self.members[:, column]]).all():
                passes.append((self, reading))
            elif near.any():
                gain = self.gain and Gain(self.gain.curve, self.gain.reals[near], self.gain.numbers[near])
                block = replace(self, scopes=self.scopes[near], which=self.which[near], part=self.part[near], gain=gain)
                passes.append((block, replace(reading, rows=reading.rows[near])))
        return passes

    def field_transpose(self, state: State, field: np.ndarray) -> np.ndarray:
        sums = np.zeros(self.map.shape, field.dtype)
        for _, reading in self._conditionals:
            self._run(sums, state, reading, field, transpose=True)
        return sums

    def entries(self, weights: np.ndarray, state: State) -> np.ndarray:
        """What multiplies each clique's gain in a hard state, as `[clique, lane or 1]`."""
        return weights.ravel()[self._cells(state)]

    def entries_transpose(self, state: State, values: np.ndarray) -> np.ndarray:
        cells = np.broadcast_to(self._cells(state), values.shape)
        return np.bincount(cells.ravel(), values.ravel(), prod(self.map.shape)).reshape(self.map.shape)

    def _cells(self, state: State, skipped: int = _WHOLE) -> np.ndarray:
        """Where each clique reads the flat weights, with the member at the place `skipped` at its first level."""
        cell = self.which[:, None].astype(np.int64)
        for p, levels in enumerate(self.shape):
            cell = cell * levels + (0 if p == skipped else state.codes[self.scopes[:, p]])
        return cell

    def score_matrix(self, state: State) -> sparse.csr_array:
        """`score` as a matrix from the flat weights to the flat result, for a hard state."""
        return self._matrix(state, [self._whole], self.layout.parts)

    def field_matrix(self, state: State) -> sparse.csr_array:
        return self._matrix(state, [reading for _, reading in self._conditionals], self.layout.rows)

    @cached_property
    def _shape(self) -> np.ndarray:
        return np.array(self.shape, np.int64)

    @cached_property
    def _whole(self) -> _Reading:
        return _Reading(_WHOLE, self.part.astype(np.int64), self.gain.curve if self.gain else None)

    @cached_property
    def _conditionals(self) -> list[tuple[int, _Reading]]:
        """The passes that make a field, each with the column of `members` that it serves."""
        layout, curve, places = self.layout, self._whole.curve, len(self.shape)
        passes = [(p, _Reading(p, layout.offsets[self.scopes[:, p]], curve)) for p in range(places)]
        if self.gain:
            for k, slope in enumerate(self.gain.curve.slopes):
                rows = layout.columns + self.gain.reals[:, k].astype(np.int64)
                passes.append((places + k, _Reading(_WHOLE, rows, slope)))
                if slope.slopes[k].expression != 0:
                    passes.append((places + k, _Reading(_WHOLE, rows + layout.reals, slope.slopes[k])))
        return passes

    def _gains(self, state: State, reading: _Reading, dtype: np.dtype) -> np.ndarray:
        if self.gain and reading.curve:
            return np.array(self.gain.at(state, reading.curve), dtype, order="C")
        return np.empty((0, 0), dtype)

    def _run(self, tables: np.ndarray, state: State, reading: _Reading, out: np.ndarray, transpose: bool) -> None:
        contract(self.work * state.lanes)(
            tables,
            self._shape,
            self.map.used,
            self.scopes,
            self.which,
            reading.place,
            state.codes,
            _soft(state, out.dtype),
            self.layout.offsets,
            self._gains(state, reading, out.dtype),
            reading.rows,
            out,
            transpose,
        )

    def _matrix(self, state: State, readings: list[_Reading], rows: int) -> sparse.csr_array:
        lanes, shape = state.lanes, (rows * state.lanes, prod(self.map.shape))
        parts = [[np.empty(0, int)] * 3]
        for row, cell, gains in (*self._entries(state, reading) for reading in readings):
            parts.append([array.ravel() for array in np.broadcast_arrays(row * lanes + np.arange(lanes), cell, gains)])
        row, cell, gains = map(np.concatenate, zip(*parts, strict=True))
        return sparse.csr_array((gains.astype(float), (row, cell)), shape)

    def _entries(self, state: State, reading: _Reading) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        strides = [prod(self.shape[p + 1 :]) for p in range(len(self.shape))]
        cell = self._cells(state, reading.place)
        gains = self._gains(state, reading, np.dtype(float)) if self.gain else np.ones(1)
        levels, stride = (1, 0) if reading.place == _WHOLE else (self.shape[reading.place], strides[reading.place])
        for level in range(levels):
            yield reading.rows[:, None] + level, cell + level * stride, gains


def _soft(state: State, dtype: np.dtype) -> np.ndarray:
    return np.empty((0, 0), dtype) if state.soft is None else state.soft.astype(dtype, copy=False)
