"""Matrix products on the thread pool: sums of rows where one side is sparse, and BLAS where it is not."""

import sys
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from mrfdsl.resources import parallel_map, spans
lazy from mrfdsl.kernels.rows import sum_rows
lazy from mrfdsl.kernels.turning import turn

_TASK = 5_000_000  # multiply-adds that are worth handing to a thread
_LEAD = 3_000_000  # those that the first task does before another thread has woken
_TILE = 32
_PICKS_TO_GROUP, _DEEPEST_GROUPED = 8.0, 1024  # the sums of a deeper tile would leave the second-level cache
_CACHED = 4096  # numbers in each of 64 rows that are turned together


class Rows(NamedTuple):
    """A sparse matrix. Row r holds `gains` (or ones) in the columns `picked[first[r]:first[r + 1]]`.

    With `levels`, it stands for the matrix that has those two numbers in place of its zeros and ones.
    If it is `grouped`, the pick 16 g + s stands for a one in each column 4 g + k for which s has the bit k.
    """

    first: np.ndarray
    picked: np.ndarray
    gains: np.ndarray = np.empty(0, np.float32)
    levels: tuple[float, float] = (0, 1)
    grouped: bool = False

    def cost(self, depth: int) -> float:
        """Of a product with one column of `depth` numbers, in picks."""
        return len(self.picked) + (grouping_cost(depth) if self.grouped else 0)


def grouping_cost(depth: int) -> float:
    """What the sums of subsets cost a `grouped` product with a matrix of `depth` rows, in picks."""
    return _PICKS_TO_GROUP * depth if depth <= _DEEPEST_GROUPED else np.inf


def _cuts(columns: int, work: float) -> list[slice]:
    """Cut `columns` evenly into whole tiles, in a number of tasks that is a power of two."""
    if work < 2 * _TASK:
        return [slice(0, columns)]
    tiles = -(-columns // _TILE)
    tasks = min(1 << (int(work / _TASK).bit_length() - 1), 32, tiles)
    lead = _LEAD / work
    ends = (min(round(tiles * (lead + (1 - lead) * k / tasks)) * _TILE, columns) for k in range(1, tasks))
    return [slice(*pair) for pair in pairwise([0, *ends, columns]) if pair[0] < pair[1]]


def product(
    left: Rows | np.ndarray, right: np.ndarray, turned: bool = False, add_to: np.ndarray | None = None, every: int = 1
) -> np.ndarray:
    """`left @ right`, or its transpose if `turned`, in C order. `Rows` needs a float32 `right`.

    Given `add_to`, the result is added to its first rows, of which only one in `every` counts.
    """
    rows, columns = len(left.first) - 1 if isinstance(left, Rows) else len(left), right.shape[1]
    out = np.empty((columns, rows) if turned else (rows, columns), right.dtype) if add_to is None else add_to
    if isinstance(left, Rows) and left.levels == (0, 1):
        right_turned = not right.flags.c_contiguous
        dense = np.ascontiguousarray(right.T if right_turned else right)
        target = out.reshape(-1), every * out.shape[1], turned, add_to is not None
        arguments = left.first, left.picked, left.gains, left.grouped, dense, right_turned, *target
        cuts = _cuts(columns, 2 * left.cost(len(right)) * columns)
        parallel_map(lambda cut: sum_rows(*arguments, cut.start, cut.stop), cuts)
        return out
    result = out[::every][:columns].T if turned else out[::every][:rows]
    if isinstance(left, Rows):
        _two_valued(left, right, turned, result, add_to is not None)
        return out

    def multiply(cut: slice) -> None:
        if add_to is None:
            operation = np.multiply if len(right) == 1 else np.matmul  # `matmul` keeps an outer product from BLAS
            operation(left, right[:, cut], out=result[:, cut])
        else:
            result[:, cut] += (right[:, cut].T @ left.T).T if turned else left @ right[:, cut]

    parallel_map(multiply, _cuts(columns, left.size * columns))
    return out


def _two_valued(left: Rows, right: np.ndarray, turned: bool, result: np.ndarray, add: bool) -> None:
    """The matrix is `low` everywhere, plus `high − low` times its zeros and ones."""
    low, high = left.levels
    found = product(left._replace(levels=(0, 1)), right, turned)
    found *= high - low
    untouched = np.full(len(right), low, right.dtype) @ right
    if add:
        result += (found.T if turned else found) + untouched
    else:
        np.add(found.T if turned else found, untouched, out=result)


def transposed(array: np.ndarray, out: np.ndarray | None = None) -> np.ndarray:
    """`array.T` in C order. NumPy copies a number at a time, but that is over before Numba would have loaded."""
    result = np.empty(array.shape[::-1], array.dtype) if out is None else out
    if array.size < 16 * _CACHED:
        result[:] = array.T
        return result
    cuts = spans(len(array), 2 * _TILE * (1 + _CACHED // (array.shape[1] + 1)))
    if array.dtype == result.dtype and array.flags.c_contiguous and "numba" in sys.modules:
        parallel_map(lambda cut: turn(array, result, cut.start, cut.stop), cuts)
    else:
        parallel_map(lambda cut: np.copyto(result[:, cut], array[cut].T, "unsafe"), cuts)
    return result
