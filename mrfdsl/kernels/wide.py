"""One large contraction in vectors, a block of its result at a time.

An operand whose cells do not lie as the block's do is spread into the slack. Blocks that read the same cells of it
come together, so that one copy serves them all.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from mrfdsl.kernels.jit import inlined
from mrfdsl.kernels.runs import allowed, index, normaliser, pattern_at, step_at
from mrfdsl.kernels.simd import WIDTH, lane_numbers, largest, load, maximum, select, splat, store, summed
from mrfdsl.kernels.tapes import Tape, Work


class _Operand(NamedTuple):
    """In block o, cell i of state s lies at `at + across[o] + s * stride + within[i]`."""

    at: int
    states: int
    stride: int
    within: np.ndarray
    across: np.ndarray
    copy: int  # where it is spread to, or 0 if it lies in order


@partial(inlined, allocates=True)
def _operand(tape: Tape, work: Work, k: int, side: int) -> _Operand:
    count, a_stride, b_stride, entry, inner, outer = pattern_at(tape.patterns, tape.steps[k, 2])
    offsets, copy = tape.offsets[entry : entry + inner + outer, side].copy(), 0
    for i in range(inner):
        copy = copy if offsets[i] == i else index(tape.home[-1]) + side * count * inner
    at, stride = index(work.at[tape.steps[k, side]]), b_stride if side else a_stride
    return _Operand(at, count, stride, offsets[:inner], offsets[inner:], copy)


@partial(inlined, allocates=True)
def _sequence(a: _Operand, b: _Operand) -> np.ndarray:
    return np.argsort(a.across if a.copy else b.across, kind="mergesort")


@inlined
def _block(values: np.ndarray, operand: _Operand, o: int, last: int) -> tuple[int, int]:
    """Where block o of an operand lies in order, and the step between its states. `last` came before, or is -1."""
    (at, count, stride, within, across, copy), inner = operand, len(operand.within)
    if not copy:
        return at + index(across[o]), stride
    for s in range(count if last < 0 or across[last] != across[o] else 0):
        source, target = index(at + across[o] + s * stride), index(copy + s * inner)
        for i in range(inner):
            values[target + i] = values[source + within[i]]
    return copy, inner


@partial(inlined, allocates=True)
def _copies(operand: _Operand) -> np.ndarray:
    """`[cell, copy]`: where in a block each of an operand's cells is spread to."""
    order = np.argsort(operand.within[: len(operand.within) if operand.copy else 1], kind="mergesort").astype(np.uint32)
    return order.reshape(-1, np.count_nonzero(operand.within[order] == 0))


@inlined
def _fold(mass: np.ndarray, operand: _Operand, copies: np.ndarray, o: int, following: int) -> None:
    """Move the mass of a copy back, unless the `following` block, which may be -1, goes on with it."""
    (at, count, stride, within, across, copy), inner = operand, len(operand.within)
    if copy and (following < 0 or across[following] != across[o]):
        for s in range(count):
            source, target = index(copy + s * inner), index(at + across[o] + s * stride)
            for cell in range(len(copies)):
                total, j = mass[source + copies[cell, 0]], 1
                while j < copies.shape[1]:
                    total, j = total + mass[source + copies[cell, index(j)]], j + 1
                mass[target + within[copies[cell, 0]]] += total
        mass[copy : copy + count * inner] = 0


@partial(inlined, allocates=True)
def multiply(tape: Tape, work: Work, evidence: np.ndarray, log_z: np.ndarray, k: int) -> bool:
    """The result is made to sum to one. False if it was not safe to compute."""
    (left, right, _, _), values = step_at(tape.steps, k), work.values
    if work.least[left] * work.least[right] < work.floor:
        return False
    a, b, zero = _operand(tape, work, k, 0), _operand(tape, work, k, 1), splat(values.dtype.type(0))
    (low, high), inner = allowed(evidence, tape.summed[k], a.states), len(a.within)
    home, total, bottoms, last = index(work.at[tape.first + k]), 0.0, zero - np.inf, -1
    for o in _sequence(a, b):
        (p, p_step), (q, q_step) = _block(values, a, o, last), _block(values, b, o, last)
        c, totals, last = home + o * inner, zero, o
        for i in range(0, inner, WIDTH):
            own, inside = zero, lane_numbers() < inner - i
            for s in range(low, high):
                own = own + load(values, p + s * p_step + i) * load(values, q + s * q_step + i)
            store(values, c + i, select(inside, own, load(values, c + i)))
            own = select(inside, own, zero)
            totals, bottoms = totals + own, maximum(bottoms, select(own == 0.0, -np.inf, zero - own))
        total += summed(totals)
    inverse = normaliser(tape, work, log_z, index(k), values.dtype.type(total), -largest(bottoms))
    for i in range(inner * len(a.across)):
        values[home + i] *= inverse
    return True


@partial(inlined, allocates=True)
def share(tape: Tape, work: Work, evidence: np.ndarray, weight: np.ndarray, marginals: np.ndarray, k: int) -> None:
    """Each term takes the share mass(C) × A × B / C, and adds it to its cells of A and B."""
    (left, right, _, part), values, mass, v = step_at(tape.steps, k), work.values, work.mass, tape.summed[k]
    a, b, zero = _operand(tape, work, k, 0), _operand(tape, work, k, 1), splat(values.dtype.type(0))
    a_gain, b_gain = weight[part] if left < tape.first else 1.0, weight[part] if right < tape.first else 1.0
    (low, high), inner, last = allowed(evidence, v, a.states), len(a.within), -1
    ratios, sequence = np.zeros(inner + WIDTH, values.dtype), _sequence(a, b)
    a_copies, b_copies = _copies(a), _copies(b)
    is_sum = high > low + 1  # a lone term takes all the mass, whatever the values are
    for turn, o in enumerate(sequence):
        last = last if is_sum else o
        (p, p_step), (q, q_step) = _block(values, a, o, last), _block(values, b, o, last)
        c, last = index(work.at[tape.first + k]) + o * inner, o
        for i in range(0, inner if is_sum else 0, WIDTH):
            own = load(values, c + i) * work.scale[k]
            store(ratios, i, select(own == 0.0, zero, load(mass, c + i) / own))
        for s in range(low, high):
            x, y, totals = p + s * p_step, q + s * q_step, zero
            for i in range(0, inner, WIDTH):
                own = load(values, x + i) * load(values, y + i) * load(ratios, i) if is_sum else load(mass, c + i)
                own = select(lane_numbers() < inner - i, own, zero)
                store(mass, x + i, load(mass, x + i) + own * a_gain)
                store(mass, y + i, load(mass, y + i) + own * b_gain)
                totals = totals + own
            if v >= 0 and len(marginals):
                marginals[tape.columns[v] + s] += summed(totals)
        following = sequence[turn + 1] if turn + 1 < len(sequence) else -1
        _fold(mass, a, a_copies, o, following)
        _fold(mass, b, b_copies, o, following)
