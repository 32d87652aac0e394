"""A fitted model."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from mrfdsl.api.distribution import Distribution
from mrfdsl.api.presentation import Judged
from mrfdsl.data import Columns
from mrfdsl.errors import DataError
from mrfdsl.report.summary import fit_summary
lazy from mrfdsl.api import storage


@dataclass(frozen=True, eq=False, repr=False)
class Fit(Judged, Distribution):
    """Each key of `record` is an attribute too: `objective`, `converged`, `deviance` and so on."""

    record: Mapping[str, Any] = field(default_factory=dict)  # the keys of `mrfdsl fit --json`
    history: list[dict[str, Any]] = field(default_factory=list)
    findings: Mapping[str, Any] = field(default_factory=dict)  # what was worked out from the data, which is not kept
    memory: Mapping[str, np.ndarray] | None = None  # of an unfinished fit: what resuming needs
    inputs: tuple[str, ...] = ()  # the files that this process fitted it from, which it is never saved over

    def __getattr__(self, name: str) -> Any:
        try:
            return self.__dict__["record"][name]
        except KeyError:
            raise AttributeError(f"'Fit' object has no attribute '{name}'") from None

    @property
    def path(self) -> Mapping[str, Any] | None:
        """Of an `auto` penalty: `strength`, `criterion`, `nonzero`, `criterion_name` and index `chosen`."""
        return self.findings.get("path")

    def estimates(self, most: int | None = None) -> Columns | None:
        """`name`, `estimate` and `std_error`; after a bootstrap, the 95% interval `lower` to `upper` too."""
        columns = super().estimates(most)
        if columns is not None:
            columns.update({k: self.findings[k] for k in ("std_error", "lower", "upper") if k in self.findings})
            if any(np.shape(column) != np.shape(columns["estimate"]) for column in columns.values()):
                raise DataError("This fit's errors do not match its model: its file was altered. Fit again.")
        return columns

    def summary(self) -> str:
        return fit_summary(self.family.compiled.binding.program.source.name, self.record, self.estimates(most=40))

    def save(self, path: str | os.PathLike[str]) -> None:
        storage.save(self, Path(path))

    def __repr__(self) -> str:
        name = self.family.compiled.binding.program.source.name
        return f"<Fit of {name} by {self.record['learner']}: {len(self.theta):,} features>"


class Interrupted(KeyboardInterrupt):
    """Ctrl-C during a fit. `fit` is how far it had come, and `resume=` takes it."""

    def __init__(self, fit: Fit) -> None:
        super().__init__()
        self.fit = fit
