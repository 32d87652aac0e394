"""Sequences of tokens: CoNLL, CRFsuite and SVM-light files, and sentences of feature dicts."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from numbers import Real
from typing import Any

import numpy as np
lazy import pyarrow as pa
lazy import pyarrow.compute as pc

from mrfdsl.data.cells import Cells, Sparse, arrow_cells, cells_of, label_of, sparse_rows
from mrfdsl.data.coding import numbers
from mrfdsl.data.names import quoted
from mrfdsl.data.records import Places, Table, as_met, table_of
from mrfdsl.data.request import Request, common_axes, has_axis
from mrfdsl.errors import DataError, counted
from mrfdsl.resources import parallel_map

_NAME_AND_VALUE = re.compile(r"((?:\\[:\\]|[^:])*+):?(.*)")
_ESCAPE = re.compile(r"\\([:\\])")
_PIECE = 2_000_000  # characters that one task splits


@dataclass(frozen=True)
class _Lines:
    """The lines that are not blank. Line r has the fields from `starts[r]` to `starts[r + 1]`."""

    fields: Cells
    starts: np.ndarray
    places: Places

    def groups(self) -> np.ndarray:
        """The sequences that blank lines separate."""
        return np.cumsum(np.diff(self.places.marks, prepend=self.places.marks[0]) > 1)

    def where(self, field: Any) -> str:
        return self.places[int(np.searchsorted(self.starts, field, "right")) - 1]


def read_tokens(text: str, form: str, source: str, request: Request) -> Table:
    if form == "svmlight" and "#" in text:
        text = re.sub("#.*", "", text)
    lines = _split(text, source, tabs=form == "crfsuite")
    return _conll(lines, request) if form == "conll" else _attribute_table(lines, form, request)


def _split(text: str, source: str, tabs: bool) -> _Lines:
    def split(piece: tuple[int, int]) -> tuple[Any, np.ndarray]:
        """The lines between two line breaks. The text's own ends count as breaks, at -1 and at its length."""
        content = text[piece[0] + 1 : piece[1]].encode()
        ends = np.flatnonzero(np.frombuffer(content, np.uint8) == ord("\n"))
        offsets = np.concatenate([[0], ends + 1, [len(content)]]).astype(np.int64)
        lines = pa.Array.from_buffers(pa.large_string(), len(ends) + 1, [None, *map(pa.py_buffer, (offsets, content))])
        if tabs:  # a line may begin with a tab, where it has no label
            parts = pc.split_pattern(pc.ascii_rtrim_whitespace(lines), "\t")
        else:
            parts = pc.ascii_split_whitespace(pc.ascii_trim_whitespace(lines))
        return parts.flatten().dictionary_encode(), np.diff(np.from_dlpack(parts.offsets))

    breaks = {text.rfind("\n", at - _PIECE, at) for at in range(_PIECE, len(text), _PIECE)}
    pieces, counts = zip(*parallel_map(split, pairwise(sorted({-1, *breaks, len(text)}))), strict=True)
    fields, sizes = replace(arrow_cells(pa.chunked_array(pieces)), verbatim=True), np.concatenate(counts)
    del pieces
    pa.default_memory_pool().release_unused()  # or Arrow keeps several times the file for the rest of the fit
    values = fields.values or []
    blank = (sizes == 1) & (fields.array[sizes.cumsum() - sizes] == (values.index("") if "" in values else -1))
    if blank.all():
        raise DataError(f"{source} has no tokens.")
    places = Places(source, "line", np.flatnonzero(~blank) + 1)
    return _Lines(fields[np.repeat(~blank, sizes)], np.concatenate([[0], np.cumsum(sizes[~blank])]), places)


def _compact(cells: Cells) -> Cells:
    """The cells without the values that only other columns use."""
    values, positions = cells.distinct()
    used = np.bincount(positions, minlength=len(values)) > 0
    renumbered = (np.cumsum(used, dtype=np.int32) - 1)[positions]
    return Cells(renumbered, [values[at] for at in np.flatnonzero(used).tolist()], verbatim=True)


def _conll(lines: _Lines, request: Request) -> Table:
    sizes, source = np.diff(lines.starts), lines.places.source
    width = int(np.bincount(sizes).argmax())
    if len(odd := np.flatnonzero(sizes != width)):
        raise DataError(
            f"{lines.places[odd[0]]} has {counted(sizes[odd[0]], 'column')}, where other lines have {width}. "
            "Give every token the same columns, with no spaces inside them."
        )
    names = request.names_for(width, source)
    columns = [_compact(lines.fields[at::width]) for at in range(width)]
    return table_of(names or range(width), columns, lines.places, named=names is not None, groups=lines.groups())


def _attribute_table(lines: _Lines, form: str, request: Request) -> Table:
    """Lines of a label and then attributes, each `name` or `name:value`."""
    firsts = lines.starts[:-1]
    labels = _compact(lines.fields[firsts])
    is_attribute = np.ones(lines.starts[-1], bool)
    is_attribute[firsts] = False
    fields = _compact(lines.fields[is_attribute])
    starts = lines.starts - np.arange(len(lines.starts))
    names, values = _names_and_values(fields.values or [])
    if len(bad := np.flatnonzero(~np.isfinite(values)[fields.array])):
        raise DataError(
            f"{replace(lines, starts=starts).where(bad[0])}: in {quoted(fields.item(bad[0]))}, "
            "what follows the colon is not a finite number. Write a colon that belongs to the name as `\\:`."
        )
    columns, weights = names.array[fields.array], values[fields.array]
    known = _attribute_labels(names.values or ())
    groups = _query_groups(known, columns, weights, starts, lines.places) if form == "svmlight" else lines.groups()
    kept = sorted(n for n in known if isinstance(n, int)) if form == "svmlight" else [n for n in known if n != ""]
    attributes = sparse_rows(starts, columns, weights, known, kept)
    labels = replace(labels, values=[label or None for label in labels.values or ()])
    names_read = (request.variables[0] if len(request.variables) == 1 else "label", _attribute_slot(request))
    return _with_sequence_weights(table_of(names_read, [labels, attributes], lines.places, groups=groups), labels)


def _attribute_labels(names: Iterable[str]) -> list[Any]:
    return [label_of(name, verbatim=True) if name.isdigit() else name for name in names]


def _names_and_values(fields: Sequence[str]) -> tuple[Cells, np.ndarray]:
    names, values = list(fields), np.ones(len(fields))
    marked = [at for at, field in enumerate(fields) if ":" in field or "\\" in field]
    texts = []
    for at in marked:
        if "\\" in fields[at] and (parts := _NAME_AND_VALUE.fullmatch(fields[at])):
            names[at], text = _ESCAPE.sub(r"\1", parts[1]), parts[2]
        else:
            names[at], _, text = fields[at].partition(":")
        texts.append(text or "1")
    values[marked] = numbers(Cells(np.arange(len(texts)), texts, verbatim=True), frozenset())
    return cells_of(np.array(names, object), "the attributes"), values


def _query_groups(
    names: list[Any], columns: np.ndarray, values: np.ndarray, starts: np.ndarray, places: Places
) -> np.ndarray | None:
    rows = np.repeat(np.arange(len(starts) - 1), np.diff(starts))
    if odd := [at for at, name in enumerate(names) if not isinstance(name, int) and name != "qid"]:
        raise DataError(
            f"{places[rows[np.argmax(columns == odd[0])]]}: {quoted(names[odd[0]])} is not a feature's "
            "number. An SVM-light line is `label qid:1 3:0.5 7:1`."
        )
    if "qid" not in names:
        return None
    is_query = columns == names.index("qid")
    if len(odd_rows := np.flatnonzero(np.bincount(rows[is_query], minlength=len(starts) - 1) != 1)):
        raise DataError(f"{places[odd_rows[0]]} needs one `qid`, as the other lines have.")
    return as_met(values[is_query])


def _with_sequence_weights(table: Table, labels: Cells) -> Table:
    """Take out the `@weight:x` lines, each of which weights its sequence."""
    values = labels.values or []
    declares = np.array([str(value).startswith("@weight:") for value in values])[labels.array]
    if not declares.any() or table.groups is None:
        return table
    rows = np.flatnonzero(declares)
    given = Cells(labels.array[rows], [str(value).removeprefix("@weight:") for value in values], verbatim=True)
    weights = np.ones(table.groups.max() + 1)
    weights[table.groups[rows]] = table.take(rows).weighted(given, "@weight").weights
    tokens = replace(table, weights=weights[table.groups]).take(np.flatnonzero(~declares))
    places = replace(table.places, marks=table.places.marks[~declares])
    return replace(tokens, places=places, kept=np.arange(len(tokens)))


def _attribute_slot(request: Request) -> str:
    """The slot that takes the attributes."""
    slots = [slot for slot in request.schema.slots if len(common_axes(slot)) == 1]
    slots = [slot for slot in slots if has_axis(slot, "columns")] or slots
    return slots[0].name if len(slots) == 1 else "value"


def sentence_table(sentences: Sequence[Any], labels: Any, request: Request) -> Table:
    """Sentences of feature dicts. A key that names a slot is its column; the others are attributes."""
    if not all(hasattr(sentence, "__len__") for sentence in sentences):
        raise DataError("Every sentence must be a list of feature dicts.")
    lengths, tokens = [len(sentence) for sentence in sentences], [*s for s in sentences]
    if not all(isinstance(token, Mapping) for token in tokens):
        raise DataError("Every token must be a dict of features, as the first one is.")
    taker, options = _attribute_slot(request), request.options
    own = {slot.name for slot in request.schema.slots if slot.name != taker}
    own |= {name for name in (options.weight_column, options.index, *(options.drop or ())) if name}
    raw = {name: [token.get(name) for token in tokens] for name in sorted(own) if any(name in t for t in tokens)}
    if labels is not None:
        if [len(sentence) if hasattr(sentence, "__len__") else -1 for sentence in labels] != lengths:
            raise DataError("In (X, y), y must hold a list of labels for each sentence, with one for each token.")
        raw[request.variables[0]] = [*sentence for sentence in labels]
    columns: dict[str, Cells | Sparse] = {
        name: cells_of(np.fromiter(values, object, len(values)), f"'{name}'", verbatim=True)
        for name, values in raw.items()
    }
    if any(slot.name == taker and common_axes(slot) for slot in request.schema.slots):
        columns[taker] = _dict_attributes(tokens, own)
    table = table_of(columns, list(columns.values()), Places("the data"))
    return replace(table, kept=np.arange(len(tokens))).in_parts(lengths, "sentence", "token")


def _dict_attributes(tokens: list[Mapping[str, Any]], own: set[str]) -> Sparse:
    position: dict[str, int] = {}
    starts, columns, values = [0], [], []
    for token in tokens:
        for name, value in _features(token, "", own):
            columns.append(position.setdefault(name, len(position)))
            values.append(value)
        starts.append(len(columns))
    return sparse_rows(starts, columns, values, _attribute_labels(position))


def _features(token: Mapping[Any, Any], prefix: str, skipped: set[str]) -> Iterator[tuple[str, Any]]:
    """The attributes of a feature dict, by python-crfsuite's rules."""
    for key, value in token.items():
        if key in skipped or value is None:
            continue
        if isinstance(value, str):
            yield f"{prefix}{key}:{value}", 1.0
        elif isinstance(value, int | float | Real | np.bool_):
            yield f"{prefix}{key}", value
        elif isinstance(value, Mapping):
            yield from _features(value, f"{prefix}{key}:", set())
        elif isinstance(value, list | tuple | set):
            yield from ((f"{prefix}{key}:{item}", 1.0) for item in sorted(map(str, value)))
        else:
            raise DataError(f"The feature '{key}' is a {type(value).__name__}. Give text, a number or a bool.")
