"""Finding the cheapest exact engine for a batch."""

from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np

from mrfdsl.family.pairs import Pairs
from mrfdsl.family.state import State
from mrfdsl.family.structure import Batch, Potentials
from mrfdsl.inference.engine import Engine
from mrfdsl.inference.keys import Key
from mrfdsl.inference.mixture import Mixture
from mrfdsl.inference.summation import Summation
from mrfdsl.inference.tabular import Junction, log_tables
from mrfdsl.resources import memory_budget
lazy from mrfdsl.inference.junction import JunctionTree

QUERY_BUDGET = 3e10  # operations that one question may cost: about a minute
_MOST_MEMORY = 8e9  # bytes in a junction tree


class Exact(Engine, Protocol):
    @property
    def name(self) -> str: ...

    @property
    def cost(self) -> float:
        """Operations per lane."""

    def maximise(self, potentials: Potentials, given: State) -> State: ...

    def sample(self, potentials: Potentials, given: State, lanes: int, key: Key) -> State:
        """`given` has one lane, or `lanes` of them."""


def exact_engine(batch: Batch, budget: float = QUERY_BUDGET, potentials: Potentials | None = None) -> Exact | None:
    """The cheapest exact engine whose work on all of `batch` is within `budget`, if there is one.

    Given `potentials`, the engine may serve only those and this very batch, and their zeros shrink the work.
    """
    state, structure = batch.state, batch.structure
    if np.isnan(state.reals).any():
        return Mixture.plan(batch, budget / state.lanes)
    summation = Summation.plan(batch)
    if not summation.lists:
        return summation
    budget /= state.lanes
    rival = summation.cost / (8 if structure.has_pairs else 1)  # matrix products are cheaper than their count
    junction = None if structure.layout.reals else junction_engine(batch, min(budget, rival), potentials)
    return junction or (summation if summation.cost <= budget else None)


def junction_engine(
    batch: Batch, budget: float, potentials: Potentials | None = None, keep: Sequence[int] = ()
) -> Junction | None:
    """A junction tree that costs at most `budget` in each lane, if one is found."""
    structure, clamped = batch.structure, np.asarray((batch.state.codes >= 0).all(1))
    for block in structure.blocks:
        if isinstance(block, Pairs) and _least_width(block, clamped) > np.log2(max(budget, 1)):
            return None
    values: dict[str, Any] = (
        {"tables": log_tables(potentials), "evidence": batch.state.codes}
        if potentials and batch.state.lanes == 1
        else {}
    )
    tree = JunctionTree(structure.network, clamped, keep, budget=budget, **values)
    # A learner's choice must not depend on the machine, but a query may take the way out that fits it.
    room = min(_MOST_MEMORY, memory_budget()) if potentials and tree.memory > _MOST_MEMORY / 1000 else _MOST_MEMORY
    return Junction(tree) if tree.cost <= budget and tree.memory <= room else None


def _least_width(block: Pairs, clamped: np.ndarray) -> float:
    """A lower bound on the treewidth, from the mean degree: it saves tabulating a hopeless matrix."""
    edges = np.count_nonzero(~clamped[block.scopes].any(1))
    ends = sum(np.count_nonzero(~clamped[side.variables]) for side in {block.left, block.right})
    return edges / max(ends, 1)
