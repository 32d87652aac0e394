"""Fit, sample and condition a Gaussian field on a grid. Give it the side; it runs alone, for its peak memory."""

import sys

import numpy as np

import mrfdsl

MODEL = """
const N = 300
var x[N, N]: real
param level = 0.2
param own = 0.1
param link = 1
clique (x[i, j]) for i in N, j in N: level * x[i, j] - own * x[i, j]^2
clique (x[i, j], x[i + 1, j]) for i in N, j in N: -link * (x[i, j] - x[i + 1, j])^2
clique (x[i, j], x[i, j + 1]) for i in N, j in N: -link * (x[i, j] - x[i, j + 1])^2
"""

side = int(sys.argv[1])
drawn = mrfdsl.parse(MODEL, N=side).sample(10, seed=0)["x"]
fit = mrfdsl.parse(MODEL, N=side, level=0, own=0, link=0).fit({"x": drawn}, "pseudolikelihood", seed=0)
half = np.where(np.random.default_rng(0).random((side, side)) < 0.5, drawn[0], np.nan)
fit.marginals({"x": half})
