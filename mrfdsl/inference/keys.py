"""Randomness as a pure function of what it is for."""

from dataclasses import dataclass
from hashlib import blake2b

import numpy as np


@dataclass(frozen=True)
class Key:
    """64 bits that stand for a stream of draws. `key / "purpose" / number` is an unrelated stream."""

    bits: int

    def __truediv__(self, step: str | int) -> Key:
        return Key(int.from_bytes(blake2b(f"{self.bits}/{step}".encode(), digest_size=8).digest(), "little"))

    def generator(self) -> np.random.Generator:
        return np.random.default_rng(self.bits)
