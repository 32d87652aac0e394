"""What a penalty's strength is chosen by. Each criterion is on the scale of −2 ln L, and lower is better."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar, Protocol

import numpy as np

from mrfdsl.errors import FitError, OptionError
from mrfdsl.family.penalty import Charge, Penalty
from mrfdsl.family.structure import Structure
from mrfdsl.learners.deterministic import Deterministic
from mrfdsl.learners.moment_matching import MomentMatching
from mrfdsl.learners.problem import Problem, Step
from mrfdsl.learners.pseudolikelihood import Pseudolikelihood, has_plain_conditionals
from mrfdsl.learners.resampling import Refit, folds
from mrfdsl.learners.sums import Loss
from mrfdsl.learners.validation import held_out_score
from mrfdsl.resources import spread

GAMMA = 0.25
_TAMING = 0.5  # the ridge that keeps an "unpenalised" estimate finite: a standard normal prior
_ROUGH, _FOLD = 1e-3, 1e-4  # tolerances


class Criterion(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def jump(self) -> float:
        """By how much it jumps when a parameter leaves zero."""

    def __call__(self, penalty: Penalty, step: Step) -> float: ...


def group_starts(charge: Charge) -> np.ndarray:
    """Where each unit that shrinks as one begins, within the charge's stretch."""
    if charge.kind == "l1":
        return np.arange(charge.span.stop - charge.span.start)
    return np.zeros(1, int) if charge.starts is None else charge.starts


def lengths(charge: Charge, values: np.ndarray) -> np.ndarray:
    return np.sqrt(np.add.reduceat(values[charge.span].astype(float) ** 2, group_starts(charge)))


@dataclass(frozen=True, eq=False)
class EBIC:
    """−2ℓ + k ln n + 2γ k ln p, with k = Σ_g [θ_g ≠ 0] + (d_g − 1) ‖θ_g‖ / ‖unpenalised θ_g‖ (Yuan and Lin).

    A clique of m variables is in m conditionals, so without a likelihood ℓ is the pseudolikelihood over m.
    """

    name: ClassVar[str] = "EBIC"
    learner: Deterministic
    problem: Problem
    start: np.ndarray
    dimensions: Callable[[slice, np.ndarray], np.ndarray]  # d_g of the groups that begin there in that stretch

    @property
    def jump(self) -> float:
        problem = self.problem
        return float(np.log(max(problem.total, 1)) + 2 * GAMMA * np.log(problem.cells / problem.total))

    def __call__(self, penalty: Penalty, step: Step) -> float:
        assert step.objective is not None
        if isinstance(self.learner, MomentMatching | Pseudolikelihood):
            loss = step.objective - penalty.value(step.theta)
        else:
            loss = self._pseudolikelihood(step.theta)[0]
        return 2 * loss / self._counted + self.jump * self.freedom(step.theta)

    def floors(self, strength: float, curvature: np.ndarray, share: float) -> np.ndarray:
        """The size t below which a lone parameter adds under `share` of its cost: (2λt + ct²) / m = jump.

        The cost of a larger group already falls with its size, so that has no floor.
        """
        floors, cost = np.zeros(len(curvature)), self._counted * self.jump * share
        for charge, dimensions in self._charges:
            sizes = np.diff(group_starts(charge), append=charge.span.stop - charge.span.start)
            floors[charge.span] = np.repeat(np.broadcast_to(dimensions == 1, len(sizes)), sizes) * (charge.kind != "l2")
        return floors * cost / (strength + np.sqrt(strength**2 + curvature * cost))

    def freedom(self, theta: np.ndarray) -> float:
        total = 0.0
        for charge, dimensions in self._charges:
            own = lengths(charge, theta)
            total += np.count_nonzero(own)
            if (dimensions > 1).any():
                whole = np.maximum(lengths(charge, self._unpenalised), own) + 1e-300
                total += float((dimensions - 1) @ (own / whole))
        return total

    @cached_property
    def _charges(self) -> list[tuple[Charge, np.ndarray]]:
        """For each parameter, the automatic charge with the finest zeros."""
        finest = sorted(self.problem.penalty.automatic, key=lambda c: ("l2", "group_l1", "l1").index(c.kind))
        return [
            (charge, np.ones(1) if charge.kind == "l1" else self.dimensions(charge.span, group_starts(charge)))
            for charge in {charge.span.start: charge for charge in finest}.values()
        ]

    @cached_property
    def _unpenalised(self) -> np.ndarray:
        problem = replace(self.problem, penalty=self.problem.penalty.chosen(_TAMING, "l2"))
        *_, step = self.learner.roughly(_ROUGH).steps(problem, Step(self.start))
        return step.theta

    @cached_property
    def _counted(self) -> float:
        """m: the mean size of the cliques that the automatic parameters belong to."""
        if isinstance(self.learner, MomentMatching):
            return 1.0
        sizes = _clique_sizes([batch.structure for batch in self.problem.batches])
        own = np.concatenate([sizes[charge.span] for charge, _ in self._charges])
        return float(own[own > 0].mean()) if own.any() else 1.0

    @cached_property
    def _pseudolikelihood(self) -> Loss:
        if self.problem.complete and has_plain_conditionals(self.problem):
            return Pseudolikelihood().loss(self.problem)
        raise OptionError(
            f"EBIC needs a likelihood, and {self.learner.name} has none for this model and data. Use --select cv."
        )


def _clique_sizes(structures: Sequence[Structure]) -> np.ndarray:
    sizes, rng = np.zeros(structures[0].size), np.random.default_rng(0)
    for block in (*structure.blocks for structure in structures):
        reach = np.zeros(len(sizes))
        block.map.transpose(1 + rng.random(block.map.shape), reach)
        np.maximum(sizes, (reach != 0) * block.members.shape[1], out=sizes)
    return sizes


@dataclass(frozen=True, eq=False)
class HeldOut:
    """−2 × the summed score of separate data."""

    name: ClassVar[str] = "held-out deviance"
    jump: ClassVar[float] = 0.0
    held: Problem

    @cached_property
    def _score(self) -> Callable[[np.ndarray], float]:
        return held_out_score(self.held)

    def __call__(self, penalty: Penalty, step: Step) -> float:
        return -2 * self.held.total * self._score(step.theta)


@dataclass(frozen=True, eq=False)
class CrossValidation:
    """`HeldOut` summed over the folds, each of which is fitted from the estimate on all the data."""

    name: ClassVar[str] = "cross-validated deviance"
    jump: ClassVar[float] = 0.0
    learner: Deterministic
    folds: Sequence[tuple[Problem, HeldOut]]

    @staticmethod
    def of(learner: Deterministic, problem: Problem) -> CrossValidation:
        pairs = folds(problem, problem.key / "folds")
        return CrossValidation(learner.roughly(_FOLD), [(rest, HeldOut(held)) for rest, held in pairs])

    def __call__(self, penalty: Penalty, step: Step) -> float:
        tasks = [Refit(self.learner, replace(rest, penalty=penalty), step.theta) for rest, _ in self.folds]
        ends = [end for end in spread(Refit.run, tasks) if end]
        if len(ends) < len(tasks):
            raise FitError("A fold of the cross-validation could not be fitted. Use --select ebic or --validate.")
        return sum(score(penalty, end) for (_, score), end in zip(self.folds, ends, strict=True))
