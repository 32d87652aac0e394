"""Structural biology: the base pairs of a simulated RNA hairpin, found from covariation alone."""

from pathlib import Path

import mrfdsl

hairpin = mrfdsl.parse("""
    var base[30]: letters("ACGU")
    clique (base[i], base[29 - i]) for i in 10: log([[1, 1, 1, 9], [1, 1, 9, 1], [1, 9, 1, 3], [9, 1, 3, 1]])
""")
alignment = hairpin.sample(500, seed=0)["base"]

fit = mrfdsl.load(Path(__file__).with_suffix(".mrf")).fit(alignment)
edges = fit.edges(apc=True)
for a, b, strength in list(zip(*edges.values(), strict=True))[:12]:
    print(f"{a:>9} {b:>9} {strength:6.2f}")
fit.plot("weights", "contacts.png")
