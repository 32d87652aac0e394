"""Filling in what examples do not show, and measuring how well that went."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from mrfdsl.api.answers import Trust
from mrfdsl.api.family import Examples, find_variable
from mrfdsl.api.queries import labels_of
from mrfdsl.api.scoring import require_possible
from mrfdsl.compiler.compilation import Shard
from mrfdsl.data import Reading, cell_names
from mrfdsl.data.names import fold
from mrfdsl.data.schema import MISSING
from mrfdsl.errors import DataError, OptionError
from mrfdsl.family.state import FREE, State
from mrfdsl.graph.arrays import Array
from mrfdsl.graph.grounding import Ground
from mrfdsl.inference import methods
from mrfdsl.inference.engine import Draws, Expectation, Want
from mrfdsl.report.accuracy import accuracy, regression_error
from mrfdsl.resources import parallel_map


@dataclass(frozen=True, eq=False)
class Prediction:
    examples: Examples
    theta: np.ndarray
    method: methods.Method
    target: Sequence[str] = ()
    decode: str = "joint"

    def __post_init__(self) -> None:
        if self.decode not in ("joint", "marginal"):
            raise OptionError(f"--decode is joint or marginal, not '{self.decode}'.")

    @property
    def _reading(self) -> Reading:
        if self.examples.reading is None:
            raise OptionError("Predictions need data.")
        return self.examples.reading

    @property
    def _ground(self) -> Ground:
        return self.examples.shards[0].ground

    @cached_property
    def _targeted(self) -> list[np.ndarray]:
        """For each shard, a mask of the variables that the target names."""
        return [_named(shard.ground, self.target) for shard in self.examples.shards]

    @cached_property
    def _hidden(self) -> Examples:
        """The examples without their target."""
        shards = []
        for shard, mask in zip(self.examples.shards, self._targeted, strict=True):
            codes, reals = shard.batch.state.codes, shard.batch.state.reals
            state = State(
                np.where(mask[: len(codes), None], FREE, codes), np.where(mask[len(codes) :, None], np.nan, reals)
            )
            shards.append(replace(shard, batch=replace(shard.batch, state=state)))
        examples = replace(self.examples, shards=shards)
        require_possible(examples, self.theta)
        return examples

    @cached_property
    def _marginals(self) -> list[Expectation]:
        return parallel_map(
            lambda s: methods.expect(s.batch.structure.at(self.theta), s.batch, Want.MARGINALS, self.method),
            self._hidden.shards,
        )

    @cached_property
    def _states(self) -> list[Draws]:
        if self.decode == "marginal":
            return list(map(_cell_by_cell, self._hidden.shards, self._marginals, strict=True))
        return parallel_map(
            lambda s: methods.most_probable(s.batch.structure.at(self.theta), s.batch.state, self.method),
            self._hidden.shards,
        )

    @property
    def trust(self) -> Trust:
        return Trust.of(*self._states)

    def labels(self, name: str) -> np.ndarray:
        shards = self.examples.shards
        return self.examples.cells(
            name, [labels_of(s.ground, d.state, name) for s, d in zip(shards, self._states, strict=True)]
        )

    def chances(self, name: str) -> np.ndarray:
        """`[cell, label]` over the array's whole alphabet; for a real array, `[cell, mean or variance]`."""
        each = []
        for shard, found in zip(self.examples.shards, self._marginals, strict=True):
            layout, placed = shard.batch.structure.layout, shard.ground.arrays[name]
            span, domains = placed.span, placed.array.domains
            if domains is None:
                assert found.moments is not None
                each.append(
                    found.moments[:, span.start - layout.discrete : span.stop - layout.discrete].transpose(1, 2, 0)
                )
                continue
            table = domains.table[shard.ground.domain[span]]
            own = np.zeros((len(table), shard.batch.state.lanes, len(domains.alphabet)))
            assert found.marginals is not None
            own[np.nonzero(table >= 0)[0], :, table[table >= 0]] = found.marginals[layout.rows_of(span)]
            each.append(own)
        return self.examples.cells(name, each)

    def _unknown(self, name: str) -> np.ndarray:
        return self.examples.cells(
            name, [~s.batch.state.known[s.ground.arrays[name].span] for s in self._hidden.shards]
        )

    def filled(self, proba: bool) -> Any:
        values, extra = {}, {}
        for name, placed in self._ground.arrays.items():
            if placed.hidden:
                extra.update(self._columns(placed.array, self.labels(name)))
            else:
                values[name] = self.labels(name)
            if proba:
                extra.update(self._probability_columns(placed.array))
        return self._reading.origin.filled(values, extra)

    def _probability_columns(self, array: Array) -> dict[str, np.ndarray]:
        """`x=label` for each variable that is unknown somewhere, and `x:sd` for a real one."""
        unknown, columns = self._columns(array, self._unknown(array.name)), {}
        for header, own in self._columns(array, self.chances(array.name)).items():
            if unknown[header].any() and array.domains:
                labels = array.domains.alphabet.labels
                columns.update(
                    {
                        f"{header}={label}": own[:, k]
                        for k, label in enumerate(labels)
                        if array.domains.uniform or own[:, k].any()
                    }
                )
            elif unknown[header].any():
                columns[f"{header}:sd"] = np.sqrt(own[:, 1])
        return columns

    def _columns(self, array: Array, cells: np.ndarray) -> dict[str, np.ndarray]:
        """The cells by column: one for each element along the axes that all examples share."""
        names = cell_names(
            array.name, [axis.elements for axis, common in zip(array.axes, array.own_levels, strict=True) if common]
        )
        return dict(zip(names, cells.reshape(-1, len(names), *cells.shape[1:]).swapaxes(0, 1), strict=True))

    def shaped(self, name: str, cells: np.ndarray) -> Any:
        """`[example, element…, …]`, or a list of such arrays where examples differ in size."""
        array, count = self._ground.arrays[name].array, self.examples.count
        if all(axis.starts is None for axis in array.axes):
            return cells.reshape(count, *array.shape(), *cells.shape[1:])
        pieces = np.split(cells, self._ground.binding.first_cells(name)[1:-1])
        return [piece.reshape(*array.shape(example), *cells.shape[1:]) for example, piece in enumerate(pieces)]

    def probabilities(self) -> dict[str, Any]:
        return {
            name: self.shaped(name, self.chances(name)) for name in self._ground.arrays if self._unknown(name).any()
        }

    def features(self) -> Any:
        """The posterior of the hidden variables, side by side. One with two levels gives only its second."""
        hidden = [placed.array for placed in self._ground.arrays.values() if placed.hidden]
        if not hidden:
            raise OptionError(
                "`transform` gives the hidden variables' probabilities, and this model has none. Use `predict`."
            )
        blocks = []
        for array in hidden:
            chances = self.chances(array.name)
            chances = chances[:, :1] if array.domains is None else chances[:, 1:] if chances.shape[1] == 2 else chances
            blocks.append(self.shaped(array.name, chances))
        if all(isinstance(block, np.ndarray) for block in blocks):
            return np.hstack([block.reshape(self.examples.count, -1) for block in blocks])
        return blocks[0] if len(blocks) == 1 else dict(zip((array.name for array in hidden), blocks, strict=True))

    def evaluation(self) -> dict[str, Any]:
        """The keys of `mrfdsl predict --target --json`. Cells whose truth is missing do not count."""
        observations, found = self._reading.observations, []
        for name, placed in self._ground.arrays.items():
            masks = [
                np.broadcast_to(
                    m[s.ground.arrays[name].span, None], s.batch.state.known[s.ground.arrays[name].span].shape
                )
                for s, m in zip(self.examples.shards, self._targeted, strict=True)
            ]
            asked = self.examples.cells(name, masks)
            if placed.hidden or not asked.any():
                continue
            values, sizes = observations.values[name], np.diff(self._ground.binding.first_cells(name))
            asked = asked & (values != MISSING if placed.array.domains else ~np.isnan(values))
            truth = self.examples.cells(name, [labels_of(s.ground, s.batch.state, name) for s in self.examples.shards])
            if placed.array.domains and (unseen := np.flatnonzero(asked & (values < 0))).size:
                truth = truth.astype(object)
                truth[unseen] = [self._reading.origin.value(name, at) for at in unseen.tolist()]
            found.append(
                (
                    placed.array.domains is None,
                    truth[asked],
                    self.labels(name)[asked],
                    np.repeat(np.arange(len(sizes)), sizes)[asked],
                )
            )
        if not any(len(truth) for _, truth, _, _ in found):
            raise DataError(
                f"The data has no values of {', '.join(self.target) or 'a target'} to compare with. Leave out --target."
            )
        report: dict[str, Any] = {}
        for real, measure in ((False, accuracy), (True, regression_error)):
            if own := [columns for is_real, *columns in found if is_real == real]:
                truth, guess, example = map(np.concatenate, zip(*own, strict=True))
                report |= measure(truth, guess, example, observations.weights)
        return report | vars(self.trust)


def _named(ground: Ground, target: Sequence[str]) -> np.ndarray:
    mask, arrays = np.zeros(ground.count, bool), {fold(name): placed for name, placed in ground.arrays.items()}
    for name in target:
        if placed := ground.arrays.get(name) or arrays.get(fold(name)):
            mask[placed.span] = True
            continue
        first = Ground(ground.binding, ground.examples[:1])
        variable = find_variable(first, name)
        owner = first.owner(variable)
        mask[ground.arrays[owner.array.name].starts[:-1] + variable - owner.span.start] = True
    return mask


def _cell_by_cell(shard: Shard, found: Expectation) -> Draws:
    layout, state = shard.batch.structure.layout, shard.batch.state
    codes = np.empty_like(state.codes)
    for run in layout.runs():
        codes[run] = layout.by_level(found.marginals, run).argmax(1)  # type: ignore[arg-type]
    best = State(codes, state.reals if found.moments is None else found.moments[0])
    return Draws(state.filled(best), found.method, found.exact, found.reliable, found.diagnostics)
