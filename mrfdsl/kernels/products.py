"""Matrix products on the thread pool: sums of rows where one side is sparse, and BLAS where it is not."""

from dataclasses import dataclass, field

import numpy as np

from mrfdsl.resources import parallel_map, spans

_TASK = 12_000_000  # multiply-adds that are worth handing to a thread
_TILE = 32


@dataclass(frozen=True, eq=False)
class Rows:
    """A sparse matrix. Row r holds `gains` (or ones) in the columns `picked[first[r]:first[r + 1]]`."""

    first: np.ndarray
    picked: np.ndarray
    gains: np.ndarray = field(default_factory=lambda: np.empty(0, np.float32))


def _cuts(columns: int, work: float) -> list[slice]:
    """Cut `columns` into whole tiles, in a number of tasks that is a power of two."""
    tasks = min(1 << (max(int(work / _TASK), 1).bit_length() - 1), 32)
    return spans(columns, -(-columns // (tasks * _TILE)) * _TILE or 1)


def product(left: Rows | np.ndarray, right: np.ndarray, turned: bool = False) -> np.ndarray:
    """`left @ right`, or its transpose if `turned`, in C order. `Rows` needs a float32 `right`."""
    rows, columns = len(left.first) - 1 if isinstance(left, Rows) else len(left), right.shape[1]
    out = np.empty((columns, rows) if turned else (rows, columns), right.dtype)
    if isinstance(left, Rows):
        from mrfdsl.kernels.rows import sum_rows

        right_turned = not right.flags.c_contiguous
        dense = np.ascontiguousarray(right.T if right_turned else right)
        parallel_map(
            lambda cut: sum_rows(
                left.first, left.picked, left.gains, dense, right_turned, out, turned, cut.start, cut.stop
            ),
            _cuts(columns, 4 * len(left.picked) * columns),
        )
    else:
        result = out.T if turned else out
        parallel_map(
            lambda cut: np.matmul(left, right[:, cut], out=result[:, cut]),
            _cuts(columns, left.size * columns),
        )
    return out
