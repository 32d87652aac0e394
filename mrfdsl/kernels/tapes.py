"""A tape of contractions, C[c] = Σ_s A[a(c, s)] × B[b(c, s)], and the memory that one lane works in.

All the tables of a lane lie in one array. The upward pass fills it. The downward pass fills a second
with each table's marginal, its *mass*, by sharing out the mass of C[c] among the terms of its sum.
"""

import math
from typing import Any, Literal, NamedTuple

import numpy as np

# The kinds of run: any contractions; vectors times one matrix; products of tables that are laid out alike; one large.
MIXED, MATRIX, ALIKE, WIDE = 0, 1, 2, 3
LONG = 500_000  # the cost from which a tape is always compiled, and so can have runs that are not MIXED
SLACK = 32  # the fewest cells after the last table, so that a vector may run over

type Has = Literal[True] | None  # given None, Numba drops a branch, and so saves seconds of compiling

_INDEX_BITS = 2**40 - 1


class Tape(NamedTuple):
    """Tables are numbered as in `buckets`: contraction k makes table `first + k`."""

    first: int
    steps: np.ndarray  # uint32 [contraction, (left table, right table, pattern, part)]
    summed: np.ndarray  # int32 [contraction]: the variable summed out, or -1
    patterns: np.ndarray  # uint32, from `buckets.offsets`
    offsets: np.ndarray  # uint32, from `buckets.offsets`
    runs: np.ndarray  # int64 [run, (start, stop, kind)], each of one depth
    home: np.ndarray  # uint32 [table + 1]: where each begins, and then the slack. Those of a run lie end to end
    given: np.ndarray  # int64 [axis, (factor, variable, stride)]: how evidence moves a factor's beginning
    columns: np.ndarray  # int64 [variable]: where its marginal begins
    rows: Has  # MATRIX or ALIKE runs
    wide: Has  # WIDE runs


class Work(NamedTuple):
    values: np.ndarray
    mass: np.ndarray
    at: np.ndarray  # [table]: `Tape.home`, moved by this lane's evidence
    least: np.ndarray  # [table]: no weight lies between this and zero
    scale: np.ndarray  # [contraction]: what its result was divided by
    floor: float  # products below this might be lost


def index(number: Any) -> Any:
    """A 64-bit integer that the compiler knows is not negative, so that loops from it can be vectorised."""
    return np.int64(number) & _INDEX_BITS


def step_at(steps: np.ndarray, k: int) -> tuple[int, int, int, int]:
    return index(steps[k, 0]), index(steps[k, 1]), index(steps[k, 2]), index(steps[k, 3])


def pattern_at(patterns: np.ndarray, k: int) -> tuple[int, int, int, int, int, int]:
    count, a_stride, b_stride = index(patterns[k, 0]), index(patterns[k, 1]), index(patterns[k, 2])
    return count, a_stride, b_stride, index(patterns[k, 3]), index(patterns[k, 4]), index(patterns[k, 5])


def cells_of(tape: Tape, k: int) -> int:
    """In the result of contraction k."""
    pattern = index(tape.steps[k, 2])
    return index(tape.patterns[pattern, 4]) * index(tape.patterns[pattern, 5])


def allowed(evidence: np.ndarray, v: int, count: int) -> tuple[int, int]:
    """The range of states that a sum over variable v runs through."""
    if v >= 0 and evidence[v] >= 0:
        return index(evidence[v]), index(evidence[v]) + 1
    return index(0), count


def normaliser(tape: Tape, work: Work, log_z: np.ndarray, k: int, total: Any, smallest: Any) -> Any:
    """What makes result k sum to one, given its `total` and its `smallest` weight above zero. Notes that it did."""
    part, real = index(tape.steps[k, 3]), work.values.dtype.type
    work.scale[k] = total
    if total > 0:
        log_z[part] += math.log(total)
        work.least[tape.first + k] = smallest / total
        return real(1) / total
    log_z[part], work.least[tape.first + k] = -np.inf, 1.0
    return real(1)
