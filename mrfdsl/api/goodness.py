"""How well a model fits: its table and moments beside the data's."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from mrfdsl.api import observed
from mrfdsl.api.answers import Trust, Trusted
from mrfdsl.api.family import Examples
from mrfdsl.api.view import View
from mrfdsl.data import Columns
from mrfdsl.errors import DataError, LimitError, OptionError
from mrfdsl.family.structure import Batch
from mrfdsl.inference import methods
from mrfdsl.inference.engine import Draws, Want

UNRELIABLE = "Approximate inference did not pass its diagnostics, so this may be wrong."
_DRAWN_CELLS, _FEWEST_DRAWS, _MOST_DRAWS = 400_000, 500, 10_000


class Judgement(Trusted, Columns):
    """Columns whose model side says how far to trust it."""


def fitted(view: View) -> Judgement:
    """expected = n p(cell), hidden variables summed out; residual = (observed − expected) / √expected."""
    if view.binding.conditional:
        raise OptionError("A model with inputs or rows has no single table of counts. Plot its moments instead.")
    ground, shape = view.ground, observed.table_shape(view.ground)
    if shape is None:
        raise LimitError(
            f"A fitted table needs discrete variables with at most {observed.MOST_CELLS:,} cells in all. "
            "Plot this model's moments instead."
        )
    table = _kept(view, "table")
    if table is None:
        raise DataError("A fitted table needs complete rows. Pass the data, with --drop-incomplete if it has gaps.")
    variables, structure = observed.visible(ground).tolist(), view.structure
    joint, answer = methods.joint(view.at(structure), structure.layout.blank(), variables, view.method)
    counts = np.bincount(table["cells"], table["counts"], joint.size)
    expected = counts.sum() * joint.ravel()
    residual = np.divide(counts - expected, np.sqrt(expected), out=0 * expected, where=expected > 0)
    residual[(expected == 0) & (counts > 0)] = np.inf
    figures = {"observed": counts, "expected": expected, "residual": residual}
    if (counts % 1 == 0).all() and counts.max() < 2**53:
        figures["observed"] = counts.astype(np.int64)
    columns = Judgement().trusting(Trust.of(answer))
    for variable, levels in zip(variables, np.indices(shape).reshape(len(shape), -1), strict=True):
        name = ground.names[variable]
        columns[name + "_" * (name in figures)] = np.array(ground.labels(variable), object)[levels]
    columns.update(figures)
    return columns


def _kept(view: View, key: str) -> Any:
    """The data's `table` or `moments`: from the data in hand, or else as the fit kept it."""
    if view.data is None:
        return view.findings.get(key)
    return {"table": observed.table, "moments": observed.moments}[key](
        view.shown.family, _examples(view).shards[0].batch
    )


def _examples(view: View) -> Examples:
    if view.examples.reading is None or all(not shard.batch.state.known.any() for shard in view.examples.shards):
        raise DataError("This needs the values of the variables, and none are at hand. Pass the data.")
    return view.examples


def moments(view: View) -> Judgement:
    """The columns `name`, `data` and `model`."""
    name, data, model = _moments(view)
    trust = Trust.of(*view.answers)
    sampled = any(isinstance(answer, Draws) for answer in view.answers)
    return Judgement(name=name, data=data, model=model).trusting(replace(trust, exact=trust.exact and not sampled))


def _moments(view: View) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    if view.binding.conditional:
        batches = [shard.batch for shard in _examples(view).shards]
        features = observed.scattered(len(view.shown.theta), observed.MOST_MOMENTS)
        data, model = (_mean(view, side)[features] for side in (batches, [b.freed() for b in batches]))
        return feature_names(view, features), data, model
    kept = _kept(view, "moments")
    if kept is None:
        raise DataError("Moments need data, and this model was not fitted to the end. Pass the data.")
    if "features" in kept:
        blank = Batch(view.structure, view.structure.layout.blank(), np.ones((1, 1)))
        names, model = feature_names(view, kept["features"]), _mean(view, [blank])[kept["features"]]
    else:
        count = int(np.clip(_DRAWN_CELLS // view.ground.count, _FEWEST_DRAWS, _MOST_DRAWS))
        names = np.array([_product_name(view, row) for row in kept["products"].reshape(-1, 2, 2)], object)
        model = observed.product_means(kept["products"], view.draw(count), np.ones(count))
    return names, np.array(kept["means"]), model


def _mean(view: View, batches: Sequence[Batch]) -> np.ndarray:
    """The mean of E[f | known cells]."""
    found: list[Any] = [methods.expect(view.at(b.structure), b, Want.STATISTICS, view.method) for b in batches]
    view.answers.extend(found)
    return np.sum([answer.statistics for answer in found], 0, float) / sum(b.total for b in batches)


def feature_names(view: View, features: np.ndarray) -> np.ndarray:
    names = np.empty(len(features), object)
    for parameter in view.shown.family.compiled.parameters.values():
        own = (features >= parameter.span.start) & (features < parameter.span.stop)
        names[own] = parameter.names(features[own] - parameter.offset)
    return names


def _product_name(view: View, terms: np.ndarray) -> str:
    return ":".join(
        view.ground.names[variable] + (f"={labels[level]}" if (labels := view.ground.labels(variable)) else "")
        for variable, level in terms.tolist()
        if variable >= 0
    )
