"""Whether a density has a finite integral."""

from math import prod

import numpy as np

from mrfdsl.family.state import State
from mrfdsl.family.structure import Potentials
from mrfdsl.inference.gaussian import Gaussian, ImproperError, context, curved, is_gaussian
from mrfdsl.inference.keys import Key
from mrfdsl.inference.sweeps import Sweeper, random_state

_CELLS, _MOST_LANES = 1 << 21, 4096  # of the states that are tried
_NEAR, _FAR = 1e9, 1e12  # two distances along a ray


def improper(potentials: Potentials, given: State | None = None) -> str | None:
    """What to tell the user if the density is improper, and otherwise None."""
    try:
        require_proper(potentials, given)
    except ImproperError as error:
        return str(error)
    return None


def require_proper(potentials: Potentials, given: State | None = None) -> None:
    """Refuse a density over the cells that one lane leaves unknown, if it is found to be improper.

    Where it is Gaussian in some variables given the others, their precision must be positive definite. Where it is not,
    it must fall faster than 1/r along many rays: a test that a narrow ridge can slip through.
    """
    structure, layout = potentials.structure, potentials.layout
    given = given or layout.blank()
    unknown = np.isnan(given.reals)
    if not unknown.any():
        return
    potentials = structure.at(potentials.theta.astype(float)) if potentials.theta.dtype != float else potentials
    lanes = int(np.clip(_CELLS // structure.work, 4, _MOST_LANES))
    states = _contexts(potentials, given, lanes)
    if not is_gaussian(structure, unknown):
        _follow_rays(potentials, given, min(lanes, 64 * layout.reals))
        states = Sweeper.of(structure).settled(potentials, states, given.repeat(states.lanes), Key(0))
        for _, gain in curved(structure):
            for members in gain.curve.derivatives(3):
                unknown[gain.reals[:, list(members)]] = False
    Gaussian(0).maximise(potentials, State(states.codes, np.where(unknown, np.nan, states.reals)))


def _contexts(potentials: Potentials, given: State, most: int) -> State:
    """Complete states: every way to set the discrete variables that the precision depends on, or `most` of them."""
    structure, layout = potentials.structure, potentials.layout
    deciding = np.flatnonzero(context(structure)[: layout.discrete] & (given.codes[:, 0] < 0))
    shape = layout.levels[deciding].tolist()
    lanes = min(prod(shape), most)
    states = given.repeat(lanes).filled(random_state(layout, lanes, Key(0)))
    if prod(shape) <= most:
        states.codes[deciding] = np.indices(shape).reshape(len(shape), lanes)
    allowed = np.flatnonzero((potentials.score(states, structure.hard) > -np.inf).all(0))
    return states.take(allowed) if len(allowed) else states


def _follow_rays(potentials: Potentials, given: State, lanes: int) -> None:
    """Along single variables both ways, along all of them together, and along random sets of them."""
    layout, rng = potentials.layout, Key(0).generator()
    held, count = given.repeat(lanes), layout.reals
    start = held.filled(random_state(layout, lanes, Key(1)))
    start = Sweeper.of(potentials.structure).settled(potentials, start, held, Key(0))
    rays = rng.standard_normal((count, lanes)) * (rng.random((count, lanes)) < rng.random(lanes))
    rays[:, ::2] = np.sign(rays[:, ::2])
    axes = rng.permutation(count)[: lanes // 4].repeat(2)
    rays[:, : len(axes)], rays[:, -2:] = 0, [1, -1]
    rays[axes, np.arange(len(axes))] = np.resize([1, -1], len(axes))
    rays *= np.isnan(given.reals)
    moving = layout.by_part(np.abs(rays), slice(layout.discrete, None)) > 0
    with np.errstate(all="ignore"):
        near, far = (potentials.score(State(start.codes, start.reals + rays * r)) for r in (_NEAR, _FAR))
        if (moving & ((far == np.inf) | (far - near > -1.001 * np.log(_FAR / _NEAR)))).any():
            raise ImproperError("it does not fall off fast enough as a real variable grows")
