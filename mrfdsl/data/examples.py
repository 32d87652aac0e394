"""Examples that differ in size: the sets that their arrays, entries and graphs determine."""

import sys
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np

from mrfdsl.data.cells import array_of, column_of, is_sparse, joined, label_array, label_of
from mrfdsl.data.layout import Block, Layout, own_axes_first
from mrfdsl.data.names import quoted
from mrfdsl.data.records import Examples
from mrfdsl.data.request import Request, Sets, elements, varies
from mrfdsl.data.schema import Axis, Element, ExampleSet, Slot
from mrfdsl.errors import DataError, OptionError, counted, listing, suggestion
from mrfdsl.resources import require_memory


@dataclass(frozen=True)
class _Set:
    size: int
    basis: str  # what determined it, for messages
    members: list[Element] | None = None
    unordered: bool = False


def is_graph(value: Any) -> bool:
    return "networkx" in sys.modules and isinstance(value, sys.modules["networkx"].Graph)


def arities(request: Request) -> dict[str, int]:
    """The sets that each example has for itself."""
    schema = request.schema
    return {**({schema.rows: 1} if schema.rows else {}), **schema.open_sets}


def graph_attributes(graph: Any, axis: Axis, request: Request) -> list[dict[str, Any]]:
    """The attributes of the nodes or edges along an axis."""
    if varies(axis):
        nodes = arities(request)[axis.name] == 1
        return [item[-1] for item in (graph.nodes if nodes else graph.edges)(data=True)]
    if axis.kind != "fixed":
        raise DataError(f"A graph cannot fill '{axis.name}', a set of `{axis.kind}`. Declare `set {axis.name}`.")
    node = {_member(name): name for name in graph}
    found = []
    for element in elements(axis, {}):
        key = [node.get(label) for label in (element if isinstance(element, tuple) else (element,))]
        found.append(graph.nodes.get(key[0], {}) if len(key) == 1 else graph.get_edge_data(*key[:2], default={}))
    return found


def graph_entries(graph: Any, request: Request) -> dict[str, Any]:
    """A graph as an example: its nodes and edges are the sets, and their attributes the arrays."""
    slots = request.schema.slots
    inner = {a.name for slot in slots for a in slot.axes[1:]} - {s.axes[0].name for s in slots if s.axes}
    entries = {name: graph for name in arities(request) if name not in inner} | graph.graph
    for slot in slots:
        if slot.axes and slot.name not in entries:
            values = [attributes.get(slot.name) for attributes in graph_attributes(graph, slot.axes[0], request)]
            if not values or any(value is not None for value in values):
                entries[slot.name] = values
    return entries


def weighed(examples: Examples, request: Request) -> Examples:
    options = request.options
    for option in ("group", "index", "columns", "names"):
        if getattr(request.explicit, option) is not None:
            raise OptionError(f"--{option} is for a table, and {examples.places.source} holds arrays by name.")
    if (name := options.weight_column) is None:
        weights = options.weights
    elif request.explicit.weights is not None or all(name in entries for entries in examples.entries):
        weights = [entries.get(name) for entries in examples.entries]
    else:
        weights = None
    return examples if weights is None else examples.weighted_by_array(weights, len(examples), examples.kept)


def lay_out_examples(examples: Examples, request: Request, sets: Sets) -> Layout:
    slots, sets, own = request.schema.slots, dict(sets), arities(request)
    arrays, found = [], []
    for record, entries in enumerate(examples.entries):
        where = examples.where(record)
        given = _given_sets(entries, own, where)
        present = {s.name: array_of(entries[s.name], f"'{s.name}' in {where}") for s in slots if s.name in entries}
        for slot in slots:
            if slot.name in present:
                _measure(slot, present[slot.name].shape, given, sets, where)
            elif not (request.optional and slot.role == "var"):
                raise DataError(
                    f"{where} has no '{slot.name}'.{suggestion(slot.name, entries)} "
                    f"It has {listing(entries) or 'nothing'}."
                )
        if unknown := [name for name in own if name not in given]:
            raise DataError(
                f"{where}: nothing determines the set '{unknown[0]}'. Give the example an array over it or "
                f"an entry '{unknown[0]}', or give the set a value with --set {unknown[0]}=..."
            )
        arrays.append(present)
        found.append(given)
    own_sets = {name: _example_set([given[name] for given in found], arity) for name, arity in own.items()}
    layout = Layout(examples, {}, sets, own_sets)
    blocks = {slot.name: _block(slot, [present.get(slot.name) for present in arrays], layout) for slot in slots}
    read = {*blocks, *own, request.options.weight_column}
    unused = [name for name in examples.entries[0] if name not in read]
    return Layout(examples, blocks, sets, own_sets, (f"Entries not used: {listing(unused)}.",) if unused else ())


def _given_sets(entries: Mapping[str, Any], own: Mapping[str, int], where: str) -> dict[str, _Set]:
    values = {name: entries[name] for name in own if name in entries}
    lacking = [name for name, arity in own.items() if arity == 1 and name not in values]
    if len(lacking) == 1 and (graphs := [value for value in values.values() if is_graph(value)]):
        values[lacking[0]] = graphs[0]
    return {name: _given_set(name, value, own[name], where) for name, value in values.items()}


def _given_set(name: str, value: Any, arity: int, where: str) -> _Set:
    basis, unordered = f"the entry '{name}'", False
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if is_graph(value):
        basis, unordered = "the graph", arity == 2 and not value.is_directed()
        value = list(value.nodes if arity == 1 else value.edges())
    if arity == 1 and isinstance(value, int) and value >= 0:
        return _Set(value, basis)
    items = list(value) if isinstance(value, Iterable) and not (isinstance(value, str) or is_sparse(value)) else None
    if items is None or (arity > 1 and not all(_is_tuple(i, arity) for i in items)):
        form = "a count, a list of labels" if arity == 1 else f"a list of tuples of {arity}"
        raise DataError(f"{where}: the set '{name}' must be {form} or a graph, not {quoted(value)}.")
    members = [tuple(map(_member, item)) if arity > 1 else (_member(item),) for item in items]
    if len(set(members)) < len(members):
        raise DataError(f"{where}: the set '{name}' has an element twice. List each once.")
    return _Set(len(members), basis, members, unordered)


def _is_tuple(item: Any, arity: int) -> bool:
    return len(item) == arity if isinstance(item, list | tuple) else getattr(item, "shape", ()) == (arity,)


def _member(value: Any) -> Any:
    return value if isinstance(value, str) else label_of(value)


def _measure(slot: Slot, shape: tuple[int, ...], given: dict[str, _Set], sets: dict[str, Any], where: str) -> None:
    """Check an array's shape against the sets that are known, and let it determine the others."""
    if len(shape) != len(slot.axes):
        raise DataError(
            f"{where}: '{slot.name}' has shape {shape}, and the model gives it {counted(len(slot.axes), 'dimension')}."
        )
    for axis, size in zip(slot.axes, shape, strict=True):
        if varies(axis):
            known = given.setdefault(axis.name, _Set(size, f"'{slot.name}'"))
        else:
            if axis.kind == "columns" and axis.name not in sets:
                sets[axis.name] = tuple(range(size))
            known = _Set(len(axis.members[0] if axis.members else sets.get(axis.name, ())), "the model")
        if known.size != size:
            raise DataError(
                f"{where}: '{slot.name}' has shape {shape}, with {size:,} along {axis.name or 'an axis'} "
                f"where {known.basis} has {known.size:,}."
            )


def _example_set(parts: list[_Set], arity: int) -> ExampleSet:
    starts = np.cumsum([0, *(part.size for part in parts)])
    if arity > 1 and any(part.members is None for part in parts):
        basis = next(part.basis for part in parts if part.members is None)
        raise DataError(f"{basis} lies along a set of edges. List them in an entry named after that set.")
    if all(part.members is None for part in parts):
        return ExampleSet(starts)
    members = [element for part in parts for element in part.members or zip(range(part.size))]
    places = tuple(label_array([element[place] for element in members]) for place in range(arity))
    return ExampleSet(starts, places, all(part.unordered for part in parts))


def _block(slot: Slot, arrays: list[Any], layout: Layout) -> Block:
    moved, width, shapes = own_axes_first(slot), layout.width(slot), layout.shapes(slot)
    own = [at for at, axis in enumerate(slot.axes) if varies(axis)]
    rows = [prod(shape) for shape in shapes[:, own].tolist()]
    require_memory(16.0 * sum(rows), f"'{slot.name}'", "Use smaller examples")
    matrices = [
        np.broadcast_to(np.nan, (count, width))
        if array is None
        else (array if moved == sorted(moved) else array.transpose(moved)).reshape(count, width)
        for array, count in zip(arrays, rows, strict=True)
    ]
    what = f"'{slot.name}'"
    return Block(slot, (column_of(joined(matrices, what), what),), np.repeat(np.arange(len(rows)), rows))
