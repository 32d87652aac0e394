"""The objects that a Python user holds."""

from mrfdsl.api.comparison import compare
from mrfdsl.api.distribution import Distribution
from mrfdsl.api.family import Family
from mrfdsl.api.fit import Fit, Interrupted
from mrfdsl.api.model import Model, load, parse

__all__ = ["Distribution", "Family", "Fit", "Interrupted", "Model", "compare", "load", "parse"]
