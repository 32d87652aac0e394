"""Minibatches as a pure function of the key and the update's number, so that a fit can resume anywhere."""

from collections.abc import Iterator
from itertools import count, islice

import numpy as np

from mrfdsl.family.state import State
from mrfdsl.family.structure import Batch
from mrfdsl.inference.conditionals import covering
from mrfdsl.kernels.products import transposed
from mrfdsl.learners.problem import Problem

_MOST_REPEATS = 16  # an epoch has at most this many draws for each distinct example
_POOLED_CHUNKS, _POOLED_UPDATES = 32, 512  # so that a sorted table still gives mixed minibatches


def _draws(problem: Problem, size: int) -> int:
    """How many examples an epoch takes: as many as the data stands for, within reason."""
    lanes = sum(batch.lanes for batch in problem.batches)
    return round(np.clip(problem.total, lanes, max(_MOST_REPEATS * lanes, 1000 * size)))


def updates_per_epoch(problem: Problem, size: int) -> int:
    return len(problem.batches) if problem.conditional else -(-_draws(problem, size) // size)


def minibatches(problem: Problem, size: int, start: int) -> Iterator[tuple[int, Batch, Batch]]:
    """From update `start` on: a number, a batch, and some of its examples, with weights that sum to about 1.

    Where examples stand side by side, a minibatch is one whole batch, and the number tells which.
    """
    pooled = not problem.conditional and len(problem.batches) > 1
    done, skip = divmod(start, _POOLED_UPDATES if pooled else updates_per_epoch(problem, size))
    return islice((*_round(problem, size, number) for number in count(done)), skip, None)


def _round(problem: Problem, size: int, number: int) -> Iterator[tuple[int, Batch, Batch]]:
    """An epoch or, where the data is in chunks, a pass over a pool of examples from several of them."""
    rng, batches = (problem.key / "epoch" / number).generator(), problem.batches
    if problem.conditional:
        for k in rng.permutation(len(batches)).tolist():
            batch = batches[k].loaded()
            yield k, batches[k], Batch(batch.structure, batch.state, batch.weight * len(batches) / problem.total)
        return
    batch, draws = batches[0], _draws(problem, size)
    if len(batches) > 1:
        chosen = _evenly(np.array([batch.total for batch in batches]), _POOLED_CHUNKS, rng)
        chunks, each = (batches[k].loaded() for k in chosen), size * _POOLED_UPDATES // _POOLED_CHUNKS
        pool = State.join([chunk.state.take(_evenly(chunk.weight[0], each, rng)) for chunk in chunks])
        batch, draws = Batch(batch.structure, pool, np.ones((1, pool.lanes))), pool.lanes
    state = batch.state
    seen = covering(state.unknown_shares < 1)
    codes, reals = state.by_lane(seen), state.derived("by lane", lambda: transposed(state.reals))
    for runs in _even_runs(rng.permutation(_evenly(batch.weight[0], draws, rng)), size):
        lanes = runs.shape[1]
        blank, weight = batch.structure.layout.blank(lanes), np.full((1, lanes), 1 / lanes)
        for run in runs:
            taken = State(blank.codes.copy(), reals.take(run, 0).T.copy())
            transposed(codes.take(run, 0), taken.codes[seen])
            yield 0, batch, Batch(batch.structure, taken, weight)


def _even_runs(items: np.ndarray, most: int) -> list[np.ndarray]:
    """`items` in the fewest runs of at most `most`, as the rows of two matrices. The first's are longer by one."""
    length, longer = divmod(len(items), -(-len(items) // most))
    first, rest = np.split(items, [longer * (length + 1)])
    return [first.reshape(-1, length + 1), rest.reshape(-1, length)]


def _evenly(weights: np.ndarray, draws: int, rng: np.random.Generator) -> np.ndarray:
    """Evenly spaced draws take each item as often as its weight says, give or take one."""
    marks = (np.arange(draws) + rng.random()) * (weights.sum() / draws)
    return np.minimum(np.searchsorted(weights.cumsum(), marks, "right"), len(weights) - 1)
