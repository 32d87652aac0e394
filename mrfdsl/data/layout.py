"""The raw cells of each slot, and the way back from a cell to its place in the source."""

from dataclasses import dataclass
from functools import cached_property
from math import prod
from typing import Any

import numpy as np

from mrfdsl.data.cells import Cells, Sparse
from mrfdsl.data.names import cell_names
from mrfdsl.data.records import Examples, Table
from mrfdsl.data.request import Sets, common_elements, elements, varies
from mrfdsl.data.schema import Axis, ExampleSet, Slot


@dataclass(frozen=True)
class Block:
    """A slot's cells as a matrix, in pieces that stand side by side.

    Its rows run over the examples and their own sets, and its columns over the other axes.
    """

    slot: Slot
    pieces: tuple[Cells | Sparse, ...]
    records: np.ndarray  # the record that each row came from
    columns: tuple[int | None, ...] = ()  # the table's column for each piece, where they are single columns

    def item(self, row: int, column: int) -> Any:
        piece, column = (self.pieces[column], 0) if len(self.pieces) > 1 else (self.pieces[0], column)
        return piece.matrix[row, column] if isinstance(piece, Sparse) else piece.item(row, column)


def absent(rows: int, columns: int) -> Cells:
    return Cells(np.broadcast_to(np.uint8(0), (rows, columns)), [None])


@dataclass(frozen=True)
class Layout:
    records: Table | Examples
    blocks: dict[str, Block]
    sets: Sets
    own_sets: dict[str, ExampleSet]
    notes: tuple[str, ...] = ()

    @cached_property
    def firsts(self) -> np.ndarray:
        """The first record of each example."""
        return self.records.starts()[:-1] if isinstance(self.records, Table) else np.arange(len(self.records))

    def shapes(self, slot: Slot) -> np.ndarray:
        """The slot's shape in each example, a row each."""
        shapes = np.empty((len(self.firsts), len(slot.axes)), int)
        for at, axis in enumerate(slot.axes):
            shapes[:, at] = np.diff(self.own_sets[axis.name].starts) if varies(axis) else len(elements(axis, self.sets))
        return shapes

    def order(self, slot: Slot) -> np.ndarray | None:
        """Where each cell, in the declared order, lies in the block; None where the orders are the same."""
        moved = own_axes_first(slot)
        if moved == sorted(moved):
            return None
        orders, start = [], 0
        for shape in self.shapes(slot):
            positions = start + np.arange(prod(shape)).reshape(shape[moved])
            orders.append(positions.transpose(np.argsort(moved)).ravel())
            start += positions.size
        return np.concatenate(orders)

    def width(self, slot: Slot) -> int:
        return prod(map(len, common_elements(slot, self.sets)))

    def place(self, block: Block, row: int, column: int) -> str:
        """`data.csv, line 12, column 'age'`, or the variable's name where it has no column."""
        where = self.records.where(block.records[row])
        if block.columns and (at := block.columns[column]) is not None and isinstance(self.records, Table):
            return f"{where}, column {self.records.names[at]!r}"
        slot, shapes = block.slot, self.shapes(block.slot)
        position = row * self.width(slot) + column
        if (order := self.order(slot)) is not None:
            position = int(np.argmax(order == position))
        starts = np.concatenate([[0], np.cumsum(shapes.prod(axis=1))])
        example = int(np.searchsorted(starts, position, "right")) - 1
        index = np.unravel_index(position - starts[example], shapes[example])
        labels = [[self._element(axis, example, int(at))] for axis, at in zip(slot.axes, index, strict=True)]
        return f"{where}, {cell_names(slot.name, labels)[0]}"

    def _element(self, axis: Axis, example: int, at: int) -> Any:
        if not varies(axis):
            return elements(axis, self.sets)[at]
        own = self.own_sets[axis.name]
        return tuple(place[own.starts[example] + at] for place in own.members) or at


def own_axes_first(slot: Slot) -> list[int]:
    """The slot's axes in the order of its block."""
    return sorted(range(len(slot.axes)), key=lambda at: not varies(slot.axes[at]))
