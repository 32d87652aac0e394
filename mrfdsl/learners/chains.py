"""Starting Markov chains where they can move."""

import numpy as np

from mrfdsl.errors import OptionError
from mrfdsl.family.state import State
from mrfdsl.family.structure import Potentials
from mrfdsl.inference.feasibility import constraints, refuge
from mrfdsl.inference.keys import Key
from mrfdsl.inference.sweeps import Sweeper, random_state
from mrfdsl.learners.problem import Problem


def is_mobile(problem: Problem) -> bool:
    """Whether changing one variable at a time can reach every state that the constraints allow."""
    structures = {batch.structure for batch in problem.batches if constraints(batch.structure)}
    return all(refuge(structure.at(np.zeros(problem.size))) is not None for structure in structures)


def require_mobility(problem: Problem, learner: str) -> None:
    if not is_mobile(problem):
        raise OptionError(
            f"{learner} changes one variable at a time, and this model's hard constraints can block that, so it would "
            "miss some parameters. Use --learner moment-matching, or turn the constraint into a strong potential."
        )


def dispersed(potentials: Potentials, given: State, key: Key) -> State:
    """`given`, with its unknown cells at random. Those under a constraint take levels that are safe."""
    state = random_state(potentials.layout, given.lanes, key)
    if constraints(potentials.structure):
        safe = potentials.structure.derived(refuge, lambda: refuge(potentials))
        if safe is not None:
            state.codes[safe >= 0] = safe[safe >= 0, None]
    return Sweeper.of(potentials.structure).settled(potentials, given.filled(state), given, key)
