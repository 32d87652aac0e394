"""Sequence alignments, read as plmc reads them."""

import math
import re
from dataclasses import replace

import numpy as np

from mrfdsl.data.cells import Cells
from mrfdsl.data.coding import Coder
from mrfdsl.data.names import quoted
from mrfdsl.data.records import Places, Table, table_of
from mrfdsl.data.request import Request
from mrfdsl.errors import DataError, OptionError, counted, listing, suggestion
from mrfdsl.kernels.agreement import count_neighbours
from mrfdsl.resources import parallel_map, spans

_TILE = 512


def read_alignment(text: str, source: str, request: Request) -> Table:
    places, sequences = _sequences(text, source)
    letters = _letters(sequences, places)
    slot = request.slot_for_unnamed(source, "An alignment fills a model with one array of variables")
    columns, sites = _sites(letters, places, request)
    alphabet = slot.domain if isinstance(slot.domain, tuple) else ()
    shown = np.flatnonzero(np.bincount(letters.ravel()))
    spelled = [_spelling(chr(byte), alphabet) for byte in shown]
    values = list(dict.fromkeys(spelled))
    position = np.zeros(256, np.uint8)
    position[shown] = [values.index(letter) for letter in spelled]
    by_site = np.ascontiguousarray(position[letters[:, columns]].T)
    table = table_of(sites, [Cells(site, values, verbatim=True) for site in by_site], places, named=False)
    if alphabet:
        table = _without_foreign_letters(table, by_site, values, Coder(alphabet, True, frozenset()), columns)
    if (share := request.options.reweight) is not None:
        table = replace(table, weights=1 / neighbour_counts(by_site[:, table.kept], share))
    return table


def _sequences(text: str, source: str) -> tuple[Places, list[str]]:
    if not re.search(r"^\s*>", text[:10_000], re.MULTILINE):
        lines = {at: line.strip() for at, line in enumerate(text.split("\n"), 1) if line.strip()}
        return Places(source, "line", list(lines)), list(lines.values())
    records = [record.partition("\n") for record in ("\n" + text.lstrip()).split("\n>")[1:]]
    if not records:
        raise DataError(f"{source} has no records. Start each with a line `>name`.")
    names = [(title.split() or [str(at)])[0] for at, (title, _, _) in enumerate(records, 1)]
    return Places(source, "record", names), ["".join(body.split()) for _, _, body in records]


def _letters(sequences: list[str], places: Places) -> np.ndarray:
    for at, sequence in enumerate(sequences):
        if not sequence or len(sequence) != len(sequences[0]):
            first = f", where the first has {len(sequences[0]):,}" if at else ""
            raise DataError(
                f"{places[at]} has {counted(len(sequence), 'letter')}{first}. "
                "Align the sequences, so that all have the same length."
            )
    return np.frombuffer("".join(sequences).encode("ascii", "replace"), np.uint8).reshape(len(sequences), -1)


def _spelling(letter: str, alphabet: tuple[object, ...]) -> str:
    if letter == "." and "." not in alphabet:
        return "-"
    return letter if letter in alphabet else letter.upper()


def _sites(letters: np.ndarray, places: Places, request: Request) -> tuple[np.ndarray, list[int]]:
    """The columns to keep, and their numbers."""
    focus, names = request.options.focus, list(map(str, places.marks)) if places.unit == "record" else []
    found = [at for at, name in enumerate(names) if focus in (name, name.partition("/")[0])] if focus else []
    found = found or [at for at, name in enumerate(names) if focus and name.startswith(focus)]
    if not found:
        if request.explicit.focus is not None:
            near = suggestion(focus, [name.partition("/")[0] for name in names[:2000]])
            raise OptionError(f"--focus names '{focus}', and {places.source} has no such record.{near}")
        return np.arange(letters.shape[1]), list(range(1, letters.shape[1] + 1))
    sequence = letters[found[0]].view("S1")
    start = re.search(r"/(\d{1,9})-\d+$", names[found[0]])
    numbers = np.cumsum(np.char.isalpha(sequence)) + (int(start[1]) - 1 if start else 0)
    if not len(columns := np.flatnonzero(np.char.isupper(sequence))):
        raise DataError(f"{places[found[0]]} has no upper-case letter, so --focus would keep no column.")
    return columns, numbers[columns].tolist()


def _without_foreign_letters(
    table: Table, by_site: np.ndarray, values: list[str], coder: Coder, columns: np.ndarray
) -> Table:
    foreign = np.array([coder.code(letter, verbatim=True) < 0 for letter in values])[by_site]
    spoiled = foreign.any(axis=0)
    if not spoiled.any():
        return table
    counts = np.bincount(by_site[foreign])
    if spoiled.mean() > 0.5:
        commonest = counts.argmax()
        record, site = np.argwhere((by_site == commonest).T)[0]
        raise DataError(
            f"{table.where(record)}, column {columns[site] + 1}: the letter {quoted(values[commonest])} is "
            f"not in the alphabet {''.join(map(str, coder.domain))}. {spoiled.sum():,} of "
            f"{counted(len(table), 'sequence')} would be left out. Add the letter to the alphabet."
        )
    letters = listing(values[at] for at in np.flatnonzero(counts))
    note = f"Left out {counted(spoiled.sum(), 'sequence')} with letters outside the alphabet: {letters}."
    return table.take(np.flatnonzero(~spoiled)).noting(note)


def neighbour_counts(by_site: np.ndarray, share: float) -> np.ndarray:
    """For each sequence, how many agree with it on at least `share` of the sites, itself included."""
    sites, count = by_site.shape
    least, loop = math.ceil(share * sites - 1e-9), count_neighbours(sites * count * count / 2)
    by_site = np.ascontiguousarray(by_site)

    def tile(span: slice) -> np.ndarray:
        counts = np.zeros(count, np.int32)
        agreed = np.empty(span.stop - span.start, np.uint16 if sites < 2**16 else np.uint32)
        loop(by_site, np.ascontiguousarray(by_site[:, span]), span.start, least, agreed, counts)
        return counts

    return sum(parallel_map(tile, spans(count, _TILE)[::-1]), np.zeros(count))
