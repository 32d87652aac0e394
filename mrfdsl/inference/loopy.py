"""Loopy belief propagation, as an engine."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse
lazy from scipy.sparse.csgraph import connected_components

from mrfdsl.errors import OptionError
from mrfdsl.family.network import Network
from mrfdsl.family.pairs import Pairs
from mrfdsl.family.state import State
from mrfdsl.family.structure import Batch, Potentials, Structure
from mrfdsl.inference.engine import Expectation, Want
from mrfdsl.inference.options import Method
from mrfdsl.inference.tabular import from_beliefs, log_tables
lazy from mrfdsl.inference.propagation import BeliefPropagation

type _Propagation = BeliefPropagation  # a dataclass would look the class itself up, and so import Numba


def suits_propagation(structure: Structure) -> bool:
    """Whether the model is plain discrete tables. A dense matrix would need a message for each entry."""
    return not (structure.layout.reals or any(isinstance(block, Pairs) for block in structure.blocks))


@dataclass(frozen=True, eq=False)
class Loopy:
    """A fixed point is reliable only where there is no loop: elsewhere BP can converge far from the truth."""

    propagation: _Propagation

    @staticmethod
    def of(structure: Structure, method: Method) -> Loopy:
        if structure.layout.reals:
            raise OptionError("Belief propagation needs every variable to be discrete. Use --method auto.")
        return Loopy(BeliefPropagation(structure.network, method.damping, method.max_iter, method.tol))

    def expect(self, potentials: Potentials, batch: Batch, want: Want) -> Expectation:
        given, structure = batch.state, batch.structure
        wanted = Want.MARGINALS in want, Want.STATISTICS in want
        beliefs = self.propagation.expect(log_tables(potentials), given.codes, batch.weight, *wanted)
        run, unknown = beliefs.run, np.asarray((given.codes < 0).any(1))
        residual = float(run.residual) if np.isfinite(run.residual) else None
        return replace(
            from_beliefs("bp", beliefs, potentials, batch),
            exact=False,
            reliable=bool(run.converged)
            and given.derived((Loopy, structure), lambda: _is_forest(structure.network, unknown)),
            diagnostics={"iterations": run.iterations, "converged": bool(run.converged), "residual": residual},
        )

    def joint(self, potentials: Potentials, given: State, variables: list[int]) -> np.ndarray | None:
        """From the belief of the first factor that holds all the `variables`, if one does."""
        network, tables = self.propagation.network, log_tables(potentials)
        for number, group in enumerate(network.groups):
            for factor in np.flatnonzero(np.isin(group.scopes, variables).sum(1) == len(variables))[:1]:
                # With a table of its own, a factor's counts are its belief.
                which, scope = group.which.copy(), group.scopes[factor].tolist()
                tables[number] = np.concatenate([tables[number], tables[number][[which[factor]]]])
                which[factor] = group.count
                groups = [
                    replace(own, which=which, count=own.count + 1) if own is group else own for own in network.groups
                ]
                marked = replace(self.propagation, network=replace(network, groups=tuple(groups)))
                counts = marked.expect(tables, given.codes, counts=True).counts or []
                return np.einsum(counts[number][-1], range(len(scope)), list(map(scope.index, variables)))
        return None

    def maximise(self, potentials: Potentials, given: State) -> State:
        codes = self.propagation.maximise(log_tables(potentials), given.codes)
        return State(np.ascontiguousarray(codes, given.codes.dtype), given.reals)


def _is_forest(network: Network, unknown: np.ndarray) -> bool:
    """Whether the graph of factors and `unknown` variables has as many edges as nodes less components."""
    edges, nodes = [np.empty((2, 0), int)], len(unknown)
    for group in network.groups:
        factor, place = np.nonzero(unknown[group.scopes])
        edges.append(np.array([group.scopes[factor, place], nodes + factor]))
        nodes += len(group.scopes)
    ends = np.hstack(edges)
    graph = sparse.coo_array((np.ones(ends.shape[1], bool), tuple(ends)), (nodes, nodes))
    return bool(ends.shape[1] == nodes - connected_components(graph, directed=False)[0])
