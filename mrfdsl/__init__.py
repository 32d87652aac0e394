"""A small declarative language for Markov random fields.

>>> import mrfdsl
>>> model = mrfdsl.parse("var a, b: bit\\nclique (a, b)")
>>> fit = model.fit({"a": [0, 0, 1, 1, 1], "b": [0, 1, 0, 1, 1]})
>>> round(fit.marginals(given={"a": 1})["b"][1], 3)
0.667
"""

from mrfdsl.errors import ClusterError, DataError, Error, FitError, ImpossibleError, LimitError, ModelError, OptionError
lazy from mrfdsl import learners
lazy from mrfdsl.api import Distribution, Family, Fit, Interrupted, Model, compare, load, parse

__version__ = "0.1.0"
__all__ = [
    "ClusterError",
    "DataError",
    "Distribution",
    "Error",
    "Family",
    "Fit",
    "FitError",
    "ImpossibleError",
    "Interrupted",
    "LimitError",
    "Model",
    "ModelError",
    "OptionError",
    "compare",
    "learners",
    "load",
    "parse",
]


def __dir__() -> list[str]:
    return __all__
