"""Turning raw cells into positions in a domain, or into numbers."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from mrfdsl.data.cells import Cells, label_of
from mrfdsl.data.names import fold, unambiguous
from mrfdsl.data.schema import MISSING, UNSEEN, Label
from mrfdsl.resources import spans

type Missing = frozenset[Label | None]

_PARSED_AT_ONCE = 256
BITS = {"false": 0, "no": 0, "true": 1, "yes": 1}


def missing_tokens(tokens: Sequence[str] | None = None) -> Missing:
    return frozenset({None, "", *map(label_of, ("NA", "NaN", "nan", "?") if tokens is None else tokens)})


def labels_shown(cells: Cells, missing: Missing) -> set[Any]:
    labels = {label_of(value, cells.verbatim) for value in cells.shown()}
    return labels - ({None} if cells.verbatim else missing)


def in_order(labels: Iterable[Label]) -> tuple[Label, ...]:
    """Numbers as numbers, then text."""
    return tuple(sorted(labels, key=lambda label: (isinstance(label, str), label)))


@lru_cache(16)
def _positions(domain: tuple[Label, ...]) -> dict[Any, int]:
    return {label: position for position, label in enumerate(domain)}


@dataclass(frozen=True)
class Coder:
    """Finds cells in one domain. A declared domain ignores letter case; open levels keep it."""

    domain: tuple[Label, ...]
    declared: bool
    missing: Missing

    @cached_property
    def _exact(self) -> dict[Any, int]:
        return _positions(self.domain)

    @cached_property
    def _loose(self) -> dict[str, int]:
        loose = unambiguous(map(label_of, self.domain)) if self.declared else {}
        if len(self.domain) == 2 and set(self.domain) == {0, 1}:
            loose |= {word: self._exact[bit] for word, bit in BITS.items()}
        return loose

    def code(self, value: Any, verbatim: bool = False) -> int:
        """The position of a value, or MISSING, or UNSEEN for any other value."""
        if isinstance(value, str) and (found := self._exact.get(value.strip())) is not None:
            return found
        label = label_of(value, verbatim and not self.declared)
        if label in self._exact:
            return self._exact[label]
        if label is None or (label in self.missing and not verbatim):
            return MISSING
        return self._loose.get(fold(value if isinstance(value, bool) else label), UNSEEN) if self._loose else UNSEEN

    def codes(self, cells: Cells, borrow: bool = False) -> np.ndarray:
        """With `borrow`, cells that are their own codes are not copied."""
        values, positions = cells.distinct()
        narrowest = np.min_scalar_type(-max(len(self.domain), 1))
        exact = self._exact
        codes = np.array([exact[v] if v in exact else self.code(v, cells.verbatim) for v in values], narrowest)
        if not np.array_equal(codes, range(len(codes))):
            return codes[positions]
        alike = positions.itemsize == codes.itemsize
        return positions.view(narrowest) if borrow and alike else positions.astype(narrowest)


def numbers(cells: Cells, missing: Missing) -> np.ndarray:
    """The cells as float64: NaN where missing, and infinite where not a finite number."""
    if cells.verbatim:
        missing = frozenset({None})
    if cells.values is None:
        result = cells.array.astype(float)
    else:
        parts = [_parsed(cells.values[span], missing) for span in spans(len(cells.values), _PARSED_AT_ONCE)]
        result = np.concatenate([[], *parts])[cells.array]
    if codes := [token for token in missing if isinstance(token, int | float)]:
        result[np.isin(result, codes)] = np.nan
    return result


def _parsed(values: Sequence[Any], missing: Missing) -> np.ndarray:
    with suppress(TypeError, ValueError):  # text that is all plain numbers needs no loop
        if "_" not in "".join(values) and np.isfinite(plain := np.array(values, float)).all():
            return plain

    def number(value: Any) -> float:
        with suppress(TypeError, ValueError, OverflowError):
            if np.isfinite(result := float(value)) and "_" not in str(value):
                return result
        return np.nan if label_of(value) in missing else np.inf

    return np.fromiter(map(number, values), float, len(values))


def binarized(cells: Cells, threshold: float, pair: Sequence[Label], missing: Missing) -> Cells:
    """Numbers above the threshold become the second of `pair` and other numbers the first. Text is kept."""
    if cells.values is not None:
        measured = numbers(Cells(np.arange(len(cells.values)), cells.values), missing).tolist()
        values = [pair[x > threshold] if np.isfinite(x) else v for v, x in zip(cells.values, measured, strict=True)]
        return replace(cells, values=values)
    positions = (cells.array > threshold).astype(np.uint8)
    if cells.array.dtype.kind == "f":
        positions[np.isnan(cells.array)] = 2
    if codes := [token for token in missing if isinstance(token, int | float)]:
        positions[np.isin(cells.array, codes)] = 2
    return Cells(positions, [*pair, None])
