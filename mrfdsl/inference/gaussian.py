"""Exact answers where the unknown real cells are jointly Gaussian, given all the other cells.

The score is then quadratic in them. With g its slope at 0 and Q its negative Hessian, the mean is μ = Q⁻¹ g,
log Z = score(μ) + ½ ln det(2π Q⁻¹), and E[f] = f(μ) + ½ tr(Q⁻¹ ∇²f).
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np
from scipy import sparse

from mrfdsl.errors import FitError
from mrfdsl.family.curves import Curve, argument
from mrfdsl.family.pairs import Pairs
from mrfdsl.family.state import State
from mrfdsl.family.structure import Batch, Potentials, Structure
from mrfdsl.family.tables import Gain, Tables
from mrfdsl.inference.cholesky import Cholesky, Pattern
from mrfdsl.inference.engine import Expectation, Want
from mrfdsl.inference.keys import Key
from mrfdsl.resources import spans

_CELLS = 1 << 21  # cliques times kinds of lane, in one system


class ImproperError(FitError):
    """The density does not have a finite integral."""

    def __init__(self, reason: str) -> None:
        super().__init__(
            f"The density is improper: {reason}, so it cannot be normalised. Give each real variable a term "
            "that confines it, such as `clique (x)` or `-x^2`, or choose or fit other values for the parameters."
        )


def curved(structure: Structure) -> list[tuple[Tables, Gain]]:
    """The blocks with real members, but for matrices that are linear in all the real variables together."""
    blocks = [b for b in structure.blocks if not isinstance(b, Pairs) or (b.left.real and b.right.real)]
    return [(t, t.gain) for block in blocks for t in block.tabulated if t.gain and t.gain.curve.reals]


def is_gaussian(structure: Structure, unknown: np.ndarray) -> bool:
    """Whether the score is at most quadratic in the cells `unknown[real variable, lane]` of each lane."""
    return not any(
        unknown[gain.reals[:, list(members)]].all(1).any()
        for _, gain in curved(structure)
        for members in gain.curve.derivatives(3)
    )


@dataclass(frozen=True, eq=False)
class _Bend:
    """The second derivative of a block's cliques along the real variables `first` and `second` of each."""

    block: Tables
    gain: Gain
    curve: Curve
    first: np.ndarray
    second: np.ndarray


def _bends(structure: Structure) -> list[_Bend]:
    return structure.derived(
        _Bend,
        lambda: [
            _Bend(block, gain, curve, gain.reals[:, j], gain.reals[:, k])
            for block, gain in curved(structure)
            for (j, k), curve in gain.curve.derivatives(2).items()
        ],
    )


def context(structure: Structure) -> np.ndarray:
    """A mask of the variables whose values the Hessian depends on."""
    layout = structure.layout
    mask = np.zeros(layout.variables, bool)
    for bend in _bends(structure):
        mask[bend.block.scopes] = True
        used = [k for k in range(bend.curve.reals) if bend.curve.expression.has(argument(k))]
        mask[layout.discrete + bend.gain.reals[:, used]] = True
    return mask


@dataclass(frozen=True, eq=False)
class _Matrix:
    """The precision of the cells `unknown[real variable, kind]`, with a diagonal block for each kind of lane."""

    structure: Structure
    unknown: np.ndarray

    @cached_property
    def cells(self) -> tuple[np.ndarray, ...]:
        """The variable and the kind of each row."""
        return np.nonzero(self.unknown)

    @cached_property
    def _placed(self) -> tuple[Pattern, list[tuple[np.ndarray, np.ndarray]]]:
        """For each bend, which `[clique, kind]` count, and where: on the diagonal, or past it in the pattern."""
        size, row = len(self.cells[0]), np.full(self.unknown.shape, -1)
        row[self.unknown] = np.arange(size)
        counted, keys = [], [np.arange(size) - size]
        for bend in _bends(self.structure):
            counted.append(self.unknown[bend.first] & self.unknown[bend.second])
            a, b = row[bend.first][counted[-1]], row[bend.second][counted[-1]]
            keys.append(np.where(a == b, a - size, np.maximum(a, b) * size + np.minimum(a, b)))
        distinct, slots = np.unique(np.concatenate(keys), return_inverse=True)
        pieces = np.split(slots, np.cumsum([len(own) for own in keys[:-1]], dtype=int))[1:]
        return Pattern(size, *np.divmod(distinct[size:], size)), list(zip(counted, pieces, strict=True))

    @property
    def pattern(self) -> Pattern:
        return self._placed[0]

    def values(self, potentials: Potentials, kinds: State) -> list[np.ndarray]:
        """The diagonal, and the entries off it."""
        size = self.pattern.size
        total = np.zeros(size + len(self.pattern.rows))
        for bend, (counted, slots) in zip(_bends(self.structure), self._placed[1], strict=True):
            each = bend.block.entries(potentials.weights(bend.block), kinds) * bend.gain.at(kinds, bend.curve)
            total -= np.bincount(slots, each[counted], len(total))
        return [total[:size], total[size:]]

    def statistics(self, kinds: State, inverse: tuple[np.ndarray, ...], weight: np.ndarray) -> np.ndarray:
        """Σ `weight[part, kind]` × ½ tr(Q⁻¹ ∇²f)."""
        bends, shares, sums = _bends(self.structure), np.append(inverse[0] / 2, inverse[1]), []
        for bend, (counted, slots) in zip(bends, self._placed[1], strict=True):
            each = np.zeros(counted.shape)
            each[counted] = shares[slots] * bend.gain.at(kinds, bend.curve)[counted]
            sums.append(bend.block.entries_transpose(kinds, each * weight[bend.block.part]))
        return self.structure.pull_back([bend.block for bend in bends], sums, float)


@dataclass(frozen=True, eq=False)
class _System:
    """Lanes of one kind have the same unknown cells and precision, and so are right-hand sides of one matrix."""

    matrix: _Matrix
    kinds: State  # a lane of each
    lanes: np.ndarray  # [kind, copy], padded by repeating the last
    own: np.ndarray  # [kind, copy]: false in the padding

    @cached_property
    def cells(self) -> tuple[np.ndarray, np.ndarray]:
        """The index that takes `[row, copy]` from `[real variable, lane]`."""
        variable, kind = self.matrix.cells
        return variable[:, None], self.lanes[kind]

    def factorise(self, potentials: Potentials) -> Cholesky:
        def factorise() -> Cholesky | None:
            return self.matrix.pattern.factorise(*self.matrix.values(potentials, self.kinds))

        lasting = self.kinds.lanes == 1 and not context(potentials.structure).any()
        if found := potentials.derived(self.matrix, factorise) if lasting else factorise():
            return found
        raise ImproperError("its precision matrix is not positive definite")


def _zeroed(state: State) -> State:
    return State(state.codes, np.nan_to_num(state.reals))


def _systems(structure: Structure, state: State) -> list[_System]:
    return state.derived((_System, structure), lambda: list(_sorted_by_kind(structure, state)))


def _sorted_by_kind(structure: Structure, state: State) -> Iterator[_System]:
    """Kinds with about equally many lanes share a system."""
    unknown, zeroed = np.isnan(state.reals), _zeroed(state)
    discrete, real = np.split(context(structure), [len(state.codes)])
    marks = np.packbits(unknown, 0), state.codes[discrete], zeroed.reals[real]
    rows = np.hstack([mark.T.copy().view(np.uint8).reshape(state.lanes, -1) for mark in marks])
    kind = np.unique(rows.view(f"V{rows.shape[1]}")[:, 0], return_inverse=True)[1]
    order, counts = np.argsort(kind, kind="stable"), np.bincount(kind)
    starts = counts.cumsum() - counts
    ranks = np.where(unknown.any(0)[order[starts]], np.ceil(np.log2(counts)), -1)
    most = _CELLS // sum((len(bend.first) for bend in _bends(structure)), len(unknown)) + 1
    for rank in np.unique(ranks[ranks >= 0]):
        alike = np.flatnonzero(ranks == rank)
        for some in (alike[span] for span in spans(len(alike), most)):
            copies, count = np.arange(counts[some].max()), counts[some, None]
            lanes = order[starts[some, None] + np.minimum(copies, count - 1)]
            yield _System(_matrix(structure, unknown[:, lanes[:, 0]]), zeroed.take(lanes[:, 0]), lanes, copies < count)


def _matrix(structure: Structure, unknown: np.ndarray) -> _Matrix:
    """The one for the whole model is asked for again and again, so its ordering is kept."""
    matrix = _Matrix(structure, unknown)
    return structure.derived(_Matrix, lambda: matrix) if unknown.shape[1] == 1 and unknown.all() else matrix


@dataclass(frozen=True)
class Gaussian:
    """For batches whose discrete cells are all known."""

    name: ClassVar[str] = "gaussian"
    cost: float  # operations per lane

    @staticmethod
    def plan(batch: Batch) -> Gaussian | None:
        structure, state = batch.structure, batch.state
        if not is_gaussian(structure, np.isnan(state.reals)):
            return None
        work = sum(
            s.matrix.pattern.cost + 2 * s.matrix.pattern.fill * s.lanes.shape[1] for s in _systems(structure, state)
        )
        return Gaussian(3 * structure.work + work / state.lanes)

    def _solved(
        self, potentials: Potentials, given: State, rng: np.random.Generator | None = None
    ) -> tuple[State, list[tuple[_System, Cholesky]]]:
        """`given` with its unknown cells at their means or, with a generator, drawn."""
        layout, zeroed = potentials.layout, _zeroed(given)
        solved = [(system, system.factorise(potentials)) for system in _systems(potentials.structure, given)]
        wanted = np.append(np.zeros(layout.discrete, bool), np.isnan(given.reals).any(1))
        slopes = potentials.field(zeroed, wanted)[layout.columns :]
        for system, factor in solved:
            sides = slopes[system.cells]
            zeroed.reals[system.cells] = factor.solve(sides, rng.standard_normal(sides.shape) if rng else 0.0)
        return State(zeroed.codes, zeroed.reals), solved

    def expect(self, potentials: Potentials, batch: Batch, want: Want) -> Expectation:
        structure, layout = batch.structure, potentials.layout
        mean, solved = self._solved(potentials, batch.state)
        volumes, variances, log_z = np.zeros(mean.reals.shape), np.zeros(mean.reals.shape), potentials.score(mean)
        weight = np.where(log_z > -np.inf, batch.weight, 0)
        statistics = (
            structure.statistics(mean, weight.astype(potentials.theta.dtype)) if Want.STATISTICS in want else None
        )
        for system, factor in solved:
            volumes[system.cells] = (np.log(2 * np.pi) - factor.log_pivots[:, None]) / 2
            if want & (Want.MARGINALS | Want.STATISTICS):
                inverse = factor.inverse()
                variances[system.cells] = inverse[0][:, None]
                if statistics is not None:
                    by_kind = (weight[:, system.lanes] * system.own).sum(2)
                    statistics += system.matrix.statistics(system.kinds, inverse, by_kind)
        log_z += layout.by_part(volumes, slice(layout.discrete, None))
        if Want.MARGINALS not in want:
            return Expectation(self.name, log_z, statistics=statistics)
        return Expectation(self.name, log_z, mean.indicators(layout), statistics, np.array([mean.reals, variances]))

    def maximise(self, potentials: Potentials, given: State) -> State:
        return self._solved(potentials, given)[0]

    def sample(self, potentials: Potentials, given: State, lanes: int, key: Key) -> State:
        """`given` has one lane, or `lanes` of them."""
        return self._solved(potentials, given.repeat(lanes // given.lanes), key.generator())[0]


def precision(potentials: Potentials, given: State) -> sparse.csr_array:
    """Q over the unknown real cells of one lane, in which the `context` is known."""
    matrix = _matrix(potentials.structure, np.isnan(given.reals))
    return matrix.pattern.matrix(*matrix.values(potentials, _zeroed(given)))


def saturated(batch: Batch) -> tuple[float, int] | None:
    """The summed log-likelihood −(n/2) ln det(2πe S) of the full Gaussian, and its free parameters.

    None unless the model is Gaussian, every example shows the same real variables, and S has an inverse.
    """
    structure, state = batch.structure, batch.state
    shown, values = state.known.any(1), state.reals[~np.isnan(state.reals).any(1)]
    gaussian = is_gaussian(structure, np.ones((len(state.reals), 1), bool))
    if (
        not gaussian
        or len(state.codes)
        or structure.layout.parts > 1
        or not 0 < shown.sum() == len(values) < state.lanes
    ):
        return None
    covariance, size = np.atleast_2d(np.cov(values, aweights=batch.weight[0], bias=True)), len(values)
    pairs = np.tril_indices(size, -1)
    if factor := Pattern(size, *pairs).factorise(np.diag(covariance), covariance[pairs]):
        return float(-batch.total / 2 * (factor.log_pivots + np.log(2 * np.pi) + 1).sum()), size * (size + 3) // 2
    return None
