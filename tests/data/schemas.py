"""The schemas of some models, written out, and a short way to look at what was read."""

import numpy as np

from mrfdsl.data import DataOptions, read
from mrfdsl.data.schema import MISSING, UNSEEN, Axis, Schema, Slot

BIT, SPIN, YES = (0, 1), (-1, 1), ("no", "yes")
ITEM, ROW = Axis("columns", "Item"), Axis("rows", "Row")
NODE, EDGE, H, W = (Axis("open", name) for name in ("Node", "Edge", "H", "W"))


def fixed(*labels):
    return Axis("fixed", "", (np.array(labels),))


def var(name, domain, *axes, level_set=""):
    return Slot(name, "var", axes, domain, level_set)


def given(name, domain, *axes):
    return Slot(name, "input", axes, domain)


def wide(*slots, **more):
    return Schema(slots, **more)


def long(*slots):
    return Schema(slots, rows="Row")


def items(domain):
    return wide(var("x", domain, ITEM))


PAIR = wide(var("a", YES), var("b", YES))
PROTEIN = items(tuple("-ACDEFGHIKLMNPQRSTVWY"))
CHAIN = long(var("label", "levels", ROW, level_set="Label"), given("value", "real", ROW, ITEM))
CHUNKER = long(var("chunk", "levels", ROW), given("word", "levels", ROW), given("pos", "levels", ROW))
TAGGER = long(var("tag", "levels", ROW), given("word", "levels", ROW))
DENOISE = Schema((var("clean", SPIN, H, W), given("noisy", "real", H, W)), {"H": 1, "W": 1})
NETWORK = Schema((var("colour", ("red", "blue"), NODE), given("cost", "real", EDGE)), {"Node": 1, "Edge": 2})


def train(data, schema, **options):
    return read(data, schema, DataOptions(**options))


def later(data, first, *, optional=False, target=(), **options):
    """Read `data` as a fit of the reading `first` would."""
    request = first.origin.request
    remembered = request.options.remembered()
    return read(
        data, request.schema, DataOptions(**options), first.vocabulary, remembered, optional=optional, target=target
    )


def flat(reading, name="x"):
    values = reading.observations.values[name]
    return values.tolist() if isinstance(values, np.ndarray) else values.toarray().tolist()


M, U = MISSING, UNSEEN
