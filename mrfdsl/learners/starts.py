"""Where a fit begins."""

from dataclasses import replace

import numpy as np
from scipy import sparse

from mrfdsl.errors import DataError
from mrfdsl.family.pairs import Pairs
from mrfdsl.family.structure import Batch, Block
from mrfdsl.inference.conditionals import derivatives
from mrfdsl.inference.gaussian import curved
from mrfdsl.inference.keys import Key
from mrfdsl.inference.propriety import improper
from mrfdsl.learners.geometry import Biases, Rates, plausible, units
from mrfdsl.learners.problem import Problem

_SHRINKING = (1, 0.5, 0.2, 0)  # the shares of the given values that are tried
_ACTIVE = 40  # hidden bits that are on at the start
_PROBED = 2_000_000  # operations spent on measuring slopes


def independent(problem: Problem, theta: np.ndarray) -> np.ndarray:
    """θ with its unset biases at the data's own rates, so that a fit starts no worse than independence.

    A wide hidden layer starts mostly at its first level. Chains over such sparse codes mix better, and cost less.
    """
    theta = theta.copy()
    if not problem.conditional and problem.statistics is None:
        batch = problem.batches[0]
        layout, field = batch.structure.layout, np.zeros(batch.structure.layout.rows)
        field[: layout.columns] = np.log(Rates.of(batch).shares)
        hidden = np.flatnonzero(problem.hidden[0][: layout.discrete])
        if batch.structure.has_pairs and len(hidden) > 2 * _ACTIVE:
            field[layout.offsets[hidden]] += np.log(len(hidden) / _ACTIVE - 1)
        Biases(batch.structure, _unset(problem, theta)).add(field, theta)
    return theta


def _unset(problem: Problem, theta: np.ndarray) -> np.ndarray:
    return (theta == 0) & problem.penalty.smooth(len(theta))


def proper(problem: Problem, theta: np.ndarray) -> np.ndarray:
    """θ with unset parameters that confine each real variable, and with the others shrunk if that is not enough."""
    if not problem.has_reals:
        return theta
    tried = []
    for share in _SHRINKING:
        tried.append(_confined(problem, theta * share))
        if not any(improper(batch.structure.at(tried[-1])) for batch in problem.batches):
            return tried[-1]
    return tried[0]


def _confined(problem: Problem, theta: np.ndarray) -> np.ndarray:
    """Bring the slope along each real variable near that of the data's own Gaussian, −(x − mean) / variance.

    Each unset parameter of a curved feature of one variable gets its own least-squares value. The biases then
    bring the mean slope to 0 or, for a variable that nothing bends, to that of an exponential distribution.
    """
    batch = problem.batches[0]
    structure, layout, rates = batch.structure, batch.structure.layout, Rates.of(batch)
    lanes = int(np.clip(_PROBED // structure.work, 2, 4096))
    state = plausible(batch.take(np.arange(lanes) * batch.state.lanes // lanes), rates)
    constant = _constant(batch)
    state.reals[constant] += np.resize([1, -1], lanes)
    offsets, variances = state.reals - rates.means[:, None], rates.variances[:, None]

    def slopes(blocks: list[Block] | None = None) -> np.ndarray:
        return np.nan_to_num(
            derivatives(layout, structure.at(theta).field(state, blocks=blocks))[0], posinf=0, neginf=0
        )

    bending: list[Block] = [b for b, gain in curved(structure) if gain.curve.reals == 1 and gain.curve.powers != (1,)]
    loose = (slopes(bending) * offsets).sum(1, keepdims=True) >= 0
    rows = slice(layout.columns * state.lanes, (layout.columns + layout.reals) * state.lanes)
    jacobian = replace(structure, blocks=tuple(bending)).jacobian(state)[rows]
    jacobian.data[~np.isfinite(jacobian.data)] = 0
    pull = -(loose * offsets).ravel() @ jacobian
    stiffness = np.broadcast_to(loose * variances, offsets.shape).ravel() @ jacobian.power(2)
    unset = _unset(problem, theta)
    theta = theta + np.divide(pull, stiffness, out=0 * theta, where=(theta == 0) & (stiffness > 0))
    _refuse_constants(problem, jacobian, (loose[:, 0] & constant).repeat(lanes))
    flat, field = ~slopes(bending).any(1), np.zeros((layout.rows, 1))
    derivatives(layout, field)[0, :, 0] = flat * -np.sign(rates.means) / np.sqrt(rates.variances) - slopes().mean(1)
    Biases(structure, unset).add(field[:, 0], theta)
    return theta


def _constant(batch: Batch) -> np.ndarray:
    """The real variables that show one value only. With one lane, they are judged together."""
    reals, axis = batch.state.reals, 1 if batch.state.lanes > 1 else None
    return (np.fmin.reduce(reals, axis) == np.fmax.reduce(reals, axis)) & ~np.isnan(reals).all(1)


def _refuse_constants(problem: Problem, jacobian: sparse.csr_array, rows: np.ndarray) -> None:
    """A free parameter that bends only constant variables, in these `rows`, would shrink them to a point."""
    reach = abs(jacobian).T
    alone = (reach @ rows > 0) & (reach @ ~rows == 0) & ~problem.penalty.touches(problem.size)
    if alone.any():
        number = int(np.argmax(reach.T @ alone > 0)) * problem.batches[0].structure.layout.reals // len(rows)
        raise DataError(
            f"Real variable number {number + 1}, in the order declared, has the same value in every example, so "
            "no density fits it. Drop that column, make it discrete, or put an l2 penalty on its own clique."
        )


def shaken(problem: Problem, theta: np.ndarray, key: Key, spread: float) -> np.ndarray:
    """θ with random values for the unset parameters that touch a hidden variable, whose levels are else all alike.

    Together they move the field of the best-connected hidden variable by about `spread`.
    """
    if not problem.has_hidden:
        return theta
    rng, touched, degree = key.generator(), np.zeros(len(theta)), 1
    for batch, hidden in zip(
        problem.batches if problem.conditional else problem.batches[:1], problem.hidden, strict=False
    ):
        cliques = np.zeros(len(hidden))
        for block in batch.structure.blocks:
            near = hidden.take(block.members.T).any(0)
            if block.members.shape[1] == 1:  # a real variable's own terms are left to `proper`
                near &= block.members[:, 0] < batch.structure.layout.discrete
            if near.any():
                tables = slice(None) if isinstance(block, Pairs) else block.which[near]
                marks = np.zeros(block.map.shape)
                marks[tables] = 1
                block.map.transpose(marks * (1 + rng.random(marks.shape)), touched)
                cliques += np.bincount(block.members.ravel(), minlength=len(hidden))
        degree = max(degree, cliques[hidden].max(initial=1))
    noise = rng.normal(0, spread / np.sqrt(degree), len(theta))
    return theta + ((touched != 0) & (theta == 0)) * (noise * units(problem) if problem.has_reals else noise)
