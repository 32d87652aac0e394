"""Listing the ones of an indicator matrix, eight places at a time and without a branch for each."""

from functools import partial
from typing import Any

import numpy as np

from mrfdsl.kernels.jit import compiled, inlined
from mrfdsl.kernels.simd import WIDTH, bits, load, ones, peek, put, select, splat

# For each byte, where its ones are. The spare rows let a whole vector be read from the last.
_BITS = (np.arange(256 + WIDTH // 8)[:, None] >> np.arange(8)) % 2
_PLACES = np.argsort(-_BITS, stable=True).astype(np.int32)


@compiled
def active(codes: np.ndarray, offsets: np.ndarray, only: int, by_lane: bool) -> tuple[np.ndarray, np.ndarray]:
    """`first` and `picked` of the indicator matrix `[column, lane]` of `codes` or, if `by_lane`, of its transpose.

    Variable v has the columns from `offsets[v]`: one for each level, or just one for the level `only`.
    """
    lanes, columns = codes.shape[1], offsets[-1]
    length, rows = (columns, lanes) if by_lane else (lanes, columns)
    words = np.empty((-(-length // WIDTH), rows), np.uint32)
    for lane in range(0, lanes, WIDTH):
        count, v, word = min(WIDTH, lanes - lane), np.uint64(0), splat(0)
        for column in range(columns):
            v += np.uint64(column == offsets[v + np.uint64(1)])
            found = peek(codes, np.int64(v) * lanes + lane) == (column - offsets[v] if only < 0 else only)
            if not by_lane:
                words[np.uint64(lane // WIDTH), np.uint64(column)] = bits(found) & (1 << count) - 1
                continue
            word = select(found, word | 1 << column % WIDTH, word)
            if column % WIDTH == WIDTH - 1 or column == columns - 1:
                put(words, column // WIDTH * lanes + lane, count, word)
                word = splat(0)
    return _lists(words)


@partial(inlined, allocates=True)
def _lists(words: Any) -> Any:
    """Row r of the matrix is the bits of `words[:, r]`."""
    total = 0
    for word in words.ravel():
        total += ones(word)
    first, picked, at = np.zeros(words.shape[1] + 1, np.int32), np.empty(total + 8, np.int32), 0
    for row in range(words.shape[1]):
        for k in range(len(words)):
            word = words[k, row]
            for shift in range(0, WIDTH, 8):
                byte = np.int64(word >> shift & 255)
                put(picked, at, 8, load(_PLACES, 8 * byte) + (k * WIDTH + shift))
                at += ones(byte)
        first[row + 1] = at
    return first, picked[:total]
