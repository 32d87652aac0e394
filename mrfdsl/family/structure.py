"""A ground model: blocks of cliques over numbered variables, linear in the parameters θ."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from mrfdsl.family.cache import Cache
from mrfdsl.family.maps import Product
from mrfdsl.family.network import Network
from mrfdsl.family.pairs import Pairs
from mrfdsl.family.state import Layout, State
from mrfdsl.family.tables import Tables

type Block = Tables | Pairs

_LARGE = 2000  # parameters


@dataclass(frozen=True, eq=False)
class Structure:
    """score(x) = θ·f(x) + fixed(x), as a sum over blocks."""

    layout: Layout
    blocks: tuple[Block, ...]
    size: int  # of θ
    derived: Cache = field(default_factory=Cache, init=False, repr=False)

    def at(self, theta: np.ndarray) -> Potentials:
        return Potentials(self, theta)

    @cached_property
    def work(self) -> int:
        """Roughly the operations that a field costs in one lane."""
        return self.layout.rows + sum(block.work for block in self.blocks)

    @cached_property
    def hard(self) -> tuple[Block, ...]:
        """The blocks that forbid some state."""
        return tuple(block for block in self.blocks if not block.map.finite)

    @cached_property
    def soft(self) -> tuple[Block, ...]:
        return tuple(block for block in self.blocks if block.map.finite)

    @property
    def has_pairs(self) -> bool:
        return any(isinstance(block, Pairs) for block in self.blocks)

    @property
    def precision(self) -> type:
        """float32 for a model that is mostly large matrix products."""
        products = self.has_pairs or any(isinstance(block.map, Product) for block in self.blocks)
        return np.float32 if products and self.size >= _LARGE else np.float64

    @cached_property
    def tabulated(self) -> tuple[Tables, ...]:
        return tuple(*block.tabulated for block in self.blocks)

    @cached_property
    def factored(self) -> tuple[Tables, ...]:
        """The blocks that are the groups of `network`."""
        return tuple(tables for tables in self.tabulated if tables.shape and not tables.gain)

    @cached_property
    def network(self) -> Network:
        layout = self.layout
        groups = tuple(tables.factors for tables in self.factored)
        return Network(layout.levels, groups, layout.part[: layout.discrete], layout.parts)

    def statistics(self, state: State, weight: np.ndarray, out: np.ndarray | None = None) -> np.ndarray:
        """Σ `weight[part, lane]` · f(x), in the precision of `weight`, added to `out`: the transpose of the score."""
        out = np.zeros(self.size, weight.dtype) if out is None else out
        for block in self.blocks:
            if isinstance(block, Pairs) and (view := block.map.view(out)) is not None:
                block.score_transpose(state, weight, view)
            else:
                block.weights_transpose(block.score_transpose(state, weight), out)
        return out

    def field_transpose(self, state: State, field: np.ndarray) -> np.ndarray:
        return self.pull_back(self.blocks, (block.field_transpose(state, field) for block in self.blocks), field.dtype)

    def pull_back(self, blocks: Sequence[Block], gradients: Iterable[np.ndarray], dtype: Any) -> np.ndarray:
        """The gradient in θ, from those in the weights of some blocks."""
        total = np.zeros(self.size, dtype)
        for block, gradient in zip(blocks, gradients, strict=True):
            block.weights_transpose(gradient, total)
        return total

    def features(self, state: State, less: State | None = None) -> sparse.csr_array:
        """f(x) of each example, `less` that of another state, as `[part * lanes + lane, parameter]`."""
        readings = (tables.score_matrix(state) for tables in self.tabulated)
        if less is not None:
            readings = (own - t.score_matrix(less) for own, t in zip(readings, self.tabulated, strict=True))
        return self._linear(readings, self.layout.parts * state.lanes)

    def jacobian(self, state: State) -> sparse.csr_array:
        """∂field/∂θ, as `[row * lanes + lane, parameter]`."""
        return self._linear((tables.field_matrix(state) for tables in self.tabulated), self.layout.rows * state.lanes)

    def _linear(self, matrices: Iterable[sparse.csr_array], rows: int) -> sparse.csr_array:
        terms = (tables.map.after(matrix, self.size) for matrix, tables in zip(matrices, self.tabulated, strict=True))
        return sum(terms, sparse.csr_array((rows, self.size)))


@dataclass(frozen=True, eq=False)
class Potentials:
    """A structure at given parameters. Everything is computed in the precision of θ."""

    structure: Structure
    theta: np.ndarray
    derived: Cache = field(default_factory=Cache, init=False, repr=False)

    @property
    def layout(self) -> Layout:
        return self.structure.layout

    def weights(self, block: Block) -> np.ndarray:
        return self.derived(block, lambda: block.weights(self.theta))

    def tables(self, blocks: Sequence[Tables]) -> list[np.ndarray]:
        """The log-tables `[table, level, level…]` of each block."""
        return [self.weights(block).reshape(-1, *block.shape) for block in blocks]

    def score(self, state: State, blocks: Sequence[Block] | None = None) -> np.ndarray:
        """The sum of the potentials, as float64 `[part, lane]`."""
        total = np.zeros((self.layout.parts, state.lanes))
        for block in self.structure.blocks if blocks is None else blocks:
            weights = self.weights(block)
            block.score(weights if isinstance(block, Pairs) else weights.astype(float, copy=False), state, total)
        return total

    def field(
        self,
        state: State,
        wanted: np.ndarray | None = None,
        blocks: Sequence[Block] | None = None,
        add_to: np.ndarray | None = None,
    ) -> np.ndarray:
        """The field (see `Layout`), right at least in the rows of the `wanted` variables."""
        out = np.zeros((self.layout.rows, state.lanes), self.theta.dtype) if add_to is None else add_to
        for block in self.structure.blocks if blocks is None else blocks:
            block.field(self.weights(block), state, out, wanted)
        return out


@dataclass(frozen=True, eq=False)
class Batch:
    """Examples that share one ground structure. What `state` does not know is to be summed out."""

    structure: Structure
    state: State
    weight: np.ndarray  # [part, lane]

    @property
    def total(self) -> float:
        return float(self.weight.sum())

    @property
    def lanes(self) -> int:
        return self.state.lanes

    @property
    def complete(self) -> bool:
        return self.state.complete

    def summed(self, values: np.ndarray) -> float:
        """Σ weight × `values`, in which an example of weight 0 counts for nothing even if its value is infinite."""
        with np.errstate(invalid="ignore"):
            return float((values * self.weight).sum(where=self.weight > 0))

    def loaded(self) -> Batch:
        """The batch in memory, which one that is stored elsewhere is not."""
        return self

    def changed(self, change: Callable[[State], State]) -> Batch:
        return Batch(self.structure, change(self.state), self.weight)

    def take(self, lanes: np.ndarray | slice) -> Batch:
        return Batch(self.structure, self.state.take(lanes), np.ascontiguousarray(self.weight[:, lanes]))

    @staticmethod
    def join(batches: Sequence[Batch]) -> Batch:
        """The lanes of batches of one structure, one after another."""
        state = State.join([batch.state for batch in batches])
        return Batch(batches[0].structure, state, np.hstack([batch.weight for batch in batches]))

    def freed(self) -> Batch:
        """One lane with nothing known, which carries all the weight: what log Z is taken over."""
        return Batch(self.structure, self.structure.layout.blank(), self.weight.sum(1, keepdims=True))
