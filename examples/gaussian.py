"""Multivariate statistics: every stage of a cascade correlates with every other, but only neighbours interact."""

from pathlib import Path

import numpy as np

import mrfdsl

stages = np.random.default_rng(0).normal(size=(6, 1000))
for k in range(1, 6):
    stages[k] = 0.6 * stages[k - 1] + 0.8 * stages[k]

fit = mrfdsl.load(Path(__file__).with_suffix(".mrf")).fit(dict(zip("abcdef", stages, strict=True)))
print(np.round(fit.partial_correlations(), 2))
