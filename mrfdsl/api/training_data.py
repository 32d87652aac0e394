"""The examples of a fit, as the batches that learners take."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mrfdsl.api.family import Examples, Family, first_reading
from mrfdsl.api.scoring import require_possible
from mrfdsl.compiler.compilation import Shard
from mrfdsl.data import Reading
from mrfdsl.family.structure import Batch
from mrfdsl.graph.binding import Binding
from mrfdsl.inference.keys import Key
from mrfdsl.learners.problem import Problem, merged, worth_merging
from mrfdsl.resources import beside


@dataclass(frozen=True)
class Tally:
    """What a summary says of the data. The fingerprint tells whether a fit can be resumed on it."""

    rows: int = 0
    incomplete_rows: int = 0
    missing_cells: int = 0
    notes: tuple[str, ...] = ()
    fingerprint: str = ""

    @staticmethod
    def of(reading: Reading | None) -> Tally:
        if reading is None:
            return Tally()
        observations = reading.observations
        digest = hashlib.sha256(observations.weights.tobytes())
        for values in observations.values.values():
            digest.update(np.ascontiguousarray(values if isinstance(values, np.ndarray) else values.data).data)
        return Tally(
            observations.count, reading.incomplete_rows, reading.missing_cells, reading.notes, digest.hexdigest()[:24]
        )


@dataclass(frozen=True, eq=False)
class TrainingData:
    family: Family
    batches: tuple[Batch, ...]
    hidden: tuple[np.ndarray, ...]
    tally: Tally
    conditional: bool
    unmerged: tuple[Batch, ...] | None = None
    streamed: bool = False

    @staticmethod
    def read(binding: Binding, data: Any, options: Mapping[str, Any]) -> TrainingData:
        reading = first_reading(binding, data, options)
        tally = beside(lambda: Tally.of(reading))
        return replace(TrainingData.of(*Family.of_reading(binding, reading, options)), tally=tally())

    @staticmethod
    def of(family: Family, examples: Examples) -> TrainingData:
        """Without a tally, which only a fit's own data needs."""
        require_possible(examples, family.compiled.start)
        rows = tuple(shard.batch for shard in examples.shards)
        hidden, unmerged = tuple(map(hidden_mask, examples.shards)), rows if (examples.weights % 1).any() else None
        return TrainingData(
            family,
            tuple(merged(batch) if worth_merging(batch) else batch for batch in rows),
            hidden,
            Tally(),
            examples.conditional,
            unmerged,
        )

    def problem(self, key: Key) -> Problem:
        compiled = self.family.compiled
        arrays = tuple(parameter.span for parameter in compiled.parameters.values() if parameter.size)
        return Problem(
            self.batches,
            self.hidden,
            compiled.penalty,
            arrays,
            key,
            self.conditional,
            None,
            self.unmerged,
            self.streamed,
        )


def hidden_mask(shard: Shard) -> np.ndarray:
    arrays = shard.ground.arrays.values()
    return np.repeat([placed.hidden for placed in arrays], [p.span.stop - p.span.start for p in arrays]).astype(bool)
