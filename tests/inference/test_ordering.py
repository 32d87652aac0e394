from itertools import combinations, product

import numpy as np
import pytest

from mrfdsl.family.network import Factors, Network
from mrfdsl.inference.incidence import Graph
from mrfdsl.inference.junction.ordering import elimination_order
from mrfdsl.kernels.elimination import eliminate


def order_of(edges, levels=2, budget=1e11):
    edges = np.array(edges, np.int32)
    size = edges.max() + 1
    group = Factors(edges, np.zeros(len(edges), np.int32), 1, (levels, levels))
    network = Network(np.full(size, levels, np.int32), (group,), np.zeros(size, np.int32))
    return elimination_order(network, np.ones(size, bool), budget)


def eliminating(edges, order):
    """Each vertex in turn, with the graph that it leaves."""
    near = {v: set() for v in order}
    for a, b in edges:
        near[a].add(b)
        near[b].add(a)
    for v in order:
        yield v, near
        clique = near.pop(v)
        for u in clique:
            near[u] = (near[u] | clique) - {u, v}


def width(edges, order):
    return max(len(near[v]) for v, near in eliminating(edges, order))


def grid(rows, columns):
    sites = np.random.default_rng(0).permutation(rows * columns).reshape(rows, columns)
    return np.concatenate([np.stack([s[:-1].ravel(), s[1:].ravel()], 1) for s in (sites, sites.T)])


@pytest.mark.parametrize("seed", range(5))
def test_the_fill_counts_stay_exact(seed):
    edges = np.array(list(combinations(range(25), 2)), np.int32)
    edges = edges[np.random.default_rng(seed).random(len(edges)) < 0.2]
    graph, ones = Graph.among(np.ones(25, bool), edges), np.ones(25)
    order, cost = eliminate(np.inf)(graph.start, graph.neighbour, ones, ones, 0.0, 0 * ones, np.inf)
    for v, near in eliminating(edges, order):
        fill = {u: sum(b not in near[a] for a, b in combinations(near[u], 2)) for u in near}
        assert fill[v] == min(fill.values())
        cost -= 2 ** (len(near[v]) + 1)
    assert cost == 0


def test_a_tree_has_width_one():
    edges = [(v, np.random.default_rng(v).integers(v)) for v in range(1, 500)] * 2
    assert width(edges, order_of(edges)) == 1


def test_a_grid_is_swept():
    assert width(grid(18, 18), order_of(grid(18, 18))) == 18


def test_a_long_strip_is_not_mistaken_for_a_hopeless_grid():
    assert width(grid(3, 4000), order_of(grid(3, 4000))) == 3


@pytest.mark.parametrize(
    ("edges", "levels"),
    [(grid(200, 200), 2), (list(combinations(range(159), 2)), 21), (list(product(range(99), range(99, 160))), 2)],
)
def test_gives_up_on_a_hopeless_graph(edges, levels):
    assert order_of(edges, levels) is None
