"""The path of distributions from a base-rate model to a model, which annealing and tempering walk."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from mrfdsl.family.state import State
from mrfdsl.family.structure import Potentials
from mrfdsl.inference.feasibility import constraints
from mrfdsl.inference.gaussian import curved
from mrfdsl.inference.keys import Key
from mrfdsl.inference.sweeps import FORBIDDEN, Heat, Sweeper, random_state

_LEAST_RATE = 1e-4
_PILOT_CELLS, _PILOT_SWEEPS = 1 << 16, 64
_CHANGE = np.array([-0.25, 0.25])  # of the softness, in one round


@dataclass(frozen=True, eq=False)
class Path:
    """p_β(x) ∝ q(x) exp(β gain(x)), where q is the base and gain = softened score − ln q.

    The softened score lets chains cross forbidden states: a forbidden cell of a table lies `softness`
    below that table's least allowed cell. So the model is p_1, kept to its possible states.
    """

    potentials: Potentials
    given: State
    base: np.ndarray | None  # ln q as [column, 1 or lane]; None is uniform
    softness: float
    normal: np.ndarray | None = None  # q of the real cells, as [mean or variance, variable, lane]

    @staticmethod
    def of(potentials: Potentials, given: State, rates: np.ndarray | None = None) -> Path:
        """`rates` is `[column]` or `[column, lane]`."""
        layout, base = potentials.layout, None
        if rates is not None:
            rates = np.maximum(rates.reshape(layout.columns, -1), _LEAST_RATE)
            totals = np.add.reduceat(rates, layout.offsets[:-1]).repeat(layout.levels, 0)
            base = np.log(rates / totals).astype(np.float32)
        hard, softness = constraints(potentials.structure), 0.0
        if hard:
            tables = (potentials.weights(block) for block in potentials.structure.factored)
            spread = max((table.max(1) - _least(table)[:, 0]).max(initial=0) for table in tables)
            softness = float(max(spread / 4, 1 + np.log1p(sum(len(block.scopes) for block in hard))))
        return Path(potentials, given, base, softness, _normal(potentials, given))

    def take(self, lanes: np.ndarray) -> Path:
        base = self.base if self.base is None or self.base.shape[1] == 1 else self.base.take(lanes, 1)
        normal = None if self.normal is None else self.normal.take(lanes, 2)
        return replace(self, given=self.given.take(lanes), base=base, normal=normal)

    def repeat(self, times: int) -> Path:
        return self.take(np.arange(self.given.lanes).repeat(times))

    def tuned(self, share: float) -> Path:
        """With a softness at which about half the cold states are possible, given the `share` that now are.

        Dearer constraints would freeze the chains. The count of broken ones, −ln share, goes as exp(−softness).
        """
        if not share:
            return replace(self, softness=1.5 * self.softness)
        change = np.log(max(-np.log2(share), 1e-3))
        return replace(self, softness=self.softness + float(np.clip(change, *self.softness * _CHANGE)))

    @cached_property
    def softened(self) -> Potentials:
        def soften() -> Potentials:
            soft = for_sweeping(self.potentials)
            for block in constraints(soft.structure):
                table = soft.weights(block)
                np.copyto(table, _least(table) - self.softness, where=table == -np.inf)
            return soft

        return self.potentials.derived((Path, self.softness), soften)

    @cached_property
    def _held(self) -> State | None:
        return self.given if self.given.known.any() else None

    def start(self, key: Key) -> State:
        """A draw from the base."""
        state = random_state(self.potentials.layout, self.given.lanes, key)
        if self.normal is not None:
            state = State(state.codes, self.normal[0] + np.sqrt(self.normal[1]) * state.reals)
        state = self.given.filled(state)
        return state if self.base is None else self.move(state, 0.0, 1, key / "base")

    def move(self, state: State, beta: np.ndarray | float, sweeps: int, key: Key) -> State:
        """Sweeps that leave p_β as it is."""
        heat = Heat(beta, self.base, normal=self.normal)
        return Sweeper.of(self.potentials.structure).run(self.softened, state, sweeps, key, self._held, heat)

    def gain(self, state: State) -> np.ndarray:
        """`[part, lane]`."""
        gain = self.softened.score(state) - (self._uniform if self.base is None else self._log_base(state))
        if self.normal is None:
            return gain
        layout, (mean, variance) = self.potentials.layout, self.normal
        costs = (np.square(state.reals - mean) / variance + np.log(2 * np.pi * variance)) / 2
        gain += layout.by_part(costs * np.isnan(self.given.reals), slice(layout.discrete, None))
        return np.where(np.isfinite(gain), gain, -FORBIDDEN)

    @cached_property
    def _uniform(self) -> np.ndarray:
        return self._over_unknown(-np.log(self.potentials.layout.levels)[:, None])

    def _log_base(self, state: State) -> np.ndarray:
        assert self.base is not None
        columns = self.potentials.layout.offsets[:-1, None] + state.codes
        shared = self.base.shape[1] == 1
        return self._over_unknown(self.base.take(columns) if shared else np.take_along_axis(self.base, columns, 0))

    def _over_unknown(self, values: np.ndarray) -> np.ndarray:
        layout = self.potentials.layout
        return layout.by_part(values * (self.given.codes < 0), slice(layout.discrete))


def _normal(potentials: Potentials, given: State) -> np.ndarray | None:
    """Independent Gaussians for the unknown real cells, with the moments of some short chains."""
    unknown = np.isnan(given.reals)
    if not unknown.any():
        return None
    sweeper, key = Sweeper.of(potentials.structure), Key(0) / "base"
    held = given.repeat(int(np.clip(_PILOT_CELLS // unknown.size, 16, 256)))
    state = sweeper.settled(potentials, held.filled(random_state(potentials.layout, held.lanes, key)), held, key)
    values = sweeper.run(potentials, state, _PILOT_SWEEPS, key, held).reals.reshape(*unknown.shape, -1)
    return np.array([values.mean(2), np.where(unknown, values.var(2), 1)])


def possible(potentials: Potentials, state: State) -> np.ndarray:
    """`[part, lane]`: whether no constraint is broken."""
    bounding = [block for block, gain in curved(potentials.structure) if not gain.curve.powers and block.map.finite]
    return potentials.score(state, [*potentials.structure.hard, *bounding]) > -np.inf


def for_sweeping(potentials: Potentials) -> Potentials:
    """A copy, in single precision if it has matrix products, which that makes several times faster."""
    structure = potentials.structure
    products = structure.has_pairs and not structure.layout.reals
    return structure.at(potentials.theta.astype(np.float32, copy=False) if products else potentials.theta)


def respaced(betas: np.ndarray, lengths: np.ndarray, count: int) -> np.ndarray:
    """`count` inverse temperatures at equal distances, given the `lengths` between the present `betas`."""
    distance = np.append(0, np.cumsum(lengths + 0.02 * lengths.mean() + 1e-12))
    return np.interp(np.linspace(0, distance[-1], count), distance, betas)


def _least(tables: np.ndarray) -> np.ndarray:
    """The least allowed cell of each table, or 0 if it has none."""
    least = tables.min(1, keepdims=True, initial=np.inf, where=tables > -np.inf)
    return np.where(least < np.inf, least, 0)
