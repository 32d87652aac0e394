"""Mean field: the closest distribution in which the unknown cells are independent."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from mrfdsl.family.state import State
from mrfdsl.family.structure import Batch, Potentials
from mrfdsl.inference.conditionals import covering, entropy, probabilities
from mrfdsl.inference.engine import Expectation, Want
from mrfdsl.inference.feasibility import constraints
from mrfdsl.inference.sweeps import Sweeper

_SOFTNESS = 1e4  # what a broken constraint costs while the distributions settle
_NEGLIGIBLE = 1e-12


@dataclass(frozen=True)
class MeanField:
    """Maximises E_q[score] + H(q), a lower bound on log Z, by setting each q_v to exp(E_q[field_v]) in turn.

    The variables of a stage move together, and only part of the way if they interact.
    """

    max_iter: int = 500
    tol: float = 1e-6

    def settle(self, potentials: Potentials, given: State) -> tuple[State, int, float]:
        """The soft state, the sweeps that it took, and the largest change in the last."""
        layout, sweeper = potentials.layout, Sweeper.of(potentials.structure)
        unknown = np.append((given.codes < 0).any(1), np.zeros(layout.reals, bool))
        coupled = any(len(block.shape) > 1 for block in sweeper.inner)
        hard = constraints(potentials.structure)
        smooth = Potentials(potentials.structure, potentials.theta) if hard else potentials
        for block in hard:
            np.maximum(smooth.weights(block), -_SOFTNESS, out=smooth.weights(block))
        soft = (
            np.repeat(1 / layout.levels, layout.levels)
            .astype(potentials.theta.dtype)[:, None]
            .repeat(given.lanes, 1)
        )
        stages = [stage & unknown for stage in sweeper.stages if (stage & unknown).any()]
        if coupled and len(stages) == 1:
            stages = [stages[0] & (np.arange(layout.variables) % 2 == half) for half in (0, 1)]
        moves = [
            (stage, covering(stage), np.flatnonzero(stage[: layout.discrete].repeat(layout.levels)))
            for stage in stages
            if stage.any()
        ]
        sweeps, change = 0, np.inf
        while sweeps < self.max_iter and change > self.tol:
            sweeps, change = sweeps + 1, 0.0
            for stage, stretch, rows in moves:
                rows = slice(rows[0], rows[-1] + 1) if rows[-1] - rows[0] < len(rows) else rows
                step = (
                    probabilities(
                        layout, smooth.field(State(given.codes, given.reals, soft), stage), stretch
                    )[rows]
                    - soft[rows]
                )
                soft[rows] += step / 2 if coupled else step
                change = max(change, float(np.abs(step).max()))
        if hard:
            soft[soft < max(_NEGLIGIBLE, 2 * change)] = 0
            soft /= np.add.reduceat(soft, layout.offsets[:-1]).clip(_NEGLIGIBLE).repeat(layout.levels, 0)
        return State(given.codes, given.reals, soft), sweeps, change

    def soften(self, potentials: Potentials, given: State) -> State:
        return self.settle(potentials, given)[0]

    def expect(self, potentials: Potentials, batch: Batch, want: Want) -> Expectation:
        state, sweeps, change = self.settle(potentials, batch.state)
        layout, dtype = potentials.layout, potentials.theta.dtype
        assert state.soft is not None
        return Expectation(
            "mean-field",
            potentials.score(state) + entropy(layout, state.soft, state.codes < 0)
            if Want.LOG_Z in want
            else None,
            state.indicators(layout, dtype=dtype) if Want.MARGINALS in want else None,
            batch.structure.statistics(state, batch.weight.astype(dtype))
            if Want.STATISTICS in want
            else None,
            exact=False,
            lower_bound=True,
            reliable=False,
            diagnostics={"iterations": sweeps, "converged": change <= self.tol},
        )
