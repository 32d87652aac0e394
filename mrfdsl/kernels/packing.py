"""Loops over a matrix whose rectangles lie packed in the parameter vector.

Each row of `pieces` is one rectangle: its top, left, height and width in the matrix, then its start,
row step and column step in the vector, and last the step between its columns in the matrix.
"""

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
