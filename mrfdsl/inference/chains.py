"""Markov chains, run in rounds that double in length until they agree."""

from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Protocol

import numpy as np

from mrfdsl.family.state import FREE, State
from mrfdsl.family.structure import Potentials
from mrfdsl.inference.effort import growing, sweep_cost
from mrfdsl.inference.feasibility import constraints, refuge
from mrfdsl.inference.keys import Key
from mrfdsl.inference.paths import for_sweeping
from mrfdsl.inference.samples import Estimate, Sample
from mrfdsl.inference.sweeps import Heat, Sweeper, random_state
from mrfdsl.resources import require_memory

_FIRST_SWEEPS = 32
_MOST_FRAMES = 1024
_KEPT_CELLS = 1 << 26  # in the frames of one round
_SCATTERING, _SCATTERING_SWEEPS = 1e-9, 8  # so hot that only the constraints are felt


class Sampler(Protocol):
    """Some chains for each example, which move on with each call."""

    @property
    def cost(self) -> float:
        """Operations in one sweep of them all."""

    @property
    def cells(self) -> int:
        """About the bytes in one frame."""

    def run(self, sweeps: int, frames: int, key: Key) -> Estimate:
        """Keep up to `frames` states, evenly spaced. `reliable` is false if the method knows of a fault."""


@dataclass(eq=False)
class Chains:
    """Independent chains of single-site moves."""

    potentials: Potentials
    given: State
    state: State  # [example, chain]
    metropolis: bool

    @staticmethod
    def dispersed(potentials: Potentials, given: State, chains: int, key: Key, metropolis: bool) -> Chains:
        """From random states that break no constraint. The model must not be `trapping`."""
        layout, lanes = potentials.layout, given.lanes * chains
        require_memory(lanes * (4 * layout.variables), "Sampling", "Ask for fewer samples or chains")
        potentials = potentials.derived(Chains, lambda: for_sweeping(potentials))
        state = random_state(layout, lanes, key)
        safe = _refuges(potentials, given)
        assert safe is not None
        if safe.known.any():
            state = safe.repeat(chains).filled(state)
        if layout.reals:
            held = given.repeat(chains)
            state = Sweeper.of(potentials.structure).settled(potentials, held.filled(state), held, key)
        found = Chains(potentials, given, state, metropolis)
        if constraints(potentials.structure):
            found.advance(_SCATTERING_SWEEPS, key / "scatter", Heat(_SCATTERING, reals=False))
        return found

    @property
    def name(self) -> str:
        return "metropolis" if self.metropolis else "gibbs"

    @property
    def cost(self) -> float:
        return sweep_cost(self.potentials.structure, self.state.lanes) * (2 if self.metropolis else 1)

    @property
    def cells(self) -> int:
        return self.state.codes.size + self.state.reals.nbytes

    def advance(self, sweeps: int, key: Key, heat: Heat | None = None) -> State:
        held = self.given.repeat(self.state.lanes // self.given.lanes) if self.given.known.any() else None
        sweeper = Sweeper.of(self.potentials.structure)
        self.state = sweeper.run(self.potentials, self.state, sweeps, key, held, heat, self.metropolis)
        return self.state

    def run(self, sweeps: int, frames: int, key: Key) -> Estimate:
        kept = [self.advance(gap, key / number) for number, gap in enumerate(gaps(sweeps, frames))]
        return Estimate(self.name, Sample.of(self.potentials, self.given, kept), reliable=True)


def trapping(potentials: Potentials, given: State) -> bool:
    """Whether constraints might keep single-site moves from some possible state."""
    return _refuges(potentials, given) is None


def _refuges(potentials: Potentials, given: State) -> State | None:
    """`given`, with each constrained cell at its `refuge`."""
    blocks = constraints(potentials.structure)

    def find() -> State | None:
        bound = np.zeros(len(given.codes), bool)
        for block in blocks:
            bound[block.scopes] = True
        kinds, kind = np.unique(np.where(bound[:, None], given.codes, FREE), axis=1, return_inverse=True)
        for levels in kinds.T:
            if (safe := refuge(potentials, levels)) is None:
                return None
            levels[:] = safe
        return given.filled(State(kinds[:, kind.ravel()], given.reals))

    return given.derived((refuge, potentials.structure), find) if blocks else given


def gaps(sweeps: int, frames: int) -> list[int]:
    """`sweeps`, cut as evenly as can be into at most `frames` pieces."""
    count = min(sweeps, frames)
    return [end - begin for begin, end in pairwise(sweeps * k // count for k in range(count + 1))]


def run_for(sampler: Sampler, sweeps: int, frames: int, key: Key) -> Estimate:
    """The second half of `sweeps`. The first is the burn-in, in rounds that let a sampler tune itself."""
    ends = sorted({0, *(sweeps >> halving for halving in range(5))})
    for begin, end in pairwise(ends):
        found = sampler.run(end - begin, min(frames, _frames(sampler, end - begin)), key / begin)
    return _noting(found, sweeps)


def converge(sampler: Sampler, sweeps: int | None, budget: float, enough: float, key: Key) -> Estimate:
    """The last of some rounds, with its diagnostics. All the earlier ones are the burn-in.

    They add up to `sweeps`. Without that, they double until the diagnostics pass with an effective sample
    size of `enough`, or `budget` is spent.
    """
    if sweeps:
        return _diagnosed(run_for(sampler, sweeps, _MOST_FRAMES, key))
    done = 0
    for length in growing(_FIRST_SWEEPS, 2, budget, lambda: sampler.cost):
        found = _noting(sampler.run(length, _frames(sampler, length), key / done), done + length)
        if done and _diagnosed(found).reliable and found.sample.mixing.effective_size >= enough:
            break
        done += length
    return _diagnosed(found)


def _noting(found: Estimate, sweeps: int) -> Estimate:
    return replace(found, diagnostics={"sweeps": sweeps, "chains": found.sample.chains, **found.diagnostics})


def _diagnosed(found: Estimate) -> Estimate:
    mixing = found.sample.mixing
    return replace(
        found, reliable=found.reliable and mixing.passed, diagnostics={**found.diagnostics, **mixing.figures}
    )


def _frames(sampler: Sampler, sweeps: int) -> int:
    """How many to keep: reading one costs about as much as ten sweeps."""
    return max(min(max(sweeps // 16, 64), _MOST_FRAMES, _KEPT_CELLS // max(sampler.cells, 1)), 8)
