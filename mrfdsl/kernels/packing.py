"""Loops over a matrix whose rectangles lie packed in the parameter vector.

Each row of `pieces` is one rectangle: its top, left, height and width in the matrix, then its start,
row step and column step in the vector.
"""

import numpy as np

from mrfdsl.kernels.jit import kernel


@kernel
def copy_pieces(vector: np.ndarray, pieces: np.ndarray, matrix: np.ndarray, transpose: bool) -> None:
    """Copy the rectangles from `vector` to `matrix`, or with `transpose` add them to `vector`."""
    for k in range(len(pieces)):
        top, left, height, width, start, down, across = pieces[k]
        for r in range(height):
            row, at = matrix[top + r, left : left + width], start + r * down
            if across == 1 and transpose:
                for c in range(width):
                    vector[np.uint64(at + c)] += row[c]
            elif across == 1:
                for c in range(width):
                    row[c] = vector[np.uint64(at + c)]
            elif transpose:
                for c in range(width):
                    vector[at + c * across] += row[c]
            else:
                for c in range(width):
                    row[c] = vector[at + c * across]


@kernel
def multiply_pieces(
    vector: np.ndarray,
    pieces: np.ndarray,
    by_row: np.ndarray,
    by_column: np.ndarray,
    row_sums: np.ndarray,
    column_sums: np.ndarray,
    transpose: bool,
) -> None:
    """Add `matrix @ by_column` to `row_sums` and `by_row @ matrix` to `column_sums`.

    With `transpose`, add `outer(row_sums, by_column) + outer(by_row, column_sums)` to the matrix instead.
    """
    nothing = np.zeros(1, vector.dtype)[0]
    for k in range(len(pieces)):
        top, left, height, width, start, down, across = pieces[k]
        right, sums = by_column[left : left + width], column_sums[left : left + width]
        for r in range(height):
            at, gain, total = start + r * down, by_row[top + r], nothing
            if transpose:
                total = row_sums[top + r]
                for c in range(width):
                    vector[np.uint64(at + c * across)] += total * right[c] + gain * sums[c]
            else:
                for c in range(width):
                    entry = vector[np.uint64(at + c * across)]
                    total += entry * right[c]
                    sums[c] += entry * gain
                row_sums[top + r] += total
