"""Maximum likelihood, with both phases from an inference engine."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import ClassVar

import numpy as np

from mrfdsl.errors import LimitError
from mrfdsl.family.structure import Batch
from mrfdsl.inference.engine import Engine, Want
from mrfdsl.inference.exact import QUERY_BUDGET, Exact, exact_engine
from mrfdsl.inference.gaussian import ImproperError
from mrfdsl.inference.methods import Method, engine
from mrfdsl.inference.propriety import require_proper
from mrfdsl.learners.centring import centred
from mrfdsl.learners.deterministic import Deterministic
from mrfdsl.learners.problem import Loss, Problem, Step, Terms, by_completeness, cut, option, summed
from mrfdsl.resources import parallel_map


@dataclass(frozen=True)
class MomentMatching(Deterministic):
    """Maximum likelihood: at the optimum, the model's moments equal the data's.

    The loss is Σ log Z − log Z(known cells), and its gradient is E[f] − E[f | known cells].
    """

    name: ClassVar[str] = "moment-matching"
    engine: str = option("exact", "the engine of the negative phase: any --method")
    positive: str = option("exact", "the engine that sums out hidden variables and missing cells")
    restarts: int = option(8, "random starts, for a model with hidden variables")

    def loss(self, problem: Problem) -> Loss:
        complete, incomplete = _split(problem)
        terms = [
            partial(_log_z, self._engine(problem, self.engine, batch), batch, 1) for batch in _freed(problem)
        ]
        terms += [
            partial(_log_z, self._engine(problem, self.positive, batch), batch, -1) for batch in incomplete
        ]
        counted = [
            partial(_log_z, self._engine(problem, "exact", part), part, -1)
            for batch in complete
            for part in cut(batch)
        ]
        fixed, statistics = summed(counted)(np.zeros(problem.size))
        if problem.statistics is not None:
            statistics = -problem.total * problem.statistics
        rest = summed(terms)

        def loss(theta: np.ndarray) -> tuple[float, np.ndarray]:
            value, gradient = rest(theta)
            gradient += statistics
            return value + fixed + float(statistics @ theta), gradient

        return loss

    def _engine(self, problem: Problem, name: str, batch: Batch) -> Engine:
        if name != "exact":
            return engine(batch, Method(name, problem.key / "engine"))
        if found := _exact(batch, QUERY_BUDGET):
            return found
        raise LimitError(
            "This model is too densely connected for exact moment matching. "
            "Use --learner pseudolikelihood or pcd, "
            "or an approximate engine such as --opt engine=bp."
        )

    def terms(self, problem: Problem) -> Terms:
        def log_z(name: str, batch: Batch) -> Terms:
            solver = self._engine(problem, name, batch)
            return lambda theta: np.asarray(solver.expect(batch.structure.at(theta), batch, Want.LOG_Z).log_z)

        pairs = [(log_z(self.engine, b.freed()), log_z(self.positive, b)) for b in problem.batches]
        return lambda theta: np.concatenate([(free(theta) - known(theta)).ravel() for free, known in pairs])

    @centred
    def steps(self, problem: Problem, start: Step) -> Iterator[Step]:
        loss, best, least, done = self.loss(problem), start, np.inf, start.iteration
        for attempt in range(self.restarts if problem.has_hidden and not done else 1):
            begin = self.begin(replace(problem, key=problem.key / attempt), start)
            for batch in problem.batches:
                require_proper(batch.structure.at(begin.theta))
            for step in self.descend(problem, loss, replace(begin, iteration=done)):
                assert step.objective is not None
                if step.objective <= least + 1e-9 * abs(least):
                    best, least = step, step.objective
                done = step.iteration
                yield replace(best, iteration=done)


def exact_cost(problem: Problem, budget: float) -> float:
    """The operations in one exact gradient, or infinity if they are past `budget`."""
    batches = [*_freed(problem), *_split(problem)[1]]
    if _exact(batches[0], budget) is None:
        return np.inf
    engines = parallel_map(lambda batch: _exact(batch, budget), batches)
    cost = sum(
        found.cost * batch.state.lanes if found else np.inf
        for found, batch in zip(engines, batches, strict=True)
    )
    return cost if cost <= budget else np.inf


def _exact(batch: Batch, budget: float) -> Exact | None:
    """The plan is kept with the structure, since choosing a learner has often made it already."""
    key = exact_engine, batch.state.known.tobytes(), batch.state.lanes
    return batch.structure.derived(key, lambda: exact_engine(batch, budget)) or (
        exact_engine(batch, budget) if budget >= QUERY_BUDGET else None
    )


def _freed(problem: Problem) -> list[Batch]:
    if problem.conditional:
        return [batch.freed() for batch in reversed(problem.batches)]
    return [replace(problem.batches[0].freed(), weight=np.full((1, 1), problem.total))]


def _split(problem: Problem) -> tuple[list[Batch], list[Batch]]:
    halves = [by_completeness(batch) for batch in problem.batches if problem.statistics is None]
    return [whole for whole, _ in halves if whole], [rest for _, rest in halves if rest]


def _log_z(solver: Engine, batch: Batch, sign: int, theta: np.ndarray) -> tuple[float, np.ndarray]:
    try:
        found = solver.expect(batch.structure.at(theta), batch, Want.LOG_Z | Want.STATISTICS)
    except ImproperError:
        return np.inf, np.zeros_like(theta)
    assert found.log_z is not None and found.statistics is not None
    value = float((found.log_z * batch.weight).sum(where=batch.weight > 0))
    return sign * value, found.statistics if sign > 0 else -found.statistics
