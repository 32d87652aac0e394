"""What all the figures share: colours, safe text, and their bytes."""

import io
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from mrfdsl.text import printable

FORMATS = ("png", "svg", "pdf", "jpg", "eps")
BLUE, RED, GREY = "#2166ac", "#c23b30", "#555555"
_LONGEST = 28  # characters of a label
_MOST_TICKS = 40


class Picture(Figure):
    """A figure that shows itself in a notebook without pyplot."""

    def __init__(self, width: float, height: float) -> None:
        super().__init__((width, height), layout="constrained")

    def _repr_png_(self) -> bytes:
        return encoded(self, "png", dpi=100)


def encoded(figure: Figure, form: str, dpi: int = 150) -> bytes:
    stream = io.BytesIO()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure.savefig(stream, format=form, dpi=dpi)
    return stream.getvalue()


def text(label: Any, longest: int = _LONGEST) -> str:
    """A user's label, short enough to fit. Matplotlib would take what is between two `$` for mathematics."""
    shown = printable(str(label)).replace("\n", " ")
    if len(shown) > longest:
        shown = shown[: longest // 2] + "…" + shown[len(shown) - (longest - 1) // 2 :]
    return shown.replace("$", r"\$")


def label_axis(axis: Any, labels: Sequence[Any]) -> None:
    """A tick for each label, or for about a dozen of many."""
    step = 1 if len(labels) <= _MOST_TICKS else -(-len(labels) // 12)
    shown = [text(label) for label in labels[::step]]
    upright = axis.axis_name == "x" and len(shown) * max(map(len, shown), default=0) > 50
    axis.set_ticks(np.arange(0, len(labels), step), shown, fontsize=8, rotation=90 * upright)
    axis.set_tick_params(length=2)


def extent(values: np.ndarray) -> float:
    """The largest finite size, or 1 if there is none."""
    return float(np.abs(values[np.isfinite(values)]).max(initial=0)) or 1.0
