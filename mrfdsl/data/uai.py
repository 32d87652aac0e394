"""The files of the UAI inference competitions: models, evidence and results."""

import gzip
import re
import zlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import islice
from math import log, prod
from os import PathLike
from typing import TextIO

import numpy as np

from mrfdsl.errors import DataError
from mrfdsl.resources import require_memory

_COMMENT = re.compile(rb"^[ \t]*c(?!\S).*|#.*", re.MULTILINE)
_BLOCK = 2**22
_BYTES_PER_CHARACTER = 20  # of a file that has been split into tokens
_MOST_STATES = 2**31 - 1
_MOST_AXES = 32


@dataclass(frozen=True, eq=False)
class UaiModel:
    """`tables[f]` holds weights, not logs, with an axis for each variable of `scopes[f]`, which may be empty.

    A scope too long to be the shape of an array loses its variables of one state.
    """

    levels: np.ndarray  # int32 [variable]
    scopes: list[tuple[int, ...]]
    tables: list[np.ndarray]


def read_model(path: str | PathLike[str]) -> UaiModel:
    tokens = _Tokens(path)
    if tokens.take(1, "the word MARKOV or BAYES")[0].upper() not in (b"MARKOV", b"BAYES"):
        raise tokens.unexpected("the word MARKOV or BAYES", "Check that this is a UAI model")
    variables = tokens.integer("the number of variables")
    levels = [tokens.integer(f"the number of states of variable {v}", 1) for v in range(variables)]
    scopes = [_read_scope(tokens, f, variables) for f in range(tokens.integer("the number of factors"))]
    tables = []
    for f, scope in enumerate(scopes):
        if len(scope) > _MOST_AXES:
            scope = scopes[f] = tuple(v for v in scope if levels[v] > 1)
        shape = [levels[v] for v in scope[: _MOST_AXES + 1]]
        if tokens.integer(f"the size of table {f}") != prod(shape):
            size = f"{prod(shape):,}" if prod(shape) <= _MOST_STATES else "too many"
            raise tokens.unexpected(
                f"the size of table {f}, whose scope has {size} states",
                "Check its scope, and the length of the table before it",
            )
        tables.append(tokens.weights(prod(shape), f"a weight of table {f}").reshape(shape))
    tokens.finish("Check the number of factors")
    return UaiModel(np.array(levels, np.int32), scopes, tables)


def _read_scope(tokens: _Tokens, factor: int, variables: int) -> tuple[int, ...]:
    size = tokens.integer(f"the size of scope {factor}", 0, variables)
    scope = tuple(tokens.integer(f"a variable of scope {factor}", 0, variables - 1) for _ in range(size))
    if len(set(scope)) < size:
        raise tokens.error(f"scope {factor} has a variable twice. List each only once.")
    return scope


def read_evidence(path: str | PathLike[str], levels: Sequence[int] | np.ndarray) -> dict[int, int]:
    """The state of each given variable. A number of samples, which must be 1, may come first."""
    tokens = _Tokens(path)
    given: dict[int, int] = {}
    if not tokens.left:
        return given
    if tokens.left % 2 == 0 and tokens.integer("the number of samples") != 1:
        raise tokens.unexpected(
            "one sample", "Write a count and that many pairs of a variable and its state, for one sample"
        )
    for _ in range(tokens.integer("the number of given variables")):
        v = tokens.integer("a variable", 0, len(levels) - 1)
        state = tokens.integer(f"a state of variable {v}", 0, int(levels[v]) - 1)
        if given.setdefault(v, state) != state:
            raise tokens.error(f"variable {v} is given as both {given[v]} and {state}. Remove one.")
    tokens.finish("Check the number of given variables, and give only one sample")
    return given


def write_model(
    stream: TextIO, levels: Sequence[int] | np.ndarray, scopes: Sequence[Sequence[int]], tables: Iterable[np.ndarray]
) -> None:
    """Write a Markov network whose `tables` hold weights, with every digit needed to read them back."""
    stream.write(f"MARKOV\n{len(levels)}\n{_line(levels)}{len(scopes)}\n")
    stream.writelines(_line([len(scope), *scope]) for scope in scopes)
    stream.writelines(f"\n{np.size(table)}\n{_line(np.ravel(table).tolist())}" for table in tables)


def format_pr(log_z: float) -> str:
    """The result for the natural logarithm `log_z`. The format holds it to base ten."""
    return f"PR\n{log_z / log(10):.12g}\n"


def format_mar(marginals: Sequence[Sequence[float] | np.ndarray]) -> str:
    """The result for each variable's probabilities."""
    cells = (" ".join([str(len(row)), *(f"{p:.12g}" for p in row)]) for row in marginals)
    return "MAR\n" + _line([len(marginals), *cells])


def format_mpe(states: Sequence[int] | np.ndarray) -> str:
    return "MPE\n" + _line([len(states), *states])


def _line(items: Iterable[object]) -> str:
    return " ".join(map(str, items)) + "\n"


class _Tokens:
    """A file's words, taken in order. Lines are counted only for an error."""

    def __init__(self, path: str | PathLike[str]) -> None:
        self._path, self._text = path, _read_text(path)
        self._words = self._text.split()
        self._taken = 0

    @property
    def left(self) -> int:
        return len(self._words) - self._taken

    def take(self, count: int, what: str) -> list[bytes]:
        if count > self.left:
            self._taken = len(self._words)
            raise self.error(f"the file ends before {what}. Check its counts, and that it is complete.")
        self._taken += count
        return self._words[self._taken - count : self._taken]

    def integer(self, what: str, least: int = 0, most: int = _MOST_STATES) -> int:
        (word,) = self.take(1, what)
        if not (word.isdigit() and len(word) < 20 and least <= int(word) <= most):
            raise self.unexpected(what, f"Write a whole number from {least} to {most:,}")
        return int(word)

    def weights(self, count: int, what: str) -> np.ndarray:
        values = np.fromiter(map(_number, self.take(count, what)), np.float64, count)
        valid = (values >= 0) & (values < np.inf)
        if not valid.all():
            self._taken -= count - int(valid.argmin()) - 1
            raise self.unexpected(what, "Write finite numbers that are not negative: weights, not logs")
        return values

    def finish(self, remedy: str) -> None:
        if self.left:
            self._taken += 1
            raise self.unexpected("the end of the file", remedy)

    def unexpected(self, what: str, remedy: str) -> DataError:
        found = repr(self._words[self._taken - 1][:30].decode(errors="replace"))
        return self.error(f"expected {what}, but found {found}. {remedy}.")

    def error(self, message: str) -> DataError:
        """An error at the last word taken."""
        word = next(islice(re.finditer(rb"\S+", self._text), max(self._taken - 1, 0), None), None)
        line = 1 + self._text.count(b"\n", 0, word.start() if word else 0)
        return DataError(f"{self._path}, line {line}: {message}")


def _number(word: bytes) -> float:
    try:
        return float(word)
    except ValueError:
        return np.nan


def _read_text(path: str | PathLike[str]) -> bytes:
    """The file's contents, unzipped, with its comments blanked."""
    blocks: list[bytes] = []
    try:
        with open(path, "rb") as file:
            stream = gzip.GzipFile(fileobj=file) if file.peek(2).startswith(b"\x1f\x8b") else file
            while block := stream.read(_BLOCK):
                size = len(blocks) * _BLOCK + len(block)
                require_memory(size * _BYTES_PER_CHARACTER, f"Reading {path}", "Use a smaller model")
                blocks.append(block)
    except (OSError, EOFError, zlib.error) as error:
        reason = getattr(error, "strerror", None) or error
        raise DataError(f"Cannot read {path}: {reason}. Check its name, and that it is complete.") from None
    text = b"".join(blocks).removeprefix(b"\xef\xbb\xbf").replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    return _COMMENT.sub(b"", text) if b"c" in text or b"#" in text else text
