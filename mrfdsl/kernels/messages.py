"""Messages from like factors to their variables, with the factors in the vector lanes.

`messages[row, column]` holds logs. A column is one factor in one example, and there is a row for each level of each
place of its scope. The variable at a place has its logits in the flat `field`, from `homes[place, column]` on.
"""

from typing import Any

import numpy as np

from mrfdsl.kernels.elementary import exp, log
from mrfdsl.kernels.jit import compiled, inlined
from mrfdsl.kernels.simd import WIDTH, bits, gather, lane_numbers, load, maximum, peek, put, select, splat, store

_FLOOR = -1e4  # messages round a loop of constraints would otherwise fall until they passed for zeros
_LEAST_LOG, _LEAST_SUM = -690.0, 1e-280  # a sum of weights that is below this may be spoilt by underflow
_LOWEST = float(np.finfo(float).min)  # stands for a peak of minus infinity, which could not be subtracted
_WEIGHTS, _MAXIMUM, _SHIFTED = range(3)


@inlined
def _weight(logs: Any) -> Any:
    return select(logs < _LEAST_LOG, 0.0, exp(logs))


@inlined
def _peak(rows: Any, begin: int, end: int) -> Any:
    top = splat(_LOWEST)
    for row in range(begin, end):
        top = maximum(top, load(rows, row * WIDTH))
    return top


@inlined
def _weigh(logs: Any, begin: int, end: int, weights: Any) -> None:
    """Lower some rows by their peak, and write their weights."""
    top = _peak(logs, begin, end)
    for row in range(begin, end):
        store(logs, row * WIDTH, load(logs, row * WIDTH) - top)
    if end - begin == 2:  # one of the two is the peak, so one exponential serves
        lesser = _weight(load(logs, begin * WIDTH) + load(logs, (begin + 1) * WIDTH))
        for row in range(begin, end):
            store(weights, row * WIDTH, select(load(logs, row * WIDTH) == 0.0, 1.0, lesser))
    else:
        for row in range(begin, end):
            store(weights, row * WIDTH, _weight(load(logs, row * WIDTH)))


@inlined
def _collect(logits: Any, homes: Any, out: Any) -> None:
    """A `gather` of float64 is slower, since it takes each place out of a vector."""
    for lane in range(len(homes)):
        out[lane] = logits[np.uint32(homes[lane])]


@inlined
def _entries(tables: Any, cell: Any, reading: Any) -> Any:
    """One cell of the table of each lane."""
    which, first, consecutive = reading
    at = np.int64(cell) * tables.shape[1]
    if tables.shape[1] == 1:
        return splat(tables[cell, 0])
    return load(tables, at + first) if consecutive else gather(tables, at, which)


@inlined
def _eliminate(tables: Any, reading: Any, heard: Any, cells: Any, others: Any, way: int, shift: Any) -> Any:
    """Over some `cells`, join each with its `others` among the rows `heard`, and sum or maximise."""
    total = splat(-np.inf if way == _MAXIMUM else 0.0)
    for k in range(len(cells)):
        term = _entries(tables, cells[k], reading)
        for other in range(others.shape[1]):
            said = load(heard, others[k, other] * WIDTH)
            term = term * said if way == _WEIGHTS else term + said
        if way == _MAXIMUM:
            total = maximum(total, term)
        else:
            total = total + (term if way == _WEIGHTS else _weight(term - shift))
    return total


@compiled
def update(
    messages: np.ndarray,
    field: np.ndarray,
    homes: np.ndarray,
    logs: np.ndarray,
    weights: np.ndarray,
    which: np.ndarray,
    rows: np.ndarray,
    cells: np.ndarray,
    others: np.ndarray,
    damping: float,
    maximise: bool,
) -> float:
    """Move towards m(x_i) = ln Σ exp(table + Σ_{j≠i} cavity(x_j)), and tell how far off that was.

    A column reads the table `logs[:, which[column]]`, of which `weights` is the exponential, rescaled. Place p has the
    rows from `rows[p]`. `cells[p]` lists a table's cells by their level there, and `others[p]` their other rows.
    """
    columns, zero = messages.shape[1], splat(0.0)
    cavities, shares, fresh = np.zeros((3, len(messages) * WIDTH))
    worst = unit = zero
    for column in range(0, columns, WIDTH):
        count = min(WIDTH, columns - column)
        real = lane_numbers() < count
        numbers = select(real, peek(which, column), which[column])
        reading = numbers, which[column], bits(numbers == lane_numbers() + which[column]) == 2**WIDTH - 1
        for p in range(len(homes)):
            for row in range(rows[p], rows[p + 1]):
                _collect(field[row - rows[p] :], homes[p, column : column + count], cavities[row * WIDTH :])
        for p in range(len(homes)):
            for row in range(rows[p], rows[p + 1]):
                # A state that this factor rules out may stay ruled out.
                old = select(real, peek(messages, row * columns + column), zero)
                store(cavities, row * WIDTH, load(cavities, row * WIDTH) - select(old == -np.inf, zero, old))
            _weigh(cavities, rows[p], rows[p + 1], shares)
        for p in range(len(homes)):
            levels, by_logs = rows[p + 1] - rows[p], maximise
            each = len(logs) // levels
            for a in range(0 if maximise else levels):
                own = slice(a * each, (a + 1) * each)
                total = _eliminate(weights, reading, shares, cells[p, own], others[p, own], _WEIGHTS, zero)
                by_logs |= bits(total < _LEAST_SUM) != 0
                if a == 0:  # only differences count, which spares one logarithm
                    unit = (zero + 1.0) / maximum(total, zero + _LEAST_SUM)
                store(fresh, a * WIDTH, log(total * unit) if a else zero)
            for a in range(levels if by_logs else 0):
                own = slice(a * each, (a + 1) * each)
                top = _eliminate(logs, reading, cavities, cells[p, own], others[p, own], _MAXIMUM, zero)
                if not maximise:
                    shift = maximum(top, splat(_LOWEST))
                    total = _eliminate(logs, reading, cavities, cells[p, own], others[p, own], _SHIFTED, shift)
                    top = top + log(maximum(total, zero + 1.0))
                store(fresh, a * WIDTH, top)
            top = _peak(fresh, 0, levels)
            for a in range(levels):
                at, new = (rows[p] + a) * columns + column, load(fresh, a * WIDTH) - top
                old, new = peek(messages, at), select(new == -np.inf, new, maximum(new, zero + _FLOOR))
                change = select(real, select(old == -np.inf, zero, new - old), zero)
                worst = maximum(worst, maximum(change, zero - change))
                put(messages, at, count, old + change * (1 - damping))
    store(fresh, 0, worst)
    return fresh[:WIDTH].max()


@compiled
def deliver(messages: np.ndarray, field: np.ndarray, homes: np.ndarray, rows: np.ndarray) -> None:
    """Add the messages to the field."""
    for p in range(len(homes)):
        for level in range(rows[p + 1] - rows[p]):
            said, logits = messages[rows[p] + level], field[level:]
            for column in range(len(said)):
                logits[np.uint32(homes[p, column])] += said[column]
