"""A sparse symmetric matrix as L D Lᵀ, and the entries of its inverse that lie in the pattern of L.

The matrix is given by rows, left of the diagonal: row k has `columns[rows[k]:rows[k + 1]]`, and the diagonal is 1. L is
held by columns, below the diagonal: column j has the ascending rows `below[starts[j]:starts[j + 1]]`.
"""

import numpy as np

from mrfdsl.kernels.jit import kernel


@kernel
def analyse(rows: np.ndarray, columns: np.ndarray, parent: np.ndarray, counts: np.ndarray) -> None:
    """Find the elimination tree, and how many entries each column of L has."""
    visited = np.full(len(parent), -1)
    for k in range(len(parent)):
        parent[k], counts[k], visited[k] = -1, 0, k
        for p in range(rows[k], rows[k + 1]):
            j = columns[p]
            while visited[j] != k:
                if parent[j] < 0:
                    parent[j] = k
                counts[j] += 1
                visited[j] = k
                j = parent[j]


@kernel
def factorise(
    rows: np.ndarray,
    columns: np.ndarray,
    values: np.ndarray,
    parent: np.ndarray,
    starts: np.ndarray,
    below: np.ndarray,
    factor: np.ndarray,
    pivots: np.ndarray,
) -> None:
    """Row by row, each a triangular solve. It stops at the first pivot that is not positive."""
    size = len(parent)
    row, ends, visited, reach = np.zeros(size), starts[:-1].copy(), np.full(size, -1), np.empty(size, np.int64)
    for k in range(size):
        visited[k], top, pivot = k, size, 1.0
        for p in range(rows[k], rows[k + 1]):
            j, length = columns[p], 0
            row[j] = values[p]
            while visited[j] != k:
                reach[length], visited[j] = j, k
                j, length = parent[j], length + 1
            for q in range(length - 1, -1, -1):
                top -= 1
                reach[top] = reach[q]
        for j in reach[top:]:
            entry, row[j] = row[j], 0.0
            under, weights = below[starts[j] : ends[j]], factor[starts[j] : ends[j]]
            for p in range(len(under)):
                row[under[p]] -= weights[p] * entry
            below[ends[j]], factor[ends[j]] = k, entry / pivots[j]
            pivot -= entry * entry / pivots[j]
            ends[j] += 1
        pivots[k] = pivot
        if not pivot > 0:
            return


@kernel
def substitute(starts: np.ndarray, below: np.ndarray, factor: np.ndarray, sides: np.ndarray, transpose: bool) -> None:
    """Multiply `sides[row, lane]` in place by the inverse of L, or of its transpose."""
    for step in range(len(sides)):
        j = len(sides) - 1 - step if transpose else step
        for p in range(starts[j], starts[j + 1]):
            source, target = (int(below[p]), j) if transpose else (j, int(below[p]))
            weight = factor[p]
            for lane in range(sides.shape[1]):
                sides[target, lane] -= weight * sides[source, lane]


@kernel
def select_inverse(
    rows: np.ndarray,
    columns: np.ndarray,
    starts: np.ndarray,
    below: np.ndarray,
    factor: np.ndarray,
    pivots: np.ndarray,
    diagonal: np.ndarray,
    entries: np.ndarray,
) -> None:
    """The inverse Z where the matrix has entries, by Takahashi's Z_ij = δ_ij / D_j − Σ_{k > j} Z_ik L_kj."""
    size = len(pivots)
    inverse, column, sums = np.empty(len(factor)), np.zeros(size), np.zeros(size)
    for j in range(size - 1, -1, -1):
        for p in range(starts[j], starts[j + 1]):
            column[below[p]], sums[below[p]] = factor[p], 0.0
        for p in range(starts[j], starts[j + 1]):
            k, weight = below[p], factor[p]
            under, known = below[starts[k] : starts[k + 1]], inverse[starts[k] : starts[k + 1]]
            total = diagonal[k] * weight
            for q in range(len(under)):
                total += known[q] * column[under[q]]
                sums[under[q]] += known[q] * weight
            sums[k] += total
        diagonal[j] = 1 / pivots[j]
        for p in range(starts[j], starts[j + 1]):
            inverse[p], column[below[p]] = -sums[below[p]], 0.0
            diagonal[j] -= inverse[p] * factor[p]
    ends = starts[:-1].copy()
    for k in range(size):
        for p in range(rows[k], rows[k + 1]):
            j = columns[p]
            while below[ends[j]] != k:
                ends[j] += 1
            entries[p] = inverse[ends[j]]
