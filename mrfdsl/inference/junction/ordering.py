"""The order in which variables are summed out, which decides what exact inference costs."""

import numpy as np

from mrfdsl.family.network import Network
from mrfdsl.inference.incidence import Graph, edges_of
from mrfdsl.kernels.elimination import eliminate, peel
from mrfdsl.kernels.tapes import LONG

_PROBE = 5_000  # vertices in the patch that is tried before a larger graph
_CELLS_PER_EDGE = 300  # a trial order takes as long as this many cells of inference, for each edge
_BLIND_EFFORT, _MOST_EFFORT = 2e8, 1e9  # in cells: while no order is within the budget, and once one is
_MOST_TRIALS = 2_000


def elimination_order(network: Network, free: np.ndarray, budget: float) -> np.ndarray | None:
    """The variables marked `free` in a good order, or None if none is found within `budget` cells.

    Trees that hang off the graph go first, since they add no edge. Only the core needs a search.
    """
    edges = edges_of(network)
    graph = Graph.among(free, edges)
    trees = graph.variables[peel(graph.size)(graph.start, graph.neighbour)]
    if len(trees) == len(graph.variables):
        return trees
    in_core = free.copy()
    in_core[trees] = False
    core = Graph.among(in_core, edges) if len(trees) else graph
    if len(core.variables) > 2 * _PROBE:
        patch = np.zeros_like(free)
        patch[core.variables[core.spreading_from(np.arange(len(core.variables)))[:_PROBE]]] = True
        if _search(Graph.among(patch, edges), network.levels, budget, trials=2) is None:
            return None
    order = _search(core, network.levels, budget, _MOST_TRIALS)
    return None if order is None else np.concatenate([trees, order])


def _search(graph: Graph, levels: np.ndarray, budget: float, trials: int) -> np.ndarray | None:
    """The best of min-fill, sweeps and randomised min-fill, tried until that has cost as much as the best."""
    bits = np.log2(levels[graph.variables], dtype=np.float64)
    vertices = len(bits)
    if (np.diff(graph.start).min() + 1) * bits.min() > np.log2(max(budget, 1)):
        return None
    rng = np.random.default_rng(0)
    best, least = None, budget
    for trial in range(trials):
        # The cells of a long tape go twice as fast.
        effort = _BLIND_EFFORT if best is None else min((least + min(least, LONG)) / 2, _MOST_EFFORT)
        if trial * graph.size * _CELLS_PER_EDGE > effort and (best is not None or trial > 1):
            break
        if trial == 0:
            rule = np.ones(vertices), 1e-3, np.zeros(vertices)
        elif trial % 16 == 1:
            rule = np.zeros(vertices), 0.0, _sweep(graph, rng)
        else:
            rule = rng.uniform(1, 1 + rng.random(), vertices), rng.random() ** 2, rng.random(vertices)
        order, cost = eliminate(graph.size * 4)(graph.start, graph.neighbour, bits, *rule, float(least))
        if cost <= least:
            best, least = graph.variables[order], cost
    return best


def _sweep(graph: Graph, rng: np.random.Generator) -> np.ndarray:
    """Each vertex's place in a front that crosses the graph from a far corner (Cuthill and McKee)."""
    order = rng.permutation(len(graph.variables))
    for _ in range(3):
        order = graph.spreading_from(order)[::-1]
    return np.argsort(order).astype(np.float64)
