"""Minibatches as a pure function of the key and the update's number, so that a fit can resume anywhere."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import count, islice

import numpy as np

from mrfdsl.family.state import State
from mrfdsl.family.structure import Batch
from mrfdsl.learners.problem import Problem
from mrfdsl.resources import spans

_MOST_REPEATS = 16  # an epoch has at most this many draws for each distinct example


def _draws(problem: Problem, size: int) -> list[int]:
    """How many examples an epoch takes from each batch: as many as it stands for, within reason."""
    lanes = sum(batch.state.lanes for batch in problem.batches)
    epoch = np.clip(problem.total, lanes, max(_MOST_REPEATS * lanes, 1000 * size))
    return [max(round(epoch * batch.total / problem.total), 1) for batch in problem.batches]


def updates_per_epoch(problem: Problem, size: int) -> int:
    return (
        len(problem.batches)
        if problem.conditional
        else sum(-(-draws // size) for draws in _draws(problem, size))
    )


def minibatches(problem: Problem, size: int, start: int) -> Iterator[tuple[int, Batch]]:
    """From update `start` on: the number of a batch, and some of its examples with weights that average 1 in sum.

    Where examples stand side by side, a minibatch is one whole batch.
    """
    epoch, skip = divmod(start, updates_per_epoch(problem, size))
    everything = (item for number in count(epoch) for item in _epoch(problem, size, number))
    return islice(everything, skip, None)


def _epoch(problem: Problem, size: int, number: int) -> Iterator[tuple[int, Batch]]:
    rng = (problem.key / "epoch" / number).generator()
    draws = _draws(problem, size)
    for k in rng.permutation(len(draws)).tolist():
        batch = problem.batches[k]
        state, structure = batch.state, batch.structure
        if problem.conditional:
            yield k, Batch(structure, state, batch.weight * len(draws) / problem.total)
            continue
        # Evenly spaced draws take each example as often as its weight says, give or take one.
        marks = (np.arange(draws[k]) + rng.random()) * (batch.total / draws[k])
        lanes = rng.permutation(
            np.minimum(np.searchsorted(batch.weight[0].cumsum(), marks, "right"), state.lanes - 1)
        )
        by_lane = state.derived("by lane", lambda state=state: (state.codes.T.copy(), state.reals.T.copy()))  # type: ignore[misc]
        for run in spans(len(lanes), -(-len(lanes) // -(-len(lanes) // size))):
            taken = State(*(np.ascontiguousarray(rows[lanes[run]].T) for rows in by_lane))
            yield k, Batch(structure, taken, np.full((1, taken.lanes), 1 / taken.lanes))
