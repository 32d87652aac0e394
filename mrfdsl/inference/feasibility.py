"""Whether a model's hard constraints let single-site moves reach every possible state."""

import numpy as np

from mrfdsl.family.state import FREE
from mrfdsl.family.structure import Potentials, Structure
from mrfdsl.family.tables import Tables

_MOST_ROUNDS = 2000


def constraints(structure: Structure) -> list[Tables]:
    """The blocks that forbid some states of discrete variables."""
    return [block for block in structure.hard if isinstance(block, Tables) and block.shape and not block.gain]


def refuge(potentials: Potentials, given: np.ndarray | None = None) -> np.ndarray | None:
    """Levels that any possible state can walk to, one variable at a time; None if none were found.

    If they exist, no constraint can trap a Gibbs sampler. A variable takes its level once moving there
    can break no constraint, whatever the unsettled variables are. One in no constraint stays FREE.
    `given` has the level of each variable that cannot move, and FREE elsewhere.
    """
    layout, blocks = potentials.layout, constraints(potentials.structure)
    allowed = [table > -np.inf for table in potentials.tables(blocks)]
    settled = np.full(layout.discrete, FREE) if given is None else given.astype(np.int64)
    pending = np.zeros(layout.discrete, bool)
    for block in blocks:
        pending[block.scopes] = True
    pending &= settled < 0
    stirred, owner = pending, np.repeat(np.arange(layout.discrete), layout.levels)
    for _ in range(_MOST_ROUNDS):
        if not stirred.any():
            break
        safe = stirred[owner]
        for block, tables in zip(blocks, allowed, strict=True):
            for place in range(len(block.shape)):
                cliques = np.flatnonzero(stirred[block.scopes[:, place]])
                clique, level = np.nonzero(_risky(tables, block.which[cliques], settled[block.scopes[cliques]], place))
                safe[layout.offsets[block.scopes[cliques[clique], place]] + level] = False
        columns = np.flatnonzero(safe)[::-1]
        settled[owner[columns]] = columns - layout.offsets[owner[columns]]
        moved, pending, stirred = pending & (settled >= 0), pending & (settled < 0), np.zeros_like(pending)
        for block in blocks:
            stirred[block.scopes[moved[block.scopes].any(1)]] = True
        stirred &= pending
    return None if pending.any() else settled


def _risky(allowed: np.ndarray, which: np.ndarray, settled: np.ndarray, place: int) -> np.ndarray:
    """`[clique, level]`: whether moving the member at `place` there could break a clique that holds."""
    kinds, kind = np.unique(np.column_stack([which, settled]), axis=0, return_inverse=True)
    tables = allowed[kinds[:, 0]]
    risk = ~tables & tables.any(place + 1, keepdims=True)
    for p, size in enumerate(tables.shape[1:]):
        level = kinds[:, [p + 1]]
        fits = (level < 0) | (level == np.arange(size))
        risk &= np.expand_dims(fits, tuple(axis for axis in range(1, tables.ndim) if axis != p + 1))
    return risk.any(tuple(axis for axis in range(1, tables.ndim) if axis != place + 1))[kind]
