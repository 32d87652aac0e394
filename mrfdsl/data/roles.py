"""The parts that options give to a table's columns: weights, groups, row labels, chosen and dropped."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from math import prod

import numpy as np

from mrfdsl.data.cells import Cells, label_array
from mrfdsl.data.coding import Coder, in_order, labels_shown
from mrfdsl.data.names import EXAMPLE_COLUMN, bare_labels, match, quoted
from mrfdsl.data.records import Table, as_met
from mrfdsl.data.request import Request, common_elements
from mrfdsl.errors import DataError, OptionError, listing, suggestion


def organised(table: Table, request: Request) -> Table:
    """The table with its options applied, and the rows of each example next to each other."""
    roles = {option: _columns(table, request, option) for option in ("weights", "group", "index")}
    chosen, dropped = _columns(table, request, "columns"), _columns(table, request, "drop")
    if request.schema.rows:
        if not roles["group"] and table.groups is None and not request.is_known(EXAMPLE_COLUMN):
            roles["group"] = list(match([EXAMPLE_COLUMN], table.names).values())
        table = _grouped(table, roles["group"], roles["index"])
    elif roles["group"] or roles["index"]:
        raise OptionError(
            "--group and --index are for a model with a `rows` set. In this one, each row is an example. "
            "To ignore a column, use --drop."
        )
    else:
        table = replace(table, groups=None)
    for column in roles["weights"]:
        what = f"column {table.names[column]!r}"
        table = table.weighted(_plain(table, column), what)
        require_constant(table, table.weights, what, "An example has one weight")
    if request.explicit.weights is not None and request.explicit.weight_column is None:
        positions = table.kept if table.groups is None else table.groups
        table = table.weighted_by_array(request.explicit.weights, int(positions.max()) + 1, positions)
    return replace(
        table,
        reserved=frozenset(*columns for columns in roles.values()),
        dropped=frozenset(dropped),
        chosen=tuple(chosen) or None,
    )


def _columns(table: Table, request: Request, option: str) -> list[int]:
    """The columns that an option lists. Those of a remembered option need not be there."""
    value = getattr(request.options, option)
    if value is None or (option == "weights" and request.options.weight_column is None):
        return []
    items = [value] if isinstance(value, str) else value
    if getattr(request.explicit, option) is not None:
        return list(dict.fromkeys(*_listed(table, item, option) for item in items))
    found: list[int] = []
    for item in () if _holds_only_the_model(table, request) else items:
        with suppress(OptionError):
            found += _listed(table, item, option)
    return list(dict.fromkeys(found))


def _holds_only_the_model(table: Table, request: Request) -> bool:
    """Whether a table without names has one column for each variable, and so none to set aside."""
    if table.named or not request.sole_slot:
        return False
    axes = common_elements(request.sole_slot, request.sets)
    return len(table.names) == prod(map(len, axes)) and set(bare_labels(axes)) != set(table.names)


def _listed(table: Table, item: str, option: str) -> Iterable[int]:
    """One column, or for `C:F` all from one to the other."""
    if found := match([item], table.names):
        return found.values()
    ends = [end.strip() for end in item.split(":")] if option in ("columns", "drop") else [item]
    found = match(ends, table.names)
    if len(ends) == 2 and all(end in found for end in ends):
        first, last = sorted(found[end] for end in ends)
        return range(first, last + 1)
    name = next((end for end in ends if end not in found), item)
    raise OptionError(
        f"--{option} names the column '{name}', which {table.places.source} does not have."
        f"{suggestion(name, table.names)} Its columns are {listing(table.names)}."
    )


def _plain(table: Table, column: int) -> Cells:
    cells = table.columns[column]
    if not isinstance(cells, Cells) or len(cells.shape) != 1:
        raise DataError(f"'{table.names[column]}' has shape {cells.shape}, and must have one value a row.")
    return cells


def _keys(table: Table, column: int) -> tuple[np.ndarray, np.ndarray]:
    """The labels of a column in which every row needs one, and each row's position among them."""
    cells, empty = _plain(table, column), frozenset({None, ""})
    labels = in_order(labels_shown(cells, empty))
    codes = Coder(labels, False, empty).codes(cells)
    if codes.min() < 0:
        raise DataError(
            f"{table.where(codes.argmin())}: column {table.names[column]!r} is empty. Fill it in on every row."
        )
    return label_array(labels), codes


def _grouped(table: Table, group: list[int], index: list[int]) -> Table:
    groups = np.zeros(len(table), int) if table.groups is None else table.groups
    if group:
        groups = as_met(_keys(table, group[0])[1])
    table = replace(table, groups=groups)
    if index:
        labels, codes = _keys(table, index[0])
        keys = groups.astype(np.int64) * len(labels) + codes
        if len(repeats := np.setdiff1d(np.arange(len(keys)), np.unique(keys, return_index=True)[1])):
            raise DataError(
                f"{table.where(repeats[0])}, column {table.names[index[0]]!r}: "
                f"{quoted(labels[codes[repeats[0]]])} already labels a row of this example. "
                "Give each row its own label, or separate the examples with --group."
            )
        table = replace(table, index=labels[codes])
    return table.take(np.argsort(groups, kind="stable")) if (np.diff(groups) < 0).any() else table


def require_constant(table: Table, values: np.ndarray | None, what: str, reason: str) -> None:
    """Refuse values that change between the rows of one example."""
    if table.groups is None or values is None:
        return
    changes = (values[1:] != values[:-1]).any(axis=tuple(range(1, values.ndim)))
    if len(rows := np.flatnonzero(changes & (np.diff(table.groups) == 0))):
        raise DataError(
            f"{table.where(rows[0] + 1)}: {what} changes within an example. {reason}, "
            "so give it the same value on all the example's rows, or check --group."
        )


def keeping_gaps(table: Table) -> Table:
    """The table with its rows labelled by position, so that leaving one out does not join its neighbours."""
    if table.groups is None or table.index is not None:
        return table
    starts = table.starts()
    return replace(table, index=np.arange(len(table)) - np.repeat(starts[:-1], np.diff(starts)))
