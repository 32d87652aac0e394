"""Sorting the keyword arguments that many calls share."""

import secrets
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import fields
from functools import wraps
from numbers import Integral
from typing import Any

from mrfdsl.cluster import connected
from mrfdsl.data import DataOptions
from mrfdsl.errors import OptionError, listing, suggestion
from mrfdsl.resources import limits, on_cluster

DATA_OPTIONS = tuple(field.name for field in fields(DataOptions))
METHOD_OPTIONS = ("method", "seed", "sweeps", "chains", "steps", "damping", "max_iter", "tol")


@contextmanager
def resources(threads: int | None = None, max_memory: Any = None, cluster: Any = None) -> Iterator[None]:
    with ExitStack() as stack:
        stack.enter_context(limits(threads, max_memory))
        if cluster is not None:
            stack.enter_context(on_cluster(stack.enter_context(connected(cluster))))
        yield


def limited[Result](function: Callable[..., Result]) -> Callable[..., Result]:
    """Let `function` take `threads`, `max_memory` and `cluster`."""

    @wraps(function)
    def within_limits(
        *arguments: Any, threads: Any = None, max_memory: Any = None, cluster: Any = None, **options: Any
    ) -> Result:
        with resources(threads, max_memory, cluster):
            return function(*arguments, **options)

    return within_limits


def take(options: Mapping[str, Any], names: tuple[str, ...]) -> dict[str, Any]:
    return {name: value for name, value in options.items() if name in names and value is not None}


def refuse_others(options: Mapping[str, Any], *known: str) -> None:
    if name := next((name for name in options if name not in known), None):
        raise OptionError(
            f"There is no option '{name}' here. The options are {listing(known, 30)}.{suggestion(name, known)}"
        )


def chosen_seed(seed: Any) -> int:
    """`seed`, or a fresh one."""
    if seed is not None and not (isinstance(seed, Integral) and int(seed) >= 0):
        raise OptionError(f"The seed must be a whole number, 0 or more, not {seed!r}.")
    return secrets.randbits(32) if seed is None else int(seed)
