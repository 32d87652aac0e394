"""Putting predictions back into the kind of thing that was passed as data."""

from collections.abc import Iterable, Mapping
from itertools import pairwise
from typing import Any

import numpy as np
lazy import narwhals as nw

from mrfdsl.data.cells import Cells
from mrfdsl.data.examples import graph_attributes, is_graph
from mrfdsl.data.layout import Layout
from mrfdsl.data.names import EXAMPLE_COLUMN, cell_names, column_names
from mrfdsl.data.records import Examples, Table
from mrfdsl.data.request import Request, common_elements
from mrfdsl.data.sources import (
    eager_frame,
    holds_examples,
    is_frame,
    is_list,
    is_pair,
    is_path,
    is_sentences,
    is_single,
)
from mrfdsl.data.writing import Columns
from mrfdsl.errors import DataError

type Arrays = Mapping[Any, Any]


def filled(data: Any, request: Request, whole: Table | Examples, layout: Layout, values: Arrays, extra: Arrays) -> Any:
    values, extra = ({name: np.asarray(array) for name, array in given.items()} for given in (values, extra))
    if is_pair(data, request):
        data = data[0]
    if isinstance(whole, Examples):
        return _into_examples(data, request, whole, layout, values, extra)
    new = _table_columns(whole, layout, values)
    more = {name: _by_row(array, whole, layout) for name, array in extra.items()}
    if is_path(data):
        return _file_columns(whole, layout, new | more)
    if (starts := whole.places.starts) is not None:
        parts = [{name: array[a:b] for name, array in (new | more).items()} for a, b in pairwise(starts)]
        if is_sentences(data):
            return [_answer({name: part[name].tolist() for name in new}) for part in parts]
        return [_into(item, part, values) for item, part in zip(data, parts, strict=True)]
    if is_frame(data):
        return _into(data, new | more, values)
    if isinstance(data, Mapping):
        single = not request.schema.rows and is_single(data, request)
        return _into(data, {name: array[0] if single else array for name, array in (new | more).items()}, values)
    if is_list(data) and holds_examples(data, request):
        return [{**row, **{name: array[at] for name, array in (new | more).items()}} for at, row in enumerate(data)]
    array = _array(whole, request, new, data.shape if hasattr(data, "shape") else np.shape(data))
    return array.tolist() if is_list(data) and isinstance(array, np.ndarray) else array


def _by_row(array: np.ndarray, whole: Table, layout: Layout, before: Any = None) -> np.ndarray:
    """Values of the examples or rows that were read, for all the source's rows in their own order."""
    table = layout.records
    if len(array) != len(table):
        array = np.repeat(array, np.diff([*layout.firsts, len(table)]), axis=0)
    if len(table) == len(whole):
        result = np.empty_like(array)
    else:
        result = np.full((len(whole), *array.shape[1:]), None, object)
        if isinstance(before, Cells):
            result[:] = before.raw().reshape(result.shape)
    result[np.searchsorted(whole.kept, table.kept)] = array
    return result


def _table_columns(whole: Table, layout: Layout, values: Arrays) -> dict[Any, np.ndarray]:
    """The values under the names of the columns that they were read from, or would have been."""
    axes = {name: common_elements(block.slot, layout.sets) for name, block in layout.blocks.items()}
    own = dict(zip(whole.names, whole.columns, strict=True))
    of_arrays = any(len(column.shape) > 1 for column in whole.columns)
    new = {}
    for name, flat in values.items():
        block = layout.blocks[name]
        if (order := layout.order(block.slot)) is not None:
            flat = flat[np.argsort(order)]
        matrix = flat.reshape(len(block.records), -1)
        if not block.columns or (of_arrays and set(block.columns) == {None}):
            shape = own[name].shape[1:] if name in own else tuple(map(len, axes[name]))
            new[name] = _by_row(matrix.reshape(-1, *shape), whole, layout, own.get(name))
            continue
        headers = column_names(axes)[name] if None in block.columns else []
        for element, at in enumerate(block.columns):
            header = headers[element] if at is None else whole.names[at]
            new[header] = _by_row(matrix[:, element], whole, layout, own.get(header))
    return new


def _file_columns(whole: Table, layout: Layout, new: Arrays) -> Columns:
    own = whole.raw()
    if whole.groups is not None and layout.own_sets:
        own = {EXAMPLE_COLUMN: whole.groups + 1} | own
    names: dict[Any, str] = {}
    if not whole.named:  # under these names, the columns can be read back
        for name, block in layout.blocks.items():
            headers = cell_names(name, common_elements(block.slot, layout.sets))
            names |= {whole.names[at]: h for at, h in zip(block.columns, headers, strict=True) if at is not None}
    return _spread({names.get(name, name): array for name, array in {**own, **new}.items()}, layout)


def _spread(arrays: Arrays, layout: Layout) -> Columns:
    """One column for each cell of a row."""
    columns = Columns()
    for name, array in arrays.items():
        axes: list[Any] = [range(size) for size in array.shape[1:]]
        if name in layout.blocks and axes and layout.width(slot := layout.blocks[name].slot) == array[0].size:
            axes = common_elements(slot, layout.sets)
        columns.update(zip(cell_names(str(name), axes), array.reshape(len(array), -1).T, strict=True))
    return columns


def _array(whole: Table, request: Request, new: Arrays, shape: tuple[int, ...]) -> Any:
    """A bare array with its variables filled in or, where it held only inputs, the variables alone."""
    slot = request.sole_slot
    if slot and whole.names == (slot.name,):
        single = len(whole) == 1 and len(shape) == len(slot.axes) and not request.schema.rows
        return (
            new[slot.name].reshape(shape)
            if slot.name in new
            else _answer({n: a[0] if single else a for n, a in new.items()})
        )
    own = whole.raw()
    if not new.keys() & own.keys():
        return _answer(new)
    columns = list({**own, **new}.values())
    return np.stack(columns, axis=1, dtype=None if all(c.dtype.kind in "biuf" for c in columns) else object)


def _answer(arrays: Arrays) -> Any:
    return next(iter(arrays.values())) if len(arrays) == 1 else dict(arrays)


def _into(item: Any, arrays: Arrays, slots: Arrays) -> Any:
    """A copy of a mapping or frame with these arrays; in place of a bare array, those of the slots."""
    if isinstance(item, Mapping):
        return {**item, **_spelled_as(item, arrays)}
    if not is_frame(item):
        return _answer({name: array for name, array in arrays.items() if name in slots})
    frame = eager_frame(item)
    series = [
        nw.new_series(name, array if array.dtype.kind in "biuf" else _uniform(array), backend=frame.implementation)
        for name, array in _spelled_as(frame.columns, arrays).items()
    ]
    return frame.with_columns(series).to_native()


def _spelled_as(keys: Iterable[Any], arrays: Arrays) -> dict[Any, Any]:
    spelling = {str(key).strip(): key for key in keys}
    return {spelling.get(str(name), name): array for name, array in arrays.items()}


def _uniform(array: np.ndarray) -> list[Any]:
    """The values as one type, which most frames require of a column."""
    items = array.tolist()
    kind = next((kind for kind in (str, float) if any(isinstance(item, kind) for item in items)), None)
    return [item if item is None or kind is None else kind(item) for item in items]


def _into_examples(data: Any, request: Request, whole: Examples, layout: Layout, values: Arrays, extra: Arrays) -> Any:
    new: list[dict[str, Any]] = [{} for _ in whole.entries]
    shapes = {name: layout.shapes(block.slot) for name, block in layout.blocks.items()}
    # An extra column lies along the first variable or set of its length, or else along the examples.
    layouts = [shapes[name] for name in values] + [np.diff(own.starts)[:, None] for own in layout.own_sets.values()]
    for name, array in {**extra, **values}.items():
        fitting = (found for found in layouts if found.prod(axis=1).sum() == len(array))
        each = shapes[name] if name in values else next(fitting, np.zeros((len(layout.firsts), 0), int))
        parts = np.split(array, np.cumsum(each.prod(axis=1))[:-1])
        for record, part, shape in zip(layout.records.kept, parts, each, strict=True):
            new[record][name] = part.reshape(*shape, *array.shape[1:]) if len(shape) else part[0]
    if is_list(data) and holds_examples(data, request):
        return [_into_example(item, arrays, values, request) for item, arrays in zip(data, new, strict=True)]
    if is_path(data):
        names = [*values, *extra]
        rows = [arrays for arrays in new if arrays]
        if len(rows) == 1 and {np.ndim(rows[0][name]) for name in names} == {1}:
            own = {n: v for n, v in whole.entries[0].items() if np.shape(v) == np.shape(rows[0][names[0]])}
            return Columns(own | {name: rows[0][name] for name in names})
        if any(len({np.shape(arrays[name]) for arrays in rows}) > 1 for name in names):
            return _cell_by_cell(new)
        return _spread({name: np.stack([arrays[name] for arrays in rows]) for name in names}, layout)
    entries = data if isinstance(data, Mapping) else {request.sole_slot.name: data} if request.sole_slot else {}
    if is_graph(data) or is_frame(data) or is_single(entries, request):
        return _into_example(data, new[0], values, request)
    return _into(data, {name: _stacked([arrays.get(name) for arrays in new]) for name in {**values, **extra}}, values)


def _cell_by_cell(examples: list[dict[str, Any]]) -> Columns:
    """Examples of different sizes as a row for each cell: its example, its indices and its values."""
    parts = []
    for number, arrays in enumerate(examples, 1):
        if len(shapes := set(map(np.shape, arrays.values())) - {()}) > 1:
            raise DataError("These arrays differ in shape, so they do not fit one table. Pass a list of examples.")
        for shape in shapes:
            indices = {f"index{k}": along for k, along in enumerate(np.indices(shape), 1)}
            own = {EXAMPLE_COLUMN: number, **indices, **arrays}
            parts.append({name: np.broadcast_to(array, shape).ravel() for name, array in own.items()})
    return Columns({name: np.concatenate([part[name] for part in parts]) for name in parts[0]})


def _stacked(parts: list[Any]) -> Any:
    return np.array(parts) if len({np.shape(part) for part in parts}) == 1 else parts


def _into_example(item: Any, arrays: Arrays, slots: Arrays, request: Request) -> Any:
    if not is_graph(item):
        return _into(item, arrays, slots)
    graph = item.copy()
    axes = {slot.name: slot.axes for slot in request.schema.slots}
    nodes, edges = ([part[-1] for part in view(data=True)] for view in (graph.nodes, graph.edges))
    for name, array in arrays.items():
        if not np.ndim(array):
            graph.graph[name] = np.asarray(array).item()
            continue
        along = graph_attributes(graph, axes[name][0], request) if name in axes else None
        for attributes, value in zip(
            along or (nodes if len(array) == len(nodes) else edges), array.tolist(), strict=False
        ):
            attributes[name] = value
    return graph
