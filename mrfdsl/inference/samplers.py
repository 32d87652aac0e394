"""Every sampler behind the same three uses: estimates for a query, an engine for training, and draws."""

from dataclasses import dataclass, replace

import numpy as np

from mrfdsl.errors import OptionError
from mrfdsl.family.state import State
from mrfdsl.family.structure import Batch, Potentials, Structure
from mrfdsl.inference.annealing import annealed, importance
from mrfdsl.inference.chains import Chains, Sampler, converge, run_for, trapping
from mrfdsl.inference.diagnostics import LEAST_EFFECTIVE_SIZE, MOST_R_HAT, Mixing, memory
from mrfdsl.inference.effort import SAMPLING_BUDGET, cheap_lanes, sweep_cost
from mrfdsl.inference.engine import Draws, Expectation, Want
from mrfdsl.inference.options import Method
from mrfdsl.inference.samples import Estimate
from mrfdsl.inference.tempering import FIRST_RUNGS, Ladders

SAMPLERS = ("gibbs", "metropolis", "tempering", "ais", "importance")

_ENOUGH = 4000  # effective draws for a query: no marginal then has a standard error over 0.008
_LEAST_LADDERS = 8
_LEAST_TEMPERED_SWEEPS = 2000
_TRAINING_SWEEPS, _TRAINING_LANES, _TRAINING_FRAMES, _TRAINING_STEPS = 32, 256, 4, 128
_PILOT_EXAMPLES = 8
_POOL = 8  # weighted draws for each one that is picked from them


def can_temper(structure: Structure, examples: int = 1) -> bool:
    """Whether the budget allows a useful run. The rungs that a model needs go as the root of its size."""
    rungs = max(2 * int(np.sqrt(structure.layout.variables)), FIRST_RUNGS)
    return _LEAST_TEMPERED_SWEEPS * sweep_cost(structure, examples * _LEAST_LADDERS * rungs, 0.5) <= SAMPLING_BUDGET


def _sampler(potentials: Potentials, given: State, method: Method) -> Sampler:
    cheap, key = cheap_lanes(potentials.structure), method.key / "start"
    if method.name == "tempering":
        ladders = method.chains or max(max(cheap // 64, _LEAST_LADDERS) // given.lanes, 2)
        return Ladders.dispersed(potentials, given, ladders, key, method.rates)
    return _chains(potentials, given, method.chains or max(max(cheap // 8, 32) // given.lanes, 4), method)


def _chains(potentials: Potentials, given: State, count: int, method: Method) -> Chains:
    if trapping(potentials, given):
        raise OptionError(
            f"The constraints could trap the method '{method.name}', which changes one variable at a time. "
            "Use --method tempering, whose chains can cross forbidden states, or an exact method."
        )
    return Chains.dispersed(potentials, given, count, method.key / "start", method.name == "metropolis")


def estimate(
    potentials: Potentials, given: State, method: Method, budget: float = SAMPLING_BUDGET, enough: float = _ENOUGH
) -> Estimate:
    """By one of the `SAMPLERS`, which works until its diagnostics pass or `budget` is spent."""
    if method.name == "ais":
        return annealed(potentials, given, method, budget)
    if method.name == "importance":
        return importance(potentials, given, method, budget, enough)
    return converge(_sampler(potentials, given, method), method.sweeps, budget, enough, method.key)


def with_log_z(found: Estimate, method: Method) -> Estimate:
    """Add log Z by AIS, if the sampler has none of its own."""
    if found.log_z is not None:
        return found
    ais = annealed(found.sample.potentials, found.sample.given, method / "ais", SAMPLING_BUDGET)
    return replace(
        found,
        log_z=ais.log_z,
        std_error=ais.std_error,
        reliable=found.reliable and ais.reliable,
        diagnostics={**found.diagnostics, "ais": ais.diagnostics},
    )


@dataclass(frozen=True)
class Sampling:
    """An engine of fixed, modest effort and no diagnostics. Other parameters get other draws."""

    method: Method

    def expect(self, potentials: Potentials, batch: Batch, want: Want) -> Expectation:
        method, given = self.method / float(potentials.theta.sum()).hex(), batch.state
        least = 16 if method.name in ("ais", "importance") else 1
        lanes = _TRAINING_LANES // (FIRST_RUNGS if method.name == "tempering" else 1)
        method = replace(
            method,
            chains=method.chains or max(lanes // given.lanes, least),
            steps=method.steps or method.sweeps or _TRAINING_STEPS,
        )
        if least > 1:
            found = estimate(potentials, given, method)
        else:
            sampler, sweeps = _sampler(potentials, given, method), method.sweeps or _TRAINING_SWEEPS
            found = run_for(sampler, sweeps, _TRAINING_FRAMES, method.key)
        if Want.LOG_Z in want:
            found = with_log_z(found, method)
        return replace(found, reliable=False).answer(batch, want)


def sample(potentials: Potentials, given: State, each: int, method: Method) -> Draws:
    """`each` draws of every example, by one of the `SAMPLERS`, or else by the chains that suit the model."""
    if method.name in ("ais", "importance"):
        pool = max(_POOL * each, 2 * LEAST_EFFECTIVE_SIZE)
        pooled = replace(method, chains=method.chains or pool) if method.name == "ais" else method
        found = estimate(potentials, given, pooled, enough=pool)
        reliable = found.reliable and found.diagnostics["effective_size"] >= each
        return _picked(replace(found, reliable=reliable), each, method)
    chosen = method.name in SAMPLERS
    if method.name == "tempering" or (not chosen and trapping(potentials, given)):
        return _tempered(potentials, given, each, method)
    if method.sweeps:
        return _swept(_chains(potentials, given, each, method), method.sweeps, method)
    chains = _chains(potentials, given, each, method)
    scouts = _sampler(potentials, given.take(slice(_PILOT_EXAMPLES)), method / "pilot")
    budget = max(SAMPLING_BUDGET * min(scouts.cost / chains.cost, 1 / 4), 128 * scouts.cost)
    pilot = converge(scouts, None, budget, LEAST_EFFECTIVE_SIZE, method.key / "pilot")
    if not (pilot.reliable or chosen) and can_temper(potentials.structure, given.lanes):
        tempered = _tempered(potentials, given, each, method)
        if tempered.reliable:
            return tempered
    state = chains.advance(pilot.diagnostics["sweeps"], method.key)
    return Draws(state, chains.name, False, pilot.reliable, pilot.diagnostics)


def _swept(chains: Chains, sweeps: int, method: Method) -> Draws:
    """After exactly `sweeps`, checked only by whether the chains have forgotten where they were half way."""
    early, late = chains.advance(sweeps // 2, method.key / 0), chains.advance(sweeps - sweeps // 2, method.key / 1)
    effort = {"sweeps": sweeps, "chains": late.lanes}
    if chains.given.lanes > 1 or late.lanes == 1:
        return Draws(late, chains.name, False, False, effort)
    mixing = Mixing(memory(early, late), late.lanes, late.lanes)
    return Draws(late, chains.name, False, mixing.r_hat < MOST_R_HAT, {**effort, **mixing.figures})


def _tempered(potentials: Potentials, given: State, each: int, method: Method) -> Draws:
    """Cold states of a few ladders, as far apart as it takes them to forget, so far as the budget allows."""
    ladders = _sampler(potentials, given, replace(method, name="tempering"))
    pilot = converge(ladders, method.sweeps, SAMPLING_BUDGET, LEAST_EFFECTIVE_SIZE, method.key / "pilot")
    if not pilot.sample.complete:
        return _picked(pilot, each, method)
    chains, share = pilot.sample.chains, float(pilot.sample.weights.mean((1, 3)).min())
    frames = int((2 * each + 40) / (chains * max(share, 0.25))) + 1
    apart = pilot.diagnostics["sweeps"] * chains * share / pilot.sample.mixing.effective_size
    sweeps = max(int(min(apart * frames, SAMPLING_BUDGET / ladders.cost)), 2 * frames)
    found = ladders.run(sweeps, frames, method.key)
    size = min(each, each * sweeps / (apart * frames) * 2, found.sample.mixing.draws)
    diagnostics = {**pilot.diagnostics, "effective_size": size}
    last = found if found.sample.complete else pilot
    return _picked(replace(last, reliable=pilot.reliable, diagnostics=diagnostics), each, method)


def _picked(found: Estimate, each: int, method: Method) -> Draws:
    state = found.sample.resample(each, method.key / "pick")
    return Draws(state, found.method, False, found.reliable, found.diagnostics)
