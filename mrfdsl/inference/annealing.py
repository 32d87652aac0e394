"""Annealed importance sampling, and plain importance sampling as its one-step case."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from mrfdsl.family.state import State
from mrfdsl.family.structure import Potentials
from mrfdsl.inference.diagnostics import (
    LEAST_EFFECTIVE_SIZE,
    MOST_ERROR,
    drift,
    effective_size,
    is_steady,
    normalised,
    relative_error,
)
from mrfdsl.inference.effort import cheap_lanes, growing, sweep_cost
from mrfdsl.inference.keys import Key
from mrfdsl.inference.mean_field import MeanField
from mrfdsl.inference.options import Method
from mrfdsl.inference.paths import Path, possible, respaced
from mrfdsl.inference.samples import Estimate, Sample
from mrfdsl.inference.sweeps import FORBIDDEN
from mrfdsl.resources import require_memory, spans, spread

_STRETCHES = 32  # of the schedule, whose lengths are fitted to the model
_FIRST_STEPS, _GROWTH = 64, 3
_TEMPERATURES, _MOST_STRIDE = 1024, 8  # a longer schedule first stays longer at each, which saves scores
_TARGET_ERROR = 0.07  # of log Z
_PROPOSAL_SWEEPS, _PROPOSAL_TOL = 30, 1e-2
_MOST_CELLS = 1 << 26  # in all the draws of importance sampling
_GROUP = 64  # the fewest lanes that a thread anneals


@dataclass(frozen=True, eq=False)
class _Annealed:
    """Chains at the end of a path. The mean of exp(Σ `terms`), over the possible ones, is unbiased for Z."""

    state: State
    terms: np.ndarray  # [stretch, part, example, chain]: Σ Δβ × gain within each stretch of the schedule
    possible: np.ndarray  # [part, example, chain]

    @cached_property
    def _weighed(self) -> tuple[np.ndarray, np.ndarray]:
        return normalised(np.where(self.possible, self.terms.sum(0), -np.inf))

    @property
    def log_z(self) -> np.ndarray:
        return self._weighed[1]

    @property
    def lengths(self) -> np.ndarray:
        """How much noise each stretch adds to the weights. Their sum is least where all add the same."""
        inside = self.terms[:1] > -np.sqrt(FORBIDDEN)  # a chain may start outside a real variable's support
        return np.sqrt(self.terms.var(3, where=inside | ~inside.any(3, keepdims=True)).mean((1, 2)))

    def estimate(self, name: str, path: Path) -> Estimate:
        weights, log_z = self._weighed
        diagnostics = {"chains": weights.shape[2], "effective_size": float(effective_size(weights).min())}
        sample = Sample(path.potentials, path.given, self.state, weights[:, None])
        return Estimate(name, sample, False, diagnostics, log_z, relative_error(weights))


def _anneal(path: Path, chains: int, knots: np.ndarray, steps: int, key: Key) -> _Annealed:
    """Walk a schedule of about `steps` sweeps, which spends as long between any two `knots`."""
    structure, stride = path.potentials.structure, int(np.clip(steps // _TEMPERATURES, 1, _MOST_STRIDE))
    places = np.linspace(0, len(knots) - 1, steps // stride + 1)
    betas = np.interp(places, np.arange(len(knots)), knots)
    examples = np.arange(path.given.lanes).repeat(chains)
    require_memory(3 * len(examples) * structure.layout.variables, "Annealing", "Use fewer chains")

    def walk(lanes: slice) -> tuple[State, np.ndarray, np.ndarray]:
        some, own = path.take(examples[lanes]), key / lanes.start
        state = some.start(own)
        terms = np.zeros((len(knots) - 1, structure.layout.parts, state.lanes))
        for step, beta in enumerate(betas[1:]):
            terms[int(places[step])] += (beta - betas[step]) * some.gain(state)
            if step < len(betas) - 2:
                state = some.move(state, beta, stride, own / step)
        return State(state.codes, state.reals), terms, possible(path.potentials, state)

    group = _GROUP * -(-cheap_lanes(structure) // (2 * _GROUP))
    states, terms, allowed = zip(*spread(walk, spans(len(examples), group)), strict=True)
    shape = structure.layout.parts, path.given.lanes, chains
    return _Annealed(
        State.join(states), np.concatenate(terms, 2).reshape(-1, *shape), np.hstack(allowed).reshape(shape)
    )


def annealed(potentials: Potentials, given: State, method: Method, budget: float) -> Estimate:
    """AIS, on schedules that grow longer until log Z stops moving, or that lead up to `method.steps`.

    Each run spaces the temperatures for the next, so the last is unbiased by its own choices.
    """
    structure, path = potentials.structure, Path.of(potentials, given, method.rates)
    chains = method.chains or max(max(cheap_lanes(structure), 128) // given.lanes, 16)
    if method.steps:
        schedule = [*(steps for steps in (method.steps // 64, method.steps // 8) if steps >= 8), method.steps]
    else:
        cost = sweep_cost(structure, chains * given.lanes, 1 / 4)
        schedule = list(growing(_FIRST_STEPS, _GROWTH, budget, lambda: cost))
    knots, before = np.linspace(0, 1, min(_STRETCHES, schedule[0]) + 1), None
    for steps in schedule:
        run = _anneal(path, chains, knots, steps, method.key / steps)
        found = run.estimate("ais", path)
        moved, error = drift(before, run.log_z), found.worst_error
        if not method.steps and error < _TARGET_ERROR and is_steady(moved, 0):
            break
        before, path = run.log_z, path.tuned(run.possible.mean())
        knots = respaced(knots, run.lengths, min(_STRETCHES, steps) + 1)
    reliable = error < MOST_ERROR and is_steady(moved, error)
    return replace(found, reliable=reliable, diagnostics={"steps": steps, **found.diagnostics, "drift": moved})


def importance(potentials: Potentials, given: State, method: Method, budget: float, enough: float) -> Estimate:
    """Weighted draws from the mean-field distribution, with a few cells in each redrawn from the base rates.

    Their number grows until its effective size is `enough`. The weights cannot speak for states that are
    never proposed, so the answer is reliable only where the draws outnumber the states.
    """
    structure, layout, unknown = potentials.structure, potentials.layout, given.codes < 0
    soft = MeanField(min(method.max_iter, _PROPOSAL_SWEEPS), _PROPOSAL_TOL).soften(potentials, given).soft
    rates = np.repeat(1 / layout.levels, layout.levels) if method.rates is None else method.rates
    lanes = cheap_lanes(structure)
    most = min(budget / 8 * lanes / sweep_cost(structure, lanes, 1), _MOST_CELLS / (layout.variables + 32))
    for chains in [method.chains] if method.chains else growing(256, _GROWTH, most, lambda: given.lanes):
        spared = layout.parts * np.log1p(chains) / 3  # k redrawn cells cost about eᵏ in effective size
        redrawn = spared / (spared + unknown.sum(0))
        path = Path.of(potentials, given, (1 - redrawn) * soft + redrawn * rates[:, None])
        found = _anneal(path, chains, np.array([0.0, 1.0]), 1, method.key / chains).estimate("importance", path)
        if (size := found.diagnostics["effective_size"]) >= enough:
            break
    covered = (np.log(layout.levels) @ unknown).max() <= np.log(chains)
    return replace(found, reliable=bool(covered and size >= LEAST_EFFECTIVE_SIZE))
