"""How well a model fits: its table and moments beside the data's, and its likelihood beside other fits'."""

from __future__ import annotations

import os
from collections.abc import Sequence
from math import isclose
from typing import Any

import numpy as np

from mrfdsl.api import observed
from mrfdsl.api.answers import Trust, Trusted
from mrfdsl.api.family import Examples
from mrfdsl.api.fit import Fit
from mrfdsl.api.model import load
from mrfdsl.api.view import View
from mrfdsl.data import Columns
from mrfdsl.errors import DataError, LimitError, OptionError
from mrfdsl.family.structure import Batch
from mrfdsl.inference import methods
from mrfdsl.inference.engine import Want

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
    return Judgement(name=name, data=data, model=model).trusting(Trust.of(*view.answers))


def _moments(view: View) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    if view.binding.conditional:
        batches = [shard.batch for shard in _examples(view).shards]
        features = observed.spread(len(view.shown.theta), observed.MOST_MOMENTS)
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


def compare(*fits: Fit | str | os.PathLike[str]) -> Columns:
    """A row for each fit, or fit file, of the same data.

    `p` tests the deviance against χ²(df). `lr` = 2(ℓ of the larger − ℓ of the smaller) is between each fit
    and the one before it, and `lr_p` tests it against χ²(`lr_df`), which holds if one is nested in the other.
    """
    from scipy.special import chdtrc

    if len(fits) < 2:
        raise OptionError("A comparison takes two fits or more.")
    names, found = zip(*map(_likelihood_fit, fits), strict=True)
    for name, fit in zip(names[1:], found[1:], strict=True):
        if not isclose(fit.findings["signature"], found[0].findings["signature"], rel_tol=1e-10):
            raise DataError(
                f"{names[0]} and {name} were fitted to different data, so their likelihoods cannot be "
                "compared. Fit both to the same rows, columns and weights."
            )
    mean, n, free, deviance, df, aic, bic = (
        np.array([_as_float(fit.record.get(key)) for fit in found])
        for key in ("log_likelihood", "examples", "free_parameters", "deviance", "df", "aic", "bic")
    )
    gained = np.diff(free, prepend=np.nan)
    lr = 2 * np.diff(mean * n, prepend=np.nan) * np.where(gained == 0, np.nan, np.sign(gained))
    lr[(lr < 0) & (lr > -1e-8 * np.abs(mean * n))] = 0
    return Columns(
        fit=np.array(names, object),
        parameters=_whole(free),
        log_likelihood=mean * n,
        deviance=deviance,
        df=_whole(df),
        p=np.where(df > 0, chdtrc(df, deviance), np.nan),
        aic=aic,
        bic=bic,
        lr=lr,
        lr_df=_whole(np.abs(gained)),
        lr_p=np.where(lr >= 0, chdtrc(np.abs(gained), lr), np.nan),
    )


def _likelihood_fit(given: Any) -> tuple[str, Fit]:
    is_file = isinstance(given, str | os.PathLike)
    fit = load(given) if is_file else given
    if not isinstance(fit, Fit):
        raise OptionError(f"{given if is_file else type(given).__name__} is not a fit. Compare what `fit` gave.")
    name = str(given) if is_file else fit.family.compiled.binding.program.source.name
    if fit.record.get("log_likelihood") is None or "signature" not in fit.findings:
        raise OptionError(
            f"{name} was fitted by {fit.record['learner']}, and has no exact likelihood to compare. "
            "Fit it to the end by moment-matching, or `score` each fit on held-out data."
        )
    return name, fit


def _as_float(value: float | None) -> float:
    return np.nan if value is None else float(min(value, 1e308))


def _whole(values: np.ndarray) -> np.ndarray:
    return np.array([None if v != v else int(v) if v < 2**53 and v % 1 == 0 else v for v in values.tolist()], object)
