"""Choosing a method, and putting a question to it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mrfdsl.errors import ImpossibleError, LimitError
from mrfdsl.family.state import State
from mrfdsl.family.structure import Batch, Potentials
from mrfdsl.inference.engine import Draws, Engine, Expectation, Want
from mrfdsl.inference.exact import QUERY_BUDGET, Exact, exact_engine, junction_engine
from mrfdsl.inference.mean_field import MeanField
from mrfdsl.inference.options import METHODS, Method
from mrfdsl.inference.sweeps import Heat, Sweeper, random_state
from mrfdsl.inference.tabular import Junction, log_tables

__all__ = ["METHODS", "Method", "draw", "engine", "expect", "joint", "most_probable"]

_IMPOSSIBLE = "No state is possible: the evidence and the constraints contradict each other."


def _batch(potentials: Potentials, given: State) -> Batch:
    return Batch(potentials.structure, given, np.ones((potentials.layout.parts, given.lanes)))


def _exact(batch: Batch, method: Method, potentials: Potentials | None = None) -> Exact | None:
    if method.name not in ("auto", "exact", "junction-tree"):
        return None
    found = (
        junction_engine(batch, QUERY_BUDGET / batch.state.lanes, potentials)
        if method.name == "junction-tree"
        else exact_engine(batch, potentials=potentials)
    )
    if found is None and method.name != "auto":
        raise LimitError("This model is too densely connected for exact inference. Use --method approximate.")
    return found


def _name(exact: Exact) -> str:
    return "junction-tree" if isinstance(exact, Junction) else "summation"


def _chains(potentials: Potentials, given: State, method: Method) -> State:
    state = given.filled(random_state(potentials.layout, given.lanes, method.key / "start"))
    return Sweeper.of(potentials.structure).run(potentials, state, method.sweeps or 200, method.key, given)


@dataclass(frozen=True)
class _Gibbs:
    method: Method

    def expect(self, potentials: Potentials, batch: Batch, want: Want) -> Expectation:
        chains, layout = self.method.chains or 1 + 1000 // batch.state.lanes, potentials.layout
        state = _chains(potentials, batch.state.repeat(chains), self.method)
        weight = (batch.weight.repeat(chains, 1) / chains).astype(potentials.theta.dtype)
        return Expectation(
            "gibbs",
            MeanField().expect(potentials, batch, Want.LOG_Z).log_z if Want.LOG_Z in want else None,
            state.indicators(layout).reshape(layout.columns, -1, chains).mean(2),
            batch.structure.statistics(state, weight),
            exact=False,
            reliable=False,
        )


def engine(batch: Batch, method: Method) -> Engine:
    return _exact(batch, method) or (MeanField() if method.name == "mean-field" else _Gibbs(method))


def expect(potentials: Potentials, batch: Batch, want: Want, method: Method) -> Expectation:
    found = _exact(batch, method, potentials) or (
        MeanField() if method.name == "mean-field" else _Gibbs(method)
    )
    answer = found.expect(potentials, batch, want | Want.LOG_Z)
    if answer.exact and batch.state.lanes == 1 and np.any(answer.log_z == -np.inf):
        raise ImpossibleError(_IMPOSSIBLE)
    return answer


def _possible(potentials: Potentials, draws: Draws) -> Draws:
    if (potentials.score(draws.state) == -np.inf).any():
        raise ImpossibleError(_IMPOSSIBLE)
    return draws


def draw(potentials: Potentials, given: State, lanes: int, method: Method) -> Draws:
    if exact := _exact(_batch(potentials, given), method, potentials):
        return _possible(potentials, Draws(exact.sample(potentials, given, lanes, method.key), _name(exact)))
    state = _chains(potentials, given.repeat(lanes // given.lanes), method)
    return _possible(potentials, Draws(state, "gibbs", exact=False, reliable=False))


def most_probable(potentials: Potentials, given: State, method: Method) -> Draws:
    if exact := _exact(_batch(potentials, given), method, potentials):
        return _possible(potentials, Draws(exact.maximise(potentials, given), _name(exact)))
    state, cold = _chains(potentials, given, method), Heat(np.full(given.lanes, 1e4))
    state = Sweeper.of(potentials.structure).run(potentials, state, 20, method.key / "cold", given, cold)
    return _possible(potentials, Draws(state, "gibbs", exact=False, reliable=False))


def joint(
    potentials: Potentials, given: State, variables: Sequence[int], method: Method
) -> tuple[np.ndarray, Expectation]:
    if method.name in ("auto", "exact", "junction-tree") and (
        junction := junction_engine(_batch(potentials, given), QUERY_BUDGET, potentials, variables)
    ):
        return junction.tree.joint(log_tables(potentials), given.codes), Expectation("junction-tree")
    draws = draw(potentials, given, 10_000, method)
    table = np.zeros(potentials.layout.levels[list(variables)])
    np.add.at(table, tuple(draws.state.codes[list(variables)]), 1 / draws.state.lanes)
    return table, Expectation(draws.method, exact=False, reliable=draws.reliable)
