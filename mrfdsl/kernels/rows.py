"""The product of a sparse matrix with a dense one, as sums of rows held in vector registers."""

from typing import Any

import numpy as np

from mrfdsl.kernels.jit import compiled, inlined
from mrfdsl.kernels.simd import SQUARE, WIDTH, bits, first_bit, load, peek, splat, store, transpose

_STRIP = 16  # result rows that are written out together


@inlined
def _aligned(rows: int) -> Any:
    """Zeros `[rows, WIDTH]` that begin on a cache line."""
    spare = np.zeros((rows + 1) * WIDTH, np.float32)
    skip = -np.int64(spare.ctypes.data) % 64 // 4
    return spare[skip : skip + rows * WIDTH]


@inlined
def _turn(source: Any, start: int, step: int, target: Any, place: int, stride: int, rows: int, columns: int) -> None:
    """Copy a block of `rows` by `columns` from `source` to `target`, transposed."""
    for r in range(0, rows, SQUARE):
        for c in range(0, columns, SQUARE):
            if r + SQUARE <= rows and c + SQUARE <= columns:
                transpose(source, start + r * step + c, step, target, place + c * stride + r, stride)
            else:
                for i in range(r, min(r + SQUARE, rows)):
                    for j in range(c, min(c + SQUARE, columns)):
                        target[np.uint64(place + j * stride + i)] = source[np.uint64(start + i * step + j)]


@inlined
def _copy(source: Any, start: int, step: int, target: Any, place: int, stride: int, rows: int, columns: int) -> None:
    for r in range(rows):
        if columns == WIDTH:
            store(target, place + r * stride, load(source, start + r * step))
        else:
            for c in range(columns):
                target[np.uint64(place + r * stride + c)] = source[np.uint64(start + r * step + c)]


@compiled
def sum_rows(
    first: np.ndarray,
    picked: np.ndarray,
    gains: np.ndarray,
    dense: np.ndarray,
    dense_turned: bool,
    out: np.ndarray,
    out_turned: bool,
    add: bool,
    begin: int,
    end: int,
) -> None:
    """`out[r, begin:end]` = Σ `gains[p] * dense[picked[p], begin:end]` for p from `first[r]` to `first[r + 1]`.

    With `add`, the sums are added to `out`.
    `gains` is empty where all are 1. An array that is `turned` is stored as its transpose. The work goes
    by tiles of `WIDTH` columns, so that a tile stays in the cache while all the rows pass.
    """
    rows, depth = len(first) - 1, dense.shape[1 if dense_turned else 0]
    source, step, target, stride = dense.ravel(), dense.shape[1], out.ravel(), out.shape[1]
    tile, strip, one = _aligned(depth), _aligned(_STRIP), np.uint64(1)
    for column in range(begin, end, WIDTH):
        width = min(WIDTH, end - column)
        held, at, pitch = tile, 0, WIDTH
        if dense_turned:
            _turn(source, column * step, step, tile, 0, WIDTH, width, depth)
        elif width == WIDTH and len(picked) < 4 * depth:
            held, at, pitch = source, column, step
        else:
            _copy(source, column, step, tile, 0, WIDTH, depth, width)
        for top in range(0, rows, _STRIP):
            height = min(_STRIP, rows - top)
            if add and first[top] == first[top + height]:
                continue
            if add and out_turned:
                _turn(target, column * stride + top, stride, strip, 0, WIDTH, width, height)
            elif add:
                _copy(target, top * stride + column, stride, strip, 0, WIDTH, height, width)
            for r in range(height):
                p, stop = np.uint64(first[top + r]), np.uint64(first[top + r + 1])
                odd = splat(np.float32(0))
                even = load(strip, r * WIDTH) if add else odd
                while p < stop and len(gains):
                    even = even + load(held, at + picked[p] * pitch) * gains[p]
                    p += one
                while p + one < stop:
                    even = even + load(held, at + picked[p] * pitch)
                    odd = odd + load(held, at + picked[p + one] * pitch)
                    p += one + one
                if p < stop:
                    even = even + load(held, at + picked[p] * pitch)
                store(strip, r * WIDTH, even + odd)
            if out_turned:
                _turn(strip, 0, WIDTH, target, column * stride + top, stride, height, width)
            else:
                _copy(strip, 0, WIDTH, target, top * stride + column, stride, height, width)


@compiled
def active(codes: np.ndarray, offsets: np.ndarray, only: int, by_lane: bool) -> tuple[np.ndarray, np.ndarray]:
    """The ones of the indicator matrix `[column, lane]` of `codes`, listed by lane or by column.

    Variable v has the columns from `offsets[v]`: one for each level, or just one for the level `only`.
    """
    variables, lanes = codes.shape
    picked, count = np.empty(variables * lanes, np.int32), np.uint64(0)
    by_column = np.zeros(offsets[-1] + 1, np.int32)
    for v in range(variables):
        for column in range(offsets[v], offsets[v + 1]):
            level = column - offsets[v] if only < 0 else only
            for lane in range(0, lanes, WIDTH):
                found = bits(peek(codes, v * lanes + lane) == level) & ((1 << min(WIDTH, lanes - lane)) - 1)
                while found:
                    picked[count] = lane + first_bit(found)
                    count += np.uint64(1)
                    found &= found - 1
            by_column[column + 1] = count
    if not by_lane:
        return by_column, picked[:count]
    first, columns = np.zeros(lanes + 2, np.int32), np.empty(count, np.int32)
    for p in range(count):
        first[np.uint32(picked[p] + 2)] += 1
    for lane in range(lanes):
        first[lane + 2] += first[lane + 1]
    for column in range(offsets[-1]):
        for p in range(np.uint32(by_column[column]), np.uint32(by_column[column + 1])):
            at = np.uint32(picked[p] + 1)
            columns[np.uint32(first[at])] = column
            first[at] += 1
    return first[:-1], columns


@compiled
def mirror(matrix: np.ndarray, add: bool, begin: int, end: int) -> None:
    """For rows `begin:end` of the upper triangle: copy it to the lower one, or `add` the lower one to it."""
    size, flat, block = len(matrix), matrix.ravel(), np.empty(WIDTH * WIDTH, matrix.dtype)
    for top in range(begin, end, WIDTH):
        height = min(WIDTH, end - top)
        for left in range(top, size, WIDTH):
            width, upper, lower = min(WIDTH, size - left), top * size + left, left * size + top
            if add:
                _turn(flat, lower, size, block, 0, WIDTH, width, height)
                for r in range(height):
                    for c in range(width):
                        flat[np.uint64(upper + r * size + c)] += block[np.uint64(r * WIDTH + c)]
            elif left > top:
                _turn(flat, upper, size, flat, lower, size, height, width)
            else:
                for r in range(height):
                    for c in range(r):
                        flat[upper + r * size + c] = flat[upper + c * size + r]
