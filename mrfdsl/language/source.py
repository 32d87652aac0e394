"""A model's text, and the one way in which a place in it is shown."""

import unicodedata
from dataclasses import dataclass

from mrfdsl.errors import ModelError
from mrfdsl.language.syntax import Span

_BEFORE, _WIDTH = 80, 120  # characters shown of a long line: before the place, and in all


@dataclass(frozen=True)
class Source:
    """`first_line` is the number of the text's first line, for a model that is embedded in another file.

    A byte order mark is dropped from `text` and its line ends become `\\n`. Spans refer to the result.
    """

    text: str
    name: str = "<model>"
    first_line: int = 1

    def __post_init__(self) -> None:
        plain = self.text.lstrip("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
        object.__setattr__(self, "text", plain)

    def line(self, span: Span) -> int:
        """The number of the line on which `span` starts."""
        return self.first_line + self.text.count("\n", 0, span.start)

    def excerpt(self, span: Span) -> str:
        """The text of `span`, as written."""
        return self.text[span.start : span.end]

    def error(self, span: Span, message: str) -> ModelError:
        """An error that gives the place, the line with carets under `span`, and `message`."""
        start = self.text.rfind("\n", 0, span.start) + 1
        line = self.text[start:].partition("\n")[0]
        number, column = self.line(span), span.start - start
        shown, carets = _underline(line, column, span.end - start)
        return ModelError(
            f"{self.name}:{number}:{column + 1}\n"
            f"  {number} | {shown}\n"
            f"  {' ' * len(str(number))} | {carets}\n"
            f"{_printable(message)}"
        )


def _underline(line: str, start: int, end: int) -> tuple[str, str]:
    """The part of `line` around `start`, and the carets that go under it."""
    left = max(0, start - _BEFORE) if len(line) > _WIDTH else 0
    right = left + _WIDTH
    before = ("…" if left else "") + _printable(line[left:start])
    marked = _printable(line[start : min(end, right)])
    after = _printable(line[end:right]) + ("…" if right < len(line) else "")
    return (before + marked + after).rstrip(), " " * _cells(before) + "^" * max(1, _cells(marked))


def _printable(text: str) -> str:
    """`text` without the control characters that a terminal would act on."""
    return "".join(c if c.isprintable() or c == "\n" else " " if c.isspace() else "\ufffd" for c in text)


def _cells(text: str) -> int:
    """The width of `text` in a terminal."""
    spacing = (c for c in text if unicodedata.category(c) not in ("Mn", "Me"))
    return sum(2 if unicodedata.east_asian_width(c) in "WF" else 1 for c in spacing)
