"""Bringing whatever was passed as data to a table or to a list of examples."""

import os
from collections.abc import Mapping, Sequence
from math import prod
from typing import Any

import numpy as np
lazy import narwhals as nw

from mrfdsl.data.cells import array_of, cells_of, column_of, is_sparse, joined
from mrfdsl.data.examples import arities, graph_entries, is_graph
from mrfdsl.data.files import Excerpt, read_excerpt, read_file
from mrfdsl.data.records import Examples, Places, Table, table_of
from mrfdsl.data.request import Request, common_axes, common_elements, varies
from mrfdsl.data.tokens import sentence_table
from mrfdsl.errors import DataError, OptionError, counted, listing


def is_path(data: Any) -> bool:
    return isinstance(data, str | os.PathLike)


def is_frame(data: Any) -> bool:
    return hasattr(type(data), "columns")


def is_list(data: Any) -> bool:
    """Whether `data` is a list of things, which includes a NumPy array of arrays."""
    nested = isinstance(data, np.ndarray) and data.dtype == object and data.ndim == 1 and rank(data) > 1
    return nested or isinstance(data, list | tuple)


def rank(value: Any) -> int:
    """The number of axes, judged by first elements, so that ragged lists have one too."""
    if isinstance(value, list | tuple) or (isinstance(value, np.ndarray) and value.dtype == object and value.ndim):
        return 1 + (rank(value[0]) if len(value) else 0)
    return len(getattr(value, "shape", ())) or int(isinstance(value, range))


def is_sentences(data: Any) -> bool:
    """Whether `data` is a list of lists of feature dicts."""
    first = next((item for item in data if not is_list(item) or len(item)), None) if is_list(data) else None
    return first is not None and is_list(first) and isinstance(first[0], Mapping)


def is_pair(data: Any, request: Request) -> bool:
    """Whether `data` is `(X, y)`: the inputs, then the one variable."""
    if not isinstance(data, tuple) or len(data) != 2 or len(request.variables) != 1:
        return False
    return is_sentences(data[0]) or (len(request.schema.slots) == 2 and rank(data[1]) > 0 and not is_frame(data[1]))


def load(data: Any, request: Request) -> Table | Examples:
    source = "the data"
    if isinstance(data, Excerpt):
        source, data = data.source, read_excerpt(data, request)
    elif is_path(data):
        source, data = read_file(data, request)
    elif request.explicit.focus is not None or request.explicit.reweight is not None:
        raise OptionError("--focus and --reweight are for alignment files.")
    records = _records(data, request, source)
    if isinstance(records, Table) and request.schema.open_sets:
        if request.explicit.group is not None or request.explicit.index is not None:
            raise OptionError(
                "--group and --index are for a model with a `rows` set, and this one's sets take their sizes from "
                "arrays. Give a Parquet file with a row of nested lists for each example, or a list of arrays."
            )
        records = _examples([{str(name): array for name, array in records.raw().items()}], source)
    if not len(records):
        raise DataError(f"There are no rows in {source}.")
    return records


def _records(data: Any, request: Request, source: str) -> Table | Examples:
    if isinstance(data, Table):
        return data
    if is_pair(data, request):
        if is_sentences(data[0]):
            return sentence_table(data[0], data[1], request)
        slots = sorted(request.schema.slots, key=lambda slot: slot.role == "var")
        data = {slot.name: part for slot, part in zip(slots, data, strict=True)}
    if is_sentences(data):
        return sentence_table(data, None, request)
    if is_graph(data):
        return _examples([graph_entries(data, request)], source)
    if is_frame(data):
        columns = frame_columns(data)
        if list(columns) == list(range(len(columns))):  # pandas numbers columns that have no names
            return _unnamed(list(columns.values()), request, source)
        return _table(columns, source)
    if isinstance(data, Mapping):
        return _from_mapping(data, request, source)
    if hasattr(type(data), "to_frame") and not arities(request) and request.sole_slot and request.sole_slot.axes:
        raise DataError("A series could be one column or one example. Pass a data frame, with a row for each example.")
    if is_list(data) and len(data) and holds_examples(data, request):
        return _from_list(data, request, source)
    if is_list(data) and not len(data):
        return _examples([], source)
    if not rank(data):
        raise DataError(
            f"A value of type {type(data).__name__} is not data. Pass a path, a data frame, an array, "
            "a mapping of arrays, a graph, or a list of examples."
        )
    return _from_array(array_of(data, source), request, source)


def holds_examples(items: Sequence[Any], request: Request) -> bool:
    """Whether a list is one of examples, rather than an array written as a list."""
    first, slot = items[0], request.sole_slot
    if isinstance(first, Mapping) or is_graph(first) or is_frame(first):
        return True
    return bool(arities(request)) and not _are_rows(items, request) and (not slot or rank(first) >= len(slot.axes))


def _are_rows(items: Sequence[Any], request: Request) -> bool:
    """Whether `--names` makes them rows of a table. Names that a fit only remembers need rows that fit them."""
    names = request.options.names
    if not names or request.explicit.names or not all(map(is_list, items)):
        return bool(names)
    return len(set(map(len, items))) == 1 and len(items[0]) <= len(names)


def eager_frame(native: Any) -> Any:
    try:
        frame = nw.from_native(native)
    except (TypeError, ValueError) as error:
        raise DataError(f"The data frame cannot be read: {error}") from None
    return frame.collect() if isinstance(frame, nw.LazyFrame) else frame


def frame_columns(frame: Any) -> dict[Any, np.ndarray]:
    return {
        column.name: column.to_numpy() if column.dtype.is_numeric() else _objects(column.to_list())
        for column in eager_frame(frame).iter_columns()
    }


def _objects(items: list[Any]) -> np.ndarray:
    return array_of(items, "a column") if rank(items) > 1 else np.fromiter(items, object, len(items))


def _table(columns: Mapping[Any, Any], source: str) -> Table:
    names = [name if isinstance(name, int) else str(name).strip() for name in columns]
    cells = [column_of(value, f"'{name}'") for name, value in columns.items()]
    for name, column in zip(names, cells, strict=True):
        if not column.shape or column.shape[:1] != cells[0].shape[:1]:
            other = f", and '{names[0]}' has shape {cells[0].shape}" if column is not cells[0] else ""
            raise DataError(
                f"In {source}, '{name}' has shape {column.shape}{other}. Every entry needs one row for each example."
            )
    return table_of(names, cells, Places(source))


def _unnamed(columns: Sequence[Any], request: Request, source: str) -> Table:
    names = request.names_for(len(columns), source)
    cells = [cells_of(column, source) for column in columns]
    return table_of(names or range(len(cells)), cells, Places(source), named=names is not None)


def _examples(entries: Sequence[Mapping[str, Any]], source: str) -> Examples:
    return Examples(entries=tuple(entries), places=Places(source, "example"), kept=np.arange(len(entries)))


def _from_array(array: Any, request: Request, source: str) -> Table | Examples:
    options = request.options
    by_column = options.names or options.columns or options.drop or options.weight_column or options.group
    if array.ndim == 2 and (by_column or options.index) and not request.schema.open_sets:
        return _unnamed(list((array.toarray() if is_sparse(array) else array).T), request, source)
    return _from_mapping({request.slot_for_unnamed(source).name: array}, request, source)


def is_single(entries: Mapping[str, Any], request: Request) -> bool:
    """Whether a mapping holds one example, with no axis for the sample."""
    slots = [slot for slot in request.schema.slots if slot.name in entries]
    if not arities(request):
        ranks = {rank(value) for value in entries.values()}
        if not slots or (ranks == {1} and len(entries) > len(slots)):
            return ranks == {0}
        for slot in slots:
            shape = tuple(map(len, common_elements(slot, request.sets)))
            given = array_of(entries[slot.name], f"'{slot.name}'").shape
            if given != shape and given[1:] == (prod(shape),):
                return False
    return all(rank(entries[slot.name]) <= len(slot.axes) for slot in slots)


def _is_long_table(entries: Mapping[str, Any], request: Request) -> bool:
    """Whether a mapping holds columns along the model's `rows`."""
    if not request.schema.rows or request.schema.open_sets or not all(map(rank, entries.values())):
        return False
    return request.schema.rows not in entries and all(
        rank(entries[slot.name]) == 1 + len(common_axes(slot))
        and sum(map(varies, slot.axes)) == (1 if slot.axes and varies(slot.axes[0]) else 0)
        for slot in request.schema.slots
        if slot.name in entries
    )


def _from_mapping(entries: Mapping[str, Any], request: Request, source: str) -> Table | Examples:
    if _is_long_table(entries, request):
        return _table(entries, source)
    own, single = arities(request), is_single(entries, request)
    if single and own:
        return _examples([entries], source)
    if single:
        return _table({name: cells_of(value, f"'{name}'")[None].raw() for name, value in entries.items()}, source)
    # What has no axis for the sample is common to all the examples.
    ranks = {slot.name: len(slot.axes) for slot in request.schema.slots if own or slot.role == "const"}
    each = {n: v for n, v in entries.items() if n not in own and rank(v) > ranks.get(n, 0)}
    counts = {name: value.shape[0] if hasattr(value, "shape") else len(value) for name, value in each.items()}
    count = next(iter(counts.values()), 0)
    if not own:
        common = {n: np.broadcast_to(v, (count, *np.shape(v))) for n, v in entries.items() if n not in each}
        return _table(each | common, source)
    if len(set(counts.values())) > 1:
        sizes = ", ".join(f"'{name}' has {counted(size, 'example')}" for name, size in counts.items())
        raise DataError(f"In {source}, {sizes}. Give them all the same number.")
    each = {n: v if is_list(v) else cells_of(v, f"'{n}'").raw() for n, v in each.items()}
    return _examples([{**entries, **{n: v[at] for n, v in each.items()}} for at in range(count)], source)


def _from_list(items: Sequence[Any], request: Request, source: str) -> Table | Examples:
    if len({isinstance(item, Mapping) for item in items}) > 1:
        kinds = listing(sorted({type(item).__name__ for item in items}))
        raise DataError(f"The list of examples mixes {kinds}. Pass examples of one kind.")
    entries = [_entries(item, request, source) for item in items]
    first, schema = entries[0], request.schema
    if not schema.open_sets and not any(map(rank, first.values())) and not is_graph(items[0]):
        names = dict.fromkeys(*row for row in entries)
        return _table({name: [row.get(name) for row in entries] for name in names}, source)
    if not (_is_long_table(first, request) or (is_frame(items[0]) and not schema.open_sets)):
        return _examples(entries, source)
    if odd := [at for at, example in enumerate(entries) if example.keys() != first.keys()]:
        name = next(iter(first.keys() ^ entries[odd[0]].keys()))
        raise DataError(f"Only one of examples 0 and {odd[0]} has '{name}'. Give them all the same columns.")
    arrays = {name: [array_of(example[name], f"'{name}'") for example in entries] for name in first}
    lengths = [{parts[at].shape[:1] for parts in arrays.values()} for at in range(len(entries))]
    if odd := [at for at, found in enumerate(lengths) if len(found) != 1 or () in found]:
        shapes = ", ".join(f"'{name}' {parts[odd[0]].shape}" for name, parts in arrays.items())
        raise DataError(f"{source}, example {odd[0]}: the arrays differ in length. Their shapes are {shapes}.")
    table = _table({name: joined(parts, f"'{name}'") for name, parts in arrays.items()}, source)
    return table.in_parts([found.pop()[0] for found in lengths], "example", "row")


def _entries(item: Any, request: Request, source: str) -> Mapping[str, Any]:
    if is_graph(item):
        return graph_entries(item, request)
    if is_frame(item):
        return frame_columns(item)
    if isinstance(item, Mapping):
        return item
    return {request.slot_for_unnamed(source, "Pass each example as a mapping from name to array").name: item}
