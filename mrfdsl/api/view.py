"""A distribution with the data and options of one request to show it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from mrfdsl.api.distribution import Distribution
from mrfdsl.api.family import Examples
from mrfdsl.compiler.edges import corrected, edge_strengths
from mrfdsl.data import Columns
from mrfdsl.errors import DataError, ModelError
from mrfdsl.family.state import State
from mrfdsl.family.structure import Potentials, Structure
from mrfdsl.graph.binding import Binding
from mrfdsl.graph.grounding import Ground
from mrfdsl.inference import methods


@dataclass(frozen=True, eq=False)
class View:
    """Where examples differ in structure, `ground` and `structure` are those of the first."""

    shown: Distribution
    data: Any
    options: Mapping[str, Any]
    answers: list[Any] = field(default_factory=list)  # what inference has said, with its diagnostics

    def __post_init__(self) -> None:
        self.shown._method(self.options)

    @property
    def binding(self) -> Binding:
        return self.shown.family.compiled.binding

    @property
    def findings(self) -> Mapping[str, Any]:
        return getattr(self.shown, "findings", {})

    @property
    def inputs(self) -> list[Any]:
        """The files that must not be written over."""
        return [self.binding.program.source.name, self.data]

    @cached_property
    def examples(self) -> Examples:
        try:
            return self.shown.family.read(self.data, self.options, optional=True)
        except ModelError:
            if self.data is None and self.binding.needs_data:
                raise DataError("This needs inputs and sizes, which a fit file does not keep. Pass the data.") from None
            raise

    @cached_property
    def ground(self) -> Ground:
        own = self.examples.shards[0].ground
        return own if self._alike else Ground.first(own.binding)

    @cached_property
    def structure(self) -> Structure:
        own = self.examples.shards[0].batch.structure
        return own if self._alike else self.shown.family.compiled.structure(self.ground)

    @property
    def _alike(self) -> bool:
        return sum(len(shard.ground.examples) for shard in self.examples.shards) == 1

    @cached_property
    def method(self) -> methods.Method:
        return self.shown._rated(self.shown._method(self.options), self.structure)

    def at(self, structure: Structure) -> Potentials:
        return structure.at(self.shown._theta_for(structure))

    def draw(self, count: int) -> State:
        draws = methods.draw(self.at(self.structure), self.structure.layout.blank(), count, self.method)
        self.answers.append(draws)
        return draws.state

    def strengths(self, apc: bool) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """All the pairs, their strengths, and the order of those that are not zero, strongest first."""
        pairs, strength = edge_strengths(self.structure, self.shown.theta)
        kept = np.flatnonzero(strength)
        strength = corrected(pairs, strength) if apc else strength
        return (pairs, strength, kept[np.argsort(-(strength if apc else np.abs(strength))[kept], kind="stable")])

    def edges(self, apc: bool) -> Columns:
        pairs, strength, order = self.strengths(apc)
        a, b = np.array(self.ground.names, object)[pairs[order].T]
        columns, rates = Columns(a=a, b=b, strength=strength[order]), self.findings.get("edge_inclusion")
        if rates is not None and len(rates) == len(pairs):
            columns["inclusion"] = np.asarray(rates)[order]
        return columns
