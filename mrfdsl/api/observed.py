"""What a fit keeps of its data, so that it can be judged once the data is gone."""

import zlib
from math import prod
from typing import Any

import numpy as np

from mrfdsl.api.family import Family
from mrfdsl.api.signature import signature
from mrfdsl.family.state import State
from mrfdsl.family.structure import Batch
from mrfdsl.graph.grounding import Ground
from mrfdsl.learners.problem import Problem
from mrfdsl.learners.sums import cut

MOST_CELLS = 2**17  # of a fitted table
MOST_MOMENTS = 5000
_MOST_PRODUCTS = 10_000_000  # of moments and examples, where the moments are not the model's features


def observed_findings(family: Family, problem: Problem, comparable: bool = True) -> dict[str, Any]:
    """`table` and `moments` where the data has them, and a `signature` if the fit is to be `comparable`."""
    if problem.statistics is not None:
        features = scattered(problem.size, MOST_MOMENTS)
        return {
            "moments": {"features": features, "means": problem.statistics[features]},
            "signature": float(zlib.crc32(problem.statistics.tobytes()) * problem.total),
        }
    found: dict[str, Any] = {}
    if problem.streamed:
        return found
    if comparable:
        grounds = [shard.ground for shard in family.read(None, {}).shards]
        found["signature"] = sum(map(signature, grounds, problem.batches, strict=True))
    if not problem.conditional:
        found |= {"table": table(family, problem.batches[0]), "moments": moments(family, problem.batches[0])}
    return found


def visible(ground: Ground) -> np.ndarray:
    """The variables that are not hidden."""
    spans = [placed.span for placed in ground.arrays.values() if not placed.hidden]
    return np.concatenate([np.empty(0, int), *(np.arange(span.start, span.stop) for span in spans)])


def table_shape(ground: Ground) -> list[int] | None:
    """The levels of the visible variables, if they are discrete and their table is small enough."""
    variables = visible(ground)
    if not 0 < len(variables) <= 32 or variables.max() >= len(ground.levels):
        return None
    shape = ground.levels[variables].tolist()
    return shape if prod(shape) <= MOST_CELLS else None


def table(family: Family, batch: Batch) -> dict[str, np.ndarray] | None:
    """The flat `cells` that occur and their `counts`; or None if there is no table or an example has gaps."""
    shape, variables = table_shape(family.ground), visible(family.ground)
    if shape is None or not batch.state.known[variables].all():
        return None
    counts = np.bincount(np.ravel_multi_index(tuple(batch.state.codes[variables]), shape), batch.weight[0])
    return {"cells": np.flatnonzero(counts), "counts": counts[counts > 0]}


def moments(family: Family, batch: Batch) -> dict[str, np.ndarray]:
    """The `means` of some `features`; or, where f(x) is not observed, of some `products` of two variables."""
    structure = batch.structure
    if batch.state.complete:
        features = scattered(structure.size, MOST_MOMENTS)
        sums = (
            structure.statistics(part.state, part.weight.astype(structure.precision))[features].astype(float)
            for part in cut(batch)
        )
        return {"features": features, "means": sum(sums, np.zeros(len(features))) / batch.total}
    levels = np.append(structure.layout.levels, np.zeros(structure.layout.reals, int))
    terms = np.array(
        [
            (variable, level)
            for variable in visible(family.ground).tolist()
            for level in (range(1, levels[variable]) if levels[variable] else [0])
        ],
        int,
    ).reshape(-1, 2)
    most = max(min(MOST_MOMENTS, _MOST_PRODUCTS // batch.state.lanes) // 2, 1)
    alone = terms[scattered(len(terms), most)]
    first, second = (terms[k] for k in np.divmod(scattered(len(terms) ** 2, 2 * most), max(len(terms), 1)))
    pairs = np.hstack([first, second])[first[:, 0] < second[:, 0]]
    products = np.vstack([np.hstack([alone, np.full_like(alone, -1)]), pairs])
    return {"products": products, "means": product_means(products, batch.state, batch.weight[0])}


def product_means(products: np.ndarray, state: State, weight: np.ndarray) -> np.ndarray:
    """For each row (a, level, b, level): the mean of [a = level][b = level] where both are known.

    A real variable stands for its value, and the variable -1 for 1.
    """
    discrete, means = len(state.codes), np.full(len(products), np.nan)
    everyone, whole = np.ones(state.lanes, bool), weight.sum()
    for k, row in enumerate(products.reshape(-1, 2, 2).tolist()):
        known = value = everyone
        for variable, level in row:
            if variable >= 0:
                own = state.codes[variable] if variable < discrete else state.reals[variable - discrete]
                known = known & (own >= 0 if variable < discrete else ~np.isnan(own))
                value = value * (own == level if variable < discrete else np.nan_to_num(own))
        if total := whole if known.all() else weight @ known:
            means[k] = weight @ value / total
    return means


def scattered(count: int, most: int) -> np.ndarray:
    """All the numbers below `count`, or about `most` of them, by steps of the golden ratio."""
    if count <= most:
        return np.arange(count)
    return np.unique((np.arange(most) * (5**0.5 - 1) / 2 % 1 * count).astype(np.int64))
