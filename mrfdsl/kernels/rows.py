"""The product of a sparse matrix with a dense one, as sums of rows held in vector registers."""

from typing import Any

import numpy as np

from mrfdsl.kernels.jit import compiled, inlined
from mrfdsl.kernels.simd import WIDTH, fetch, load, load_half, padded, peek, put, splat, store
from mrfdsl.kernels.turning import turn_block

_STRIP = 16  # rows that are turned together
_PANEL = 12_000  # numbers
_HALF = WIDTH // 2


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
    rows, depth, zero = len(first) - 1, dense.shape[1 if dense_turned else 0], splat(np.float32(0))
    source, step = dense.ravel(), dense.shape[1]
    matrix = source, step, dense_turned
    choices, plain = 16 * -(-depth // 4) if grouped else depth, not (dense_turned or grouped)
    span = WIDTH * (1 if out_turned else max(_PANEL // (WIDTH * choices + 1), 1))
    panel, strip = padded(dense, choices, span).ravel(), padded(dense, _STRIP, WIDTH).ravel()
    strip[:] = 0
    if plain and not out_turned and 0 < end - begin <= _HALF:  # then a row takes one cache line, not two
        for k in range(depth):
            store(panel, k * _HALF, peek(source, begin + k * step))
        for r in range(rows):
            at, own = r * stride + begin, _half_sum(picked, gains, first[r], first[r + 1], panel, 0, _HALF, zero)
            put(target, at, end - begin, own + peek(target, at) if add else own)
        return
    for left in range(begin, end, span):
        right = min(left + span, end)
        in_place = plain and (right - left) % WIDTH == 0 and len(picked) < 4 * depth
        for column in range(left, left if in_place else right, WIDTH):
            width, tile = min(WIDTH, right - column), (column - left) * choices
            if grouped:
                _group_tile(matrix, depth, column, width, strip, panel, tile)
            else:
                _copy_tile(matrix, 0, depth, column, width, panel, tile)
        held, start, reach, pitch = (source, left, 1, step) if in_place else (panel, 0, choices, WIDTH)
        for top in range(0, rows if out_turned else 0, _STRIP):
            height = min(_STRIP, rows - top)
            for r in range(top, top + height):
                store(strip, (r - top) * WIDTH, _sum(picked, gains, first[r], first[r + 1], held, start, pitch, zero))
            turn_block(strip, 0, WIDTH, target, left * stride + top, stride, height, right - left, add)
        tiles, rest = divmod(right - left, WIDTH)
        for r in range(0 if out_turned else rows):
            p, q, at, tile = first[r], first[r + 1], r * stride + left, start
            if r + 2 < rows and first[r + 2] < first[r + 3]:  # the processor cannot foresee which rows are skipped
                for column in range(left, right, WIDTH):
                    fetch(target, (r + 2) * stride + column)
            if add and p == q:
                continue
            for _ in range(tiles):
                store(target, at, _sum(picked, gains, p, q, held, tile, pitch, load(target, at) if add else zero))
                at, tile = at + WIDTH, tile + WIDTH * reach
            if rest:
                put(target, at, rest, _sum(picked, gains, p, q, held, tile, pitch, peek(target, at) if add else zero))


def _summing(read: Any) -> Any:
    def total(picked: Any, gains: Any, begin: int, end: int, held: Any, at: int, pitch: int, even: Any) -> Any:
        """`even` plus the picked rows of one tile. Two running sums keep the adders busy."""
        p, stop, one, odd = np.uint64(begin), np.uint64(end), np.uint64(1), splat(np.float32(0))
        while p < stop and len(gains):
            even = even + read(held, at + picked[p] * pitch) * gains[p]
            p += one
        while p + one < stop:
            even = even + read(held, at + picked[p] * pitch)
            odd = odd + read(held, at + picked[p + one] * pitch)
            p += one + one
        if p < stop:
            even = even + read(held, at + picked[p] * pitch)
        return even + odd

    return inlined(total)


_sum, _half_sum = _summing(load), _summing(load_half)


@inlined
def _copy_tile(matrix: Any, top: int, height: int, left: int, width: int, tile: Any, at: int) -> None:
    """Copy a block of a flat `matrix` to rows of `WIDTH` in `tile`, from the position `at` on."""
    source, step, turned = matrix
    if turned:
        for k in range(height if width < WIDTH else 0):  # or else the rest of the tile would hold anything
            store(tile, at + k * WIDTH, splat(np.float32(0)))
        for k in range(0, height, 2 * WIDTH):  # so that the rows being written stay in the cache
            here, there = left * step + top + k, at + k * WIDTH
            turn_block(source, here, step, tile, there, WIDTH, width, min(2 * WIDTH, height - k), False)
    else:
        for k in range(height):
            store(tile, at + k * WIDTH, peek(source, left + (top + k) * step))


@inlined
def _group_tile(matrix: Any, depth: int, left: int, width: int, strip: Any, tile: Any, at: int) -> None:
    """Write 16 sums for every four rows, by way of `strip`. Bit k of a sum's number tells whether it has row k.

    A sum with a row past the last holds anything, and is never picked.
    """
    for top in range(0, depth, _STRIP):
        height = min(_STRIP, depth - top)
        _copy_tile(matrix, top, height, left, width, strip, 0)
        for k in range(0, height * WIDTH, 4 * WIDTH):
            a, b, c, d = load(strip, k), load(strip, k + WIDTH), load(strip, k + 2 * WIDTH), load(strip, k + 3 * WIDTH)
            for high in (splat(np.float32(0)), c, d, c + d):
                store(tile, at, high)
                store(tile, at + WIDTH, high + a)
                store(tile, at + 2 * WIDTH, high + b)
                store(tile, at + 3 * WIDTH, high + (a + b))
                at += 4 * WIDTH
