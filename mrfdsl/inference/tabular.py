"""Engines that pass messages over a structure's plain tables."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from mrfdsl.family.state import State
from mrfdsl.family.structure import Batch, Potentials
from mrfdsl.inference.beliefs import Beliefs
from mrfdsl.inference.engine import Expectation, Want
from mrfdsl.inference.keys import Key
lazy from mrfdsl.inference.junction import JunctionTree


def log_tables(potentials: Potentials) -> list[np.ndarray]:
    """The values for the groups of `Structure.network`."""
    return potentials.tables(potentials.structure.factored)


def from_beliefs(method: str, beliefs: Beliefs, potentials: Potentials, batch: Batch) -> Expectation:
    """Beliefs about the network, with the cliques that have no variables added, and in terms of θ."""
    structure, dtype = batch.structure, potentials.theta.dtype
    constants = [block for block in structure.tabulated if not block.shape]
    log_z, statistics = beliefs.log_z + potentials.score(batch.state, constants), None
    if beliefs.counts is not None:
        weight = np.where(log_z > -np.inf, batch.weight, 0).astype(dtype)
        counts = [*beliefs.counts, *(block.score_transpose(batch.state, weight) for block in constants)]
        statistics = structure.pull_back([*structure.factored, *constants], counts, dtype)
    return Expectation(method, log_z, beliefs.marginals, statistics)


@dataclass(frozen=True, eq=False)
class Junction:
    """Exact answers by a junction tree."""

    name: ClassVar[str] = "junction-tree"
    tree: JunctionTree

    @property
    def cost(self) -> float:
        return self.tree.cost

    def expect(self, potentials: Potentials, batch: Batch, want: Want) -> Expectation:
        wanted = {"marginals": Want.MARGINALS in want, "counts": Want.STATISTICS in want}
        beliefs = self.tree.expect(log_tables(potentials), batch.state.codes, batch.weight, **wanted)
        return from_beliefs(self.name, beliefs, potentials, batch)

    def maximise(self, potentials: Potentials, given: State) -> State:
        return _like(given, self.tree.maximise(log_tables(potentials), given.codes)[0])

    def sample(self, potentials: Potentials, given: State, lanes: int, key: Key) -> State:
        """`given` has one lane, or `lanes` of them."""
        return _like(given, self.tree.sample(log_tables(potentials), given.codes, lanes, key.generator()))


def _like(given: State, codes: np.ndarray) -> State:
    return State(np.ascontiguousarray(codes, given.codes.dtype), np.empty((0, codes.shape[1])))
