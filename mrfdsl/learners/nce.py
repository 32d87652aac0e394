"""Noise-contrastive estimation: logistic regression of the data against noise whose density is known."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import ClassVar, Literal

import numpy as np

from mrfdsl.errors import FitError, OptionError
from mrfdsl.family.structure import Batch
from mrfdsl.learners.completing import Completing
from mrfdsl.learners.noise import Noise
from mrfdsl.learners.problem import Problem, Step, Terms, merged, option
from mrfdsl.learners.sums import Loss, cut
from mrfdsl.resources import parallel_map, require_memory

_LEAST_DRAWS, _MOST_DRAWS, _MOST_WORK = 50_000, 400_000, 2e8
_MOST_NEWTON_STEPS = 100


@dataclass(frozen=True)
class NCE(Completing):
    """Noise-contrastive estimation: tells the data from fitted noise, with log Z as one more parameter.

    With the logit G = score − log Z − ln(ratio × noise density), the loss is
    Σ_data ln(1 + e^−G) + Σ_noise ln(1 + e^G), where the noise weighs `ratio` times as much as the data.
    """

    name: ClassVar[str] = "nce"
    noise: Literal["fitted", "independent"] = option(
        "fitted", "fitted (a Chow-Liu tree and a Gaussian), or independent variables at the data's own rates"
    )
    ratio: float = option(10.0, "the weight of the noise, as a multiple of the data's")
    draws: int | None = option(None, "samples of the noise (ratio times the examples, from 50,000 to 400,000)")

    def check(self, problem: Problem) -> None:
        if problem.conditional:
            raise OptionError(
                "nce learns one log Z, and in this model Z differs between examples, by their inputs or sizes. "
                "Use --learner moment-matching, pseudolikelihood or score-matching."
            )
        if problem.streamed:
            raise OptionError(
                "nce needs the data in memory, and it comes in chunks. Use --learner pseudolikelihood or pcd."
            )
        if not problem.complete:
            super().check(problem)

    def _contest(self, problem: Problem) -> _Contest:
        structure, data = problem.batches[0].structure, Batch.join(problem.batches)
        noise = Noise.of(data, self.noise == "independent")
        wanted = np.clip(self.ratio * data.total, _LEAST_DRAWS, _MOST_DRAWS)
        count = self.draws or int(min(wanted, max(_MOST_WORK / structure.work, 2 * data.state.lanes)))
        require_memory(
            count * (64 + structure.layout.discrete + 40 * structure.layout.reals), "The noise", "Lower --opt draws"
        )
        drawn, each = noise.draw(count, (problem.key / "noise").generator()), self.ratio * data.total / count
        # A draw that the model forbids has the logit −∞, and adds nothing.
        with np.errstate(all="ignore"):
            allowed = np.flatnonzero(np.isfinite(structure.at(np.zeros(problem.size)).score(drawn)[0]))
        if not len(allowed):
            raise FitError("No sample of the noise meets the model's constraints. Use another learner.")
        fake = merged(Batch(structure, drawn.take(allowed), np.full((1, len(allowed)), each)))
        parts = [*cut(data), *cut(fake)]
        offsets = np.concatenate([noise.log_density(part.state) for part in parts]) + np.log(self.ratio)
        weight = np.append(data.weight, fake.weight)
        return _Contest(parts, offsets, weight, np.arange(len(weight)) < data.state.lanes, each)

    def loss(self, problem: Problem) -> Loss:
        return self._contest(problem).loss

    def terms(self, problem: Problem) -> Terms:
        contest = self._contest(problem)
        return lambda theta: (
            contest.losses(contest.logits(theta)[0]) * np.where(contest.real, 1, np.sqrt(contest.weight * contest.each))
        )

    def fit_complete(self, problem: Problem, filled: Problem, start: Step) -> Iterator[Step]:
        contest = self._contest(filled)
        for step in self.descend(problem, contest.loss, start):
            yield replace(step, details={"log_z": contest.logits(step.theta)[1]}) if step.reason else step


@dataclass(frozen=True, eq=False)
class _Contest:
    """The data and the noise. log Z is always at its best for θ, so that the loss is a function of θ alone."""

    parts: list[Batch]
    offsets: np.ndarray  # ln(ratio × noise density) of each lane of the parts
    weight: np.ndarray
    real: np.ndarray  # whether the lane is data
    each: float  # the weight of one draw, of which a lane may hold several

    def logits(self, theta: np.ndarray) -> tuple[np.ndarray, float]:
        """G, and the log Z at which as much weight is called data as is data: by Newton's method in a bracket."""
        potentials, total = self.parts[0].structure.at(theta), self.weight @ self.real
        gains = np.hstack(parallel_map(lambda part: potentials.score(part.state)[0], self.parts)) - self.offsets
        low, high = gains.min() - 50, gains.max() + 50
        log_z = float(self.weight @ (gains * self.real) / total - np.log(total / (self.weight.sum() - total)))
        for _ in range(_MOST_NEWTON_STEPS):
            chances = _logistic(gains - log_z)
            called = self.weight @ chances
            if not abs(called - total) > 1e-12 * total:
                break
            low, high = (log_z, high) if called > total else (low, log_z)
            newton = log_z + np.log(called / total + 1e-300) * called / max(called - self.weight @ chances**2, 1e-300)
            if newton == log_z:
                break
            log_z = float(newton if low < newton < high else (low + high) / 2)
        return gains - log_z, log_z

    def losses(self, logits: np.ndarray) -> np.ndarray:
        return np.maximum(np.where(self.real, -logits, logits), 0) + np.log1p(np.exp(-np.abs(logits)))

    def loss(self, theta: np.ndarray) -> tuple[float, np.ndarray]:
        logits, structure = self.logits(theta)[0], self.parts[0].structure
        pulls = (self.weight * (_logistic(logits) - self.real)).astype(theta.dtype)
        pieces = zip(self.parts, np.split(pulls, np.cumsum([p.state.lanes for p in self.parts])), strict=False)
        gradient = np.zeros_like(theta)
        for own in parallel_map(lambda piece: structure.statistics(piece[0].state, piece[1][None]), pieces):
            gradient += own
        return float(self.weight @ self.losses(logits)), gradient


def _logistic(logits: np.ndarray) -> np.ndarray:
    return 1 / (1 + np.exp(-np.maximum(logits, -700)))
