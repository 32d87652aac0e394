"""Log-linear models of a table of counts: is a three-way term needed?

The counts are the 1992 survey of high-school seniors near Dayton, Ohio, in Agresti's Categorical Data Analysis.
"""

from pathlib import Path

import mrfdsl

here = Path(__file__).parent
pairs = mrfdsl.load(here / "survey.mrf")
saturated = mrfdsl.parse(pairs.source + "clique (alcohol, cigarettes, marijuana)")
fits = [model.fit(here / "survey.csv", weights="count") for model in (pairs, saturated)]

print(fits[0].summary())
print(f"\nAIC with pairs {fits[0].aic:.1f}, and with the three-way term too {fits[1].aic:.1f}")
chance = fits[0].marginals(given={"alcohol": "yes", "cigarettes": "yes"})["marijuana"]["yes"]
print(f"P(marijuana | alcohol, cigarettes) = {chance:.3f}")
