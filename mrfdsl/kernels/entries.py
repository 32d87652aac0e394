"""Listing the entries of a sparse map."""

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
