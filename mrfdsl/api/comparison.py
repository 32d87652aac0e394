"""The likelihoods of several fits of the same data, side by side."""

import os
from math import isclose
from typing import Any

import numpy as np
lazy from scipy.special import chdtrc

from mrfdsl.api.fit import Fit
from mrfdsl.api.model import load
from mrfdsl.data import Columns, is_path
from mrfdsl.errors import DataError, OptionError


def compare(*fits: Fit | str | os.PathLike[str]) -> Columns:
    """A row for each fit, or fit file, of the same data.

    `p` tests the deviance against χ²(df). `lr` = 2(ℓ of the larger − ℓ of the smaller) is between each fit
    and the one before it, and `lr_p` tests it against χ²(`lr_df`), which holds if one is nested in the other.
    """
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
        for key in ("log_likelihood", "examples", "fitted_parameters", "deviance", "df", "aic", "bic")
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
    is_file = is_path(given)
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
