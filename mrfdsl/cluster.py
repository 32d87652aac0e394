"""Dask's distributed scheduler as a place to run tasks. This needs the extra `cluster`."""

import logging
import re
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any

from mrfdsl.errors import ClusterError, Error, OptionError
from mrfdsl.resources import limits

_PATIENCE = 20  # seconds to wait for a scheduler, or for a first worker


@dataclass(frozen=True, eq=False)
class Kept:
    """A value that stays on a worker. If that worker dies, another makes it again. Calling this fetches it."""

    future: Any

    def __call__(self) -> Any:
        with _reporting():
            return self.future.result()


@dataclass(frozen=True, eq=False)
class Cluster:
    client: Any
    width: int  # how many tasks run at once

    def keep(self, function: Callable[..., Any], *arguments: Any) -> Kept:
        """Start `function(*arguments)` on a worker. Arguments that are `Kept` stand for their values."""
        places = [k for k, argument in enumerate(arguments) if isinstance(argument, Kept)]
        task = _Task(function, [None if k in places else argument for k, argument in enumerate(arguments)], places)
        with _reporting(), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            return Kept(self.client.submit(task, *(arguments[k].future for k in places), pure=False))

    def gather(self, values: Sequence[Kept]) -> list[Any]:
        with _reporting():
            return self.client.gather([value.future for value in values])


@dataclass(frozen=True, eq=False)
class _Task:
    """Hides the arguments from Dask, which would search them. A task has one of its worker's threads."""

    function: Callable[..., Any]
    arguments: list[Any]
    places: list[int]

    def __call__(self, *kept: Any) -> Any:
        values = dict(zip(self.places, kept, strict=True))
        with limits(threads=1):
            return self.function(*(values.get(k, argument) for k, argument in enumerate(self.arguments)))


@contextmanager
def _reporting() -> Iterator[None]:
    from distributed import KilledWorker
    from distributed.client import ClosedClientError

    try:
        yield
    except KilledWorker:
        raise ClusterError("One task killed each worker that it ran on. Give the workers more memory.") from None
    except (CancelledError, ClosedClientError, OSError) as error:
        if isinstance(error, Error):
            raise
        raise ClusterError("The cluster's scheduler is gone. Start it again, and go on with --resume.") from None


@contextmanager
def connected(target: Any) -> Iterator[Cluster]:
    """`target` is a scheduler's address, `local:N`, or a Dask client, which is left open."""
    try:
        from distributed import Client, LocalCluster
    except ImportError:
        raise OptionError('--cluster needs Dask. Install mrfdsl with its extra: pip install ".[cluster]".') from None
    with ExitStack() as stack:
        client = target
        if not isinstance(target, Client):
            if local := re.fullmatch(r"local:([1-9]\d*)", str(target)):
                options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": logging.CRITICAL}
                target = stack.enter_context(
                    LocalCluster(n_workers=int(local[1]), threads_per_worker=1, memory_limit=0, **options)
                )
            logger = logging.getLogger("distributed")
            stack.callback(logger.setLevel, logger.level)
            logger.setLevel(logging.CRITICAL)  # what goes wrong is reported once, as a ClusterError
            try:
                client = stack.enter_context(Client(target, timeout=_PATIENCE, set_as_default=False))
            except OSError, ValueError, TypeError:
                raise ClusterError(
                    f"No Dask scheduler answers at '{target}'. Give its address, such as tcp://head:8786, or local:N."
                ) from None
        try:
            client.wait_for_workers(1, timeout=_PATIENCE)
        except TimeoutError:
            raise ClusterError("The cluster has no workers. Start some with `dask worker ADDRESS`.") from None
        yield Cluster(client, sum(client.nthreads().values()))
