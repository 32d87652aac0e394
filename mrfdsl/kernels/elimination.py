"""Eliminating the vertices of a graph: each one leaves, and its neighbours are joined to each other.

A graph is `(start, neighbour)`: vertex v is next to `neighbour[start[v]:start[v + 1]]`.
"""

import heapq

import numpy as np

from mrfdsl.kernels.jit import allocating, kernel


@kernel
def adjacency(ends: np.ndarray, vertices: int) -> tuple[np.ndarray, np.ndarray]:
    """The graph with the edges `ends[edge, 2]`, each kept once."""
    start = np.zeros(vertices + 1, np.int64)
    for edge in range(len(ends)):
        start[ends[edge, 0]] += 1
        start[ends[edge, 1]] += 1
    for v in range(vertices):
        start[v + 1] += start[v]
    neighbour = np.empty(2 * len(ends), np.int32)
    for edge in range(len(ends) - 1, -1, -1):
        for side in range(2):
            start[ends[edge, side]] -= 1
            neighbour[start[ends[edge, side]]] = ends[edge, 1 - side]
    seen_from = np.full(vertices, -1, np.int32)
    kept = 0
    for v in range(vertices):
        first, start[v] = start[v], kept
        for u in neighbour[first : start[v + 1]]:
            if seen_from[u] != v:
                seen_from[u] = v
                neighbour[kept] = u
                kept += 1
    start[vertices] = kept
    return start, neighbour[:kept]


@kernel
def peel(start: np.ndarray, neighbour: np.ndarray) -> np.ndarray:
    """The vertices that can leave with at most one neighbour, from the leaves inwards."""
    degree = np.empty(len(start) - 1, np.int64)
    order = np.empty(len(degree), np.int32)
    head = tail = 0
    for v in range(len(degree)):
        degree[v] = start[v + 1] - start[v]
        if degree[v] <= 1:
            order[tail] = v
            tail += 1
    while head < tail:
        for p in range(start[order[head]], start[order[head] + 1]):
            degree[neighbour[p]] -= 1
            if degree[neighbour[p]] == 1:
                order[tail] = neighbour[p]
                tail += 1
        head += 1
    return order[:tail]


@kernel
def breadth_first(start: np.ndarray, neighbour: np.ndarray, roots: np.ndarray) -> np.ndarray:
    """The vertices by their distance from the first of `roots`, then from the first one not reached…"""
    order = np.empty(len(roots), np.int32)
    reached = np.zeros(len(roots), np.bool_)
    head = tail = 0
    for root in roots:
        if not reached[root]:
            reached[root] = True
            order[tail] = root
            tail += 1
        while head < tail:
            for p in range(start[order[head]], start[order[head] + 1]):
                if not reached[neighbour[p]]:
                    reached[neighbour[p]] = True
                    order[tail] = neighbour[p]
                    tail += 1
            head += 1
    return order


@kernel
def eliminate(
    start: np.ndarray,
    neighbour: np.ndarray,
    bits: np.ndarray,
    per_fill: np.ndarray,
    per_bit: float,
    bias: np.ndarray,
    budget: float,
) -> tuple[np.ndarray, float]:
    """A greedy order and the cells of all its cliques, or infinity as soon as they pass `budget`.

    `bits` is log₂ of each vertex's states. The next to leave has the least
    `per_fill` × (edges that it would add) + `per_bit` × log₂(cells of its clique) + `bias`.
    """
    vertices = len(bits)
    near = [[int(neighbour[p]) for p in range(start[v], start[v + 1])] for v in range(vertices)]
    fill = _missing_edges(start, neighbour)
    degree, width = np.zeros(vertices, np.int64), bits.copy()
    for v in range(vertices):
        for u in near[v]:
            degree[v] += 1
            width[v] += bits[u]
    score = np.full(vertices, np.inf)
    gone, order = np.zeros(vertices, np.bool_), np.empty(vertices, np.int32)
    next_to = np.full(vertices, -1, np.int64)
    changed = list(range(vertices))
    queue = [(0.0, 0)] * 0  # empty, in a way that tells Numba its type
    cost = 0.0
    for step in range(vertices):
        while changed:
            u = changed.pop()
            new = per_fill[u] * fill[u] + per_bit * width[u] + bias[u]
            if new != score[u] and not gone[u]:
                score[u] = new
                heapq.heappush(queue, (new, u))
        least, v = heapq.heappop(queue)
        while gone[v] or least != score[v]:
            least, v = heapq.heappop(queue)
        order[step] = v
        cost += 2.0 ** min(width[v], 1000.0)
        if cost > budget:
            return order, np.inf
        clique = _drop_gone(near[v], gone)
        for a in clique:
            if fill[v] == 0:
                break
            for u in _drop_gone(near[a], gone):
                next_to[u] = a
            for b in clique:
                if b != a and next_to[b] != a:
                    common = 0
                    for u in near[b]:
                        if next_to[u] == a and not gone[u]:
                            common += 1
                            fill[u] -= 1
                            changed.append(u)
                    for end, other in ((a, b), (b, a)):
                        fill[end] += degree[end] - common
                        degree[end] += 1
                        width[end] += bits[other]
                        near[end].append(other)
                    next_to[b] = a
        gone[v] = True
        for a in clique:
            fill[a] -= degree[a] - degree[v]
            degree[a] -= 1
            width[a] -= bits[v]
            changed.append(a)
    return order, cost


@allocating
def _drop_gone(vertices: list[int], gone: np.ndarray) -> list[int]:
    kept = 0
    for v in vertices:
        if not gone[v]:
            vertices[kept] = v
            kept += 1
    while len(vertices) > kept:
        vertices.pop()
    return vertices


@allocating
def _missing_edges(start: np.ndarray, neighbour: np.ndarray) -> np.ndarray:
    """For each vertex, the pairs of its neighbours less the triangles through it."""
    vertices = len(start) - 1
    missing = np.zeros(vertices, np.int64)
    next_to = np.full(vertices, -1, np.int64)
    for v in range(vertices):
        degree = start[v + 1] - start[v]
        missing[v] += degree * (degree - 1)
        for p in range(start[v], start[v + 1]):
            next_to[neighbour[p]] = v
        for p in range(start[v], start[v + 1]):
            u = neighbour[p]
            # Each edge is searched from its smaller end, so that a hub is read only once.
            if (start[u + 1] - start[u], u) < (degree, v):
                for q in range(start[u], start[u + 1]):
                    if next_to[neighbour[q]] == v:
                        missing[neighbour[q]] -= 2
    for v in range(vertices):
        missing[v] //= 2
    return missing
