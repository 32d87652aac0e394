"""Gibbs sweeps from tabulated conditionals, where each variable's neighbours have at most 256 joint states.

A chain is then one byte of a vector, and a draw needs no exponential. A *limit* is P(a variable is at most at some
level), in `DIGITS` digits of 7 bits. The spare bit of each byte catches the borrow when a random digit is compared.
"""

from typing import Any

import numpy as np

from mrfdsl.kernels.gibbs import accumulate, configuration, write_logits
from mrfdsl.kernels.jit import compiled, inlined
from mrfdsl.kernels.randomness import mix, random_bits
from mrfdsl.kernels.simd import BYTES, WIDTH, bits, lane_numbers, look_up, splat, store

DIGITS = 4
_ONES, _SPARE = 0x01010101, 0x80808080  # the lowest and the highest bit of each byte
_WHOLE = 2 ** (7 * DIGITS)


@compiled
def tabulate(
    levels: np.ndarray,
    first: np.ndarray,
    starts: np.ndarray,
    reach: np.ndarray,
    neighbours: np.ndarray,
    tables: np.ndarray,
    places: np.ndarray,
) -> np.ndarray:
    """The limits of the links of `gibbs.sweep`.

    Those of variable v lie from `DIGITS * places[v]` on, as `[level but the last, digit, state of the neighbours]`.
    They are found with the states in the place of the chains.
    """
    x, logits = np.zeros((len(levels), WIDTH), np.int8), np.empty((levels.max(), WIDTH), np.float32)
    links = levels, first, starts, reach, neighbours, tables
    limits = np.zeros(DIGITS * places[-1] + WIDTH, np.uint8)
    for v in np.flatnonzero(levels > 1):
        states = (places[v + 1] - places[v]) // (levels[v] - 1)
        for begin in range(0, states, WIDTH):
            rest = lane_numbers() + begin
            for u in neighbours[reach[first[v]] : reach[first[v + 1]]][::-1]:
                above = rest * (0x10000 // levels[u] + 1) >> 16  # vectors cannot divide
                store(x, u * WIDTH, rest - above * levels[u])
                rest = above
            write_logits(x, links, v, logits)
            accumulate(logits, levels[v])
            for a in range(levels[v] - 1):
                for k in range(min(WIDTH, states - begin)):
                    limit = min(round(np.float64(logits[a, k]) / logits[levels[v] - 1, k] * _WHOLE), _WHOLE - 1)
                    for digit in range(DIGITS):
                        at = DIGITS * (places[v] + a * states) + digit * states + begin + k
                        limits[at] = limit >> 7 * (DIGITS - 1 - digit) & 127
    return limits


@inlined
def _passed(limits: Any, start: Any, states: Any, cells: Any, key: Any) -> Any:
    """1 in each byte whose random number is above its limit. Later digits are drawn only if some byte is tied.

    The number is odd, so it is always above a limit of 0, and never above the greatest.
    """
    above, tied = splat(0), splat(_SPARE)
    for digit in range(DIGITS):
        row = start + digit * states
        limit = look_up(limits, row, cells)
        for k in range(16, states, 16):
            limit = limit | look_up(limits, row + k, cells ^ k * _ONES)
        gap = (random_bits(mix(key, digit)) | _SPARE + _ONES * (digit == DIGITS - 1)) - limit
        above, tied = above | tied & gap - _ONES, tied & (gap ^ gap - _ONES)
        if digit and bits(tied == 0) == 2**WIDTH - 1:
            break
    return above >> 7


@compiled
def sweep(
    codes: np.ndarray,
    order: np.ndarray,
    levels: np.ndarray,
    reach: np.ndarray,
    neighbours: np.ndarray,
    places: np.ndarray,
    limits: np.ndarray,
    key: np.uint64,
    sweeps: int,
    begin: int,
    end: int,
) -> None:
    """Update the variables `order` of `codes[:, begin:end]`, which are at most `BYTES` chains, in place.

    Variable v has the neighbours from `reach[v]` to `reach[v + 1]`.
    """
    chains = np.zeros((len(codes), BYTES), np.int8)
    _copy(codes, begin, chains, 0, end - begin)
    x = chains.view(np.int32)
    for turn in range(sweeps):
        turn_key = mix(mix(key, begin), turn)
        for v in order:
            cells, states = configuration(x, levels, neighbours, reach[v], reach[v + np.uint64(1)])
            level, site_key = splat(0), mix(turn_key, v)
            for a in range(levels[v] - 1):
                level = level + _passed(limits, DIGITS * (places[v] + a * states), states, cells, site_key)
            store(x, v * WIDTH, level)
    _copy(chains, 0, codes, begin, end - begin)


@inlined
def _copy(source: Any, start: int, target: Any, place: int, lanes: int) -> None:
    for row in range(len(source)):
        for lane in range(lanes):
            target[row, np.uint64(place + lane)] = source[row, np.uint64(start + lane)]
