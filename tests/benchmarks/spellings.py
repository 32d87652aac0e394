"""One model, written in several ways, against its fastest spelling."""

from functools import partial

import numpy as np
from harness import benchmark, by_turns
from workloads import levels

import mrfdsl

ISING = "var x[150]: bit\nparam h[150]\nclique (x[i]) for i in 150: h[i] * x[i]\n"
COUPLED = "param J[pairs(150)]\nclique (x[i], x[j]) for i, j in pairs(150): "
POTTS = "var x[50]: 12\nclique (x[i]) for i in 50\n"
SITES = "clique (x[i], x[j]) for i, j in pairs(50)"
RBM = "var v[400]: bit\nhidden h[200]: bit\nclique (v[i]) for i in 400\nclique (h[j]) for j in 200\n"
LAYERS = "clique (v[i], h[j]) for i in 400, j in 200"


def grid(ending):
    others = "s[i + 1, j]", "s[i, j + 1]"
    return "\n".join(f"clique (s[i, j], {other}) for i in 80, j in 80{ending.format(other)}" for other in others)


# By model: its data, the learner, the text that its spellings share, and the rest of each.
MODELS = {
    "Ising": (
        levels((20_000, 150)),
        {"learner": "pseudolikelihood", "max_iter": 15},
        ISING,
        {
            "products": COUPLED + "J[i, j] * x[i] * x[j]",
            "another order": COUPLED + "x[j] * x[i] * J[j, i]",
            "logic": COUPLED + "J[i, j] if x[i] and x[j] else 0",
            "agreement": COUPLED + "J[i, j] * (x[i] == x[j])",
            "a test": "param J[150, 150]\nclique (x[i], x[j]) for i in 150, j in 150 if i < j: J[i, j] * x[i] * x[j]",
            "tables": "clique (x[i], x[j]) for i, j in pairs(150)",
        },
    ),
    "Potts": (
        levels((5000, 50), 12),
        {"learner": "pseudolikelihood", "max_iter": 15},
        POTTS,
        {
            "tables": SITES,
            "indexed": f"param J[pairs(50), 12, 12]\n{SITES}: J[i, j, x[i], x[j]]",
            "levels first": f"param J[12, 12, pairs(50)]\n{SITES}: J[x[i], x[j], i, j]",
        },
    ),
    "Agreement": (
        levels((5000, 50), 6),
        {"learner": "pseudolikelihood", "max_iter": 15},
        f"var x[50]: 6\nconst same[6, 6] = {np.eye(6).tolist()}\nparam J[pairs(50)]\n{SITES}: ",
        {
            "a test": "J[i, j] * (x[i] == x[j])",
            "logic": "J[i, j] if x[i] == x[j] else 0",
            "indexed": "J[i, j] * same[x[i], x[j]]",
            "a sum": "sum(J[i, j] * (x[i] == a) * (x[j] == a) for a in 6)",
            "terms": " + ".join(f"J[i, j] * (x[i] == {a}) * (x[j] == {a})" for a in range(6)),
        },
    ),
    "One weight": (
        2 * levels((5000, 80)) - 1,
        {"learner": "pseudolikelihood", "max_iter": 15},
        "var x[80]: spin\nparam J\nclique (x[i], x[j]) for i, j in pairs(80)",
        {"products": ": J * x[i] * x[j]", "agreement": ": J * (x[i] == x[j])", "tables": " with shared"},
    ),
    "RBM": (
        levels((5000, 400)),
        {"learner": "pcd", "max_iter": 200},
        RBM,
        {
            "products": f"param W[400, 200]\n{LAYERS}: W[i, j] * v[i] * h[j]",
            "another order": "param W[200, 400]\nclique (h[j], v[i]) for j in 200, i in 400: h[j] * W[j, i] * v[i]",
            "logic": f"param W[400, 200]\n{LAYERS}: W[i, j] * (v[i] == 1 and h[j] == 1)",
            "tables": LAYERS,
        },
    ),
    "Lattice": (
        {"s": 2 * levels((200, 80, 80)) - 1},
        {"learner": "pcd", "max_iter": 50},
        "var s[80, 80]: spin\nparam J = 0.3\n",
        {
            "products": grid(": J * s[i, j] * {}"),
            "agreement": grid(": J * (2 * (s[i, j] == {}) - 1)"),
            "tables": grid(" with shared"),
        },
    ),
}


@benchmark
def spellings():
    for title, (data, options, start, texts) in MODELS.items():
        fits = [partial(mrfdsl.parse(start + t).fit, data, seed=0, errors=False, **options) for t in texts.values()]
        seconds = dict(zip(texts, by_turns(*fits, repeats=12), strict=True))
        least = min(seconds.values())
        print(f"{title}, {least:.2f} s at best:", ", ".join(f"{n} {s / least:.2f}x" for n, s in seconds.items()))
