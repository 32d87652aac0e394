"""Reading one state out of max-marginals, which may be tied or may disagree."""

from typing import NamedTuple

import numpy as np

from mrfdsl.kernels.jit import allocating, kernel


class FactorGraph(NamedTuple):
    """Factor f has the axes from `start[f]` to `start[f + 1]`, and the cells from `home[f]`."""

    start: np.ndarray
    variable: np.ndarray  # [axis]
    stride: np.ndarray  # [axis]
    factor: np.ndarray  # [axis]
    home: np.ndarray
    axes: np.ndarray  # sorted by variable: v has those from `first_axis[v]`
    first_axis: np.ndarray
    columns: np.ndarray  # variable v has the columns from `columns[v]`


@kernel
def decode(graph: FactorGraph, order: np.ndarray, field: np.ndarray, beliefs: np.ndarray, strict: bool) -> np.ndarray:
    """Give each variable in turn its best state beside those chosen so far, which is exact on a tree.

    `field[column]` and `beliefs[cell]` are the log max-marginals of the variables and of the factors.
    If `strict`, a state is passed over when arc consistency shows that it leads to a zero.
    """
    states, alive = np.zeros(len(order), np.int32), np.full(len(field), True)
    for v in order:
        first, count = graph.columns[v], graph.columns[v + 1] - graph.columns[v]
        score, best = field[first : first + count].copy(), np.empty(count)
        for axis in graph.axes[graph.first_axis[v] : graph.first_axis[v + 1]]:
            _maximise_onto(graph, beliefs, alive, axis, best)
            for s in range(count):
                if score[s] > -np.inf:
                    score[s] += best[s] - field[first + s]
        states[v] = np.argmax(score) if score.max() > -np.inf else np.argmax(field[first : first + count])
        while strict and score.max() > -np.inf:
            state = int(np.argmax(score))
            if _settle(graph, beliefs, alive, v, state):
                states[v] = state
                break
            score[state] = -np.inf
        for s in range(count):
            alive[first + s] = s == states[v]
    return states


@allocating
def _maximise_onto(graph: FactorGraph, beliefs: np.ndarray, alive: np.ndarray, axis: int, best: np.ndarray) -> None:
    """For each state along `axis`, the factor's greatest belief among cells whose states are all alive."""
    f = graph.factor[axis]
    best[:] = -np.inf
    for cell in range(graph.home[f + 1] - graph.home[f]):
        belief, rest, own = beliefs[graph.home[f] + cell], cell, 0
        for other in range(graph.start[f], graph.start[f + 1]):
            state, rest = divmod(rest, graph.stride[other])
            own = state if other == axis else own
            if not alive[graph.columns[graph.variable[other]] + state]:
                belief = -np.inf
        best[own] = max(best[own], belief)


@allocating
def _settle(graph: FactorGraph, beliefs: np.ndarray, alive: np.ndarray, v: int, state: int) -> bool:
    """Rule out all that v = `state` excludes. If that leaves some variable nothing, undo it and say so."""
    removed, changed = [0] * 0, [v]
    for column in range(graph.columns[v], graph.columns[v + 1]):
        if alive[column] and column != graph.columns[v] + state:
            alive[column] = False
            removed.append(column)
    while changed:
        u = changed.pop()
        for own in graph.axes[graph.first_axis[u] : graph.first_axis[u + 1]]:
            for axis in range(graph.start[graph.factor[own]], graph.start[graph.factor[own] + 1]):
                w = graph.variable[axis]
                best = np.empty(graph.columns[w + 1] - graph.columns[w])
                _maximise_onto(graph, beliefs, alive, axis, best)
                if best.max() == -np.inf:
                    for column in removed:
                        alive[column] = True
                    return False
                for s in range(len(best)):
                    if best[s] == -np.inf and alive[graph.columns[w] + s]:
                        alive[graph.columns[w] + s] = False
                        removed.append(graph.columns[w] + s)
                        changed.append(w)
    return True
