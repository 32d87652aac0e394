"""What can be said of a fit while its data is still at hand."""

from dataclasses import replace
from math import prod
from typing import Any

import numpy as np

from mrfdsl.api.fit import Fit
from mrfdsl.api.observed import observed_findings
from mrfdsl.api.uncertainty import Uncertainty, is_exact_likelihood
from mrfdsl.compiler.effects import active_parameters
from mrfdsl.errors import listing
from mrfdsl.family.state import State
from mrfdsl.inference import gaussian
from mrfdsl.inference.exact import junction_engine
from mrfdsl.inference.feasibility import constraints
from mrfdsl.inference.propriety import improper
from mrfdsl.inference.tabular import log_tables
from mrfdsl.learners import Learner, Problem
from mrfdsl.learners.problem import merged
from mrfdsl.resources import spans

_LIKELIHOOD_KEYS = ("log_likelihood", "deviance", "df", "aic", "bic")
_MOST_LISTED = 1 << 20  # cells of a table, to count those that keep a probability in the limit


def assess(fit: Fit, problem: Problem, learner: Learner, errors: bool | None, bootstrap: int | None) -> Fit:
    free, exact = fit.family.freedom
    uncertainty = Uncertainty(fit, problem, learner, errors)
    found = uncertainty.errors(bootstrap)
    record: dict[str, Any] = {
        **fit.record,
        "free_parameters": free,
        "free_parameters_exact": exact,
        **dict.fromkeys(_LIKELIHOOD_KEYS),
        "unbounded": uncertainty.unbounded,
        "std_error_method": found.method,
        "std_error_note": found.note,
    }
    if problem.penalty.sparse:
        charged = fit.theta[problem.penalty.norms(problem.size).charged]
        record |= {"nonzero": int(np.count_nonzero(charged)), "penalised": len(charged)}
    if uncertainty.unbounded:
        record["warnings"] = [
            *record["warnings"],
            f"No finite estimate exists for {listing(uncertainty.unbounded)}: the data leave that unbounded. "
            "The fitted probabilities are the limit, and an l2 penalty would give finite estimates.",
        ]
    flaws = (improper(batch.structure.at(fit.theta)) for batch in problem.batches if problem.has_reals)
    record["improper"] = next(filter(None, flaws), None)
    if record["improper"]:
        record["warnings"] = [*record["warnings"], record["improper"]]
    if is_exact_likelihood(learner):
        record |= _likelihood(fit, problem, uncertainty)
    observed = observed_findings(fit.family, problem, comparable=record["log_likelihood"] is not None)
    return replace(fit, record=record, findings={**fit.findings, **found.findings, **observed})


def _likelihood(fit: Fit, problem: Problem, uncertainty: Uncertainty) -> dict[str, Any]:
    """The figures of an exact fit, which count the parameters that are finite, determined and not zeroed."""
    total, curvature = problem.penalty.value(fit.theta) - fit.objective, uncertainty.curvature
    count = fit.family.free_parameters
    if problem.penalty.sparse:
        active = (fit.theta != 0) | ~problem.penalty.norms(problem.size).charged
        count = min(count, active_parameters([batch.structure for batch in problem.batches], active))
    if curvature:
        count -= curvature.unbounded.shape[1] + curvature.undetermined.shape[1]
    record = {
        "log_likelihood": total / problem.total,
        "fitted_parameters": count,
        "aic": 2 * (count - total),
        "bic": float(count * np.log(problem.total) - 2 * total),
    }
    if saturated := _saturated(problem):
        cells: int | None = saturated[1] + 1
        if uncertainty.unbounded and not (problem.has_hidden or problem.has_reals):
            cells = _limit_cells(problem, curvature.unbounded) if curvature else None
        record |= {"deviance": max(2 * (saturated[0] - total), 0.0), "df": cells and cells - 1 - count}
    return record


def _limit_cells(problem: Problem, unbounded: np.ndarray) -> int | None:
    """How many cells keep a probability: those that every unbounded direction scores as it does the data."""
    batch = problem.batches[0]
    structure, shape = batch.structure, batch.structure.layout.levels.tolist()
    if prod(shape) > _MOST_LISTED or len(shape) > 32:
        return None
    direction = unbounded @ (1 + np.random.default_rng(0).random(unbounded.shape[1]))
    moved, still = structure.at(direction), structure.at(0 * direction)

    def rises(state: State) -> np.ndarray:
        with np.errstate(invalid="ignore"):
            return (moved.score(state) - still.score(state))[0]

    level, count = rises(batch.state.take(batch.weight.argmax(1)))[0], 0
    for run in spans(prod(shape), 1 << 15):
        codes = np.array(np.unravel_index(np.arange(run.start, run.stop), shape), structure.layout.code_type)
        count += int((np.abs(rises(State(codes, np.empty((0, codes.shape[1])))) - level) < 1e-3).sum())
    return count


def _saturated(problem: Problem) -> tuple[float, int] | None:
    """The summed log-likelihood and the free parameters of the model that fits every cell of the table."""
    batch, hidden = problem.batches[0], problem.hidden[0]
    if problem.conditional or problem.streamed or not batch.state.known[~hidden].all():
        return None
    if problem.has_reals:
        return gaussian.saturated(batch)
    cells = prod(batch.structure.layout.levels[~hidden].tolist())
    if constraints(batch.structure) and not hidden.any() and (junction := junction_engine(batch.freed(), np.inf)):
        allowed = [
            np.where(table > -np.inf, 0, table) for table in log_tables(batch.structure.at(np.zeros(problem.size)))
        ]
        cells = round(float(np.exp(min(junction.tree.log_z(allowed).item(), 700))))
    counts = merged(batch).weight
    return float((counts * np.log(counts / problem.total)).sum()), cells - 1
