"""Results as text for a person."""

from collections.abc import Mapping, Sequence
from typing import Any

from mrfdsl.errors import listing
from mrfdsl.resources import format_size
from mrfdsl.text import number, printable, table

_MOST_LINES = 60


def _facts(*pairs: tuple[str, Any]) -> str:
    return table(pair for pair in pairs if pair[1] is not None and pair[1] != "")


def _free(record: Mapping[str, Any]) -> str:
    free = record.get("free_parameters")
    bound = "" if record.get("free_parameters_exact") else "at most "
    return f"{record['features']:,} features" + ("" if free is None else f", {bound}{free:,} free")


def _errors(record: Mapping[str, Any]) -> str | None:
    method, note = record.get("std_error_method"), record.get("std_error_note")
    if method:
        return f"{method}; {note}" if note else method
    return note and f"blank, because {note}"


def fit_summary(name: str, record: Mapping[str, Any], estimates: Mapping[str, Any] | None) -> str:
    state = {True: "converged after", False: "NOT converged after", None: "stopped after"}[record["converged"]]
    gaps = (
        f"; {record['incomplete_rows']:,} incomplete, with {record['missing_cells']:,} missing cells"
        if record["missing_cells"]
        else ""
    )
    deviance = record.get("deviance")
    facts = _facts(
        ("model", f"{name}: {_free(record)}"),
        ("data", f"n = {number(record['examples'])} in {record['rows']:,} examples{gaps}"),
        ("learner", f"{record['learner']}, because {record['why']}"),
        ("result", f"{state} {record['iterations']:,} iterations and {record['seconds']:.2f} s: {record['stopped']}"),
        ("seed", str(record["seed"])),
        (
            "penalty",
            f"auto = {number(record['strength'])}, chosen by {record['selected_by']}"
            + f", which also pruned {record['pruned']:,} slight entries" * bool(record["pruned"])
            if "strength" in record
            else None,
        ),
        (
            "non-zero",
            f"{record['nonzero']:,} of {record['penalised']:,} penalised parameters" if "nonzero" in record else None,
        ),
        ("objective", record["objective"]),
        ("moment gap", record.get("moment_gap")),
        (
            "held out",
            f"{number(record['validation'])} at iteration {record['kept_iteration']:,}, which is kept"
            if "validation" in record
            else None,
        ),
        (
            "log-likelihood",
            None if record.get("log_likelihood") is None else f"{record['log_likelihood']:.6f} per example",
        ),
        (
            "deviance",
            None
            if deviance is None
            else number(deviance) + f" on {number(record['df'])} df" * (record["df"] is not None),
        ),
        ("AIC, BIC", None if record.get("aic") is None else f"{number(record['aic'])}, {number(record['bic'])}"),
        ("standard errors", _errors(record)),
    )
    listed = (
        table(zip(*estimates.values(), strict=True), list(estimates))
        if estimates
        else "`mrfdsl show --params` lists the estimates."
    )
    remarks = [*record["notes"], *(f"Warning: {warning}" for warning in record["warnings"])]
    return "\n\n".join(filter(None, [facts, listed if record["features"] else "", printable("\n".join(remarks))]))


def model_summary(found: Mapping[str, Any]) -> str:
    plan, blankets = found["plan"], found["blankets"] or {}
    arrays = (f"{name} ({count:,})" if count > 1 else name for name, count in found["arrays"].items())
    statements = (f"{name} ({count:,})" for name, count in found["statements"].items())
    facts = _facts(
        ("variables", f"{found['variables']:,}: {listing(arrays)}"),
        ("cliques", f"{found['cliques']:,}: {listing(statements)}"),
        ("parameters", _free(found)),
        ("inference", plan["inference"]),
        ("learner", f"{plan['learner']}, because {plan['why']}"),
        ("memory", f"about {format_size(plan['memory'])} to fit"),
    )
    formula = found["formula"] if len(found["formula"]) < 4000 else found["formula"][:4000] + " …"
    near = _some(
        [(name, listing(others, 8) or "none") for name, others in blankets.items()], ("variable", "Markov blanket")
    )
    return "\n\n".join(filter(None, [facts, printable(f"log p = {formula} - log Z"), near]))


def _some(rows: Sequence[Sequence[Any]], header: Sequence[str]) -> str:
    rest = f"\n… and {len(rows) - _MOST_LINES:,} more, which --json lists." if len(rows) > _MOST_LINES else ""
    return table(rows[:_MOST_LINES], header) + rest if rows else ""


def trust_facts(found: Mapping[str, Any]) -> list[tuple[str, Any]]:
    checked = "diagnostics passed" if found["reliable"] else "NOT reliable"
    verdict = "exact" if found["exact"] else f"approximate; {checked}"
    details = ", ".join(f"{key} {number(value)}" for key, value in found["diagnostics"].items())
    return [
        ("method", f"{found['method']} ({verdict})"),
        ("standard error", found["std_error"]),
        ("diagnostics", details),
    ]


def query_summary(found: Mapping[str, Any]) -> str:
    facts = _facts(
        ("log Z", f"{found['log_z']:.6f}"), *trust_facts(found), ("most probable score", found.get("map_score"))
    )
    state = found.get("map", {})
    rows = [
        (
            name,
            *([str(state[name])] if state else []),
            "  ".join(f"{label}: {number(value)}" for label, value in own.items()),
        )
        for name, own in found["marginals"].items()
    ]
    joint = [(", ".join(map(str, labels)), chance) for labels, chance in found.get("joint", {}).items()]
    header = ("variable", *(["most probable"] if state else []), "marginal")
    return "\n\n".join(filter(None, [facts, _some(rows, header), _some(joint, ("joint", "probability"))]))


def score_summary(found: Mapping[str, Any]) -> str:
    bound = " (a lower bound)" if found["lower_bound"] else ""
    figures = {
        "log-likelihood": "log_likelihood",
        "log-score": "log_score",
        "pseudo-log-likelihood": "pseudo_log_likelihood",
    }
    shown = [
        (title, f"{found[key]:.6f}{bound * ('pseudo' not in key)}")
        for title, key in figures.items()
        if found[key] is not None
    ]
    return _facts(*shown, ("examples", found["examples"]), *trust_facts(found))


def accuracy_summary(found: Mapping[str, Any]) -> str:
    titles = {"accuracy": "accuracy", "example_accuracy": "whole examples", "span_f1": "span F1", "rmse": "RMS error"}
    facts = _facts(*((title, found.get(key)) for key, title in titles.items()), *trust_facts(found))
    return "\n\n".join(
        filter(None, [facts, _some([(str(label), f1) for label, f1 in found.get("f1", {}).items()], ("label", "F1"))])
    )


def learner_summary(catalogue: Mapping[str, Any]) -> str:
    def described(name: str, entry: Mapping[str, Any]) -> str:
        rows = [
            (f"    {key}", "" if own["default"] is None else str(own["default"]), own["help"])
            for key, own in entry["options"].items()
        ]
        return f"{name}\n  {entry['description']}\n{table(rows)}".rstrip()

    return "\n\n".join(described(name, entry) for name, entry in catalogue.items())
