"""A guess at the inverse Hessian of a large conditional model, from one draw of each example.

A row of D is f(draw) − f(example), so DᵀD stands for the Hessian. Once a fit is roughly right, few variables
differ and D is very sparse. Its rows span only directions that the data can see. Scaling each parameter by
itself does not keep to those, and so stretches the flat valleys between features that overlap.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
from scipy import sparse
lazy from scipy.linalg import cholesky, solve_triangular

from mrfdsl.family.maps import Product
from mrfdsl.family.state import State
from mrfdsl.family.structure import Batch, Potentials
from mrfdsl.inference.keys import Key
from mrfdsl.kernels.entries import gram
from mrfdsl.kernels.vectors import combine
from mrfdsl.learners.geometry import Centred, Geometry
from mrfdsl.learners.problem import Problem
from mrfdsl.resources import ONE_BLAS_THREAD, parallel_map, spans

type Draw = Callable[[Potentials, Batch, Key], State | None]

_MOST_ROWS, _PARAMETERS_PER_ROW = 2000, 4
_FEWEST_EXAMPLES, _MOST_ENTRIES = 200, 2_000_000
_COUNTED = 4  # a feature whose entries are larger than this is taken to be in large units
_NOISE = 0.4  # of a row's mean square: a smaller curvature may be chance, and is left as it is


def deflated(problem: Problem, first: Geometry, theta: np.ndarray, draw: Draw) -> Deflated | None:
    """In the coordinates `first`, for a model too large to whiten whose many complete examples are made of tables."""
    if not isinstance(first, Centred) or first.scale is None or not problem.conditional or not problem.complete:
        return None
    if problem.has_reals or problem.streamed or any(batch.structure.has_pairs for batch in problem.batches):
        return None
    if len(problem.weights) < _FEWEST_EXAMPLES:
        return None
    rows, ridge = _differences(problem, theta, draw), problem.penalty.curvature(problem.size, theta.dtype.type)
    totals, counts = (np.bincount(rows.indices, values, problem.size) for values in (np.abs(rows.data), None))
    units = np.maximum(totals / np.maximum(counts, 1) / _COUNTED, 1).astype(theta.dtype)
    found = Deflated.of(rows, np.sqrt(first.scale) / units, ridge)
    return found and replace(found, scale=found.scale / first.scale)  # from θ to those coordinates


@dataclass(frozen=True, eq=False)
class Deflated:
    """Multiplies by scale × (I + RᵀR)⁻¹ × scale, where that inverse is I − Rᵀ (L Lᵀ)⁻¹ R with L Lᵀ = I + R Rᵀ."""

    scale: np.ndarray
    rows: sparse.csr_array  # R
    lower: np.ndarray  # L

    @staticmethod
    def of(differences: sparse.csr_array, scale: np.ndarray, ridge: np.ndarray) -> Deflated | None:
        """The inverse of DᵀD + ridge + floor / scale². None if the draws tell nothing."""
        ONE_BLAS_THREAD.load_scipy()
        scaled = (differences.data * scale[differences.indices]).astype(scale.dtype)
        rows = sparse.csr_array((scaled, differences.indices, differences.indptr), differences.shape)
        if not 0 < (floor := _NOISE * float(rows.data @ rows.data) / rows.shape[0]) < np.inf:
            return None
        damping = 1 / np.sqrt(floor + ridge * scale**2)
        rows.data *= damping[rows.indices]
        columns, products = rows.tocsc(), np.eye(rows.shape[0], dtype=scale.dtype)
        add = partial(gram(rows.nnz), columns.indptr, columns.indices, columns.data, products)
        parallel_map(lambda cut: add(cut.start, cut.stop), spans(len(products), _MOST_ROWS // 4))
        return Deflated(scale * damping, rows, cholesky(products.T, lower=True, overwrite_a=True, check_finite=False))

    @cached_property
    def _columns(self) -> sparse.csc_array:
        return self.rows.T

    def __call__(self, gradient: np.ndarray) -> np.ndarray:
        vector = combine(np.multiply, gradient, self.scale)
        half = solve_triangular(self.lower, self.rows @ vector, lower=True, check_finite=False)
        vector -= self._columns @ solve_triangular(self.lower, half, "T", lower=True, check_finite=False)
        return combine(np.multiply, vector, self.scale, vector)


def _differences(problem: Problem, theta: np.ndarray, draw: Draw) -> sparse.csr_array:
    """D, in which examples share rows if they are too many. The random signs keep DᵀD unbiased."""
    key = Key(0) / "deflation"

    def of_batch(number: int) -> sparse.csr_array:
        batch = problem.batches[number]
        drawn = draw(batch.structure.at(theta), batch, key / number)
        if drawn is None:
            return sparse.csr_array((batch.weight.size, problem.size))
        return _thinned(batch, drawn, _MOST_ENTRIES / len(problem.batches), key / number / "kept")

    each = sparse.vstack(parallel_map(of_batch, range(len(problem.batches))), "csr")
    differing, rng = np.flatnonzero(np.diff(each.indptr) * problem.weights), key.generator()
    count = max(min(len(differing), _MOST_ROWS, problem.size // _PARAMETERS_PER_ROW), 1)
    gains = rng.choice([-1, 1], len(differing)) * np.sqrt(problem.weights[differing])
    return (
        sparse.csr_array((gains, (rng.permutation(len(differing)) % count, differing)), (count, each.shape[0])) @ each
    )


def _thinned(batch: Batch, drawn: State, most: float, key: Key) -> sparse.csr_array:
    """The differences of so many examples at random that they have about `most` entries, scaled to stand for all."""
    structure, codes = batch.structure, batch.state.codes
    reads = sum(b.map.inputs.nnz if isinstance(b.map, Product) else len(b.scopes) for b in structure.blocks)
    share = most / max(2 * reads * batch.lanes * np.mean(drawn.codes != codes), most)
    kept = (key.generator().random(batch.weight.shape) < share)[structure.layout.part]
    return structure.features(State(np.where(kept, drawn.codes, codes), drawn.reals), less=batch.state) / share**0.5
