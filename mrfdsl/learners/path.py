"""Choosing the strength of the `auto` penalties along a warm-started path.

The candidates are a geometric grid. The search strides down it until the criterion has clearly turned, and
then halves each gap that could still hide the minimum, so that it fits a fraction of the grid.
"""

from collections.abc import Collection, Generator, Iterator, Mapping
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Any

import numpy as np

from mrfdsl.family.penalty import PINNING, Penalty
from mrfdsl.learners.criteria import EBIC, Criterion, lengths
from mrfdsl.learners.deterministic import Deterministic
from mrfdsl.learners.problem import Problem, Step

GRID, RANGE = 100, 1e-4  # glmnet's
_WEAKEST = 1e-3  # where a grid ends that has no strength at which all is zero to begin from
_SHARES = (0.5, 0.25)  # of its cost: what an entry may add and still be tried for pruning
_CLEAR = 1.001  # so that rounding lets nothing in at the first strength
_STRIDE = 9
_TURNED = 20  # jumps of the criterion above its best
_STRIDING, _HALVING = 3e-3, 2e-4  # tolerances
_STRAYS = 0.5  # times √k: how many non-zeros too many a rough fit may have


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

    @property
    def _excess(self) -> np.ndarray:
        return self.criterion - self.criterion[self.best]

    def gaps(self, jump: float) -> list[tuple[int, int]]:
        """Those with an end near the best, likeliest first. Over a change of k, a count strays by √k."""
        ends = sorted((self._excess[[a, b]].min(), a, b) for a, b in pairwise(self.fitted) if b > a + 1)
        return [(a, b) for low, a, b in ends if low <= jump * abs(self.nonzero[b] - self.nonzero[a]) ** 0.5]

    def next(self, jump: float, finished: Collection[int], bar: float) -> tuple[int, float | None] | None:
        """The candidate to fit now and a rough tolerance (None for the learner's own), or None at the end."""
        last = self.fitted[-1] if self.fitted else -_STRIDE
        if last < 0 or (last < GRID - 1 and self._excess[last] <= _TURNED * max(jump, 2)):
            return min(last + _STRIDE, GRID - 1), _STRIDING
        for a, b in self.gaps(jump):
            return (a + b) // 2, _HALVING
        return next(((at, None) for at in (self.best, *self.rivals(jump, bar)) if at not in finished), None)

    def rivals(self, jump: float, bar: float) -> list[int]:
        """Those that could get under `bar` once fitted in full, since a rough fit has stray non-zeros."""
        near = self.criterion - bar <= _STRAYS * jump * self.nonzero**0.5
        near[::_STRIDE] |= np.convolve(near, [1, 0, 1], "same")[::_STRIDE] > 0  # the roughest fits
        near &= ~np.isnan(self.criterion)
        return sorted(np.flatnonzero(near).tolist(), key=lambda at: self.criterion[at])

    def guess(self, at: int) -> np.ndarray | None:
        """θ there, by interpolating between the nearest that are kept."""
        if not self.thetas:
            return None
        a = max((k for k in self.thetas if k <= at), default=min(self.thetas))
        b = min((k for k in self.thetas if k >= at), default=a)
        above, share = self.thetas[a], (at - a) / max(b - a, 1)
        # An entry that should enter does so at once, but one that should not be there dies away slowly.
        return above + share * (self.thetas[b] - above) * (above != 0)

    def note(self, at: int, theta: np.ndarray, criterion: float, nonzero: int, jump: float) -> None:
        self.criterion[at], self.nonzero[at] = np.inf if np.isnan(criterion) else criterion, nonzero
        rivals = self.rivals(jump, self.criterion[self.best])
        wanted = {at, self.best, *rivals, self.fitted[-1], *(*gap for gap in self.gaps(jump))}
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

    def steps(self, problem: Problem, start: Step) -> Iterator[Step]:
        jump, name, resumed = self.criterion.jump, self.criterion.name, "strength" in start.memory
        search, step = (Search.restored(start.memory), start) if resumed else (yield from self._grid(problem, start))
        automatic = Penalty(tuple(problem.penalty.automatic)).touches(problem.size)
        finished: dict[int, Step] = {}
        chosen, best, bar = -1, start, -np.inf
        while (ahead := search.next(jump, finished, bar)) or chosen != search.best:
            at, tol = ahead or (search.best, None)
            strength, memory = float(search.strength[at]), search.memory()
            fitted = replace(problem, penalty=problem.penalty.chosen(strength))
            if ahead:
                guess = None if resumed and not problem.has_hidden else search.guess(at)
                step, resumed = (yield from self._fit(problem, strength, tol, step, guess, memory)), False
                score = self.criterion(fitted.penalty, step)
                search.note(at, step.theta, score, int(np.count_nonzero(step.theta[automatic])), jump)
                finished |= {} if tol else {at: step}
            else:
                best = replace(finished[at], iteration=step.iteration, memory=memory)
                step = best = yield from self._pruned(fitted, best, strength, float(search.criterion[at]))
                chosen, bar = at, best.details["criterion"]
        details = {
            "strength": float(search.strength[chosen]),
            "selected_by": name,
            "path": search.shown() | {"criterion_name": name},
        }
        yield replace(best, iteration=step.iteration, memory=search.memory(), details={**best.details, **details})

    def _fit(
        self,
        problem: Problem,
        strength: float,
        tol: float | None,
        last: Step,
        guess: np.ndarray | None,
        memory: Mapping[str, np.ndarray],
    ) -> Generator[Step, None, Step]:
        """One candidate, from `guess` or else from where the `last` step stood."""
        # The curvature serves the whole path, unless the strength is part of it.
        ridged = any(charge.kind == "l2" for charge in problem.penalty.automatic)
        begin, done = Step(last.theta, last.iteration, warm=None if ridged else last.warm), 0
        if problem.has_hidden and tol:
            # Strong penalties make all the hidden levels alike, and no descent leaves that saddle.
            begin, done = Step(np.zeros(problem.size)), last.iteration
        elif guess is not None:
            begin = replace(begin, theta=guess, iteration=last.iteration + 1)
        learner = self.learner.roughly(tol) if tol else self.learner
        return _quietly(learner.steps(replace(problem, penalty=problem.penalty.chosen(strength)), begin), memory, done)

    def _pruned(self, problem: Problem, best: Step, strength: float, score: float) -> Generator[Step, None, Step]:
        """The fit without its slightest entries, if that lowers EBIC further.

        A strength that is weak enough not to shrink the true effects much lets in small false ones.
        """
        criterion, latest = self.criterion, best
        for share in _SHARES if problem.penalty.sparse and isinstance(criterion, EBIC) else ():
            floors = criterion.floors(strength, best.warm.scale**-2, share)  # type: ignore[attr-defined]
            penalty = problem.penalty.pinning(best.theta, floors)
            theta = np.where(penalty.pinned, 0, best.theta)  # type: ignore[arg-type]
            if (theta == best.theta).all():
                break
            begin = Step(theta, latest.iteration + 1, warm=best.warm)
            latest = yield from _quietly(self.learner.steps(replace(problem, penalty=penalty), begin), best.memory)
            if (lower := criterion(penalty, latest)) < score:
                pruned = int(np.count_nonzero(best.theta) - np.count_nonzero(theta))
                return replace(
                    latest, details={**latest.details, "criterion": lower, "pruned": pruned, "floors": floors}
                )
        return replace(best, iteration=latest.iteration, details={**best.details, "criterion": score, "pruned": 0})

    def _grid(self, problem: Problem, start: Step) -> Generator[Step, None, tuple[Search, Step]]:
        """It begins at the least strength that keeps every automatic parameter at zero, if any does."""
        charges = [charge for charge in problem.penalty.automatic if charge.kind != "l2"]
        if problem.has_hidden or not charges:
            return Search(np.geomspace(max(problem.cells, 1), _WEAKEST, GRID)), start
        pinned = replace(problem, penalty=problem.penalty.chosen(PINNING, "l1"))
        step = yield from _quietly(self.learner.steps(pinned, start), {})
        top = max(lengths(charge, step.warm.gradient / step.warm.scale).max() for charge in charges)
        return Search(max(top, 1e-9) * _CLEAR * np.geomspace(1, RANGE, GRID)), replace(step, warm=None)


def _quietly(steps: Iterator[Step], memory: Mapping[str, np.ndarray], done: int = 0) -> Generator[Step, None, Step]:
    """The steps of one fit, as steps of a path that has not ended. Returns the last as it was."""
    for step in steps:
        step = replace(step, iteration=step.iteration + done)
        yield replace(step, converged=False, reason="", memory=memory)
    return step
