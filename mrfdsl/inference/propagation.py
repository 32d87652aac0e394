"""Loopy belief propagation: exact on trees, and an approximation elsewhere."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from math import prod

import numpy as np

from mrfdsl.errors import LimitError
from mrfdsl.family.network import Network
from mrfdsl.inference.beliefs import Beliefs
from mrfdsl.inference.incidence import Graph, edges_of, flatten
from mrfdsl.inference.messages import Messages, Stack, log_sum
from mrfdsl.kernels.decoding import FactorGraph, decode
from mrfdsl.resources import parallel_map, require_memory, spans

type Tables = Sequence[np.ndarray]

_BLOCK = 1 << 15  # message cells in one thread's turn
_ROUNDING = 1e-13  # no smaller residual can be asked for
_REMEDY = "Use fewer examples at once, or Gibbs sampling"
_quietly = partial(np.errstate, divide="ignore", invalid="ignore", under="ignore", over="ignore")


@dataclass(frozen=True, eq=False)
class Run:
    """How the iteration ended. `residual` is the most that a log-message was still off its update."""

    iterations: int
    residual: float
    converged: bool


@dataclass(frozen=True, eq=False)
class LoopyBeliefs(Beliefs):
    run: Run


@dataclass(frozen=True, eq=False)
class _FixedPoint:
    field: np.ndarray  # [lane, column]: each variable's own factors and evidence, plus its messages
    blocks: list[tuple[int, slice, Messages]]  # each with its group, and its factors within that
    run: Run


@dataclass(frozen=True, eq=False)
class BeliefPropagation:
    """All messages are updated at once, and each keeps the share `damping` of its old logarithm.

    Arguments are as for `JunctionTree`. A log Z of minus infinity proves a part impossible, but not the reverse.
    """

    network: Network
    damping: float = 0.5
    max_iter: int = 1000
    tol: float = 1e-8

    def expect(
        self,
        tables: Tables,
        evidence: np.ndarray | None = None,
        weight: np.ndarray | None = None,
        marginals: bool = True,
        counts: bool = False,
    ) -> LoopyBeliefs:
        """Bethe's ln Z = Σ_f ln Z_f + Σ_v (1 − degree_v) ln Z_v, where each Z normalises a belief."""
        network = self.network
        with _quietly():
            point = self._iterate(tables, evidence, maximum=False)
            field, first = point.field, network.offsets[:-1]
            log_z_v = np.logaddexp.reduceat(field, first, axis=1)
            log_z_f = parallel_map(lambda item: _log_total(item[2].beliefs(point.field)), point.blocks)
            log_z = self._by_part(slice(None), np.where(log_z_v > -np.inf, (1 - self._degree) * log_z_v, -np.inf))
            for (g, factors, _), own in zip(point.blocks, log_z_f, strict=True):
                log_z += self._by_part(network.groups[g].scopes[factors, 0], own)
            possible = (log_z > -np.inf)[:, network.part]
            beliefs = np.exp(field - np.where(possible, log_z_v, np.inf).repeat(network.levels, axis=1))
            sums = None
            if counts:
                weights = possible * (1.0 if weight is None else weight.T[:, network.part])
                totals = self._counts(point, beliefs, log_z_f, weights)
                sums = [total.astype(table.dtype, copy=False) for total, table in zip(totals, tables, strict=True)]
        return LoopyBeliefs(log_z.T, beliefs.T if marginals else None, sums, point.run)

    def maximise(self, tables: Tables, evidence: np.ndarray | None = None) -> np.ndarray:
        """Good states `[variable, lane]` by max-product."""
        graph, order = self._decoder
        with _quietly():
            point = self._iterate(tables, evidence, maximum=True)
            lanes = len(point.field)
            require_memory(16.0 * lanes * graph.home[-1], "Decoding", "Ask about fewer examples at once")
            cells = [np.moveaxis(b.beliefs(point.field), (-2, -1), (0, 1)) for _, _, b in point.blocks]
        beliefs = np.concatenate([np.empty((lanes, 0)), *(own.reshape(lanes, -1) for own in cells)], axis=1)
        strict = any(table.min(initial=0) == -np.inf for table in tables)
        field, read = point.field, decode(beliefs.size)
        states = np.stack(parallel_map(lambda k: read(graph, order, field[k], beliefs[k], strict), range(lanes)), 1)
        if evidence is not None:
            np.copyto(states, evidence, "unsafe", where=evidence >= 0)
        return states

    def _iterate(self, tables: Tables, evidence: np.ndarray | None, maximum: bool) -> _FixedPoint:
        lanes = 1 if evidence is None else evidence.shape[1]
        size = lanes * int(self._degree @ self.network.levels)
        columns, cells = lanes * int(self.network.offsets[-1]), sum(table.size for table in tables)
        walks = sum(prod(group.shape) * (len(group.shape) + 3) * len(group.shape) for group in self._joined.groups)
        require_memory(16.0 * size + 16 * cells + 40 * columns + 4 * walks, "Belief propagation", _REMEDY)
        if max(columns, cells) >= 2**31:
            raise LimitError(f"Belief propagation would need over two billion cells. {_REMEDY}.")
        prior, messages = self._prior(tables, evidence), np.zeros(size)
        blocks, tol = self._blocks(tables, lanes, messages), max(self.tol, _ROUNDING)
        field, iterations, residual = np.empty(prior.shape), 0, np.inf
        while True:
            field[:] = prior
            for _, _, block in blocks:
                block.deliver(field)
            if residual <= tol or iterations >= self.max_iter:
                return _FixedPoint(field, blocks, Run(iterations, residual, residual <= tol))
            changes = parallel_map(lambda item: item[2].update(field, float(self.damping), maximum), blocks)
            iterations, residual = iterations + 1, max(changes, default=0.0)

    def _prior(self, tables: Tables, evidence: np.ndarray | None) -> np.ndarray:
        """`[lane, column]`: the factors of one variable, and minus infinity against the evidence."""
        network = self.network
        prior = np.zeros(network.offsets[-1])
        for group, table in zip(network.groups, tables, strict=True):
            if len(group.shape) == 1:
                columns = self._columns(group.scopes[:, 0], group.shape[0])
                prior += np.bincount(columns.ravel(), table[group.which].T.ravel(), len(prior))
        if evidence is None:
            return prior[None]
        given = np.ascontiguousarray(evidence.T).repeat(network.levels, axis=1)
        state = np.arange(len(prior)) - network.offsets[:-1].repeat(network.levels)
        return np.where((given < 0) | (given == state), prior, -np.inf)

    def _blocks(self, tables: Tables, lanes: int, messages: np.ndarray) -> list[tuple[int, slice, Messages]]:
        """Cut the groups into blocks that own views of `messages`."""
        offsets, blocks = self.network.offsets, []
        for g, group in enumerate(self.network.groups):
            stack, width = Stack(tables[g]), lanes * max(sum(group.shape), prod(group.shape) // 16)
            for factors in spans(len(group.scopes) if len(group.shape) > 1 else 0, 1 + _BLOCK // width):
                homes = offsets[group.scopes[factors].T][:, None] + offsets[-1] * np.arange(lanes)[:, None]
                homes = np.ascontiguousarray(homes.reshape(len(homes), -1), np.int32)
                own, messages = np.split(messages, [sum(group.shape) * homes.shape[1]])
                block = Messages(stack, np.tile(group.which[factors], lanes), homes, own.reshape(-1, homes.shape[1]))
                blocks.append((g, factors, block))
        return blocks

    def _counts(
        self, point: _FixedPoint, marginals: np.ndarray, log_z_f: list[np.ndarray], weights: np.ndarray
    ) -> list[np.ndarray]:
        """Sum the factors' beliefs into their tables, with `weights[lane, variable]`."""
        groups = self.network.groups
        counts = [np.zeros((group.count, *group.shape)) for group in groups]

        def add(g: int, factors: slice, beliefs: np.ndarray) -> None:
            total = (beliefs * weights[:, groups[g].scopes[factors, 0]]).sum(-2)
            size = prod(groups[g].shape)
            cells = groups[g].which[factors] * np.intp(size) + np.arange(size)[:, None]
            np.add.at(counts[g].reshape(-1), cells.ravel(), total.ravel())

        for g, group in enumerate(groups):
            if len(group.shape) == 1:
                add(g, slice(None), marginals[:, self._columns(group.scopes[:, 0], *group.shape)].swapaxes(0, 1))
        for (g, factors, block), log_z in zip(point.blocks, log_z_f, strict=True):
            add(g, factors, np.exp(block.beliefs(point.field) - np.where(log_z > -np.inf, log_z, 0)))
        return counts

    def _columns(self, variables: np.ndarray, levels: int) -> np.ndarray:
        return self.network.offsets[variables] + np.arange(levels)[:, None]

    def _by_part(self, variables: np.ndarray | slice, terms: np.ndarray) -> np.ndarray:
        """`[lane, part]`: the sums of `terms[lane, k]`, each of which belongs with `variables[k]`."""
        lanes, parts = len(terms), self.network.parts
        where = self.network.part[variables] + parts * np.arange(lanes)[:, None]
        return np.bincount(where.ravel(), terms.ravel(), lanes * parts).reshape(lanes, parts).astype(float)

    @cached_property
    def _joined(self) -> Network:
        """The network without its factors of one variable, which need no messages."""
        return replace(self.network, groups=tuple(g for g in self.network.groups if len(g.shape) > 1))

    @cached_property
    def _degree(self) -> np.ndarray:
        return np.bincount(flatten(self._joined).variable, minlength=len(self.network.levels))

    @cached_property
    def _decoder(self) -> tuple[FactorGraph, np.ndarray]:
        """The factor graph, and an order in which each variable is next to an earlier one."""
        network = self._joined
        start, variable, stride, _, _ = flatten(network)
        cells = stride[start[:-1]] * network.levels[variable[start[:-1]]]
        graph = FactorGraph(
            start,
            variable,
            stride,
            factor=np.arange(len(cells)).repeat(np.diff(start)),
            home=np.append(0, cells.cumsum()),
            axes=np.argsort(variable, kind="stable"),
            first_axis=np.append(0, self._degree.cumsum()),
            columns=network.offsets,
        )
        everything = Graph.among(np.ones(len(network.levels), bool), edges_of(network))
        return graph, everything.spreading_from(everything.variables).astype(np.int64)


def _log_total(beliefs: np.ndarray) -> np.ndarray:
    return log_sum(beliefs, tuple(range(beliefs.ndim - 2)))
