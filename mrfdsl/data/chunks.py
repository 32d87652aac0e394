"""Data that is read a chunk at a time: a folder, a glob, a Dask frame, or a file too large to read whole."""

import glob
import gzip
import os
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

lazy from pyarrow.parquet import ParquetFile, read_metadata

from mrfdsl.data.files import Excerpt, named_format
from mrfdsl.data.options import DataOptions
from mrfdsl.data.reading import Reading
from mrfdsl.data.schema import Schema
from mrfdsl.data.sources import is_frame, is_path
from mrfdsl.errors import DataError, OptionError
from mrfdsl.resources import memory_budget

_MOST_CELLS = 1 << 22  # in a chunk
_BYTES_PER_CELL = 400  # of the budget: reading takes about a tenth of that, in each of a few threads
_SWELLING = {"parquet": 150, "gz": 80}  # memory for each byte of a file that is read whole
_TEXT_SWELLING = 16
_DELIMITED = (None, "csv", "tsv", "text")


@dataclass(frozen=True)
class Piece:
    """What one thread or worker reads from start to end: a file, a row group of one, or a partition."""

    source: Any
    form: str | None = None  # "parquet" or "delimited", if it can be cut anywhere
    group: int = 0
    skipped: int = 0  # rows before the group
    cells: int = _MOST_CELLS

    def readings(self, read: Callable[[Any], Reading]) -> Iterator[Reading]:
        if self.form is None:
            yield read(self.source.compute(scheduler="sync") if hasattr(self.source, "dask") else self.source)
            return
        try:
            yield from self._groups(read) if self.form == "parquet" else self._lines(read)
        except (OSError, EOFError, ValueError, zlib.error) as error:
            raise DataError(f"{self.source} cannot be read: {getattr(error, 'strerror', None) or error}.") from None

    def _groups(self, read: Callable[[Any], Reading]) -> Iterator[Reading]:
        with ParquetFile(self.source, buffer_size=1 << 18) as file:
            rows, skipped = self.cells // max(len(file.schema), 1) + 1, self.skipped
            for table in file.iter_batches(rows, [self.group], use_threads=False):
                yield read(Excerpt(str(self.source), table, skipped))
                skipped += table.num_rows

    def _lines(self, read: Callable[[Any], Reading]) -> Iterator[Reading]:
        """Later chunks are read behind a copy of whatever stands above the first one's data."""
        with (gzip.open if str(self.source).lower().endswith(".gz") else open)(self.source, "rb") as stream:
            head, done = None, 0
            while lines := stream.readlines(2 * self.cells):
                quotes = b"".join(lines).count(b'"')
                for line in islice(stream, 1000) if quotes % 2 else ():
                    lines.append(line)
                    if (quotes := quotes + line.count(b'"')) % 2 == 0:
                        break
                if head is None or any(line.strip(b" \t\r\n,;") for line in lines):
                    reading = read(Excerpt(str(self.source), b"".join([*(head or ()), *lines]), done - len(head or ())))
                    head = lines[: reading.origin.whole.places.marks[0] - 1] if head is None else head
                    yield reading
                done += len(lines)


def pieces(data: Any, schema: Schema, options: DataOptions) -> list[Piece] | None:
    """None for data that is read at once."""
    if hasattr(data, "to_delayed") and is_frame(data):
        return [Piece(partition) for partition in data.to_delayed()]
    files = _files(os.fspath(data)) if is_path(data) else []
    forms = [_form(file, schema, options) for file in files]
    if not files or (files == [Path(data)] and not (forms[0] and _memory(files[0], forms[0]) > memory_budget())):
        return None
    if options.reweight is not None or not isinstance(options.weights, str | None):
        raise OptionError(
            "Data that is read in chunks takes its weights from a column. For --reweight, join the files into one."
        )
    cells = min(max(memory_budget() // _BYTES_PER_CELL, 1000), _MOST_CELLS)
    return [*_cut(file, form, cells) for file, form in zip(files, forms, strict=True)]


def _files(name: str) -> list[Path]:
    """Hidden files, and those such as `_SUCCESS`, are not data."""
    if os.path.isfile(name) or not (os.path.isdir(name) or glob.has_magic(name)):
        return [Path(name)] if os.path.isfile(name) else []
    found = map(Path, glob.glob(os.path.join(glob.escape(name), "**") if os.path.isdir(name) else name, recursive=True))
    files = sorted(path for path in found if path.is_file() and not path.name.startswith("_"))
    if not files:
        raise DataError(f"There are no files in {name}.")
    return files


def _form(file: Path, schema: Schema, options: DataOptions) -> str | None:
    """An example of a long table must not be cut in two, so such a file is one chunk."""
    form = options.format or named_format(str(file))
    if schema.rows or schema.open_sets:
        return None
    return "parquet" if form == "parquet" else "delimited" if form in _DELIMITED else None


def _memory(file: Path, form: str) -> int:
    return file.stat().st_size * _SWELLING.get("gz" if file.suffix.lower() == ".gz" else form, _TEXT_SWELLING)


def _cut(file: Path, form: str | None, cells: int) -> Iterator[Piece]:
    if form != "parquet":
        yield Piece(file, form, cells=cells)
        return
    try:
        metadata, skipped = read_metadata(file), 0
    except (OSError, ValueError) as error:
        raise DataError(f"{file} cannot be read as parquet: {error}. Save it again, or check --format.") from None
    for group in range(metadata.num_row_groups):
        if rows := metadata.row_group(group).num_rows:
            yield Piece(file, form, group, skipped, cells)
            skipped += rows
