"""Compiling loops with Numba, which a small job never has to import."""

from collections.abc import Callable
from contextlib import suppress
from functools import cache, cached_property, update_wrapper
from importlib import import_module
from typing import Any

# Every fast-math freedom except assuming that there are no infinities or NaNs.
_FAST_MATH = {"nsz", "arcp", "contract", "afn", "reassoc"}
_INTERPRETED_STEPS = 20_000


def compiled(function: Callable[..., Any]) -> Any:
    """`function` in machine code, free of the GIL, and cached on disk where a folder is writable."""
    import numba

    dispatcher = numba.njit(nogil=True, fastmath=_FAST_MATH, error_model="numpy")(function)
    with suppress(RuntimeError):
        dispatcher.enable_caching()
    return dispatcher


def inlined(function: Callable[..., Any]) -> Any:
    """A helper that compiled functions call."""
    import numba

    return numba.njit(forceinline=True, fastmath=_FAST_MATH, error_model="numpy")(function)


@cache
def vectorised(module: str) -> Any:
    """A module of vector kernels. Importing one imports Numba, so that waits until it is needed."""
    return import_module(f"mrfdsl.kernels.{module}")


class kernel:
    """A self-contained loop, which the interpreter runs until compiling it would pay.

    Call it as `loop(steps)(*arguments)`, where `steps` is roughly how often its innermost line runs.
    It must give the same result either way.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        self._steps = 0.0
        update_wrapper(self, function)

    @cached_property
    def _compiled(self) -> Any:
        return compiled(self._function)

    def __call__(self, steps: float) -> Callable[..., Any]:
        self._steps += steps
        return self._function if self._steps < _INTERPRETED_STEPS else self._compiled
