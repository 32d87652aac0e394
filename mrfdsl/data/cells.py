"""Raw cells: what a source holds, before a model gives it a meaning."""

import math
import re
import sys
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, replace
from numbers import Number
from typing import Any

import numpy as np
lazy import pyarrow as pa
lazy from scipy.sparse import csr_array, vstack

from mrfdsl.data.schema import Label
from mrfdsl.errors import DataError
from mrfdsl.resources import require_memory

NUMBER = re.compile(r"[+-]?(\d{1,400}(\.\d*)?|\.\d+)([eE][+-]?\d+)?", re.ASCII)
_PLAIN_INTEGER = re.compile(r"0|-?[1-9]\d{0,17}", re.ASCII)


def label_of(value: Any, verbatim: bool = False) -> Label | None:
    """The label that a cell stands for, or None for a null.

    `1.0` is 1. A verbatim cell is a number only where that keeps its spelling, so that the words
    `1.5` and `1.50` stay apart.
    """
    if isinstance(value, bytes):
        value = value.decode(errors="replace")
    if isinstance(value, str):
        if verbatim:
            return int(value) if _PLAIN_INTEGER.fullmatch(value) else value
        text = unicodedata.normalize("NFC", value.strip())
        if not NUMBER.fullmatch(text) or math.isinf(value := float(text)):
            return text
        if text.lstrip("+-").isdigit():
            return int(text)
    if isinstance(value, int | np.integer | np.bool_):
        return int(value)
    if isinstance(value, float | np.floating) or type(value).__name__ == "Decimal":
        number = float(str(value))  # by way of text, so that a float32 0.1 is 0.1
        return None if math.isnan(number) else int(number) if number.is_integer() else number
    return None if value is None or type(value).__name__ in ("NAType", "NaTType") else str(value)


def label_array(labels: Sequence[Any]) -> np.ndarray:
    numeric = all(isinstance(label, Number) for label in labels)
    return np.array(labels, dtype=None if numeric and labels else object)


@dataclass(frozen=True)
class Cells:
    """An array of numbers, or of positions in a list of distinct `values` of any type."""

    array: np.ndarray
    values: Sequence[Any] | None = None
    verbatim: bool = False  # tokens, which are never trimmed and never missing

    @property
    def shape(self) -> tuple[int, ...]:
        return self.array.shape

    def __getitem__(self, key: Any) -> Cells:
        return replace(self, array=self.array[key])

    def reshape(self, *shape: int) -> Cells:
        return replace(self, array=self.array.reshape(shape))

    def item(self, *index: int) -> Any:
        return self.array[index].item() if self.values is None else self.values[self.array[index]]

    def distinct(self) -> tuple[Sequence[Any], np.ndarray]:
        """A list that holds every value, perhaps with others, and each cell's position in it."""
        array = self.array
        if self.values is not None:
            return self.values, array
        if array.dtype == bool:
            return [False, True], array.view(np.uint8)
        if array.size and (low := float(array.min())) >= -128 and (high := float(array.max())) < low + 256 < 1e9:
            whole = array if array.dtype.kind in "iu" else array.astype(np.int8 if high < 128 else np.int32)
            if whole is array or np.array_equal(whole, array):
                positions = whole.astype(np.uint8, copy=False)
                return range(int(low), int(high) + 1), positions - np.uint8(int(low) % 256) if low else positions
        values = np.unique(array)
        return list(values), np.searchsorted(values, array)

    def shown(self) -> list[Any]:
        """The distinct values."""
        values, positions = self.distinct()
        seen = np.zeros(len(values), bool)
        seen[positions] = True
        return [values[position] for position in np.flatnonzero(seen).tolist()]

    def raw(self) -> np.ndarray:
        if self.values is None:
            return self.array
        return np.fromiter(self.values, object, len(self.values))[self.array]


@dataclass(frozen=True)
class Sparse:
    """A CSR array of numbers, and the labels of its columns where the source names them."""

    matrix: Any
    labels: Sequence[Label] | None = None

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.matrix.shape)

    def __getitem__(self, rows: np.ndarray) -> Sparse:
        return replace(self, matrix=self.matrix[rows])

    def shown(self) -> list[Label]:
        """The labels of the columns that have an entry."""
        counts = np.bincount(self.matrix.indices, minlength=self.shape[1]).tolist()
        return [label for label, count in zip(self.labels or (), counts, strict=True) if count]

    def over(self, labels: Sequence[Label]) -> Sparse:
        """The same entries with these columns. Entries of any other column are left out."""
        if list(labels) == self.labels:
            return self
        return sparse_rows(self.matrix.indptr, self.matrix.indices, self.matrix.data, self.labels or (), labels)

    def dense(self) -> Cells:
        size = math.prod(self.shape) * self.matrix.dtype.itemsize
        require_memory(size, "Filling in the zeros of the sparse data", "Read it as a real input over `columns`")
        return Cells(self.matrix.toarray())


def sparse_rows(
    starts: Any, columns: Any, values: Any, labels: Sequence[Label], over: Sequence[Label] | None = None
) -> Sparse:
    """Row r has the entries from `starts[r]` to `starts[r + 1]`. Repeats add up.

    `columns` are positions in `labels`. Given other labels as `over`, the result has just those columns.
    """
    if over is not None and over != labels:
        position = dict(zip(over, range(len(over)), strict=True))
        columns = np.array([position.get(label, -1) for label in labels], np.int32)[columns]
        kept = columns >= 0
        starts, columns, values, labels = np.append(0, kept.cumsum())[starts], columns[kept], values[kept], over
    index = np.int32 if len(values) < 2**31 else np.int64
    parts = (np.array(values, float), np.array(columns, index), np.array(starts, index))
    matrix = csr_array(parts, shape=(len(starts) - 1, len(labels)))
    matrix.sum_duplicates()
    return Sparse(matrix, labels)


def is_sparse(value: Any) -> bool:
    return "scipy.sparse" in sys.modules and sys.modules["scipy.sparse"].issparse(value)


def array_of(value: Any, what: str) -> Any:
    """`value` as a NumPy array, unless it is sparse."""
    if is_sparse(value):
        return value
    if isinstance(value, np.ma.MaskedArray):
        return np.where(np.ma.getmaskarray(value), np.array(None), value.data)
    try:
        return np.asarray(value)
    except ValueError:
        raise DataError(f"The rows of {what} differ in length. Give them all the same length.") from None


def joined(arrays: Sequence[Any], what: str) -> Any:
    """Arrays, dense or sparse, one below the other."""
    arrays = [array for array in arrays if array.shape[0]] or arrays[:1]
    if len(shapes := {array.shape[1:] for array in arrays}) > 1:
        first, second, *_ = sorted(shapes)
        raise DataError(f"The rows of {what} have shape {first} in one example and {second} in another.")
    if any(map(is_sparse, arrays)):
        return vstack([csr_array(array) for array in arrays], format="csr")
    numeric = all(array.dtype.kind in "biuf" for array in arrays)
    return np.concatenate(arrays, dtype=None if numeric else object)


def cells_of(value: Any, what: str, verbatim: bool = False) -> Cells:
    array = array_of(value, what)
    if is_sparse(array):
        return Sparse(array).dense()
    if array.dtype.kind in "biuf":
        return Cells(array)
    items = array.ravel().tolist()
    try:
        position = {item: at for at, item in enumerate(dict.fromkeys(items))}
    except TypeError:
        raise DataError(f"The cells of {what} hold lists or other containers. Give one value a cell.") from None
    positions = np.fromiter(map(position.__getitem__, items), np.int32, len(items))
    return Cells(positions.reshape(array.shape), list(position), verbatim)


def column_of(value: Any, what: str) -> Cells | Sparse:
    """The cells of an array, kept sparse if it is a sparse matrix."""
    if not is_sparse(value) or value.ndim != 2:
        return cells_of(value, what)
    return Sparse(csr_array(value))


def arrow_cells(column: Any) -> Cells:
    """The cells of an Arrow array. Arrow's own `to_numpy` is avoided, because it imports pandas."""
    if isinstance(column, pa.ChunkedArray):
        column = column.combine_chunks()
    if not len(column) or pa.types.is_null(column.type):
        return Cells(np.zeros(len(column), np.uint8), [None])
    if pa.types.is_nested(column.type):
        return cells_of(column.to_pylist(), "a column of lists")
    if not column.null_count and (pa.types.is_integer(column.type) or pa.types.is_floating(column.type)):
        return Cells(np.from_dlpack(column))
    if pa.types.is_dictionary(column.type) and column.null_count:
        column = column.dictionary_decode()
    if not pa.types.is_dictionary(column.type):
        column = column.dictionary_encode("encode")
    values = column.dictionary.to_pylist()
    return Cells(np.from_dlpack(column.indices).astype(np.min_scalar_type(len(values))), values)
