"""Distributions that are quick to fit, to draw from and to score: the noise of noise-contrastive estimation."""

from dataclasses import dataclass

import numpy as np
lazy from scipy.sparse.csgraph import breadth_first_order, minimum_spanning_tree

from mrfdsl.family.state import Layout, State
from mrfdsl.family.structure import Batch
from mrfdsl.learners.geometry import Rates
from mrfdsl.resources import require_memory, spans

_CELLS = 1 << 22
_MOST_JOINED = 3000


@dataclass(frozen=True, eq=False)
class Noise:
    """A tree over the discrete variables, and a Gaussian over the real ones whose mean is linear in the levels."""

    layout: Layout
    links: list[tuple[int, int, np.ndarray]]  # parents first: a variable, its parent, and p[parent's level, level]
    means: np.ndarray  # [real variable, 1]
    effects: np.ndarray  # [real variable, column]
    scales: np.ndarray  # [real variable, 1]
    root: np.ndarray  # the Cholesky factor of the covariance, in units of `scales`

    @staticmethod
    def of(batch: Batch, independent: bool) -> Noise:
        """The Chow-Liu tree and the Gaussian that suit complete examples best, with one imaginary example added.

        Past `_MOST_JOINED` columns, the variables are independent in any case.
        """
        layout, rates, columns = batch.structure.layout, Rates.of(batch), batch.structure.layout.columns
        means, scales, size = rates.means[:, None], np.sqrt(rates.variances[:, None]), columns + layout.reals
        if independent or size > _MOST_JOINED:
            require_memory(24.0 * layout.reals * size, "The noise", "Use --learner pseudolikelihood")
            links = [_alone(layout, variable, rates.shares) for variable in range(layout.discrete)]
            return Noise(layout, links, means, np.zeros((layout.reals, columns)), scales, np.eye(layout.reals))
        require_memory(40.0 * size**2, "Fitting the noise", "Use --opt noise=independent")
        centre = np.append(rates.shares, np.zeros(layout.reals))
        products = np.outer(centre, centre) + np.diag(
            np.append(rates.shares * (1 - rates.shares), np.ones(layout.reals))
        )
        weight = batch.weight[0] * max(1, batch.state.lanes / batch.total)
        for span in spans(batch.state.lanes, _CELLS // size + 1):
            state = batch.state.take(span)
            values = np.vstack([state.indicators(layout), (state.reals - means) / scales])
            products += (values * weight[span]) @ values.T
        products /= weight.sum() + 1
        effects = np.linalg.solve(products[:columns, :columns], products[:columns, columns:]).T
        root = np.linalg.cholesky(products[columns:, columns:] - effects @ products[:columns, columns:])
        return Noise(layout, _tree(layout, products[:columns, :columns], rates.shares), means, effects, scales, root)

    def _shift(self, state: State) -> np.ndarray:
        shift = np.zeros((self.layout.reals, state.lanes))
        for start, codes in zip(self.layout.offsets, state.codes if self.layout.reals else (), strict=False):
            shift += self.effects[:, start + codes]
        return shift

    def draw(self, lanes: int, rng: np.random.Generator) -> State:
        state = self.layout.blank(lanes)
        state.codes[:] = 0
        for variable, parent, table in self.links:
            ends = table.cumsum(1)[state.codes[parent], :-1]
            state.codes[variable] = (ends < rng.random((lanes, 1))).sum(1)
        standard = self._shift(state) + self.root @ rng.standard_normal(state.reals.shape)
        return State(state.codes, self.means + self.scales * standard)

    def log_density(self, state: State) -> np.ndarray:
        white = np.linalg.solve(self.root, (state.reals - self.means) / self.scales - self._shift(state))
        total = -(white**2 + np.log(2 * np.pi)).sum(0) / 2 - np.log(np.diag(self.root) * self.scales[:, 0]).sum()
        for variable, parent, table in self.links:
            total += np.log(table)[state.codes[parent], state.codes[variable]]
        return total


def _alone(layout: Layout, variable: int, shares: np.ndarray) -> tuple[int, int, np.ndarray]:
    """A root is its own parent, with all its rows alike."""
    own = shares[layout.offsets[variable] : layout.offsets[variable + 1]]
    return variable, variable, np.tile(own, (len(own), 1))


def _tree(layout: Layout, joint: np.ndarray, shares: np.ndarray) -> list[tuple[int, int, np.ndarray]]:
    """The spanning tree of greatest mutual information."""
    if not layout.discrete:
        return []
    first, columns = layout.offsets[:-1], [slice(*layout.offsets[v : v + 2]) for v in range(layout.discrete)]
    mutual = np.add.reduceat(np.add.reduceat(joint * np.log(joint / np.outer(shares, shares)), first), first, 1)
    order, parents = breadth_first_order(minimum_spanning_tree(np.triu(mutual.max() + 1 - mutual, 1)), 0, False)
    links = [_alone(layout, 0, shares)]
    for variable in order[1:].tolist():
        table = joint[columns[parents[variable]], columns[variable]]
        links.append((variable, int(parents[variable]), table / table.sum(1, keepdims=True)))
    return links
