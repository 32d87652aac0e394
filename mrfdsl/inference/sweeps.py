"""Gibbs sweeps, as a short list of stages that is found from the graph."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations

import numpy as np
lazy import networkx as nx

from mrfdsl.family.pairs import Pairs
from mrfdsl.family.state import Layout, State
from mrfdsl.family.structure import Block, Potentials, Structure
from mrfdsl.family.tables import Tables
from mrfdsl.inference.gaussian import curved
from mrfdsl.inference.keys import Key
from mrfdsl.inference.links import Links
from mrfdsl.inference.walks import Walk, bent_variables, settled
from mrfdsl.resources import parallel_map, spans
lazy from mrfdsl.kernels import blankets, gibbs

FORBIDDEN = 1e30  # stands for infinity in float32 logits, whose differences must stay numbers
_TILE = 32
_TASK = 1_000_000  # table entries that are worth handing to a thread


@dataclass(frozen=True, eq=False)
class Heat:
    """Lane l is drawn from exp(β_l score + (1 − β_l) Σ_v base[v, level]).

    A broken constraint costs `softness` in the score. Below FORBIDDEN, chains can cross forbidden states.
    """

    beta: np.ndarray | float  # [lane], or one for all
    base: np.ndarray | None = None  # [column], or [column, lane]
    softness: float = FORBIDDEN
    reals: bool = True  # whether real variables move at all
    normal: np.ndarray | None = None  # the base of the real variables: [mean or variance, variable, 1 or lane]


@dataclass(frozen=True, eq=False)
class Sweeper:
    """A block with one foot in a stage gives it a bias. All that lies inside a stage goes to one kernel.

    So a lattice is one stage, with all its sweeps inside that kernel, and an RBM is two matrix products.
    """

    structure: Structure

    @staticmethod
    def of(structure: Structure) -> Sweeper:
        return structure.derived(Sweeper, lambda: Sweeper(structure))

    @cached_property
    def outer(self) -> list[Block]:
        """The blocks that act through their field. If some must, the biases join them."""
        blocks = self.structure.blocks
        if not any(map(_needs_field, blocks)):
            return []
        biases = [block for block in self.structure.soft if isinstance(block, Tables) and len(block.shape) == 1]
        return [block for block in blocks if _needs_field(block) or block in biases]

    @cached_property
    def inner(self) -> list[Tables]:
        return [t for block in self.structure.blocks if block not in self.outer for t in block.tabulated if t.shape]

    @cached_property
    def stages(self) -> list[np.ndarray]:
        """Masks of the variables that move together: discrete ones, and then those of each walk."""
        return [*self._discrete_stages, *(walk.mask for walk in self.walks)]

    @cached_property
    def walks(self) -> list[Walk]:
        layout = self.structure.layout
        scopes = [gain.reals for _, gain in curved(self.structure) if gain.curve.reals > 1]
        colour = colours(layout.reals, scopes) if scopes else np.zeros(layout.reals, int)
        return [Walk(self.structure, np.flatnonzero(colour == own)) for own in np.unique(colour)]

    def settled(self, potentials: Potentials, state: State, given: State, key: Key, **options: float) -> State:
        """A random `state`, with the real cells that `given` does not know brought to where the density is."""
        bent = bent_variables(self.structure)
        return settled([w for w in self.walks if bent[w.variables].any()], potentials, state, given, key, **options)

    @cached_property
    def _discrete_stages(self) -> list[np.ndarray]:
        """Masks of discrete variables, such that no outer block joins two in one stage."""
        layout = self.structure.layout
        marks = [np.zeros(layout.variables, int)]
        for block in self.outer:
            if isinstance(block, Pairs):
                marks.append(np.zeros(layout.variables, int))
                marks[-1][block.left.variables] = 1
            elif len(block.shape) > 1:
                marks.append(colours(layout.variables, [block.scopes]))
        stage = (
            np.unique(np.column_stack(marks)[: layout.discrete], axis=0, return_inverse=True)[1]
            if len(marks) > 1
            else marks[0][: layout.discrete]
        )
        masks = [
            np.append(stage == number, np.zeros(layout.reals, bool)) for number in range(stage.max(initial=-1) + 1)
        ]
        return sorted(masks, key=lambda mask: mask.argmax())

    @cached_property
    def _orders(self) -> list[np.ndarray]:
        return [np.flatnonzero(mask).astype(np.uint32) for mask in self._discrete_stages]

    @cached_property
    def _links(self) -> Links:
        return Links(self.structure.layout, self.inner)

    def run(
        self,
        potentials: Potentials,
        state: State,
        sweeps: int,
        key: Key,
        given: State | None = None,
        heat: Heat | None = None,
        metropolis: bool = False,
        stages: Sequence[int] | None = None,
    ) -> State:
        """`state` after some sweeps over the cells that `given`, which has the same lanes, does not know."""
        codes, reals = state.codes.copy(), state.reals.copy()
        turns = range(len(self.stages)) if stages is None else stages
        turns = [turn for turn in turns if given is None or not given.known[self.stages[turn]].all()]
        turns = [turn for turn in turns if heat is None or heat.reals or turn < len(self._orders)]
        together = sweeps if len(turns) == 1 and not self.structure.layout.reals else 1
        for sweep in range(0, sweeps, max(together, 1)):
            for turn in turns:
                self._update(
                    potentials, State(codes, reals), turn, together, key / f"{sweep}/{turn}", given, heat, metropolis
                )
        return State(codes, reals)

    def _update(
        self,
        potentials: Potentials,
        state: State,
        turn: int,
        sweeps: int,
        key: Key,
        given: State | None,
        heat: Heat | None,
        metropolis: bool,
    ) -> None:
        if turn >= len(self._orders):
            walk = self.walks[turn - len(self._orders)]
            walk.move(potentials, state, key, given, heat.beta if heat else 1.0, heat.normal if heat else None)
            return
        layout, softness, order = self.structure.layout, heat.softness if heat else FORBIDDEN, self._orders[turn]
        alike = not (heat or metropolis or self.outer)  # whether all the lanes have the same conditionals
        if alike and self._links.worth_tabulating(sweeps * state.lanes):
            free = np.ones(len(order)) if given is None else given.unknown_shares[order]
            if not (free % 1).any():
                self._sweep_tabulated(potentials, state, order[free == 1], sweeps, key)
                return
        links = (*self._links.lists, self._links.tables(potentials, softness)) if self.inner else self._no_links
        beta = np.asarray(heat.beta if heat else 1, np.float32)
        rows = slice(layout.offsets[order[0]], layout.offsets[order[-1] + 1])
        bias = potentials.field(state, self.stages[turn], self.outer)[: layout.columns] if self.outer else None
        if heat and bias is not None:
            bias[rows] *= beta
        if heat and heat.base is not None:
            bias = np.zeros((layout.columns, state.lanes), np.float32) if bias is None else bias
            bias[rows] += heat.base.reshape(layout.columns, -1)[rows] * (1 - beta)
        self._sweep(state, order, links, bias, key, beta, given, sweeps, metropolis)

    def _sweep_tabulated(self, potentials: Potentials, state: State, order: np.ndarray, sweeps: int, key: Key) -> None:
        tabulated = self._links.tabulated(potentials, FORBIDDEN)
        arguments = state.codes, order, self.structure.layout.levels, *tabulated, np.uint64(key.bits), sweeps
        parallel_map(lambda cut: blankets.sweep(*arguments, cut.start, cut.stop), spans(state.lanes, blankets.BYTES))

    def draw(self, state: State, field: np.ndarray, turn: int, key: Key) -> None:
        """Draw a stage in which no two variables meet, in place, from its whole field: the last lanes of `field`."""
        self._sweep(state, self._orders[turn], self._no_links, field, key)

    @cached_property
    def _no_links(self) -> tuple[np.ndarray, ...]:
        return *Links(self.structure.layout, ()).lists, np.empty(0, np.float32)

    def _sweep(
        self,
        state: State,
        order: np.ndarray,
        links: tuple[np.ndarray, ...],
        bias: np.ndarray | None,
        key: Key,
        beta: np.ndarray | float = 1.0,
        given: State | None = None,
        sweeps: int = 1,
        metropolis: bool = False,
    ) -> None:
        layout = self.structure.layout
        arguments = (
            state.codes,
            state.codes[:0] if given is None else given.codes,
            order,
            layout.levels,
            layout.offsets,
            *links,
            np.empty((0, 0), np.float32) if bias is None else bias.astype(np.float32, copy=False),
            0 if bias is None else bias.shape[1] - state.lanes,
            np.array(beta, np.float32, ndmin=1),
            np.uint64(key.bits),
            sweeps,
            metropolis,
        )
        work = sweeps * _TILE * (len(links[1]) + 4 * layout.columns) * len(order) // layout.discrete
        cuts = spans(state.lanes, _TILE * (1 + _TASK // work))
        parallel_map(lambda lanes: gibbs.sweep(*arguments, lanes.start, lanes.stop), cuts)


def _needs_field(block: Block) -> bool:
    return block.gain is not None if isinstance(block, Tables) else not block.within or block.left.real


def random_state(layout: Layout, lanes: int, key: Key) -> State:
    """Uniform levels, and standard normal values."""
    rng = key.generator()
    codes = rng.integers(
        layout.levels.max(initial=1) if len(layout.runs()) < 2 else layout.levels[:, None],
        size=(layout.discrete, lanes),
        dtype=layout.code_type,
    )
    return State(codes, rng.standard_normal((layout.reals, lanes)))


def colours(variables: int, scopes: Sequence[np.ndarray]) -> np.ndarray:
    """A colour for each variable, such that no scope has one twice."""
    graph = nx.Graph()
    for group in scopes:
        for two in combinations(range(group.shape[1]), 2):
            graph.add_edges_from(group[:, two].tolist())
    found, colour = nx.greedy_color(graph), np.zeros(variables, int)
    colour[list(found)] = list(found.values())
    return colour
