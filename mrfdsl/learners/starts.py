"""Where a fit begins."""

import numpy as np

from mrfdsl.family.pairs import Pairs
from mrfdsl.inference.keys import Key
from mrfdsl.learners.geometry import Biases, Rates
from mrfdsl.learners.problem import Problem


def independent(problem: Problem, theta: np.ndarray) -> np.ndarray:
    """θ with its unset biases at the data's own rates, so that a fit starts no worse than independence."""
    theta = theta.copy()
    if not problem.conditional and problem.statistics is None:
        batch = problem.batches[0]
        usable = theta == 0
        for charge in problem.penalty.sparse:
            usable[charge.span] = False
        field = np.zeros(batch.structure.layout.rows)
        field[: batch.structure.layout.columns] = np.log(Rates.of(batch).shares)
        Biases(batch.structure, usable).add(field, theta)
    return theta


def shaken(problem: Problem, theta: np.ndarray, key: Key, spread: float) -> np.ndarray:
    """θ with random values for the unset parameters that touch a hidden variable, whose levels are else all alike.

    Together they move the field of the best-connected hidden variable by about `spread`.
    """
    if not problem.has_hidden:
        return theta
    rng, touched, degree = key.generator(), np.zeros(len(theta)), 1
    for batch, hidden in zip(problem.batches, problem.hidden, strict=True):
        cliques = np.zeros(len(hidden))
        for block in batch.structure.blocks:
            near = hidden[block.members].any(1)
            if near.any():
                tables = slice(None) if isinstance(block, Pairs) else block.which[near]
                marks = np.zeros(block.map.shape)
                marks[tables] = 1
                block.map.transpose(marks * (1 + rng.random(marks.shape)), touched)
                cliques += np.bincount(block.members.ravel(), minlength=len(hidden))
        degree = max(degree, cliques[hidden].max(initial=1))
    return theta + ((touched != 0) & (theta == 0)) * rng.normal(0, spread / np.sqrt(degree), len(theta))
