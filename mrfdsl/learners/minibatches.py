"""Minibatches as a pure function of the key and the update's number, so that a fit can resume anywhere."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import count, islice

import numpy as np

from mrfdsl.family.state import State
from mrfdsl.family.structure import Batch
from mrfdsl.learners.problem import Problem
from mrfdsl.resources import parallel_map, spans

_MOST_REPEATS = 16  # an epoch has at most this many draws for each distinct example
_VISIT = 16  # minibatches that are drawn from a stored batch each time that it is unpacked


def _draws(problem: Problem, size: int) -> int:
    """How many examples an epoch takes: as many as the data stands for, within reason."""
    lanes = sum(batch.lanes for batch in problem.batches)
    return round(np.clip(problem.total, lanes, max(_MOST_REPEATS * lanes, 1000 * size)))


def updates_per_epoch(problem: Problem, size: int) -> int:
    return len(problem.batches) if problem.conditional else -(-_draws(problem, size) // size)


def minibatches(problem: Problem, size: int, start: int) -> Iterator[tuple[int, Batch]]:
    """From update `start` on: the number of a batch, and some of its examples, with weights that sum to about 1.

    Where examples stand side by side, a minibatch is one whole batch.
    """
    sampled = not problem.conditional and len(problem.batches) > 1
    done, skip = divmod(start, _VISIT if sampled else updates_per_epoch(problem, size))
    return islice((item for number in count(done) for item in _round(problem, size, number)), skip, None)


def _turned(array: np.ndarray) -> np.ndarray:
    """The transpose, copied a block at a time, which keeps it within the cache."""
    turned = np.empty(array.shape[::-1], array.dtype)
    parallel_map(lambda run: np.copyto(turned[run], array[:, run].copy().T), spans(len(turned), 512))
    return turned


def _round(problem: Problem, size: int, number: int) -> Iterator[tuple[int, Batch]]:
    """An epoch or, where the data is in chunks, a visit to one of them."""
    rng, batches = (problem.key / "epoch" / number).generator(), problem.batches
    if problem.conditional:
        for k in rng.permutation(len(batches)).tolist():
            batch = batches[k].loaded()
            yield k, Batch(batch.structure, batch.state, batch.weight * len(batches) / problem.total)
        return
    k = int(rng.choice(len(batches), p=[batch.total / problem.total for batch in batches]))
    batch, draws = batches[k].loaded(), _VISIT * size if len(batches) > 1 else _draws(problem, size)
    # Evenly spaced draws take each example as often as its weight says, give or take one.
    marks, state = (np.arange(draws) + rng.random()) * (batch.total / draws), batch.state
    lanes = rng.permutation(np.minimum(np.searchsorted(batch.weight[0].cumsum(), marks, "right"), state.lanes - 1))
    by_lane = state.codes.T, state.reals.T
    if draws >= state.lanes:
        by_lane = state.derived("by lane", lambda: (_turned(state.codes), _turned(state.reals)))
    for run in np.array_split(lanes, -(-draws // size)):
        taken = State(*(np.ascontiguousarray(rows[run].T) for rows in by_lane))
        yield k, Batch(batch.structure, taken, np.full((1, len(run)), 1 / len(run)))
