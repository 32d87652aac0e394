"""Contrastive divergence looks only near the data, so it can leave mass far from it. PCD's chains go there.

The data are 16 cells that fire rarely, and in small bursts. The model is small enough for the figures to be exact.
"""

from itertools import product
from pathlib import Path

import numpy as np

import mrfdsl

rng = np.random.default_rng(0)
bursts = rng.random((5000, 1)) < 0.05
spikes = rng.random((5000, 16)) < np.where(bursts, 0.2, 0.01)

model = mrfdsl.load(Path(__file__).with_suffix(".mrf"))
states = np.array(list(product((0, 1), repeat=16)))
far = states[states.sum(1) > spikes.sum(1).max()]

print("learner  log-likelihood  mass on states with more spikes than any example")
for learner in ("cd", "pcd"):
    fit = model.fit(spikes, learner, k=1, seed=0)
    print(f"{learner:7}  {fit.log_prob(spikes).mean():14.3f}  {np.exp(fit.log_prob(far)).sum():.4f}")
