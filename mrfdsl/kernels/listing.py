"""Listing the ones of an indicator matrix, eight places at a time and without a branch for each."""

from functools import partial
from typing import Any

import numpy as np

from mrfdsl.kernels.jit import compiled, inlined
from mrfdsl.kernels.simd import WIDTH, bits, lane_numbers, load, ones, peek, put, select, splat

# For each byte, where its ones are. The spare rows let a whole vector be read from the last.
_BITS = (np.arange(256 + WIDTH // 8)[:, None] >> np.arange(8)) % 2
_PLACES = np.argsort(-_BITS, stable=True).astype(np.int32)


@compiled
def active(
    codes: np.ndarray, offsets: np.ndarray, only: int, by_lane: bool, grouping: float
) -> tuple[np.ndarray, np.ndarray, bool]:
    """`first`, `picked` and `grouped` of the indicators `[column, lane]` of `codes`, or if `by_lane` their transpose.

    Variable v has the columns from `offsets[v]`: one for each level, or just one for the level `only`. The lists
    are grouped if that shortens them by more than `grouping`.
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
    return _lists(words, grouping)


@partial(inlined, allocates=True)
def _lists(words: Any, grouping: float) -> Any:
    """Row r of the matrix is the bits of `words[:, r]`."""
    singles = groups = 0
    for word in words.ravel():
        either = word | word >> 2
        singles, groups = singles + ones(word), groups + ones((either | either >> 1) & 0x11111111)
    grouped = singles - groups > grouping
    total = groups if grouped else singles
    first, picked, at = np.zeros(words.shape[1] + 1, np.int32), np.empty(total + 8, np.int32), 0
    for row in range(words.shape[1]):
        for k in range(len(words)):
            at = _list_groups(words[k, row], k, picked, at) if grouped else _list_ones(words[k, row], k, picked, at)
        first[row + 1] = at
    return first, picked[:total], grouped


@inlined
def _list_ones(word: Any, k: int, picked: Any, at: int) -> int:
    """Append the ones of a row's word number `k` to `picked[:at]`, and give the new length."""
    for shift in range(0, WIDTH, 8):
        byte = np.int64(word >> shift & 255)
        put(picked, at, 8, load(_PLACES, 8 * byte) + (k * WIDTH + shift))
        at += ones(byte)
    return at


@inlined
def _list_groups(word: Any, k: int, picked: Any, at: int) -> int:
    """The same for its eight groups of four bits. One that is not empty is 16 times its number plus its bits."""
    filled = bits(splat(0) < (splat(word) >> (lane_numbers() << 2 & 28) & 15)) & 255
    places = load(_PLACES, 8 * filled)
    put(picked, at, 8, (places + 8 * k << 4) + (splat(word) >> (places << 2) & 15))
    return at + ones(filled)
