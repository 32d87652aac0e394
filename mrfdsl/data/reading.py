"""`read`: from anything that was passed as data to coded observations."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mrfdsl.data.cells import Cells, Sparse, label_of
from mrfdsl.data.coding import Coder, binarized, in_order, labels_shown, numbers
from mrfdsl.data.columns import lay_out_table
from mrfdsl.data.examples import lay_out_examples, weighed
from mrfdsl.data.filling import filled
from mrfdsl.data.layout import Block, Layout
from mrfdsl.data.names import bare_labels, cell_names, fold, quoted
from mrfdsl.data.options import DataOptions
from mrfdsl.data.records import Examples, Table
from mrfdsl.data.request import Request, common_axes, common_elements, has_axis
from mrfdsl.data.roles import keeping_gaps, organised
from mrfdsl.data.schema import MISSING, UNSEEN, Label, Observations, Schema, Vocabulary
from mrfdsl.data.sources import load
from mrfdsl.errors import DataError, counted, listing, suggestion


@dataclass(frozen=True)
class Origin:
    """The way back from observations to the data that they were read from."""

    data: Any
    request: Request
    whole: Table | Examples  # before any record was moved or left out
    layout: Layout

    def where(self, example: int) -> str:
        """`data.csv, line 12`."""
        return self.layout.records.where(self.layout.firsts[example])

    def cell(self, slot: str, position: int) -> str:
        """The place of `observations.values[slot][position]`."""
        return self.layout.place(self.layout.blocks[slot], *self._at(slot, position))

    def value(self, slot: str, position: int) -> Any:
        """The label that stands there in the data."""
        return label_of(self.layout.blocks[slot].item(*self._at(slot, position)))

    def _at(self, name: str, position: int) -> tuple[int, int]:
        slot = self.layout.blocks[name].slot
        order = self.layout.order(slot)
        return divmod(int(position if order is None else order[position]), self.layout.width(slot))

    def filled(self, values: Mapping[str, Any], extra: Mapping[str, Any] | None = None) -> Any:
        """The data in the form that it was passed in, with these slots' values and these further columns."""
        return filled(self.data, self.request, self.whole, self.layout, values, extra or {})


@dataclass(frozen=True)
class Reading:
    observations: Observations
    vocabulary: Vocabulary
    notes: tuple[str, ...]
    missing_cells: int
    incomplete_rows: int
    origin: Origin


def read(
    data: Any,
    schema: Schema,
    options: DataOptions | None = None,
    vocabulary: Vocabulary | None = None,
    remembered: DataOptions | Mapping[str, Any] | None = None,
    *,
    optional: bool = False,
    target: Collection[str] = (),
) -> Reading:
    """Code `data` for a model.

    With no `vocabulary` this is training data, which settles the `columns` and `levels`. Later data is
    read against the vocabulary, with the `remembered` options where they apply. `optional` lets
    variables be absent. The slots or variables in `target` may show levels that training did not.
    """
    if not isinstance(remembered, DataOptions):
        remembered = DataOptions(**(remembered or {}))
    request = Request(schema, options or DataOptions(), remembered, vocabulary, optional)
    whole = load(data, request)
    records = organised(whole, request) if isinstance(whole, Table) else weighed(whole, request)
    if request.training and records.weights is not None:
        records = _without(records, records.weights == 0, "of weight 0")
    layout, vocabulary, matrices = _coded(records, request)
    if request.options.drop_incomplete:
        roles = ("input", "const") if optional else ("input", "const", "var")
        if (incomplete := _gaps(layout, matrices, roles)[1]).any():
            records = keeping_gaps(records) if isinstance(records, Table) else records
            records = _without(records, incomplete, "with missing cells")
            layout, vocabulary, matrices = _coded(records, request)
    _require_levels(layout, vocabulary)
    notes = [*records.notes, *layout.notes, *(_level_notes(layout, vocabulary) if request.vocabulary is None else ())]
    for name, block in layout.blocks.items():
        notes += _check(block, matrices[name], layout, vocabulary, target)
    weights = np.ones(len(layout.firsts)) if records.weights is None else records.weights[layout.firsts]
    values = {name: _flat(matrix, layout, layout.blocks[name]) for name, matrix in matrices.items()}
    missing, incomplete = _gaps(layout, matrices, ("var",))
    observations = Observations(len(weights), weights, values, layout.own_sets)
    origin = Origin(data, request, whole, layout)
    return Reading(observations, vocabulary, tuple(notes), missing, int(incomplete.sum()), origin)


def _without(records: Table | Examples, unwanted: np.ndarray, reason: str) -> Table | Examples:
    noun = "row" if isinstance(records, Table) else "example"
    if unwanted.all():
        raise DataError(f"Nothing is left of {records.places.source} without its {noun}s {reason}.")
    note = f"Left out {counted(unwanted.sum(), noun)} {reason}."
    return records.take(np.flatnonzero(~unwanted)).noting(note) if unwanted.any() else records


def _coded(records: Table | Examples, request: Request) -> tuple[Layout, Vocabulary, dict[str, Any]]:
    """Each slot as a matrix of codes or numbers. A value that does not belong is UNSEEN or infinite."""
    sets, slots = request.sets, request.schema.slots
    if request.vocabulary is None and any(has_axis(slot, "levels") for slot in slots):
        # An array over a set of levels can be found only once the variables have settled that set.
        first = replace(request.schema, slots=tuple(s for s in slots if s.level_set and not has_axis(s, "levels")))
        settled = _coded(records, replace(request, schema=first, optional=True))[1].sets
        sets = {slot.level_set: settled[slot.level_set] for slot in first.slots}
    if isinstance(records, Table):
        layout = lay_out_table(records, request, sets)
    else:
        layout = lay_out_examples(records, request, sets)
    layout = replace(layout, blocks={name: _prepared(block, request) for name, block in layout.blocks.items()})
    vocabulary = request.vocabulary or _vocabulary(layout, request)
    # A fit keeps its data where that shapes the graph, and the caller's later edits must not reach it.
    borrow = not layout.own_sets and all(slot.role == "var" for slot in slots)
    return layout, vocabulary, {name: _matrix(b, vocabulary, request, borrow) for name, b in layout.blocks.items()}


def _prepared(block: Block, request: Request) -> Block:
    """The block, binarized, and dense unless the engine takes it sparse."""
    slot, threshold = block.slot, request.options.binarize
    if (
        slot.role == "input"
        and slot.domain == "real"
        and len(common_axes(slot)) == 1
        and slot.axes[-1].kind == "columns"
    ):
        return block
    pieces = [piece.dense() if isinstance(piece, Sparse) else piece for piece in block.pieces]
    pair = (0, 1) if slot.domain == "levels" and slot.role == "var" else slot.domain
    if threshold is not None and isinstance(pair, tuple) and len(pair) == 2:
        # Samples of a fit are binary already, and the threshold of its training data would flatten them.
        done = request.explicit.binarize is None and all(labels_shown(p, request.missing) <= set(pair) for p in pieces)
        if not done:
            pair = pair if any(isinstance(label, str) for label in pair) else in_order(pair)
            pieces = [binarized(piece, threshold, pair, request.missing) for piece in pieces]
    return replace(block, pieces=tuple(pieces))


def _by_element(block: Block) -> Iterator[Cells]:
    for piece in block.pieces:
        if isinstance(piece, Cells):
            yield from (piece[:, at : at + 1] for at in range(piece.shape[1]))


def _vocabulary(layout: Layout, request: Request) -> Vocabulary:
    shared: dict[str, set[Label]] = defaultdict(set)
    levels = {}
    for name, block in layout.blocks.items():
        if block.slot.level_set:
            shown = (labels_shown(piece, request.missing) for piece in block.pieces if isinstance(piece, Cells))
            shared[block.slot.level_set].update(*shown)
        elif block.slot.domain == "levels":
            levels[name] = tuple(in_order(labels_shown(cells, request.missing)) for cells in _by_element(block))
    return Vocabulary({**layout.sets, **{name: in_order(labels) for name, labels in shared.items()}}, levels)


def _domains(block: Block, vocabulary: Vocabulary) -> tuple[tuple[Label, ...], ...]:
    """One domain for the whole slot, or one for each element."""
    slot = block.slot
    if isinstance(slot.domain, tuple):
        return (slot.domain,)
    return (vocabulary.sets[slot.level_set],) if slot.level_set else vocabulary.levels[slot.name]


def _matrix(block: Block, vocabulary: Vocabulary, request: Request, borrow: bool) -> Any:
    if block.pieces and isinstance(sparse := block.pieces[0], Sparse):
        return sparse.matrix.astype(float)
    pieces = [piece for piece in block.pieces if isinstance(piece, Cells)]
    if block.slot.domain == "real":
        parts = [numbers(piece, request.missing) for piece in pieces]
    else:
        coders = [Coder(d, block.slot.domain != "levels", request.missing) for d in _domains(block, vocabulary)]
        if len(coders) == 1:
            parts = [coders[0].codes(piece, borrow) for piece in pieces]
        else:
            parts = [coder.codes(cells) for coder, cells in zip(coders, _by_element(block), strict=True)]
    if len(parts) > 1:  # copying whole columns and transposing once is faster than writing with a stride
        return np.ascontiguousarray(np.concatenate([part.T for part in parts]).T)
    return parts[0] if parts else np.zeros((len(block.records), 0), np.int8)


def _flat(matrix: Any, layout: Layout, block: Block) -> Any:
    if not isinstance(matrix, np.ndarray):
        return matrix
    order = layout.order(block.slot)
    return matrix.ravel() if order is None else matrix.ravel()[order]


def _faults(matrix: Any, code: int) -> tuple[np.ndarray, ...]:
    """The rows and columns of the cells that are MISSING, or that are UNSEEN."""
    values = matrix if isinstance(matrix, np.ndarray) else matrix.data
    if values.dtype.kind == "f":
        found = np.flatnonzero(np.isnan(values) if code == MISSING else np.isinf(values))
    else:
        found = np.flatnonzero(values == code) if values.min(initial=0) < 0 else np.zeros(0, int)
    if values is matrix:
        return np.divmod(found, max(matrix.shape[1], 1))
    return np.searchsorted(matrix.indptr, found, "right") - 1, matrix.indices[found]


def _gaps(layout: Layout, matrices: Mapping[str, Any], roles: Collection[str]) -> tuple[int, np.ndarray]:
    """The number of missing cells, and whether each record has any."""
    count, incomplete = 0, np.zeros(len(layout.records), bool)
    for name, block in layout.blocks.items():
        if block.slot.role in roles:
            rows = _faults(matrices[name], MISSING)[0]
            incomplete[block.records[rows]] = True
            count += len(rows)
    return count, incomplete


def _require_levels(layout: Layout, vocabulary: Vocabulary) -> None:
    for block in layout.blocks.values():
        if block.slot.domain == "levels" and () in (domains := _domains(block, vocabulary)):
            name = cell_names(block.slot.name, common_elements(block.slot, layout.sets))[domains.index(())]
            raise DataError(
                f"{layout.records.places.source} has no value of '{name}', so its levels are unknown. "
                "Declare its domain, or leave its column out with --drop."
            )


def _check(block: Block, matrix: Any, layout: Layout, vocabulary: Vocabulary, target: Collection[str]) -> list[str]:
    """Refuse missing inputs and values outside the domain, and note the levels that training never saw."""
    slot, weights = block.slot, layout.records.weights

    def counting(code: int) -> tuple[np.ndarray, np.ndarray]:
        """The faults that count. Those in a record of weight 0 are made harmless instead."""
        rows, columns = _faults(matrix, code)
        if weights is None or not (idle := weights[block.records[rows]] == 0).any():
            return rows, columns
        matrix[rows[idle], columns[idle]] = 0 if slot.role != "var" else np.nan if slot.domain == "real" else MISSING
        return rows[~idle], columns[~idle]

    if slot.role != "var" and len((gaps := counting(MISSING))[0]):
        raise DataError(
            f"{layout.place(block, gaps[0][0], gaps[1][0])}: the {slot.role} '{slot.name}' is missing. "
            "Fill it in, or leave out such rows with --drop-incomplete. If that cell is a word, list what does stand "
            "for a missing one in --missing."
        )
    rows, columns = counting(UNSEEN)
    if not len(rows):
        return []
    refused = np.ones(len(rows), bool)
    if slot.domain == "levels":
        refused = ~(_targeted(block, layout, target) | (slot.role == "input"))[columns]
    if not refused.any():
        return [f"'{slot.name}' has {counted(len(rows), 'cell')} with a level that training never saw."]
    row, column = int(rows[refused][0]), int(columns[refused][0])
    place, value = layout.place(block, row, column), block.item(row, column)
    if slot.domain == "real":
        raise DataError(
            f"{place}: {quoted(value)} is not a finite number, and '{slot.name}' is real. "
            "Write numbers as 1234.5, and list what stands for a missing cell in --missing."
        )
    domains = _domains(block, vocabulary)
    domain = domains[column if len(domains) > 1 else 0]
    allowed = "Training showed" if slot.domain == "levels" else "The model allows"
    cut = ", or cut numbers in two with --binarize" if set(domain) == {0, 1} else ""
    raise DataError(
        f"{place}: {quoted(value)} is not a value of '{slot.name}'. {allowed} {listing(domain, 24)}."
        f"{suggestion(str(value).strip(), domain[:1000])} Correct it, or list it in --missing{cut}."
    )


def _targeted(block: Block, layout: Layout, target: Collection[str]) -> np.ndarray:
    """Whether `target` names each element of the slot."""
    wanted, axes = set(map(fold, target)), common_elements(block.slot, layout.sets)
    named = np.array([fold(name) in wanted for name in cell_names(block.slot.name, axes)])
    if labels := bare_labels(axes):
        named |= [fold(label) in wanted for label in labels]
    return named | (fold(block.slot.name) in wanted)


def _level_notes(layout: Layout, vocabulary: Vocabulary) -> Iterator[str]:
    for name, block in layout.blocks.items():
        twins, strays = [], []
        for domain in _domains(block, vocabulary) if block.slot.domain == "levels" else ():
            first: dict[str, str] = {}
            texts = [label for label in domain if isinstance(label, str)]
            strays += [f"'{text}'" for text in texts] if len(texts) <= 2 <= len(domain) - len(texts) else []
            twins += [
                f"'{other}' and '{t}'" for t in texts if (other := first.setdefault(fold(t).rstrip(".") or t, t)) != t
            ]
        if twins:
            pairs = listing(dict.fromkeys(twins), 3)
            yield f"Levels of '{name}' that differ only in case, spacing or a full stop are kept apart: {pairs}."
        if strays:
            yield (
                f"Among the numbers of '{name}', text counts as a level: {listing(dict.fromkeys(strays), 3)}. "
                "If it marks a missing cell, list it in --missing."
            )
