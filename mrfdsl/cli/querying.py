"""The commands that put questions to a model."""

from pathlib import Path
from typing import Annotated, Any

import typer

from mrfdsl.cli.shell import Call, DataFile, Inputs, ModelFile, assignments, command
from mrfdsl.errors import OptionError
from mrfdsl.text import table
lazy from mrfdsl.api.exchange import uai_results
lazy from mrfdsl.data import named_format, split_names
lazy from mrfdsl.report.summary import accuracy_summary, query_summary, score_summary, trust_facts

Given = Annotated[list[str] | None, typer.Option(metavar="NAME=VALUE", help="Evidence, such as a=1,b=0.")]
Evidence = Annotated[Path | None, typer.Option(metavar="FILE", help="Evidence in UAI's format.")]
MethodName = Annotated[
    str, typer.Option("--method", metavar="NAME", help="An engine, or exact or approximate for the best of that kind.")
]
MethodOptions = Annotated[
    list[str] | None, typer.Option("--opt", metavar="KEY=VALUE", help="An option of the method, such as sweeps=1000.")
]
Output = Annotated[Path | None, typer.Option("--output", "-o", metavar="FILE", help="Write the CSV here.")]


def _options(call: Call, method: str, opt: list[str] | None) -> dict[str, Any]:
    own: dict[str, Any] = assignments(opt, "--opt")
    for name, text in own.items():
        try:
            own[name] = int(text) if text.isdecimal() else float(text)
        except ValueError:
            raise OptionError(f"The option {name} takes a number, not '{text}'.") from None
    return {**own, "method": method, "seed": call.seed, **call.data_options}


def _given(distribution: Any, given: list[str] | None, evidence: Path | None) -> dict[str, Any]:
    pieces = [piece for item in given or () for piece in (split_names(item) if item.count("=") > 1 else [item])]
    items = [",".join(pieces)] if len(given or ()) == 1 and not all("=" in piece for piece in pieces) else pieces
    return {**(distribution.read_evidence(evidence) if evidence else {}), **assignments(items, "--given")}


def _require_csv(call: Call, output: Path | None, *inputs: Any) -> None:
    if output:
        call.require_writable(output, *inputs)
        if named_format(output.name) not in (None, "csv") or output.suffix.lower() == ".gz":
            raise OptionError(f"The output is CSV, and {output} names another format. End the name in .csv.")


def _warn(call: Call, found: Any) -> None:
    if not found["reliable"]:
        call.remark(
            f"warning: This answer is approximate ({found['method']}), and its diagnostics did not pass. "
            "Do not rely on it."
        )


@command
def score(
    call: Call,
    model: ModelFile,
    data: DataFile,
    per_row: Annotated[bool, typer.Option("--per-row", help="Print CSV, with a line for each example.")] = False,
    unnormalized: Annotated[bool, typer.Option("--unnormalized", help="Leave out Z.")] = False,
    method: MethodName = "auto",
    opt: MethodOptions = None,
) -> None:
    """Print the mean log-likelihood and pseudo-log-likelihood of data."""
    scores = call.distribution(model, data).scores(data, **_options(call, method, opt))
    found = scores.summary(unnormalized)
    if per_row:
        call.columns(scores.columns(unnormalized))
    else:
        call.answer(found, score_summary)
    _warn(call, found)


@command
def query(
    call: Call,
    model: ModelFile,
    data: Inputs = None,
    given: Given = None,
    evidence: Evidence = None,
    joint: Annotated[
        str, typer.Option(metavar="A,B", help="Also the joint of these variables.", show_default=False)
    ] = "",
    most_probable: Annotated[bool, typer.Option("--map", help="Also the most probable state.")] = False,
    uai: Annotated[bool, typer.Option("--uai", help="Print the results in UAI's format.")] = False,
    method: MethodName = "auto",
    opt: MethodOptions = None,
) -> None:
    """Print log Z and the marginals."""
    distribution = call.distribution(model, data)
    found = distribution.query(
        _given(distribution, given, evidence), data, joint, most_probable, **_options(call, method, opt)
    )
    call.answer(found, uai_results if uai else query_summary)
    _warn(call, found)


@command
def sample(
    call: Call,
    model: ModelFile,
    data: Inputs = None,
    n: Annotated[int, typer.Option("-n", metavar="N", help="How many samples.")] = 1,
    given: Given = None,
    evidence: Evidence = None,
    sweeps: Annotated[int | None, typer.Option(metavar="N", help="Sweeps of each chain (until they agree).")] = None,
    method: MethodName = "auto",
    opt: MethodOptions = None,
    output: Output = None,
) -> None:
    """Print samples of the observed variables, as CSV that `fit` reads back."""
    _require_csv(call, output, model, data, evidence)
    distribution = call.distribution(model, data)
    samples = distribution.sample(
        n, _given(distribution, given, evidence), data, **{"sweeps": sweeps} | _options(call, method, opt)
    )
    trust = vars(samples.trust)
    if call.json and not output:
        call.answer({"samples": samples.tabulate(), "seed": samples.seed, **trust}, str)
    else:
        call.columns(samples.tabulate(), output)
    call.remark(table([("seed", str(samples.seed)), *(fact for fact in trust_facts(trust) if fact[1])]))


@command
def predict(
    call: Call,
    model: ModelFile,
    data: DataFile,
    target: Annotated[
        str, typer.Option(metavar="NAME", help="Hide this, predict it, and report how well.", show_default=False)
    ] = "",
    proba: Annotated[bool, typer.Option("--proba", help="Add the probability of each label.")] = False,
    decode: Annotated[str, typer.Option(metavar="HOW", help="joint, or marginal to go cell by cell.")] = "joint",
    method: MethodName = "auto",
    opt: MethodOptions = None,
    output: Output = None,
) -> None:
    """Print the data as CSV, with absent cells and hidden variables filled in."""
    _require_csv(call, output, model, data)
    prediction = call.distribution(model, data).prediction(data, target, decode, **_options(call, method, opt))
    report = prediction.evaluation() if target else None
    if output or not (report and call.json):
        call.columns(prediction.filled(proba), output)
    if report and (call.json or output):
        call.answer(report, accuracy_summary)
    elif report:
        call.remark(accuracy_summary(report))
    if not prediction.trust.exact and not report:
        call.remark(f"These predictions are approximate ({prediction.trust.method}).")


@command
def export(
    call: Call,
    model: ModelFile,
    output: Annotated[Path, typer.Option("--output", "-o", metavar="FILE", help="A .uai or .graphml file.")],
    data: Inputs = None,
) -> None:
    """Write the model for other tools."""
    call.require_writable(output, model, data)
    call.distribution(model, data).export(output, data, **call.data_options)
    call.remark(f"Wrote {output}.")
