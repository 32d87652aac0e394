"""Sections of text, figures and tables as HTML that needs nothing but itself."""

from base64 import b64encode
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from importlib.resources import files
from typing import Any

import jinja2
from matplotlib.figure import Figure

from mrfdsl.report.canvas import encoded
from mrfdsl.report.mathml import terms
from mrfdsl.text import number, printable


@dataclass
class Section:
    title: str
    formula: Any = None  # a SymPy expression
    text: str = ""
    figures: dict[str, Figure] = field(default_factory=dict)  # by kind
    table: Mapping[str, Any] | None = None  # columns, with the rows that matter most first
    notes: list[str] = field(default_factory=list)


def render(title: str, sections: Sequence[Section], most_rows: int, whole: bool) -> str:
    """A `whole` page, or a fragment for a notebook."""
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters |= {
        "cell": lambda value: printable(number(value.item() if hasattr(value, "item") else value)),
        "png": lambda figure: b64encode(encoded(figure, "png")).decode(),
        "terms": terms,
    }
    template = environment.from_string(files(__package__).joinpath("page.html.jinja").read_text("utf-8"))
    return template.render(title=title, sections=sections, most_rows=most_rows, whole=whole)
