"""Passing messages through a tape of contractions, C[c] = Σ_s A[a(c, s)] × B[b(c, s)].

All the tables of one lane lie in one array. The upward pass fills it. The downward pass fills a second
with each table's marginal, its *mass*, by sharing out the mass of C[c] among the terms of its sum.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from mrfdsl.kernels.buckets import ALIGNED
from mrfdsl.kernels.jit import kernel

SCALED, LOG, MAX = 0, 1, 2  # weights that sum to at most one; their logs; logs with max in place of Σ

_INDEX_BITS = 2**40 - 1


class Tape(NamedTuple):
    """Tables are numbered as in `buckets`: contraction k makes table `first + k`."""

    first: int
    steps: np.ndarray  # uint32 [contraction, (left table, right table, pattern, part)]
    summed: np.ndarray  # int32 [contraction]: the variable summed out, or -1
    patterns: np.ndarray  # uint32, from `buckets.offsets`
    offsets: np.ndarray  # uint32, from `buckets.offsets`
    runs: np.ndarray  # int64 [run, (start, stop, whether it is many vectors times one matrix)], each of one depth
    home: np.ndarray  # uint32 [table + 1]: where each begins
    given: np.ndarray  # int64 [axis, (factor, variable, stride)]: how evidence moves a factor's beginning
    columns: np.ndarray  # int64 [variable]: where its marginal begins


class Work(NamedTuple):
    """The memory of one lane."""

    values: np.ndarray
    mass: np.ndarray
    at: np.ndarray  # [table]: `Tape.home`, moved by this lane's evidence
    least: np.ndarray  # [table]: no weight lies between this and zero
    scale: np.ndarray  # [contraction]: what its result was divided by
    floor: float  # products below this might be lost


@kernel
def lower(tables: np.ndarray, out: np.ndarray, peak: np.ndarray, depth: np.ndarray) -> None:
    """out = tables − peak, row by row, and `depth` is the least finite value in each row of it."""
    for t in range(len(tables)):
        top, bottom = tables[t, 0], tables.dtype.type(np.inf)
        for k in range(tables.shape[1]):
            value = tables[t, k]
            top = value if value > top else top
            value = value if value > -np.inf else tables.dtype.type(np.inf)
            bottom = value if value < bottom else bottom
        if top == -np.inf:
            top = bottom = tables.dtype.type(0)
        peak[t], depth[t] = top, bottom - top
        for k in range(tables.shape[1]):
            out[t, k] = tables[t, k] - top


@kernel
def scaled_passes(
    tape: Tape, work: Work, evidence: np.ndarray, weight: np.ndarray, log_z: np.ndarray, marginals: np.ndarray
) -> bool:
    """Add to `log_z`, `marginals` and the factors' mass, all `[lane, …]`. False if a weight might underflow.

    There is no downward pass if `work.mass` is empty, and there are no marginals if they have no columns.
    """
    for lane in range(len(evidence)):
        _condition(tape, work, evidence[lane])
        for start, stop, is_matrix in tape.runs:
            if is_matrix:
                _multiply_matrix(tape, work, evidence[lane], start, stop)
            else:
                _multiply(tape, work, evidence[lane], start, stop)
            if not _rescale(tape, work, log_z[lane], start, stop):
                return False
        if len(work.mass):
            _seed(tape, work, log_z[lane])
            for start, stop, is_matrix in tape.runs[::-1]:
                if is_matrix:
                    _share_matrix(tape, work, evidence[lane], weight[lane], marginals[lane], start, stop)
                else:
                    _share(tape, work, evidence[lane], weight[lane], marginals[lane], start, stop, SCALED)
    return True


@kernel
def log_passes(
    tape: Tape, work: Work, evidence: np.ndarray, weight: np.ndarray, log_z: np.ndarray, marginals: np.ndarray
) -> bool:
    """`scaled_passes` on logs, which is slower and cannot fail."""
    for lane in range(len(evidence)):
        _log_pass(tape, work, evidence[lane], log_z[lane], LOG)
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
    uniform: np.ndarray,
    states: np.ndarray,
) -> None:
    """Write the best `states[lane, variable]` for MAX, or draw them by `uniform` for LOG.

    Lanes past the last of `evidence` reuse the upward pass that `work` holds.
    """
    cell = np.zeros(len(tape.home), np.int64)
    values, offsets = work.values, tape.offsets
    for lane in range(len(states)):
        if lane < len(evidence):
            _log_pass(tape, work, evidence[lane], value[lane], semiring)
        for k in range(len(tape.steps) - 1, -1, -1):
            left, right, pattern, _ = _step(tape.steps, k)
            count, a_stride, b_stride, entry, inner, _ = _pattern(tape.patterns, pattern)
            c, v = cell[tape.first + k], tape.summed[k]
            i, o = entry + c % inner, entry + inner + c // inner
            a, b = _index(offsets[i, 0] + offsets[o, 0]), _index(offsets[i, 1] + offsets[o, 1])
            state = 0 if v < 0 else states[lane, v]
            if state < 0:
                state, best = 0, -np.inf
                total = values[work.at[tape.first + k] + c]
                rest = uniform[lane, v] if semiring == LOG else 0.0
                for s in range(count):
                    term = values[work.at[left] + a + s * a_stride] + values[work.at[right] + b + s * b_stride]
                    if semiring == MAX:
                        if term > best:
                            state, best = s, term
                    elif term > -np.inf and rest >= 0:
                        state, rest = s, rest - math.exp(term - total)
                states[lane, v] = state
            cell[left], cell[right] = a + state * a_stride, b + state * b_stride


def _index(number: Any) -> Any:
    """A 64-bit integer that the compiler knows is not negative, so that loops from it can be vectorised."""
    return np.int64(number) & _INDEX_BITS


def _step(steps: np.ndarray, k: int) -> tuple[int, int, int, int]:
    return _index(steps[k, 0]), _index(steps[k, 1]), _index(steps[k, 2]), _index(steps[k, 3])


def _pattern(patterns: np.ndarray, k: int) -> tuple[int, int, int, int, int, int]:
    count, a_stride, b_stride = _index(patterns[k, 0]), _index(patterns[k, 1]), _index(patterns[k, 2])
    return count, a_stride, b_stride, _index(patterns[k, 3]), _index(patterns[k, 4]), _index(patterns[k, 5])


def _allowed(evidence: np.ndarray, v: int, count: int) -> tuple[int, int]:
    """The range of states that a sum over variable v runs through."""
    if v >= 0 and evidence[v] >= 0:
        return _index(evidence[v]), _index(evidence[v]) + 1
    return _index(0), count


def _condition(tape: Tape, work: Work, evidence: np.ndarray) -> None:
    given = tape.given
    for k in range(len(given)):
        work.at[given[k, 0]] = tape.home[given[k, 0]]
    for k in range(len(given)):
        work.at[given[k, 0]] += evidence[given[k, 1]] * given[k, 2]


def _multiply(tape: Tape, work: Work, evidence: np.ndarray, start: int, stop: int) -> None:
    values, offsets, at = work.values, tape.offsets, work.at
    for k in range(start, stop):
        left, right, pattern, _ = _step(tape.steps, k)
        count, a_stride, b_stride, entry, inner, outer = _pattern(tape.patterns, pattern)
        if tape.patterns[pattern, ALIGNED]:
            a, b, c = _index(at[left]), _index(at[right]), _index(at[tape.first + k])
            for i in range(inner * outer):
                values[c + i] = values[a + i] * values[b + i]
            continue
        low, high = _allowed(evidence, tape.summed[k], count)
        for o in range(outer):
            c = _index(at[tape.first + k] + o * inner)
            for s in range(low, high):
                a = _index(at[left] + s * a_stride + offsets[entry + inner + o, 0])
                b = _index(at[right] + s * b_stride + offsets[entry + inner + o, 1])
                for i in range(inner):
                    term = values[a + offsets[entry + i, 0]] * values[b + offsets[entry + i, 1]]
                    values[c + i] = term if s == low else values[c + i] + term


def _rescale(tape: Tape, work: Work, log_z: np.ndarray, start: int, stop: int) -> bool:
    """Make results sum to one, unless they are tame products. Tell whether they were safe to compute."""
    values, real = work.values, work.values.dtype.type
    for k in range(start, stop):
        left, right, _, part = _step(tape.steps, k)
        c, cells = _index(work.at[tape.first + k]), _index(work.at[tape.first + k + 1] - work.at[tape.first + k])
        least = work.least[left] * work.least[right]
        if least < work.floor:
            return False
        if tape.summed[k] >= 0 or cells == 1 or least * least < work.floor:
            total, smallest = real(0), real(np.inf)
            for i in range(cells):
                total += values[c + i]
            for i in range(cells):
                value = values[c + i] if values[c + i] > 0 else real(np.inf)
                smallest = value if value < smallest else smallest
            if total > 0:
                log_z[part] += math.log(total)
                least, inverse = smallest / total, real(1) / total
                for i in range(cells):
                    values[c + i] *= inverse
            else:
                log_z[part], least = -np.inf, 1.0
            work.scale[k] = total
        work.least[tape.first + k] = least
    return True


def _log_pass(tape: Tape, work: Work, evidence: np.ndarray, log_z: np.ndarray, semiring: int) -> None:
    _condition(tape, work, evidence)
    for start, stop, is_matrix in tape.runs:
        if is_matrix and semiring == MAX:
            _maximise_matrix(tape, work, evidence, start, stop)
        else:
            _add_logs(tape, work, evidence, start, stop, semiring)
    for k in range(len(tape.steps)):
        if work.at[tape.first + k + 1] == work.at[tape.first + k] + 1:
            log_z[tape.steps[k, 3]] += work.values[work.at[tape.first + k]]


def _add_logs(tape: Tape, work: Work, evidence: np.ndarray, start: int, stop: int, semiring: int) -> None:
    values, offsets, at = work.values, tape.offsets, work.at
    for k in range(start, stop):
        left, right, pattern, _ = _step(tape.steps, k)
        count, a_stride, b_stride, entry, inner, outer = _pattern(tape.patterns, pattern)
        low, high = _allowed(evidence, tape.summed[k], count)
        for o in range(outer):
            c = _index(at[tape.first + k]) + o * inner
            for i in range(inner):
                a = _index(at[left]) + _index(offsets[entry + inner + o, 0]) + _index(offsets[entry + i, 0])
                b = _index(at[right]) + _index(offsets[entry + inner + o, 1]) + _index(offsets[entry + i, 1])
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
        c = work.at[tape.first + k]
        if work.at[tape.first + k + 1] == c + 1 and log_z[tape.steps[k, 3]] > -np.inf:
            work.mass[c] = 1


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
        left, right, pattern, part = _step(tape.steps, k)
        count, a_stride, b_stride, entry, inner, outer = _pattern(tape.patterns, pattern)
        v = tape.summed[k]
        low, high = _allowed(evidence, v, count)
        a_weight = real(weight[part] if left < tape.first else 1)
        b_weight = real(weight[part] if right < tape.first else 1)
        if tape.patterns[pattern, ALIGNED] and v < 0:
            for table, own in ((left, a_weight), (right, b_weight)):
                a, c = _index(at[table]), _index(at[tape.first + k])
                for i in range(inner * outer):
                    mass[a + i] += own * mass[c + i]
            continue
        scale, is_sum = work.scale[k], high > low + 1
        for o in range(outer):
            c = _index(at[tape.first + k] + o * inner)
            if is_sum and semiring == SCALED:
                for i in range(inner):
                    mass[c + i] = mass[c + i] / (values[c + i] * scale) if values[c + i] > 0 else real(0)
            for s in range(low, high):
                a = _index(at[left] + s * a_stride + offsets[entry + inner + o, 0])
                b = _index(at[right] + s * b_stride + offsets[entry + inner + o, 1])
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


def _operands(
    tape: Tape, work: Work, evidence: np.ndarray, start: int, stop: int, barred: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A run's vectors `[contraction, state]`, their matrix `[state, cell]`, and where its entries lie.

    A state that the evidence rules out has the value `barred`.
    """
    values, offsets = work.values, tape.offsets
    _, right, pattern, _ = _step(tape.steps, start)
    count, _, b_stride, entry, inner, outer = _pattern(tape.patterns, pattern)
    vectors = np.empty((stop - start, count), values.dtype)
    for row in range(stop - start):
        low, high = _allowed(evidence, tape.summed[start + row], count)
        a = _index(work.at[tape.steps[start + row, 0]])
        for s in range(count):
            vectors[row, s] = values[a + s]
        if high - low < count:
            vectors[row, :low] = vectors[row, high:] = barred
    matrix, where = np.empty((count, inner * outer), values.dtype), np.empty((count, inner * outer), np.uint32)
    for s in range(count):
        for o in range(outer):
            b = _index(work.at[right]) + _index(offsets[entry + inner + o, 1]) + s * b_stride
            for i in range(inner):
                where[s, o * inner + i] = b + offsets[entry + i, 1]
                matrix[s, o * inner + i] = values[b + offsets[entry + i, 1]]
    return vectors, matrix, where


def _multiply_matrix(tape: Tape, work: Work, evidence: np.ndarray, start: int, stop: int) -> None:
    vectors, matrix, _ = _operands(tape, work, evidence, start, stop, 0.0)
    results = work.values[work.at[tape.first + start] : work.at[tape.first + stop]]
    np.dot(vectors, matrix, results.reshape(stop - start, -1))


def _maximise_matrix(tape: Tape, work: Work, evidence: np.ndarray, start: int, stop: int) -> None:
    vectors, matrix, _ = _operands(tape, work, evidence, start, stop, -np.inf)
    results = work.values[work.at[tape.first + start] : work.at[tape.first + stop]].reshape(stop - start, -1)
    by_state = vectors.T.copy()
    tops, before = np.empty_like(by_state[0]), np.empty_like(by_state[0])  # two, so that no store is conditional
    for c in range(matrix.shape[1]):
        tops[:] = -np.inf
        for s in range(len(matrix)):
            tops, before, entry = before, tops, matrix[s, c]
            for row in range(len(tops)):
                tops[row] = max(before[row], by_state[s, row] + entry)
        for row in range(len(tops)):
            results[row, c] = tops[row]


def _share_matrix(
    tape: Tape, work: Work, evidence: np.ndarray, weight: np.ndarray, marginals: np.ndarray, start: int, stop: int
) -> None:
    """With R = mass(C) / C: mass(A) = A ∘ R Bᵀ, and mass(B) = B ∘ Aᵀ R."""
    mass, real = work.mass, work.values.dtype.type
    vectors, matrix, where = _operands(tape, work, evidence, start, stop, 0.0)
    begin, end = work.at[tape.first + start], work.at[tape.first + stop]
    ratio, results = mass[begin:end], work.values[begin:end]
    for c in range(len(ratio)):
        ratio[c] /= results[c] + real(results[c] == 0)  # which then has no mass
    ratios = ratio.reshape(stop - start, -1)
    back = np.dot(ratios, matrix.T)
    for k in range(start, stop):
        left, _, _, part = _step(tape.steps, k)
        row, a = _index(k - start), _index(work.at[left])
        inverse = real(1 / work.scale[k] if work.scale[k] > 0 else 0)
        a_weight, b_weight = real(weight[part] if left < tape.first else 1), real(weight[part])
        for s in range(len(matrix)):
            value = vectors[row, s] * inverse
            back[row, s] *= value
            vectors[row, s] = b_weight * value
        for s in range(len(matrix)):
            mass[a + s] += a_weight * back[row, s]
        if len(marginals):
            for s in range(len(matrix)):
                marginals[tape.columns[tape.summed[k]] + s] = back[row, s]
    pairs = np.dot(vectors.T, ratios)
    for s in range(len(matrix)):
        for c in range(matrix.shape[1]):
            mass[where[s, c]] += matrix[s, c] * pairs[s, c]
