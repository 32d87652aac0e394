"""The options that say how to read data."""

from collections.abc import Iterable
from dataclasses import dataclass, fields
from typing import Any

from mrfdsl.errors import OptionError, finite_number, listing, suggestion

ALIGNMENTS = ("fasta", "a2m", "aln")
TOKENS = ("conll", "crfsuite", "svmlight")
FORMATS = ("csv", "tsv", "text", "parquet", "xlsx", "npy", "npz", *ALIGNMENTS, *TOKENS)


def split_names(text: str) -> list[str]:
    """The items of `a, s[0,1], c`. A comma inside brackets belongs to the name."""
    names, start, depth = [], 0, 0
    for position, character in enumerate(text):
        depth = max(0, depth + (character == "[") - (character == "]"))
        if character == "," and not depth:
            names.append(text[start:position].strip())
            start = position + 1
    return [*names, text[start:].strip()] if text.strip() else []


@dataclass(frozen=True, eq=False)
class DataOptions:
    """How to read data. A list may also be given as on the command line: `A,B,C:F`."""

    weights: Any = None  # a column's name, or an array
    group: str | None = None
    index: str | None = None
    columns: Any = None
    drop: Any = None
    names: Any = None
    missing: Any = None
    drop_incomplete: bool | None = None
    binarize: float | None = None
    format: str | None = None
    focus: str | None = None
    reweight: float | None = None

    def __post_init__(self) -> None:
        conversions = {
            **dict.fromkeys(("columns", "drop", "names", "missing"), _list),
            **dict.fromkeys(("group", "index", "focus"), lambda _, value: str(value)),
            **dict.fromkeys(("binarize", "reweight"), _number),
            "weights": lambda _, value: str(value) if isinstance(value, int) else value,
            "format": _format,
        }
        for name, convert in conversions.items():
            if (value := getattr(self, name)) is not None:
                object.__setattr__(self, name, convert(name, value))
        if self.reweight is not None and not 0 < self.reweight <= 1:
            raise OptionError(f"--reweight is a share of sites, such as 0.8, and cannot be {self.reweight:g}.")

    @property
    def weight_column(self) -> str | None:
        return self.weights if isinstance(self.weights, str) else None

    def given(self) -> dict[str, Any]:
        """The options that are set."""
        return {f.name: value for f in fields(self) if (value := getattr(self, f.name)) is not None}

    def remembered(self) -> dict[str, Any]:
        """The options that a fit reuses on later data, as plain JSON values."""
        return {
            name: list(value) if isinstance(value, tuple) else value
            for name, value in self.given().items()
            if name != "weights" or self.weight_column is not None
        }


def _list(_: str, value: Any) -> tuple[str, ...]:
    if isinstance(value, str):
        return tuple(split_names(value))
    return tuple(str(item).strip() for item in (value if isinstance(value, Iterable) else [value]))


def _number(option: str, value: Any) -> float:
    return finite_number(value, f"--{option} takes a number, not '{value}'.")


def _format(_: str, value: Any) -> str:
    if (name := str(value).strip().lower()) not in FORMATS:
        raise OptionError(
            f"There is no format '{value}'.{suggestion(name, FORMATS)} "
            f"The formats are {listing(FORMATS, len(FORMATS))}."
        )
    return name
