"""Factorising a precision matrix: densely when it is small or full, and else in a fill-reducing order."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse
lazy from scipy.sparse.linalg import spilu

from mrfdsl.kernels import ldl
from mrfdsl.resources import require_memory

_MOST_SMALL = 150  # rows
_FULL = 0.2  # the share of entries above which a dense matrix is quicker
_SINGULAR = 1e-11  # a pivot of a matrix with a unit diagonal that rounding cannot tell from 0


@dataclass(frozen=True, eq=False)
class Pattern:
    """Where a symmetric matrix has entries off its diagonal. Each pair is listed once."""

    size: int
    rows: np.ndarray
    columns: np.ndarray

    @cached_property
    def _tree(self) -> _Tree | None:
        dense = self.size <= _MOST_SMALL or 2 * len(self.rows) > _FULL * self.size**2
        return None if dense else _Tree.of(self)

    @property
    def cost(self) -> float:
        """The operations in a factorisation and a selected inverse."""
        return self._tree.cost if self._tree else self.size**3 / 8

    @property
    def fill(self) -> float:
        """The operations in a solve."""
        return float(self._tree.starts[-1] + self.size) if self._tree else self.size**2 / 8

    def matrix(self, diagonal: np.ndarray, entries: np.ndarray) -> sparse.csr_array:
        half = sparse.csr_array((entries, (self.rows, self.columns)), (self.size, self.size))
        return sparse.csr_array(half + half.T + sparse.diags_array(diagonal))

    def factorise(self, diagonal: np.ndarray, entries: np.ndarray) -> Cholesky | None:
        """None if the matrix is not positive definite. It is scaled first, so that units do not matter."""
        if not ((diagonal > 0) & (diagonal < np.inf)).all() or not np.isfinite(entries).all():
            return None
        scale = diagonal**-0.5
        scaled = entries * scale[self.rows] * scale[self.columns]
        factor = _SparseFactor.of(self._tree, scaled) if self._tree else _DenseFactor.of(self, scaled)
        return Cholesky(self, scale, factor) if factor and factor.pivots.min() > _SINGULAR else None


@dataclass(frozen=True, eq=False)
class Cholesky:
    """Q⁻¹ = S Rᵀ R S, where S is diagonal and R is the inverse of a triangular factor."""

    pattern: Pattern
    scale: np.ndarray
    factor: _DenseFactor | _SparseFactor

    @property
    def log_pivots(self) -> np.ndarray:
        """Over any set of rows that is joined to no other, these add up to its log-determinant."""
        return np.log(self.factor.pivots) - 2 * np.log(self.scale)

    def solve(self, sides: np.ndarray, noise: np.ndarray | float = 0.0) -> np.ndarray:
        """Q⁻¹ `sides[row, lane]`. Standard normal `noise` makes it a draw with the covariance Q⁻¹."""
        scale = self.scale[:, None]
        return scale * self.factor.backward(self.factor.forward(scale * sides) + noise)

    def inverse(self) -> tuple[np.ndarray, np.ndarray]:
        """The diagonal of Q⁻¹, and its entries in the pattern."""
        (diagonal, entries), scale = self.factor.inverse(), self.scale
        return diagonal * scale**2, entries * scale[self.pattern.rows] * scale[self.pattern.columns]


@dataclass(frozen=True, eq=False)
class _DenseFactor:
    pattern: Pattern
    pivots: np.ndarray
    root: np.ndarray

    @staticmethod
    def of(pattern: Pattern, entries: np.ndarray) -> _DenseFactor | None:
        require_memory(32.0 * pattern.size**2, "This precision matrix", "Use fewer variables")
        matrix = np.eye(pattern.size)
        matrix[pattern.rows, pattern.columns] = matrix[pattern.columns, pattern.rows] = entries
        try:
            lower = np.linalg.cholesky(matrix)
            return _DenseFactor(pattern, np.diag(lower) ** 2, np.linalg.inv(lower))
        except np.linalg.LinAlgError:
            return None

    def forward(self, sides: np.ndarray) -> np.ndarray:
        return self.root @ sides

    def backward(self, sides: np.ndarray) -> np.ndarray:
        return self.root.T @ sides

    def inverse(self) -> tuple[np.ndarray, np.ndarray]:
        inverse = self.root.T @ self.root
        return np.diag(inverse), inverse[self.pattern.rows, self.pattern.columns]


@dataclass(frozen=True, eq=False)
class _Tree:
    """A pattern in its order of elimination, as `kernels.ldl` takes it."""

    place: np.ndarray  # of each row, in that order
    entries: np.ndarray  # the pattern's entries, in the order of `columns`
    rows: np.ndarray
    columns: np.ndarray
    parent: np.ndarray
    starts: np.ndarray

    @staticmethod
    def of(pattern: Pattern) -> _Tree:
        size, place = pattern.size, _minimum_degree(pattern)
        ends = place[pattern.rows], place[pattern.columns]
        row, column = np.maximum(*ends), np.minimum(*ends)
        entries = np.argsort(row, kind="stable")
        rows, columns = np.append(0, np.bincount(row, minlength=size).cumsum()), column[entries]
        parent, counts = np.empty((2, size), np.int64)
        ldl.analyse(size + 4 * len(row))(rows, columns, parent, counts)
        return _Tree(place, entries, rows, columns, parent, np.append(0, counts.cumsum()))

    @cached_property
    def cost(self) -> float:
        return 2 * float(np.square(np.diff(self.starts) + 1.0).sum())


def _minimum_degree(pattern: Pattern) -> np.ndarray:
    """SuperLU's ordering, from an incomplete factorisation that keeps nothing."""
    if not len(pattern.rows):
        return np.arange(pattern.size)
    matrix = pattern.matrix(np.full(pattern.size, 2.0 * pattern.size), np.ones(len(pattern.rows))).tocsc()
    options = {"SymmetricMode": True, "DiagPivotThresh": 0.0}
    return spilu(matrix, 1.0, 1.0, permc_spec="MMD_AT_PLUS_A", options=options).perm_c.astype(np.int64)


@dataclass(frozen=True, eq=False)
class _SparseFactor:
    tree: _Tree
    below: np.ndarray
    values: np.ndarray
    ordered: np.ndarray  # the pivots

    @staticmethod
    def of(tree: _Tree, entries: np.ndarray) -> _SparseFactor:
        fill = int(tree.starts[-1])
        require_memory(20.0 * fill, "The factor of this precision matrix", "Use --method gibbs")
        found = np.empty(fill, np.uint32), np.empty(fill), np.zeros(len(tree.place))
        ldl.factorise(tree.cost)(tree.rows, tree.columns, entries[tree.entries], tree.parent, tree.starts, *found)
        return _SparseFactor(tree, *found)

    @property
    def pivots(self) -> np.ndarray:
        return self.ordered[self.tree.place]

    def _substituted(self, sides: np.ndarray, transpose: bool) -> np.ndarray:
        steps = len(sides) + len(self.values) * sides.shape[1]
        ldl.substitute(steps)(self.tree.starts, self.below, self.values, sides, transpose)
        return sides

    def forward(self, sides: np.ndarray) -> np.ndarray:
        ordered = np.empty(sides.shape)
        ordered[self.tree.place] = sides
        return self._substituted(ordered, False) / np.sqrt(self.ordered)[:, None]

    def backward(self, sides: np.ndarray) -> np.ndarray:
        return self._substituted(sides / np.sqrt(self.ordered)[:, None], True)[self.tree.place]

    def inverse(self) -> tuple[np.ndarray, np.ndarray]:
        tree = self.tree
        diagonal, (found, entries) = np.empty(len(tree.place)), np.empty((2, len(tree.columns)))
        ldl.select_inverse(tree.cost)(
            tree.rows, tree.columns, tree.starts, self.below, self.values, self.ordered, diagonal, found
        )
        entries[tree.entries] = found
        return diagonal[tree.place], entries
