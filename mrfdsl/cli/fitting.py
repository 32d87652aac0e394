"""The commands that compile and fit."""

import sys
from pathlib import Path
from typing import Annotated, Any

import typer

import mrfdsl
from mrfdsl.cli.shell import INTERRUPTED, NOT_CONVERGED, Call, DataFile, Inputs, ModelFile, assignments, command
lazy from mrfdsl.learners.registry import catalogue
lazy from mrfdsl.report.summary import learner_summary, model_summary


@command
def compile_(call: Call, model: ModelFile, data: Inputs = None) -> None:
    """Check a model, and print its variables, cliques, formula, blankets and plan."""
    call.answer(_model(call, model).describe(data, **call.data_options), model_summary)


def _model(call: Call, path: Path) -> Any:
    found = mrfdsl.load(path)
    return (found if isinstance(found, mrfdsl.Model) else found.as_model()).set(**call.settings)


@command
def fit(
    call: Call,
    model: ModelFile,
    data: DataFile,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="FIT", help="Where to save the fit (MODEL.fit, here).")
    ] = None,
    learner: Annotated[str, typer.Option(metavar="NAME", help="See `mrfdsl learners`.")] = "auto",
    opt: Annotated[list[str] | None, typer.Option(metavar="KEY=VALUE", help="An option of the learner.")] = None,
    validate: Annotated[
        str | None, typer.Option(metavar="DATA", help="Track held-out data, and keep the best parameters on it.")
    ] = None,
    select: Annotated[
        str | None, typer.Option(metavar="ebic|cv", help="What chooses the strength of an `auto` penalty.")
    ] = None,
    bootstrap: Annotated[
        int | None, typer.Option(metavar="N", help="Refit N resamples, for intervals and edge inclusion rates.")
    ] = None,
    errors: Annotated[
        bool | None, typer.Option("--errors/--no-errors", help="Standard errors (by default, where they are cheap).")
    ] = None,
    resume: Annotated[bool, typer.Option("--resume", help="Go on from where this same command stopped.")] = False,
) -> None:
    """Fit a model to data, save the fit and print a summary."""
    path = output or Path(model.name).with_suffix(".fit")
    call.require_writable(path, model, data, validate)
    checkpoint = path.with_name(path.name + ".checkpoint") if path.is_file() or not path.exists() else None
    earlier = next((file for file in (checkpoint, path) if resume and file and file.is_file()), None)
    options = {
        "seed": call.seed,
        "validate": validate,
        "select": select,
        "bootstrap": bootstrap,
        "errors": errors,
        "checkpoint": checkpoint,
        "resume": earlier,
        "progress": not call.quiet,
    }
    interrupted = False
    try:
        result = _model(call, model).fit(data, learner, **assignments(opt, "--opt") | options | dict(call.data_options))
    except mrfdsl.Interrupted as stop:
        result, interrupted = stop.fit, True
    if path.is_file() and not resume and (interrupted or not output):
        call.remark(f"The earlier {path} is now {path.replace(path.with_name(path.name + '.old'))}.")
    result.save(path)
    if checkpoint:
        checkpoint.unlink(missing_ok=True)
    if interrupted:
        call.remark(f"Interrupted. The fit so far is in {path}, and the same command with --resume goes on from it.")
        raise typer.Exit(INTERRUPTED)
    call.answer(result.record, lambda _: result.summary())
    for warning in () if sys.stdout.isatty() else result.warnings:  # a terminal has shown them in the answer
        call.remark(f"warning: {warning}")
    call.remark(f"Saved {path}.")
    if result.converged is False:
        raise typer.Exit(NOT_CONVERGED)


@command
def learners(call: Call) -> None:
    """List the learners and their options, plug-ins included."""
    call.answer(catalogue(), learner_summary)
