"""Choosing the blocks and the maps for a model's terms, by what they are and not by how they were written."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np
from scipy import sparse

from mrfdsl.compiler.parameters import Parameter
from mrfdsl.compiler.tabulation import Occurrences, Piece, intern
from mrfdsl.family.maps import Product, Sparse
from mrfdsl.family.pairs import Pairs, Side
from mrfdsl.family.state import Layout
from mrfdsl.family.tables import Gain, Tables
from mrfdsl.graph.sets import ragged_range
from mrfdsl.graph.trees import parts
from mrfdsl.language.syntax import Ref

FEWEST_PAIRS = 200
_SPARSEST_PAIRS = 0.2  # the share of all possible pairs below which a matrix wastes too much


def as_pairs(found: Occurrences, layout: Layout) -> Pairs | None:
    """The term as one matrix, if it is weight × φ(a) × φ(b) with a weight for each of many pairs."""
    term, parameter, count = found.term, found.parameter, len(found.frame)
    if not parameter or parameter.options.seen or parameter.symmetries or len(found.members) != 2:
        return None
    if count < FEWEST_PAIRS or layout.parts > 1 or found.scale.ndim or term.loops or term.numbers:
        return None
    if (term.curve and term.curve.powers != (1,) * len(term.reals)) or any(
        True for _ in found.leaves(*found.factors, guarded=True)
    ):
        return None
    indexed = _indexing_members(found)
    scopes = np.column_stack(list(found.members.values()))
    values, steps = (None, None) if indexed is None else (_side_values(found, indexed), _steps(found, indexed))
    if values is None or steps is None or len(intern([steps[:, 0]], count)[0]) < count:
        return None
    low, high = np.array([(member.min(), member.max() + 1) for member in found.members.values()]).T
    if max(low) < min(high):
        shared = _common_values(*values)
        if shared is False or (scopes[:, 0] == scopes[:, 1]).any():
            return None
        left = right = Side(layout, slice(int(min(low)), int(max(high))), shared)
        turned = scopes[:, 0] > scopes[:, 1]
        possible = (max(high) - min(low)) ** 2 / 2
    else:
        left, right = (Side(layout, slice(int(low[k]), int(high[k])), values[k]) for k in (0, 1))
        # With the side that runs fastest in θ on the right, the matrix can be a view.
        order = np.argpartition(steps[:, 0], 1)
        turned = np.full(count, scopes[order[0], 0] != scopes[order[1], 0])
        left, right = (right, left) if turned[0] else (left, right)
        possible = prod(high - low)
    if turned.any():
        scopes[turned], steps[turned] = scopes[turned, ::-1], steps[turned][:, [0, 2, 1]]
    if count < _SPARSEST_PAIRS * possible or len(intern(list(scopes.T), count)[0]) < count:
        return None
    return Pairs(layout, left, right, scopes, steps)


def _indexing_members(found: Occurrences) -> list[Ref] | None:
    """The members that index the parameter, if each does so plainly and plays no other part."""
    is_random = found.ground.binding.is_random
    indices: Any = found.term.parameter.indices if found.term.parameter else ()
    indexed = [index for index in indices if is_random(index)]
    elsewhere = list(filter(is_random, parts(*found.factors)))
    plain = sum(map(is_random, parts(*indices))) == len(indexed) == len(set(indexed))
    return indexed if plain and not set(indexed) & set(elsewhere) else None


def _side_values(found: Occurrences, indexed: list[Ref]) -> list[Any] | None:
    """Each side's values, such that the feature is their product. An indexing side has None."""
    one, refs = found.take(np.zeros(1, int)), list(found.members)
    sizes = [
        1 if ref in indexed or ref in found.term.reals else found.ground.levels[one.members[ref][0]] for ref in refs
    ]
    grid = dict(zip(refs, np.indices((*sizes, 1), sparse=True), strict=False))
    feature = np.broadcast_to(
        one.feature(one.at({ref: grid[ref] for ref in found.discrete}))[0] * found.scale, (*sizes, 1)
    )[..., 0]
    if not np.isfinite(feature).all() or not feature.any():
        return None
    row, column = np.unravel_index(np.abs(feature).argmax(), feature.shape)
    first, second = feature[:, column], feature[row] / feature[row, column]
    if refs[0] in indexed:
        first, second = np.ones(1), feature[0]
    values = [None if ref in indexed else side for ref, side in zip(refs, (first, second), strict=True)]
    whole = np.outer(*(np.ones(1) if side is None else side for side in values))
    return values if np.allclose(whole, feature, rtol=1e-14, atol=0) else None


def _common_values(first: np.ndarray | None, second: np.ndarray | None) -> Any:
    """One side that can stand for both, or False."""
    if first is None or second is None:
        return None if first is second else False
    ratio = first @ second / (second @ second) if first.shape == second.shape else 0
    return second * np.sqrt(ratio) if ratio > 0 and np.allclose(first, second * ratio, rtol=1e-14, atol=0) else False


def _steps(found: Occurrences, indexed: list[Ref]) -> np.ndarray | None:
    """`Pairs.steps`, if each pair's weights lie evenly spaced in θ."""
    parameter: Any = found.parameter
    tops = {ref: found.ground.levels[found.members[ref]] - 1 for ref in indexed}

    def index(levels: Mapping[Ref, Any]) -> np.ndarray:
        chosen = {ref: np.minimum(levels.get(ref, 0), top) for ref, top in tops.items()}
        return np.broadcast_to(parameter.index(found.key(found.at(chosen))), len(found.frame))

    start = index({})
    steps = [index({ref: 1}) - start if ref in indexed else np.ones_like(start) for ref in found.members]
    for ref, step in zip(found.members, steps, strict=True):
        for level in range(2, int(tops[ref].max()) + 1 if ref in indexed else 0):
            if (index({ref: level}) != start + step * np.minimum(level, tops[ref])).any():
                return None
    return np.column_stack([start, *steps]) if start.min() >= 0 else None


@dataclass(frozen=True)
class _Rows:
    """The rows of several pieces, one after another, with an entry for each cell that has a parameter."""

    count: int
    cells: int
    flat: np.ndarray  # row * cells + cell, ascending
    index: np.ndarray
    values: np.ndarray
    fixed: np.ndarray | None
    of_clique: np.ndarray

    @staticmethod
    def of(pieces: Sequence[Piece], parameters: Mapping[str, Parameter]) -> _Rows:
        cells = prod(pieces[0].shape)
        starts = np.cumsum([0, *(len(piece.values) for piece in pieces)])
        fixed = np.zeros((starts[-1], cells)) if any(piece.parameter is None for piece in pieces) else None
        entries = [(np.empty(0, int), np.empty(0, int), np.empty(0))]
        for start, piece in zip(starts, pieces, strict=False):
            if piece.parameter is not None:
                row, cell, index = parameters[piece.parameter].existing(piece.keys)
                values = piece.values[row, cell]
                kept = slice(None) if values.all() else values != 0
                entries.append((((start + row) * cells + cell)[kept], index[kept], values[kept]))
            elif fixed is not None:
                fixed[start : start + len(piece.values)] = piece.values
        flat, index, values = map(np.concatenate, zip(*entries, strict=True))
        of_clique = np.concatenate([start + piece.row for start, piece in zip(starts, pieces, strict=False)])
        return _Rows(int(starts[-1]), cells, flat, index, values, fixed, of_clique)

    def map(self) -> Sparse:
        return Sparse.of(self.flat, self.index, self.values, (self.count, self.cells), self.fixed)

    def summed(self, table: np.ndarray, scale: np.ndarray, tables: int) -> Sparse | Product:
        """The map in which clique c adds `scale[c]` times its row to `table[c]`.

        A row that is used often and is well filled stays a row. Any other is written out entry by entry.
        """
        row, cell = np.divmod(self.flat, self.cells)
        uses, filled = (np.bincount(rows, minlength=self.count) for rows in (self.of_clique, row))
        kept = uses * (filled - 2) > 2 * self.cells
        listed = np.flatnonzero((~kept & (filled > 0)).take(self.of_clique))
        own = self.of_clique.take(listed)
        owner, entry = ragged_range(filled.take(own))
        entry += (filled.cumsum() - filled).take(own).take(owner)
        cells = (table.take(listed) * self.cells).take(owner) + cell.take(entry)
        values = self.values.take(entry) * scale.take(listed).take(owner)
        rest = Sparse.of(cells, self.index.take(entry), values, (tables, self.cells))
        if not kept.any():
            return rest
        number, clique, entry = kept.cumsum() - 1, np.flatnonzero(kept.take(self.of_clique)), kept.take(row)
        inputs = sparse.csr_array(
            (scale[clique], (table[clique], number[self.of_clique[clique]])), (tables, int(kept.sum()))
        )
        rows = Sparse.of(
            number[row[entry]] * self.cells + cell[entry],
            self.index[entry],
            self.values[entry],
            (inputs.shape[1], self.cells),
        )
        return Product(inputs, rows, rest)


def as_tables(pieces: Sequence[Piece], parameters: Mapping[str, Parameter], layout: Layout) -> list[Tables]:
    """A block for each shape. Where inputs pick or scale the rows, cliques on one scope become one table."""
    alike: dict[Any, list[Piece]] = defaultdict(list)
    for piece in pieces:
        summed = piece.parameter is not None and (piece.varies or piece.scale is not None)
        alike[piece.shape, summed, piece.gain and (piece.gain.curve, piece.gain.numbers.shape[1])].append(piece)
    return [_block(group, summed, parameters, layout) for (_, summed, _), group in alike.items()]


def _block(pieces: list[Piece], summed: bool, parameters: Mapping[str, Parameter], layout: Layout) -> Tables:
    rows, gains = _Rows.of(pieces, parameters), [piece.gain for piece in pieces if piece.gain]
    scopes, part = np.concatenate([p.scopes for p in pieces]), np.concatenate([p.part for p in pieces])
    arguments = [np.concatenate([g.reals for g in gains]), np.concatenate([g.numbers for g in gains])] if gains else []
    if summed:
        columns = [column for array in (scopes, *arguments) for column in array.T]
        first, table = intern(columns or [part], len(part))
        scale = np.concatenate([np.ones(len(p.row)) if p.scale is None else p.scale for p in pieces])
        weights, which = rows.summed(table, scale, len(first)), np.arange(len(first))
        scopes, part, arguments = scopes[first], part[first], [array[first] for array in arguments]
    else:
        weights, which = rows.map(), rows.of_clique
    gain = Gain(gains[0].curve, *arguments) if gains else None
    return Tables(
        layout, np.ascontiguousarray(scopes, np.int32), which.astype(np.int32), pieces[0].shape, weights, part, gain
    )
