"""Transposing matrices, by squares that are turned in vector registers."""

from typing import Any

import numpy as np

from mrfdsl.kernels.jit import compiled, inlined
from mrfdsl.kernels.simd import FEATURES, WIDTH, transposer


@inlined
def _turn_numbers(
    source: Any, start: int, step: int, target: Any, place: int, stride: int, rows: int, columns: int, add: bool
) -> None:
    """Copy or `add` a block of `rows` by `columns` from `source` to `target`, transposed."""
    for r in range(rows):
        for c in range(columns):
            at, value = np.uint64(place + c * stride + r), source[np.uint64(start + r * step + c)]
            target[at] = target[at] + value if add else value


def _by_squares(size: int, turn_edge: Any) -> Any:
    """`turn_edge`, but with all the whole squares of `size` turned in registers."""
    transpose = transposer(size)

    def by_squares(
        source: Any, start: int, step: int, target: Any, place: int, stride: int, rows: int, columns: int, add: bool
    ) -> None:
        for r in range(0, rows, size):
            height = min(size, rows - r)
            whole = columns - columns % size if height == size else 0
            for c in range(0, whole, size):
                transpose(source, start + r * step + c, step, target, place + c * stride + r, stride, add)
            here, there = start + r * step + whole, place + whole * stride + r
            turn_edge(source, here, step, target, there, stride, height, columns - whole, add)

    return inlined(by_squares)


turn_block = _by_squares(8, _turn_numbers)
if "+avx512f" in FEATURES:  # or else a square of 16 would not fit in the registers
    turn_block = _by_squares(16, turn_block)


@compiled
def turn(source: np.ndarray, target: np.ndarray, begin: int, end: int) -> None:
    """`target[:, begin:end] = source[begin:end].T`, by blocks that stay in the cache."""
    step, stride, here, there = source.shape[1], target.shape[1], source.ravel(), target.ravel()
    for top in range(begin, end, 2 * WIDTH):
        for left in range(0, step, 2 * WIDTH):
            height, width = min(2 * WIDTH, end - top), min(2 * WIDTH, step - left)
            turn_block(here, top * step + left, step, there, left * stride + top, stride, height, width, False)


@compiled
def mirror(matrix: np.ndarray, add: bool, begin: int, end: int) -> None:
    """For rows `begin:end` of the upper triangle: copy it to an empty lower one, or `add` the lower one to it."""
    size, flat = len(matrix), matrix.ravel()
    for top in range(begin, end, WIDTH):
        height = min(WIDTH, end - top)
        for left in range(top, size, WIDTH):
            width, upper, lower = min(WIDTH, size - left), top * size + left, left * size + top
            if left == top:
                for r in range(top, top + height):
                    for c in range(top, r + 1):
                        matrix[r, c] = matrix[c, r] = matrix[r, c] + matrix[c, r]
            elif add:
                turn_block(flat, lower, size, flat, upper, size, width, height, True)
            else:
                turn_block(flat, upper, size, flat, lower, size, height, width, False)
