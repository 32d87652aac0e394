"""Looking for the most probable state, by simulated annealing and a greedy finish."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from mrfdsl.family.state import State
from mrfdsl.family.structure import Potentials
from mrfdsl.inference.chains import gaps
from mrfdsl.inference.effort import SAMPLING_BUDGET, cheap_lanes, sweep_cost
from mrfdsl.inference.keys import Key
from mrfdsl.inference.options import Method
from mrfdsl.inference.paths import Path, possible
from mrfdsl.inference.samples import by_part
from mrfdsl.inference.sweeps import Heat, Sweeper

_HOTTEST, _COLDEST = 0.5, 100.0  # β, times the typical range of a variable's logits
_TEMPERATURES = 100
_SWEEPS_PER_VARIABLE, _LEAST_SWEEPS = 50, 100
_ATTEMPTS = 4  # each with constraints four times as dear
_FROZEN, _BARRED = 1e9, 1e12  # the β of a greedy sweep, and what a broken constraint costs in it
_MOST_GREEDY_SWEEPS = 100


def cooled(potentials: Potentials, given: State, method: Method) -> State:
    """The ends of some chains for each example, after cooling through softened constraints."""
    structure, layout = potentials.structure, potentials.layout
    chains = method.chains or max(min(cheap_lanes(structure), 256) // given.lanes, 1)
    affordable = SAMPLING_BUDGET / 4 / sweep_cost(structure, chains * given.lanes)
    sweeps = method.sweeps or int(
        max(min(affordable, _SWEEPS_PER_VARIABLE * layout.variables / layout.parts), _LEAST_SWEEPS)
    )
    path = Path.of(potentials, given).repeat(chains)
    for attempt in range(_ATTEMPTS):
        key, lengths = method.key / attempt, gaps(sweeps, _TEMPERATURES)
        state, unbased = path.start(key), replace(path, normal=None)
        betas = np.geomspace(_HOTTEST, _COLDEST, len(lengths)) / _logit_range(path.softened, state)
        for step, (beta, length) in enumerate(zip(betas, lengths, strict=True)):
            state = unbased.move(state, beta, length, key / step)
        if possible(potentials, state).reshape(-1, chains).any(1).all():
            break
        path = replace(path, softness=4 * path.softness)
    return state


def _logit_range(potentials: Potentials, state: State) -> float:
    layout = potentials.layout
    if not layout.discrete:
        return 1.0
    logits, first = potentials.field(state.take(slice(32)))[: layout.columns], layout.offsets[:-1]
    return float((np.maximum.reduceat(logits, first) - np.minimum.reduceat(logits, first)).mean()) or 1.0


def best(potentials: Potentials, given: State, starts: Sequence[State], key: Key) -> tuple[State, np.ndarray]:
    """The best state that greedy sweeps reach from any of `starts`, whose lanes are `[example, any]`.

    With it come the scores of all that they reach, as `[part, example, candidate]`.
    """
    owner = np.concatenate([np.arange(given.lanes).repeat(start.lanes // given.lanes) for start in starts])
    each = len(owner) // given.lanes
    state, held = State.join(starts).take(np.argsort(owner, kind="stable")), given.repeat(each)
    sweeper, heat = Sweeper.of(potentials.structure), Heat(_FROZEN, None, _BARRED)
    scores = potentials.score(state)
    for sweep in range(_MOST_GREEDY_SWEEPS):
        state, before = sweeper.run(potentials, state, 2, key / sweep, held, heat), scores
        scores = potentials.score(state)
        if not (scores > before).any():
            break
    scores = scores.reshape(-1, given.lanes, each)
    return by_part(potentials, state, scores.argmax(2) + each * np.arange(given.lanes)), scores
