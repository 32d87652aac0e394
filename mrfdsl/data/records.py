"""The two forms that every source is brought to: a table of rows, or a list of examples."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from mrfdsl.data.cells import Cells, Sparse, array_of, cells_of
from mrfdsl.data.coding import missing_tokens, numbers
from mrfdsl.data.names import quoted
from mrfdsl.data.schema import Label
from mrfdsl.errors import DataError, counted


@dataclass(frozen=True)
class Places:
    """What messages call a source's records."""

    source: str
    unit: str = "row"
    marks: Any = None  # each record's line number or name; by default its position, from 0
    part: str = ""  # what the items are called, where the source is a list of tables
    starts: np.ndarray | None = None  # the first record of each such item

    def __getitem__(self, record: int) -> str:
        if self.starts is not None:
            item = np.searchsorted(self.starts, record, "right") - 1
            return f"{self.source}, {self.part} {item}, {self.unit} {record - self.starts[item]}"
        return f"{self.source}, {self.unit} {record if self.marks is None else self.marks[record]}"


@dataclass(frozen=True, kw_only=True)
class Records:
    places: Places
    kept: np.ndarray  # each record's position in the source
    weights: np.ndarray | None = None
    notes: tuple[str, ...] = ()

    def __len__(self) -> int:
        return len(self.kept)

    def where(self, record: Any) -> str:
        return self.places[int(self.kept[record])]

    def take(self, records: np.ndarray) -> Self:
        return replace(self, kept=self.kept[records], weights=_taken(self.weights, records))

    def noting(self, *notes: str) -> Self:
        return replace(self, notes=self.notes + notes)

    def weighted(self, cells: Cells, what: str) -> Self:
        """These records with their weights multiplied by `cells`."""
        weights = numbers(cells, missing_tokens())
        if len(bad := np.flatnonzero(~np.isfinite(weights) | (weights < 0))):
            raise DataError(
                f"{self.where(bad[0])}, {what}: {quoted(cells.item(bad[0]))} is not a weight. "
                "Weights are finite numbers that are not negative."
            )
        return replace(self, weights=weights if self.weights is None else weights * self.weights)

    def weighted_by_array(self, weights: Any, count: int, positions: np.ndarray) -> Self:
        if (shape := array_of(weights, "weights").shape) != (count,):
            raise DataError(
                f"The weights have shape {shape}, and {self.places.source} has {counted(count, 'example')}. "
                "Give one weight for each."
            )
        return self.weighted(cells_of(weights, "weights")[positions], "weights")


@dataclass(frozen=True, kw_only=True)
class Table(Records):
    """Columns of equal length. A column may have further axes, and then holds a whole array."""

    names: tuple[Label, ...]
    columns: tuple[Cells | Sparse, ...]
    named: bool = True  # if not, the names are only numbers, and the columns count by position
    groups: np.ndarray | None = None  # each row's example
    index: np.ndarray | None = None  # each row's label
    reserved: frozenset[int] = frozenset()  # the columns of weights, groups and row labels
    dropped: frozenset[int] = frozenset()
    chosen: tuple[int, ...] | None = None  # the columns listed in --columns

    def take(self, records: np.ndarray) -> Self:
        return replace(
            super().take(records),
            columns=tuple(column[records] for column in self.columns),
            groups=_taken(self.groups, records),
            index=_taken(self.index, records),
        )

    def in_parts(self, lengths: list[int], part: str, unit: str) -> Self:
        """This table as the items of a list, one below the other, each an example."""
        places = Places(self.places.source, unit, part=part, starts=np.cumsum([0, *lengths]))
        return replace(self, places=places, groups=np.repeat(np.arange(len(lengths)), lengths))

    def raw(self) -> dict[Any, np.ndarray]:
        """The dense columns, as the source had them."""
        return {n: c.raw() for n, c in zip(self.names, self.columns, strict=True) if isinstance(c, Cells)}

    def starts(self) -> np.ndarray:
        """Where each example starts, and the last one ends."""
        if self.groups is None:
            return np.arange(len(self) + 1)
        return np.concatenate([[0], np.flatnonzero(np.diff(self.groups)) + 1, [len(self)]])


@dataclass(frozen=True, kw_only=True)
class Examples(Records):
    """Examples that may differ in size. Each maps names to arrays and to the elements of sets."""

    entries: tuple[Mapping[str, Any], ...]

    def take(self, records: np.ndarray) -> Self:
        return replace(super().take(records), entries=tuple(self.entries[record] for record in records))


def table_of(names: Any, columns: Any, places: Places, **more: Any) -> Table:
    kept = np.arange(columns[0].shape[0] if columns else 0)
    return Table(names=tuple(names), columns=tuple(columns), places=places, kept=kept, **more)


def _taken(array: np.ndarray | None, records: np.ndarray) -> np.ndarray | None:
    return None if array is None else array[records]


def as_met(keys: np.ndarray) -> np.ndarray:
    """Each key's number, in the order in which the distinct ones first appear."""
    _, firsts, numbers = np.unique(keys, return_index=True, return_inverse=True)
    return np.argsort(np.argsort(firsts))[numbers]
