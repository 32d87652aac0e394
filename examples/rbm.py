"""Unsupervised learning: each hidden unit finds one of the bars that made the images."""

from pathlib import Path

import numpy as np

import mrfdsl

rng = np.random.default_rng(0)
images = ((rng.random((3000, 6, 1)) < 0.15) | (rng.random((3000, 1, 6)) < 0.15)).reshape(-1, 36)

fit = mrfdsl.load(Path(__file__).with_suffix(".mrf")).fit(images[:2500], "pcd", max_iter=4000, seed=0)
rates = images[:2500].mean(0)
independent = np.log(np.where(images[2500:], rates, 1 - rates)).sum(1).mean()
print(f"held-out log-likelihood of independent pixels: {independent:.2f}")
print(f"and of the machine, exactly:                   {fit.log_prob(images[2500:]).mean():.2f}")
fit.plot("weights", "rbm.png")
