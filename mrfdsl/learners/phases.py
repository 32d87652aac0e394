"""The cheapest right way to the positive and the negative phase of the likelihood's gradient."""

import dataclasses
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mrfdsl.family.cache import Cache
from mrfdsl.family.state import FREE, State
from mrfdsl.family.structure import Batch, Potentials
from mrfdsl.inference.engine import Engine, Want
from mrfdsl.inference.exact import exact_engine
from mrfdsl.inference.keys import Key
from mrfdsl.inference.mean_field import MeanField
from mrfdsl.inference.methods import Method, engine
from mrfdsl.inference.summation import Summation
from mrfdsl.inference.sweeps import Sweeper
from mrfdsl.learners.ascent import Gradient
from mrfdsl.learners.chains import dispersed
from mrfdsl.learners.problem import Problem

_EXACT_WORK = 30  # how many fields' worth of work an exact positive phase may cost in a lane
_MEAN_FIELD = MeanField(max_iter=6, tol=1e-2)
_COMPLETING_SWEEPS = 5


@dataclass(frozen=True, eq=False)
class Phases:
    """For the minibatches that are drawn from `source`."""

    problem: Problem
    source: Batch
    positive: str
    chains: int
    moments: np.ndarray | None  # the mean of f(x) over all the data, to stand for every minibatch's
    _kept: Cache = dataclasses.field(default_factory=Cache, init=False, repr=False)

    @cached_property
    def _sweeper(self) -> Sweeper:
        return Sweeper.of(self.source.structure)

    @cached_property
    def _exact(self) -> Engine | None:
        batch = self.source.loaded()
        if self.positive == "exact":
            return engine(batch, Method("exact"))
        cheap = _EXACT_WORK * batch.structure.work * batch.state.lanes
        return exact_engine(batch, cheap) if self.positive == "auto" or batch.complete else None

    @cached_property
    def _inexact(self) -> str:
        """Mean field is biased, which a fit can absorb in hidden variables but not in missing cells."""
        if self.positive != "auto":
            return self.positive
        return "mean-field" if self.problem.has_hidden and not self.problem.has_reals else "gibbs"

    @cached_property
    def _closed_stage(self) -> int | None:
        """The stage of a sweep that is just what the positive phase sums out in closed form, if there is one."""
        if not isinstance(self._exact, Summation) or self._exact.lists:
            return None
        return next((k for k, stage in enumerate(self._sweeper.stages) if (stage == self._exact.summed).all()), None)

    def from_data(self, potentials: Potentials, data: State, key: Key, each_once: bool = False) -> State:
        """Chains at the examples, with their unknown cells drawn from the model."""
        data = data if each_once else data.take(np.arange(self.chains) % data.lanes)
        if data.complete:
            return data
        sweeps = _COMPLETING_SWEEPS if self._closed_stage is None else 1
        return self._sweeper.run(
            potentials, dispersed(potentials, data, key / "origin"), sweeps, key / "complete", data
        )

    def contrast(
        self, potentials: Potentials, batch: Batch, chains: State, sweeps: int, key: Key
    ) -> tuple[Gradient, State]:
        """The positive phase less the negative one, and where the chains end."""
        structure, data = batch.structure, batch.state
        weight = self._kept((batch.weight.tobytes(), chains.lanes), lambda: _signed(batch, chains, potentials))
        if self._closed_stage is not None:
            both, chains = self._together(potentials, data, chains, sweeps, key)
            return Gradient(Batch(structure, both, weight), examples=data.lanes), chains
        chains, given = self._sweeper.run(potentials, chains, sweeps, key), self.moments
        if given is None and isinstance(self._exact, Summation) and not self._exact.lists:
            data = self._exact.soften(potentials, data)
        elif given is None and self._exact is None and self._inexact == "mean-field":
            data = _MEAN_FIELD.soften(potentials, data)
        else:
            if given is None:
                positive = self._exact or engine(batch, Method(self._inexact, key / "positive"))
                given = positive.expect(potentials, batch, Want.STATISTICS).statistics
            return Gradient(Batch(structure, chains, weight[:, data.lanes :].copy()), given), chains
        return Gradient(Batch(structure, State.join([data, chains]), weight), examples=data.lanes), chains

    def _together(
        self, potentials: Potentials, data: State, chains: State, sweeps: int, key: Key
    ) -> tuple[State, State]:
        """The chains' last stage is summed out too, in one product with the data's, and then drawn from that."""
        last, exact = self._closed_stage, self._exact
        assert last is not None and isinstance(exact, Summation)
        others = [k for k in range(len(self._sweeper.stages)) if k != last]
        if sweeps > 1:
            chains = self._sweeper.run(potentials, chains, sweeps - 1, key, stages=[*others, last])
        chains = self._sweeper.run(potentials, chains, 1, key / "last", stages=others)
        freeing, field = self._kept((data.lanes, chains.lanes), lambda: _scratch(potentials, exact, data, chains))
        np.bitwise_or(chains.codes, freeing, out=chains.codes)
        both = State.join([data, chains])
        exact.field(potentials, both, field)
        self._sweeper.draw(chains, field, last, key)
        return exact.normalised(both, field), chains


def _signed(batch: Batch, chains: State, potentials: Potentials) -> np.ndarray:
    """The weights of the examples, and then those of the chains, which cancel them."""
    against = batch.weight.sum(1, keepdims=True) / -chains.lanes
    return np.hstack([batch.weight, against.repeat(chains.lanes, 1)], dtype=potentials.theta.dtype)


def _scratch(potentials: Potentials, exact: Summation, data: State, chains: State) -> tuple[np.ndarray, np.ndarray]:
    """FREE in the chains' summed cells and 0 in the others; and a field for all the lanes, which each update reuses."""
    freeing = exact.summed[: len(chains.codes), None] * np.full_like(chains.codes, FREE)
    return freeing, np.zeros((potentials.layout.rows, data.lanes + chains.lanes), potentials.theta.dtype)
