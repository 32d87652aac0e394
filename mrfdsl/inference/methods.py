"""Putting a question to a method: an exact one where that is affordable, or else an approximation."""

from collections.abc import Sequence
from dataclasses import replace
from math import prod

import numpy as np

from mrfdsl.errors import ImpossibleError, LimitError, OptionError
from mrfdsl.family.state import State
from mrfdsl.family.structure import Batch, Potentials
from mrfdsl.inference import approximation
from mrfdsl.inference.diagnostics import normalised
from mrfdsl.inference.engine import Draws, Engine, Expectation, Want
from mrfdsl.inference.exact import QUERY_BUDGET, Exact, exact_engine, junction_engine
from mrfdsl.inference.feasibility import constraints
from mrfdsl.inference.loopy import Loopy
from mrfdsl.inference.options import METHODS, Method
from mrfdsl.inference.paths import possible
from mrfdsl.inference.samplers import SAMPLERS, Sampling, estimate, sample
from mrfdsl.inference.tabular import log_tables
from mrfdsl.resources import require_memory
lazy from mrfdsl.inference.junction.pruning import possible_states

__all__ = ["METHODS", "Method", "draw", "engine", "expect", "joint", "most_probable"]

_EXACT = ("auto", "exact", "junction-tree")
_DISCRETE = ("bp", "mean-field", "importance")
_CHOOSING = ("auto", "approximate")
_IMPOSSIBLE = "No state is possible: the evidence and the constraints contradict each other."


def expect(potentials: Potentials, batch: Batch, want: Want, method: Method) -> Expectation:
    """The answer to a query, for which a sampler works until its diagnostics pass or its budget is spent."""
    if exact := _exact(batch, method, potentials):
        answer = exact.expect(potentials, batch, want | Want.LOG_Z)
    else:
        _rule_out(potentials, batch.state)
        approximate = approximation.approximate if method.name in _CHOOSING else approximation.by_name
        answer = approximate(potentials, batch, want, method)
    if batch.state.lanes == 1 and np.any(answer.log_z == -np.inf):
        raise _nothing_possible(answer)
    return answer


def engine(batch: Batch, method: Method) -> Engine:
    """An engine for training, which serves any parameters at a fixed, modest effort."""
    if method.name in _CHOOSING and np.isnan(batch.state.reals).any():
        return _exact(batch, method) or Sampling(replace(method, name="gibbs"))
    if exact := _exact(batch, method):
        return exact
    named = approximation.cheapest(batch.structure, batch.state.lanes, method) if method.name in _CHOOSING else method
    return approximation.engine_named(batch.structure, named)


def draw(potentials: Potentials, given: State, lanes: int, method: Method) -> Draws:
    """`lanes` draws of the unknown cells. `given` has one lane, or `lanes` of them.

    To give `sweeps` is to ask for chains, so `auto` then spends nothing on looking for an exact method.
    """
    if method.name == "auto" and method.sweeps:
        method = replace(method, name="approximate")
    if exact := _exact(_batch(potentials, given), method, potentials):
        return _checked(potentials, Draws(exact.sample(potentials, given, lanes, method.key / "exact"), exact.name))
    if method.name not in (*SAMPLERS, *_CHOOSING):
        raise OptionError(
            f"The method '{method.name}' gives probabilities, not samples. "
            f"Use auto, exact, approximate or one of {', '.join(SAMPLERS)}."
        )
    _rule_out(potentials, given)
    return _checked(potentials, sample(potentials, given, lanes // given.lanes, method))


def most_probable(potentials: Potentials, given: State, method: Method) -> Draws:
    """The jointly most probable levels of the unknown cells, in each lane."""
    if exact := _exact(_batch(potentials, given), method, potentials):
        return _checked(potentials, Draws(exact.maximise(potentials, given), exact.name))
    _rule_out(potentials, given)
    return _checked(potentials, approximation.searched(potentials, given, method))


def joint(
    potentials: Potentials, given: State, variables: Sequence[int], method: Method
) -> tuple[np.ndarray, Expectation]:
    """The probabilities of some discrete variables given one lane, with an axis for each in that order."""
    if len(set(variables)) < len(variables):
        raise OptionError("A joint distribution cannot name the same variable twice.")
    layout, batch, chosen = potentials.layout, _batch(potentials, given), list(variables)
    cells = prod(layout.levels[chosen].tolist())
    require_memory(8.0 * min(cells, 2**100), "That joint distribution", "Ask for fewer variables")
    table, answer = _joint(potentials, batch, chosen, method)
    if not table.sum() > 0:
        raise _nothing_possible(answer)
    return table, answer


def _joint(
    potentials: Potentials, batch: Batch, variables: list[int], method: Method
) -> tuple[np.ndarray, Expectation]:
    layout, given = potentials.layout, batch.state
    if method.name in _EXACT:
        one_part = not layout.reals and len(set(layout.part[variables])) == 1
        if one_part and (junction := junction_engine(batch, QUERY_BUDGET, potentials, variables)):
            return junction.tree.joint(log_tables(potentials), given.codes), Expectation(junction.name)
        cases = _cases(potentials, given, variables)
        if exact := _exact(cases, method):
            return _conditioned(exact, potentials, given, cases, variables)
    _rule_out(potentials, given)
    if method.name in _CHOOSING:
        method = approximation.choose(potentials, batch, Want.MARGINALS, method)
    if method.name in SAMPLERS:
        found = estimate(potentials, given, method)
        return found.sample.joint(variables), replace(found, log_z=None, std_error=None).answer(batch, Want(0))
    named = approximation.engine_named(batch.structure, method)
    if isinstance(named, Loopy) and (belief := named.joint(potentials, given, variables)) is not None:
        return belief, named.expect(potentials, batch, Want(0))
    return _conditioned(named, potentials, given, _cases(potentials, given, variables), variables)


def _cases(potentials: Potentials, given: State, variables: list[int]) -> Batch:
    """A lane for each way to fill in the unknown ones among `variables`."""
    unknown = [variable for variable in variables if given.codes[variable, 0] < 0]
    shape = potentials.layout.levels[unknown].tolist()
    require_memory(8.0 * prod(shape) * potentials.layout.rows, "That joint distribution", "Ask for fewer variables")
    cases = given.take(np.zeros(prod(shape), int))
    cases.codes[unknown] = np.indices(shape).reshape(len(shape), cases.lanes)
    return _batch(potentials, cases)


def _conditioned(
    by: Engine, potentials: Potentials, given: State, cases: Batch, variables: list[int]
) -> tuple[np.ndarray, Expectation]:
    """p(case) = Z(case) / Σ Z(case)."""
    answer, table = by.expect(potentials, cases, Want.LOG_Z), np.zeros(potentials.layout.levels[variables])
    assert answer.log_z is not None
    table[tuple(cases.state.codes[variables])] = normalised(answer.log_z.sum(0))[0]
    return table, replace(answer, log_z=None)


def _batch(potentials: Potentials, given: State) -> Batch:
    return Batch(potentials.structure, given, np.ones((potentials.layout.parts, given.lanes)))


def _exact(batch: Batch, method: Method, potentials: Potentials | None = None) -> Exact | None:
    """The exact engine to use, if any. With nothing unknown there is nothing to approximate."""
    if batch.state.complete:
        return exact_engine(batch)
    if method.name in _DISCRETE and np.isnan(batch.state.reals).any():
        raise OptionError(
            f"The method '{method.name}' cannot sum out real variables. Use auto, gibbs, tempering or ais."
        )
    if method.name not in _EXACT:
        return None
    if method.name != "junction-tree":
        found = exact_engine(batch, potentials=potentials)
    elif batch.structure.layout.reals:
        raise OptionError("A junction tree needs every variable to be discrete. Use --method exact or auto.")
    else:
        found = junction_engine(batch, QUERY_BUDGET / batch.state.lanes, potentials)
    if found is None and method.name != "auto":
        raise LimitError(
            f"Exact inference on this model would take more than {QUERY_BUDGET:.0e} operations, because its "
            "unknown variables are too densely connected. Use --method approximate, or give more of them."
        )
    return found


def _rule_out(potentials: Potentials, given: State) -> None:
    """Refuse one lane of evidence at once if arc consistency shows it to be impossible."""
    if given.lanes == 1 and constraints(potentials.structure):
        network = potentials.structure.network
        alive = possible_states(network, log_tables(potentials), given.codes[:, 0])
        if not np.logical_or.reduceat(alive, network.offsets[:-1]).all():
            raise ImpossibleError(_IMPOSSIBLE)


def _checked(potentials: Potentials, draws: Draws) -> Draws:
    if not possible(potentials, draws.state).all():
        raise _nothing_possible(draws)
    return draws


def _nothing_possible(answer: Expectation | Draws) -> ImpossibleError:
    return ImpossibleError(
        _IMPOSSIBLE
        if answer.exact
        else f"The method '{answer.method}' found no state that meets the evidence and the constraints. "
        "They may contradict each other; --method exact or tempering could tell."
    )
