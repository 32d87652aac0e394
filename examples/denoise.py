"""Vision: recovering discs from heavy noise."""

from pathlib import Path

import numpy as np

import mrfdsl

rng = np.random.default_rng(0)


def disc():
    y, x = np.indices(rng.integers(30, 40, 2))
    clean = np.where(np.hypot(y - rng.uniform(10, 20), x - rng.uniform(10, 20)) < rng.uniform(6, 12), 1, -1)
    return {"clean": clean, "noisy": clean + rng.normal(0, 1, clean.shape)}


fit = mrfdsl.load(Path(__file__).with_suffix(".mrf")).fit([disc() for _ in range(30)])
test = [disc() for _ in range(10)]
print(f"right by the sign of each pixel: {np.mean([(np.sign(d['noisy']) == d['clean']).mean() for d in test]):.3f}")
print(f"right by the fitted field:       {fit.evaluate(test, 'clean')['accuracy']:.3f}")
