"""Random numbers as a pure function of a key, a vector at a time."""

from typing import Any

import numpy as np

from mrfdsl.kernels.jit import inlined
from mrfdsl.kernels.simd import as_float, lane_numbers


@inlined
def mix(key: Any, counter: Any) -> Any:
    """SplitMix64: the key for item `counter` of the stream `key`."""
    z = key + np.uint64(counter + 1) * np.uint64(0x9E3779B97F4A7C15)
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return z ^ (z >> np.uint64(31))


@inlined
def _hashed(key: Any) -> Any:
    """An integer for each lane, from all 64 bits of `key`. Its high bits are the well mixed ones."""
    h = lane_numbers() * 0x9E3779B9 + key
    h = ((h ^ (h >> 16)) * 0x7FEB352D) ^ (key >> np.uint64(32))
    return (h ^ (h >> 15)) * 0x846CA68B


@inlined
def uniform(key: Any) -> Any:
    """A draw for each lane on the open interval (0, 1)."""
    return as_float((_hashed(key) >> 9) ^ 0x3F800000) - (1 - 2.0**-24)


@inlined
def random_bits(key: Any) -> Any:
    h = _hashed(key)
    return h ^ (h >> 16)
