"""Choosing the strength of the `auto` penalties along a warm-started path.

The candidates are a geometric grid. The search strides down it until the criterion has clearly turned, and then
halves each gap that could still hide the minimum, so that it fits a fraction of the grid.
"""

from __future__ import annotations

from collections.abc import Generator, Iterator, Mapping
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Any

import numpy as np

from mrfdsl.family.penalty import Penalty
from mrfdsl.learners.criteria import Criterion, lengths
from mrfdsl.learners.deterministic import Deterministic
from mrfdsl.learners.problem import Problem, Step

GRID, RANGE = 100, 1e-4  # glmnet's
_WEAKEST = 1e-3  # where a grid ends that has no strength at which all is zero to begin from
_PINNING = 1e30
_CLEAR = 1.001  # so that rounding lets nothing in at the first strength
_STRIDE = 9
_TURNED = 20  # jumps of the criterion above its best
_EXPLORING = 2e-4  # the tolerance of every fit but the last


@dataclass(eq=False)
class Search:
    """The grid, and what has been found on it. NaN marks a candidate that has not been fitted."""

    strength: np.ndarray
    criterion: np.ndarray = field(default_factory=lambda: np.full(GRID, np.nan))
    nonzero: np.ndarray = field(default_factory=lambda: np.zeros(GRID, int))
    thetas: dict[int, np.ndarray] = field(default_factory=dict)  # those that a later fit may start from

    @staticmethod
    def restored(memory: Mapping[str, np.ndarray]) -> Search:
        thetas = {int(name): theta for name, theta in memory.items() if name.isdigit()}
        return Search(memory["strength"], memory["criterion"].copy(), memory["nonzero"].copy(), thetas)

    def memory(self) -> dict[str, np.ndarray]:
        found = {"strength": self.strength, "criterion": self.criterion, "nonzero": self.nonzero}
        return found | {str(at): theta for at, theta in self.thetas.items()}

    @property
    def fitted(self) -> list[int]:
        return np.flatnonzero(~np.isnan(self.criterion)).tolist()

    @property
    def best(self) -> int:
        return int(np.nanargmin(self.criterion))

    def gaps(self, jump: float) -> list[tuple[int, int]]:
        """Those with an end near the best, likeliest first. Over a change of k, the count strays by about √k."""
        excess = self.criterion - self.criterion[self.best]
        ends = sorted((min(excess[a], excess[b]), a, b) for a, b in pairwise(self.fitted) if b > a + 1)
        return [(a, b) for low, a, b in ends if low <= jump * abs(self.nonzero[b] - self.nonzero[a]) ** 0.5]

    def next(self, jump: float) -> int | None:
        """The candidate to fit now, or None at the end."""
        if not self.fitted:
            return 0
        last = self.fitted[-1]
        if last < GRID - 1 and self.criterion[last] <= self.criterion[self.best] + _TURNED * max(jump, 2):
            return min(last + _STRIDE, GRID - 1)
        return next(((a + b) // 2 for a, b in self.gaps(jump)), None)

    def guess(self, at: int) -> np.ndarray | None:
        """θ there, by interpolating between the nearest that are kept."""
        if not self.thetas:
            return None
        a = max((k for k in self.thetas if k <= at), default=min(self.thetas))
        b = min((k for k in self.thetas if k >= at), default=a)
        return self.thetas[a] + (self.thetas[b] - self.thetas[a]) * ((at - a) / max(b - a, 1))

    def note(self, at: int, theta: np.ndarray, criterion: float, nonzero: int, jump: float) -> None:
        self.criterion[at], self.nonzero[at] = np.inf if np.isnan(criterion) else criterion, nonzero
        wanted = {at, self.best, self.fitted[-1], *(end for gap in self.gaps(jump) for end in gap)}
        self.thetas = {k: kept for k, kept in (self.thetas | {at: theta}).items() if k in wanted}

    def shown(self) -> dict[str, Any]:
        columns = {"strength": self.strength, "criterion": self.criterion, "nonzero": self.nonzero}
        fitted = self.fitted
        return {name: c[fitted].tolist() for name, c in columns.items()} | {"chosen": fitted.index(self.best)}


@dataclass(frozen=True, eq=False)
class PenaltyPath:
    """A deterministic learner, run at one strength after another. Its last step is the fit at the best."""

    learner: Deterministic
    criterion: Criterion

    @property
    def name(self) -> str:
        return self.learner.name

    @staticmethod
    def exploring(learner: Deterministic) -> Deterministic:
        return replace(learner, tol=max(learner.tol or 0, _EXPLORING))

    def steps(self, problem: Problem, start: Step) -> Iterator[Step]:
        rough, jump, charges = self.exploring(self.learner), self.criterion.jump, problem.penalty.automatic
        if "strength" in start.memory:
            search, step, resumed = Search.restored(start.memory), start, True
        else:
            (search, step), resumed = (yield from self._grid(problem, start)), False
        ridged, chosen = (
            any(charge.kind == "l2" for charge in charges),
            Penalty(tuple(charges)).touches(problem.size),
        )
        finished: dict[int, Step] = {}
        while (ahead := search.next(jump)) is not None or search.best not in finished:
            at = search.best if ahead is None else ahead
            fitted = replace(problem, penalty=problem.penalty.chosen(float(search.strength[at])))
            # The curvature serves the whole path, unless the strength is part of it.
            begin, done = Step(step.theta, step.iteration, warm=None if ridged else step.warm), 0
            if problem.has_hidden and ahead is not None:
                # Strong penalties make all the hidden levels alike, and no descent leaves that saddle.
                begin, done = Step(np.zeros(problem.size)), step.iteration
            elif (problem.has_hidden or not resumed) and (guess := search.guess(at)) is not None:
                begin = replace(begin, theta=guess, iteration=step.iteration + 1)
            learner, resumed = self.learner if ahead is None else rough, False
            step = yield from _quietly(learner.steps(fitted, begin), search.memory(), done)
            score = self.criterion(fitted.penalty, step)
            search.note(at, step.theta, score, int(np.count_nonzero(step.theta[chosen])), jump)
            if ahead is None:
                finished[at] = step
        best, name = finished[search.best], self.criterion.name
        details = {
            "strength": float(search.strength[search.best]),
            "selected_by": name,
            "path": search.shown() | {"criterion_name": name},
        }
        yield replace(
            best, iteration=step.iteration, memory=search.memory(), details={**best.details, **details}
        )

    def _grid(self, problem: Problem, start: Step) -> Generator[Step, None, tuple[Search, Step]]:
        """It begins at the least strength that keeps every automatic parameter at zero, where there is one."""
        charges = [charge for charge in problem.penalty.automatic if charge.kind != "l2"]
        if problem.has_hidden or not charges:
            return Search(np.geomspace(max(problem.cells, 1), _WEAKEST, GRID)), start
        pinned = replace(problem, penalty=problem.penalty.chosen(_PINNING, "l1"))
        step = yield from _quietly(self.learner.steps(pinned, start), {})
        top = max(lengths(charge, step.warm.gradient / step.warm.scale).max() for charge in charges)
        return Search(max(top, 1e-9) * _CLEAR * np.geomspace(1, RANGE, GRID)), replace(step, warm=None)


def _quietly(
    steps: Iterator[Step], memory: Mapping[str, np.ndarray], done: int = 0
) -> Generator[Step, None, Step]:
    """The steps of one fit, as steps of a path that has not ended. Returns the last as it was."""
    for step in steps:
        step = replace(step, iteration=step.iteration + done)
        yield replace(step, converged=False, reason="", memory=memory)
    return step
