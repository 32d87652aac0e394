"""Finding the columns of a table that each slot reads."""

from collections import Counter
from collections.abc import Sequence
from math import prod

import numpy as np

from mrfdsl.data.cells import Cells, Sparse, label_of
from mrfdsl.data.coding import Coder, in_order, labels_shown, numbers
from mrfdsl.data.layout import Block, Layout, absent
from mrfdsl.data.names import bare_labels, cell_names, fold, match, quoted
from mrfdsl.data.records import Table
from mrfdsl.data.request import Request, Sets, common_axes, common_elements, has_axis, varies
from mrfdsl.data.roles import require_constant
from mrfdsl.data.schema import ExampleSet, Label, Slot
from mrfdsl.errors import DataError, counted, listing, suggestion

_COUNT_NAMES = {"count", "counts", "freq", "frequency", "n", "weight", "weights"}
_IDENTIFIER_NAMES = {"id", "index", "rownames", "unnamed: 0"}
_TOTAL_NAMES = {"total", "totals", "grand total", "sum"}
_MANY_ROWS = 20

# By slot: the one column that holds the whole array, or a column for each element, where there is one.
type Claims = dict[str, int | list[int | None]]


def lay_out_table(table: Table, request: Request, sets: Sets) -> Layout:
    slots = request.schema.slots
    claims = _whole_arrays(table, slots)
    if not table.named:
        claims = _by_position(table, request, sets)
    sets = {**_columns_sets(table, request, sets, claims), **sets}
    claims |= _by_name(table, [slot for slot in slots if slot.name not in claims], sets, _used(claims))
    used = _used(claims)
    names = Counter(table.names)
    if repeated := [table.names[at] for at in used | table.reserved if names[table.names[at]] > 1]:
        raise DataError(f"{table.places.source} has two columns named '{repeated[0]}'. Rename one of them.")
    if request.training and table.named:
        _refuse_counts_and_identifiers(table, request, claims)
        _refuse_totals(table, request, claims)
    blocks = {slot.name: _block(table, request, slot, claims[slot.name], sets) for slot in slots}
    own = ExampleSet(table.starts(), () if table.index is None else (table.index,))
    unused = [
        name or "(no name)" if table.named else name
        for at, name in enumerate(table.names)
        if at not in used | table.reserved
    ]
    notes = [f"Columns not used: {listing(unused)}."] if unused else []
    if unused and request.schema.rows and len(own.starts) == 2 and not (request.options.group or table.dropped):
        notes.append("The whole table is one example. If a column separates examples, name it with --group.")
    return Layout(table, blocks, sets, {request.schema.rows: own} if request.schema.rows else {}, tuple(notes))


def _used(claims: Claims) -> set[int]:
    lists = [[claim] if isinstance(claim, int) else claim for claim in claims.values()]
    return {at for columns in lists for at in columns if at is not None}


def _free(table: Table, used: set[int]) -> list[int]:
    taken = used | table.reserved | table.dropped
    return [at for at in table.chosen or range(len(table.names)) if at not in taken]


def _whole_arrays(table: Table, slots: Sequence[Slot]) -> Claims:
    arrays = [name if len(column.shape) > 1 else "" for name, column in zip(table.names, table.columns, strict=True)]
    return dict(match([slot.name for slot in slots], arrays))


def _by_position(table: Table, request: Request, sets: Sets) -> Claims:
    slot, free = request.slot_for_unnamed(table.places.source), _free(table, set())
    size = prod(map(len, common_elements(slot, sets)))
    if size != len(free) and (size or len(common_axes(slot)) > 1):
        raise DataError(
            f"{table.places.source} has {counted(len(free), 'column')} to read and no column names, and "
            f"'{slot.name}' needs {size:,}. Name the columns with --names, or choose them with --columns."
        )
    return {slot.name: list(free)}


def _columns_sets(table: Table, request: Request, sets: Sets, claims: Claims) -> Sets:
    """The labels of each `columns` set that is not settled yet."""
    slots, found = request.schema.slots, {}
    for slot in sorted(slots, key=lambda slot: slot.name not in claims):
        for position, axis in enumerate(common_axes(slot)):
            if axis.kind != "columns" or axis.name in sets or axis.name in found:
                continue
            if isinstance(claim := claims.get(slot.name), int):
                labels = _array_labels(table.columns[claim], position, len(common_axes(slot)))
            elif claim is not None:
                labels = [table.names[at] for at in claim if at is not None]
            else:
                labels = _unclaimed_labels(table, request, sets, claims)
            if not labels:
                raise DataError(
                    f"{table.places.source} has no column left for the set '{axis.name}'. "
                    f"Its columns are {listing(table.names)}."
                )
            found[axis.name] = tuple(labels)
    return found


def _array_labels(column: Cells | Sparse, position: int, rank: int) -> list[Label]:
    if isinstance(column, Sparse) and column.labels is not None:
        return column.shown()
    shape = column.shape[1:]
    return list(range(shape[position] if len(shape) == rank else prod(shape)))


def _unclaimed_labels(table: Table, request: Request, sets: Sets, claims: Claims) -> list[Label]:
    slots = request.schema.slots
    named = [slot for slot in slots if slot.name not in claims and not has_axis(slot, "columns")]
    used = _used(claims | _by_name(table, named, sets, _used(claims)))
    arrays = {fold(slot.name) for slot in slots if has_axis(slot, "columns")}
    hidden, labels = set(map(fold, request.schema.hidden)), []
    for at in _free(table, used):
        name = str(table.names[at]).strip()
        head, _, rest = name.partition("[")
        if rest.endswith("]") and fold(head) in arrays:
            labels.append(rest[:-1].strip())
        elif name and fold(head) not in hidden and len(table.columns[at].shape) == 1:
            labels.append(name)
    return [int(text) if isinstance(label_of(text, True), int) else text for text in dict.fromkeys(labels)]


def _by_name(table: Table, slots: Sequence[Slot], sets: Sets, used: set[int]) -> Claims:
    """Each element reads the column of its full name or, if no other element could, that of its label."""
    full, bare = {}, {}
    for slot in slots:
        axes = common_elements(slot, sets)
        full[slot.name] = cell_names(slot.name, axes)
        labels = [str(b) if isinstance(b, str) or has_axis(slot, "columns") else "" for b in bare_labels(axes)]
        bare[slot.name] = labels or [""] * len(full[slot.name])
    offered = ["" if at in used or at in table.dropped else name for at, name in enumerate(table.names)]
    wanted = [name for names in (*full.values(), *bare.values()) for name in names if name]
    found = match(wanted, offered if table.named else ())
    pairs = {name: list(zip(full[name], bare[name], strict=True)) for name in full}
    uses = Counter(name if name in found else label or name for cells in pairs.values() for name, label in cells)
    return {
        slot: [found.get(name, found.get(label) if uses[label] == 1 else None) for name, label in cells]
        for slot, cells in pairs.items()
    }


def _block(table: Table, request: Request, slot: Slot, claim: int | list[int | None], sets: Sets) -> Block:
    if sum(map(varies, slot.axes)) > 1:
        raise DataError(
            f"'{slot.name}' has two indices over the rows, which a table cannot hold. "
            "Pass a mapping of arrays, or a list of them."
        )
    pieces: list[Cells | Sparse] = []
    if isinstance(claim, int):
        pieces.append(_array(table, slot, table.columns[claim], sets))
    else:
        if None in claim and not (request.optional and slot.role == "var"):
            raise _absent_column(table, slot, claim, sets)
        for at in claim:
            cells = absent(len(table), 1) if at is None else table.columns[at]
            pieces.append(_array(table, slot, cells, sets) if len(cells.shape) > 1 and at is not None else cells)
        pieces = [cells.reshape(-1, 1) if isinstance(cells, Cells) else cells for cells in pieces]
    records = np.arange(len(table))
    if request.schema.rows and not has_axis(slot, "rows"):
        records = table.starts()[:-1]
        for piece in pieces:
            cells = piece.dense() if isinstance(piece, Sparse) else piece
            codes = Coder(in_order(labels_shown(cells, request.missing)), False, request.missing).codes(cells)
            require_constant(table, codes, f"'{slot.name}'", "The model has one for each example")
        pieces = [piece[records] for piece in pieces]
    return Block(slot, tuple(pieces), records, () if isinstance(claim, int) else tuple(claim))


def _array(table: Table, slot: Slot, column: Cells | Sparse, sets: Sets) -> Cells | Sparse:
    axes = common_elements(slot, sets)
    shape, given = tuple(map(len, axes)), column.shape[1:]
    if isinstance(column, Sparse) and column.labels is not None:
        labels = bare_labels(axes)
        if not has_axis(slot, "columns") and (foreign := set(column.shown()) - set(labels)):
            raise DataError(
                f"{table.places.source} has the attribute {quoted(in_order(foreign)[0])}, and those of "
                f"'{slot.name}' are {listing(labels)}. Declare it over a set of `columns` to take any."
            )
        return column.over(labels)
    flat = given == (prod(shape),) or (has_axis(slot, "columns") and shape == (prod(given),))
    if given != shape and not flat:
        unit = "rows" if has_axis(slot, "rows") else "examples"
        raise DataError(
            f"In {table.places.source}, '{slot.name}' has shape {column.shape}, and the model needs "
            f"({', '.join(map(str, ('n', *shape)))}), with the n {unit} first."
        )
    return column.reshape(len(table), prod(shape)) if isinstance(column, Cells) else column


def _absent_column(table: Table, slot: Slot, claim: list[int | None], sets: Sets) -> DataError:
    axes, at = common_elements(slot, sets), claim.index(None)
    name, label = cell_names(slot.name, axes)[at], (bare_labels(axes)[at : at + 1] or [0])[0]
    others = f", nor {claim.count(None) - 1:,} more of '{slot.name}'" if claim.count(None) > 1 else ""
    offered = [name for at, name in enumerate(table.names) if at not in table.dropped and at not in claim]
    either, near = (f"'{label}' or '{name}'", label) if isinstance(label, str) else (f"'{name}'", name)
    return DataError(
        f"{table.places.source} has no column {either}{others}.{suggestion(near, offered)} "
        f"Its columns are {listing(table.names)}{', less those in --drop' if table.dropped else ''}."
    )


def _refuse_counts_and_identifiers(table: Table, request: Request, claims: Claims) -> None:
    """Stop at a column that the model does not name and that would spoil the fit without a word."""
    swept = {
        at: slot
        for slot in request.schema.slots
        if has_axis(slot, "columns")
        for at in _used({slot.name: claims[slot.name]})
    }
    settled = (_used(claims) - set(swept)) | table.reserved | table.dropped | set(table.chosen or ())
    columns = [
        (at, name, cells)
        for at, (name, cells) in enumerate(zip(table.names, table.columns, strict=True))
        if at not in settled and isinstance(cells, Cells) and len(cells.shape) == 1
    ]
    for _, name, cells in columns:
        if fold(name) in _COUNT_NAMES and np.isfinite(numbers(cells, request.missing)).mean() > 0.5:
            raise DataError(
                f"In {table.places.source}, column '{name}' looks like counts. If each row stands for that "
                f"many cases, add --weights {name}. If not, put it in --drop, or in --columns to model it."
            )
    for at, name, cells in columns:
        if at in swept and _is_identifier(name, cells, swept[at], request):
            raise DataError(
                f"In {table.places.source}, column '{name}' has a different value in each of its "
                f"{len(table):,} rows, like an identifier. Add --drop {name}, or list it in --columns to model it."
            )


def _refuse_totals(table: Table, request: Request, claims: Claims) -> None:
    """Stop at a last row of totals, which open levels would take for one more example."""
    levels = {slot.name: claims[slot.name] for slot in request.schema.slots if slot.domain == "levels"}
    if request.schema.rows or len(table) < 3 or 0 not in _used(levels):
        return
    cells = table.columns[0]
    if not isinstance(cells, Cells) or len(cells.shape) > 1 or fold(last := cells.item(-1)) not in _TOTAL_NAMES:
        return
    if np.count_nonzero(cells.array == cells.array[-1]) == 1:
        raise DataError(
            f"{table.where(-1)}: {quoted(last)} looks like the start of a row of totals. "
            "Remove that row or, if it is an example, move it up."
        )


def _is_identifier(name: Label, cells: Cells, slot: Slot, request: Request) -> bool:
    rows, by_name = cells.shape[0], fold(name) in _IDENTIFIER_NAMES
    if rows < (3 if by_name else _MANY_ROWS) or (cells.values is not None and len(cells.values) < rows):
        return False
    if slot.domain == "real" and not by_name:  # measurements all differ too, but do not count upwards
        values = numbers(cells, request.missing)
        return bool((values == values.round()).all() and (values[1:] > values[:-1]).all())
    return len(np.unique(cells.array[:1000])) == min(rows, 1000) and len(cells.shown()) == rows
