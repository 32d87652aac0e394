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
