"""Runs of like contractions, in vectors. Only a tape that is long enough to be compiled has any.

Results lie end to end, and are stored a whole vector at a time. What runs over lands on the start of the next ones.
That is harmless, since rows go in ascending order and the vectors of a row in descending order.
"""

from functools import partial
from typing import Any

import numpy as np

from mrfdsl.kernels import tapes
from mrfdsl.kernels.elementary import exp
from mrfdsl.kernels.jit import compiled, helper, inlined
from mrfdsl.kernels.simd import (
    WIDTH,
    fetch,
    item,
    lane_numbers,
    largest,
    load,
    maximum,
    padded,
    peek,
    put,
    select,
    splat,
    store,
    summed,
)
from mrfdsl.kernels.tapes import Tape, Work

allowed, cells_of, index, normaliser, pattern_at, step_at = map(
    helper, (tapes.allowed, tapes.cells_of, tapes.index, tapes.normaliser, tapes.pattern_at, tapes.step_at)
)
_CACHED, _AHEAD = 64, 4  # rows


@partial(compiled, fast=False)
def lower(tables: np.ndarray, out: np.ndarray, peak: np.ndarray, depth: np.ndarray, scaled: bool) -> None:
    """The `_lower` of the junction tree, for a long tape."""
    cells, nothing = tables.shape[1], splat(tables.dtype.type(-np.inf))
    for t in range(len(tables)):
        tops, bottoms, i = nothing, nothing, 0
        while i < cells:
            own = select(lane_numbers() < cells - i, peek(tables, t * cells + i), nothing)
            tops, bottoms = maximum(tops, own), maximum(bottoms, select(nothing < own, 0.0 - own, nothing))
            i += WIDTH
        top = largest(tops)
        peak[t], depth[t] = (top, -largest(bottoms) - top) if top > -np.inf else (0, 0)
    for t in range(len(tables)):
        for i in range(0, cells, WIDTH):
            store(out, t * cells + i, peek(tables, t * cells + i) - peak[t])
    if scaled:
        for i in range(0, tables.size, WIDTH):
            own = load(out, i)
            store(out, i, select(nothing < own, exp(own), select(own == nothing, 0.0, own)))  # NaN stays NaN


@inlined
def _tiles(cells: int) -> range:
    """Where the vectors of a table begin, from the last."""
    return range((cells - 1) // WIDTH * WIDTH, -1, -WIDTH)


@inlined
def _add(mass: np.ndarray, at: int, count: int, vector: Any) -> None:
    store(mass, at, load(mass, at) + select(lane_numbers() < count, vector, 0.0))


@inlined
def _combined(gains: np.ndarray, at: int, step: int, rows: np.ndarray, column: int, low: int, high: int) -> Any:
    """Σ `gains[at + s * step] * rows[s, column:]` for s from `low` to `high`. Two sums keep the adders busy."""
    even = odd = splat(gains.dtype.type(0))
    pitch, s = rows.shape[1], low
    while s + 1 < high:
        even = even + load(rows, s * pitch + column) * item(gains, at + s * step)
        odd = odd + load(rows, (s + 1) * pitch + column) * item(gains, at + (s + 1) * step)
        s += 2
    if s < high:
        even = even + load(rows, s * pitch + column) * item(gains, at + s * step)
    return even + odd


@partial(inlined, allocates=True)
def _places(tape: Tape, work: Work, start: int) -> np.ndarray:
    """Where the entries `[state, cell]` of a run's matrix lie."""
    _, right, pattern, _ = step_at(tape.steps, start)
    count, _, b_stride, entry, inner, outer = pattern_at(tape.patterns, pattern)
    places, offsets = np.empty((count, inner * outer), np.uint32), tape.offsets
    for s in range(count):
        for o in range(outer):
            for i in range(inner):
                across = offsets[entry + inner + o, 1] + offsets[entry + i, 1]
                places[s, o * inner + i] = work.at[right] + s * b_stride + across
    return places


@partial(inlined, allocates=True)
def _matrix(values: np.ndarray, places: np.ndarray) -> np.ndarray:
    matrix = padded(values, *places.shape)
    matrix[:] = 0
    for s in range(len(places)):
        for c in range(places.shape[1]):
            matrix[s, c] = values[places[s, c]]
    return matrix


@inlined
def _homes(tape: Tape, work: Work, start: int) -> tuple[int, int]:
    """Where a run's results begin, and the cells of each."""
    return index(work.at[tape.first + start]), cells_of(tape, start)


@inlined
def multiply_alike(tape: Tape, work: Work, start: int, stop: int) -> None:
    (begin, cells), values = _homes(tape, work, start), work.values
    for i in _tiles(cells):
        for row in range(stop - start):
            left, right, _, _ = step_at(tape.steps, index(start + row))
            store(values, begin + row * cells + i, load(values, work.at[left] + i) * load(values, work.at[right] + i))


@inlined
def share_alike(tape: Tape, work: Work, weight: np.ndarray, start: int, stop: int) -> None:
    (begin, cells), mass = _homes(tape, work, start), work.mass
    for i in _tiles(cells):
        for row in range(stop - start):
            left, right, _, part = step_at(tape.steps, index(start + row))
            share = load(mass, begin + row * cells + i)
            _add(mass, work.at[left] + i, cells - i, share * (weight[part] if left < tape.first else 1.0))
            _add(mass, work.at[right] + i, cells - i, share * (weight[part] if right < tape.first else 1.0))


@partial(inlined, allocates=True)
def multiply_matrix(tape: Tape, work: Work, evidence: np.ndarray, log_z: np.ndarray, start: int, stop: int) -> bool:
    """Each result is made to sum to one. False if one was not safe to compute."""
    (begin, cells), values, rows = _homes(tape, work, start), work.values, stop - start
    matrix, results = _matrix(values, _places(tape, work, start)), padded(values, rows, cells)
    totals, smallest = np.zeros(rows, values.dtype), np.full(rows, np.inf, values.dtype)
    for i in _tiles(cells):
        for row in range(rows):
            low, high = allowed(evidence, tape.summed[index(start + row)], len(matrix))
            own = _combined(values, work.at[tape.steps[index(start + row), 0]], 1, matrix, i, low, high)
            store(results, row * results.shape[1] + i, own)
            totals[row] += summed(own)
            smallest[row] = min(smallest[row], -largest(select(own == 0.0, -np.inf, 0.0 - own)))
    for row in range(rows):
        left, right, _, _ = step_at(tape.steps, index(start + row))
        if work.least[left] * work.least[right] < work.floor:
            return False
        totals[row] = normaliser(tape, work, log_z, index(start + row), totals[row], smallest[row])
    for i in _tiles(cells):
        for row in range(rows):
            store(values, begin + row * cells + i, load(results, row * results.shape[1] + i) * totals[row])
    return True


@partial(inlined, allocates=True)
def share_matrix(
    tape: Tape, work: Work, evidence: np.ndarray, weight: np.ndarray, marginals: np.ndarray, start: int, stop: int
) -> None:
    """With R = mass(C) / C: mass(A) = A ∘ R Bᵀ, and mass(B) = B ∘ Aᵀ R."""
    (begin, cells), values, mass, rows = _homes(tape, work, start), work.values, work.mass, stop - start
    places = _places(tape, work, start)
    count, turned, lanes = len(places), _matrix(values, places.T), lane_numbers()
    ratios, weighted = padded(values, rows, cells), padded(values, rows, count)
    for i in _tiles(cells):
        for row in range(rows):
            c = begin + row * cells + i
            own = select(lanes < cells - i, load(values, c), 0.0) * work.scale[index(start + row)]
            store(ratios, row * ratios.shape[1] + i, select(own == 0.0, 0.0, load(mass, c) / own))
    for s in _tiles(count):
        for row in range(rows):
            left, _, _, part = step_at(tape.steps, index(start + row))
            a, v = work.at[left] + s, tape.summed[index(start + row)]
            low, high = allowed(evidence, v, count)
            coming = work.at[tape.steps[index(min(start + row + _AHEAD, stop - 1)), 0]] + s
            fetch(values, coming)  # a row takes too long for the processor to look past it
            fetch(mass, coming)
            own = select(lanes < low - s, 0.0, select(lanes < high - s, load(values, a), 0.0))
            share = own * _combined(ratios, row * ratios.shape[1], 1, turned, s, 0, cells)
            _add(mass, a, count - s, share * (weight[part] if left < tape.first else 1.0))
            store(weighted, row * weighted.shape[1] + s, own * weight[part])
            if len(marginals):
                put(marginals, tape.columns[v] + s, min(WIDTH, count - s), share)
    pairs = padded(values, count, cells)
    pairs[:] = 0
    for i in _tiles(cells):
        for top in range(0, rows, _CACHED):
            for s in range(count):
                own = _combined(weighted, s, weighted.shape[1], ratios, i, top, min(top + _CACHED, rows))
                _add(pairs, s * pairs.shape[1] + i, WIDTH, own)
    for s in range(count):
        for c in range(cells):
            mass[places[s, c]] += turned[c, s] * pairs[s, c]


@partial(inlined, allocates=True)
def maximise_matrix(tape: Tape, work: Work, evidence: np.ndarray, start: int, stop: int) -> None:
    (begin, cells), values = _homes(tape, work, start), work.values
    matrix = _matrix(values, _places(tape, work, start))
    for i in _tiles(cells):
        for row in range(stop - start):
            a, tops = index(work.at[tape.steps[start + row, 0]]), splat(values.dtype.type(-np.inf))
            for s in range(*allowed(evidence, tape.summed[start + row], len(matrix))):
                tops = maximum(tops, load(matrix, s * matrix.shape[1] + i) + values[a + s])
            store(values, begin + row * cells + i, tops)
