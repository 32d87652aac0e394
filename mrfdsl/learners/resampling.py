"""Folds and bootstrap resamples, as independent tasks. They reweight a problem, so its levels stay fixed."""

from collections import deque
from dataclasses import dataclass, replace

import numpy as np

from mrfdsl.errors import FitError, OptionError
from mrfdsl.family.state import FREE, State
from mrfdsl.family.structure import Batch
from mrfdsl.inference.keys import Key
from mrfdsl.inference.methods import Method, draw
from mrfdsl.learners.deterministic import Deterministic
from mrfdsl.learners.problem import Learner, Problem, Step
from mrfdsl.resources import require_memory

FOLDS = 10
_MOST_CASES = 10**9 - 1  # that NumPy can deal out without replacement


@dataclass(frozen=True, eq=False)
class Refit:
    """A picklable task: fit `problem`, starting from a θ that is near."""

    learner: Learner
    problem: Problem
    theta: np.ndarray
    floors: np.ndarray | None = None  # entries that end below these are pruned, and the rest fitted again

    def run(self) -> Step | None:
        """The last step, or None if the fit fails."""
        # To a deterministic learner any iteration but 0 is a warm start, which keeps hidden levels in order.
        start = Step(self.theta, int(isinstance(self.learner, Deterministic)))
        try:
            step = deque(self.learner.steps(self.problem.pruned(), start), maxlen=1)[0]
        except FitError:
            return None
        if self.floors is not None:
            penalty = self.problem.penalty.pinning(step.theta, self.floors)
            return Refit(self.learner, replace(self.problem, penalty=penalty), step.theta * (penalty.pinned == 0)).run()
        return replace(step, memory={}, warm=None) if np.isfinite(step.theta).all() else None


def folds(problem: Problem, key: Key) -> list[tuple[Problem, Problem]]:
    """Pairs of training and held-out examples. The former are scaled up to n, so that λ keeps its meaning."""
    rows, cases = problem.units()
    left = np.ceil(cases * min(1, _MOST_CASES / (cases.sum() + len(cases)) / 2)).astype(np.int64)
    count, rng, weights = min(FOLDS, int(left.sum())), key.generator(), rows.weights
    if count < 2:
        raise OptionError(
            "Cross-validation needs at least two examples. "
            "Use --validate or --select ebic, or give the penalty a number."
        )
    whole, pairs = np.maximum(left, 1), []
    for fold in range(count):
        held = rng.multivariate_hypergeometric(left, int(left.sum()) // (count - fold))
        left, rest = left - held, weights * (1 - held / whole)
        pairs.append(
            (rows.reweighted(rest * (problem.total / rest.sum())), rows.reweighted(weights * held / whole).pruned())
        )
    return pairs


def resampled(problem: Problem, count: int, key: Key) -> list[Problem]:
    """The cases drawn with replacement."""
    rows, cases = problem.units()
    require_memory(8.0 * count * len(cases), f"{count:,} resamples", "Ask for fewer")
    each = rows.weights / np.where(cases > 0, cases, 1)
    drawn = ((key / number).generator().multinomial(round(cases.sum()), cases / cases.sum()) for number in range(count))
    return [replace(rows.reweighted(each * times), key=key / "fit" / k) for k, times in enumerate(drawn)]


def simulated(problem: Problem, theta: np.ndarray, count: int, key: Key) -> tuple[list[Problem], bool]:
    """Data drawn from the model at θ, with the same inputs and unknown cells; and whether chains mixed."""
    rows, _ = problem.units()
    columns, reliable = [], True
    for number, batch in enumerate(rows.batches):
        structure, layout = batch.structure, batch.structure.layout
        if layout.parts == 1 and problem.unmerged is None:
            cases = np.arange(batch.state.lanes).repeat(batch.weight[0].astype(int))
            batch = Batch(structure, batch.state.take(cases), np.ones((1, len(cases))))
        lanes, known = batch.state.lanes, batch.state.known
        require_memory(12.0 * count * known.size, f"{count:,} simulated data sets", "Ask for fewer")
        draws = draw(structure.at(theta), layout.blank(), count * lanes, Method("auto", key / number))
        reliable &= draws.reliable
        states = (draws.state.take(slice(k * lanes, (k + 1) * lanes)) for k in range(count))
        columns.append([replace(batch, state=_masked(state, known)) for state in states])
    return [
        replace(rows, batches=batches, unmerged=None, key=key / "fit" / k)
        for k, batches in enumerate(zip(*columns, strict=True))
    ], reliable


def _masked(state: State, known: np.ndarray) -> State:
    discrete = len(state.codes)
    return State(np.where(known[:discrete], state.codes, FREE), np.where(known[discrete:], state.reals, np.nan))
