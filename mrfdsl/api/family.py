"""A compiled model, as a user sees it."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
lazy import networkx as nx

from mrfdsl.api.answers import Samples
from mrfdsl.api.options import DATA_OPTIONS, limited, refuse_others, take
from mrfdsl.compiler.compilation import Compiled, Shard, compile_model
from mrfdsl.data import DataOptions, Reading, read
from mrfdsl.data.names import meant
from mrfdsl.data.request import has_axis
from mrfdsl.data.schema import Vocabulary
from mrfdsl.errors import DataError, OptionError, listing, suggestion
from mrfdsl.graph import views
from mrfdsl.graph.binding import Binding
from mrfdsl.graph.grounding import Ground
lazy from mrfdsl.api import pages
lazy from mrfdsl.compiler.effects import free_parameters
lazy from mrfdsl.compiler.formula import formula


@dataclass(frozen=True, eq=False)
class Examples:
    """Data, read and compiled. With no data, it is one example of which nothing is known."""

    reading: Reading | None
    shards: list[Shard]

    @property
    def count(self) -> int:
        return self.reading.observations.count if self.reading else 1

    @property
    def weights(self) -> np.ndarray:
        return self.reading.observations.weights if self.reading else np.ones(1)

    @property
    def conditional(self) -> bool:
        """Whether the examples stand side by side, each with its own Z."""
        return self.shards[0].ground.binding.conditional

    @property
    def ground(self) -> Ground:
        """Of all the examples together."""
        first = self.shards[0].ground
        return first if len(self.shards) == 1 else Ground(first.binding, first.binding.everyone.example)

    def by_example(self, values: list[np.ndarray]) -> np.ndarray:
        """One array in the order of the data, from each shard's `[part, lane]`."""
        joined = np.empty(self.count)
        for shard, own in zip(self.shards, values, strict=True):
            joined[shard.examples] = own
        return joined

    def cells(self, name: str, values: list[np.ndarray]) -> np.ndarray:
        """The cells of one array, example after example, from each shard's `[variable of it, lane, …]`."""
        ground = self.shards[0].ground
        if not ground.binding.conditional:
            return values[0].swapaxes(0, 1).reshape(-1, *values[0].shape[2:])
        joined = np.empty((ground.binding.first_cells(name)[-1], *values[0].shape[2:]), values[0].dtype)
        for shard, own in zip(self.shards, values, strict=True):
            joined[shard.ground.cells(name)] = own[:, 0]
        return joined


@dataclass(frozen=True, eq=False, repr=False)
class Family:
    """The exponential family p(x) = exp(θ·f(x) + fixed(x)) / Z of a model."""

    compiled: Compiled
    reading_options: Mapping[str, Any] = field(default_factory=dict)
    training: Examples | None = None  # what it was compiled with, where the structure depends on that

    @staticmethod
    def of(binding: Binding, data: Any, options: Mapping[str, Any], optional: bool = False) -> tuple[Family, Examples]:
        return Family.of_reading(binding, first_reading(binding, data, options, optional), options)

    @staticmethod
    def of_reading(binding: Binding, reading: Reading | None, options: Mapping[str, Any]) -> tuple[Family, Examples]:
        if reading:
            binding = replace(binding, vocabulary=reading.vocabulary, observations=reading.observations)
        compiled, shards = compile_model(binding)
        examples, remembered = Examples(reading, shards), DataOptions(**take(options, DATA_OPTIONS)).remembered()
        return Family(compiled, remembered, examples if binding.conditional else None), examples

    def read(
        self, data: Any, options: Mapping[str, Any], optional: bool = False, target: Collection[str] = ()
    ) -> Examples:
        """Later data, read as the training data was."""
        binding = self.compiled.binding
        if data is None:
            return self.training or Examples(None, [self.compiled.generic])
        chosen = DataOptions(**take(options, DATA_OPTIONS))
        reading = read(
            _readable(data, binding),
            binding.schema,
            chosen,
            binding.vocabulary,
            self.reading_options,
            optional=optional,
            target=target,
        )
        return Examples(reading, self.compiled.shards(reading.observations))

    @cached_property
    def ground(self) -> Ground:
        return self.read(None, {}).ground

    @property
    def variables(self) -> list[str]:
        return self.ground.names

    @cached_property
    def graph(self) -> nx.Graph:
        """The factor graph: variables on one side, and cliques on the other."""
        return views.factor_graph(self.ground)

    @cached_property
    def markov_graph(self) -> nx.Graph:
        """The variables, joined where they share a clique."""
        return views.markov_graph(self.ground)

    def blanket(self, variable: str) -> list[str]:
        """The Markov blanket: given these variables, `variable` is independent of all others."""
        return views.blanket(self.ground, find_variable(self.ground, variable))

    @cached_property
    def formula(self) -> Any:
        """The sum of the potentials, as a SymPy expression."""
        return formula(self.compiled.binding)

    @cached_property
    def features(self) -> list[str]:
        """For each entry of f(x), the name of the weight that multiplies it."""
        parameters = sorted(self.compiled.parameters.values(), key=lambda parameter: parameter.offset)
        return [*parameter.names() for parameter in parameters]

    @cached_property
    def freedom(self) -> tuple[int, bool]:
        """The count of free parameters, and whether it is exact rather than an upper bound."""
        count, exact = free_parameters([shard.batch.structure for shard in self.read(None, {}).shards])
        return count, exact and not self.compiled.binding.declared("hidden")

    @property
    def free_parameters(self) -> int:
        return self.freedom[0]

    @limited
    def statistics(self, data: Any, **options: Any) -> np.ndarray:
        """The weighted mean of f(x) over complete examples, in the order of `features`."""
        refuse_others(options, *DATA_OPTIONS)
        batches = [shard.batch for shard in self.read(data, options).shards]
        if not all(batch.state.complete for batch in batches):
            raise DataError("f(x) needs every variable, and some are hidden or missing here. Use drop_incomplete=True.")
        sums = (batch.structure.statistics(batch.state, batch.weight) for batch in batches)
        return sum(sums, np.zeros(self.compiled.size)) / sum(batch.total for batch in batches)

    def _repr_html_(self) -> str:
        return pages.card(self.compiled.binding, self)

    def __repr__(self) -> str:
        return f"<Family of {self.compiled.binding.program.source.name}: {self.compiled.size:,} features>"


def first_reading(binding: Binding, data: Any, options: Mapping[str, Any], optional: bool = False) -> Reading | None:
    """The data that a family is to be compiled with, if there is any."""
    if data is None:
        return None
    chosen = DataOptions(**take(options, DATA_OPTIONS))
    vocabulary = binding.vocabulary if binding.vocabulary != Vocabulary() else None
    return read(_readable(data, binding), binding.schema, chosen, vocabulary, optional=optional)


def _readable(data: Any, binding: Binding) -> Any:
    """Samples come as their table where their arrays would lack inputs, or the names of columns."""
    if not isinstance(data, Samples) or (schema := binding.schema).open_sets:
        return data
    lacking = schema.rows or any(slot.role == "input" or has_axis(slot, "columns") for slot in schema.slots)
    return data.tabulate() if lacking else data


def find_variable(ground: Ground, name: Any) -> int:
    """The number of a variable, by its name or, where that is clear, by the name of its column."""
    names = ground.names
    if name in ground.numbers:
        return ground.numbers[name]
    if (found := meant(name, names)) is None:
        raise OptionError(
            f"The model has no variable '{name}'. It has {listing(names)}.{suggestion(name, names[:2000])}"
        )
    return found
