"""The statistics of cliques of one variable, as most models' biases are, with the lanes in vectors."""

import numpy as np

from mrfdsl.kernels.jit import compiled
from mrfdsl.kernels.simd import WIDTH, bits, load, peek, select, splat, summed


@compiled
def count(
    tables: np.ndarray,
    used: np.ndarray,
    scopes: np.ndarray,
    which: np.ndarray,
    codes: np.ndarray,
    soft: np.ndarray,
    offsets: np.ndarray,
    weight: np.ndarray,
) -> None:
    """Add to each `used` cell the `weight[0, lane]` of the lanes in it. See `tables.contract` for the arrays."""
    lanes, zero, whole = weight.size, splat(weight.dtype.type(0)), np.zeros(weight.size + WIDTH, weight.dtype)
    whole[:lanes] = weight[0]
    for level in np.flatnonzero(used):
        for c in range(len(scopes)):
            v, total = np.uint64(scopes[c, 0]), zero
            for lane in range(0, lanes, WIDTH):
                code, own = peek(codes, np.int64(v) * lanes + lane), load(whole, lane)
                share = select(code == level, own, zero)
                if len(soft) and bits(code < 0):
                    chance = peek(soft, (offsets[v] + level) * lanes + lane)  # past the last lane, it may be anything
                    share = select(code < 0, select(own == 0.0, zero, own * chance), share)
                total = total + share
            tables[np.uint64(which[c]), level] += summed(total)
