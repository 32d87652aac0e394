"""How well a model accounts for examples."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from mrfdsl.family.state import FREE, State
from mrfdsl.family.structure import Batch, Potentials
from mrfdsl.inference.conditionals import conditional_loss
from mrfdsl.inference.engine import Want
from mrfdsl.inference.exact import exact_engine
from mrfdsl.inference.walks import bent_variables
from mrfdsl.resources import parallel_map, spans

_BUDGET = 2e9  # operations for summing out unknown cells once for each variable


def pseudo_log_likelihood(
    potentials: Potentials, batch: Batch, variables: Sequence[int] | None = None
) -> np.ndarray | None:
    """Σ_v ln p(x_v | the other known cells) as `[part, lane]`, or None where that is too costly.

    With unknown cells, `variables` limits the sum to those.
    """
    layout, state = potentials.layout, batch.state
    if state.complete and not bent_variables(batch.structure).any():

        def of_lanes(part: Batch) -> np.ndarray:
            with np.errstate(invalid="ignore"):
                return -conditional_loss(layout, part.state, potentials.field(part.state), part.weight)

        runs = spans(state.lanes, max((1 << 22) // (layout.rows + 1), 1))
        return np.nan_to_num(np.hstack(parallel_map(of_lanes, map(batch.take, runs))), nan=-np.inf, neginf=-np.inf)
    known = np.flatnonzero(state.known.any(1)) if variables is None else variables
    budget = _BUDGET / (len(known) + 1)
    if layout.parts > 1 or batch.structure.work * state.lanes > budget:
        return None
    total, whole = np.zeros(batch.weight.shape), _log_z(potentials, batch, budget)
    for variable in known:
        without = _log_z(potentials, replace(batch, state=_forgetting(state, int(variable))), budget)
        if whole is None or without is None:
            return None
        total += whole - np.where(without > -np.inf, without, 0)
    return total


def _forgetting(state: State, variable: int) -> State:
    discrete, real = np.split(np.arange(len(state.known))[:, None] == variable, [len(state.codes)])
    return State(np.where(discrete, FREE, state.codes), np.where(real, np.nan, state.reals))


def _log_z(potentials: Potentials, batch: Batch, budget: float) -> np.ndarray | None:
    engine = exact_engine(batch, budget)
    return engine.expect(potentials, batch, Want.LOG_Z).log_z if engine else None
