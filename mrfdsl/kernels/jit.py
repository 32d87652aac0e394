"""Compiling loops with Numba, which a small job never has to import."""

from collections.abc import Callable
from contextlib import suppress
from functools import cache, cached_property, update_wrapper
from types import FunctionType, LazyImportType
from typing import Any

lazy import numba

from mrfdsl.resources import ONE_BLAS_THREAD

# Every fast-math freedom except assuming that there are no infinities or NaNs.
_FAST_MATH = {"nsz", "arcp", "contract", "afn", "reassoc"}
_INTERPRETED_STEPS = 20_000
_ALLOCATING: set[Callable[..., Any]] = set()


def compiled(function: Callable[..., Any], fast: bool = True) -> Any:
    """`function` in machine code, free of the GIL, and cached on disk where a folder is writable.

    This imports Numba, so import a module of such functions with `lazy`.
    """
    ONE_BLAS_THREAD.load_scipy()  # Numba multiplies matrices with it
    dispatcher = numba.njit(nogil=True, fastmath=fast and _FAST_MATH, error_model="numpy")(function)
    with suppress(RuntimeError):
        dispatcher.enable_caching()
    return dispatcher


def inlined(function: Callable[..., Any], fast: bool = True, allocates: bool = False) -> Any:
    """A helper that only compiled functions can call.

    Unless it `allocates`, it only borrows its arrays: counting references would cost an atomic operation a call.
    """
    options: Any = {"forceinline": True, "_nrt": allocates, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    return numba.njit(fastmath=fast and _FAST_MATH, error_model="numpy", **options)(function)


class kernel:
    """A loop that the interpreter runs until compiling it would pay. It may call plain functions of this package.

    Call it as `loop(steps)(*arguments)`, where `steps` is roughly how often its innermost line runs. It is
    compiled without fast math, so that it rounds the same either way.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        self._steps = 0.0
        update_wrapper(self, function)

    @cached_property
    def _compiled(self) -> Any:
        return compiled(_linked(self._function), fast=False)

    def __call__(self, steps: float) -> Callable[..., Any]:
        self._steps += steps
        return self._function if self._steps < _INTERPRETED_STEPS else self._compiled


def _linked(function: Callable[..., Any]) -> Callable[..., Any]:
    """`function`, with compiled versions of the functions that it calls in their place."""
    scope = dict(function.__globals__)
    for name in function.__code__.co_names:
        callee = scope.get(name)
        if isinstance(callee, FunctionType) and callee.__module__.startswith(f"{__package__}."):
            scope[name] = helper(callee)
        elif isinstance(callee, LazyImportType):
            scope[name] = callee.resolve()
    return FunctionType(function.__code__, scope)


@cache
def helper(function: Callable[..., Any]) -> Any:
    """A plain function, as compiled ones can call it."""
    return inlined(_linked(function), fast=False, allocates=function in _ALLOCATING)


def allocating[Function: Callable[..., Any]](function: Function) -> Function:
    """Marks a `helper` that makes arrays or uses lists."""
    _ALLOCATING.add(function)
    return function
