"""The Hessian of any learner's loss at its estimate, by differences of the gradient, and where it is flat.

It is taken in coordinates where a model of uniform, independent variables has unit curvature. A direction
that is flat at the estimate but not at mild parameters is one along which the loss falls for ever.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from math import prod

import numpy as np
from scipy import sparse
lazy from scipy.optimize import linprog

from mrfdsl.family.pairs import Pairs
from mrfdsl.family.state import State
from mrfdsl.family.structure import Batch
from mrfdsl.family.tables import Tables
from mrfdsl.inference.gaussian import curved
from mrfdsl.inference.keys import Key
from mrfdsl.inference.sweeps import Sweeper
from mrfdsl.learners.centring import Shift
from mrfdsl.learners.chains import dispersed
from mrfdsl.learners.deterministic import Deterministic
from mrfdsl.learners.geometry import Rates, information, plausible
from mrfdsl.learners.moment_matching import MomentMatching
from mrfdsl.learners.problem import Problem, Step, by_completeness, repeated
from mrfdsl.learners.sums import Loss
from mrfdsl.resources import parallel_map

_VISITS, _MOST_FIBRES = 20, 256  # random states for each line of cells of a table, up to so many lines
_STEP = 2e-6
_REDUNDANT, _FLAT, _FLAT_IF_HIDDEN = 1e-12, 1e-8, 1e-5  # curvatures that count as none
_INVOLVED = 1e-4  # the cosine at which an effect counts as moving with some directions
_COPIES, _SWEEPS = 1000, 30  # of the unknown cells
_MOST_COMPLETED = 40_000  # lanes


@dataclass(frozen=True, eq=False)
class Curvature:
    """Directions of θ, as columns. Together they span the parameters under no `sparse` charge."""

    finite: np.ndarray  # D, such that D Dᵀ is the inverse of the Hessian with the ridge
    unbounded: np.ndarray
    undetermined: np.ndarray  # they change the potentials, but not the loss
    redundant: np.ndarray  # they change no probability
    scale: np.ndarray  # of each parameter

    def moves(self, effects: sparse.csr_array, *directions: np.ndarray) -> np.ndarray:
        """Which rows of `effects` change along some directions."""
        span = np.linalg.qr(np.hstack(directions) / self.scale[:, None])[0]
        rows = effects * self.scale
        return ((rows @ span) ** 2).sum(1) > _INVOLVED**2 * (rows * rows).sum(1)

    def diverging(self, effects: sparse.csr_array) -> np.ndarray:
        """Which `effects` are unbounded. Where redundancy leaves a choice, as few as can be: the least in sum."""
        moved = self.moves(effects, self.unbounded)
        if not (moved & self.moves(effects, self.redundant)).any():
            return moved
        rows = effects * (1 / np.sqrt((effects * effects) @ self.scale**2))[:, None]
        change = rows @ (self.unbounded @ (1 + Key(0).generator().random(self.unbounded.shape[1])))
        change, slack = change / np.abs(change).max(), rows @ self.redundant
        dual = linprog(-change, A_eq=slack.T, b_eq=np.zeros(slack.shape[1]), bounds=(-1, 1))
        return moved & (np.abs(change + slack @ dual.eqlin.marginals) > _INVOLVED)


@dataclass(frozen=True, eq=False)
class Optimum:
    """Where a deterministic learner stopped. `outward` takes a change of this θ to one of the user's."""

    learner: Deterministic
    problem: Problem
    theta: np.ndarray
    outward: sparse.csr_array

    @staticmethod
    def of(learner: Deterministic, problem: Problem, theta: np.ndarray) -> Optimum:
        """With real variables about their means where the model allows it, for the sake of rounding."""
        if not (shift := Shift.of(problem)):
            return Optimum(learner, problem, theta, sparse.eye_array(len(theta), format="csr"))
        origin = shift.moved(0 * theta, -1)
        outward = sparse.csr_array(np.transpose([shift.moved(unit, -1) - origin for unit in np.eye(len(theta))]))
        rows = problem.unmerged and shift.problem(problem.units()[0]).batches
        return Optimum(learner, replace(shift.problem(problem), unmerged=rows), shift.moved(theta, 1), outward)

    @cached_property
    def completed(self) -> tuple[Problem, list[int]]:
        """The problem with its unknown cells drawn from the model, and how many times in each batch."""
        halves = [*own for batch in self.problem.batches for own in by_completeness([batch])]
        lanes = sum(half.weight.size for half in halves if not half.state.complete)
        times = int(np.clip(_MOST_COMPLETED // max(lanes, 1), 2, _COPIES))
        copies = [1 if half.state.complete else times for half in halves]

        def drawn(batch: Batch, key: Key) -> Batch:
            potentials, given = batch.structure.at(self.theta), batch.state.repeat(times)
            state = dispersed(potentials, given, key / "start")
            return repeated(batch, Sweeper.of(batch.structure).run(potentials, state, _SWEEPS, key, given))

        key = self.problem.key / "curvature"
        batches = tuple(b if b.state.complete else drawn(b, key / k) for k, b in enumerate(halves))
        return replace(self.problem, batches=batches), copies

    @property
    def sums_out(self) -> bool:
        """Whether the loss itself deals with unknown cells."""
        return isinstance(self.learner, MomentMatching)

    @cached_property
    def curvature(self) -> Curvature:
        problem, size = self.problem, self.problem.size
        ridge, free = problem.penalty.curvature(size), ~problem.penalty.norms(size).charged
        basis, redundant, scale = _coordinates(problem, free)
        # Along a redundant direction the ridge alone decides, so each other direction takes its least ridge.
        taxed = redundant.T * ridge
        basis -= redundant @ np.linalg.pinv(taxed @ redundant, 1e-10, hermitian=True) @ (taxed @ basis)
        loss = self.learner.loss(problem if self.sums_out else self.completed[0])
        hessian = self._hessian(loss, self.theta, basis) + (basis.T * ridge) @ basis / problem.total
        values, vectors = np.linalg.eigh(hessian)
        firm = values > (_FLAT_IF_HIDDEN if problem.has_hidden else _FLAT)
        finite = basis @ vectors[:, firm] / np.sqrt(values[firm] * problem.total)
        unbounded, undetermined = self._classified(basis @ vectors[:, ~firm], ridge > 0, scale)
        return Curvature(finite, unbounded, undetermined, redundant, scale)

    def _classified(self, flat: np.ndarray, ridged: np.ndarray, scale: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The flat directions that the complete data's probabilities have stopped feeling, and the others."""
        if not flat.size:
            return flat, flat
        problem = self.problem if self.problem.statistics is not None else self.completed[0]
        loss, held = self.learner.loss(problem), (flat / scale[:, None])[ridged]
        mild = self.learner.begin(self.problem, Step(np.zeros(problem.size))).theta / 10
        penalised, rest = _split(flat, held.T @ held, _INVOLVED**2)
        masked, rest = _split(rest, self._hessian(loss, self.theta, rest), 10 * _FLAT_IF_HIDDEN)
        unbounded, barred = _split(rest, self._hessian(loss, mild, rest), 100 * _FLAT)
        return unbounded, np.hstack([penalised, masked, barred])

    def _hessian(self, loss: Loss, theta: np.ndarray, directions: np.ndarray) -> np.ndarray:
        """Dᵀ H D / n."""
        here = loss(theta)[1]
        moved = parallel_map(lambda direction: loss(theta + _STEP * direction)[1] - here, directions.T)
        hessian = np.reshape(moved, directions.T.shape) @ directions / (_STEP * self.problem.total)
        return np.nan_to_num(hessian + hessian.T) / 2


def _split(directions: np.ndarray, form: np.ndarray, least: float) -> tuple[np.ndarray, np.ndarray]:
    """The combinations of `directions` on which a quadratic form is above `least`, and the others."""
    values, vectors = np.linalg.eigh(form)
    return directions @ vectors[:, values > least], directions @ vectors[:, values <= least]


def _coordinates(problem: Problem, free: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Among the `free` parameters: directions of unit reference curvature, those of none, and scales."""
    reference = sum(_reference(problem, k) for k in range(len(problem.batches) if problem.conditional else 1))
    diagonal = np.diag(reference)
    scale = np.where(diagonal > 0, diagonal, 1) ** -0.5
    values, vectors = np.linalg.eigh((reference * scale * scale[:, None])[np.ix_(free, free)])
    directions, real = np.zeros((problem.size, len(values))), values > _REDUNDANT
    directions[free] = scale[free, None] * vectors
    return directions[:, real] / np.sqrt(values[real]), directions[:, ~real], scale


def _reference(problem: Problem, number: int) -> np.ndarray:
    """The pseudolikelihood's Hessian per example, at uniform levels and at reals as spread as the data's."""
    batch = problem.batches[number]
    structure, layout, rates = batch.structure, batch.structure.layout, Rates.of(batch)
    fibres = {block: prod(block.shape) // max(block.shape, default=1) for block in structure.tabulated}
    tied = [block for block, count in fibres.items() if count > max(problem.size, _MOST_FIBRES)]
    kinds = max(problem.size // layout.variables + 1, *(count for b, count in fibres.items() if b not in tied), 1)
    key, blank = Key(number) / "reference", layout.blank(_VISITS * (kinds if layout.variables < 1000 else 1))
    state = State.join([blank, *(_visiting(block, problem.size, key.generator()) for block in tied)])
    shares = batch.weight.sum(1, keepdims=True) / (problem.total if problem.conditional else batch.total)
    sample = Batch(structure, state, np.repeat(shares / state.lanes, state.lanes, 1))
    sample = replace(sample, state=plausible(sample, rates, key))
    uniform = np.repeat(1 / layout.levels, layout.levels)[:, None]
    found = information(sample, uniform, rates.variances[:, None])
    if not all(gain.curve.smooth for _, gain in curved(structure)):  # a step has no slope to go by
        features = np.nan_to_num(structure.features(sample.state).toarray(), posinf=0, neginf=0)
        found += np.cov(features.T, aweights=sample.weight.ravel(), bias=True)
    return found


def _visiting(block: Tables, size: int, rng: np.random.Generator) -> State:
    """Lanes at some cells of each parameter of a huge table, where random levels would miss the rare ones."""
    matrix = block.map.matrix(size).tocsc()
    counts = np.diff(matrix.indptr)
    own = np.flatnonzero(counts).repeat(_VISITS)
    table, cell = np.divmod(matrix.indices[matrix.indptr[own] + rng.integers(counts[own])], prod(block.shape))
    clique, state = np.zeros(block.map.shape[0], int), block.layout.blank(len(own))
    clique[block.which] = np.arange(len(block.which))
    state.codes[block.scopes[clique[table]].T, np.arange(len(own))] = np.unravel_index(cell, block.shape)
    return state


def constant_features(problem: Problem) -> np.ndarray:
    """Unpenalised features that are always 0, or always 1: a part of what `Curvature` finds, at any size."""
    batch = problem.batches[0]
    if problem.conditional or problem.streamed or problem.statistics is not None or not batch.complete:
        return np.zeros(problem.size, bool)
    layout, penalised = batch.structure.layout, problem.penalty.touches(problem.size)
    blocks = (b for b in batch.structure.blocks if not isinstance(b, Pairs) or not penalised[b.steps[:, 0]].all())
    structure = replace(batch.structure, blocks=tuple(blocks))
    weight = (batch.weight > 0) * (1 + Key(0).generator().random(batch.weight.shape))
    seen = structure.statistics(batch.state, weight / weight.sum())
    uniform = replace(Rates.of(batch), shares=np.repeat(1 / layout.levels, layout.levels))
    usual = structure.statistics(uniform.state(layout), np.ones((1, 1)))
    extreme = (seen == 0) | (np.abs(seen - 1) < 1e-12)
    return extreme & (usual > 0) & (usual < 1) & ~penalised
