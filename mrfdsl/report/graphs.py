"""Nodes and lines: the factor graph, the template and the signed network."""

from collections.abc import Mapping, Sequence
from typing import Any

import networkx as nx
import numpy as np
from matplotlib.collections import LineCollection
from matplotlib.colors import to_rgba_array
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from scipy.spatial.distance import pdist, squareform

from mrfdsl.report.canvas import BLUE, GREY, RED, Picture, extent, text

MOST_ON_RING = 60
_MOST_LINES = 1000  # of a network that is not a grid
_MOST_HUBS = 20
_MOST_BOXES = 40  # in a column of the template
_FILLS = {"var": "#d6e6f5", "hidden": "white", "input": "#e4e4e4", "param": "#fdebc8"}


def _blank(width: float, height: float, title: str) -> tuple[Figure, Any]:
    figure = Picture(width, height)
    axes = figure.subplots()
    axes.set_axis_off()
    figure.suptitle(title)
    return figure, axes


def _box(axes: Any, place: Any, label: str, kind: str, size: float) -> None:
    """Declarations are round, with dashes if hidden, and clique statements are dark."""
    dark = kind in ("clique", "require")
    style = {
        "boxstyle": "square,pad=0.4" if dark else "round,pad=0.45,rounding_size=0.8",
        "facecolor": GREY if dark else _FILLS.get(kind, "white"),
        "edgecolor": GREY,
        "linestyle": "--" if kind == "hidden" else "-",
    }
    axes.text(*place, label, ha="center", va="center", size=size, color="white" if dark else "black", bbox=style)


def factors(graph: nx.Graph) -> Figure:
    """The bipartite graph, whose nodes have a `kind`, and whose variables say if they are `hidden`."""
    side = float(np.clip(2.2 + 0.85 * len(graph) ** 0.5, 4, 9))
    figure, axes = _blank(side, 0.85 * side, "Factor graph")
    places = _untangled(graph)
    axes.add_collection(LineCollection([(places[a], places[b]) for a, b in graph.edges], colors="#aaaaaa", zorder=1))
    for node, own in graph.nodes.items():
        if own["kind"] == "factor":
            axes.scatter(*places[node], marker="s", s=60, color=GREY)
        else:
            _box(axes, places[node], text(node, 20), "hidden" if own["hidden"] else "var", 10 if side < 6 else 8)
    axes.set(xlim=(-1.3, 1.3), ylim=(-1.15, 1.15))
    return figure


def _untangled(graph: nx.Graph) -> dict[Any, np.ndarray]:
    """Kamada and Kawai's layout, from the best of several starts: the one whose distances are truest."""
    hops = nx.floyd_warshall_numpy(graph)
    hops[np.isinf(hops)] = hops[np.isfinite(hops)].max() + 1
    wanted = {a: dict(zip(graph, row, strict=True)) for a, row in zip(graph, hops, strict=True)}

    def misfit(places: dict[Any, np.ndarray]) -> float:
        ratios = pdist(list(places.values())) / squareform(hops)
        return float(ratios.std() / ratios.mean()) if len(ratios) else 0.0

    starts = (nx.spring_layout(graph, seed=seed) for seed in range(6))
    return min((nx.kamada_kawai_layout(graph, wanted, start) for start in starts), key=misfit)


def template(graph: nx.Graph, counts: Mapping[str, int]) -> Figure:
    """Declarations on either side of the clique statements that use them, with how many each stands for."""
    kinds = nx.get_node_attributes(graph, "kind")
    groups = {
        "variables": ("var", "hidden", "input"),
        "cliques": ("clique", "require"),
        "parameters, constants and sets": ("param", "const", "set"),
    }
    columns = {title: [n for kind in own for n in graph if kinds[n] == kind] for title, own in groups.items()}
    columns["parameters, constants and sets"] = sorted(
        filter(graph.degree, columns["parameters, constants and sets"]),
        key=lambda node: np.mean([columns["cliques"].index(user) for user in graph[node]]),
    )
    columns = {title: nodes for title, nodes in columns.items() if nodes}
    rows = min(max(map(len, columns.values()), default=1), _MOST_BOXES)
    figure, axes = _blank(7.5, 1.2 + 0.45 * rows, "Template graph")
    places = {}
    for x, (title, nodes) in enumerate(columns.items()):
        shown = nodes[:_MOST_BOXES]
        some = f" ({len(shown)} of {len(nodes):,})" if len(shown) < len(nodes) else ""
        axes.text(x, -0.5, title + some, ha="center", color=GREY, style="italic", size=9)
        for y, node in enumerate(shown):
            places[node] = x, (y + 0.5) * rows / len(shown) - 0.2
            count = f" × {counts[node]:,}" if counts.get(node, 1) != 1 else ""
            _box(axes, places[node], text(node, 20) + count, kinds[node], 10)
    for a, b, scope in graph.subgraph(places).edges(data="scope"):
        axes.plot(*zip(places[a], places[b], strict=True), color=GREY if scope else "#bbbbbb", linewidth=1 + scope / 2)
    axes.set(xlim=(-0.5, len(columns) - 0.5), ylim=(rows, -0.9))
    return figure


def network(
    names: Sequence[str], pairs: np.ndarray, strength: np.ndarray, signed: np.ndarray, grid: Sequence[int] | None
) -> Figure:
    """Edges, strongest first, as lines whose width is their size. Those that are not `signed` are grey."""
    count, total = len(names), len(pairs)
    most = total if grid else max(3 * count, 120)
    most = most if grid or min(most, total) <= _MOST_LINES else _MOST_LINES // 2
    pairs, strength, signed = pairs[:most], strength[:most], signed[:most]
    side = 5 if count <= 8 else 7 if count <= 30 else 8.5
    some = f"the {most:,} strongest of " if most < total else ""
    figure, axes = _blank(side, side + 0.4, f"Network: {some}{total:,} edge{'s' * (total != 1)}")
    top = extent(strength)
    size = np.minimum(np.abs(strength) / top, 1)
    if grid:
        places = np.column_stack(np.divmod(np.arange(count), grid[1])[::-1]) * [1, -1]
        if count <= 100:
            for place, name in zip(places, names, strict=True):
                _box(axes, place, text(name, 10), "var", 7)
    else:
        places = _ring(axes, names) if count <= MOST_ON_RING else _springs(axes, names, pairs, size)
    kinds = np.where(signed, strength < 0, 2)
    colours = to_rgba_array([BLUE, RED, GREY])[kinds]
    colours[:, 3] = 0.25 + 0.7 * size
    scale = min(1, 6 / count**0.5)
    lines: Any = places[pairs][::-1].astype(float)
    if grid:  # An edge that wraps round the lattice is a stub, so that it hides none of the others.
        steps = lines[:, 1] - lines[:, 0]
        wraps = (np.abs(steps) + 1 == grid[::-1]) & (np.abs(steps) > 1)
        lines[:, 1] = np.where(wraps, lines[:, 0] - np.sign(steps) / 2, lines[:, 1])
    axes.add_collection(LineCollection(lines, colors=colours[::-1], linewidths=0.3 + 5 * scale * size[::-1], zorder=1))
    axes.scatter(*places.T, s=10 + 80 * scale**2, color="white", edgecolors="black", linewidths=scale, zorder=2)
    axes.set_aspect("equal", "datalim")
    keys = [(BLUE, "positive"), (RED, "negative"), (GREY, "size of a table")]
    handles = [Line2D([], [], color=keys[k][0], linewidth=3, label=keys[k][1]) for k in np.unique(kinds)]
    if handles:
        title = f"the widest line is {top:.3g}"
        figure.legend(handles=handles, loc="outside lower center", ncols=3, frameon=False, title=title)
    return figure


def _ring(axes: Any, names: Sequence[str]) -> np.ndarray:
    """Clockwise in their order, with the labels outside."""
    angles = np.pi / 2 - 2 * np.pi * np.arange(len(names)) / max(len(names), 1)
    places, labels = np.column_stack([np.cos(angles), np.sin(angles)]), [text(name, 20) for name in names]
    longest = max(map(len, labels), default=0)
    for angle, (x, y), label in zip(np.degrees(angles), places, labels, strict=True):
        if len(names) > 12 and longest > 3:
            left = x < -1e-9
            style = {"rotation": angle + 180 * left, "ha": "right" if left else "left", "va": "center"}
        else:
            style = {
                "ha": "right" if x < -0.3 else "left" if x > 0.3 else "center",
                "va": "top" if y < -0.3 else "bottom" if y > 0.3 else "center",
            }
        size = 10 if len(names) <= 30 else 8
        axes.text(1.06 * x, 1.06 * y, label, size=size, rotation_mode="anchor", **style)
    axes.update_datalim(np.array([[-1, -1], [1, 1]]) * (1.1 + 0.02 * longest))
    return places


def _springs(axes: Any, names: Sequence[str], pairs: np.ndarray, size: np.ndarray) -> np.ndarray:
    """Joined variables near each other, with labels on the best joined. The others have no place."""
    graph, places = nx.Graph(pairs.tolist()), np.full((len(names), 2), np.nan)
    for node, place in nx.forceatlas2_layout(graph, max_iter=150, strong_gravity=True, gravity=0.3, seed=0).items():
        places[node] = place
    pull, taken = np.bincount(pairs.ravel(), size.repeat(2), len(names)), list[np.ndarray]()
    room = extent(places) * np.array([0.2, 0.06])
    for node in sorted(graph, key=lambda node: -pull[node]):
        if len(taken) < _MOST_HUBS and not any((abs(places[node] - other) < room).all() for other in taken):
            taken.append(places[node])
            backing = {"facecolor": "white", "alpha": 0.8, "linewidth": 0, "pad": 1}
            axes.annotate(text(names[node], 14), places[node], (4, 4), textcoords="offset points", size=8, bbox=backing)
    if len(graph) < len(names):
        axes.set_title(f"{len(names) - len(graph):,} variables with none of these are left out", size=9, color=GREY)
    return places
