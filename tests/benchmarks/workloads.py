"""Models with made-up data, small and large: the shared ones, and some off the beaten path.

Each function takes a scale, 0 or 1, and gives the model and its data.
"""

import networkx as nx
import numpy as np
from harness import model
from scipy import sparse

import mrfdsl

WORKLOADS = {}


def workload(function):
    WORKLOADS[function.__name__] = function
    return function


def levels(shape, count=2):
    """Levels that are uneven, and correlated within each example."""
    rng = np.random.default_rng(0)
    shared = rng.random((shape[0], *[1] * (len(shape) - 1)), np.float32)
    return ((rng.random(shape, np.float32) * 0.75 + shared / 4) ** 1.5 * count).astype(np.int16)


def normal(*shape):
    return np.random.default_rng(0).normal(size=shape)


def sentences(count, labels, attributes):
    rng = np.random.default_rng(0)
    for length in rng.integers(3, 30, count):
        label = rng.integers(labels, size=length)
        picked = (rng.zipf(1.3, (length, 12)) + label[:, None] * (np.arange(12) < 3)) % attributes
        cells = np.arange(length).repeat(12), picked.ravel()
        yield {"label": label, "value": sparse.csr_array((np.ones(picked.size), cells), (length, attributes))}


@workload
def autologistic(large):
    side = (12, 200)[large]
    (x, y), (altitude, temperature) = np.indices((side, side)).reshape(2, -1), normal(2, side**2)
    sites = {"obs": levels((1, side**2))[0], "X": x, "Y": y, "altitude": altitude, "temperature": temperature}
    return model("autologistic"), [sites]


@workload
def chain_crf(large):
    return model("chain_crf"), list(sentences((20, 3000)[large], 9, (50, 5000)[large]))


@workload
def chunker(large):
    rng = np.random.default_rng(0)
    words = [rng.zipf(1.2, length) % 9000 for length in rng.integers(3, 30, (20, 3000)[large])]
    return model("chunker"), [
        {"word": w, "pos": w % 30, "chunk": (w + rng.integers(2, size=len(w))) % 12} for w in words
    ]


@workload
def colouring(large):
    graph = nx.random_regular_graph(3, (12, 600)[large], seed=0)
    return model("colouring", Node=list(graph), Edge=graph), None


@workload
def dbm(large):
    return model("dbm", K1=(6, 200)[large], K2=(4, 100)[large]), levels(((200, 12), (10_000, 600))[large])


@workload
def denoise(large):
    clean = 2 * levels(((5, 6, 6), (60, 40, 40))[large]) - 1
    return model("denoise"), {"clean": clean, "noisy": clean + normal(*clean.shape)}


@workload
def double_well(large):
    x, y = np.tanh(2 * normal(2, (300, 300_000)[large]))
    return model("double_well"), {"x": x + y / 5, "y": y}


@workload
def four_cycle(large):
    return model("four_cycle"), dict(zip("abcd", levels(((100, 10**6)[large], 4)).T, strict=True))


@workload
def gaussian(large):
    return model("gaussian"), normal((100, 500_000)[large], 5)


@workload
def ising(large):
    return model("ising", ridge=1), levels(((300, 10), (20_000, 200))[large])


@workload
def latent_class(large):
    return model("latent_class", K=(2, 8)[large]), levels(((300, 6), (20_000, 40))[large], 4)


@workload
def lattice(large):
    side = (4, 100)[large]
    return model("lattice", N=side), {"s": 2 * levels((200, side, side)) - 1}


@workload
def mixed(large):
    rows = (300, 200_000)[large]
    return model("mixed"), {"z": normal(rows, 2), "c": levels((rows, 5), 6)}


@workload
def protein(large):
    return model("protein"), np.array(list("-ACDEFGHIKLMNPQRSTVWY"))[levels(((100, 4), (4000, 80))[large], 21)]


@workload
def rbm(large):
    return model("rbm", K=(6, 400)[large]), levels(((200, 12), (10_000, 600))[large])


@workload
def smokers(large):
    people = (3, 60)[large]
    data = {"smokes": levels((100, people)), "cancer": levels((100, people))[::-1]}
    return model("smokers", Person=list(range(people))), data | {"friends": levels((100, people, people))}


@workload
def sparse_network(large):
    return model("sparse_network"), levels(((300, 5), (5000, 30))[large], 4)


@workload
def survey(large):
    answers = np.array(["no", "yes"])[levels(((100, 10**6)[large], 3))]
    return model("survey"), dict(zip(("alcohol", "cigarettes", "marijuana"), answers.T, strict=True))


@workload
def triples(large):
    return model("triples"), levels(((300, 6), (5000, 30))[large])


@workload
def three_states(large):
    side = (3, 100)[large]
    text = f"""
        var s[{side}, {side}]: 3
        clique (s[i, j], s[i + 1, j]) for i in {side}, j in {side} with shared
        clique (s[i, j], s[i, j + 1]) for i in {side}, j in {side} with shared
    """
    return mrfdsl.parse(text), {"s": levels((100, side, side), 3)}


@workload
def hubs(large):
    graph = nx.barabasi_albert_graph((10, 3000)[large], 3, seed=0)
    text = "set Node\nset Edge\nvar x[Node]: bit\nclique (x[i], x[j]) for i, j in Edge with l2(1)"
    return mrfdsl.parse(text, Node=list(graph), Edge=graph), {"x": levels((1000, len(graph)))}


@workload
def cardinalities(large):
    count = (5, 60)[large]
    text = "set Item = columns\nvar x[Item]: levels\nclique (x[i], x[j]) for i, j in pairs(Item) with l2(1)"
    return mrfdsl.parse(text), levels(((300, 10_000)[large], count), 2 + np.arange(count) % 9)


@workload
def huge_grid(large):
    side = (6, 400)[large]
    return model("lattice", N=side), {"s": 2 * levels((1, side, side)) - 1}


def machine(visible, hidden, potential, large):
    pixels, units = ((10, 4), (300, 200))[large]
    return mrfdsl.parse(f"""
        var v[{pixels}]: {visible}
        hidden h[{units}]: {hidden}
        param W[{pixels}, {units}]
        clique (v[i]) for i in {pixels}
        clique (h[j]) for j in {units}
        clique (v[i], h[j]) for i in {pixels}, j in {units}{potential}
    """), ((200, 10_000)[large], pixels)


@workload
def categorical_rbm(large):
    found, shape = machine(5, 2, "", large)
    return found, levels(shape, 5)


@workload
def spin_rbm(large):
    found, shape = machine("spin", "spin", ": W[i, j] * v[i] * h[j]", large)
    return found, 2 * levels(shape) - 1


@workload
def many_labels(large):
    return model("chain_crf"), list(sentences((20, 300)[large], 200, (300, 3000)[large]))


@workload
def many_lines(large):
    count = (20, 10_000)[large]
    lines = [f"var x[{count + 1}]: bit", *(f"clique (x[{k // 2}], x[{k + 1}])" for k in range(count))]
    return mrfdsl.parse("\n".join(lines)), {"x": levels((200, count + 1))}
