"""Gathering tabulated pieces into blocks of tables, each with the map that suits it."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np
from scipy import sparse

from mrfdsl.compiler.parameters import Parameter
from mrfdsl.compiler.tabulation import Piece, intern
from mrfdsl.family.maps import Product, Sparse
from mrfdsl.family.state import Layout
from mrfdsl.family.tables import Gain, Tables
from mrfdsl.kernels.entries import write_out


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
        listed, entries = filled * ~kept, (cell, self.index, self.values)
        cells, index, values = write_out(len(table) + int(uses @ listed))(
            self.of_clique, table, self.cells, scale, filled.cumsum() - filled, listed, *entries
        )
        rest = Sparse.of(cells, index, values, (tables, self.cells))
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
        columns = [*array.T for array in (scopes, *arguments)]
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
