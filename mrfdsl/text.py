"""Numbers and tables as text for a person."""

from collections.abc import Iterable, Sequence
from typing import Any


def number(value: Any) -> str:
    if value is None or value != value:
        return ""
    if isinstance(value, float):
        if 1e6 <= abs(value) < 1e15:
            return f"{value:,.2f}"
        return f"{value:.9g}" if 1e3 <= abs(value) < 1e6 else f"{value:.6g}"
    whole = isinstance(value, int) and not isinstance(value, bool) and abs(value) < 10**18
    return f"{value:,}" if whole else str(value)


def printable(text: str) -> str:
    """`text` without the control characters that a terminal would act on."""
    return text if text.isprintable() else "".join(c if c.isprintable() or c == "\n" else "\ufffd" for c in text)


def table(rows: Iterable[Sequence[Any]], header: Sequence[str] = ()) -> str:
    """Aligned columns, with numbers to the right."""
    body = [list(row) for row in rows]
    numeric = [
        bool(header) and not any(isinstance(row[k], str) for row in body) for k in range(len(body[0]) if body else 0)
    ]
    cells = [*([list(header)] if header else []), *([printable(number(cell)) for cell in row] for row in body)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    lines = (
        "  ".join(c.rjust(w) if right else c.ljust(w) for c, w, right in zip(row, widths, numeric, strict=False))
        for row in cells
    )
    return "\n".join(line.rstrip() for line in lines)
