"""Opening a file, telling its format, and reading the binary formats."""

import gzip
import io
import os
import re
import sys
import zlib
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
lazy from pyarrow.parquet import ParquetFile
lazy from python_calamine import CalamineWorkbook

from mrfdsl.data.alignments import read_alignment
from mrfdsl.data.cells import arrow_cells, cells_of
from mrfdsl.data.delimited import read_delimited
from mrfdsl.data.headers import headed_table
from mrfdsl.data.names import quoted
from mrfdsl.data.options import ALIGNMENTS, TOKENS
from mrfdsl.data.records import Places, Table, table_of
from mrfdsl.data.request import Request, has_axis
from mrfdsl.data.tokens import read_tokens
from mrfdsl.errors import DataError, Error, OptionError
from mrfdsl.resources import memory_budget, require_memory

_EXTENSIONS = {
    **{name: name for name in ("csv", "tsv", "parquet", "xlsx", "npy", "npz", *ALIGNMENTS, *TOKENS)},
    **dict.fromkeys(("fa", "faa", "fas", "afa"), "fasta"),
    **dict.fromkeys(("xls", "xlsm", "ods"), "xlsx"),
    **dict.fromkeys(("svm", "libsvm"), "svmlight"),
}
_SVMLIGHT_LINE = re.compile(r"\S+( +qid:\d+( +\d+:\S+)*|( +\d+:\S+){2,})\s*(#.*)?")


@dataclass(frozen=True)
class Excerpt:
    """A chunk of a file: its bytes, or an Arrow table. `skipped` makes its line numbers the file's."""

    source: str
    content: Any
    skipped: int


def named_format(name: str) -> str | None:
    return _EXTENSIONS.get(name.lower().removesuffix(".gz").rpartition(".")[2])


def read_excerpt(excerpt: Excerpt, request: Request) -> Any:
    source, content, skipped = excerpt.source, excerpt.content, excerpt.skipped
    if not isinstance(content, bytes):
        return _arrow_table(content, source, skipped)
    try:
        table = _read(content, source, request)
    except DataError as error:
        raise DataError(f"{error} Add {skipped:,} to that line number." if skipped else str(error)) from None
    return replace(table, places=replace(table.places, marks=table.places.marks + skipped)) if skipped else table


def read_file(path: Any, request: Request) -> tuple[str, Any]:
    """What messages call the file, and what it holds: a table, an array, arrays by name, or examples."""
    source = "standard input" if path == "-" else os.fspath(path)
    return source, _read(_content(path, source), source, request)


def _read(content: bytes, source: str, request: Request) -> Any:
    form = request.explicit.format or _binary_format(content) or named_format(source)
    text = "" if form in _BINARY_READERS else _text(content, source)
    if request.explicit.format is None and request.remembered.format in TOKENS and form not in _BINARY_READERS:
        form = None
    form = form or _text_format(text, request)
    if form not in ALIGNMENTS and (request.explicit.focus is not None or request.explicit.reweight is not None):
        raise OptionError(f"--focus and --reweight are for alignments. If {source} is one, add --format fasta or aln.")
    if form in ALIGNMENTS:
        return read_alignment(text, source, request)
    if form in TOKENS:
        return read_tokens(text, form, source, request)
    if form not in _BINARY_READERS:
        return read_delimited(text, form, source, request)
    try:
        return _BINARY_READERS[form](io.BytesIO(content), source, request)
    except Error:
        raise
    except Exception as error:  # these libraries raise errors of many types on a damaged file
        raise DataError(f"{source} cannot be read as {form}: {error}. Save it again, or check --format.") from None


def _content(path: Any, source: str) -> bytes:
    if os.path.isdir(path):
        raise DataError(f"{source} is a folder, which only a fit reads. Give one of its files.")
    try:
        content = sys.stdin.buffer.read() if path == "-" else Path(path).read_bytes()
        if content.startswith(b"\x1f\x8b"):
            with gzip.GzipFile(fileobj=io.BytesIO(content)) as stream:
                chunks = [stream.read(1 << 24)]
                while chunks[-1] and len(chunks) << 24 <= memory_budget():
                    chunks.append(stream.read(1 << 24))
            require_memory(2 * sum(map(len, chunks)), f"Unpacking {source}", "Use a part of it")
            return b"".join(chunks)
    except (OSError, EOFError, ValueError, zlib.error) as error:
        raise DataError(f"{source} cannot be read: {getattr(error, 'strerror', None) or error}.") from None
    return content


def _text(content: bytes, source: str) -> str:
    try:
        text = content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise DataError(f"{source}, line {line}: this is not UTF-8 text. Save the file as UTF-8.") from None
    if "\0" in text:
        raise DataError(f"{source} holds zero bytes, so it is not UTF-8 text. Save the file as UTF-8.")
    if not text or text.isspace():
        raise DataError(f"{source} is empty.")
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text


def _binary_format(content: bytes) -> str | None:
    if content.startswith(b"PK\x03\x04"):
        return "npz" if b".npy" in content[:300] else "xlsx"
    return "npy" if content.startswith(b"\x93NUMPY") else "parquet" if content.startswith(b"PAR1") else None


def _text_format(text: str, request: Request) -> str:
    """The format of a text file that has no telling extension."""
    head = text[:100_000].strip()
    lines, slots = head.split("\n")[:20], request.schema.slots
    first = lines[0].strip()
    if _is_header(first, request):
        return "text"
    if first.startswith(">") and not re.search("[,;\t]", lines[-1].partition(">")[0]):
        return "fasta"
    if _SVMLIGHT_LINE.fullmatch(next((line for line in lines if not line.startswith("#")), "")):
        return "svmlight"
    if request.remembered.format in TOKENS or (request.remembered.format == "aln" and "," not in head):
        return str(request.remembered.format)
    if request.schema.rows and not request.options.group:
        if request.options.names and len(first.split()) > 1 and not all("," in line for line in lines if line):
            return "conll"
        if "\t" in head and "\n\n" in head and any(has_axis(slot, "columns") for slot in slots):
            return "crfsuite" if not any(_is_header(line, request) for line in lines) else "text"
    letters = len(slots) == 1 and bool(slots[0].axes) and slots[0].domain not in ("real", "levels")
    bare = letters and re.fullmatch(r"[A-Za-z.-]{8,}", first) and {len(x.strip()) for x in lines} == {len(first)}
    return "aln" if bare else "text"


def _is_header(line: str, request: Request) -> bool:
    cells = {cell.strip('" ') for cell in re.split(r"[,;\t ]", line)}
    names = {*request.variables, *(request.options.names or ())}
    return len(cells & names) > (request.remembered.format in TOKENS and "," not in line)


def _numpy(stream: io.BytesIO, source: str, request: Request) -> Any:
    try:
        loaded = np.load(stream, allow_pickle=False)
        arrays = loaded if isinstance(loaded, np.ndarray) else dict(loaded)
    except ValueError as error:
        if "pickle" not in str(error):
            raise
        raise DataError(f"{source} is not made of plain NumPy arrays. Save numbers or text, without pickle.") from None
    if isinstance(arrays, dict) and len(arrays) == 1 and request.sole_slot:
        (array,) = arrays.values()
        return array if request.sole_slot.name in arrays or array.ndim > 1 or "arr_0" in arrays else arrays
    return arrays


def _parquet(stream: io.BytesIO, source: str, request: Request) -> Table | list[dict[str, Any]]:
    """Where the model leaves sets open and each row holds whole arrays, the rows are examples of their own sizes."""
    table = ParquetFile(stream).read()
    slots = [slot for slot in request.schema.slots if slot.axes and slot.name in table.column_names]
    whole = slots and all(_depth(table[slot.name].type) == len(slot.axes) for slot in slots)
    return table.to_pylist() if whole and request.schema.open_sets else _arrow_table(table, source, 0)


def _depth(arrow_type: Any) -> int:
    """How many lists lie within one another."""
    return 1 + _depth(arrow_type.field(0).type) if arrow_type.num_fields else 0


def _arrow_table(table: Any, source: str, skipped: int) -> Table:
    kept = [at for at, name in enumerate(table.column_names) if not name.startswith("__index_level_")]
    places = Places(source, "row", range(skipped + 1, skipped + table.num_rows + 1))
    return table_of([table.column_names[at].strip() for at in kept], [arrow_cells(table[at]) for at in kept], places)


def _spreadsheet(stream: io.BytesIO, source: str, request: Request) -> Table:
    book = CalamineWorkbook.from_filelike(stream)
    sheets = {
        name: book.get_sheet_by_name(name, load_merged_cells=False).to_python(skip_empty_area=False)
        for name in book.sheet_names
    }
    if not (filled := [name for name, rows in sheets.items() if rows]):
        raise DataError(f"{source} is empty.")

    def names_known(name: str) -> int:
        return max(sum(request.is_known(str(cell)) for cell in row) for row in sheets[name][:20])

    rows = sheets[name := max(filled, key=names_known)]
    columns = [cells_of(np.array(column, object), source) for column in zip(*rows, strict=True)]
    table = headed_table(columns, Places(source, "row", np.arange(1, len(rows) + 1)), request)
    return table.noting(f"Read the sheet {quoted(name)}, one of {len(filled)}.") if len(filled) > 1 else table


_BINARY_READERS = {"npy": _numpy, "npz": _numpy, "parquet": _parquet, "xlsx": _spreadsheet}
