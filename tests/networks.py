"""Random networks, and their answers by visiting every state."""

from dataclasses import dataclass
from itertools import product

import numpy as np

from mrfdsl.family.network import Factors, Network


def network_of(levels, *factors):
    """A network and its log-tables from pairs (scope, weights), one group for each."""
    groups, tables = [], []
    for scope, weights in factors:
        shape = tuple(levels[v] for v in scope)
        groups.append(Factors(np.array([scope], np.int32), np.zeros(1, np.int32), 1, shape))
        with np.errstate(divide="ignore"):
            tables.append(np.log(np.array(weights, float)).reshape(1, *shape))
    return Network(np.array(levels, np.int32), tuple(groups), np.zeros(len(levels), np.int32)), tables


def random_network(rng, parts=2, size=5, zeros=0.1, spread=1.0, tree=False):
    """Mixed levels and arities, unsorted and repeated scopes, and shared tables."""
    levels = rng.choice([1, 2, 2, 2, 3, 4], parts * size).astype(np.int32)
    part = rng.permutation(np.arange(parts * size) % parts).astype(np.int32)
    by_shape = {}
    for p in range(parts):
        members = np.flatnonzero(part == p)
        scopes = [[v] for v in members if rng.random() < 0.6]
        reached = 1
        while tree and reached < size:
            new = members[reached : reached + rng.integers(1, 3)]
            scopes.append(rng.permutation([rng.choice(members[:reached]), *new]))
            reached += len(new)
        for _ in range(0 if tree else rng.integers(2 * size)):
            scopes.append(rng.choice(members, rng.integers(2, 4), replace=False))
        for scope in scopes:
            by_shape.setdefault(tuple(levels[scope].tolist()), []).append(scope)
    groups, tables = [], []
    for shape, scopes in by_shape.items():
        count = int(rng.integers(1, len(scopes) + 1))
        which = rng.integers(count, size=len(scopes), dtype=np.int32)
        groups.append(Factors(np.array(scopes, np.int32), which, count, shape))
        table = spread * rng.normal(size=(count, *shape))
        tables.append(np.where(rng.random(table.shape) < zeros, -np.inf, table))
    return Network(levels, tuple(groups), part, parts), tables


def random_evidence(rng, network, lanes, share=0.25):
    states = rng.integers(network.levels[:, None], size=(len(network.levels), lanes))
    return np.where(rng.random(states.shape) < share, states, -1)


def score(network, tables, states, part):
    """The log-weight of one part in each column of `states[variable, …]`."""
    total = np.zeros(states.shape[1:])
    for group, table in zip(network.groups, tables, strict=True):
        for scope, which in zip(group.scopes, group.which, strict=True):
            if network.part[scope[0]] == part:
                total += table[which][tuple(states[scope])]
    return total


def all_states(network, given, part):
    choices = [
        [max(state, 0)] if state >= 0 or owner != part else range(count)
        for state, count, owner in zip(given, network.levels, network.part, strict=True)
    ]
    return np.array(list(product(*choices))).T


@dataclass
class Truth:
    log_z: np.ndarray
    best: np.ndarray
    marginals: np.ndarray
    counts: list


def enumerate_all(network, tables, evidence, weight):
    first = np.cumsum([0, *network.levels])
    log_z, best = np.full((2, *weight.shape), -np.inf)
    truth = Truth(log_z, best, np.zeros((first[-1], weight.shape[1])), [np.zeros(t.shape) for t in tables])
    for part, lane in np.ndindex(weight.shape):
        states = all_states(network, evidence[:, lane], part)
        scores = score(network, tables, states, part)
        if scores.max() == -np.inf:
            continue
        best[part, lane], log_z[part, lane] = scores.max(), np.logaddexp.reduce(scores)
        p = np.exp(scores - log_z[part, lane])
        for v in np.flatnonzero(network.part == part):
            np.add.at(truth.marginals[:, lane], first[v] + states[v], p)
        for group, counts in zip(network.groups, truth.counts, strict=True):
            for scope, which in zip(group.scopes, group.which, strict=True):
                if network.part[scope[0]] == part:
                    np.add.at(counts[which], tuple(states[scope]), weight[part, lane] * p)
    return truth


def assert_beliefs(beliefs, truth, tolerance=1e-9):
    close = {"atol": tolerance, "rtol": tolerance, "equal_nan": False}
    np.testing.assert_allclose(beliefs.log_z, truth.log_z, **close)
    np.testing.assert_allclose(beliefs.marginals, truth.marginals, **close)
    for found, expected in zip(beliefs.counts, truth.counts, strict=True):
        np.testing.assert_allclose(found, expected, **close)
