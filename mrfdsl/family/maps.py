"""Affine maps from the parameters θ to a block's weights: weights = fixed + A θ.

`apply` keeps the precision of θ. `transpose` adds Aᵀ times its argument to a gradient. `finite` tells that no
weight is minus infinity.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from math import prod

import numpy as np
from scipy import sparse

from mrfdsl.family.cache import Cache
from mrfdsl.kernels.packing import copy_pieces
from mrfdsl.kernels.products import Rows, product
from mrfdsl.resources import parallel_map, spans
lazy from mrfdsl.kernels.steps import multiply_pieces
lazy from mrfdsl.kernels.turning import mirror

_TASK = 400_000  # entries that are worth handing to a thread
_NARROW = 8  # columns


@dataclass(frozen=True, eq=False)
class Sparse:
    """A is listed entry by entry, over the stretch `window` of θ. This serves tying, expressions and `seen`."""

    entries: sparse.coo_array
    window: slice
    shape: tuple[int, int]
    fixed: np.ndarray | None = None
    derived: Cache = field(default_factory=Cache, init=False, repr=False)

    @classmethod
    def of(
        cls,
        cells: np.ndarray,
        indices: np.ndarray,
        gains: np.ndarray,
        shape: tuple[int, int],
        fixed: np.ndarray | None = None,
    ) -> Sparse:
        """The map that adds `gains * θ[indices]` to the flat `cells` of the weights."""
        low, high = (int(indices.min()), int(indices.max()) + 1) if len(indices) else (0, 1)
        size = (shape[0] * shape[1], high - low)
        narrow = np.int32 if max(size) < 2**31 else np.int64
        entries = sparse.coo_array((gains, (cells.astype(narrow), (indices - low).astype(narrow))), size)
        return cls(entries, slice(low, high), shape, fixed)

    @cached_property
    def finite(self) -> bool:
        return self.fixed is None or bool(np.isfinite(self.fixed).all())

    @cached_property
    def used(self) -> np.ndarray:
        """Which columns of the weights can be other than 0."""
        learned = np.bincount(self.entries.coords[0] % self.shape[1], minlength=self.shape[1]) > 0
        return learned if self.fixed is None else learned | self.fixed.any(0)

    @cached_property
    def _plain(self) -> slice | None:
        """Where θ lies in the flat weights, if A only copies it to evenly spaced cells, as for biases and tables."""
        (cells, indices), count = self.entries.coords, self.entries.shape[1]
        if len(cells) != count or count < 2 or (self.entries.data != 1).any() or (indices != np.arange(count)).any():
            return None
        step = int(cells[1] - cells[0])
        return slice(int(cells[0]), int(cells[-1]) + 1, step) if step > 0 and (np.diff(cells) == step).all() else None

    def _both_ways(self, dtype: np.dtype) -> tuple[sparse.coo_array, sparse.coo_array]:
        def convert() -> tuple[sparse.coo_array, sparse.coo_array]:
            gains = self.entries.data.astype(dtype, copy=False)
            forward = sparse.coo_array((gains, self.entries.coords), self.entries.shape)
            return forward, forward.T

        return self.derived(dtype, convert)

    def apply(self, theta: np.ndarray) -> np.ndarray:
        if len(self.entries.data) and not self._plain:
            weights = (self._both_ways(theta.dtype)[0] @ theta[self.window]).reshape(self.shape)
        else:
            weights = np.zeros(self.shape, theta.dtype)
        if self._plain:
            weights.ravel()[self._plain] = theta[self.window]
        if self.fixed is not None:
            weights += self.fixed
        return weights

    def transpose(self, weights: np.ndarray, gradient: np.ndarray) -> None:
        if self._plain:
            gradient[self.window] += weights.ravel()[self._plain]
        elif len(self.entries.data):
            gradient[self.window] += self._both_ways(weights.dtype)[1] @ weights.ravel()

    def matrix(self, size: int) -> sparse.csr_array:
        """A itself, over all `size` parameters."""
        cells, indices = self.entries.coords
        return sparse.csr_array(
            (self.entries.data, (cells, indices + self.window.start)), (self.entries.shape[0], size)
        )

    def after(self, readings: sparse.csr_array, size: int) -> sparse.csr_array:
        """`readings @ A`. SciPy's product needs work space for every column, so only those in use take part."""
        (cells, indices), is_read = self.entries.coords, np.zeros(readings.shape[1], bool)
        is_read[readings.indices] = True
        kept = np.flatnonzero(is_read.take(cells))
        used, columns = np.unique(indices[kept], return_inverse=True)
        term = readings @ sparse.csr_array((self.entries.data[kept], (cells[kept], columns)), (len(is_read), len(used)))
        term.sort_indices()
        indices = used[term.indices].astype(np.int64) + self.window.start
        return sparse.csr_array((term.data, indices, term.indptr), (term.shape[0], size))


@dataclass(frozen=True, eq=False)
class Product:
    """weights = inputs @ rows(θ) + rest(θ): each table is a sum of rows that the inputs pick and scale."""

    inputs: sparse.csr_array
    rows: Sparse
    rest: Sparse
    finite = True

    @property
    def shape(self) -> tuple[int, int]:
        return self.rest.shape

    @cached_property
    def used(self) -> np.ndarray:
        return self.rows.used | self.rest.used

    @cached_property
    def _forward(self) -> Rows:
        return _as_rows(self.inputs)

    @cached_property
    def _backward(self) -> Rows:
        return _as_rows(self.inputs.T.tocsr())

    def apply(self, theta: np.ndarray) -> np.ndarray:
        rows, weights = self.rows.apply(theta), self.rest.apply(theta)
        if theta.dtype == np.float32:
            return product(self._forward, rows, add_to=weights)
        return weights + self.inputs @ rows

    def transpose(self, weights: np.ndarray, gradient: np.ndarray) -> None:
        self.rest.transpose(weights, gradient)
        rows = product(self._backward, weights) if weights.dtype == np.float32 else self.inputs.T @ weights
        self.rows.transpose(rows, gradient)

    def matrix(self, size: int) -> sparse.csr_array:
        return self.after(sparse.eye_array(prod(self.shape), format="csr"), size)

    def after(self, readings: sparse.csr_array, size: int) -> sparse.csr_array:
        """Reading a cell of a table is reading that cell of each of the rows that add up to it."""
        table, cell = np.divmod(readings.indices, self.shape[1])
        picked = self.inputs[table]
        counts = np.diff(picked.indptr)
        cells = picked.indices.astype(np.int64) * self.shape[1] + cell.repeat(counts)
        entries = readings.data.repeat(counts) * picked.data, cells, picked.indptr[readings.indptr]
        of_rows = sparse.csr_array(entries, (readings.shape[0], prod(self.rows.shape)))
        return self.rows.after(of_rows, size) + self.rest.after(readings, size)


def _as_rows(matrix: sparse.csr_array) -> Rows:
    gains = matrix.data[:0] if (matrix.data == 1).all() else matrix.data
    return Rows(matrix.indptr.astype(np.int32), matrix.indices.astype(np.int32), gains.astype(np.float32))


@dataclass(frozen=True, eq=False)
class Packed:
    """A matrix whose rectangles lie in θ as they are (see `kernels.packing`), so that A is never built.

    If `symmetric`, the rectangles lie above the diagonal and are mirrored. One rectangle that fills the
    matrix is a view of θ, and costs nothing.
    """

    pieces: np.ndarray
    shape: tuple[int, int]
    symmetric: bool
    sign: int = 1  # what a symmetric matrix is multiplied by
    finite = True

    @staticmethod
    def of(rectangles: Sequence[np.ndarray], shape: tuple[int, int], symmetric: bool, sign: int) -> Packed:
        """Narrow rectangles that stand in a row become one for each of their columns, so that loops are long."""
        top, left, height, width, start, down, across = rectangles
        first, gap = rows_of(top, left, width[0], start, down, across)
        if np.ptp(width) or width[0] > min(_NARROW, len(top) / len(first)):
            return Packed(np.column_stack([*rectangles, np.ones_like(top)]), shape, symmetric, sign)
        top, left, height, width, start, down, across = (own[first, None] for own in rectangles)
        column, length = np.arange(width[0, 0]), np.diff(first, append=len(rectangles[0]))[:, None]
        parts = np.broadcast_arrays(top, left + column, height, length, start + column * across, down, gap, width)
        return Packed(np.stack(parts, -1).reshape(-1, len(parts)), shape, symmetric, sign)

    @cached_property
    def _areas(self) -> np.ndarray:
        return self.pieces[:, 2] * self.pieces[:, 3]

    @cached_property
    def size(self) -> int:
        return int(self._areas.sum())

    @cached_property
    def _tasks(self) -> list[np.ndarray]:
        return [self.pieces[cut] for cut in spans(len(self.pieces), -(-len(self.pieces) * _TASK // self.size))]

    @cached_property
    def _whole(self) -> slice | None:
        _, _, height, width, start, down, across, _ = self.pieces[0].tolist()
        return slice(start, start + self.size) if ((height, width), down, across) == (self.shape, width, 1) else None

    def view(self, theta: np.ndarray) -> np.ndarray | None:
        return theta[self._whole].reshape(self.shape) if self._whole else None

    def apply(self, theta: np.ndarray) -> np.ndarray:
        if (view := self.view(theta)) is not None:
            return view
        matrix = np.zeros(self.shape, theta.dtype)
        copy = copy_pieces(self.size)
        parallel_map(lambda pieces: copy(theta, pieces, matrix, False), self._tasks)
        if self.symmetric:
            _mirror(matrix, add=False)
        return self._signed(matrix)

    def _signed(self, array: np.ndarray) -> np.ndarray:
        return array if self.sign > 0 else -array

    def transpose(self, weights: np.ndarray, gradient: np.ndarray) -> None:
        """`weights` is overwritten."""
        if self._whole:
            gradient[self._whole] += weights.ravel()
            return
        weights = self._signed(weights)
        if self.symmetric:
            _mirror(weights, add=True)
        copy = copy_pieces(self.size)
        parallel_map(lambda pieces: copy(gradient, pieces, weights, True), self._tasks)

    def multiply(self, theta: np.ndarray, by_row: np.ndarray, by_column: np.ndarray) -> list[np.ndarray]:
        """`[M @ by_column, by_row @ M]` for the unmirrored matrix M, straight from θ."""

        def sums(pieces: np.ndarray) -> list[np.ndarray]:
            found = [np.zeros_like(by_row), np.zeros_like(by_column)]
            multiply_pieces(theta, pieces, by_row, by_column, *found, False)
            return found

        return [self._signed(sum(side[1:], side[0])) for side in zip(*parallel_map(sums, self._tasks), strict=True)]

    def multiply_transpose(
        self, sums: list[np.ndarray], by_row: np.ndarray, by_column: np.ndarray, gradient: np.ndarray
    ) -> None:
        sums = list(map(self._signed, sums))
        parallel_map(lambda pieces: multiply_pieces(gradient, pieces, by_row, by_column, *sums, True), self._tasks)


def rows_of(
    top: np.ndarray, left: np.ndarray, width: int, start: np.ndarray, *alike: np.ndarray
) -> tuple[np.ndarray, int]:
    """The first of each row of rectangles that stand side by side and evenly spaced in θ; and that spacing."""
    gap = start[min(1, len(start) - 1)] - start[0]
    steps = (top, 0), (left, width), (start, gap), *((own, 0) for own in alike)
    return np.append(0, 1 + np.flatnonzero(np.any([np.diff(own) != step for own, step in steps], 0))), gap


def _mirror(matrix: np.ndarray, add: bool) -> None:
    if matrix.size < _TASK:
        matrix += matrix.T.copy()
        return
    parallel_map(lambda rows: mirror(matrix, add, rows.start, rows.stop), spans(len(matrix), 256))
