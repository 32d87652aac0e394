"""Moves of real variables, each given all the others: the real half of a Gibbs sweep.

A Gaussian conditional is drawn exactly. Any other gets a Metropolis-Hastings step whose width adapts to the
slope and the curvature where the chain stands, so that nothing is tuned and units do not matter.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from mrfdsl.family.state import State
from mrfdsl.family.structure import Block, Potentials, Structure
from mrfdsl.family.tables import Gain, Tables
from mrfdsl.inference.gaussian import ImproperError, curved
from mrfdsl.inference.keys import Key

_STRIDE, _STRIDE_SPREAD = 2.4, 0.7  # a step, in local standard deviations, is log-normal about the first
_FROZEN = 1e6  # the β above which a chain only climbs
_FAR = 50.0  # slope² / |curvature| in the tails: about twice the score that is still to be gained
_MOST_CLIMBS = 400

type Local = Callable[[np.ndarray], np.ndarray]  # from values to [score, slope or curvature, variable, lane]


@dataclass(frozen=True, eq=False)
class Walk:
    """Real variables that share no clique, and so move together."""

    structure: Structure
    variables: np.ndarray  # numbered among the real ones

    @cached_property
    def mask(self) -> np.ndarray:
        layout = self.structure.layout
        return np.isin(np.arange(layout.variables), layout.discrete + self.variables)

    @cached_property
    def _bent(self) -> list[tuple[Tables, int, np.ndarray, Gain, sparse.csr_array]]:
        """Each place of a block that is not quadratic, with the cliques that move there and their sum by variable."""
        number, found = np.full(self.structure.layout.reals, -1), []
        number[self.variables] = np.arange(len(self.variables))
        for block, gain in curved(self.structure):
            for place in range(gain.curve.reals) if not all(gain.curve.quadratic) else ():
                owner = number[gain.reals[:, place]]
                if len(cliques := np.flatnonzero(owner >= 0)):
                    entries = np.ones(len(cliques)), (owner[cliques], np.arange(len(cliques)))
                    total = sparse.csr_array(entries, (len(self.variables), len(cliques)))
                    own = Gain(gain.curve, gain.reals[cliques], gain.numbers[cliques])
                    found.append((block, place, cliques, own, total))
        return found

    @cached_property
    def _straight(self) -> list[Block]:
        bent = [block for block, *_ in self._bent]
        return [b for b in self.structure.blocks if b not in bent and self.mask[b.members].any()]

    @cached_property
    def _gaussian(self) -> np.ndarray:
        return ~bent_variables(self.structure)[self.variables, None]

    def _local(self, potentials: Potentials, state: State, beta: np.ndarray | float, base: np.ndarray | None) -> Local:
        """The log-density of each variable given the others, up to a constant."""
        layout, here = potentials.layout, state.reals[self.variables]
        field = potentials.field(state, self.mask, self._straight)[layout.columns :]
        slope, curvature = beta * field.reshape(2, layout.reals, -1)[:, self.variables]
        if base is not None:
            mean, variance = base[:, self.variables]
            slope, curvature = slope - (1 - beta) * (here - mean) / variance, curvature - (1 - beta) / variance
        weights = [beta * b.entries(potentials.weights(b), state)[cliques] for b, _, cliques, *_ in self._bent]

        def local(values: np.ndarray) -> np.ndarray:
            step = values - here
            found = np.array([(slope + curvature * step / 2) * step, slope + curvature * step, curvature], float)
            moved = State(state.codes, state.reals.copy()) if weights else state
            moved.reals[self.variables] = values
            for weight, (_, place, _, gain, total) in zip(weights, self._bent, strict=True):
                first = gain.curve.slopes[place]
                for row, curve in zip(found, (gain.curve, first, first.slopes[place]), strict=True):
                    row += total @ np.where(weight == 0, 0, weight * gain.at(moved, curve))
            return np.where(np.isfinite(found), found, np.array([-np.inf, 0, 0])[:, None, None])

        return local

    def move(
        self,
        potentials: Potentials,
        state: State,
        key: Key,
        given: State | None = None,
        beta: np.ndarray | float = 1.0,
        base: np.ndarray | None = None,
    ) -> None:
        """Move in place, under β score + (1 − β) ln N(`base[mean or variance, real variable, lane]`)."""
        rng, here = key.generator(), state.reals[self.variables]
        free = True if given is None else np.isnan(given.reals[self.variables])
        with np.errstate(all="ignore"):
            local = self._local(potentials, state, beta, base)
            _, slope, curvature = before = local(here)
            if (self._gaussian & (curvature >= 0) & free).any():
                raise ImproperError("a real variable has no positive precision given the others")
            noise = rng.standard_normal(here.shape)
            there = here - slope / curvature + noise / np.sqrt(-curvature)
            if not self._gaussian.all():
                frozen = np.min(beta) > _FROZEN
                stepped = _climbed(local, here, before, rng) if frozen else _stepped(local, here, before, noise, rng)
                there = np.where(self._gaussian, there, stepped)
        state.reals[self.variables] = np.where(free, there, here)

    def climb(self, potentials: Potentials, state: State, key: Key, given: State, far: float) -> bool:
        """Move uphill, in place, the cells that are outside the support or `far` from a peak.

        Were there any?
        """
        here = state.reals[self.variables]
        with np.errstate(all="ignore"):
            local = self._local(potentials, state, 1.0, None)
            score, slope, curvature = before = local(here)
            distant = slope**2 > far * np.abs(curvature)
            if (straight := distant & (curvature == 0)).any():  # only a look ahead tells how long a slope is
                distant &= ~straight | (local(here + far / 4 / slope)[0] - score > far / 5)
            lost = np.isnan(given.reals[self.variables]) & (distant | (score == -np.inf))
            if lost.any():
                state.reals[self.variables] = np.where(lost, _climbed(local, here, before, key.generator()), here)
        return bool(lost.any())


def _width(values: np.ndarray, local: np.ndarray) -> np.ndarray:
    sharpness = np.abs(local[2]) + local[1] ** 2 / 16
    return np.where(sharpness > 0, sharpness**-0.5, (1 + np.abs(values)) / 4)


def _stepped(
    local: Local, here: np.ndarray, before: np.ndarray, noise: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    width = _width(here, before)
    there = here + noise * width * _STRIDE * np.exp(_STRIDE_SPREAD * rng.standard_normal(here.shape))
    after = local(there)
    ratio = width / _width(there, after)
    odds = after[0] - before[0] + np.log(ratio) + noise**2 * (1 - ratio**2) / 2
    return np.where(odds > -rng.standard_exponential(here.shape), there, here)


def _climbed(local: Local, here: np.ndarray, before: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Newton's step or, where that fails or there is none, one of a random size; if it goes uphill."""
    wild = rng.standard_normal(here.shape) * 10 ** rng.normal(0, 2, here.shape)
    newton = np.where(before[2] == 0, np.sign(before[1]) * np.abs(here) / 2, before[1] / np.abs(before[2]))
    newton = np.where(np.isfinite(newton) & (before[0] > -np.inf), newton, 0)
    best, top = here, before[0]
    for step in (newton, np.where(newton == 0, wild, newton * np.abs(wild) / 4)):
        score = local(here + step)[0]
        best, top = np.where(score > top, here + step, best), np.maximum(score, top)
    return best


def bent_variables(structure: Structure) -> np.ndarray:
    """A mask of the real variables whose conditional, given all the others, is not Gaussian."""

    def find() -> np.ndarray:
        mask = np.zeros(structure.layout.reals, bool)
        for _, gain in curved(structure):
            mask[gain.reals[:, np.logical_not(gain.curve.quadratic)]] = True
        return mask

    return structure.derived(bent_variables, find)


def settled(
    walks: list[Walk], potentials: Potentials, state: State, given: State, key: Key, far: float = _FAR
) -> State:
    """`state`, with the real cells that `given` does not know brought into the support and out of the tails."""
    reals = state.reals.copy()
    for turn in range(_MOST_CLIMBS if walks else 0):
        moved = [
            w.climb(potentials, State(state.codes, reals), key / turn / k, given, far) for k, w in enumerate(walks)
        ]
        if not any(moved):
            break
    return State(state.codes, reals)
