"""The model as NetworkX graphs, and the Markov blankets that they show."""

from itertools import combinations

import numpy as np
lazy import networkx as nx

from mrfdsl.graph.arrays import element_name
from mrfdsl.graph.grounding import Cliques, Ground
from mrfdsl.graph.sets import Labels
from mrfdsl.graph.trees import names
from mrfdsl.language.program import Program
from mrfdsl.language.syntax import ConstDecl, ParamDecl, SetDecl
from mrfdsl.resources import require_memory

_BYTES_PER_FACTOR = 1000


def template_graph(program: Program) -> nx.Graph:
    """A node for each declaration and each clique statement, joined where the statement uses the name."""
    graph = nx.Graph()
    kinds = {SetDecl: "set", ConstDecl: "const", ParamDecl: "param"}
    for name, declaration in program.declarations.items():
        kind = kinds.get(type(declaration)) or getattr(declaration, "role", "")
        graph.add_node(name, kind=kind, bipartite=0, syntax=declaration)
    for clique in program.cliques:
        graph.add_node(clique.name, kind="require" if clique.required else "clique", bipartite=1, syntax=clique)
        used = names(*clique.scope, *clique.loops, clique.condition, clique.potential)
        scope = {ref.name for ref in clique.scope}
        graph.add_edges_from(
            (clique.name, name, {"scope": name in scope}) for name in sorted(used) if name in program.declarations
        )
    return graph


def factor_graph(ground: Ground) -> nx.Graph:
    """The bipartite graph of variables and cliques."""
    graph = _variables(ground, sum(len(cliques.scopes) for cliques in ground.cliques))
    for cliques in ground.cliques:
        for name, scope in zip(clique_names(ground, cliques), cliques.scopes.tolist(), strict=True):
            graph.add_node(name, kind="factor", bipartite=1, statement=cliques.statement.name)
            graph.add_edges_from((name, ground.names[variable]) for variable in scope)
    return graph


def markov_graph(ground: Ground) -> nx.Graph:
    """The variables, joined where they share a clique."""
    edges = markov_edges(ground)
    graph = _variables(ground, len(edges) // 2)
    graph.add_edges_from((ground.names[a], ground.names[b]) for a, b in edges.tolist())
    return graph


def _variables(ground: Ground, factors: int) -> nx.Graph:
    require_memory((ground.count + factors) * _BYTES_PER_FACTOR, "This graph", "Ask for a smaller model's")
    graph = nx.Graph()
    for placed in ground.arrays.values():
        graph.add_nodes_from(ground.names[placed.span], kind="variable", bipartite=0, hidden=placed.hidden)
    return graph


def markov_edges(ground: Ground) -> np.ndarray:
    """Each pair of variables that share a clique, once, as `[pair, 2]`."""
    pairs = [c.scopes[:, two] for c in ground.cliques for two in map(list, combinations(range(len(c.members)), 2))]
    ends = np.sort(np.concatenate([np.empty((0, 2), np.int64), *pairs]), 1)
    keys = np.unique((ends[:, 0] * ground.count + ends[:, 1])[ends[:, 0] != ends[:, 1]])
    return np.column_stack(np.divmod(keys, max(ground.count, 1)))


def blanket(ground: Ground, variable: int) -> list[str]:
    """The variables that share a clique with `variable`. Given them, it is independent of all others."""
    near = [cliques.scopes[(cliques.scopes == variable).any(1)].ravel() for cliques in ground.cliques]
    return [
        ground.names[other] for other in np.unique(np.concatenate([[variable], *near])).tolist() if other != variable
    ]


def blankets(ground: Ground) -> dict[str, list[str]]:
    """The blanket of every variable."""
    found: dict[str, list[str]] = {name: [] for name in ground.names}
    for a, b in markov_edges(ground).tolist():
        found[ground.names[a]].append(ground.names[b])
        found[ground.names[b]].append(ground.names[a])
    return found


def clique_names(ground: Ground, cliques: Cliques) -> list[str]:
    """The statement's name with the labels of each turn of its loops."""
    values = cliques.frame.indices.values()
    columns = [
        (value.alphabet.labels[value.positions] if isinstance(value, Labels) else value).tolist() for value in values
    ]
    turns = zip(*columns, strict=True) if columns else [()] * len(cliques.frame)
    prefixes = [f"{example}:" if len(ground.examples) > 1 else "" for example in cliques.frame.example.tolist()]
    return [
        prefix + element_name(cliques.statement.name, labels) for prefix, labels in zip(prefixes, turns, strict=True)
    ]
