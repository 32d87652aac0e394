"""Exact sums by listing some unknown cells, and summing an independent set of others in closed form.

With nothing unknown this is counting. With an RBM's hidden layer unknown, it is one product. With all of
an RBM unknown, it lists the smaller layer.
"""

from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import ClassVar

import numpy as np

from mrfdsl.family.pairs import Pairs
from mrfdsl.family.state import State
from mrfdsl.family.structure import Batch, Potentials, Structure
from mrfdsl.inference.completions import Completions
from mrfdsl.inference.conditionals import covering, entropy, probabilities
from mrfdsl.inference.engine import Expectation, Want
from mrfdsl.inference.keys import Key
from mrfdsl.resources import parallel_map, spans

_CELLS = 1 << 19  # of a field: what one task works on


@dataclass(frozen=True, eq=False)
class Summation:
    name: ClassVar[str] = "summation"
    structure: Structure
    summed: np.ndarray  # a mask of variables, no two of which share a clique
    cost: float  # operations per lane
    lists: bool  # whether any cell is to be listed

    @staticmethod
    def plan(batch: Batch) -> Summation:
        """For a batch whose real variables are all known."""
        structure, shares = batch.structure, batch.state.unknown_shares
        layout, bits = structure.layout, np.log2(structure.layout.levels)
        summed = _independent(structure, np.append(shares * (bits + 1e-9), np.zeros(layout.reals)))
        listed = (shares > 0) & ~summed[: layout.discrete]
        if not listed.any():
            return Summation(structure, summed, structure.work, False)
        if layout.parts > 1:
            return Summation(structure, summed, np.inf, True)
        always, sometimes = listed & (shares == 1), listed & (shares < 1)
        completions = np.exp2(
            np.minimum(bits[always].sum() + bits[sometimes] @ (batch.state.codes[sometimes] < 0), 200)
        )
        return Summation(structure, summed, float(completions.mean()) * structure.work, True)

    @cached_property
    def _stretch(self) -> slice:
        return covering(self.summed)

    def soften(self, potentials: Potentials, state: State) -> State:
        """`state` with the distribution of its unknown cells, all of which are in the independent set."""
        if self._stretch.start == self._stretch.stop:
            return state
        return self.normalised(state, self.field(potentials, state))

    def field(self, potentials: Potentials, state: State, reused: np.ndarray | None = None) -> np.ndarray:
        """The logits of the independent set. In a `reused` field, only their rows are cleared."""
        if reused is not None:
            reused[potentials.layout.rows_of(self._stretch)].fill(0)
        blank = state.softened(_zeros(potentials.layout.columns, state.lanes, potentials.theta.dtype))
        return potentials.field(blank, self.summed, add_to=reused)

    def normalised(self, state: State, field: np.ndarray) -> State:
        return state.softened(probabilities(self.structure.layout, field, self._stretch))

    def _log_z(self, potentials: Potentials, soft: State) -> np.ndarray:
        """Mean score plus entropy, which is exact for the distributions of `soften`."""
        score, layout = potentials.score(soft), potentials.layout
        if soft.soft is None:
            return score
        unknown = soft.codes < 0
        if self.structure.hard:
            dead = unknown & (np.add.reduceat(soft.soft, layout.offsets[:-1]) == 0)
            score[layout.by_part(dead, slice(layout.discrete)) > 0] = -np.inf
        return score + entropy(layout, soft.soft, unknown, self._stretch)

    def _completions(self, state: State) -> Completions:
        return Completions.of(state, self.structure.layout, ~self.summed[: len(state.codes)])

    def _cuts(self, lanes: int) -> list[slice]:
        return spans(lanes, max(_CELLS // max(self.structure.layout.rows, 1), 256))

    def _shares(self, potentials: Potentials, completions: Completions) -> tuple[np.ndarray, np.ndarray]:
        """Each lane's log Z, and each completion's share of it."""
        scores = np.concatenate(
            parallel_map(
                lambda cut: self._log_z(potentials, self.soften(potentials, completions.take(cut)))[0],
                self._cuts(completions.count),
            )
        )
        first, owner = completions.starts[:-1], completions.owner
        top = np.maximum(np.maximum.reduceat(scores, first), np.finfo(float).min)
        shares = np.exp(scores - top[owner])
        totals = np.add.reduceat(shares, first)
        with np.errstate(divide="ignore"):
            return (top + np.log(totals))[None], shares / np.maximum(totals, 1)[owner]

    def expect(self, potentials: Potentials, batch: Batch, want: Want) -> Expectation:
        structure, dtype = self.structure, potentials.theta.dtype
        if not self.lists:
            soft = self.soften(potentials, batch.state)
            return Expectation(
                self.name,
                self._log_z(potentials, soft) if Want.LOG_Z in want else None,
                soft.indicators(structure.layout, dtype=dtype) if Want.MARGINALS in want else None,
                structure.statistics(soft, batch.weight.astype(dtype)) if Want.STATISTICS in want else None,
            )
        completions = batch.state.derived(self, lambda: self._completions(batch.state))
        log_z, shares = self._shares(potentials, completions)
        marginals = np.zeros((batch.state.lanes, structure.layout.columns)) if Want.MARGINALS in want else None
        statistics = np.zeros(structure.size, dtype) if Want.STATISTICS in want else None

        def average(cut: slice) -> tuple[np.ndarray, np.ndarray | float, np.ndarray | float]:
            soft, owner = self.soften(potentials, completions.take(cut)), completions.owner[cut]
            lanes, first = np.unique(owner, return_index=True)
            return (
                lanes,
                0
                if marginals is None
                else np.add.reduceat(soft.indicators(structure.layout) * shares[cut], first, 1).T,
                0
                if statistics is None
                else structure.statistics(soft, (batch.weight[:, owner] * shares[cut]).astype(dtype)),
            )

        cuts = self._cuts(completions.count) if want != Want.LOG_Z else []
        for some in spans(len(cuts), 16):
            for lanes, marginal, statistic in parallel_map(average, cuts[some]):
                if marginals is not None:
                    marginals[lanes] += marginal
                if statistics is not None:
                    statistics += statistic
        return Expectation(self.name, log_z, None if marginals is None else marginals.T, statistics)

    def sample(self, potentials: Potentials, given: State, lanes: int, key: Key) -> State:
        """`given` has one lane, or `lanes` of them."""
        rng, completions = key.generator(), self._completions(given)
        chosen = np.arange(lanes) % given.lanes
        if self.lists:
            chosen = completions.drawn(self._shares(potentials, completions)[1], lanes, rng)
        return State.join([self._pick(potentials, completions.take(chosen[cut]), rng) for cut in self._cuts(lanes)])

    def maximise(self, potentials: Potentials, given: State) -> State:
        completions = self._completions(given)
        chosen = np.arange(given.lanes)
        if self.lists:
            best = parallel_map(
                lambda cut: potentials.score(self._pick(potentials, completions.take(cut)))[0],
                self._cuts(completions.count),
            )
            chosen = completions.best(np.concatenate(best))
        return State.join([self._pick(potentials, completions.take(chosen[cut])) for cut in self._cuts(given.lanes)])

    def _pick(self, potentials: Potentials, state: State, rng: np.random.Generator | None = None) -> State:
        """Fill in the independent set with draws or, with no generator, with its most probable levels."""
        layout, soft, codes = self.structure.layout, self.soften(potentials, state), state.codes.copy()
        if soft.soft is None:
            return soft
        for run in layout.runs(self._stretch):
            chances = layout.by_level(soft.soft, run)
            if rng:
                left, levels = rng.random(codes[run].shape, chances.dtype), np.zeros_like(codes[run])
                for level in range(chances.shape[1] - 1):
                    left -= chances[:, level]
                    levels += (left >= 0).view(np.int8)
                if self.structure.hard:  # rounding must not reach a last level that is impossible
                    levels = np.minimum(levels, chances.shape[1] - 1 - (chances[:, ::-1] > 0).argmax(1))
            codes[run] += (codes[run] < 0) * ((levels if rng else chances.argmax(1).astype(codes.dtype)) - codes[run])
        return State(codes, soft.reals)


@lru_cache(4)
def _zeros(rows: int, lanes: int, dtype: np.dtype) -> np.ndarray:
    """Never written to, and so shared."""
    return np.zeros((rows, lanes), dtype)


def _independent(structure: Structure, worth: np.ndarray) -> np.ndarray:
    """A mask of variables of much `worth`, no two of which share a clique."""
    chosen = worth > 0
    if not chosen.any():
        return chosen
    for block in structure.blocks:
        if isinstance(block, Pairs):
            left, right = block.left.variables, block.right.variables
            if block.within:
                chosen[left] &= np.arange(left.stop - left.start) == (worth * chosen)[left].argmax()
            else:
                chosen[min(left, right, key=lambda side: worth[side] @ chosen[side])] = False
    scopes = [b.scopes.T.copy() for b in structure.blocks if not isinstance(b, Pairs) and len(b.shape) > 1]
    rivalry, rank = np.zeros(len(worth)), np.empty(len(worth), int)
    for scope in scopes:
        own = (worth * chosen).take(scope)
        rivalry += np.bincount(scope.ravel(), (own.sum(0) - own).ravel(), len(worth))
    rank[np.argsort(worth / (worth + rivalry + 1e-300), kind="stable")] = np.arange(len(worth))
    for scope in scopes:
        ranks = np.where(chosen, rank, -1).take(scope)
        chosen[scope[ranks < ranks.max(0)]] = False
    return chosen
