"""What can be said of a fit while its data is still at hand."""

from __future__ import annotations

from dataclasses import replace
from math import prod
from typing import Any

import numpy as np

from mrfdsl.api.fit import Fit
from mrfdsl.inference.exact import junction_engine
from mrfdsl.inference.feasibility import constraints
from mrfdsl.inference.tabular import log_tables
from mrfdsl.learners import Learner, MomentMatching, Problem

_LIKELIHOOD_KEYS = ("log_likelihood", "deviance", "df", "aic", "bic")


def assess(fit: Fit, problem: Problem, learner: Learner) -> Fit:
    free, exact = fit.family.freedom
    record: dict[str, Any] = {
        **fit.record,
        "free_parameters": free,
        "free_parameters_exact": exact,
        **dict.fromkeys(_LIKELIHOOD_KEYS),
    }
    if isinstance(learner, MomentMatching) and learner.engine == learner.positive == "exact":
        total = problem.penalty.ridge(fit.theta) - fit.record["objective"]
        record |= {
            "log_likelihood": total / problem.total,
            "aic": 2 * (free - total),
            "bic": free * np.log(problem.total) - 2 * total,
        }
        if saturated := _saturated(problem):
            record |= {"deviance": max(2 * (saturated[0] - total), 0.0), "df": saturated[1] - free}
    return replace(fit, record=record)


def _saturated(problem: Problem) -> tuple[float, int] | None:
    """The summed log-likelihood and the free parameters of the model that fits every cell of the table."""
    batch, hidden = problem.batches[0], problem.hidden[0]
    if problem.conditional or problem.has_reals or not batch.state.known[~hidden].all():
        return None
    cells = prod(batch.structure.layout.levels[~hidden].tolist())
    if (
        constraints(batch.structure)
        and not hidden.any()
        and (junction := junction_engine(batch.freed(), np.inf))
    ):
        allowed = [
            np.where(table > -np.inf, 0, table)
            for table in log_tables(batch.structure.at(np.zeros(problem.size)))
        ]
        cells = round(float(np.exp(min(junction.tree.log_z(allowed).item(), 700))))
    return float((batch.weight * np.log(batch.weight / problem.total)).sum()), cells - 1
