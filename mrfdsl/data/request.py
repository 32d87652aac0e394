"""One call of `read`: the model's needs and the options, with what every reader derives from them."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

from mrfdsl.data.coding import Missing, missing_tokens
from mrfdsl.data.names import Elements, bare_labels, cell_names, fold
from mrfdsl.data.options import DataOptions
from mrfdsl.data.schema import Axis, Label, Schema, Slot, Vocabulary
from mrfdsl.errors import DataError, counted, listing

type Sets = Mapping[str, tuple[Label, ...]]

_CELL = re.compile(r"([^\[\]]+)\[[^\[\]]+\]")


def varies(axis: Axis) -> bool:
    """Whether each example has its own elements along this axis."""
    return axis.kind in ("rows", "open")


def has_axis(slot: Slot, kind: str) -> bool:
    return any(axis.kind == kind for axis in slot.axes)


def common_axes(slot: Slot) -> list[Axis]:
    """The axes that are the same in every example."""
    return [axis for axis in slot.axes if not varies(axis)]


def elements(axis: Axis, sets: Sets) -> Elements:
    if axis.kind == "fixed":
        return list(zip(*(place.tolist() for place in axis.members), strict=True))
    return sets.get(axis.name, ())


def common_elements(slot: Slot, sets: Sets) -> list[Elements]:
    return [elements(axis, sets) for axis in common_axes(slot)]


@dataclass(frozen=True)
class Request:
    schema: Schema
    explicit: DataOptions
    remembered: DataOptions
    vocabulary: Vocabulary | None
    optional: bool

    @cached_property
    def options(self) -> DataOptions:
        return DataOptions(**self.remembered.given() | self.explicit.given())

    @cached_property
    def missing(self) -> Missing:
        return missing_tokens(self.options.missing)

    @property
    def training(self) -> bool:
        return self.vocabulary is None and not self.optional

    @property
    def sets(self) -> Sets:
        return self.vocabulary.sets if self.vocabulary else {}

    @cached_property
    def variables(self) -> list[str]:
        return [slot.name for slot in self.schema.slots if slot.role == "var"]

    @cached_property
    def sole_slot(self) -> Slot | None:
        """The slot that data without names fills, if there is no doubt about it."""
        slots = self.schema.slots
        if self.optional and len(slots) > 1:
            slots = tuple(slot for slot in slots if slot.role != "var")
        return slots[0] if len(slots) == 1 else None

    def slot_for_unnamed(self, source: str, remedy: str = "Name its columns with --names") -> Slot:
        if self.sole_slot is None:
            names = listing(slot.name for slot in self.schema.slots) or "nothing"
            raise DataError(f"{source} has no column names, and the model reads {names}. {remedy}.")
        return self.sole_slot

    @cached_property
    def known_names(self) -> frozenset[str]:
        """The folded names that a header can be expected to hold."""
        names: list[object] = []
        for slot in self.schema.slots:
            axes = common_elements(slot, self.sets)
            names += cell_names(slot.name, axes) + [b for b in bare_labels(axes) if isinstance(b, str)]
        return frozenset(map(fold, names)) | names_in(self.options)

    def is_known(self, name: str) -> bool:
        key = fold(name)
        cell = _CELL.fullmatch(key)
        return key in self.known_names or bool(cell and any(cell[1] == fold(s.name) for s in self.schema.slots))

    def names_for(self, width: int, source: str) -> tuple[str, ...] | None:
        """The --names of `width` columns. Later data may lack the variables, or what training left aside."""
        names, options = self.options.names, self.options
        if names is None:
            return None
        aside = {fold(name) for name in (options.weight_column, *(options.drop or ())) if name}
        variables = set(map(fold, self.variables))
        for absent in (set(), aside, variables, aside | variables) if self.explicit.names is None else (set(),):
            if len(kept := tuple(name for name in names if fold(name) not in absent)) == width:
                return kept
        if self.explicit.names is None and self.sole_slot:
            return None
        raise DataError(
            f"{source} has {counted(width, 'column')}, and --names lists {len(names):,}: {listing(names)}. "
            "Give one name for each column."
        )


def names_in(options: DataOptions) -> frozenset[str]:
    """The folded names of the columns that options mention. A number may be a position, and is left out."""
    listed = [part for item in (*(options.columns or ()), *(options.drop or ())) for part in (item, *item.split(":"))]
    names = [options.weight_column, options.group, options.index, *listed, *(options.names or ())]
    return frozenset(fold(name) for name in names if name and not name.replace(":", "").isdigit())
