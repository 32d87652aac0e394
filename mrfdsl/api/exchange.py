"""Models as plain tables, in and out: UAI files and GraphML."""

from collections import defaultdict
from collections.abc import Mapping
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
lazy import networkx as nx

from mrfdsl.api.files import replacing, require_writable
from mrfdsl.compiler.compilation import Compiled
from mrfdsl.data import Columns
from mrfdsl.data.schema import Vocabulary
from mrfdsl.errors import OptionError
from mrfdsl.family.structure import Structure
from mrfdsl.graph import views
from mrfdsl.graph.binding import Binding, Setting
from mrfdsl.graph.grounding import Ground
from mrfdsl.graph.sets import Alphabet, Set
from mrfdsl.language import Source, read
from mrfdsl.resources import require_memory
lazy from mrfdsl.data import uai

_LARGEST_LOG = 600  # whose exponential float64 holds with room to spare


def from_uai(path: Path) -> Binding:
    """A UAI file as a model in the language: one statement for each shape of table."""
    model, by_shape = uai.read_model(path), defaultdict(list)
    for scope, table in zip(model.scopes, model.tables, strict=True):
        members = [variable for variable in scope if model.levels[variable] > 1]
        by_shape[tuple(int(model.levels[variable]) for variable in members)].append((members, table))
    lines, settings = [f"var x[{len(model.levels)}]: levels"], dict[str, Setting]()
    for k, (shape, factors) in enumerate(by_shape.items(), 1):
        indices = [f"i{place}" for place in range(len(shape))]
        refs = [f"x[{index}]" for index in indices]
        loop, weight = f"for {', '.join(['f', *indices])} in Scope{k}", f"weight{k}[{', '.join(['f', *refs])}]"
        lines += [
            f"set Scope{k}",
            f"const weight{k}[{', '.join(map(str, (len(factors), *shape)))}]",
            f"clique factor{k} ({', '.join(refs) or 'x[0]'}) {loop}: log({weight})",
        ]
        numbered = np.array([[number, *members] for number, (members, _) in enumerate(factors)])
        settings[f"Scope{k}"] = Set((Alphabet(np.arange(numbered.max() + 1)),) * numbered.shape[1], numbered)
        settings[f"weight{k}"] = np.array([np.reshape(table, shape) for _, table in factors])
    vocabulary = Vocabulary(levels={"x": tuple(tuple(range(count)) for count in model.levels)})
    return Binding(read(Source("\n".join(lines), str(path))), settings, vocabulary)


def clique_tables(compiled: Compiled, ground: Ground, theta: np.ndarray) -> dict[tuple[str, ...], np.ndarray]:
    """The summed log-potential of each scope, with its variables in the order in which it was first written."""
    structure = compiled.structure(ground, plain=True)
    blocks = [block for block in structure.tabulated if block.shape and not block.gain]
    require_memory(
        sum(len(b.which) * (400 + 8 * b.map.shape[1]) for b in blocks), "These tables", "Read `params` instead"
    )
    found: dict[frozenset[int], tuple[list[int], Any]] = {}
    for block, tables in zip(blocks, structure.at(theta).tables(blocks), strict=True):
        for scope, which in zip(block.scopes.tolist(), block.which.tolist(), strict=True):
            order, before = found.get(frozenset(scope), (scope, 0.0))
            found[frozenset(scope)] = (
                order,
                before + tables[which].transpose([scope.index(variable) for variable in order]),
            )
    return {tuple(ground.names[variable] for variable in scope): table for scope, table in found.values()}


def table_cells(ground: Ground, tables: Mapping[tuple[str, ...], np.ndarray]) -> Columns:
    cliques, cells = list[str](), list[str]()
    for scope in tables:
        labels = [[f"{name}={label}" for label in ground.labels(ground.numbers[name])] for name in scope]
        cells += map(":".join, product(*labels))
        cliques += [":".join(scope)] * (len(cells) - len(cliques))
    values = np.concatenate([np.empty(0), *(table.ravel() for table in tables.values())])
    return Columns(clique=np.array(cliques, np.object_), cell=np.array(cells, np.object_), log_potential=values)


def read_evidence(path: Path, ground: Ground) -> dict[str, Any]:
    found = uai.read_evidence(path, ground.levels.tolist())
    return {ground.names[variable]: ground.labels(variable)[level] for variable, level in found.items()}


def uai_results(answer: Mapping[str, Any]) -> str:
    """What `query` found, as PR, MAR and perhaps MPE."""
    marginals = answer["marginals"]
    parts = [
        uai.format_pr(answer["log_z"]),
        uai.format_mar([np.array(list(own.values())) for own in marginals.values()]),
    ]
    if "map" in answer:
        parts.append(uai.format_mpe([list(marginals[name]).index(label) for name, label in answer["map"].items()]))
    return "\n".join(part.rstrip() for part in parts)


def export(path: Path, ground: Ground, structure: Structure, theta: np.ndarray) -> None:
    writers = {".uai": _write_uai, ".graphml": _write_graphml}
    if path.suffix.lower() not in writers:
        raise OptionError(f"Cannot tell a format from '{path.name}'. End the name in .uai or .graphml.")
    require_writable(path, [ground.binding.program.source.name])
    writers[path.suffix.lower()](path, ground, structure, theta)


def _write_uai(path: Path, ground: Ground, structure: Structure, theta: np.ndarray) -> None:
    if structure.layout.reals:
        raise OptionError(
            "A UAI file holds only discrete variables, and this model has real ones. Export a .graphml file instead."
        )
    scopes, weights = [], []
    for block, tables in zip(structure.tabulated, structure.at(theta).tables(structure.tabulated), strict=True):
        # A weight past the range of a float is written as several factors, whose product it is.
        copies = np.abs(np.where(np.isfinite(tables), tables, 0)).reshape(len(tables), -1).max(1) // _LARGEST_LOG + 1
        roots = np.exp(tables.T / copies).T
        for scope, which in zip(block.scopes.tolist(), block.which.tolist(), strict=True):
            scopes += [tuple(scope)] * int(copies[which])
            weights += [roots[which]] * int(copies[which])
    with replacing(path, "w") as stream:
        uai.write_model(stream, structure.layout.levels.tolist(), scopes, weights)  # type: ignore[arg-type]


def _write_graphml(path: Path, ground: Ground, *_: Any) -> None:
    graph = views.factor_graph(ground)
    for variable, name in enumerate(ground.names):
        graph.nodes[name]["levels"] = ", ".join(map(str, ground.labels(variable))) or "real"
    with replacing(path) as stream:
        nx.write_graphml_xml(graph, stream)
