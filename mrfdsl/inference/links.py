"""Each variable's view of its cliques, in the flat form that the Gibbs kernels read."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from math import prod

import numpy as np

from mrfdsl.family.state import Layout
from mrfdsl.family.structure import Potentials
from mrfdsl.family.tables import Tables
lazy from mrfdsl.kernels import blankets

_MOST_STATES = 256  # of a blanket: one byte
_MOST_LEVELS, _MOST_LIMITS = 16, 1 << 23
_DRAWS_PER_STATE = 64


@dataclass(frozen=True, eq=False)
class Links:
    """See `kernels.gibbs.sweep` for the arrays."""

    layout: Layout
    blocks: Sequence[Tables]

    @cached_property
    def lists(self) -> tuple[np.ndarray, ...]:
        """`first`, `starts`, `reach` and `neighbours`."""
        owners = [np.empty(0, np.int32)]
        starts = [np.empty(0, int)]
        counts = [np.empty(0, int)]
        others = [np.empty(0, np.int32)]
        at = 0
        for block in self.blocks:
            for place, levels in enumerate(block.shape):
                size = prod(block.shape) // (2 if levels == 2 else 1)
                owners.append(block.scopes[:, place])
                starts.append(at + block.which.astype(np.int64) * size)
                counts.append(np.full(len(block.which), len(block.shape) - 1))
                others.append(np.delete(block.scopes, place, 1).ravel())
                at += block.map.shape[0] * size
        owner, start, count, other = map(np.concatenate, (owners, starts, counts, others))
        order = np.argsort(owner, kind="stable")
        first = np.append(0, np.bincount(owner, minlength=self.layout.discrete).cumsum())
        reach = np.append(0, count[order].cumsum())
        neighbours = other[np.repeat((count.cumsum() - count)[order] - reach[:-1], count[order]) + np.arange(reach[-1])]
        return (
            first.astype(np.uint64),
            start[order].astype(np.uint64),
            reach.astype(np.uint64),
            neighbours.astype(np.uint32),
        )

    def tables(self, potentials: Potentials, softness: float) -> np.ndarray:
        """Each table once for each of its places, as `[level there, state of the others]`."""

        def turn() -> np.ndarray:
            pieces = [np.empty(0, np.float32)]
            for block, tables in zip(self.blocks, potentials.tables(self.blocks), strict=True):
                finite = tables if block.map.finite else np.where(tables == -np.inf, -softness, tables)
                for place, levels in enumerate(block.shape):
                    own = finite.transpose(0, place + 1, *(p + 1 for p in range(len(block.shape)) if p != place))
                    pieces.append((own[:, 1] - own[:, 0] if levels == 2 else own - own.max(1, keepdims=True)).ravel())
            with np.errstate(over="ignore"):  # a fit that diverges says so itself
                return np.concatenate(pieces, dtype=np.float32)

        return potentials.derived((self, softness), turn)

    def worth_tabulating(self, draws: int) -> bool:
        """Whether all the blankets are small, and `draws` for each variable would pay for listing their states."""
        return draws >= _DRAWS_PER_STATE and draws >= _DRAWS_PER_STATE * self._blankets[1]

    def tabulated(self, potentials: Potentials, softness: float) -> tuple[np.ndarray, ...]:
        """`reach`, `neighbours`, `places` and `limits` of `kernels.blankets.sweep`."""

        def tabulate() -> tuple[np.ndarray, ...]:
            (first, _, reach, neighbours), (places, _) = self.lists, self._blankets
            tables = self.tables(potentials, softness)
            limits = blankets.tabulate(self.layout.levels, *self.lists, tables, places)
            return reach[first], neighbours, places, limits

        return potentials.derived((self, softness, "tabulated"), tabulate)

    @cached_property
    def _blankets(self) -> tuple[np.ndarray, float]:
        """Where each variable's limits begin, and the mean states of a blanket: infinite if they are too many."""
        (first, _, reach, neighbours), levels = self.lists, self.layout.levels
        bits = np.diff(np.append(0, np.log2(levels)[neighbours].cumsum())[reach[first]])
        states = np.rint(np.exp2(np.minimum(bits, 16))).astype(np.int64)
        places = np.append(0, (states * (levels - 1)).cumsum())
        small = states.max() <= _MOST_STATES and levels.max() <= _MOST_LEVELS and places[-1] <= _MOST_LIMITS
        return places, states.mean() if small else np.inf
