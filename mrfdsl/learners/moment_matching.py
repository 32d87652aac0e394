"""Maximum likelihood, with both phases from an inference engine."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from hashlib import blake2b
from typing import ClassVar

import numpy as np

from mrfdsl.errors import LimitError
from mrfdsl.family.state import State
from mrfdsl.family.structure import Batch, Potentials
from mrfdsl.inference.engine import Engine, Want
from mrfdsl.inference.exact import QUERY_BUDGET, Exact, exact_engine
from mrfdsl.inference.gaussian import ImproperError
from mrfdsl.inference.keys import Key
from mrfdsl.inference.methods import Method, draw, engine
from mrfdsl.inference.propriety import require_proper
from mrfdsl.inference.summation import Summation
from mrfdsl.learners.centring import centred
from mrfdsl.learners.deterministic import Deterministic
from mrfdsl.learners.problem import Problem, Step, Terms, by_completeness, option
from mrfdsl.learners.sums import Loss, over, over_lanes
from mrfdsl.resources import parallel_map, spread

_EXPLORED, _MOST_EXPLORED = 1e-4, 300  # the tolerance and the iterations of a restart
_WARMING, _STAND_INS = 30, 2000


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
        (complete, incomplete), key = _split(problem), problem.key
        free = over(_freed(problem), partial(_log_z_of, self.engine, key))
        clamped = over(incomplete, partial(_log_z_of, self.positive, key))
        # Of complete examples, log Z(known cells) is the score, which is linear in θ.
        fixed, statistics = over_lanes(complete, _score)(np.zeros(problem.size))
        if problem.statistics is not None:
            statistics = problem.total * problem.statistics

        def loss(theta: np.ndarray) -> tuple[float, np.ndarray]:
            value, gradient = free(theta)
            if incomplete and value < np.inf:
                known, slope = clamped(theta)
                value, gradient = (value - known if known < np.inf else np.inf), gradient - slope
            gradient -= statistics
            return value - fixed - float(statistics @ theta), gradient

        return loss

    def terms(self, problem: Problem) -> Terms:
        def log_z(name: str, batch: Batch) -> Terms:
            solver = _engine(name, problem.key, batch)
            return lambda theta: np.asarray(solver.expect(batch.structure.at(theta), batch, Want.LOG_Z).log_z)

        pairs = [(log_z(self.engine, b.freed()), log_z(self.positive, b)) for b in problem.batches]
        return lambda theta: np.concatenate([(free(theta) - known(theta)).ravel() for free, known in pairs])

    def rival(self, potentials: Potentials, batch: Batch, key: Key) -> State | None:
        free = batch.freed()
        exact = _exact(free, QUERY_BUDGET) if self.engine == "exact" else None
        return exact.sample(potentials, free.state, batch.lanes, key) if exact else None

    @centred
    def steps(self, problem: Problem, start: Step) -> Iterator[Step]:
        if problem.has_hidden and not start.iteration:
            tries = [replace(problem, key=problem.key / attempt) for attempt in range(self.restarts)]
            ends = spread(partial(self._explore, start), tries if not problem.streamed else tries[:1])
            start = min(ends, key=lambda end: end.objective or 0)
        begin = self.begin(problem, start)
        for structure in {batch.structure for batch in problem.batches}:
            require_proper(structure.at(begin.theta))
        if problem.statistics is not None and self.engine == "exact" and self.max_iter > _WARMING:
            return self._from_moments(problem, begin)
        return self.descend(problem, self.loss(problem), begin)

    def _from_moments(self, problem: Problem, start: Step) -> Iterator[Step]:
        """Good steps are scaled by examples, and moments have none. So draws from a rough fit stand in for them."""
        loss, blank = self.loss(problem), problem.batches[0]
        *_, rough = replace(self, max_iter=_WARMING).descend(problem, loss, start)
        potentials = blank.structure.at(rough.theta.astype(float))
        drawn = draw(potentials, blank.state, _STAND_INS, Method("exact", problem.key / "stand-ins")).state
        batch = Batch(blank.structure, drawn, np.full((1, _STAND_INS), problem.total / _STAND_INS))
        return replace(self, max_iter=self.max_iter - _WARMING).descend(replace(problem, batches=(batch,)), loss, rough)

    def _explore(self, start: Step, problem: Problem) -> Step:
        """Far enough from a random start to tell which optimum it leads to."""
        scout = replace(self.roughly(_EXPLORED), max_iter=min(self.max_iter, _MOST_EXPLORED))
        *_, end = scout.descend(problem, self.loss(problem), self.begin(problem, start))
        return Step(end.theta, max(end.iteration, 1), end.objective)


def exact_cost(problem: Problem, budget: float) -> float:
    """The operations in one exact gradient, or infinity if they are past `budget`."""
    batches = [*_freed(problem), *_split(problem)[1]]
    if _exact(batches[0], budget) is None:
        return np.inf
    engines = parallel_map(lambda batch: _exact(batch.loaded(), budget), batches)
    cost = sum(found.cost * batch.lanes if found else np.inf for found, batch in zip(engines, batches, strict=True))
    return cost if cost <= budget else np.inf


def _exact(batch: Batch, budget: float) -> Exact | None:
    """The plan is kept with the structure, since choosing a learner has often made it already."""
    key = exact_engine, blake2b(batch.state.known.data).digest(), batch.lanes
    return batch.structure.derived(key, lambda: exact_engine(batch, budget)) or (
        exact_engine(batch, budget) if budget >= QUERY_BUDGET else None
    )


def _freed(problem: Problem) -> list[Batch]:
    if problem.conditional:
        return [batch.freed() for batch in reversed(problem.batches)]
    return [replace(problem.batches[0].freed(), weight=np.full((1, 1), problem.total))]


def _split(problem: Problem) -> tuple[list[Batch], list[Batch]]:
    return by_completeness(problem.batches if problem.statistics is None else ())


def _engine(name: str, key: Key, batch: Batch) -> Engine:
    if name != "exact":
        return engine(batch, Method(name, key / "engine"))
    if found := _exact(batch, QUERY_BUDGET):
        return found
    raise LimitError(
        "This model is too densely connected for exact moment matching. Use --learner pseudolikelihood or pcd, "
        "or an approximate engine such as --opt engine=bp."
    )


def _log_z_of(name: str, key: Key, batch: Batch) -> Loss:
    return partial(_log_z, _engine(name, key, batch), batch)


def _score(batch: Batch, theta: np.ndarray) -> tuple[float, np.ndarray]:
    return _log_z(Summation.plan(batch), batch, theta)


def _log_z(solver: Engine, batch: Batch, theta: np.ndarray) -> tuple[float, np.ndarray]:
    try:
        found = solver.expect(batch.structure.at(theta), batch, Want.LOG_Z | Want.STATISTICS)
    except ImproperError:
        return np.inf, np.zeros_like(theta)
    assert found.log_z is not None and found.statistics is not None
    return batch.summed(found.log_z), found.statistics
