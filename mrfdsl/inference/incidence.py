"""Which variables of a network meet, as the flat arrays that kernels walk."""

from dataclasses import dataclass
from itertools import combinations
from math import prod
from typing import NamedTuple

import numpy as np

from mrfdsl.family.network import Network
from mrfdsl.kernels.elimination import adjacency, breadth_first


class Axes(NamedTuple):
    """The factors of all groups in one list. Factor f has the axes from `start[f]` to `start[f + 1]`."""

    start: np.ndarray  # [factor + 1]
    variable: np.ndarray  # [axis]
    stride: np.ndarray  # [axis]
    table: np.ndarray  # [factor], counting through all groups
    home: np.ndarray  # [factor + 1]: its first cell when all tables lie end to end, and last their total


def flatten(network: Network) -> Axes:
    none = np.empty(0, np.int64)
    start, variable, stride, table, home = [none], [none], [none], [none], [none]
    axes = tables = cells = 0
    for group in network.groups:
        arity, size = len(group.shape), prod(group.shape)
        start.append(np.arange(axes, axes + group.scopes.size, arity))
        variable.append(group.scopes.ravel())
        stride.append(np.tile([prod(group.shape[k + 1 :]) for k in range(arity)], len(group.scopes)))
        table.append(group.which + np.int64(tables))
        home.append(group.which * np.int64(size) + cells)
        axes, tables, cells = axes + group.scopes.size, tables + group.count, cells + group.count * size
    start.append(np.array([axes]))
    home.append(np.array([cells]))
    return Axes(*(np.concatenate(pieces) for pieces in (start, variable, stride, table, home)))


def edges_of(network: Network) -> np.ndarray:
    """`[edge, 2]`: each pair of variables that share a factor, once for each such factor."""
    pairs = [
        group.scopes.take(list(combinations(range(len(group.shape)), 2)), axis=1).reshape(-1, 2)
        for group in network.groups
        if len(group.shape) > 1
    ]
    return np.concatenate([np.empty((0, 2), np.int32), *pairs], dtype=np.int32)


@dataclass(frozen=True, eq=False)
class Graph:
    """Vertex k stands for `variables[k]`, and is next to `neighbour[start[k]:start[k + 1]]`."""

    variables: np.ndarray
    start: np.ndarray
    neighbour: np.ndarray

    @classmethod
    def among(cls, chosen: np.ndarray, edges: np.ndarray) -> Graph:
        variables = np.flatnonzero(chosen)
        if len(variables) < len(chosen):
            vertex = np.cumsum(chosen, dtype=np.int32) - 1
            edges = vertex[edges.compress(chosen[edges[:, 0]] & chosen[edges[:, 1]], axis=0)]
        return cls(variables, *adjacency(len(edges) + len(variables))(edges, len(variables)))

    @property
    def size(self) -> int:
        return len(self.variables) + len(self.neighbour)

    def spreading_from(self, roots: np.ndarray) -> np.ndarray:
        """The vertices breadth first. `roots` lists them all, in the order in which to start afresh."""
        return breadth_first(self.size)(self.start, self.neighbour, roots.astype(np.int32))
