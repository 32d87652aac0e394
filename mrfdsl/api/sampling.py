"""Samples, as arrays by variable and as a table that `fit` reads back."""

from functools import partial
from typing import Any

import numpy as np

from mrfdsl.api.answers import Samples, Trust
from mrfdsl.api.queries import Question, labels_of
from mrfdsl.data import EXAMPLE_COLUMN, Columns, Reading, cell_names, column_names
from mrfdsl.errors import OptionError
from mrfdsl.graph.binding import Binding
from mrfdsl.graph.sets import ragged_range
from mrfdsl.inference import methods
from mrfdsl.language.syntax import VariableDecl
from mrfdsl.resources import require_memory


def sample(question: Question, count: int, reading_options: Any) -> Samples:
    if not isinstance(count, int | np.integer) or count < 1:
        raise OptionError(f"The number of samples must be a whole number, at least 1, not {count!r}.")
    ground = question.ground
    require_memory(12.0 * count * ground.count, f"{count:,} samples", "Ask for fewer")
    draws = methods.draw(question.potentials, question.given, int(count), question.method)
    flat = {name: labels_of(ground, draws.state, name).T for name in ground.arrays}
    samples = Samples().trusting(Trust.of(draws))
    for name, placed in ground.arrays.items():
        array, examples = placed.array, ground.examples.tolist()
        if len(examples) > 1 and any(axis.starts is not None for axis in array.axes):
            pieces = np.split(flat[name], placed.starts[1:-1] - placed.starts[0], axis=1)
            samples[name] = [
                [piece[k].reshape(array.shape(e)) for e, piece in zip(examples, pieces, strict=True)]
                for k in range(count)
            ]
        else:
            samples[name] = flat[name].reshape(
                count, *([len(examples)] if len(examples) > 1 else []), *array.shape(examples[0])
            )
    samples.tabulate = partial(_table, ground.binding, flat, question.reading, len(ground.examples), reading_options)
    return samples


def _table(
    binding: Binding, flat: dict[str, np.ndarray], reading: Reading | None, examples: int, options: Any
) -> Columns:
    """Each sample holds every example: a row each, or as many as its `rows` set has."""
    count = len(next(iter(flat.values())))
    rows = binding.own_sets.get(binding.schema.rows) or binding.fallback.get(binding.schema.rows)
    sizes = np.broadcast_to(rows.size(np.arange(examples)) if rows else 1, examples)
    example, position = ragged_range(sizes)
    columns = Columns()
    if rows:
        columns[options.get("group", EXAMPLE_COLUMN)] = (np.arange(count)[:, None] * examples + example + 1).ravel()
        if "index" in options:
            columns[options["index"]] = np.tile(rows.places[0][rows.start(example) + position], count)
    declarations = binding.declared("var", "input")
    others = {d.name: [axis for axis in binding.array(d.name).axes if axis is not rows] for d in declarations}
    if any(axis.starts is not None for axes in others.values() for axis in axes):
        raise OptionError(
            "These examples differ in size, so their samples do not fit one table. Sample one example at a time."
        )
    elements = {name: [axis.elements for axis in axes] for name, axes in others.items()}
    headers = (
        column_names(elements) if not binding.schema.open_sets else {n: cell_names(n, e) for n, e in elements.items()}
    )
    for declaration in declarations:
        array = binding.array(declaration.name)
        is_input = declaration.role == "input"
        values = np.tile(_dense(_input(binding, declaration, reading)), (count, 1)) if is_input else flat[array.name]
        if rows and rows in array.axes:
            if array.axes[0] is not rows:
                raise OptionError(f"To sample `{array.name}` as a table, make the rows its first index.")
            values = values.reshape(count * len(example), -1)
        else:
            values = values.reshape(count, examples, -1)[:, example].reshape(count * len(example), -1)
        columns.update(zip(headers[array.name], values.T, strict=True))
    return columns


def _input(binding: Binding, declaration: VariableDecl, reading: Reading | None) -> Any:
    """Its cells as they were given, even where training never saw their level."""
    assert reading is not None
    array, values = binding.array(declaration.name), reading.observations.values[declaration.name]
    if array.domains is None:
        return values
    example, element = ragged_range(array.sizes(binding.everyone.example))
    positions = array.domains.labels(array.domain(element, example), values).positions
    labels, unseen = array.domains.alphabet.labels.astype(object).take(positions, mode="clip"), positions < 0
    labels[unseen] = [reading.origin.value(array.name, at) for at in np.flatnonzero(unseen).tolist()]
    return labels


def _dense(values: Any) -> np.ndarray:
    if isinstance(values, np.ndarray):
        return values
    require_memory(8.0 * values.shape[0] * values.shape[1], "A table of these inputs", "Sample from Python, as arrays")
    return values.toarray().ravel()
