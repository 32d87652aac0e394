"""Likelihood gradients whose negative phase comes from Markov chains: one learner, three ways to start them."""

from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar, Literal

import numpy as np

from mrfdsl.family.state import State
from mrfdsl.family.structure import Potentials
from mrfdsl.inference.keys import Key
from mrfdsl.learners.ascent import Gradient, Memory
from mrfdsl.learners.chains import dispersed, require_mobility
from mrfdsl.learners.minibatches import minibatches
from mrfdsl.learners.phases import Phases
from mrfdsl.learners.problem import Problem, option
from mrfdsl.learners.stochastic import Stochastic
from mrfdsl.learners.sums import over_lanes

_CHAINS_OF_A_PART = 4  # where every example has chains of its own
_CHAIN_CELLS, _LEAST_CHAINS = 1 << 20, 32  # one huge example says enough with few chains


@dataclass(frozen=True)
class Contrastive(Stochastic):
    """Steps along E[f | known cells] over a minibatch, less the mean of f over chains after `k` Gibbs sweeps."""

    name: ClassVar[str]
    k: int = option(3, "Gibbs sweeps for each update")
    chains: int | None = option(None, "Markov chains (as many as batch_size; fewer in a huge model)")
    positive: Literal["auto", "exact", "mean-field", "gibbs", "importance"] = option(
        "auto", "how hidden variables and missing cells are summed out"
    )

    @abstractmethod
    def origin(self, phases: Phases, potentials: Potentials, data: State, last: State | None, key: Key) -> State:
        """Where the chains start. `last` is where they stood after the previous update."""

    def _moments(self, problem: Problem) -> np.ndarray | None:
        """Minibatches would see little of a huge table, so complete data in chunks is read once for its statistics."""
        if not problem.streamed or not problem.complete or problem.conditional or isinstance(self, CD):
            return problem.statistics
        counts = over_lanes(problem.batches, lambda part, _: (0.0, part.structure.statistics(part.state, part.weight)))
        return counts(np.zeros(problem.size))[1] / problem.total

    def gradients(self, problem: Problem, theta: np.ndarray, memory: Memory, start: int) -> Iterator[Gradient]:
        require_mobility(problem, self.name)
        affordable = max(_CHAIN_CELLS // problem.batches[0].structure.layout.variables, _LEAST_CHAINS)
        chains = self.chains or (_CHAINS_OF_A_PART if problem.conditional else min(self.batch_size, affordable))
        moments, plans = self._moments(problem), dict[int, Phases]()
        for update, (number, source, batch) in enumerate(minibatches(problem, self.batch_size, start), start):
            if number not in plans or plans[number].source is not source:
                plans[number] = Phases(problem, source, self.positive, chains, moments)
            potentials, key, phases = batch.structure.at(theta), problem.key / update, plans[number]
            codes, reals = f"codes {number}", f"reals {number}"
            last = State(memory[codes], memory[reals]) if codes in memory else None
            origin = self.origin(phases, potentials, batch.state, last, key)
            gradient, last = phases.contrast(potentials, batch, origin, self.k, key)
            memory[codes], memory[reals] = last.codes, last.reals
            yield gradient


@dataclass(frozen=True)
class MCMC(Contrastive):
    """Stochastic maximum likelihood, with chains that start afresh from random states at every update."""

    name: ClassVar[str] = "mcmc"
    k: int = option(50, "Gibbs sweeps for each update")

    def origin(self, phases: Phases, potentials: Potentials, data: State, last: State | None, key: Key) -> State:
        return dispersed(potentials, potentials.layout.blank(phases.chains), key / "origin")


@dataclass(frozen=True)
class CD(Contrastive):
    """Contrastive divergence, with chains that start from the minibatch. It is biased where they mix slowly."""

    name: ClassVar[str] = "cd"

    def origin(self, phases: Phases, potentials: Potentials, data: State, last: State | None, key: Key) -> State:
        return phases.from_data(potentials, data, key, each_once=not (self.chains or phases.problem.conditional))


@dataclass(frozen=True)
class PCD(Contrastive):
    """Persistent contrastive divergence, with chains that go on from where they last stood."""

    name: ClassVar[str] = "pcd"

    def origin(self, phases: Phases, potentials: Potentials, data: State, last: State | None, key: Key) -> State:
        return last or phases.from_data(potentials, data, key)
