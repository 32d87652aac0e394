"""Loops over a matrix whose rectangles lie packed in the parameter vector.

Each row of `pieces` is one rectangle: its top, left, height and width in the matrix, then its start,
row step and column step in the vector, and last the step between its columns in the matrix.
"""

from typing import Any

import numpy as np

from mrfdsl.kernels.jit import kernel


@kernel
def copy_pieces(vector: np.ndarray, pieces: np.ndarray, matrix: np.ndarray, transpose: bool) -> None:
    """Copy the rectangles from `vector` to `matrix`, or with `transpose` add them to `vector`."""
    for k in range(len(pieces)):
        top, left, height, width, start, down, across, step = pieces[k]
        for r in range(height):
            row, at = matrix[top + r, left:], start + r * down
            if transpose:
                for c in range(width):
                    vector[np.uint64(at + c * across)] += row[np.uint64(c * step)]
            else:
                for c in range(width):
                    row[np.uint64(c * step)] = vector[np.uint64(at + c * across)]


@kernel
def contrast(
    vector: np.ndarray,
    runs: np.ndarray,
    both: np.ndarray,
    by_row: np.ndarray,
    by_column: np.ndarray,
    firsts: np.ndarray,
    transpose: bool,
) -> None:
    """Add up tables of two by two as `both`·xy + `by_row`·x + `by_column`·y + `firsts`, or run that backwards.

    A run has its row, first column and length, then its start in the vector, and there the steps along the run,
    along x and along y.
    """
    for k in range(len(runs)):
        row, left, length, start, gap, down, across = runs[k]
        sums = both[row, left : left + length], by_column[left:], by_row[row], firsts[row]
        if gap == 4 and down == 2 and across == 1:  # the usual steps, which as constants let the loop be vectorised
            by_row[row], firsts[row] = _contrast_run(vector, start, 4, 2, 1, sums, transpose)
        else:
            by_row[row], firsts[row] = _contrast_run(vector, start, gap, down, across, sums, transpose)


def _contrast_run(vector: Any, start: int, gap: int, down: int, across: int, sums: Any, transpose: bool) -> Any:
    both, by_column, rise, first = sums
    for c in range(len(both)):
        corner = start + c * gap
        at, x = np.uint64(corner), np.uint64(corner + down)
        y, xy = np.uint64(corner + across), np.uint64(corner + down + across)
        if transpose:
            joint, alone = both[c], by_column[c] - both[c]
            vector[at] += first - rise - alone
            vector[x] += rise - joint
            vector[y] += alone
            vector[xy] += joint
        else:
            neither, along_x, along_y = vector[at], vector[x] - vector[at], vector[y] - vector[at]
            both[c] = vector[xy] - vector[y] - along_x
            by_column[c] += along_y
            rise, first = rise + along_x, first + neither
    return rise, first
