"""Ruling out states before any sum is taken."""

from collections.abc import Sequence

import numpy as np

from mrfdsl.family.network import Network

_MOST_ROUNDS = 50


def possible_states(network: Network, tables: Sequence[np.ndarray], evidence: np.ndarray) -> np.ndarray:
    """A flag for each column, by arc consistency with one lane of evidence.

    A state is ruled out when some factor gives it no weight beside the states that are left to the others.
    """
    first = network.offsets[:-1]
    given = np.repeat(evidence, network.levels)
    alive = (given < 0) | (given == np.arange(len(given)) - np.repeat(first, network.levels))
    constraints = []
    for group, table in zip(network.groups, tables, strict=True):
        allowed = table.reshape(group.count, *group.shape) > -np.inf
        if not allowed.all():
            strict = np.logical_not(allowed.reshape(group.count, -1).all(axis=1))[group.which]
            constraints.append((group.scopes[strict], group.which[strict], allowed))
    changed = np.ones(len(first), bool)
    for _ in range(_MOST_ROUNDS):
        before = alive.copy()
        for scopes, which, allowed in constraints:
            touched = changed[scopes].any(axis=1)
            if touched.any():
                _revise(alive, first[scopes[touched]], allowed[which[touched]])
        if (before == alive).all():
            break
        changed = np.logical_or.reduceat(before != alive, first)
    return alive


def _revise(alive: np.ndarray, first: np.ndarray, allowed: np.ndarray) -> None:
    places = range(1, allowed.ndim)
    columns = [first[:, k - 1, None] + np.arange(allowed.shape[k]) for k in places]
    others = [tuple(j for j in places if j != k) for k in places]
    for column, axes in zip(columns, others, strict=True):
        allowed &= np.expand_dims(alive[column], axes)
    for column, axes in zip(columns, others, strict=True):
        alive[column[~allowed.any(axis=axes)]] = False
