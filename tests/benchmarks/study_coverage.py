"""How often estimate ± 1.96 standard errors covers the truth, pooled over simulated Ising data sets."""

import itertools
import sys

import numpy as np
from ising_path import MODEL

import mrfdsl

VARIABLES, ROWS = 5, 1000
CASES = [("moment-matching", 0), ("pseudolikelihood", 0), ("score-matching", 0), ("nce", 0)]
CASES += [("moment-matching", 0.2), ("pseudolikelihood", 0.2)]


def coverage(learner, missing, repeats):
    """Each data set has its own parameters, and is drawn from the enumerated distribution."""
    model, covered = mrfdsl.parse(MODEL.format(0)), []
    states = np.array(list(itertools.product((0, 1), repeat=VARIABLES)), float)
    first, second = np.triu_indices(VARIABLES, 1)
    features = np.hstack([states, states[:, first] * states[:, second]])
    for repeat in range(repeats):
        rng = np.random.default_rng(repeat)
        truth = rng.normal(0, 0.5, features.shape[1])
        weights = np.exp(features @ truth)
        x = states[rng.choice(len(states), ROWS, p=weights / weights.sum())]
        x[rng.random(x.shape) < missing] = np.nan
        found = model.fit(x, learner, seed=repeat).estimates()
        covered.append(np.abs(found["estimate"] - truth) <= 1.96 * found["std_error"])
    return np.mean(covered)


if __name__ == "__main__":
    repeats = int(sys.argv[1]) if len(sys.argv) > 1 else 500
    for learner, missing in CASES:
        print(f"{learner}, {missing:.0%} of cells missing: {coverage(learner, missing, repeats):.1%}", flush=True)
