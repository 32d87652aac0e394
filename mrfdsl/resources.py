"""The threads, the memory and the cluster that a job may use."""

import os
import re
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from functools import cache, lru_cache
from importlib import import_module
from typing import Any

import psutil
from threadpoolctl import ThreadpoolController

from mrfdsl.errors import LimitError, OptionError

_UNITS = {"": 1, "k": 10**3, "m": 10**6, "g": 10**9, "t": 10**12}
_SHARE_OF_FREE_MEMORY = 0.8
_ALWAYS_AFFORDABLE = 10**7
_REMEMBERED = 0.05  # seconds for which the free memory is taken to stay the same

_threads: ContextVar[int | None] = ContextVar("threads", default=None)
_memory: ContextVar[int | None] = ContextVar("memory", default=None)
_cluster: ContextVar[Any] = ContextVar("cluster", default=None)


class _OneBlasThread:
    """Keeps BLAS's own threads out of the pool's way for as long as any job is running."""

    def __init__(self) -> None:
        self._lock, self._jobs = threading.RLock(), 0
        self._limits: list[Any] = []

    def _hold(self) -> None:
        """NumPy and SciPy each bring a BLAS, which can be found only once it is loaded."""
        with self._lock:
            if self._jobs:
                self._limits.append(_libraries("scipy.linalg" in sys.modules).limit(limits=1, user_api="blas"))

    def load_scipy(self) -> None:
        """Call this before using SciPy's BLAS."""
        import_module("scipy.linalg")
        self._hold()

    def __enter__(self) -> None:
        with self._lock:
            self._jobs += 1
            if self._jobs == 1:
                self._hold()

    def __exit__(self, *_: Any) -> None:
        with self._lock:
            self._jobs -= 1
            while self._limits and not self._jobs:
                self._limits.pop().restore_original_limits()


@cache
def _libraries(with_scipy: bool) -> Any:
    import_module("numpy")
    return ThreadpoolController()


ONE_BLAS_THREAD = _OneBlasThread()


@contextmanager
def limits(threads: int | None = None, max_memory: int | str | None = None) -> Iterator[None]:
    """Hold the work inside to `threads` threads and `max_memory` (bytes, or a size such as "4GB")."""
    if threads is not None and threads < 1:
        raise OptionError(f"threads must be at least 1, not {threads}.")
    budget = _memory.get() if max_memory is None else _parse_size(max_memory)
    with _threads.set(threads or _threads.get()), _memory.set(budget), ONE_BLAS_THREAD:
        yield


@contextmanager
def on_cluster(cluster: Any) -> Iterator[None]:
    """Send the sums and the independent tasks inside to a `mrfdsl.cluster.Cluster`."""
    with _cluster.set(cluster):
        yield


def current_cluster() -> Any:
    return _cluster.get()


def memory_budget() -> int:
    return _memory.get() or int(_SHARE_OF_FREE_MEMORY * _free_memory(time.monotonic() // _REMEMBERED))


@lru_cache(1)
def _free_memory(moment: float) -> int:
    """Asking takes long enough to matter in every iteration of a fit."""
    return psutil.virtual_memory().available


def require_memory(size: float, what: str, remedy: str) -> None:
    """Refuse `what` if `size` bytes are past the budget. Call this before allocating."""
    if (size > _ALWAYS_AFFORDABLE or _memory.get()) and size > (budget := memory_budget()):
        raise LimitError(
            f"{what} would need {format_size(size)} of memory, and the budget is {format_size(budget)}. "
            f"{remedy}, or raise --max-memory."
        )


def format_size(size: float) -> str:
    prefix, unit = next((p for p in reversed(_UNITS.items()) if size >= p[1]), ("", 1))
    return f"{size / unit:.3g} {prefix.upper()}B"


def _parse_size(size: int | str) -> int:
    match = re.fullmatch(r"(\d+\.?\d*)\s*([kmgt]?)(?:i?b)?", str(size).strip().lower())
    if not match or not float(match[1]):
        raise OptionError(f"'{size}' is not a memory size. Write it as 500MB or 4GB.")
    return int(float(match[1]) * _UNITS[match[2]])


def thread_count() -> int:
    return _threads.get() or _cores()


@cache
def _cores() -> int:
    return os.process_cpu_count() or 1


@cache
def _pool(workers: int, process: int) -> ThreadPoolExecutor:
    """Keyed by process, because a forked child inherits a pool but none of its threads."""
    return ThreadPoolExecutor(workers, thread_name_prefix="mrfdsl")


def parallel_map[Item, Result](function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """`[function(item) for item in items]`, shared between this thread and the pool.

    Cut work into items by its size alone, never by the thread count, so that results do not
    depend on the latter. A call from inside `function` runs in place.
    """
    if len(items := list(items)) < 2 or (threads := thread_count()) < 2:
        return [function(item) for item in items]
    pending = list(enumerate(items))[::-1]
    results: dict[int, Result] = {}

    def drain() -> None:
        _threads.set(1)
        try:
            while True:
                try:
                    position, item = pending.pop()
                except IndexError:
                    return
                results[position] = function(item)
        finally:
            pending.clear()

    pool = _pool(threads - 1, os.getpid())
    helpers = [pool.submit(copy_context().run, drain) for _ in range(min(threads, len(pending)) - 1)]
    copy_context().run(drain)
    for helper in helpers:
        if not helper.cancel():
            helper.result()
    return [results[position] for position in range(len(results))]


def beside[Result](function: Callable[[], Result]) -> Callable[[], Result]:
    """Start `function` on the pool, if there is one. What this returns waits for its result."""
    if (threads := thread_count()) < 2:
        return function
    future = _pool(threads - 1, os.getpid()).submit(copy_context().run, function)
    return lambda: function() if future.cancel() else future.result()


def spread[Item, Result](function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """`parallel_map` for tasks that are long and independent, and so can go to a cluster if there is one."""
    if (cluster := current_cluster()) is None:
        return parallel_map(function, items)
    shared = cluster.keep(lambda: function)
    return cluster.gather([cluster.keep(lambda own, item: own(item), shared, item) for item in items])


def spans(total: int, size: int) -> list[slice]:
    """Consecutive slices of at most `size` that cover `range(total)`."""
    if 0 < total <= size:
        return [slice(0, total)]
    return [slice(start, min(start + size, total)) for start in range(0, total, size)]
