"""A model that has been read and checked, and the ways to get one."""

import inspect
import os
import re
import zipfile
from collections import Counter
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any
lazy import linecache

lazy import networkx as nx
lazy from matplotlib.figure import Figure

from mrfdsl.api import exchange, fitting, plan, storage
from mrfdsl.api.distribution import Distribution
from mrfdsl.api.family import Family
from mrfdsl.api.files import read_text
from mrfdsl.api.fit import Fit
from mrfdsl.api.options import DATA_OPTIONS, limited, refuse_others, take
from mrfdsl.api.settings import settings_for
from mrfdsl.errors import OptionError
from mrfdsl.graph import views
from mrfdsl.graph.binding import Binding
from mrfdsl.language import Source, read
from mrfdsl.language.syntax import ParamDecl
from mrfdsl.learners import Learner
lazy from mrfdsl.api import pages, pictures

_MATCHED = 30  # lines of a model that are looked for in the Python file


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """It also answers the queries of a `Distribution`, at its starting values."""

    binding: Binding

    @property
    def source(self) -> str:
        return self.binding.program.source.text

    @cached_property
    def graph(self) -> nx.Graph:
        """A node for each declaration and each clique statement."""
        return views.template_graph(self.binding.program)

    def set(self, /, **values: Any) -> Model:
        """The model with other values for some of its sets, constants or starting values."""
        settings = {**self.binding.settings, **settings_for(self.binding.program, values)}
        return Model(replace(self.binding, settings=settings))

    @limited
    def compile(self, data: Any = None, optional: bool = False, **options: Any) -> Family:
        """The exponential family. Data is needed only for `columns`, `rows`, `levels`, `seen` and inputs.

        With `optional`, the data may lack the random variables.
        """
        refuse_others(options, *DATA_OPTIONS)
        return self._family if data is None else Family.of(self.binding, data, options, optional)[0]

    @limited
    def describe(self, data: Any = None, **options: Any) -> dict[str, Any]:
        """Counts, the formula, the blankets and the plan: the keys of `mrfdsl compile --json`."""
        refuse_others(options, *DATA_OPTIONS)
        return plan.describe(*Family.of(self.binding, data, options))

    @cached_property
    def _family(self) -> Family:
        return Family.of(self.binding, None, {})[0]

    def at(self, family: Family | None = None, /, **values: Any) -> Distribution:
        """The model at chosen values of its parameters. One that needs data takes `compile(data)` first."""
        declarations = self.binding.program.declarations
        fixed = {
            name: v
            for name, v in values.items()
            if name in declarations and not isinstance(declarations[name], ParamDecl)
        }
        family = family or (self.set(**fixed) if fixed else self)._family
        return Distribution(family, family.compiled.start).at(**{n: v for n, v in values.items() if n not in fixed})

    @limited
    def fit(self, data: Any = None, learner: str | Learner = "auto", **options: Any) -> Fit:
        """Fit the parameters. `options` are those of the data, of the learner, and of `fitting.Job`."""
        return fitting.fit(self.binding, data, learner, options)

    @limited
    def plot(
        self, kind: str | None = None, path: str | os.PathLike[str] | None = None, data: Any = None, **options: Any
    ) -> Figure:
        """As `Distribution.plot`. The graph of a model that needs data, and has none, is its template."""
        if self.binding.needs_data and data is None and kind in (None, "graph"):
            return pictures.written(lambda: pictures.graph(self.binding), path, [self.binding.program.source.name])
        family = self.compile(data, optional=True, **take(options, DATA_OPTIONS))
        return self.at(family).plot(kind, path, data, **options)

    def _repr_html_(self) -> str:
        return pages.card(self.binding)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(Distribution, name):
            raise AttributeError(f"'Model' object has no attribute '{name}'")
        return getattr(self.at(), name)

    def __repr__(self) -> str:
        program = self.binding.program
        return f"<Model {program.source.name}: {len(program.cliques)} clique statements>"


def parse(source: str, /, **values: Any) -> Model:
    """Read a model from text. `values` replace its sets, constants and starting values."""
    if not isinstance(source, str):
        raise OptionError("`parse` takes a model's text. For a file, use `load`.")
    return Model(Binding(read(_placed(source)))).set(**values)


def load(path: str | os.PathLike[str], /, **values: Any) -> Any:
    """Read a `.mrf` or `.uai` model, or a saved fit."""
    path = Path(path)
    if path.suffix.lower() == ".fit" or zipfile.is_zipfile(path):
        fit = storage.load(path)
        return fit.at(**values) if values else fit
    if path.name.lower().endswith((".uai", ".uai.gz")):
        return Model(exchange.from_uai(path)).set(**values)
    return Model(Binding(read(Source(read_text(path), str(path))))).set(**values)


def _placed(text: str) -> Source:
    """The text with its place in the calling Python file, where most of its lines stand there in order."""
    caller = inspect.currentframe().f_back.f_back  # type: ignore[union-attr]
    name = caller.f_code.co_filename if caller and "\n" in text else ""
    lines = [(k, line.strip()) for k, line in enumerate(text.split("\n", _MATCHED)[:_MATCHED]) if line.strip()]
    script = [{piece.strip() for piece in re.split("\"{3}|'{3}", own)} for own in linecache.getlines(name)]
    starts = Counter(at - k for at, own in enumerate(script, 1) for k, line in lines if line in own)
    start, count = max(starts.items(), key=lambda found: found[1], default=(0, 0))
    return Source(text, name, start) if 2 * count > len(lines) and start > 0 else Source(text)
