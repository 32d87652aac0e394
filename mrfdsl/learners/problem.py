"""What a learner is given, and what it gives back."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Protocol, runtime_checkable

import numpy as np

from mrfdsl.family.penalty import Penalty
from mrfdsl.family.state import State
from mrfdsl.family.stored import StoredBatch
from mrfdsl.family.structure import Batch
from mrfdsl.inference.keys import Key

type Terms = Callable[[np.ndarray], np.ndarray]  # from θ to the unweighted loss of each example

_PROBED = 2000  # examples


@dataclass(frozen=True, eq=False)
class Problem:
    """Weighted examples to fit. `hidden` marks, for each batch, the variables that are never observed."""

    batches: tuple[Batch, ...]
    hidden: tuple[np.ndarray, ...]
    penalty: Penalty
    arrays: tuple[slice, ...]  # where each declared parameter lies in θ
    key: Key
    conditional: bool = False  # whether each example has its own Z
    statistics: np.ndarray | None = None  # the mean of f(x), where that is given in place of examples
    unmerged: tuple[Batch, ...] | None = None  # row by row, where weights are fractional and so are not counts
    streamed: bool = False  # whether the batches after the first are stored elsewhere

    @property
    def size(self) -> int:
        return self.batches[0].structure.size

    @cached_property
    def total(self) -> float:
        """n: the sum of the weights."""
        return sum(batch.total for batch in self.batches)

    @cached_property
    def cells(self) -> float:
        """The sum of the weights of all the variables of all the examples."""
        if not self.conditional:
            return self.total * self.batches[0].structure.layout.variables
        return sum(float(batch.weight[batch.structure.layout.part].sum()) for batch in self.batches)

    @cached_property
    def has_hidden(self) -> bool:
        return any(mask.any() for mask in self.hidden)

    @property
    def has_reals(self) -> bool:
        return any(batch.structure.layout.reals for batch in self.batches)

    @property
    def precision(self) -> type:
        return self.batches[-1].structure.precision

    @property
    def complete(self) -> bool:
        return all(batch.complete for batch in self.batches)

    @property
    def weights(self) -> np.ndarray:
        """Of every example, in the order of `Terms`."""
        return np.concatenate([batch.weight.ravel() for batch in self.batches])

    def units(self) -> tuple[Problem, np.ndarray]:
        """The same problem, and how many independent cases each of its examples stands for."""
        if self.unmerged is None:
            return self, self.weights
        rows = replace(self, batches=self.unmerged)
        return rows, (rows.weights > 0).astype(float)

    def reweighted(self, weights: np.ndarray) -> Problem:
        """With other `weights`, and so with the same levels and parameters. The states are shared."""
        pieces = np.split(weights, np.cumsum([batch.weight.size for batch in self.batches])[:-1])
        batches = (replace(b, weight=w.reshape(b.weight.shape)) for b, w in zip(self.batches, pieces, strict=True))
        return replace(self, batches=tuple(batches), unmerged=None)

    def pruned(self) -> Problem:
        """Without the lanes and batches that have no weight."""
        kept = [k for k, batch in enumerate(self.batches) if batch.total > 0]
        batches = (self.batches[k].take(np.flatnonzero(self.batches[k].weight.any(0))) for k in kept)
        return replace(self, batches=tuple(batches), hidden=tuple(self.hidden[k] for k in kept))


@dataclass(frozen=True, eq=False)
class Step:
    """Where a fit stands. Its arrays may be overwritten by the next step."""

    theta: np.ndarray
    iteration: int = 0
    objective: float | None = None  # summed, with penalties
    gradient_norm: float | None = None
    converged: bool | None = None
    reason: str = ""  # why it stopped, in the last step
    planned: int | None = None  # how many iterations there will be, if that is known
    memory: Mapping[str, np.ndarray] = field(default_factory=dict)  # all else that resuming needs
    details: Mapping[str, Any] = field(default_factory=dict)  # for the summary; must suit JSON
    warm: Any = None  # what speeds up a next descent on a like problem; it is not saved


@runtime_checkable
class Learner(Protocol):
    """A frozen dataclass of options that can fit a problem."""

    @property
    def name(self) -> str: ...

    def steps(self, problem: Problem, start: Step) -> Iterator[Step]:
        """Go on from `start`: the model's own values at iteration 0, or a step yielded before."""


def option(default: Any, help: str) -> Any:
    """A learner's option, with the line that `mrfdsl learners` shows."""
    return field(default=default, metadata={"help": help})


def merged(batch: Batch) -> Batch:
    """Equal examples as one, with their weights added."""
    state = batch.state
    if state.lanes < 2 or len(state.reals) or not len(state.codes):
        return batch
    rows = np.ascontiguousarray(state.codes[(state.codes >= 0).any(1) | (np.arange(len(state.codes)) == 0)].T)
    _, first, same = np.unique(rows.view(f"V{rows[0].nbytes}")[:, 0], return_index=True, return_inverse=True)
    if len(first) == state.lanes:
        return batch
    return Batch(batch.structure, state.take(first), np.bincount(same, batch.weight[0])[None])


def worth_merging(batch: Batch) -> bool:
    """Whether a sample of the examples repeats enough to pay for sorting them all."""
    if batch.lanes <= 10 * _PROBED and batch.state.codes.size <= 1 << 22:
        return True
    probe = batch.take(np.arange(0, batch.lanes, batch.lanes // _PROBED + 1))
    return merged(probe).lanes < 0.98 * probe.lanes


def by_completeness(batches: Iterable[Batch]) -> tuple[list[Batch], list[Batch]]:
    """The lanes with no unknown cell, and the others. A stored batch stays whole."""
    complete, incomplete = [], []
    for batch in batches:
        if batch.complete:
            complete.append(batch)
        elif isinstance(batch, StoredBatch) or not (whole := batch.state.known.all(0)).any():
            incomplete.append(batch)
        else:
            complete.append(batch.take(np.flatnonzero(whole)))
            incomplete.append(batch.take(np.flatnonzero(~whole)))
    return complete, incomplete


def repeated(batch: Batch, state: State) -> Batch:
    """`state` holds several versions of each lane in a row, which share its weight."""
    times = state.lanes // batch.state.lanes
    return Batch(batch.structure, state, batch.weight.repeat(times, 1) / times)
