"""Mean field: the closest distribution in which the unknown cells are independent."""

from dataclasses import dataclass
from functools import lru_cache, partial

import numpy as np

from mrfdsl.family.state import State
from mrfdsl.family.structure import Batch, Block, Potentials, Structure
from mrfdsl.inference.conditionals import covering, entropy, probabilities
from mrfdsl.inference.engine import Expectation, Want
from mrfdsl.inference.feasibility import constraints
from mrfdsl.inference.sweeps import Sweeper

_SOFTNESS = 1e4  # what a broken constraint costs while the distributions settle
_NEGLIGIBLE = 1e-12
_PLANS = 8  # patterns of unknown cells that are remembered. Each takes about as much memory as the model


@dataclass(frozen=True)
class MeanField:
    """Maximises E_q[score] + H(q), a lower bound on log Z, by setting each q_v to exp(E_q[field_v]) in turn.

    The variables of a stage move together, and only part of the way if they interact.
    """

    max_iter: int = 500
    tol: float = 1e-6

    def settle(self, potentials: Potentials, given: State) -> tuple[State, int, float]:
        """The soft state, the sweeps that it took, and the largest change in the last."""
        layout, structure = potentials.layout, potentials.structure
        unknown = np.append((given.codes < 0).any(1), np.zeros(layout.reals, bool))
        plan = structure.derived(_Plan, lambda: lru_cache(_PLANS)(partial(_Plan.of, structure)))(unknown.tobytes())
        if hard := constraints(structure):
            potentials = Potentials(structure, potentials.theta)
            for weights in map(potentials.weights, hard):
                np.maximum(weights, -_SOFTNESS, out=weights)
        soft = np.empty((layout.columns, given.lanes), potentials.theta.dtype)
        soft[:] = np.repeat(1 / layout.levels, layout.levels)[:, None]
        steady = potentials.field(State(given.codes, given.reals, soft), plan.unknown, plan.steady)
        field, sweeps, change = steady.copy(), 0, np.inf
        while sweeps < self.max_iter and change > self.tol:
            sweeps, change = sweeps + 1, 0.0
            for stage, stretch, rows in plan.moves:
                field[rows], state = steady[rows], State(given.codes, given.reals, soft)
                for block in plan.moving:
                    block.field(potentials.weights(block), state, field, stage)
                step = probabilities(layout, field, stretch)[rows] - soft[rows]
                soft[rows] += step / 2 if plan.coupled else step
                change = max(change, float(np.abs(step).max()))
        if hard:
            soft[soft < min(max(_NEGLIGIBLE, 2 * change), 1e-3)] = 0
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
            potentials.score(state) + entropy(layout, state.soft, state.codes < 0) if Want.LOG_Z in want else None,
            state.indicators(layout, dtype=dtype) if Want.MARGINALS in want else None,
            batch.structure.statistics(state, batch.weight.astype(dtype)) if Want.STATISTICS in want else None,
            exact=False,
            lower_bound=True,
            reliable=False,
            diagnostics={"iterations": sweeps, "converged": change <= self.tol},
        )


@dataclass(frozen=True, eq=False)
class _Plan:
    unknown: np.ndarray
    steady: list[Block]  # no clique of these has two unknown members, so their field is found once
    moving: list[Block]
    moves: list[tuple[np.ndarray, slice, slice | np.ndarray]]  # variables, the stretch that holds them, their rows
    coupled: bool  # whether the variables of one move interact

    @staticmethod
    def of(structure: Structure, mask: bytes) -> _Plan:
        layout, sweeper, unknown = structure.layout, Sweeper.of(structure), np.frombuffer(mask, bool)
        moving = [block for block in structure.blocks if (unknown[block.members].sum(1) > 1).any()]
        stages = [stage & unknown for stage in sweeper.stages if (stage & unknown).any()]
        coupled = any((stage[block.members].sum(1) > 1).any() for block in moving for stage in stages)
        if coupled and len(stages) == 1:
            stages = [stages[0] & (np.arange(layout.variables) % 2 == half) for half in (0, 1)]
        moves = []
        for stage in filter(np.any, stages):
            rows = stage[: layout.discrete].repeat(layout.levels)
            moves.append(
                (stage, covering(stage), covering(rows) if rows[covering(rows)].all() else np.flatnonzero(rows))
            )
        return _Plan(unknown, [block for block in structure.blocks if block not in moving], moving, moves, coupled)
