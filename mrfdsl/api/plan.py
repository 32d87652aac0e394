"""What a model is, and what fitting and querying it would take."""

from dataclasses import replace
from typing import Any

from mrfdsl.api.family import Examples, Family
from mrfdsl.api.training_data import TrainingData
from mrfdsl.compiler.compilation import BYTES_PER_PARAMETER
from mrfdsl.family.pairs import Pairs
from mrfdsl.family.state import State
from mrfdsl.graph import views
from mrfdsl.inference.exact import exact_engine
from mrfdsl.inference.keys import Key
from mrfdsl.learners.automatic import choose

MOST_BLANKETS = 1000


def describe(family: Family, examples: Examples) -> dict[str, Any]:
    """The keys of `mrfdsl compile --json`."""
    grounds, batches = [shard.ground for shard in examples.shards], [shard.batch for shard in examples.shards]
    variables, (free, exact) = sum(ground.count for ground in grounds), family.freedom
    problem = TrainingData.of(family, examples).problem(Key(0))
    if examples.reading is None:
        state, hidden = batches[0].state, problem.hidden[0][:, None]
        seen = State((state.codes * hidden[: len(state.codes)]), state.reals.copy())
        seen.reals[~hidden[len(state.codes) :]] = 0
        problem = replace(problem, batches=(replace(batches[0], state=seen),))
    learner, why = choose(problem)
    engine = exact_engine(batches[-1].freed())
    statements = family.compiled.binding.program.cliques
    return {
        "variables": variables,
        "cliques": sum(len(cliques.scopes) for ground in grounds for cliques in ground.cliques),
        "features": family.compiled.size,
        "free_parameters": free,
        "free_parameters_exact": exact,
        "arrays": {
            name: sum(int(g.arrays[name].starts[-1] - g.arrays[name].starts[0]) for g in grounds)
            for name in grounds[0].arrays
        },
        "statements": {s.name: sum(len(g.cliques[k].scopes) for g in grounds) for k, s in enumerate(statements)},
        "formula": str(family.formula),
        "blankets": views.blankets(family.ground) if variables <= MOST_BLANKETS else None,
        "plan": {
            "inference": f"exact, in about {engine.cost:.2g} operations" if engine else "approximate",
            "learner": learner,
            "why": why,
            "matrices": sum(isinstance(block, Pairs) for block in batches[0].structure.blocks),
            "memory": BYTES_PER_PARAMETER * family.compiled.size
            + sum(
                b.state.codes.nbytes
                + b.state.reals.nbytes
                + sum(4 * block.members.nbytes for block in b.structure.blocks)
                for b in batches
            ),
        },
    }
