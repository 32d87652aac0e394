"""Weighted states, which every sampler yields, and the answers that they give."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from mrfdsl.family.state import State
from mrfdsl.family.structure import Batch, Potentials
from mrfdsl.inference.conditionals import probabilities
from mrfdsl.inference.diagnostics import Mixing
from mrfdsl.inference.engine import Expectation, Want
from mrfdsl.inference.keys import Key
from mrfdsl.inference.paths import possible
from mrfdsl.resources import spans

_CELLS = 1 << 20  # of a field: what is worked on at once


@dataclass(frozen=True, eq=False)
class Sample:
    """Successive states, or *frames*, of some chains for each example of `given`."""

    potentials: Potentials
    given: State
    state: State  # with the lanes [frame, example, chain]
    weights: np.ndarray  # [part, frame, example, chain], in any scale, and 0 for a forbidden state

    @staticmethod
    def of(potentials: Potentials, given: State, frames: Sequence[State]) -> Sample:
        """With equal weights on the possible states."""
        state = State.join(frames)
        weights = possible(potentials, state).reshape(potentials.layout.parts, len(frames), given.lanes, -1)
        return Sample(potentials, given, state, weights.astype(float))

    @property
    def chains(self) -> int:
        return self.weights.shape[3]

    @property
    def complete(self) -> bool:
        """Whether every example has a possible state."""
        return bool(self.weights.any((1, 3)).all())

    @cached_property
    def shares(self) -> np.ndarray:
        """The weights, scaled to sum to 1 in each example that has a possible state."""
        return _ratio(self.weights, self.weights.sum((1, 3), keepdims=True))

    @cached_property
    def _halves(self) -> list[slice]:
        frames = self.weights.shape[1]
        return spans(frames, -(-frames // 2))

    def _pieces(self, frames: slice) -> Iterator[tuple[State, np.ndarray]]:
        """Some frames and their shares, a few at a time."""
        width = self.given.lanes * self.chains
        most = 1 + _CELLS // (1 + width * self.potentials.layout.rows)
        for begin in range(frames.start, frames.stop, most):
            end = min(begin + most, frames.stop)
            yield self.state.take(slice(begin * width, end * width)), self.shares[:, begin:end]

    @property
    def _all(self) -> Iterator[tuple[State, np.ndarray]]:
        return self._pieces(slice(0, self.weights.shape[1]))

    def _by_column(self, by_part: np.ndarray) -> np.ndarray:
        layout = self.potentials.layout
        return by_part if layout.parts == 1 else by_part[layout.part[: layout.discrete].repeat(layout.levels)]

    @cached_property
    def _sums(self) -> np.ndarray:
        """Σ share × p(level | all the other cells), as `[column, example, half-chain]`.

        Averaging these conditionals in place of the levels that were drawn removes some of the noise.
        """
        layout = self.potentials.layout
        sums = np.zeros((len(self._halves), layout.columns, self.given.lanes, self.chains))
        unknown = np.append((self.given.codes < 0).any(1), np.zeros(layout.reals, bool))
        for total, half in zip(sums, self._halves, strict=True):
            for state, shares in self._pieces(half):
                chances = probabilities(layout, self.potentials.field(state, unknown))
                total += (chances.reshape(layout.columns, *shares.shape[1:]) * self._by_column(shares)).sum(1)
        return np.concatenate(sums, 2)

    @cached_property
    def marginals(self) -> np.ndarray:
        return State(self.given.codes, self.given.reals, self._sums.sum(2)).indicators(self.potentials.layout)

    @cached_property
    def _reals(self) -> tuple[np.ndarray, np.ndarray]:
        """The values and their shares, both `[real variable, frame, example, chain]`."""
        layout = self.potentials.layout
        shares = self.shares[layout.part[layout.discrete :]]
        return self.state.reals.reshape(shares.shape), shares

    @cached_property
    def moments(self) -> np.ndarray:
        """`[mean or variance, real variable, example]`."""
        (values, shares), given = self._reals, self.given.reals
        means = np.where(np.isnan(given), (shares * values).sum((1, 3)), given)
        return np.array([means, (shares * np.square(values - means[:, None, :, None])).sum((1, 3))])

    def statistics(self, weight: np.ndarray) -> np.ndarray:
        """Σ `weight[part, example]` × E[f]."""
        structure, dtype = self.potentials.structure, self.potentials.theta.dtype
        total = np.zeros(structure.size, dtype)
        for state, shares in self._all:
            weights = shares * weight[:, None, :, None]
            total += structure.statistics(state, weights.reshape(len(weight), -1).astype(dtype))
        return total

    def joint(self, variables: Sequence[int]) -> np.ndarray:
        """The probabilities of some variables, in a sample of one example."""
        layout, chosen = self.potentials.layout, list(variables)
        table, weights = np.zeros(layout.levels[chosen]), self.shares[np.unique(layout.part[chosen])].prod(0)
        np.add.at(table, tuple(self.state.codes[chosen]), weights.ravel())
        return _ratio(table, table.sum())

    @cached_property
    def mixing(self) -> Mixing:
        """Over each unknown cell, whose levels are pooled, and the score."""
        shares, first = self.shares, self.potentials.layout.offsets[:-1]
        scores = np.hstack([self.potentials.score(state) for state, _ in self._all])
        scores = np.where(shares > 0, scores.reshape(shares.shape), 0)
        scores -= (shares * scores).sum((1, 3), keepdims=True)
        mass, drift = (
            np.concatenate([values[:, half].sum(1) for half in self._halves], 2) for values in (shares, shares * scores)
        )
        mean, count = self._sums.sum(2), mass.shape[2]
        spread = _ratio(np.square(self._sums), self._by_column(mass)).sum(2) - np.square(mean)
        between = [np.add.reduceat(spread, first) * (self.given.codes < 0), _ratio(drift**2, mass).sum(2)]
        total = [np.add.reduceat(mean * (1 - mean), first), (shares * scores**2).sum((1, 3))]
        (values, own), (means, variances) = self._reals, self.moments[:, :, None, :, None]
        heft, lean = (
            np.concatenate([terms[:, half].sum(1) for half in self._halves], 2)
            for terms in (own, own * _ratio(values - means, np.sqrt(variances)))
        )
        between, total = [*between, _ratio(lean**2, heft).sum(2)], [*total, np.ones(lean.shape[:2])]
        draws = int(np.count_nonzero(shares, (1, 3)).min())
        return Mixing.of(np.vstack(between) * count / max(count - 1, 1), np.vstack(total), count, draws)

    def resample(self, each: int, key: Key) -> State:
        """`each` states of every example, picked in proportion to their weights and as evenly as can be."""
        parts, _, examples, chains = self.shares.shape
        rng, ends = key.generator(), self.shares.swapaxes(1, 2).reshape(parts * examples, -1).cumsum(1)
        marks = rng.permuted((np.arange(each) + rng.random((len(ends), 1))) / each, axis=1) * ends[:, -1:]
        picks = np.array([np.searchsorted(*pair) for pair in zip(ends, marks, strict=True)])
        frame, chain = np.divmod(picks.reshape(parts, examples, each), chains)
        lanes = (frame * examples + np.arange(examples)[:, None]) * chains + chain
        return by_part(self.potentials, self.state, lanes.reshape(parts, -1))


@dataclass(frozen=True, eq=False)
class Estimate:
    """A sample, and what the method that drew it knows besides."""

    method: str
    sample: Sample
    reliable: bool = False
    diagnostics: Mapping[str, Any] = field(default_factory=dict)
    log_z: np.ndarray | None = None
    std_error: np.ndarray | None = None

    @property
    def worst_error(self) -> float:
        return 0.0 if self.std_error is None else float(self.std_error.max())

    def answer(self, batch: Batch, want: Want) -> Expectation:
        return Expectation(
            self.method,
            self.log_z,
            self.sample.marginals if Want.MARGINALS in want else None,
            self.sample.statistics(batch.weight) if Want.STATISTICS in want else None,
            self.sample.moments if Want.MARGINALS in want else None,
            exact=False,
            reliable=self.reliable,
            std_error=self.std_error,
            diagnostics=self.diagnostics,
        )


def by_part(potentials: Potentials, state: State, lanes: np.ndarray) -> State:
    """The state that takes each part of its lane l from the lane `lanes[part, l]` of `state`."""
    layout = potentials.layout
    if layout.parts == 1:
        return state.take(lanes[0])
    codes, reals = np.split(lanes[layout.part], [layout.discrete])
    return State(np.take_along_axis(state.codes, codes, 1), np.take_along_axis(state.reals, reals, 1))


def _ratio(top: np.ndarray, bottom: np.ndarray) -> np.ndarray:
    return top / np.where(bottom > 0, bottom, 1)
