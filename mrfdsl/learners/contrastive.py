"""Likelihood gradients whose negative phase comes from Markov chains: one learner, three ways to start them."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from typing import ClassVar, Literal

import numpy as np

from mrfdsl.errors import FitError
from mrfdsl.family.state import FREE, State
from mrfdsl.family.structure import Batch, Potentials
from mrfdsl.inference.engine import Engine, Factorising, Want
from mrfdsl.inference.exact import exact_engine
from mrfdsl.inference.keys import Key
from mrfdsl.inference.mean_field import MeanField
from mrfdsl.inference.methods import Method, engine
from mrfdsl.inference.summation import Summation
from mrfdsl.inference.sweeps import Sweeper
from mrfdsl.learners.ascent import Adam, Memory, Plain
from mrfdsl.learners.chains import dispersed, require_mobility
from mrfdsl.learners.minibatches import minibatches, updates_per_epoch
from mrfdsl.learners.problem import Problem, Step, option
from mrfdsl.learners.starts import independent, shaken

_EXACT_POSITIVE = 30  # how many fields' worth of work an exact positive phase may cost in a lane
_CHAINS_OF_A_PART = 4
_DIVERGED = 1e6


@dataclass(frozen=True)
class Contrastive(ABC):
    """Steps along E[f | known cells] over a minibatch, less the mean of f over chains after `k` Gibbs sweeps."""

    name: ClassVar[str]
    k: int = option(3, "Gibbs sweeps for each update")
    batch_size: int = option(100, "examples in a minibatch")
    chains: int | None = option(None, "Markov chains (as many as batch_size)")
    epochs: float | None = option(None, "passes over the data (by its size and the model's)")
    max_iter: int | None = option(None, "the most updates; alone, exactly so many")
    learning_rate: float | None = option(None, "the first step size (by the model's size)")
    optimizer: Literal["adam", "sgd"] = option(
        "adam", "adam, with centring and a falling rate, or sgd, the textbook's fixed step"
    )
    positive: Literal["auto", "exact", "mean-field", "gibbs", "importance"] = option(
        "auto", "how hidden variables and missing cells are summed out"
    )

    @abstractmethod
    def origin(
        self, phases: Phases, potentials: Potentials, data: State, last: State | None, key: Key
    ) -> State:
        """Where the chains start. `last` is where they stood after the previous update."""

    def updates(self, problem: Problem) -> int:
        per_epoch = updates_per_epoch(problem, self.batch_size)
        if self.epochs:
            return min(int(np.ceil(self.epochs * per_epoch)), self.max_iter or 2**62)
        if problem.has_hidden:
            return self.max_iter or int(
                np.clip(100 * per_epoch, 1000 if problem.conditional else 12_000, 60_000)
            )
        tied = problem.size * problem.total < problem.cells / 10 or problem.conditional
        return self.max_iter or (1000 if tied else int(np.clip(20 * per_epoch, 4000, 20_000)))

    def steps(self, problem: Problem, start: Step) -> Iterator[Step]:
        require_mobility(problem, self.name)
        updates, theta = self.updates(problem), start.theta
        optimiser = (
            Plain(self.learning_rate or 0.05)
            if self.optimizer == "sgd"
            else Adam.of(problem, self.learning_rate, updates)
        )
        if not start.iteration:
            theta = shaken(problem, theta, problem.key / "start", 0.3)
            theta = theta if self.optimizer == "sgd" else independent(problem, theta)
        theta, memory = (
            theta.astype(problem.precision),
            {name: array.copy() for name, array in start.memory.items()},
        )
        gradients = self.gradients(problem, theta, memory, start.iteration)
        for update, (gradient, seen) in zip(range(start.iteration, updates), gradients, strict=False):
            norm = _size(gradient, update) if update % 16 == 0 else None
            optimiser.move(theta, gradient, memory, update, seen)
            yield Step(theta, update + 1, gradient_norm=norm, planned=updates, memory=memory)
        _size(theta, updates)
        further = 1 + min(updates // 50, 100)
        gap = sum(gradient for gradient, _ in islice(gradients, further)) / further
        details = {"moment_gap": float(np.sqrt(np.mean(np.square(gap)))) if len(theta) else 0.0}
        yield Step(
            theta,
            updates,
            reason=f"it made the {updates:,} planned updates",
            planned=updates,
            memory=memory,
            details=details,
        )

    def gradients(
        self, problem: Problem, theta: np.ndarray, memory: Memory, start: int
    ) -> Iterator[tuple[np.ndarray, State | None]]:
        """For each update, at θ as it then stands: the gradient of the penalised mean log-likelihood, and the inferred data."""
        phases = [
            Phases(self, problem, batch, hidden)
            for batch, hidden in zip(problem.batches, problem.hidden, strict=True)
        ]
        for update, (number, batch) in enumerate(minibatches(problem, self.batch_size, start), start):
            potentials, key = batch.structure.at(theta), problem.key / f"update {update}"
            codes, reals = (f"{kind} {number if problem.conditional else 0}" for kind in ("codes", "reals"))
            last = State(memory[codes], memory[reals]) if codes in memory else None
            chains = self.origin(phases[number], potentials, batch.state, last, key)
            gradient, chains, seen = phases[number].contrast(potentials, batch, chains, key)
            memory[codes], memory[reals] = chains.codes, chains.reals
            problem.penalty.add_ridge_gradient(theta, gradient, -1 / problem.total)
            yield gradient, seen


def _size(values: np.ndarray, update: int) -> float:
    with np.errstate(all="ignore"):
        size = float(np.sqrt(values @ values / max(len(values), 1)))
    if not size < _DIVERGED**2:
        raise FitError(
            f"The fit diverged by update {update:,}. Lower --opt learning_rate, or add an l2 penalty."
        )
    return size


@dataclass(frozen=True)
class MCMC(Contrastive):
    """Stochastic maximum likelihood, with chains that start afresh from random states at every update."""

    name: ClassVar[str] = "mcmc"
    k: int = option(50, "Gibbs sweeps for each update")

    def origin(
        self, phases: Phases, potentials: Potentials, data: State, last: State | None, key: Key
    ) -> State:
        return dispersed(potentials, potentials.layout.blank(phases.chains), key / "origin")


@dataclass(frozen=True)
class CD(Contrastive):
    """Contrastive divergence, with chains that start from the minibatch. It is biased where they mix slowly."""

    name: ClassVar[str] = "cd"

    def origin(
        self, phases: Phases, potentials: Potentials, data: State, last: State | None, key: Key
    ) -> State:
        data = data.repeat(phases.chains) if phases.problem.conditional else data
        return phases.complete(
            potentials, data.take(np.arange(self.chains) % data.lanes) if self.chains else data, key
        )


@dataclass(frozen=True)
class PCD(Contrastive):
    """Persistent contrastive divergence, with chains that go on from where they last stood."""

    name: ClassVar[str] = "pcd"

    def origin(
        self, phases: Phases, potentials: Potentials, data: State, last: State | None, key: Key
    ) -> State:
        return last or phases.complete(potentials, data.take(np.arange(phases.chains) % data.lanes), key)


@dataclass(frozen=True, eq=False)
class Phases:
    """The cheapest right way to the positive and the negative phase, for minibatches of one batch."""

    learner: Contrastive
    problem: Problem
    batch: Batch
    hidden: np.ndarray

    @property
    def chains(self) -> int:
        return self.learner.chains or (
            _CHAINS_OF_A_PART if self.problem.conditional else self.learner.batch_size
        )

    @cached_property
    def sweeper(self) -> Sweeper:
        return Sweeper.of(self.batch.structure)

    @cached_property
    def exact(self) -> Engine | None:
        batch, positive = self.batch, self.learner.positive
        if positive == "exact":
            return engine(batch, Method(positive))
        cheap = _EXACT_POSITIVE * batch.structure.work * batch.state.lanes
        return exact_engine(batch, cheap) if positive == "auto" or batch.state.complete else None

    def positive(self, batch: Batch, key: Key) -> Engine:
        """Mean field is biased, which a fit can absorb in hidden variables but not in missing cells."""
        name = self.learner.positive
        if name == "auto":
            name = "mean-field" if self.hidden.any() and not self.problem.has_reals else "gibbs"
        return self.exact or (
            MeanField(max_iter=8, tol=1e-2) if name == "mean-field" else engine(batch, Method(name, key))
        )

    @cached_property
    def closed_stage(self) -> int | None:
        """The stage of a sweep that is just what the positive phase sums out in closed form, if there is one."""
        if not isinstance(self.exact, Summation) or self.exact.lists:
            return None
        return next(
            (k for k, stage in enumerate(self.sweeper.stages) if (stage == self.exact.summed).all()), None
        )

    def complete(self, potentials: Potentials, data: State, key: Key) -> State:
        """`data` with its unknown cells drawn from the model."""
        if data.complete:
            return data
        sweeps = 1 if self.closed_stage is not None else 5
        return self.sweeper.run(
            potentials, dispersed(potentials, data, key / "origin"), sweeps, key / "complete", data
        )

    def contrast(
        self, potentials: Potentials, batch: Batch, chains: State, key: Key
    ) -> tuple[np.ndarray, State, State | None]:
        """The positive phase less the negative one, where the chains end, and the inferred data if it has one form."""
        structure, sweeps, data = batch.structure, self.learner.k, batch.state
        negative = np.repeat(batch.weight.sum(1, keepdims=True) / -chains.lanes, chains.lanes, 1)
        weight, positive = (
            np.hstack([batch.weight, negative], dtype=potentials.theta.dtype),
            self.positive(batch, key / "positive"),
        )
        if self.closed_stage is not None and isinstance(positive, Summation):
            # The chains' last stage is summed out too, in the same product, and then drawn from what that gives.
            others = [k for k in range(len(self.sweeper.stages)) if k != self.closed_stage]
            chains = (
                self.sweeper.run(potentials, chains, sweeps - 1, key, stages=[*others, self.closed_stage])
                if sweeps > 1
                else chains
            )
            chains = self.sweeper.run(potentials, chains, 1, key / "last", stages=others)
            chains.codes[positive.summed[: len(chains.codes)]] = FREE
            both = positive.soften(potentials, State.join([data, chains]))
            chains = positive.drawn(replace(chains, soft=both.soft[:, data.lanes :]), key.generator())  # type: ignore[index]
            return structure.statistics(both, weight), chains, replace(data, soft=both.soft[:, : data.lanes])  # type: ignore[index]
        chains = self.sweeper.run(potentials, chains, sweeps, key)
        if self.problem.statistics is not None:
            return (
                self.problem.statistics + structure.statistics(chains, weight[:, data.lanes :].copy()),
                chains,
                None,
            )
        if isinstance(positive, Factorising) and not getattr(positive, "lists", False):
            data = positive.soften(potentials, data)
            return structure.statistics(State.join([data, chains]), weight), chains, data
        found = positive.expect(potentials, batch, Want.STATISTICS).statistics
        return found + structure.statistics(chains, weight[:, data.lanes :].copy()), chains, None
