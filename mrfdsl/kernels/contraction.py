"""Passing messages through a tape of contractions: see `tapes`."""

import math

import numpy as np

from mrfdsl.kernels.jit import allocating, kernel
from mrfdsl.kernels.tapes import (
    ALIKE,
    MATRIX,
    WIDE,
    Has,
    Tape,
    Work,
    allowed,
    cells_of,
    index,
    normaliser,
    pattern_at,
    step_at,
)
lazy from mrfdsl.kernels import runs, wide

SCALED, LOG, MAX = 0, 1, 2  # weights that sum to at most one; their logs; logs with max in place of Σ


@kernel
def note_factors(
    table: np.ndarray, part: np.ndarray, lowest: np.ndarray, peak: np.ndarray, least: np.ndarray, peaks: np.ndarray
) -> None:
    """Give each factor the `lowest` weight of its table as its `least`, and add that table's `peak` to its part's."""
    for f in range(len(table)):
        least[f] = lowest[index(table[f])]
        peaks[index(part[f])] += peak[index(table[f])]


@kernel
def scaled_passes(
    tape: Tape, work: Work, evidence: np.ndarray, weight: np.ndarray, log_z: np.ndarray, marginals: np.ndarray
) -> bool:
    """Add to `log_z`, `marginals` and the factors' mass, all `[lane, …]`. False if a weight might underflow.

    There is no downward pass if `work.mass` is empty, and there are no marginals if they have no columns.
    """
    for lane in range(len(evidence)):
        if not _scaled_pass(tape, work, evidence[lane], log_z[lane], tape.rows, tape.wide):
            return False
        if len(work.mass):
            _seed(tape, work, log_z[lane])
            _downward_pass(tape, work, evidence[lane], weight[lane], marginals[lane], tape.rows, tape.wide)
    return True


@kernel
def log_passes(
    tape: Tape, work: Work, evidence: np.ndarray, weight: np.ndarray, log_z: np.ndarray, marginals: np.ndarray
) -> bool:
    """`scaled_passes` on logs, which is slower and cannot fail."""
    for lane in range(len(evidence)):
        _log_pass(tape, work, evidence[lane], log_z[lane], LOG, None)
        if len(work.mass):
            _seed(tape, work, log_z[lane])
            _share(tape, work, evidence[lane], weight[lane], marginals[lane], 0, len(tape.steps), LOG)
    return True


@kernel
def choose(
    tape: Tape,
    work: Work,
    evidence: np.ndarray,
    semiring: int,
    value: np.ndarray,
    uniform: np.ndarray | None,
    states: np.ndarray,
) -> bool:
    """Write the best `states[lane, variable]` for MAX, or else draw them by `uniform`. False as `scaled_passes` is.

    Lanes past the last of `evidence` reuse the upward pass that `work` holds.
    """
    cell = np.zeros(len(tape.home), np.int64)
    values, offsets = work.values, tape.offsets
    for lane in range(len(states)):
        if lane < len(evidence):
            if uniform is None:  # as for MAX, but known when compiling, which then leaves out the passes below
                _log_pass(tape, work, evidence[lane], value[lane], MAX, tape.rows)
            elif semiring == LOG:
                _log_pass(tape, work, evidence[lane], value[lane], LOG, None)
            elif not _scaled_pass(tape, work, evidence[lane], value[lane], tape.rows, tape.wide):
                return False
        for k in range(len(tape.steps) - 1, -1, -1):
            left, right, pattern, _ = step_at(tape.steps, k)
            count, a_stride, b_stride, entry, inner, _ = pattern_at(tape.patterns, pattern)
            c, v = cell[tape.first + k], tape.summed[k]
            i, o = entry + c % inner, entry + inner + c // inner
            a, b = index(offsets[i, 0] + offsets[o, 0]), index(offsets[i, 1] + offsets[o, 1])
            state = 0 if v < 0 else states[lane, v]
            if state < 0:
                state, best = 0, -np.inf
                total = values[work.at[tape.first + k] + c]
                rest = 0.0 if uniform is None else uniform[lane, v]
                rest *= total * work.scale[k] if semiring == SCALED else 1.0
                for s in range(count):
                    p, q = values[work.at[left] + a + s * a_stride], values[work.at[right] + b + s * b_stride]
                    if semiring == MAX:
                        if p + q > best:
                            state, best = s, p + q
                    elif rest < 0:
                        break
                    elif semiring == SCALED and p * q > 0:
                        state, rest = s, rest - p * q
                    elif semiring == LOG and p + q > -np.inf:
                        state, rest = s, rest - math.exp(p + q - total)
                states[lane, v] = state
            cell[left], cell[right] = a + state * a_stride, b + state * b_stride
    return True


def _condition(tape: Tape, work: Work, evidence: np.ndarray) -> None:
    given = tape.given
    for k in range(len(given)):
        work.at[given[k, 0]] = tape.home[given[k, 0]]
    for k in range(len(given)):
        work.at[given[k, 0]] += evidence[given[k, 1]] * given[k, 2]


@allocating
def _scaled_pass(tape: Tape, work: Work, evidence: np.ndarray, log_z: np.ndarray, has_rows: Has, has_wide: Has) -> bool:
    _condition(tape, work, evidence)
    for start, stop, kind in tape.runs:
        if has_rows is not None and kind == MATRIX:
            safe = runs.multiply_matrix(tape, work, evidence, log_z, start, stop)
        elif has_wide is not None and kind == WIDE:
            safe = wide.multiply(tape, work, evidence, log_z, start)
        else:
            if has_rows is not None and kind == ALIKE:
                runs.multiply_alike(tape, work, start, stop)
            else:
                _multiply(tape, work, evidence, start, stop)
            safe = _rescale(tape, work, log_z, start, stop)
        if not safe:
            return False
    return True


@allocating
def _downward_pass(
    tape: Tape,
    work: Work,
    evidence: np.ndarray,
    weight: np.ndarray,
    marginals: np.ndarray,
    has_rows: Has,
    has_wide: Has,
) -> None:
    for start, stop, kind in tape.runs[::-1]:
        if has_rows is not None and kind == MATRIX:
            runs.share_matrix(tape, work, evidence, weight, marginals, start, stop)
        elif has_rows is not None and kind == ALIKE:
            runs.share_alike(tape, work, weight, start, stop)
        elif has_wide is not None and kind == WIDE:
            wide.share(tape, work, evidence, weight, marginals, start)
        else:
            _share(tape, work, evidence, weight, marginals, start, stop, SCALED)


def _multiply(tape: Tape, work: Work, evidence: np.ndarray, start: int, stop: int) -> None:
    values, offsets, at = work.values, tape.offsets, work.at
    for k in range(start, stop):
        left, right, pattern, _ = step_at(tape.steps, k)
        count, a_stride, b_stride, entry, inner, outer = pattern_at(tape.patterns, pattern)
        low, high = allowed(evidence, tape.summed[k], count)
        for o in range(outer):
            c = index(at[tape.first + k] + o * inner)
            for s in range(low, high):
                a = index(at[left] + s * a_stride + offsets[entry + inner + o, 0])
                b = index(at[right] + s * b_stride + offsets[entry + inner + o, 1])
                for i in range(inner):
                    term = values[a + offsets[entry + i, 0]] * values[b + offsets[entry + i, 1]]
                    values[c + i] = term if s == low else values[c + i] + term


def _rescale(tape: Tape, work: Work, log_z: np.ndarray, start: int, stop: int) -> bool:
    """Make results sum to one, unless they are tame products. Tell whether they were safe to compute."""
    values, real = work.values, work.values.dtype.type
    for k in range(start, stop):
        left, right, _, _ = step_at(tape.steps, k)
        c, cells = index(work.at[tape.first + k]), cells_of(tape, k)
        least = work.least[tape.first + k] = work.least[left] * work.least[right]
        if least < work.floor:
            return False
        if tape.summed[k] >= 0 or cells == 1 or least * least < work.floor:
            total, smallest = real(0), real(np.inf)
            for i in range(cells):
                total += values[c + i]
                value = values[c + i] if values[c + i] > 0 else real(np.inf)
                smallest = value if value < smallest else smallest
            inverse = normaliser(tape, work, log_z, k, total, smallest)
            for i in range(cells):
                values[c + i] *= inverse
    return True


@allocating
def _log_pass(tape: Tape, work: Work, evidence: np.ndarray, log_z: np.ndarray, semiring: int, has_rows: Has) -> None:
    _condition(tape, work, evidence)
    for start, stop, kind in tape.runs:
        if has_rows is not None and kind == MATRIX and semiring == MAX:
            runs.maximise_matrix(tape, work, evidence, start, stop)
        else:
            _add_logs(tape, work, evidence, start, stop, semiring)
    for k in range(len(tape.steps)):
        if cells_of(tape, k) == 1:
            log_z[tape.steps[k, 3]] += work.values[work.at[tape.first + k]]


def _add_logs(tape: Tape, work: Work, evidence: np.ndarray, start: int, stop: int, semiring: int) -> None:
    values, offsets, at = work.values, tape.offsets, work.at
    for k in range(start, stop):
        left, right, pattern, _ = step_at(tape.steps, k)
        count, a_stride, b_stride, entry, inner, outer = pattern_at(tape.patterns, pattern)
        low, high = allowed(evidence, tape.summed[k], count)
        for o in range(outer):
            c = index(at[tape.first + k]) + o * inner
            for i in range(inner):
                a = index(at[left]) + index(offsets[entry + inner + o, 0]) + index(offsets[entry + i, 0])
                b = index(at[right]) + index(offsets[entry + inner + o, 1]) + index(offsets[entry + i, 1])
                top = -np.inf
                for s in range(low, high):
                    term = values[a + s * a_stride] + values[b + s * b_stride]
                    top = term if term > top else top
                if semiring == LOG and high > low + 1 and top > -np.inf:
                    total = 0.0
                    for s in range(low, high):
                        total += math.exp(values[a + s * a_stride] + values[b + s * b_stride] - top)
                    top += math.log(total)
                values[c + i] = top


def _seed(tape: Tape, work: Work, log_z: np.ndarray) -> None:
    """A root, which is a result of one cell, has all the mass unless its part is impossible."""
    results = work.mass[work.at[tape.first] :]
    for c in range(len(results)):
        results[c] = 0
    for k in range(len(tape.steps)):
        if cells_of(tape, k) == 1 and log_z[tape.steps[k, 3]] > -np.inf:
            work.mass[work.at[tape.first + k]] = 1


def _share(
    tape: Tape,
    work: Work,
    evidence: np.ndarray,
    weight: np.ndarray,
    marginals: np.ndarray,
    start: int,
    stop: int,
    semiring: int,
) -> None:
    """Each term takes the share mass(C) × A × B / C, and adds it to its cells of A and B."""
    values, mass, offsets, at, real = work.values, work.mass, tape.offsets, work.at, work.values.dtype.type
    for k in range(stop - 1, start - 1, -1):
        left, right, pattern, part = step_at(tape.steps, k)
        count, a_stride, b_stride, entry, inner, outer = pattern_at(tape.patterns, pattern)
        v = tape.summed[k]
        low, high = allowed(evidence, v, count)
        a_weight = real(weight[part] if left < tape.first else 1)
        b_weight = real(weight[part] if right < tape.first else 1)
        scale, is_sum = work.scale[k], high > low + 1
        for o in range(outer):
            c = index(at[tape.first + k] + o * inner)
            if is_sum and semiring == SCALED:
                for i in range(inner):
                    mass[c + i] = mass[c + i] / (values[c + i] * scale) if values[c + i] > 0 else real(0)
            for s in range(low, high):
                a = index(at[left] + s * a_stride + offsets[entry + inner + o, 0])
                b = index(at[right] + s * b_stride + offsets[entry + inner + o, 1])
                total = real(0)
                for i in range(inner):
                    p, q, share = a + offsets[entry + i, 0], b + offsets[entry + i, 1], mass[c + i]
                    if is_sum and semiring == SCALED:
                        share *= values[p] * values[q]
                    elif is_sum and share > 0:
                        share *= real(math.exp(values[p] + values[q] - values[c + i]))
                    if a_weight:
                        mass[p] += a_weight * share
                    if b_weight:
                        mass[q] += b_weight * share
                    total += share
                if v >= 0 and len(marginals):
                    marginals[tape.columns[v] + s] += total
