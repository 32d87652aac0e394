"""An objective is a sum over batches. Threads, chunks on disk and a cluster's workers are three ways to take it."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from mrfdsl.family.stored import PackedBatch, StoredBatch
from mrfdsl.family.structure import Batch
from mrfdsl.kernels.vectors import combine
from mrfdsl.resources import current_cluster, parallel_map, spans, thread_count

type Loss = Callable[[np.ndarray], tuple[float, np.ndarray]]  # from θ to a summed loss and its gradient
type Build = Callable[[Batch], Loss]

_CACHED_CELLS, _MOST_CELLS = 1 << 18, 1 << 25  # of a field
_TASK = 2_000_000  # operations that are worth handing to a thread


def over(batches: Sequence[Batch], build: Build) -> Loss:
    """Σ `build(batch)`. `build` may run on another machine, so it must not hold the data itself."""
    if cluster := current_cluster():
        return _on_workers(cluster, batches, build)
    return _summed([partial(_streamed, build, b) if isinstance(b, StoredBatch) else build(b) for b in batches])


def over_lanes(batches: Sequence[Batch], function: Callable[[Batch, np.ndarray], tuple[float, np.ndarray]]) -> Loss:
    """Σ `function(part, θ)` over runs of lanes that suit a thread."""
    return over(batches, lambda batch: _summed([partial(function, part) for part in cut(batch)]))


def cut(batch: Batch) -> list[Batch]:
    """Runs of lanes whose fields fit in the cache, unless the parameters are too many to go over so often."""
    structure, rows = batch.structure, batch.structure.layout.rows + 1
    cached = max(min(_CACHED_CELLS // rows, _TASK // structure.work), 32)
    lanes = max(min(max(cached, 8 * structure.size // rows), _MOST_CELLS // rows), 1)
    return _runs(batch, -(-batch.lanes // lanes))


def _runs(batch: Batch, count: int) -> list[Batch]:
    return [batch] if count == 1 else [batch.take(run) for run in spans(batch.lanes, -(-batch.lanes // count))]


def _added(results: Any, total: Any = None) -> Any:
    for value, gradient in results:
        total = (
            (value, gradient) if total is None else (total[0] + value, combine(np.add, total[1], gradient, total[1]))
        )
    return total


def _summed(losses: Sequence[Loss]) -> Loss:
    """On the thread pool, a few at a time, and added in their order."""

    def loss(theta: np.ndarray) -> tuple[float, np.ndarray]:
        total = None
        for some in spans(len(losses), max(2 * thread_count(), 10**7 // (len(theta) + 1))):
            total = _added(parallel_map(lambda own: own(theta), losses[some]), total)
        return total or (0.0, np.zeros_like(theta))

    return loss


def _streamed(build: Build, batch: Batch, theta: np.ndarray) -> tuple[float, np.ndarray]:
    return build(batch.loaded())(theta)


def _on_workers(cluster: Any, batches: Sequence[Batch], build: Build) -> Loss:
    """Each share of the data goes to a worker once. After that only θ and the gradients travel."""
    if sum(b.lanes for b in batches) < 2 or sum(b.lanes * b.structure.work for b in batches) < _TASK // 10:
        return _summed([build(batch.loaded()) for batch in batches])
    shares, local = [], []
    for batch in batches:
        if isinstance(batch, StoredBatch):
            shares.append(cluster.keep(_resident, build, batch.stored.fetch, batch.structure, batch.change))
        else:
            local += _runs(batch, -(-cluster.width // len(batches)))
    for first in range(min(cluster.width, len(local))):
        shares.append(cluster.keep(lambda own: _summed(list(map(build, own))), local[first :: cluster.width]))

    def loss(theta: np.ndarray) -> tuple[float, np.ndarray]:
        results = cluster.gather([cluster.keep(lambda share, at: share(at), share, theta) for share in shares])
        return _added((value, np.array(gradient)) for value, gradient in results)

    return loss


def _resident(build: Build, packed: PackedBatch, *rest: Any) -> Loss:
    return lambda theta: build(StoredBatch.opened(packed, *rest))(theta)
