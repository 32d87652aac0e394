"""Loops over the entries of sparse matrices."""

import numpy as np

from mrfdsl.kernels.jit import kernel


@kernel
def write_out(
    rows: np.ndarray,
    tables: np.ndarray,
    width: int,
    scales: np.ndarray,
    first: np.ndarray,
    counts: np.ndarray,
    cells: np.ndarray,
    indices: np.ndarray,
    values: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The entries of each of `rows`, with its values scaled and its cells moved to its table of `width` cells.

    Row r has `counts[r]` entries, from `first[r]` on. They come table by table, so that one pass serves the tables.
    """
    places = np.zeros(tables.max() + 2, np.int64)
    for k, row in enumerate(rows):
        places[tables[k] + 1] += counts[row]
    places = places.cumsum()
    shifted, copied, scaled = np.empty(places[-1], np.int64), np.empty(places[-1], np.int64), np.empty(places[-1])
    for k, row in enumerate(rows):
        at, shift = places[tables[k]], tables[k] * width
        for entry in range(first[row], first[row] + counts[row]):
            shifted[at], copied[at], scaled[at] = cells[entry] + shift, indices[entry], values[entry] * scales[k]
            at += 1
        places[tables[k]] = at
    return shifted, copied, scaled


@kernel
def gram(first: np.ndarray, rows: np.ndarray, values: np.ndarray, out: np.ndarray, begin: int, end: int) -> None:
    """Add the upper triangle of M Mᵀ to `out[begin:end]`. Column c of M has the entries `first[c]:first[c + 1]`.

    SciPy would find the product's pattern first, which takes several times as long where that is full.
    """
    for c in range(len(first) - 1):
        for p in range(first[c], first[c + 1]):
            if not begin <= rows[p] < end:
                continue
            target, value = out[rows[p]], values[p]
            for q in range(np.uint64(p), np.uint64(first[c + 1])):
                target[np.uint64(rows[q])] += value * values[q]
