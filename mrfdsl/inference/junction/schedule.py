"""From an elimination order to the tape of contractions that carries it out."""

from dataclasses import dataclass

import numpy as np

from mrfdsl.family.network import Network
from mrfdsl.inference.incidence import flatten
from mrfdsl.kernels.buckets import ALIGNED, contractions, offsets
from mrfdsl.kernels.tapes import ALIKE, LONG, MATRIX, MIXED, SLACK, WIDE, Tape

_MOST_CELLS = 4e9  # the tape's addresses have 32 bits
_LINE = 16  # cells
_STEP_COST = 8  # what starting a contraction costs, in cells
_LEAST_ROWS, _MOST_ROWS = 4, 256  # in one run
_LEAST_MATRIX, _LEAST_ALIKE, _LEAST_WIDE = 16, 8, 1024  # cells


@dataclass(frozen=True, eq=False)
class Schedule:
    """The groups' tables lie end to end, then a single one, then the results of the tape."""

    tape: Tape | None  # None where its tables could not be addressed
    table: np.ndarray  # [factor]: which table it reads, counting through all groups
    part: np.ndarray  # [factor]
    cells: float  # in all tables, with the slack after them
    cost: float

    @property
    def long(self) -> bool:
        return self.cost >= LONG


def schedule(network: Network, order: np.ndarray) -> Schedule:
    """Sum out the variables of `order`, and read all others from the evidence.

    Contractions are sorted by their depth in the tree, so that those which could run at once, and
    multiply vectors by the same table, stand together as one matrix product.
    """
    start, variable, stride, table, home = flatten(network)
    rank = np.full(len(network.levels), -1, np.int32)
    rank[order] = np.arange(len(order))
    axis_rank, first = rank[variable], len(table) + 1
    steps, rows, row_start = contractions(len(variable) + len(order))(
        start, axis_rank, stride, network.levels[order].astype(np.int64)
    )
    left, right, summed, bucket, pattern, depth = steps.T
    part = network.part[variable[start[:-1]]]

    pattern_cells = np.multiply.reduceat(rows[:, 0], row_start[:-1])
    cells = (pattern_cells // rows[row_start[:-1], 0])[pattern]
    total = float(home[-1] + 1 + cells.sum())
    cost = float(pattern_cells[pattern].sum() + _STEP_COST * len(steps))
    if total > _MOST_CELLS:
        return Schedule(None, table, part, total, cost)

    given = np.flatnonzero(axis_rank < 0)
    given_factor = np.searchsorted(start, given, side="right") - 1
    matrix = np.full(first + len(steps), -1, np.int64)
    matrix[: len(table)], matrix[given_factor] = table, -1
    left_is_vector = np.add.reduceat(rows[:, 1], row_start[:-1]) == 1
    suits = left_is_vector & (rows[row_start[:-1], 1] == 1) & (pattern_cells >= _LEAST_MATRIX)
    patterns, cell_offsets = offsets(np.sqrt(pattern_cells).sum())(rows, row_start)
    alike = (patterns[:, ALIGNED] == 1) & (pattern_cells >= _LEAST_ALIKE)
    shared = np.where(suits[pattern] & (summed >= 0), matrix[right], -1)
    long = cost >= LONG
    kind = np.select([long & (shared >= 0), long & alike[pattern] & (summed < 0)], [MATRIX, ALIKE], MIXED)
    wide = long & (cells >= _LEAST_WIDE)
    sequence, runs = _runs(depth, kind, (shared + 1) * len(patterns) + pattern, wide)
    states, inner = patterns[pattern[wide]][:, [0, 4]].astype(float).T
    homes = _homes(int(home[-1]) + 1, cells[sequence], runs[runs[:, 2] == WIDE, 0])
    total = float(homes[-1] + SLACK + 2 * (states * inner).max(initial=0))

    number = np.arange(first + len(steps))
    number[first + sequence] = number[first:].copy()
    step_part = np.append(network.part[order], 0)[bucket]
    step_part[bucket < 0] = part[right[bucket < 0]]
    kinds = set(runs[:, 2].tolist())
    tape = Tape(
        first=first,
        steps=np.stack([number[left], number[right], pattern, step_part], 1).astype(np.uint32).take(sequence, 0),
        summed=np.append(order, -1).astype(np.int32)[summed[sequence]],
        patterns=patterns,
        offsets=cell_offsets,
        runs=runs,
        home=np.concatenate([home, homes]).astype(np.uint32),
        given=np.stack([given_factor, variable[given], stride[given]], axis=1),
        columns=network.offsets,
        rows=True if {MATRIX, ALIKE} & kinds else None,
        wide=True if WIDE in kinds else None,
    )
    return Schedule(tape, table, part, total, cost)


def _homes(first: int, cells: np.ndarray, aligned: np.ndarray) -> np.ndarray:
    """Where each result begins, and then the slack. That and the `aligned` results begin on a cache line."""
    homes, marked = first + np.append(0, cells.cumsum()), np.append(aligned, len(cells))
    gaps = np.zeros_like(homes)
    gaps[marked] = -np.diff(homes[marked], prepend=0) % _LINE
    return homes + gaps.cumsum()


def _runs(depth: np.ndarray, kind: np.ndarray, likeness: np.ndarray, wide: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A sequence for the contractions, and its runs. Unless a run is MIXED, all in it have one `likeness`."""
    likeness = np.where(kind == MIXED, 0, likeness + 1)
    sequence = np.lexsort((likeness, depth))
    kind, likeness, depth, place = kind[sequence], likeness[sequence], depth[sequence], np.arange(len(sequence))
    begins = np.flatnonzero(np.diff(likeness, prepend=-1) | np.diff(depth, prepend=-1))
    lengths = np.diff(begins, append=len(place))
    kind[np.repeat(lengths < _LEAST_ROWS, lengths)] = MIXED
    kind[(kind == MIXED) & wide[sequence]] = WIDE
    opens = (kind == WIDE) | ((kind != MIXED) & ((place - np.repeat(begins, lengths)) % _MOST_ROWS == 0))
    cuts = np.flatnonzero(opens | (np.diff(kind, prepend=-1) != 0) | (np.diff(depth, prepend=-1) > 0))
    return sequence, np.stack([cuts, np.append(cuts, len(place))[1:], kind[cuts]], axis=1)
