"""Values from outside, which replace a model's sets, constants and starting values."""

import csv
import os
from collections.abc import Iterable, Mapping
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np

from mrfdsl.api.files import read_text
from mrfdsl.data.cells import label_of
from mrfdsl.data.coding import in_order
from mrfdsl.data.examples import is_graph
from mrfdsl.errors import OptionError, listing, suggestion
from mrfdsl.graph.binding import Binding, Setting
from mrfdsl.graph.sets import Set
from mrfdsl.language import Program, Source, read
from mrfdsl.language.syntax import SetDecl, SetRef, VariableDecl

_HEADINGS = {"from", "to", "source", "target", "src", "dst", "node", "node1", "node2", "name", "id", "label"}


def settings_for(program: Program, values: Mapping[str, Any]) -> dict[str, Setting]:
    """A value may be a Python object, a CSV file, or text in the model's own language."""
    declarations = {name: d for name, d in program.declarations.items() if not isinstance(d, VariableDecl)}
    settings: dict[str, Setting] = {}
    for name, value in values.items():
        if name not in declarations:
            known = f"It has {listing(declarations)}." if declarations else "It has none."
            raise OptionError(
                f"The model has no set, const or param named '{name}'. {known}{suggestion(name, declarations)}"
            )
        declaration = declarations[name]
        settings[name] = _set(declaration, value) if isinstance(declaration, SetDecl) else numbers(name, value)
    return settings


def numbers(name: str, value: Any) -> np.ndarray:
    if _is_file(value):
        rows = _rows(value)
        value = [row[0] for row in rows] if {len(row) for row in rows} == {1} else rows
    elif isinstance(value, str):
        binding = _alone(f"const value = {value}", name)
        return binding.everyone.numbers(binding.program.declarations["value"].value)  # type: ignore[union-attr, arg-type]
    try:
        array = np.asarray(value.toarray() if hasattr(value, "toarray") else value)
        if array.dtype.kind in "biuf":
            return array.astype(float if array.dtype.kind == "f" else np.int64)
    except ValueError:
        pass
    raise OptionError(f"'{name}' takes a number, or an array of numbers whose rows are equally long.")


def _set(declaration: SetDecl, value: Any) -> Set:
    name, arity, unordered = declaration.name, declaration.arity, False
    if isinstance(value, Set):
        return value
    if _is_file(value):
        value = [row[:arity] for row in _rows(value)]
    elif isinstance(value, str):
        return _checked(_alone(f"set value = {value}", name).set(SetRef("value")), declaration)
    elif is_graph(value):
        nodes = {node: str(node) if isinstance(node, tuple) else node for node in value.nodes}
        unordered = arity > 1 and not value.is_directed()
        value = nodes.values() if arity == 1 else [(nodes[a], nodes[b]) for a, b in value.edges()]
    elif isinstance(value, Integral) and int(value) >= 0:
        return _checked(Set.range(np.array(0), np.array(min(int(value), 2**62) - 1)), declaration)
    if not isinstance(value, Iterable):
        raise OptionError(
            f"The set '{name}' takes a count, a list of labels or tuples, a NetworkX graph or a CSV file."
        )
    items = in_order(value) if isinstance(value, set | frozenset) else value
    items = items.to_numpy() if hasattr(items, "to_numpy") else items
    elements = [[item] if isinstance(item, str) or not isinstance(item, Iterable) else list(item) for item in items]
    if any(len(element) != arity for element in elements):
        raise OptionError(f"Each element of '{name}' must have {arity} label{'s' * (arity > 1)}, as the model uses it.")
    places = [[label_of(element[place]) for element in elements] for place in range(arity)]
    if any(None in place for place in places):
        raise OptionError(f"An element of '{name}' has an empty label. Fill it in, or remove it.")
    return _checked(Set.of(places, unordered), declaration)  # type: ignore[arg-type]


def _checked(members: Set, declaration: SetDecl) -> Set:
    if members.arity != declaration.arity:
        raise OptionError(
            f"Each element of '{declaration.name}' must have {declaration.arity} label(s), as the model uses it."
        )
    if len(members.repeats):
        twice = ",".join(map(str, members.elements[members.repeats[0]]))
        raise OptionError(f"The set '{declaration.name}' has {twice} more than once. List each element once.")
    return members


def _is_file(value: Any) -> bool:
    return isinstance(value, os.PathLike) or (
        isinstance(value, str) and value.lower().endswith((".csv", ".tsv", ".txt"))
    )


def _alone(statement: str, name: str) -> Binding:
    return Binding(read(Source(f"{statement}\nvar `a variable`: bit", f"--set {name}")))


def _rows(path: Any) -> list[list[Any]]:
    """The labels in a small table, without its header: a first row of words over numbers, or of usual headings."""
    lines = [line for line in read_text(Path(path)).splitlines() if line.strip(" \t,;")]
    separator = next((sign for sign in "\t;," if lines and sign in lines[-1]), " ")
    rows = [
        [label_of(cell) for cell in row if cell.strip()]
        for row in csv.reader(lines, delimiter=separator, skipinitialspace=True)
    ]
    words = [all(isinstance(label, str) for label in row) for row in rows]
    numeric = len(rows) > 1 and not any(isinstance(label, str) for row in rows[1:] for label in row)
    headed = bool(rows) and words[0] and (numeric or str(rows[0][0]).lower() in _HEADINGS)
    return rows[headed:]
