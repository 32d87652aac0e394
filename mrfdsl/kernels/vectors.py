"""Arithmetic on long vectors: in pieces that stay in the cache, on the thread pool, and summed in float64."""

from collections.abc import Callable
from typing import Any

import numpy as np

from mrfdsl.resources import parallel_map, spans

_PIECE = 1 << 15
_TASK = 1 << 18


def piecewise(function: Callable[[slice], Any], size: int) -> list[Any]:
    """`function` of each piece of `range(size)`, in order."""
    if size <= _PIECE:
        return [function(slice(0, size))]

    def run(task: slice) -> list[Any]:
        return [function(slice(at, min(at + _PIECE, task.stop))) for at in range(task.start, task.stop, _PIECE)]

    tasks = 1 << (size // _TASK).bit_length()
    return [*results for results in parallel_map(run, spans(size, -(-size // tasks)))]


def dot(a: np.ndarray, b: np.ndarray) -> float:
    return sum(piecewise(lambda piece: float(a[piece] @ b[piece]), len(a)))


def scaled_sum(a: np.ndarray, factor: float, b: np.ndarray, out: np.ndarray | None = None) -> np.ndarray:
    """a + factor × b."""
    result = np.empty_like(a) if out is None else out
    piecewise(lambda piece: np.add(a[piece], b[piece] * float(factor), out=result[piece]), len(a))
    return result


def copied(a: np.ndarray) -> np.ndarray:
    result = np.empty_like(a)
    piecewise(lambda piece: np.copyto(result[piece], a[piece]), len(a))
    return result


def combine(operation: np.ufunc, a: np.ndarray, b: np.ndarray, out: np.ndarray | None = None) -> np.ndarray:
    result = np.empty_like(a) if out is None else out
    piecewise(lambda piece: operation(a[piece], b[piece], out=result[piece]), len(a))
    return result
