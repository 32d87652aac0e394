"""The best approximation for each kind of model and question."""

from dataclasses import replace

import numpy as np

from mrfdsl.family.state import State
from mrfdsl.family.structure import Batch, Potentials, Structure
from mrfdsl.inference.chains import trapping
from mrfdsl.inference.diagnostics import LEAST_EFFECTIVE_SIZE, MOST_ERROR
from mrfdsl.inference.effort import SAMPLING_BUDGET, sweep_cost
from mrfdsl.inference.engine import Draws, Expectation, Want
from mrfdsl.inference.feasibility import constraints
from mrfdsl.inference.loopy import Loopy, suits_propagation
from mrfdsl.inference.mean_field import MeanField
from mrfdsl.inference.options import Method
from mrfdsl.inference.samplers import SAMPLERS, Sampling, can_temper, estimate, with_log_z
from mrfdsl.inference.search import best, cooled

_LOG_Z_BUDGET = 20 * SAMPLING_BUDGET  # a likelihood that is compared across models is worth minutes
_LEAST_SWEEPS, _LEAST_CHAINS = 256, 32  # a model on which these are too dear is not sampled
_OSCILLATING = 1.0  # nats by which a message still misses its update
_ITERATION_COST, _LEAST_ITERATIONS = 50, 20  # of BP or mean field; the cost is in fields
_BULK_TOL = 1e-4  # far below the error of either
_LEAST_AGREEING = 3  # independent searches that must reach the best score


def engine_named(structure: Structure, method: Method) -> Loopy | MeanField | Sampling:
    if method.name in SAMPLERS:
        return Sampling(method)
    return Loopy.of(structure, method) if method.name == "bp" else MeanField(method.max_iter, method.tol)


def cheapest(structure: Structure, lanes: int, method: Method) -> Method:
    """BP for plain tables, and mean field for dense matrices, for as many iterations as the budget allows."""
    affordable = SAMPLING_BUDGET / (_ITERATION_COST * structure.work * lanes)
    return replace(
        method,
        name="bp" if suits_propagation(structure) else "mean-field",
        max_iter=min(method.max_iter, max(int(affordable), _LEAST_ITERATIONS)),
        tol=max(method.tol, _BULK_TOL),
    )


def choose(potentials: Potentials, batch: Batch, want: Want, method: Method) -> Method:
    structure, given = batch.structure, batch.state
    if np.isnan(given.reals).any():  # only the samplers can sum these out
        tempers = batch.weight.size == 1 and can_temper(structure)
        name = "tempering" if tempers or trapping(potentials, given) else "gibbs"
        return replace(method, name="ais" if want == Want.LOG_Z else name)
    if given.lanes > 1 and want == Want.LOG_Z and not constraints(structure):
        return replace(cheapest(structure, given.lanes, method), name="mean-field")
    affordable = _LEAST_SWEEPS * sweep_cost(structure, _LEAST_CHAINS, 1) <= SAMPLING_BUDGET
    if batch.weight.size > 1 or not affordable:
        return cheapest(structure, given.lanes, method)
    if want == Want.LOG_Z:
        return replace(method, name="ais")
    return replace(method, name="tempering" if can_temper(structure) or trapping(potentials, given) else "gibbs")


def by_name(potentials: Potentials, batch: Batch, want: Want, method: Method) -> Expectation:
    """The answer of one approximate method."""
    if method.name not in SAMPLERS:
        return engine_named(batch.structure, method).expect(potentials, batch, want | Want.LOG_Z)
    if want == Want.LOG_Z and method.name in ("ais", "gibbs", "metropolis"):
        return estimate(potentials, batch.state, replace(method, name="ais"), _LOG_Z_BUDGET).answer(batch, want)
    found = estimate(potentials, batch.state, method)
    if Want.LOG_Z in want or not found.sample.complete:
        found = with_log_z(found, method)
        found = replace(found, reliable=found.reliable and found.worst_error < MOST_ERROR)
    return found.answer(batch, want)


def approximate(potentials: Potentials, batch: Batch, want: Want, method: Method) -> Expectation:
    """By the method that suits. Chains that are far from mixing give way to BP, unless that oscillates."""
    answer = by_name(potentials, batch, want, choose(potentials, batch, want, method))
    lost = "r_hat" in answer.diagnostics and 0 < answer.diagnostics["effective_size"] < LEAST_EFFECTIVE_SIZE
    if not (lost and suits_propagation(batch.structure)):
        return answer
    reserve = by_name(potentials, batch, want, replace(method, name="bp"))
    if (residual := reserve.diagnostics["residual"]) is None or residual > _OSCILLATING:
        return answer
    return replace(reserve, diagnostics={**reserve.diagnostics, answer.method: answer.diagnostics})


def searched(potentials: Potentials, given: State, method: Method) -> Draws:
    """The best state from the method's own search, or from both max-product BP and annealing."""
    structure, name, starts = potentials.structure, method.name, {}
    if name == "mean-field":
        soft = MeanField(method.max_iter, method.tol).soften(potentials, given)
        starts[name] = _likeliest(potentials, soft)
    elif name == "bp" or (name not in SAMPLERS and suits_propagation(structure)):
        brief = method if name == "bp" else cheapest(structure, given.lanes, method)
        starts["bp"] = Loopy.of(structure, brief).maximise(potentials, given)
    if name not in ("bp", "mean-field"):
        starts["annealing"] = cooled(potentials, given, method)
    state, scores = best(potentials, given, list(starts.values()), method.key / "greedy")
    agreeing = int(np.isclose(scores, scores.max(2, keepdims=True), 1e-9, 1e-6).sum(2).min())
    diagnostics = {"searches": scores.shape[2], "agreeing": agreeing}
    return Draws(state, "+".join(starts), False, agreeing >= _LEAST_AGREEING, diagnostics)


def _likeliest(potentials: Potentials, soft: State) -> State:
    layout, codes = potentials.layout, soft.codes.copy()
    chances = soft.indicators(layout)
    for run in layout.runs():
        codes[run] = layout.by_level(chances, run).argmax(1)
    return State(codes, soft.reals)
