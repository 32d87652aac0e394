"""Finding the header of a grid of cells, without ever taking a row of data for one."""

from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from typing import Any

import numpy as np

from mrfdsl.data.cells import Cells, label_of
from mrfdsl.data.coding import Coder, labels_shown
from mrfdsl.data.names import fold, quoted
from mrfdsl.data.records import Places, Table, table_of
from mrfdsl.data.request import Request, names_in
from mrfdsl.errors import DataError, counted, listing

_MOST_TITLE_ROWS = 20
_SAMPLE_ROWS = 1000


def headed_table(columns: list[Cells], places: Places, request: Request) -> Table:
    """The table in a grid, less its titles, its empty rows and its empty margins."""
    filled = np.array([_filled(cells) for cells in columns])
    rows, used = np.flatnonzero(filled.any(axis=0)), np.flatnonzero(filled.any(axis=1))
    if not len(rows):
        raise DataError(f"{places.source} is empty.")
    width = max(used[-1] + 1, min(len(request.options.names or ()), len(columns)))
    grid = table_of(range(width), columns[:width], places)
    grid = grid.take(rows) if len(rows) < len(grid) else grid
    top = [_texts(grid, row) for row in range(min(len(grid), _MOST_TITLE_ROWS))]
    header = _header_row(grid, top, request)
    if header is None:
        titles = next((at for at, row in enumerate(top) if not _is_title(grid, row, request)), 0)
        names: Any = request.names_for(width, places.source)
        start, kept = titles, list(range(width))
    else:
        titles, start, kept = header, header + 1, used.tolist()
        names = top[header]
    body = slice(start, None)
    table = table_of(
        [at if names is None else names[at] for at in kept],
        [columns[at][grid.kept[body]] for at in kept],
        replace(places, marks=places.marks[grid.kept[body]]),
        named=names is not None,
    )
    if header is not None and len(table):
        _refuse_repeated_header(table, [grid.columns[at] for at in kept], header)
    return table.noting(f"Skipped {counted(titles, 'line')} above the table.") if titles else table


def _filled(cells: Cells) -> np.ndarray:
    values, positions = cells.distinct()
    return np.fromiter(map(bool, map(str.strip, map(str, values))), bool, len(values))[positions]


def _texts(grid: Table, row: int) -> list[str]:
    values = [cells.item(row) for cells in grid.columns if isinstance(cells, Cells)]
    return [value.strip() if isinstance(value, str) else str(label_of(value)) for value in values]


def _is_title(grid: Table, row: list[str], request: Request) -> bool:
    """Whether a row above data with no header is a line of prose, and not a row with empty cells."""
    words = row[0].split()
    if len(row) < 2 or any(row[1:]) or not (len(words) > 1 or row[0].startswith("#")):
        return False
    cells = grid.columns[0]
    recurs = isinstance(cells, Cells) and label_of(words[0]) in labels_shown(cells, request.missing)
    return not (recurs or _is_legal(words[0], request) or _is_legal(row[0], request))


def _refuse_repeated_header(table: Table, columns: list[Any], header: int) -> None:
    same = np.ones(len(table), bool)
    for cells in columns:
        same &= cells.array[header + 1 :] == cells.array[header]
    if len(columns) > 1 and 0 < same.sum() < len(table) / 4:
        raise DataError(f"{table.where(same.argmax())} repeats the header. Remove that line.")


def _header_row(grid: Table, top: list[list[str]], request: Request) -> int | None:
    # A header has more filled cells than any title above it.
    counts = [1 if _stands_apart(grid, at, row, request) else sum(map(bool, row)) for at, row in enumerate(top)]
    candidates = [at for at, count in enumerate(counts) if count > max(counts[:at], default=0)]
    if (names := request.explicit.names) is not None:
        wanted = sorted(map(fold, names))
        return next((at for at in candidates if sorted(map(fold, top[at])) == wanted), None)
    known = {at: {fold(cell) for cell in top[at] if cell and request.is_known(cell)} for at in candidates}
    best = max(candidates, key=lambda at: len(known[at]))
    if known[best] & names_in(request.explicit) or len(known[best]) == counts[best] > 1:
        return best
    if any(request.is_known(cell) and not _is_legal(cell, request) for cell in top[best]):
        # Where the names are remembered, one of them among the values of a row is chance.
        return None if request.options.names and len(known[best]) == 1 < counts[best] else best
    if request.options.names:
        return None
    if known[best] and not request.sole_slot:
        return best
    if known[best] and len(top[best]) == 1:
        raise _doubt(grid, best, top[best])
    first_full = next((at for at in candidates if all(top[at][1:])), candidates[-1])
    return next((at for at in (first_full, 0) if _is_header(grid, at, top[at], request)), None)


def _stands_apart(grid: Table, at: int, row: list[str], request: Request) -> bool:
    """Whether a first row is prose above a blank line: a title, though its commas cut it into cells."""
    lines = grid.places.marks[grid.kept[:3]]
    apart = at == 0 and len(lines) == 3 and lines[1] - lines[0] > 1 == lines[2] - lines[1]
    return apart and " " in row[0] and not any(request.is_known(c) or _is_legal(c, request) for c in row)


def _is_legal(text: str, request: Request) -> bool:
    """Whether the model, or what it was trained on, has this among its values."""
    label, vocabulary = label_of(text), request.vocabulary
    for slot in request.schema.slots:
        if slot.domain == "real":
            legal = not isinstance(label, str)
        elif slot.domain != "levels":
            legal = Coder(slot.domain, True, request.missing).code(text) >= 0
        elif vocabulary:
            domains = [vocabulary.sets[slot.level_set]] if slot.level_set else vocabulary.levels[slot.name]
            legal = any(label in domain for domain in domains)
        else:
            legal = False
        if legal:
            return True
    return False


def _is_header(grid: Table, row: int, texts: list[str], request: Request) -> bool:
    """Whether a row with no known name is a header, by how each cell compares with those below it."""
    below = [cells[row + 1 : row + _SAMPLE_ROWS] for cells in grid.columns if isinstance(cells, Cells)]
    is_legal = cache(partial(_is_legal, request=request))
    kinds = Counter(_kind(text, cells, is_legal, request) for text, cells in zip(texts, below, strict=True) if text)
    values, words = kinds["value"], kinds["name"] + kinds["word"]
    open_levels = any(slot.domain == "levels" for slot in request.schema.slots)
    numbered = len(texts) > 2 and any(texts == [str(at + k) for at in range(len(texts))] for k in (0, 1))
    if numbered and values < len(texts):  # as pandas heads columns that have no names
        if open_levels and len(grid) > _MOST_TITLE_ROWS:
            raise _doubt(grid, row, texts)
        return not open_levels
    repeats = len(set(texts) - {""}) < kinds.total()
    if values >= words or (values and repeats):
        return False
    if not request.sole_slot or (not values and (kinds["name"] or not open_levels)):
        return True
    if kinds["word"] == kinds.total() and not _has_row_of_singletons(below):
        return True
    raise _doubt(grid, row, texts)


def _kind(text: str, below: Cells, is_legal: Callable[[str], bool], request: Request) -> str:
    """A `value`; a `name`, above values that are all unlike it; or a `word` or `number` seen only here."""
    label = label_of(text)
    if is_legal(text) or label in request.missing or label in (shown := labels_shown(below, request.missing)):
        return "value"
    if not isinstance(label, str):
        return "number"
    return "name" if shown and all(not isinstance(s, str) or is_legal(s) for s in shown) else "word"


def _has_row_of_singletons(columns: list[Cells]) -> bool:
    """Whether some row of data is as unlike the others as a header would be."""
    return bool(np.all([np.bincount(cells.array)[cells.array] == 1 for cells in columns], axis=0).any())


def _doubt(grid: Table, row: int, texts: list[str]) -> DataError:
    return DataError(
        f"{grid.where(row)}: cannot tell whether {listing(map(quoted, texts), 6)} is a header or data. "
        "If it is data, name the columns with --names. If it is a header, repeat it in --names."
    )
