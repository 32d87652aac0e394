"""Text tables: their separator, their rows and their way of writing numbers."""

import csv
import io
import re
from collections import Counter
from dataclasses import replace
from typing import Any

import numpy as np
lazy import pyarrow as pa
lazy from pyarrow import csv as arrow_csv

from mrfdsl.data.cells import Cells, arrow_cells
from mrfdsl.data.headers import headed_table
from mrfdsl.data.names import match, quoted
from mrfdsl.data.options import split_names
from mrfdsl.data.records import Places, Table
from mrfdsl.data.request import Request
from mrfdsl.data.writing import unescaped
from mrfdsl.errors import DataError, counted

_SAMPLE_LINES = 60
_QUOTED = re.compile(r'("[^"\n]*")')
_DECIMAL_COMMA = re.compile(r"\s*[+-]?\d*,\d+([eE][+-]?\d+)?\s*")
_THOUSANDS = r"\s*[+-]?[1-9]\d{{0,2}}[{0}]\d{{3}}\s*"


def read_delimited(text: str, form: str, source: str, request: Request) -> Table:
    separator = _separator(_head(text), form, request)
    text, width, mended = _squared(_unpadded(text, separator), separator)
    columns, numbers = _parse(text, separator, width, source)
    places = Places(source, "line", numbers)
    if "'" in text:
        columns = [replace(cells, values=list(map(unescaped, cells.values or ()))) for cells in columns]
    pointed = _with_decimal_points(columns, separator, places) if separator != "," and "," in text else columns
    table = headed_table(pointed, places, request)
    if separator == ";" and pointed is columns:
        _refuse_thousands_points(table, request)
    for number, line in mended.items():
        if number in table.places.marks[:_SAMPLE_LINES]:
            raise _ragged(source, number, len(_cells(line, separator)), width, line)
    return table


def _head(text: str) -> list[str]:
    return text[: max(1 << 20, 4 * text.find("\n"))].split("\n", _SAMPLE_LINES)[:_SAMPLE_LINES]


def _cells(line: str, separator: str) -> list[str]:
    try:
        return next(csv.reader([line], delimiter=separator, skipinitialspace=separator == " "), [])
    except csv.Error:
        return [line]


def _usual_width(rows: list[list[str]]) -> int:
    counts = Counter(map(len, rows))
    return max(counts, key=lambda width: (counts[width], width), default=1)


def _separator(lines: list[str], form: str, request: Request) -> str:
    """The character that cuts the most lines into the same number of cells."""
    lines = [line for line in lines if line.strip()] or [""]
    if request.is_known(lines[0].strip('" ')) and request.sole_slot:
        return ";"  # a single column, in which commas and spaces separate nothing

    def regularity(separator: str) -> int:
        rows = [_cells(line.strip(" "), separator) for line in lines]
        width = _usual_width(rows)
        return sum(len(row) == width for row in rows) if width > 1 else 0

    scores = {separator: regularity(separator) for separator in "\t;,|"}
    best, spaced = max(scores, key=scores.__getitem__), regularity(" ")
    if spaced > 2 * scores[best] and (form == "text" or spaced == len(lines)):
        return " "
    if spaced == len(lines) > scores[best] and best == "\t":
        return " "
    return best if scores[best] else next((s for s in "\t;," if s in _QUOTED.sub("", lines[0])), ",")


def _unpadded(text: str, separator: str) -> str:
    """The text without the spaces that would make empty cells, or keep a quote from opening a cell."""
    if separator != " " and ' "' not in text and '" ' not in text:
        return text
    parts = _QUOTED.split(text)
    if separator == " ":
        parts[::2] = (re.sub("  +", " ", part.replace("\t", " ")) for part in parts[::2])
        return "".join(parts).replace(" \n", "\n").replace("\n ", "\n").strip(" ")
    parts[::2] = (p.rstrip(" ") if p.rstrip(" ")[-1:] in (separator, "\n", "") else p for p in parts[::2])
    return "".join(parts)


def _squared(text: str, separator: str) -> tuple[str, int, dict[int, str]]:
    """The text with the lines above the first full one brought to its width; that width; those lines."""
    lines = _head(text)
    rows = {at: row for at, line in enumerate(lines) if "".join(row := _cells(line, separator)).strip()}
    width = _usual_width(list(rows.values()))
    full = {at: row for at, row in rows.items() if len(row) == width}
    start = next(iter(full), 0)
    # R's write.table gives the row names, which all differ, no header.
    row_names = len({row[0] for row in full.values()}) == len(full) and any(r[-1].strip() for r in full.values())
    top = io.StringIO()
    csv.writer(top, delimiter=separator, lineterminator="\n").writerows(
        _fitted(rows.get(at, []), lines[at], width, row_names and at == start - 1) for at in range(start)
    )
    rest = text[sum(len(line) + 1 for line in lines[:start]) :]
    return top.getvalue() + rest, width, {at + 1: lines[at] for at in range(start)}


def _fitted(row: list[str], line: str, width: int, row_names: bool) -> list[str]:
    """A title, or a header with a cell too few or empty ones to spare, as a full row."""
    if "[" in line and len(names := split_names(line)) == width:
        return names
    if len(row) == width - 1 > 1:
        return ["", *row] if row_names else [*row, ""]
    if len(row) > width and not "".join(row[width:]).strip():
        return row[:width]
    return [" ".join(row).strip(), *[""] * (width - 1)]


def _parse(text: str, separator: str, width: int, source: str) -> tuple[list[Cells], np.ndarray]:
    """The columns, as text, and each row's line number."""
    skipped: list[Any] = []
    ragged: list[Any] = []

    def on_odd_row(row: Any) -> str:
        (ragged if row.text.replace(separator, "").strip() else skipped).append(row)
        return "error" if ragged else "skip"

    names, content = list(map(str, range(width))), (text if text.endswith("\n") else text + "\n").encode()
    try:
        table = arrow_csv.read_csv(
            pa.BufferReader(content),
            arrow_csv.ReadOptions(column_names=names, use_threads=False, block_size=max(1 << 22, 2000 * width)),
            arrow_csv.ParseOptions(
                delimiter=separator,
                newlines_in_values='"' in text,
                ignore_empty_lines=False,
                invalid_row_handler=on_odd_row,
            ),
            arrow_csv.ConvertOptions(column_types=dict.fromkeys(names, pa.dictionary(pa.int32(), pa.string()))),
        )
    except pa.ArrowException as error:
        if ragged:
            raise _ragged(source, ragged[0].number, ragged[0].actual_columns, width, ragged[0].text) from None
        raise DataError(f"{source} cannot be read as a table: {error}. Look for a quote that is not closed.") from None
    columns = [arrow_cells(column) for column in table.columns]
    numbers = np.delete(np.arange(1, table.num_rows + len(skipped) + 1), [row.number - 1 for row in skipped])
    if content.count(b"\n") != table.num_rows + len(skipped):
        breaks = sum(np.array([str(v).count("\n") for v in cells.values or ()])[cells.array] for cells in columns)
        numbers = numbers + np.cumsum(breaks) - breaks
        if content.count(b'"') % 2 and np.any(breaks):
            line = numbers[np.flatnonzero(breaks)[-1]]
            raise DataError(f"{source}, line {line}: a quote is not closed. Close it, or remove it.")
    return columns, numbers


def _ragged(source: str, line: int, cells: int, width: int, text: str) -> DataError:
    return DataError(
        f"{source}, line {line}: {quoted(text)} has {counted(cells, 'cell')}, where the table has {width:,}. "
        "Mend or remove that line. If the file is not a table, name its --format."
    )


def _with_decimal_points(columns: list[Cells], separator: str, places: Places) -> list[Cells]:
    """Read `1,5` as 1.5, unless every such comma could as well separate thousands."""
    commas = {v for cells in columns for v in cells.values or () if "," in v and _DECIMAL_COMMA.fullmatch(v)}
    if not commas or (separator != ";" and all(map(re.compile(_THOUSANDS.format(",")).fullmatch, commas))):
        return columns
    dotted = re.compile(_THOUSANDS.format("."))
    for cells in columns:
        for position, value in enumerate(cells.values or ()):
            if "." in value and dotted.fullmatch(value):
                place = places[int(np.argmax(cells.array == position))]
                raise DataError(
                    f"{place}: the point in {quoted(value)} could mark decimals or thousands, since the "
                    "file has decimal commas. Save it with one kind of mark."
                )
    return [replace(c, values=[v.replace(",", ".") if v in commas else v for v in c.values or ()]) for c in columns]


def _refuse_thousands_points(table: Table, request: Request) -> None:
    """Where semicolons separate cells, a count of 1456 is often written `1.456`."""
    name, dotted = request.options.weight_column, re.compile(_THOUSANDS.format("."))
    for column in match([name] if name else [], table.names).values():
        cells = table.columns[column]
        points = [str(value) for value in cells.shown() if "." in str(value)]
        if isinstance(cells, Cells) and points and all(map(dotted.fullmatch, points)):
            row = next(row for row in range(len(table)) if "." in str(cells.item(row)))
            raise DataError(
                f"{table.where(row)}, column {table.names[column]!r}: the point in {quoted(cells.item(row))} could "
                "mark decimals or thousands. Write thousands with no mark, and decimals with a comma."
            )
