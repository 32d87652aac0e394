"""Gathering a model's mistakes, so that they are reported together."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from mrfdsl.errors import ModelError
from mrfdsl.language import limits
from mrfdsl.language.source import Source
from mrfdsl.language.syntax import Span


class Mistake(Exception):
    """Gives up on one part of a model. The rest is still checked."""

    def __init__(self, span: Span, message: str) -> None:
        super().__init__(message)
        self.span = span
        self.message = message


class FollowOn(Exception):
    """Gives up on a part that depends on a mistake already reported."""


class Mistakes:
    def __init__(self, source: Source) -> None:
        self.source = source
        self.failures = 0  # counts follow-ons too: a part is sound if it leaves this unchanged
        self._found: dict[Span, str] = {}

    def add(self, span: Span, message: str) -> None:
        if len(self._found) == limits.MISTAKES:
            raise self.error(f"Stopped after {limits.MISTAKES} errors.")
        self.failures += 1
        self._found.setdefault(span, message)

    def record(self, failure: Mistake | FollowOn) -> None:
        if isinstance(failure, Mistake):
            self.add(failure.span, failure.message)
        else:
            self.failures += 1

    @contextmanager
    def recovering(self) -> Iterator[None]:
        """Records a failure of the block, and goes on after it."""
        try:
            yield
        except (Mistake, FollowOn) as failure:
            self.record(failure)

    def error(self, ending: str = "") -> ModelError:
        """Every mistake so far, in the order of the text."""
        spans = sorted(self._found, key=lambda span: span.start)
        parts = [str(self.source.error(span, self._found[span])) for span in spans]
        if ending or len(parts) > 1:
            parts.append(ending or f"{len(parts)} errors in {self.source.name}.")
        return ModelError("\n\n".join(parts))


def too_deep(span: Span) -> Mistake:
    return Mistake(span, f"Operations nest more than {limits.DEPTH} deep here, the limit.")


def alternatives(items: Sequence[str]) -> str:
    """`a, b or c`."""
    return f"{', '.join(items[:-1])} or {items[-1]}" if len(items) > 1 else items[0]
