"""The commands that show what was fitted."""

from typing import Annotated

import typer

import mrfdsl
from mrfdsl.cli.shell import Call, Inputs, ModelFile, command


@command
def show(
    call: Call,
    model: ModelFile,
    data: Inputs = None,
    params: Annotated[bool, typer.Option("--params", help="The estimates, as CSV.")] = False,
    tables: Annotated[
        bool, typer.Option("--tables", help="Each clique's log-potential, cell by cell, as CSV.")
    ] = False,
) -> None:
    """Print a fit's summary again, or its parameters or tables."""
    from mrfdsl.report.summary import model_summary

    found = call.distribution(model, data)
    if params:
        call.columns(found.estimates())
    elif tables:
        call.columns(found.table_cells(data, **call.data_options))
    elif isinstance(found, mrfdsl.Fit):
        call.answer(found.record, lambda _: found.summary())
    else:
        call.answer(found.as_model().describe(data, **call.data_options), model_summary)
