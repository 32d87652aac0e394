"""The passes over all the parameters that a step of a large fit makes."""

import numpy as np

from mrfdsl.kernels.jit import compiled


@compiled
def advance(gradient: np.ndarray, momentum: np.ndarray, keep: float, ends: np.ndarray, rates: np.ndarray) -> np.ndarray:
    """Adam: blend `gradient` into `momentum`, and replace it by that times the rate of its array.

    Array a runs from `ends[a]` to `ends[a + 1]`. Returns the sum of squares that each had.
    """
    real, found = gradient.dtype.type, np.empty(len(rates))
    kept, taken = real(keep), real(1 - keep)
    for a in range(len(rates)):
        scale, squares = real(rates[a]), real(0)
        for k in range(np.uint64(ends[a]), np.uint64(ends[a + 1])):
            squares += gradient[k] * gradient[k]
            momentum[k] = kept * momentum[k] + taken * gradient[k]
            gradient[k] = scale * momentum[k]
        found[a] = squares
    return found


@compiled
def multiply_pieces(
    vector: np.ndarray,
    pieces: np.ndarray,
    by_row: np.ndarray,
    by_column: np.ndarray,
    row_sums: np.ndarray,
    column_sums: np.ndarray,
    transpose: bool,
) -> None:
    """For a matrix as in `packing`, add `matrix @ by_column` to `row_sums` and `by_row @ matrix` to `column_sums`.

    With `transpose`, add `outer(row_sums, by_column) + outer(by_row, column_sums)` to the matrix instead.
    """
    nothing = np.zeros(1, vector.dtype)[0]
    for k in range(len(pieces)):
        top, left, height, width, start, down, across, step = pieces[k]
        right, sums = by_column[left:], column_sums[left:]
        for r in range(height):
            at, gain, total = start + r * down, by_row[top + r], nothing
            if transpose:
                total = row_sums[top + r]
                for c in range(width):
                    own = np.uint64(c * step)
                    vector[np.uint64(at + c * across)] += total * right[own] + gain * sums[own]
            else:
                for c in range(width):
                    entry, own = vector[np.uint64(at + c * across)], np.uint64(c * step)
                    total += entry * right[own]
                    sums[own] += entry * gain
                row_sums[top + r] += total
