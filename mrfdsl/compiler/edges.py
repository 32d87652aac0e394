"""How strongly each pair of variables interacts."""

from collections import defaultdict
from dataclasses import dataclass
from itertools import combinations
from math import prod

import numpy as np

from mrfdsl.family.structure import Structure
from mrfdsl.family.tables import Tables
from mrfdsl.resources import require_memory

_ROUNDING = 1e-13  # relative to a table's largest entry
_NONE = np.iinfo(np.int64).max


@dataclass(frozen=True, eq=False)
class _Link:
    """Two places of a block's cliques, and the edge that each clique has there."""

    block: Tables
    places: tuple[int, int]
    cliques: np.ndarray
    edge: np.ndarray


@dataclass(frozen=True, eq=False)
class _Plan:
    """What does not depend on θ."""

    pairs: np.ndarray
    links: list[_Link]
    lone: np.ndarray  # by edge: its only parameter, or -1
    contrast: np.ndarray  # by edge: whether it has parameters of its own, and they can move only one contrast


def edge_strengths(structure: Structure, theta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The pairs a < b that share a potential, sorted and the same for any θ, and the strength of each.

    An edge with one parameter has that parameter. One whose parameters can move only one contrast has the
    contrast: T₁₁ − T₁₀ − T₀₁ + T₀₀ of a 2 × 2 table. Any other has ‖T − row means − column means + mean‖ of
    its summed table T, which is infinite if T forbids a cell. A real variable is one row, and is not centred.

    A term on more variables adds its mean over their levels to T, and the mean square of what that leaves
    to ‖·‖²; a pair with parameters of its own still has its contrast, with the others at their first levels. A
    term that is not linear in the pair's real variables adds only to ‖·‖².
    """
    plan = _plan(structure)
    potentials, count = structure.at(theta.astype(float, copy=False)), len(plan.pairs)
    squares, contrasts = np.zeros(count), np.zeros(count)
    by_shape = defaultdict(list)
    for link in plan.links:
        block = link.block
        tables, forbids = _centred(potentials.weights(block), block, link.places)
        mean = tables.mean(3) if _is_linear(block, link.places) else np.zeros(tables.shape[:3])
        which, ends = block.which[link.cliques], block.members[link.cliques][:, link.places]
        rest = np.square(tables - mean[..., None]).sum((1, 2)).mean(1) if _is_wider(block) else 0
        squares += np.bincount(link.edge, np.where(forbids, np.inf, rest)[which], count)
        contrasts += np.bincount(link.edge, prod(mean.shape[1:]) * tables[which, -1, -1, 0], count)
        for chosen, own in ((ends[:, 0] < ends[:, 1], mean), (ends[:, 0] > ends[:, 1], mean.swapaxes(1, 2))):
            by_shape[own.shape[1:]].append((link.edge[chosen], own[which[chosen]]))
    for parts in by_shape.values():
        edge, tables = map(np.concatenate, zip(*parts, strict=True))
        if len(edge) and np.bincount(edge).max() > 1:
            order = np.argsort(edge, kind="stable")
            edge, first = np.unique(edge[order], return_index=True)
            tables = np.add.reduceat(tables[order], first)
        squares[edge] += np.einsum("eab,eab->e", tables, tables)
    strength = np.where(plan.contrast & np.isfinite(squares) & (contrasts != 0), contrasts, np.sqrt(squares))
    lone = (plan.lone >= 0) & (squares > 0)
    strength[lone] = theta[plan.lone[lone]]
    return plan.pairs, strength


def signed_edges(structure: Structure) -> np.ndarray:
    """Which of the strengths are coefficients, whose sign means something, rather than norms."""
    plan = _plan(structure)
    return plan.contrast | (plan.lone >= 0)


def corrected(pairs: np.ndarray, strength: np.ndarray) -> np.ndarray:
    """The average product correction F_ab − m_a m_b / m of F = |strength|.

    The means are over the pairs listed, so they leave out the diagonal.
    """
    finite = np.where(np.isfinite(strength), np.abs(strength), 0)
    if not finite.any():
        return np.abs(strength)
    means = np.bincount(pairs.ravel(), finite.repeat(2)) / np.maximum(np.bincount(pairs.ravel()), 1)
    return np.abs(strength) - means[pairs].prod(1) / finite.mean()


def _plan(structure: Structure) -> _Plan:
    return structure.derived(_Plan, lambda: _planned(structure))


def _planned(structure: Structure) -> _Plan:
    layout, found = structure.layout, []
    for block in structure.tabulated:
        for places in combinations(range(block.members.shape[1]), 2):
            ends = np.sort(block.members[:, places].astype(np.int64), 1)
            cliques = np.flatnonzero(ends[:, 0] != ends[:, 1])
            found.append((block, places, cliques, ends[cliques, 0] * layout.variables + ends[cliques, 1]))
    cells = sum(len(cliques) * (4 + prod(block.shape)) for block, _, cliques, _ in found)
    require_memory(32.0 * cells, "Measuring these edges", "Use a smaller model or example")
    keys = np.unique(np.concatenate([np.empty(0, np.int64), *(own for *_, own in found)]))
    pairs = np.column_stack(np.divmod(keys, max(layout.variables, 1)))
    links = [_Link(block, at, cliques, np.searchsorted(keys, own)) for block, at, cliques, own in found]
    low, high = np.full(len(keys), _NONE), np.full(len(keys), -1)
    contrast = np.append(layout.levels, np.full(layout.reals, 2))[pairs].max(1, initial=0) == 2
    own = np.zeros(len(keys), bool)
    ranges = {block: _parameter_range(block, structure.size) for block in {link.block for link in links}}
    for link in links:
        which = link.block.which[link.cliques]
        np.minimum.at(low, link.edge, ranges[link.block][0][which])
        np.maximum.at(high, link.edge, ranges[link.block][1][which])
        contrast[link.edge] &= _is_linear(link.block, link.places)
        own[link.edge[ranges[link.block][1][which] >= 0]] |= not _is_wider(link.block)
    return _Plan(pairs, links, np.where(low == high, high, -1), contrast & own)


def _parameter_range(block: Tables, size: int) -> tuple[np.ndarray, np.ndarray]:
    """The first and the last parameter that each table depends on."""
    matrix, (tables, cells) = block.map.matrix(size), block.map.shape
    starts = matrix.indptr[::cells]
    low, high, used = np.full(tables, _NONE), np.full(tables, -1), np.diff(starts) > 0
    low[used] = np.minimum.reduceat(matrix.indices, starts[:-1][used])
    high[used] = np.maximum.reduceat(matrix.indices, starts[:-1][used])
    return low, high


def _is_linear(block: Tables, places: tuple[int, int]) -> bool:
    """Whether the block's function of real variables, if any, is the product of those at `places`."""
    reals = sum(place >= len(block.shape) for place in places)
    return block.gain is None or block.gain.curve.powers == (1,) * reals


def _is_wider(block: Tables) -> bool:
    """Whether its terms say more than one table of a pair can."""
    return block.members.shape[1] > 2 or not _is_linear(block, (0, 1))


def _centred(weights: np.ndarray, block: Tables, places: tuple[int, int]) -> tuple[np.ndarray, np.ndarray]:
    """The tables as `[table, level of a, level of b, other levels]`, and whether each forbids a cell."""
    allowed = np.isfinite(weights)
    tables = np.where(allowed, weights, 0)
    noise = _ROUNDING * np.maximum(tables.max(1), -tables.min(1))
    shape = (*block.shape, *[1] * (block.members.shape[1] - len(block.shape)))
    tables = np.moveaxis(tables.reshape(-1, *shape), [place + 1 for place in places], [1, 2])
    tables = tables.reshape(*tables.shape[:3], -1)
    for axis, place in enumerate(places, 1):
        if place < len(block.shape):
            tables -= tables.mean(axis, keepdims=True)
    tables[np.abs(tables) <= noise[:, None, None, None]] = 0
    return tables, ~allowed.all(1)
