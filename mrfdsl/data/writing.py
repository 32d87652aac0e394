"""Writing columns as CSV that a spreadsheet does not run and that `read` takes back unchanged."""

import re
from collections.abc import Mapping
from typing import Any, TextIO

import numpy as np

from mrfdsl.data.cells import NUMBER, cells_of, label_of
from mrfdsl.errors import Error
from mrfdsl.resources import spans
from mrfdsl.text import table

# Apostrophes already in front count as part of the formula, so that escaping can always be undone.
_FORMULA = re.compile(r"'*[=+\-@\t\r]")
_NEEDS_QUOTES = re.compile(r'[",;|\t\r\n]')
_CELLS_AT_ONCE = 1 << 21


class Columns(dict[str, np.ndarray]):
    """Arrays of one length, by column name."""

    def as_text(self, most: int = 30) -> str:
        rows = zip(*(np.asarray(column)[:most].tolist() for column in self.values()), strict=True)
        rest = max(map(len, self.values()), default=0) - most
        return table(rows, list(map(str, self))) + (f"\n… and {rest:,} more rows" if rest > 0 else "")

    def __repr__(self) -> str:
        return self.as_text()

    def to_frame(self) -> Any:
        try:
            import pandas
        except ImportError:
            raise Error("to_frame needs pandas. Install it with `pip install pandas`.") from None
        return pandas.DataFrame(dict(self)).infer_objects()


def write_csv(stream: TextIO, columns: Mapping[Any, Any]) -> None:
    """Write columns of labels or numbers."""
    arrays = list(map(np.asarray, columns.values()))
    stream.write(",".join(map(_field, columns)) + "\n")
    for span in spans(len(arrays[0]) if arrays else 0, max(64, _CELLS_AT_ONCE // max(len(arrays), 1))):
        rows = zip(*(_fields(array[span]) for array in arrays), strict=True)
        stream.write("\n".join(map(",".join, rows)) + "\n")


def _fields(array: np.ndarray) -> list[str]:
    if array.dtype == np.float64 and not np.isnan(array).any():
        return list(map(repr, array.tolist()))
    values, positions = cells_of(array, "a column").distinct()
    return np.array(list(map(_field, values)), object)[positions].tolist()


def _field(value: Any) -> str:
    if not isinstance(value, str):
        if (label := label_of(value)) is None:
            return ""
        if not isinstance(label, str):
            return str(value)
        value = label
    if _FORMULA.match(value) and value != "-" and not NUMBER.fullmatch(value.strip(" ")):
        value = "'" + value
    return '"' + value.replace('"', '""') + '"' if _NEEDS_QUOTES.search(value) else value


def unescaped(text: str) -> str:
    return text[1:] if text.startswith("'") and _FORMULA.match(text) else text
