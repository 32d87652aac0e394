"""The examples of a fit, as the batches that learners take."""

from __future__ import annotations

import hashlib
from dataclasses import dataclass

import numpy as np

from mrfdsl.api.family import Examples, Family
from mrfdsl.api.scoring import require_possible
from mrfdsl.compiler.compilation import Shard
from mrfdsl.family.structure import Batch
from mrfdsl.inference.keys import Key
from mrfdsl.learners.problem import Problem, merged, worth_merging


@dataclass(frozen=True)
class Tally:
    """What a summary says of the data. The fingerprint tells whether a fit can be resumed on it."""

    rows: int = 0
    incomplete_rows: int = 0
    missing_cells: int = 0
    notes: tuple[str, ...] = ()
    fingerprint: str = ""

    @staticmethod
    def of(examples: Examples) -> Tally:
        if (reading := examples.reading) is None:
            return Tally()
        digest = hashlib.sha256(examples.weights.tobytes())
        for values in reading.observations.values.values():
            digest.update(np.ascontiguousarray(values if isinstance(values, np.ndarray) else values.data).data)
        return Tally(
            examples.count, reading.incomplete_rows, reading.missing_cells, reading.notes, digest.hexdigest()[:24]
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
    def of(family: Family, examples: Examples) -> TrainingData:
        require_possible(examples, family.compiled.start)
        rows = tuple(shard.batch for shard in examples.shards)
        hidden, unmerged = tuple(map(hidden_mask, examples.shards)), rows if (examples.weights % 1).any() else None
        return TrainingData(
            family,
            tuple(merged(batch) if worth_merging(batch) else batch for batch in rows),
            hidden,
            Tally.of(examples),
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
