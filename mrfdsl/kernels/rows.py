"""The product of a sparse matrix with a dense one, as sums of rows held in vector registers."""

from typing import Any

import numpy as np

from mrfdsl.kernels.jit import compiled, inlined
from mrfdsl.kernels.simd import FEATURES, WIDTH, load, padded, peek, put, splat, store, transposer

_STRIP = 16  # rows that are turned together
_PANEL = 12_000  # numbers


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

    def turn_block(
        source: Any, start: int, step: int, target: Any, place: int, stride: int, rows: int, columns: int, add: bool
    ) -> None:
        for r in range(0, rows, size):
            height = min(size, rows - r)
            whole = columns - columns % size if height == size else 0
            for c in range(0, whole, size):
                transpose(source, start + r * step + c, step, target, place + c * stride + r, stride, add)
            here, there = start + r * step + whole, place + whole * stride + r
            turn_edge(source, here, step, target, there, stride, height, columns - whole, add)

    return inlined(turn_block)


_turn = _by_squares(8, _turn_numbers)
if "+avx512f" in FEATURES:  # or else a square of 16 would not fit in the registers
    _turn = _by_squares(16, _turn)


@compiled
def turn(source: np.ndarray, target: np.ndarray, begin: int, end: int) -> None:
    """`target[:, begin:end] = source[begin:end].T`, by blocks that stay in the cache."""
    step, stride = source.shape[1], target.shape[1]
    for top in range(begin, end, 2 * WIDTH):
        for left in range(0, step, 2 * WIDTH):
            height, width = min(2 * WIDTH, end - top), min(2 * WIDTH, step - left)
            _turn(
                source.ravel(),
                top * step + left,
                step,
                target.ravel(),
                left * stride + top,
                stride,
                height,
                width,
                False,
            )


@inlined
def _sum(picked: Any, gains: Any, begin: int, end: int, held: Any, at: int, pitch: int, even: Any) -> Any:
    """`even` plus the picked rows of one tile. Two running sums keep the adders busy."""
    p, stop, one, odd = np.uint64(begin), np.uint64(end), np.uint64(1), splat(np.float32(0))
    while p < stop and len(gains):
        even = even + load(held, at + picked[p] * pitch) * gains[p]
        p += one
    while p + one < stop:
        even = even + load(held, at + picked[p] * pitch)
        odd = odd + load(held, at + picked[p + one] * pitch)
        p += one + one
    if p < stop:
        even = even + load(held, at + picked[p] * pitch)
    return even + odd


@inlined
def _copy_tile(matrix: Any, top: int, height: int, left: int, width: int, tile: Any, at: int) -> None:
    """Copy a block of a flat `matrix` to rows of `WIDTH` in `tile`, from the position `at` on."""
    source, step, turned = matrix
    if turned:
        for k in range(height if width < WIDTH else 0):  # or else the rest of the tile would hold anything
            store(tile, at + k * WIDTH, splat(np.float32(0)))
        _turn(source, left * step + top, step, tile, at, WIDTH, width, height, False)
    else:
        for k in range(height):
            store(tile, at + k * WIDTH, peek(source, left + (top + k) * step))


@inlined
def _sum_subsets(rows: Any, start: int, tile: Any, at: int) -> None:
    """Write the 16 sums of the four rows from `start` on. Bit k of a sum's number tells whether it has row k."""
    a, b = load(rows, start), load(rows, start + WIDTH)
    c, d = load(rows, start + 2 * WIDTH), load(rows, start + 3 * WIDTH)
    for high in (splat(np.float32(0)), c, d, c + d):
        store(tile, at, high)
        store(tile, at + WIDTH, high + a)
        store(tile, at + 2 * WIDTH, high + b)
        store(tile, at + 3 * WIDTH, high + (a + b))
        at += 4 * WIDTH


@compiled
def sum_rows(
    first: np.ndarray,
    picked: np.ndarray,
    gains: np.ndarray,
    grouped: bool,
    dense: np.ndarray,
    dense_turned: bool,
    target: np.ndarray,
    stride: int,
    out_turned: bool,
    add: bool,
    begin: int,
    end: int,
) -> None:
    """`out[r, begin:end]` = Σ `gains[p] * dense[picked[p], begin:end]` for p from `first[r]` to `first[r + 1]`.

    `out` lies in the flat `target`, with its rows `stride` apart. With `add`, the sums are added to it. `gains` is
    empty where all are 1. An array that is `turned` is stored as its transpose. The work goes by panels of tiles of
    `WIDTH` columns, which stay in the cache while all the rows pass. If `grouped`, a tile holds the sums of the subsets
    of every four rows, and those are picked: the method of the Four Russians.
    """
    rows, depth = len(first) - 1, dense.shape[1 if dense_turned else 0]
    matrix = source, step, _ = dense.ravel(), dense.shape[1], dense_turned
    choices = 16 * -(-depth // 4) if grouped else depth
    span = WIDTH * (1 if out_turned else max(_PANEL // (WIDTH * choices + 1), 1))
    panel, strip, zero = (
        padded(dense, choices, span).ravel(),
        padded(dense, _STRIP, WIDTH).ravel(),
        splat(np.float32(0)),
    )
    strip[:] = 0
    for left in range(begin, end, span):
        right = min(left + span, end)
        in_place = not (dense_turned or grouped) and (right - left) % WIDTH == 0 and len(picked) < 4 * depth
        for column in range(left, left if in_place else right, WIDTH):
            width, tile = min(WIDTH, right - column), (column - left) * choices
            if not grouped:
                _copy_tile(matrix, 0, depth, column, width, panel, tile)
            for top in range(0, depth if grouped else 0, _STRIP):
                height = min(_STRIP, depth - top)
                _copy_tile(matrix, top, height, column, width, strip, 0)
                for k in range(0, height, 4):
                    _sum_subsets(strip, k * WIDTH, panel, tile + 4 * (top + k) * WIDTH)
        held, start, reach, pitch = (source, left, 1, step) if in_place else (panel, 0, choices, WIDTH)
        for top in range(0, rows if out_turned else 0, _STRIP):
            height = min(_STRIP, rows - top)
            for r in range(top, top + height):
                store(strip, (r - top) * WIDTH, _sum(picked, gains, first[r], first[r + 1], held, start, pitch, zero))
            _turn(strip, 0, WIDTH, target, left * stride + top, stride, height, right - left, add)
        tiles, rest = divmod(right - left, WIDTH)
        for r in range(0 if out_turned else rows):
            p, q, at, tile = first[r], first[r + 1], r * stride + left, start
            if add and p == q:
                continue
            for _ in range(tiles):
                store(target, at, _sum(picked, gains, p, q, held, tile, pitch, load(target, at) if add else zero))
                at, tile = at + WIDTH, tile + WIDTH * reach
            if rest:
                put(target, at, rest, _sum(picked, gains, p, q, held, tile, pitch, peek(target, at) if add else zero))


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
                _turn(flat, lower, size, flat, upper, size, width, height, True)
            else:
                _turn(flat, upper, size, flat, lower, size, height, width, False)
