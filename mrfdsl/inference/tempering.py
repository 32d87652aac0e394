"""Parallel tempering, with swaps of even and odd pairs in turn, on a ladder that tunes itself."""

from dataclasses import dataclass

import numpy as np

from mrfdsl.family.state import State
from mrfdsl.family.structure import Potentials
from mrfdsl.inference.chains import gaps
from mrfdsl.inference.diagnostics import drift, is_steady, normalised, relative_error
from mrfdsl.inference.effort import sweep_cost
from mrfdsl.inference.keys import Key
from mrfdsl.inference.paths import Path, respaced
from mrfdsl.inference.samples import Estimate, Sample
from mrfdsl.resources import require_memory

FIRST_RUNGS = 16
_MOST_RUNGS = 256
_RUNGS_PER_REJECTION = 2.5  # then about three swaps in five are accepted
_STRIDE = 2  # sweeps between swaps


@dataclass(eq=False)
class Ladders:
    """Independent ladders for each example. A ladder has a replica at each β of a path, from 0 to 1.

    Neighbours swap with probability min(1, exp(−Δβ Δgain)). Between runs, the rungs are spaced so that
    all swaps are refused equally often. The ladder also gives Z = Π_r E_r[exp(Δβ gain)] × P_1(possible).
    """

    path: Path  # with a lane for each example
    betas: np.ndarray
    state: State
    places: np.ndarray  # [example × ladder, rung]: the lane of `state` that stands there
    heated: np.ndarray  # [lane]: whether it has been at β = 0 since it was last at β = 1
    tuning: tuple[np.ndarray, float] | None = None  # the last run's rejection rates, and its possible share
    log_z: np.ndarray | None = None  # the last run's

    @staticmethod
    def dispersed(potentials: Potentials, given: State, ladders: int, key: Key, rates: np.ndarray | None) -> Ladders:
        lanes = given.lanes * ladders * FIRST_RUNGS
        require_memory(16 * lanes * potentials.layout.rows, "Tempering", "Use fewer chains or examples")
        path = Path.of(potentials, given, rates)
        state, places = path.repeat(ladders * FIRST_RUNGS).start(key), np.arange(lanes)
        betas = np.linspace(0, 1, FIRST_RUNGS) ** 2
        return Ladders(path, betas, state, places.reshape(-1, FIRST_RUNGS), np.zeros(lanes, bool))

    @property
    def cost(self) -> float:
        return sweep_cost(self.path.potentials.structure, len(self.places) * self._rungs, 1 / _STRIDE)

    @property
    def cells(self) -> int:
        return len(self.places) * (len(self.state.codes) + 8 * len(self.state.reals))

    @property
    def _rungs(self) -> int:
        """How many the next run will have."""
        if self.tuning is None:
            return len(self.betas)
        return int(np.clip(2 * np.ceil(_RUNGS_PER_REJECTION * self.tuning[0].sum() / 2), 4, _MOST_RUNGS))

    def _tune(self, rejections: np.ndarray, possible: float) -> None:
        betas = respaced(self.betas, rejections, self._rungs)
        lanes = self.places[:, np.abs(betas[:, None] - self.betas).argmin(1)].ravel()
        self.state, self.heated = self.state.take(lanes), self.heated[lanes]
        self.betas, self.places = betas, np.arange(len(lanes)).reshape(-1, len(betas))
        self.path = self.path.tuned(possible)

    def run(self, sweeps: int, frames: int, key: Key) -> Estimate:
        if self.tuning:
            self._tune(*self.tuning)
        given, places, steps, rng = self.path.given, self.places, np.diff(self.betas), key.generator()
        path, beta = self.path.repeat(self.state.lanes // given.lanes), np.empty(self.state.lanes)
        strides = gaps(sweeps, -(-sweeps // _STRIDE))
        keep, kept, trips = set(np.cumsum(gaps(len(strides), frames)) - 1), [], 0
        ratios, accepted = np.array(-np.inf), np.zeros(len(steps))
        for scan, stride in enumerate(strides):
            beta[places] = self.betas
            self.state = path.move(self.state, beta, stride, key / scan)
            gains = path.gain(self.state)[:, places]
            ratios = np.logaddexp(ratios, steps * gains[:, :, :-1])
            chances = np.exp(np.minimum(-steps * np.diff(gains.sum(0)), 0))
            accepted += chances.mean(0)
            trips += self._swap(rng.random(chances.shape) < chances, scan % 2)
            if scan in keep:
                kept.append(self.state.take(places[:, -1]))
        sample = Sample.of(self.path.potentials, given, kept)
        self.tuning = 1 - accepted / len(strides), float(sample.weights.mean())
        log_z, error = _stepping_stones(ratios - np.log(len(strides)), sample.weights.mean(1))
        moved, self.log_z = drift(self.log_z, log_z), log_z
        diagnostics = {
            "rungs": len(self.betas),
            "least_swap_rate": float(accepted.min() / len(strides)),
            "round_trips": trips / len(places),
            "possible_share": self.tuning[1],
            "drift": moved,
        }
        sound = trips >= len(places) and is_steady(moved, float(error.max()))
        return Estimate("tempering", sample, sound, diagnostics, log_z, error)

    def _swap(self, agreed: np.ndarray, parity: int) -> int:
        """Swap every other pair where `agreed[ladder, lower rung]`, and count the trips from hot to cold."""
        places, (ladder, pair) = self.places, np.nonzero(agreed[:, parity::2])
        rung = 2 * pair + parity
        places[ladder, rung], places[ladder, rung + 1] = places[ladder, rung + 1], places[ladder, rung]
        trips = np.count_nonzero(self.heated[places[:, -1]])
        self.heated[places[:, 0]], self.heated[places[:, -1]] = True, False
        return int(trips)


def _stepping_stones(ratios: np.ndarray, possible: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """log Z and its error, from each ladder's ln Z_{r+1} / Z_r, as `[part, example × ladder, r]`."""
    with np.errstate(divide="ignore"):
        stones = np.concatenate([ratios.reshape(*possible.shape, -1), np.log(possible)[..., None]], 3)
    weights, logs = normalised(stones.swapaxes(2, 3))
    return logs.sum(2), relative_error(weights.sum(2))
