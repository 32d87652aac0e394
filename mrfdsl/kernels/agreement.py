"""Counting the sequences that nearly agree with each other."""

import numpy as np

from mrfdsl.kernels.jit import kernel


@kernel
def count_neighbours(
    by_site: np.ndarray, tile: np.ndarray, start: int, least: int, agreed: np.ndarray, counts: np.ndarray
) -> None:
    """Compare a tile of sequences with itself and with all before it, a sequence to each vector lane."""
    lanes = tile.shape[1]
    own = counts[start : start + lanes]
    for sequence in range(start + lanes):
        agreed[:] = 0
        for site in range(tile.shape[0]):
            letter, row = by_site[site, sequence], tile[site]
            for lane in range(lanes):
                agreed[lane] += row[lane] == letter
        near = 0
        for lane in range(lanes):
            hit = 1 if agreed[lane] >= least else 0
            own[lane] += hit
            near += hit
        if sequence < start:
            counts[sequence] += near
