"""The probability of examples."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from mrfdsl.api.answers import Trust
from mrfdsl.api.family import Examples
from mrfdsl.data import Columns
from mrfdsl.errors import DataError
from mrfdsl.family.state import State
from mrfdsl.family.structure import Batch, Potentials, Structure
from mrfdsl.family.tables import Tables
from mrfdsl.inference import methods
from mrfdsl.inference.engine import Expectation, Want
from mrfdsl.inference.exact import exact_engine
from mrfdsl.inference.propriety import require_proper
from mrfdsl.inference.scores import pseudo_log_likelihood
from mrfdsl.resources import parallel_map, spans

_CELLS = 1 << 22  # of a field: what one task works on


@dataclass(frozen=True, eq=False)
class Scores:
    examples: Examples
    theta: np.ndarray
    method: methods.Method
    normaliser: Callable[[Batch], Expectation]

    def _at(self, structure: Structure) -> Potentials:
        return structure.at(self.theta)

    @cached_property
    def _known(self) -> tuple[np.ndarray, list[Expectation]]:
        require_possible(self.examples, self.theta)
        for shard in self.examples.shards:
            require_proper(self._at(shard.batch.structure))
        method = self.method if self.method.name == "exact" else methods.Method(key=self.method.key)
        found = []
        for shard in self.examples.shards:
            batch, potentials = shard.batch, self._at(shard.batch.structure)
            parts = map(batch.take, spans(batch.state.lanes, max(_CELLS // (potentials.layout.rows + 1), 64)))
            found.append(parallel_map(partial(methods.expect, potentials, want=Want.LOG_Z, method=method), parts))
        values = self.examples.by_example([np.hstack(_log_z(parts)) for parts in found])
        return values, [*parts for parts in found]

    @cached_property
    def _normalisers(self) -> list[Expectation]:
        return parallel_map(lambda shard: self.normaliser(shard.batch.freed()), self.examples.shards)

    @property
    def log_score(self) -> np.ndarray:
        """ln Σ exp(score) over each example's unknown cells."""
        return self._known[0]

    @property
    def log_prob(self) -> np.ndarray:
        return self.log_score - self.examples.by_example(_log_z(self._normalisers))

    def mean(self, values: np.ndarray) -> float:
        weights = self.examples.weights
        return float(np.average(values[weights > 0], weights=weights[weights > 0]))

    @cached_property
    def pseudo(self) -> np.ndarray | None:
        found: list[Any] = [pseudo_log_likelihood(self._at(s.batch.structure), s.batch) for s in self.examples.shards]
        return None if any(values is None for values in found) else self.examples.by_example(found)

    def columns(self, unnormalized: bool) -> Columns:
        """The figures of each example."""
        columns = Columns({"log_score": self.log_score} if unnormalized else {"log_likelihood": self.log_prob})
        return columns if self.pseudo is None else Columns(columns, pseudo_log_likelihood=self.pseudo)

    def summary(self, unnormalized: bool) -> dict[str, Any]:
        """The keys of `mrfdsl score --json`."""
        clamped = Trust.of(*self._known[1])
        # Mean field is never `reliable` as an estimate, but it always is as the bound that it is called.
        clamped = replace(clamped, reliable=clamped.reliable or clamped.lower_bound, diagnostics={})
        trust = clamped if unnormalized else Trust.of(*self._normalisers, clamped)
        return {
            "log_likelihood": None if unnormalized else self.mean(self.log_prob),
            "log_score": self.mean(self.log_score),
            "pseudo_log_likelihood": None if self.pseudo is None else self.mean(self.pseudo),
            "examples": float(self.examples.weights.sum()),
            **vars(trust),
            "lower_bound": clamped.lower_bound and (unnormalized or not Trust.of(*self._normalisers).lower_bound),
        }


def _log_z(answers: list[Expectation]) -> list[np.ndarray]:
    return [np.asarray(answer.log_z) for answer in answers]


def _outside(batch: Batch) -> np.ndarray:
    """`[part, lane]`: whether known real values lie where a feature or a fixed potential is not finite."""
    outside, state = np.zeros(batch.weight.shape, bool), batch.state
    for block in batch.structure.blocks:
        if isinstance(block, Tables) and block.gain and not block.gain.curve.powers and not block.shape:
            known = state.known[block.members].all(1)
            np.logical_or.at(outside, block.part, known & ~np.isfinite(block.gain.at(state, block.gain.curve)))
    return outside & (batch.weight > 0)


def require_possible(examples: Examples, theta: np.ndarray) -> None:
    """Refuse the first example that breaks a hard constraint, whatever its unknown cells are."""
    for shard in examples.shards:
        batch = shard.batch
        if examples.reading and (outside := _outside(batch)).any():
            raise DataError(
                f"{examples.reading.origin.where(int(shard.examples[outside].min()))}: "
                "this example has density 0, because "
                "it breaks a `require` or a potential is not a finite number there. Correct it, or change the model."
            )
        hard = batch.structure.hard
        if not hard or not examples.reading:
            continue
        bare = Batch(Structure(batch.structure.layout, hard, len(theta)), batch.state, batch.weight)
        bare = replace(bare, state=State(batch.state.codes, np.nan_to_num(batch.state.reals)))
        engine = exact_engine(bare)
        log_z = engine.expect(bare.structure.at(theta), bare, Want.LOG_Z).log_z if engine else None
        if log_z is not None and (broken := (log_z == -np.inf) & (batch.weight > 0)).any():
            example, others = int(shard.examples[broken].min()), int(broken.sum()) - 1
            raise DataError(
                f"{examples.reading.origin.where(example)}: "
                "this example has probability 0, because it breaks a `require` or "
                f"meets a weight of 0 in the model{f', and so do {others:,} more' if others else ''}. "
                "Correct it, or loosen the constraint."
            )
