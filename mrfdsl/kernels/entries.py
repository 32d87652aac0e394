"""Loops over the entries of sparse matrices."""

import numpy as np

from mrfdsl.kernels.jit import kernel


@kernel
def write_out(
    rows: np.ndarray,
    shifts: np.ndarray,
    scales: np.ndarray,
    first: np.ndarray,
    counts: np.ndarray,
    cells: np.ndarray,
    indices: np.ndarray,
    values: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The entries of each of `rows` in turn, with its cells shifted and its values scaled.

    Row r has `counts[r]` entries, from `first[r]` on.
    """
    total, at = counts[rows].sum(), 0
    shifted, copied, scaled = np.empty(total, np.int64), np.empty(total, np.int64), np.empty(total)
    for k, row in enumerate(rows):
        for entry in range(first[row], first[row] + counts[row]):
            shifted[at], copied[at], scaled[at] = cells[entry] + shifts[k], indices[entry], values[entry] * scales[k]
            at += 1
    return shifted, copied, scaled


@kernel
def gram(first: np.ndarray, rows: np.ndarray, values: np.ndarray, out: np.ndarray) -> np.ndarray:
    """Add the upper triangle of M Mᵀ to `out`. Column c of M has the entries from `first[c]` to `first[c + 1]`.

    SciPy would find the product's pattern first, which takes several times as long where that is full.
    """
    for c in range(len(first) - 1):
        for p in range(first[c], first[c + 1]):
            target, value = out[rows[p]], values[p]
            for q in range(np.uint64(p), np.uint64(first[c + 1])):
                target[np.uint64(rows[q])] += value * values[q]
    return out
