"""The commands that show what was fitted."""

from pathlib import Path
from typing import Annotated

import typer

import mrfdsl
from mrfdsl.cli.shell import Call, Inputs, ModelFile, command
from mrfdsl.errors import OptionError
lazy from mrfdsl.api import goodness
lazy from mrfdsl.api.view import View
lazy from mrfdsl.report.summary import model_summary

Apc = Annotated[bool, typer.Option("--apc", help="Subtract the average product from the edges' strengths.")]
Output = Annotated[Path, typer.Option("--output", "-o", metavar="FILE", help="The file to write.")]


@command
def show(
    call: Call,
    model: ModelFile,
    data: Inputs = None,
    params: Annotated[bool, typer.Option("--params", help="The estimates, as CSV.")] = False,
    tables: Annotated[
        bool, typer.Option("--tables", help="Each clique's log-potential, cell by cell, as CSV.")
    ] = False,
    edges: Annotated[bool, typer.Option("--edges", help="The pairs that interact, strongest first, as CSV.")] = False,
    apc: Apc = False,
    fitted: Annotated[bool, typer.Option("--fitted", help="Observed and expected counts, as CSV.")] = False,
    moments: Annotated[bool, typer.Option("--moments", help="The data's and the model's means, as CSV.")] = False,
) -> None:
    """Print a fit's summary again, or its parameters, tables, edges, fitted counts or moments."""
    if params + tables + (edges or apc) + fitted + moments > 1:
        raise OptionError("Choose one of --params, --tables, --edges, --fitted and --moments.")
    found = call.distribution(model, data)
    if params:
        call.columns(found.estimates())
    elif tables:
        call.columns(found.table_cells(data, **call.data_options))
    elif edges or apc:
        call.columns(found.edges(apc, data, **call.data_options))
    elif fitted or moments:
        view = View(found, data, {"seed": call.seed, **call.data_options})
        columns = goodness.fitted(view) if fitted else goodness.moments(view)
        call.columns(columns)
        if not columns.reliable:
            call.remark(f"warning: {goodness.UNRELIABLE}")
    elif isinstance(found, mrfdsl.Fit):
        call.answer(found.record, lambda _: found.summary())
    else:
        call.answer(found.as_model().describe(data, **call.data_options), model_summary)


@command
def compare(
    call: Call, fits: Annotated[list[Path], typer.Argument(metavar="FIT FIT...", help="Fits of the same data.")]
) -> None:
    """Put the deviance, AIC and BIC of fits side by side, and test each against the one before."""
    columns = mrfdsl.compare(*fits)
    call.answer(columns, lambda _: columns.as_text(len(fits)))


@command
def plot(
    call: Call,
    model: ModelFile,
    output: Output,
    data: Inputs = None,
    kind: Annotated[
        str | None,
        typer.Option("--kind", metavar="KIND", help="graph, network, weights, training, moments, samples or path."),
    ] = None,
    apc: Apc = False,
) -> None:
    """Draw a model or a fit, as PNG, SVG or PDF."""
    call.require_writable(output, model, data)
    call.load(model).plot(kind, output, data, apc=apc, seed=call.seed, **call.data_options)
    call.remark(f"Wrote {output}.")


@command
def report(
    call: Call,
    fit: Annotated[Path, typer.Argument(metavar="FIT", help="What `mrfdsl fit` wrote.")],
    output: Output,
    data: Inputs = None,
) -> None:
    """Write one self-contained HTML page about a fit."""
    call.require_writable(output, fit, data)
    found = call.load(fit)
    if not isinstance(found, mrfdsl.Fit):
        raise OptionError(f"A report is of a fit as it was saved, and {fit} is not one. Run `mrfdsl fit` first.")
    found.report(output, data, seed=call.seed, **call.data_options)
    call.remark(f"Wrote {output}.")
