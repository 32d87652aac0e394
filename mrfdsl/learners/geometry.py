"""Changes of coordinates, θ = θ₀ + T u, in which a fit needs few steps.

They alter the path and never the optimum: penalties stay on θ.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import batched
from typing import Protocol

import numpy as np
from scipy import sparse

from mrfdsl.family.maps import Product, Sparse
from mrfdsl.family.pairs import Pairs
from mrfdsl.family.state import Layout, State
from mrfdsl.family.structure import Batch, Structure
from mrfdsl.family.tables import Tables
from mrfdsl.inference.gaussian import curved
from mrfdsl.inference.keys import Key
from mrfdsl.inference.sweeps import random_state
from mrfdsl.kernels.vectors import combine
from mrfdsl.learners.problem import Problem
from mrfdsl.resources import parallel_map, spans, thread_count

MOST_WHITENED = 1000  # parameters
_SAMPLED_WORK = 2_000_000  # operations spent on estimating the information
_FLATTEST = 1e-7  # the least curvature that is trusted, relative to the diagonal
# The features of a conditional model overlap, and scaling them in full would stretch the flat valleys
# between them.
_OVERLAPPING_POWER = 0.15
_ANY = Key(0)


class Geometry(Protocol):
    def apply(self, step: np.ndarray) -> np.ndarray:
        """T u. `step` may be overwritten."""

    def transpose(self, gradient: np.ndarray) -> np.ndarray:
        """Tᵀ g. `gradient` may be overwritten."""


@dataclass(frozen=True, eq=False)
class Rates:
    """The model of independent variables: each level's share, and each real variable's mean and variance."""

    shares: np.ndarray
    means: np.ndarray
    variances: np.ndarray

    @staticmethod
    def of(batch: Batch) -> Rates:
        """From the known cells, with one imaginary example so that no share is 0."""
        batch = batch.loaded()
        return batch.state.derived(
            (Rates, hash(batch.weight.tobytes())), lambda: Rates(_shares(batch), *_moments(batch))
        )

    def state(self, layout: Layout) -> State:
        """One lane that stands for this distribution."""
        return State(layout.blank().codes, self.means[:, None], self.shares[:, None])


def _shares(batch: Batch) -> np.ndarray:
    layout, state = batch.structure.layout, batch.state
    counts = np.repeat(1 / layout.levels, layout.levels)
    if layout.parts == 1:
        weight = (batch.weight[0] / batch.weight.mean()).astype(np.float32)

        def count(run: slice) -> None:
            if state.codes[run].max() >= 0:
                counts[layout.rows_of(run)] += state.indicators(layout, run, np.float32) @ weight

        parallel_map(count, layout.runs(most=(1 << 20) // state.lanes + 1))
    return counts / np.add.reduceat(counts, layout.offsets[:-1]).repeat(layout.levels)


def _moments(batch: Batch) -> tuple[np.ndarray, np.ndarray]:
    """Each real variable's mean and variance. With one lane, those of all the known values stand in."""
    layout, reals = batch.structure.layout, batch.state.reals
    weights, values = ~np.isnan(reals) * batch.weight[layout.part[layout.discrete :]], np.nan_to_num(reals)
    axis, seen = 1 if batch.state.lanes > 1 else None, weights.any(1)
    shares = weights / np.maximum(weights.sum(axis, keepdims=True), 1e-300)
    means = (shares * values).sum(axis) * seen
    variances = (shares * (values - means[:, None]) ** 2).sum(axis) * seen
    return means, np.where(variances > (1e-14 * means) ** 2, variances, 1)


def plausible(batch: Batch, rates: Rates, key: Key = _ANY) -> State:
    """The lanes made complete: with unknown levels at random, and unknown values like those of `rates`."""
    noise = random_state(batch.structure.layout, batch.state.lanes, key)
    values = rates.means[:, None] + noise.reals * np.sqrt(rates.variances[:, None])
    return batch.state.filled(State(noise.codes, values))


def units(problem: Problem) -> np.ndarray:
    """For each parameter, one over the size of the real factor in its feature; 1 where it has none."""
    batch, (squares, counts) = problem.batches[0], np.zeros((2, problem.size))
    state = plausible(batch.take(slice(256)), Rates.of(batch))
    for block in batch.structure.blocks if problem.has_reals else ():
        if isinstance(block, Pairs):
            sides = block.left, block.right
            sizes = [np.square(s.dense(state, np.dtype(float))).mean(1) if s.real else np.ones(s.width) for s in sides]
            for total, (left, right) in ((squares, sizes), (counts, map(np.ones_like, sizes))):
                block.map.multiply_transpose([block.sign * left, 0 * right], left, right, total)
        elif block.gain:
            size = np.square(np.nan_to_num(block.gain.at(state, block.gain.curve), posinf=0, neginf=0)).mean(1)
            for total, values in ((squares, size), (counts, None)):
                by_table = np.bincount(block.which, values, block.map.shape[0]).astype(float)
                _squared(block.map).transpose(by_table[:, None].repeat(block.map.shape[1], 1), total)
    return np.sqrt(np.divide(counts, squares, out=np.ones(problem.size), where=squares > 0))


@dataclass(frozen=True, eq=False)
class Whitened:
    """T Tᵀ is the inverse of an information matrix."""

    matrix: np.ndarray

    @staticmethod
    def of(information: np.ndarray) -> Whitened:
        diagonal = np.diag(information)
        scale = np.where(diagonal > 0, diagonal, np.inf) ** -0.5
        values, vectors = np.linalg.eigh(information * scale * scale[:, None])
        return Whitened(scale[:, None] * vectors / np.sqrt(np.maximum(values, _FLATTEST)))

    def apply(self, step: np.ndarray) -> np.ndarray:
        return self.matrix @ step

    def transpose(self, gradient: np.ndarray) -> np.ndarray:
        return gradient @ self.matrix


@dataclass(frozen=True, eq=False)
class Biases:
    """The parameters that act on one variable alone, and so can absorb a change in its field."""

    structure: Structure
    usable: np.ndarray | None = None  # a mask of the parameters that may

    @cached_property
    def _inverse(self) -> tuple[np.ndarray, sparse.csr_array, sparse.csr_array]:
        """Which they are, and the matrix that gives their change from the field's, both ways round."""
        structure, layout = self.structure, self.structure.layout
        singles = tuple(b for b in structure.blocks if isinstance(b, Tables) and b.members.shape[1] == 1)
        ones = State(np.zeros((layout.discrete, 1), layout.code_type), np.ones((layout.reals, 1)))
        effects = replace(structure, blocks=singles).jacobian(ones).tocsc()
        effects.eliminate_zeros()
        owner = np.concatenate(
            [
                np.repeat(np.arange(layout.discrete), layout.levels),
                np.arange(layout.discrete, layout.variables),
                np.full(layout.reals, -1),
            ]
        )
        used = np.flatnonzero(np.diff(effects.indptr))
        low, high = (ufunc.reduceat(owner[effects.indices], effects.indptr[used]) for ufunc in (np.minimum, np.maximum))
        own = (low == high) & (low >= 0) & (True if self.usable is None else self.usable[used])
        for starts in (block.steps[:, 0] for block in structure.blocks if isinstance(block, Pairs)):
            own &= (used < starts.min()) | (used > starts.max())
        chosen, variable = used[own], low[own]
        # A constant added to all the levels of a variable changes nothing, so each effect is centred.
        members = sparse.csr_array(
            (np.ones(layout.columns), (np.arange(layout.columns), owner[: layout.columns])),
            (layout.rows, layout.discrete),
        )
        effects = effects[:, chosen]
        effects = effects - members @ (sparse.diags_array(1 / layout.levels) @ (members.T @ effects))
        freedom = np.minimum(
            np.bincount(variable, minlength=layout.variables), np.append(layout.levels - 1, np.ones(layout.reals))
        )
        spread = np.bincount(variable, (effects * effects).sum(0), layout.variables)
        inverse = sparse.csr_array(effects * (freedom / np.maximum(spread, 1e-300))[variable])
        return chosen, inverse.T.tocsr(), inverse

    def add(self, field: np.ndarray, theta: np.ndarray) -> None:
        """Change θ so that the fields of all states move by about `field[row]`."""
        chosen, inverse, _ = self._inverse
        theta[chosen] += inverse @ field

    def transpose(self, gradient: np.ndarray) -> np.ndarray:
        chosen, _, inverse = self._inverse
        return inverse @ gradient[chosen]


@dataclass(frozen=True, eq=False)
class Centred:
    """Each parameter has its own `scale`, and a matrix acts on features less their means.

    So a step in a coupling comes with the step in the biases that keeps the mean fields still.
    `means` holds each level's share, and then the mean of each real variable.
    """

    biases: Biases
    means: np.ndarray
    scale: np.ndarray | None = None

    @property
    def _blocks(self) -> list[Pairs]:
        return [block for block in self.biases.structure.blocks if isinstance(block, Pairs)]

    def apply(self, step: np.ndarray) -> np.ndarray:
        step = step if self.scale is None else combine(np.multiply, step, self.scale, step)
        if blocks := self._blocks:
            shift = np.zeros(self.biases.structure.layout.rows)
            for block in blocks:
                block.mean_field(step, self.means, shift)
            self.biases.add(-shift, step)
        return step

    def transpose(self, gradient: np.ndarray) -> np.ndarray:
        if blocks := self._blocks:
            shift = -self.biases.transpose(gradient).astype(gradient.dtype)
            for block in blocks:
                block.mean_field_transpose(self.means, shift, gradient)
        return gradient if self.scale is None else combine(np.multiply, gradient, self.scale, gradient)


def geometry(problem: Problem, dtype: type) -> Geometry:
    """Coordinates in which the summed loss has about unit curvature in every direction."""
    if problem.size <= MOST_WHITENED:
        return Whitened.of(rough_information(problem) + np.diag(problem.penalty.curvature(problem.size)))
    return scaled(problem, dtype)


def scaled(problem: Problem, dtype: type, usable: np.ndarray | None = None) -> Centred:
    """Centred, with each parameter scaled by (n Var f + 2λ)^-½."""
    first = problem.batches[0]
    rates, curvature = Rates.of(first), problem.penalty.curvature(problem.size, dtype)
    for some in batched(problem.batches if problem.conditional else [first], thread_count(), strict=False):
        for variances in parallel_map(lambda batch: _variances(batch, rates, problem, np.dtype(dtype)), some):
            curvature += variances
    curvature[curvature <= 0] = 1
    scale = curvature ** dtype(-_OVERLAPPING_POWER) if problem.conditional else 1 / np.sqrt(curvature)
    return Centred(Biases(first.structure, usable), np.concatenate([rates.shares, rates.means]), scale)


def _variances(batch: Batch, rates: Rates, problem: Problem, dtype: np.dtype) -> np.ndarray:
    layout, curvature = batch.structure.layout, np.zeros(problem.size, dtype)
    state, weight = rates.state(layout), np.full((1, 1), problem.total)
    if problem.conditional:
        state, weight = batch.state.filled(random_state(layout, 1, Key(0))), batch.weight
    for block in batch.structure.blocks:
        if isinstance(block, Pairs):
            left, right = (
                side.variances(rates.shares, rates.variances).astype(dtype) for side in (block.left, block.right)
            )
            block.map.multiply_transpose([2 * block.sign * problem.total * left, 0 * right], left, right, curvature)
            continue
        if block.gain:
            sample = plausible(batch.take(slice(256)), Rates.of(batch) if problem.conditional else rates)
            gains = np.nan_to_num(block.gain.at(sample, block.gain.curve), posinf=0, neginf=0)
            spread = gains.var(1, keepdims=True) if sample.lanes > 8 else (gains**2).mean(1, keepdims=True)
            counts = block.scaled(spread).score_transpose(state, weight)
        else:
            counts = block.score_transpose(state, weight)
            if not problem.conditional:
                uses = np.bincount(block.which, minlength=len(counts))[:, None]
                counts *= 1 - counts / np.maximum(uses * problem.total, 1e-300)
        _squared(block.map).transpose(counts.astype(dtype), curvature)
    return curvature


def _squared(weights: Sparse | Product) -> Sparse | Product:
    if isinstance(weights, Sparse):
        entries = weights.entries
        return replace(weights, entries=sparse.coo_array((entries.data**2, entries.coords), entries.shape))
    rows, rest = _squared(weights.rows), _squared(weights.rest)
    return Product(weights.inputs.power(2), rows, rest)  # type: ignore[arg-type]


def information(batch: Batch, chances: np.ndarray, spreads: np.ndarray) -> np.ndarray:
    """Σ weight × Cov(∂field/∂θ) over each variable's own conditional: the Hessian of the pseudolikelihood.

    `chances[column, lane]` are the discrete conditionals. A real variable's slope counts `spreads` times.
    """
    layout, lanes = batch.structure.layout, batch.state.lanes
    most = max(_SAMPLED_WORK // (layout.rows + sum(block.work for block in batch.structure.tabulated) + 1), 1)
    chances, spreads = (np.broadcast_to(array, (len(array), lanes)) for array in (chances, spreads))
    pieces = (_information(batch.take(run), chances[:, run], spreads[:, run]) for run in spans(lanes, most))
    return sum(pieces, np.zeros((batch.structure.size, batch.structure.size)))


def _information(batch: Batch, chances: np.ndarray, spreads: np.ndarray) -> np.ndarray:
    layout, lanes = batch.structure.layout, batch.state.lanes
    weight, jacobian = batch.weight[layout.part], batch.structure.jacobian(batch.state)
    jacobian.data[~np.isfinite(jacobian.data)] = 0  # outside the support
    owner = np.repeat(np.arange(layout.discrete), layout.levels)
    cells = (owner[:, None] * lanes + np.arange(lanes)).ravel()
    average = sparse.csr_array(
        (chances.ravel(), (cells, np.arange(cells.size))), (layout.discrete * lanes, jacobian.shape[0])
    )
    each = np.concatenate(
        [chances * weight[owner], spreads * weight[layout.discrete :], np.zeros((layout.reals, lanes))]
    )
    return _gram(jacobian, each.ravel()) - _gram(average @ jacobian, weight[: layout.discrete].ravel())


def _gram(matrix: sparse.csr_array, weights: np.ndarray) -> np.ndarray:
    return (matrix.T @ (matrix * weights[:, None]).tocsr()).toarray()


def rough_information(problem: Problem) -> np.ndarray:
    """`information` at independent variables, from a sample of the examples and a few random states."""
    batch = problem.batches[len(problem.batches) // 2 * problem.conditional].loaded()
    layout, rates, key = batch.structure.layout, Rates.of(batch), Key(0) / "information"
    lanes = max(_SAMPLED_WORK // (layout.rows + sum(block.work for block in batch.structure.tabulated) + 1), 1)
    if batch.state.lanes > lanes:
        chosen = key.generator().choice(batch.state.lanes, lanes, p=batch.weight[0] / batch.total)
        batch = Batch(batch.structure, batch.state.take(chosen), np.ones((1, lanes)))
    extra = min(lanes // 4, batch.state.lanes + 4)
    weight = np.hstack([batch.weight, np.repeat(batch.weight.sum(1, keepdims=True) / (100 * extra + 1), extra, 1)])
    sample = Batch(batch.structure, State.join([batch.state, layout.blank(extra)]), weight)
    sample = replace(sample, state=plausible(sample, rates, key))
    found = information(sample, rates.shares[:, None], rates.variances[:, None])
    if not all(gain.curve.smooth for _, gain in curved(batch.structure)):  # a step has no slope to go by
        squares = np.nan_to_num(batch.structure.features(sample.state).power(2).T @ weight.ravel(), posinf=0)
        found += np.diag(np.where(np.diag(found) > 0, 0, squares))
    return found * problem.total / sample.total
