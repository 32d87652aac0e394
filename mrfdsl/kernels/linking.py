"""Kernels that are written as several functions."""

from collections.abc import Callable
from functools import cache, cached_property
from types import FunctionType
from typing import Any

from mrfdsl.kernels.jit import compiled, inlined, kernel


class linked(kernel):
    """A `kernel` that may call the plain functions of its own module, which are compiled along with it."""

    @cached_property
    def _compiled(self) -> Any:
        return compiled(_link(self._function))


def _link(function: Callable[..., Any]) -> Callable[..., Any]:
    scope = dict(function.__globals__)
    for name in function.__code__.co_names:
        callee = scope.get(name)
        if isinstance(callee, FunctionType) and callee.__module__ == function.__module__:
            scope[name] = _helper(callee)
    return FunctionType(function.__code__, scope)


@cache
def _helper(function: Callable[..., Any]) -> Any:
    return inlined(_link(function))
