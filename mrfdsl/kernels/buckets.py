"""Bucket elimination, written down as contractions of two tables at a time.

Tables are numbered: the factors, then a table that holds a single one, then each contraction's result.
A result's variables lie in the order of their elimination, the last one fastest.

A contraction's *pattern* is a row (states, stride in the left table, stride in the right) for each of its
variables. The first row is the variable that is summed out, or (1, 0, 0) for a plain product.
"""

from typing import NamedTuple

import numpy as np

from mrfdsl.kernels.jit import kernel

ALIGNED = 6  # the last column of the patterns of `offsets`
_MOST_AXES = 64
_REMEMBERED = 4096
_LEAST_INNER = 32
_CANDIDATES, _DEEPEST = 4, 64  # tables of a bucket: those that may be paired, and those that a product may pass


class _Tables(NamedTuple):
    """Table t has the axes from `start[t]` to `start[t + 1]`, and waits in a bucket before `after[t]`."""

    start: np.ndarray
    rank: np.ndarray
    stride: np.ndarray
    cells: np.ndarray
    depth: np.ndarray
    after: np.ndarray
    bucket: np.ndarray


class _Patterns(NamedTuple):
    """Pattern k has the rows from `start[k]` to `start[k + 1]`. `remembered` holds the latest one for each hash."""

    rows: np.ndarray
    start: np.ndarray
    remembered: np.ndarray


@kernel
def contractions(
    start: np.ndarray, rank: np.ndarray, stride: np.ndarray, levels: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Rows (left, right, rank summed out or -1, bucket, pattern, depth), and the patterns with their starts.

    Factor f has the axes from `start[f]` to `start[f + 1]`. Variables are known by their `rank` in the
    order, and `levels` goes by rank. One whose rank is negative is given. A factor of given variables
    alone makes a contraction by itself, whose bucket is -1.

    A bucket is multiplied two tables at a time, always those of its few smallest that have the smallest product.
    """
    most, room = len(start) + len(levels), 2 * len(rank) + 64 * _MOST_AXES
    while True:
        start_of, cells, depth, after = np.zeros((4, len(start) + most), np.int64)
        ranks, strides = np.empty((2, room), np.int64)
        tables = _Tables(start_of, ranks, strides, cells, depth, after, np.full(len(levels), -1, np.int64))
        known = _Patterns(np.empty((room, 3), np.int64), np.zeros(most, np.int64), np.full(_REMEMBERED, -1, np.int64))
        steps, axes = np.empty((most, 6), np.int32), np.empty((_MOST_AXES, 3), np.int64)
        _add_factors(tables, start, rank, stride, levels)
        made, patterns = _eliminate(tables, known, len(start) - 1, levels, steps, axes, np.empty(most + 1, np.int64))
        if made >= 0:
            return steps[:made], known.rows[: known.start[patterns]], known.start[: patterns + 1]
        room *= 8


def _eliminate(
    tables: _Tables,
    known: _Patterns,
    one: int,
    levels: np.ndarray,
    steps: np.ndarray,
    axes: np.ndarray,
    waiting: np.ndarray,
) -> tuple[int, int]:
    """How many steps and patterns it made, or -1 if it ran out of room."""
    variables, made, patterns = len(levels), 0, 0
    for turn in range(variables + one):
        v = turn if turn < variables else -1
        if v >= 0:
            count = _empty_bucket(tables, v, waiting)
        elif tables.start[turn - variables] == tables.start[turn - variables + 1]:
            waiting[0], count = turn - variables, 1
        else:
            continue
        while count < 2:
            waiting[count], count = one, count + 1
        while count > 1:
            (left, right), result = _take_pair(tables, levels, waiting, count), one + 1 + made
            if max(tables.start[result], known.start[patterns]) + _MOST_AXES > len(tables.rank):
                return -1, -1
            summed = v if count == 2 else -1
            pattern = _intern(axes, _join(tables, levels, left, right, summed, result, axes), known, patterns)
            steps[made, 0], steps[made, 1], steps[made, 2] = left, right, summed
            steps[made, 3], steps[made, 4], steps[made, 5] = v, pattern, tables.depth[result]
            at, count, made, patterns = count - 2, count - 1, made + 1, max(patterns, pattern + 1)
            while at > max(count - _DEEPEST, 0) and tables.cells[waiting[at - 1]] < tables.cells[result]:
                waiting[at], at = waiting[at - 1], at - 1
            waiting[at] = result
        _file(tables, waiting[0])
    return made, patterns


def _take_pair(tables: _Tables, levels: np.ndarray, waiting: np.ndarray, count: int) -> tuple[int, int]:
    """Remove the two of the last few tables whose product is smallest. The smaller comes first."""
    low, high, least = count - 2, count - 1, np.inf
    for a in range(count - 2, max(count - _CANDIDATES, 0) - 1, -1):
        for b in range(count - 1, a, -1):
            cells = _joint_cells(tables, levels, waiting[a], waiting[b])
            if cells < least:
                low, high, least = a, b, cells
    pair = waiting[high], waiting[low]
    for k in range(low, count - 2):
        waiting[k] = waiting[k + 1 if k + 1 < high else k + 2]
    return pair


def _empty_bucket(tables: _Tables, v: int, waiting: np.ndarray) -> int:
    """List its tables with the smallest last, and count them. Shell's sort needs no memory."""
    count, t = 0, tables.bucket[v]
    while t >= 0:
        waiting[count], count, t = t, count + 1, tables.after[t]
    gap = count
    while gap > 1:
        gap = gap // 3 + 1
        for k in range(gap, count):
            while k >= gap and _size(tables, waiting[k - gap]) < _size(tables, waiting[k]):
                waiting[k - gap], waiting[k], k = waiting[k], waiting[k - gap], k - gap
    return count


def _size(tables: _Tables, t: int) -> tuple[int, int, int]:
    return tables.cells[t], tables.rank[tables.start[t + 1] - 1], t


def _add_factors(tables: _Tables, start: np.ndarray, rank: np.ndarray, stride: np.ndarray, levels: np.ndarray) -> None:
    """The factors and the table of one, without their given variables, each in its bucket."""
    one, first, ranks, strides = len(start) - 1, tables.start, tables.rank, tables.stride
    tables.cells[:] = 1
    for f in range(one):
        first[f + 1] = first[f]
        for p in range(start[f], start[f + 1]):
            if rank[p] >= 0:
                tables.cells[f] *= levels[rank[p]]
                k = first[f + 1]
                first[f + 1] += 1
                while k > first[f] and ranks[k - 1] > rank[p]:
                    ranks[k], strides[k] = ranks[k - 1], strides[k - 1]
                    k -= 1
                ranks[k], strides[k] = rank[p], stride[p]
        _file(tables, f)
    first[one + 1] = first[one]


def _file(tables: _Tables, t: int) -> None:
    """Put table t in the bucket of its first variable, if it has one."""
    if tables.start[t] < tables.start[t + 1]:
        v = tables.rank[tables.start[t]]
        tables.after[t] = tables.bucket[v]
        tables.bucket[v] = t


def _joint_cells(tables: _Tables, levels: np.ndarray, a: int, b: int) -> int:
    cells, p = tables.cells[a], tables.start[a]
    for q in range(tables.start[b], tables.start[b + 1]):
        while p < tables.start[a + 1] and tables.rank[p] < tables.rank[q]:
            p += 1
        if p == tables.start[a + 1] or tables.rank[p] != tables.rank[q]:
            cells *= levels[tables.rank[q]]
    return cells


def _join(tables: _Tables, levels: np.ndarray, a: int, b: int, summed: int, result: int, axes: np.ndarray) -> int:
    """Add the table `result` = Σ_summed a × b, write its pattern into `axes`, and count the rows."""
    start, rank, stride = tables.start, tables.rank, tables.stride
    axes[0, 0], axes[0, 1], axes[0, 2] = levels[summed] if summed >= 0 else 1, 0, 0
    p, q, count = start[a], start[b], 1
    while p < start[a + 1] or q < start[b + 1]:
        in_a = rank[p] if p < start[a + 1] else len(levels)
        in_b = rank[q] if q < start[b + 1] else len(levels)
        v = min(in_a, in_b)
        row = 0 if v == summed else count
        axes[row, 0] = levels[v]
        axes[row, 1] = stride[p] if in_a == v else 0
        axes[row, 2] = stride[q] if in_b == v else 0
        p += in_a == v
        q += in_b == v
        if v != summed:
            rank[start[result] + count - 1] = v
            count += 1
    for row in range(count - 1, 0, -1):
        stride[start[result] + row - 1] = tables.cells[result]
        tables.cells[result] *= axes[row, 0]
    start[result + 1] = start[result] + count - 1
    tables.depth[result] = max(tables.depth[a], tables.depth[b]) + 1
    return count


def _intern(axes: np.ndarray, count: int, patterns: _Patterns, new: int) -> int:
    """The number of the pattern `axes[:count]`, which is added as `new` unless its hash leads to it."""
    (rows, start, remembered), key = patterns, 0
    for row in range(count):
        key = (key * 31 + axes[row, 0] * 961 + axes[row, 1] * 37 + axes[row, 2]) % _REMEMBERED
    known = remembered[key]
    same = known >= 0 and start[known + 1] - start[known] == count
    for row in range(count):
        for column in range(3):
            same = same and rows[start[known] + row, column] == axes[row, column]
    if not same:
        remembered[key], start[new + 1] = new, start[new] + count
        for row in range(count):
            for column in range(3):
                rows[start[new] + row, column] = axes[row, column]
    return remembered[key]


@kernel
def offsets(rows: np.ndarray, start: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Where each cell of a result lies in its two operands, as the sum of an outer and an inner offset.

    Gives a row for each pattern (states summed, their two strides, first offset, inner count, outer count, and
    whether it is a plain product of two tables that are laid out as the result is), and the offsets `[entry, operand]`,
    with a pattern's inner ones before its outer ones.
    """
    patterns = np.empty((len(start) - 1, ALIGNED + 1), np.uint32)
    split = np.empty(len(patterns), np.int64)
    total = 0
    for k in range(len(patterns)):
        inner, outer, split[k], patterns[k, ALIGNED] = 1, 1, start[k + 1], rows[start[k], 0] == 1
        for row in range(start[k + 1] - 1, start[k], -1):
            patterns[k, ALIGNED] &= rows[row, 1] == outer and rows[row, 2] == outer
            outer *= rows[row, 0]
        while outer > 1 and (inner < _LEAST_INNER or inner < outer):
            split[k] -= 1
            inner *= rows[split[k], 0]
            outer //= rows[split[k], 0]
        for column in range(3):
            patterns[k, column] = rows[start[k], column] % 2**32
        patterns[k, 3], patterns[k, 4], patterns[k, 5] = total, inner, outer
        total += inner + outer
    table = np.zeros((total, 2), np.uint32)
    for k in range(len(patterns)):
        _enumerate(rows[split[k] : start[k + 1]], table[patterns[k, 3] :])
        _enumerate(rows[start[k] + 1 : split[k]], table[patterns[k, 3] + patterns[k, 4] :])
    return patterns, table


def _enumerate(axes: np.ndarray, table: np.ndarray) -> None:
    filled = 1
    for row in range(len(axes) - 1, -1, -1):
        for k in range(filled, filled * axes[row, 0]):
            table[k, 0] = table[k - filled, 0] + axes[row, 1]
            table[k, 1] = table[k - filled, 1] + axes[row, 2]
        filled *= axes[row, 0]
