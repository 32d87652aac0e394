"""What all commands share: their common options, their output, and how they end."""

import atexit
import gc
import inspect
import json
import math
import os
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import typer

import mrfdsl
from mrfdsl.errors import Error, OptionError
lazy from mrfdsl.api.files import replacing, require_writable
lazy from mrfdsl.api.options import resources
lazy from mrfdsl.data import write_csv

MISTAKE, NOT_CONVERGED, INTERRUPTED = 2, 3, 130

ModelFile = Annotated[Path, typer.Argument(metavar="MODEL", help="A .mrf or .uai model, or a fit.", show_default=False)]
DataFile = Annotated[
    str, typer.Argument(metavar="DATA", help="A data file, or - for standard input.", show_default=False)
]
Inputs = Annotated[
    str | None, typer.Argument(metavar="[DATA]", help="Data that supplies inputs and sizes.", show_default=False)
]

app = typer.Typer(
    help="A small declarative language for Markov random fields.",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

# name: (type, metavar, help)
_COMMON: dict[str, tuple[Any, str | None, str]] = {
    "set": (list[str] | None, "NAME=VALUE", "Replace a set, a const or a starting value."),
    "seed": (int | None, "N", "The seed of all randomness."),
    "threads": (int | None, "N", "Threads to use (all cores)."),
    "max_memory": (str | None, "SIZE", "The memory budget, such as 4GB (most of what is free)."),
    "cluster": (str | None, "ADDRESS", "A Dask scheduler to work on, or local:N for N workers here."),
    "json": (bool, None, "Print one JSON object."),
    "quiet": (bool, None, "Print no progress and no remarks."),
}
_DATA: dict[str, tuple[Any, str | None, str]] = {
    "weights": (str | None, "COLUMN", "The column of counts or weights."),
    "group": (str | None, "COLUMN", "The column that separates the examples of a long table."),
    "index": (str | None, "COLUMN", "The column that labels the rows of an example."),
    "columns": (str | None, "A,B,C:F", "Use only these columns."),
    "drop": (str | None, "A,B", "Leave out these columns."),
    "names": (str | None, "A,B,C", "The column names of a file with no header."),
    "missing": (str | None, "TOKENS", "What stands for a missing cell (empty, NA, NaN, ?)."),
    "drop_incomplete": (bool, None, "Leave out rows with missing cells."),
    "binarize": (float | None, "THRESHOLD", "Read numbers above this as 1, and others as 0."),
    "format": (str | None, "NAME", "The data's format, where its extension does not tell."),
    "focus": (str | None, "ID", "Keep the sites of this sequence of an alignment."),
    "reweight": (float | None, "SHARE", "Weigh down sequences that agree on this share of sites."),
}


@dataclass(frozen=True)
class Call:
    """The options that every command takes."""

    settings: Mapping[str, str]
    seed: int | None
    json: bool
    quiet: bool
    data_options: Mapping[str, Any]

    def load(self, path: Path) -> Any:
        return mrfdsl.load(path, **self.settings)

    def distribution(self, path: Path, data: str | None) -> Any:
        """A fit, or else a model at its starting values."""
        found = self.load(path)
        if not isinstance(found, mrfdsl.Model):
            return found
        return found.at(found.compile(data, optional=True, **self.data_options) if found.binding.needs_data else None)

    def require_writable(self, path: Path, *inputs: Any) -> None:
        require_writable(path, [*inputs, *self.settings.values()])

    def answer(self, result: Mapping[str, Any], as_text: Callable[[Any], str]) -> None:
        print(json.dumps(plain(result), allow_nan=False) if self.json else as_text(result))

    def columns(self, columns: Mapping[str, Any], output: Path | None = None) -> None:
        """A table, as CSV or as a JSON object of columns."""
        if output:
            with replacing(output, "w") as stream:
                write_csv(stream, columns)  # type: ignore[arg-type]
        elif self.json:
            self.answer(columns, str)
        else:
            write_csv(sys.stdout, columns)

    def remark(self, text: str) -> None:
        if not self.quiet:
            print(text, file=sys.stderr)


def command(function: Callable[..., None]) -> Callable[..., None]:
    """Add `function` as a command. Its first parameter receives the common options, as a `Call`."""

    def run(**given: Any) -> None:
        for name in assignments(given.get("opt"), "--opt"):
            if name in {*given, "map"} - {"sweeps"}:
                raise OptionError(f"'{name}' belongs to the command, and cannot be given in --opt. See --help.")
        common, data = ({name: given.pop(name) for name in group} for group in (_COMMON, _DATA))
        data = {name: value for name, value in data.items() if value is not None and value is not False}
        with resources(common["threads"], common["max_memory"], common["cluster"]):
            function(
                Call(assignments(common["set"], "--set"), common["seed"], common["json"], common["quiet"], data),
                **given,
            )

    shared = [
        inspect.Parameter(
            name,
            inspect.Parameter.KEYWORD_ONLY,
            default=False if kind is bool else None,
            annotation=Annotated[
                kind, typer.Option(f"--{name.replace('_', '-')}", metavar=metavar, help=text, show_default=False)
            ],
        )
        for name, (kind, metavar, text) in (_COMMON | _DATA).items()
    ]
    parameters = [*list(inspect.signature(function).parameters.values())[1:], *shared]
    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    app.command(function.__name__.rstrip("_"), help=function.__doc__)(run)
    return function


def assignments(items: list[str] | None, flag: str) -> dict[str, str]:
    pairs = [item.partition("=") for item in items or ()]
    for name, sign, _ in pairs:
        if not sign or not name.strip():
            raise OptionError(f"{flag} takes NAME=VALUE, not '{name}'.")
    found: dict[str, str] = {}
    for name, _, value in pairs:
        if found.setdefault(name.strip(), value.strip()) != value.strip():
            raise OptionError(f"{flag} gives '{name.strip()}' two values. Keep one.")
    return found


def plain(value: Any) -> Any:
    """`value` in the types of strict JSON, which has no infinity and no NaN."""
    if isinstance(value, Mapping):
        return {
            ",".join(map(str, key)) if isinstance(key, tuple) else str(key): plain(item) for key, item in value.items()
        }
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, list | tuple):
        return list(map(plain, value))
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _version(wanted: bool) -> None:
    if wanted:
        print(f"mrfdsl {mrfdsl.__version__}")
        raise typer.Exit


@app.callback()
def _(version: Annotated[bool, typer.Option("--version", callback=_version, help="Show the version.")] = False) -> None:
    pass


def main() -> None:
    gc.set_threshold(400_000)  # imports make many objects and next to no garbage
    atexit.register(gc.freeze)  # nor need the collector go through them all again at the end
    try:
        try:
            app(prog_name="mrfdsl")
        finally:
            sys.stdout.flush()
    except Error as error:
        _stop(f"error: {error}", MISTAKE)
    except MemoryError:
        _stop("error: The machine ran out of memory. Use a smaller model or fewer rows, or set --max-memory.", MISTAKE)
    except OSError as error:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if isinstance(error, BrokenPipeError):
            sys.exit(0)
        _stop(
            f"error: Cannot write {error.filename or 'the output'}: {error.strerror}. "
            "Make room, or choose another place.",
            MISTAKE,
        )


def _stop(message: str, status: int) -> None:
    print(message, file=sys.stderr)
    sys.exit(status)
