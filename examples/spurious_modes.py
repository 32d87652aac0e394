"""Contrastive divergence looks only near the data, so it can leave mass far from it. PCD's chains go there.

The machine is small enough to list all its visible states, so the figures are exact.
"""

from itertools import product
from pathlib import Path

import numpy as np

import mrfdsl

rng = np.random.default_rng(0)
patterns = rng.integers(0, 2, (4, 16))
data = patterns[rng.integers(0, 4, 2000)] ^ (rng.random((2000, 16)) < 0.02)

states = np.array(list(product((0, 1), repeat=16)))
far = (states[:, None] != patterns).sum(2).min(1) > 3
machine = mrfdsl.load(Path(__file__).with_name("rbm.mrf"), K=8)

print("learner  log-likelihood  mass over 3 flips from every pattern")
for learner in ("cd", "pcd"):
    fit = machine.fit(data, learner, k=1, max_iter=3000, seed=0)
    print(f"{learner:7}  {fit.log_prob(data).mean():14.3f}  {np.exp(fit.log_prob(states[far])).sum():.4f}")
