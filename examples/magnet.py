"""Statistical physics: order sets in near J = 0.44, and the coupling can be read back from a few snapshots."""

from pathlib import Path

import numpy as np

import mrfdsl

magnet = mrfdsl.load(Path(__file__).with_suffix(".mrf"))
print("    J  magnetisation  fitted J")
for coupling in (0.2, 0.35, 0.43, 0.5):
    spins = magnet.at(J=coupling).sample(32, sweeps=3000, seed=0)["s"]
    fit = magnet.fit({"s": spins}, "pseudolikelihood")
    print(f"{coupling:5.2f}  {np.abs(spins.mean((1, 2))).mean():13.3f}  {fit.params['J']:8.3f}")
