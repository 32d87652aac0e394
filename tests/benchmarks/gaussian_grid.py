"""Fit, sample and condition a Gaussian field on a grid. Give it the side; it runs alone, for its peak memory."""

import sys
from pathlib import Path

import numpy as np

import mrfdsl

MODEL = Path(__file__).parents[1] / "fixtures" / "gaussian_grid.mrf"

side = int(sys.argv[1])
drawn = mrfdsl.load(MODEL, N=side).sample(10, seed=0)["x"]
fit = mrfdsl.load(MODEL, N=side, level=0, own=0, link=0).fit({"x": drawn}, "pseudolikelihood", seed=0)
half = np.where(np.random.default_rng(0).random((side, side)) < 0.5, drawn[0], np.nan)
fit.marginals({"x": half})
