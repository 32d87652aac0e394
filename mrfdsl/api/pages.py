"""What goes into the report, and into a notebook's view of a model."""

import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from mrfdsl.api import goodness, pictures
from mrfdsl.api.family import Family
from mrfdsl.api.files import replacing, require_writable
from mrfdsl.api.fit import Fit
from mrfdsl.api.view import View
from mrfdsl.compiler.formula import formula
from mrfdsl.data import Columns
from mrfdsl.errors import Error, OptionError
from mrfdsl.graph.binding import Binding
from mrfdsl.report import page
from mrfdsl.report.page import Section

_MOST_ROWS = 40


def report(view: View, path: str | os.PathLike[str]) -> None:
    path, fit = Path(path), view.shown
    assert isinstance(fit, Fit)
    if path.suffix.lower() not in (".html", ".htm"):
        raise OptionError(f"A report is a web page, so end the name '{path.name}' in .html.")
    require_writable(path, view.inputs)

    def section(title: str, *kinds: str, table: Callable[[], Columns] | None = None) -> Section:
        """What cannot be shown leaves its reason."""
        found = Section(title)
        for kind in kinds:
            try:
                found.figures[kind] = pictures.plot(view, kind, None)
            except Error as error:
                found.notes.append(f"No {kind} plot: {error}")
        with suppress(Error):
            found.table = table() if table else None
        return found

    sections = [
        Section("Summary", text=fit.summary()),
        Section("Model", formula(view.binding), view.binding.program.source.text, section("", "graph").figures),
        section("Interactions", "network", "weights", table=lambda: view.edges(False)),
        section("Goodness of fit", "moments", table=lambda: _worst_cells(view)),
        section("Training", "training", *["path"] * ("path" in fit.findings)),
        section("Samples", "samples"),
    ]
    text = page.render(Path(view.binding.program.source.name).name, sections, _MOST_ROWS, whole=True)
    with replacing(path, "w") as stream:
        stream.write(text)


def _worst_cells(view: View) -> Columns:
    """The fitted table; by the size of the residual, if it will be cut short."""
    table = goodness.fitted(view)
    if len(table["residual"]) <= _MOST_ROWS:
        return table
    order = np.argsort(-np.abs(table["residual"]), kind="stable")
    return Columns({name: column[order] for name, column in table.items()})


def card(binding: Binding, family: Family | None = None, shown: Any = None) -> str:
    """The formula, the graph and a summary, as a fragment of HTML."""
    if isinstance(shown, Fit):
        summary = shown.summary()
    else:
        summary = f"{family.compiled.size:,} features" if family else binding.program.source.text
    figure = pictures.graph(binding, (lambda: View(shown, None, {}).ground) if shown else None)
    section = Section("", formula(binding), summary, {"graph": figure})
    return page.render(binding.program.source.name, [section], _MOST_ROWS, whole=False)
