"""Softmax over the levels of each variable of a field, in one pass through the cache."""

from typing import Any

import numpy as np

from mrfdsl.kernels.elementary import exp, log
from mrfdsl.kernels.jit import compiled, inlined
from mrfdsl.kernels.simd import WIDTH, load, maximum, peek, put, select, splat, store

_LEAST_LOGIT = 0.7  # of the log of the least normal number: a smaller probability is 0, and so is never subnormal


@inlined
def _share(logit: Any, least: Any) -> Any:
    return select(logit < least, 0.0, exp(logit))


@compiled
def softmax(logits: np.ndarray, losses: np.ndarray, codes: np.ndarray, weight: np.ndarray) -> None:
    """Turn `logits[variable, level, lane]`, which is in C order, into probabilities.

    Given `codes[variable, lane]`, write −ln p(code) to `losses`, and leave instead its gradient times `weight`,
    which is `[1, lane]` or `[variable, lane]`.
    """
    levels = logits.shape[1]
    scratch, least = np.empty(levels * WIDTH, logits.dtype), _LEAST_LOGIT * np.log(np.finfo(logits.dtype).tiny)
    if levels == 2 and not len(codes):  # with these two as constants, the loops over the levels unroll
        _softmax(logits, 2, False, losses, codes, weight, scratch, least)
    else:
        _softmax(logits, levels, len(codes) > 0, losses, codes, weight, scratch, least)


@inlined
def _softmax(
    logits: Any, levels: int, scored: bool, losses: Any, codes: Any, weight: Any, scratch: Any, least: Any
) -> None:
    lanes, zero = logits.shape[2], splat(logits.dtype.type(0))
    for v in range(len(logits)):
        for lane in range(0, lanes, WIDTH):
            at, count = v * levels * lanes + lane, min(WIDTH, lanes - lane)
            top, total, own = zero - 3e38, zero, zero
            for a in range(levels):
                top = maximum(top, peek(logits, at + a * lanes))
            code = peek(codes, v * lanes + lane) if scored else splat(-1)
            if levels == 2:  # one of the two is the top, so one exponential serves
                low, high = peek(logits, at) - top, peek(logits, at + lanes) - top
                lesser, own = _share(low + high, least), select(code == 0, low, high)
                store(scratch, 0, select(low == 0.0, zero + 1.0, lesser))
                store(scratch, WIDTH, select(high == 0.0, zero + 1.0, lesser))
                total = lesser + 1.0
            for a in range(0 if levels == 2 else levels):
                logit = peek(logits, at + a * lanes) - top
                store(scratch, a * WIDTH, _share(logit, least))
                total, own = total + load(scratch, a * WIDTH), select(code == a, logit, own)
            total = maximum(total, zero + 1.0)
            gain = peek(weight, min(v, len(weight) - 1) * lanes + lane) if scored else zero + 1.0
            scale = gain / total
            for a in range(levels):
                slope = load(scratch, a * WIDTH) * scale - select(code == a, gain, zero)
                put(logits, at + a * lanes, count, slope)
            if scored:
                put(losses, v * lanes + lane, count, log(total) - own)
