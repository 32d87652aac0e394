"""Softmax over the levels of each variable of a float32 field, in one pass through the cache."""

from typing import Any

import numpy as np

from mrfdsl.kernels.jit import compiled, inlined
from mrfdsl.kernels.simd import WIDTH, exp, load, log, maximum, peek, select, splat, store

_LEAST_LOGIT = -60.0  # below the largest; a smaller probability is 0, and so never a slow subnormal number


@inlined
def _put(array: Any, position: int, count: int, vector: Any, spare: Any) -> None:
    """Store only the first `count` lanes."""
    if count == WIDTH:
        store(array, position, vector)
    else:
        store(spare, 0, vector)
        for lane in range(count):
            array[np.uint64(position + lane)] = spare[lane]


@compiled
def softmax(logits: np.ndarray, totals: np.ndarray, codes: np.ndarray, weight: np.ndarray) -> None:
    """Turn `logits[variable, level, lane]` into probabilities, and write ln Σ exp of them to `totals`.

    Given `codes[variable, lane]`, write −ln p(code) instead, and leave its gradient times `weight`, which is
    `[1, lane]` or `[variable, lane]`.
    """
    variables, levels, lanes = logits.shape
    flat, out, scratch = logits.ravel(), totals.ravel(), np.empty((levels + 1) * WIDTH, np.float32)
    spare, zero = scratch[levels * WIDTH :], splat(np.float32(0))
    for v in range(variables):
        for lane in range(0, lanes, WIDTH):
            at, count = v * levels * lanes + lane, min(WIDTH, lanes - lane)
            top, total, own = splat(np.float32(-3e38)), zero, zero
            for a in range(levels):
                top = maximum(top, peek(flat, at + a * lanes))
            code = peek(codes, v * lanes + lane) if len(codes) else splat(-1)
            for a in range(levels):
                logit = peek(flat, at + a * lanes) - top
                share = select(logit < _LEAST_LOGIT, zero, exp(logit))
                store(scratch, a * WIDTH, share)
                total, own = total + share, select(code == a, logit, own)
            total = maximum(total, zero + 1.0)
            gain = peek(weight, min(v, len(weight) - 1) * lanes + lane) if len(codes) else zero + 1.0
            scale = gain / total
            for a in range(levels):
                _put(
                    flat, at + a * lanes, count, load(scratch, a * WIDTH) * scale - select(code == a, gain, zero), spare
                )
            _put(out, v * lanes + lane, count, log(total) - own if len(codes) else log(total) + top, spare)
