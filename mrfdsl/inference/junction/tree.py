"""The junction tree: a plan for exact inference, and the questions that it answers."""

import threading
from collections.abc import Sequence
from dataclasses import replace
from math import inf, prod

import numpy as np

from mrfdsl.errors import LimitError
from mrfdsl.family.network import Factors, Network
from mrfdsl.inference.beliefs import Beliefs
from mrfdsl.inference.junction.ordering import elimination_order
from mrfdsl.inference.junction.pruning import possible_states
from mrfdsl.inference.junction.schedule import schedule
from mrfdsl.kernels.contraction import LOG, MAX, SCALED, choose, log_passes, note_factors, scaled_passes
from mrfdsl.kernels.tapes import Tape, Work
from mrfdsl.resources import parallel_map, require_memory, spans, thread_count
lazy from mrfdsl.kernels import runs

type Tables = Sequence[np.ndarray]

_MOST_COST = 1e13
_CHUNK_COST = 2_000_000  # cells in one thread's turn
_INTERPRETED_CELLS = 25  # to a kernel's step: a whole small fit is over before Numba would have loaded
_FLOOR: dict[type, float] = {np.float32: 1e-30, np.float64: 1e-290}  # with room to weight a reciprocal
_REMEDY = "Use an approximate method"
_MOST_KEPT = 32_000_000  # bytes

_kept = threading.local()


class JunctionTree:
    """A reusable plan for summing out every variable of `network`. It holds no tables.

    `clamped` marks variables that every lane will give, and `keep` lists variables of one part for `joint`.
    Given `tables` and one lane of `evidence`, the plan serves only those, and their zeros shrink it.
    `cost` counts the cells that one lane visits and `memory` its bytes. Both are infinite if no order
    was found within `budget`.

    Everywhere, `tables` has the logs `[count, *shape]` of each group, `evidence` is `[variable, lane]`
    with negative values where a variable is free, and `weight` is `[part, lane]`.
    """

    def __init__(
        self,
        network: Network,
        clamped: np.ndarray | None = None,
        keep: Sequence[int] = (),
        tables: Tables | None = None,
        evidence: np.ndarray | None = None,
        budget: float = 1e11,
    ) -> None:
        self._fixed = _settled_states(network, tables, evidence)
        self._given = self._fixed >= 0 if clamped is None else (self._fixed >= 0) | clamped
        self._joint_shape = tuple(int(network.levels[v]) for v in keep)
        self._network, self._merged = _merge_twins(network)
        if len(keep):
            # The joint is the marginal of one more factor, which is flat.
            flat = Factors(np.array([keep], np.int32), np.zeros(1, np.int32), 1, self._joint_shape)
            self._network = replace(network, groups=(*self._network.groups, flat))
        self.cost = self.memory = inf
        budget = min(budget, _MOST_COST)
        if prod(self._joint_shape) > budget:
            return
        order = elimination_order(self._network, ~self._given, budget)
        if order is not None:
            self._schedule = schedule(self._network, order)
            self.cost, self.memory = self._schedule.cost, 16 * self._schedule.cells

    def log_z(self, tables: Tables, evidence: np.ndarray | None = None) -> np.ndarray:
        """ln Σ_x Π_f exp(table_f[x]) over the states that agree with the evidence, `[part, lane]`."""
        return self.expect(tables, evidence, marginals=False).log_z

    def expect(
        self,
        tables: Tables,
        evidence: np.ndarray | None = None,
        weight: np.ndarray | None = None,
        marginals: bool = True,
        counts: bool = False,
    ) -> Beliefs:
        beliefs = self._expect(tables, evidence, weight, marginals, counts)
        if beliefs.counts is None:
            return beliefs
        sums, merged = beliefs.counts, self._merged
        own = [sums[k].copy() if k in merged[:g] else sums[k] for g, k in enumerate(merged)]
        return replace(beliefs, counts=own)

    def joint(self, tables: Tables, evidence: np.ndarray | None = None) -> np.ndarray:
        """The probabilities of `keep` given one lane of evidence, with an axis for each variable."""
        counts = self._expect(tables, evidence, None, marginals=False, counts=True).counts
        return counts[-1][0] if counts and self._joint_shape else np.ones(())

    def maximise(self, tables: Tables, evidence: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
        """The most probable states `[variable, lane]`, and their log-weights `[part, lane]`."""
        given = self._lanes(evidence)
        tape, chunks = self._prepare(len(given), 4 * given.shape[1])
        states, own = given.copy(), self._own_tables(tables)

        def run(lanes: slice) -> np.ndarray:
            work, value = self._load(tape, own, np.float64, len(given[lanes]), scaled=False)
            choose(self._steps(len(value)))(tape, work, given[lanes], MAX, value, None, states[lanes])
            return value

        return states.T, np.concatenate(parallel_map(run, chunks)).T

    def sample(self, tables: Tables, evidence: np.ndarray | None, lanes: int, rng: np.random.Generator) -> np.ndarray:
        """Exact draws `[variable, lanes]`, given one lane of evidence or as many as there are draws."""
        given = self._lanes(evidence)
        tape, _ = self._prepare(lanes, 4 * given.shape[1])
        states = np.empty((lanes, given.shape[1]), given.dtype)

        def drawn(real: type, semiring: int) -> bool:
            states[:], (work, _) = given, self._load(tape, self._own_tables(tables), real, 0, semiring == SCALED)
            for chunk in spans(lanes, 1 + _CHUNK_COST // (1 + given.shape[1])):
                upward, uniform = given[chunk], rng.random(states[chunk].shape)
                steps = self._steps(len(upward)) + len(uniform) * len(tape.steps) / 4
                value = np.zeros((len(upward), self._network.parts))
                if not choose(steps)(tape, work, upward, semiring, value, uniform, states[chunk]):
                    return False
            return True

        if not drawn(_precision(tables), SCALED):
            drawn(np.float64, LOG)
        return states.T

    def _expect(
        self, tables: Tables, evidence: np.ndarray | None, weight: np.ndarray | None, marginals: bool, counts: bool
    ) -> Beliefs:
        network, given = self._network, self._lanes(evidence)
        columns = int(network.offsets[-1]) if marginals else 0
        tape, chunks = self._prepare(len(given), 8 * columns)
        own = self._own_tables(tables)
        real = _precision(tables)
        weights = np.full((len(given), network.parts), float(counts))
        if counts and weight is not None:
            weights[:] = weight.T
        log_z, beliefs = np.empty(weights.shape), np.zeros((len(given), columns))
        attempts = dict.fromkeys([(real, scaled_passes), (np.float64, scaled_passes), (np.float64, log_passes)])

        def run(lanes: slice) -> np.ndarray:
            count = len(given[lanes])
            for dtype, passes in attempts:
                work, log_z[lanes] = self._load(tape, own, dtype, count, scaled=passes is scaled_passes)
                if marginals or counts:
                    work = work._replace(mass=_scratch("mass", len(work.values), dtype))
                    work.mass[: tape.home[tape.first]] = 0
                if passes(self._steps(count))(tape, work, given[lanes], weights[lanes], log_z[lanes], beliefs[lanes]):
                    break
                beliefs[lanes] = 0
            return work.mass[: tape.home[tape.first - 1] if counts else 0].astype(real)

        mass, *others = parallel_map(run, chunks)
        for other in others:
            mass += other
        if marginals and self._given.any():
            variables = np.flatnonzero(self._given)
            possible = log_z[:, network.part[variables]] > -inf
            np.put_along_axis(beliefs, network.offsets[variables] + given[:, variables], possible, axis=1)
        return Beliefs(log_z.T, beliefs.T if marginals else None, self._by_group(mass) if counts else None)

    def _lanes(self, evidence: np.ndarray | None) -> np.ndarray:
        """The evidence as `[lane, variable]`, with the states that the plan settled."""
        given = np.array(self._fixed[None] if evidence is None else evidence.T, np.int32, order="C")
        np.copyto(given, self._fixed, where=self._fixed >= 0)
        if (given >= self._network.levels).any() or ((given < 0) & self._given).any():
            raise ValueError("Evidence must give every clamped variable, and stay within the levels.")
        return given

    def _prepare(self, lanes: int, bytes_per_lane: int) -> tuple[Tape, list[slice]]:
        """The tape and the chunks of lanes, or an error if the job is too large."""
        if self.cost == inf:
            raise LimitError(f"This model is too densely connected for exact inference. {_REMEDY}.")
        tape = self._schedule.tape
        factor_cells = 0 if tape is None else int(tape.home[tape.first - 1])
        size = 1 + int(max(_CHUNK_COST, 16 * factor_cells) / (1 + self.cost))
        chunks = spans(lanes, max(size, lanes // 64)) or [slice(0, 0)]
        running = self.memory * min(thread_count(), len(chunks)) + 8 * factor_cells * len(chunks)
        require_memory(running + lanes * bytes_per_lane, "Exact inference", _REMEDY)
        if tape is None:
            raise LimitError(f"Exact inference would need over four billion cells. {_REMEDY}.")
        return tape, chunks

    def _steps(self, lanes: int) -> float:
        return inf if self._schedule.long else lanes * self.cost / _INTERPRETED_CELLS

    def _own_tables(self, tables: Tables) -> list[np.ndarray]:
        """A table array `[count, cell]` for each of the plan's groups."""
        own: dict[int, np.ndarray] = {}
        for k, table in zip(self._merged, tables, strict=True):
            own[k] = own[k] + table if k in own else table
        return [
            own[k].reshape(group.count, prod(group.shape)) if k in own else np.zeros((1, prod(group.shape)))
            for k, group in enumerate(self._network.groups)
        ]

    def _by_group(self, cells: np.ndarray) -> list[np.ndarray]:
        """Views of the groups' tables, which lie end to end."""
        views, start = [], 0
        for group in self._network.groups:
            stop = start + group.count * prod(group.shape)
            views.append(cells[start:stop].reshape(group.count, *group.shape))
            start = stop
        return views

    def _load(self, tape: Tape, tables: Tables, real: type, lanes: int, scaled: bool) -> tuple[Work, np.ndarray]:
        """Memory with each table divided by its peak, and `[lane, part]` the logs of those peaks."""
        plan, one = self._schedule, tape.home[tape.first - 1]
        values = _scratch("values", int(plan.cells), real)
        peak, depth = np.empty((2, sum(len(table) for table in tables)))
        lower, done, start = runs.lower if plan.long else _lower, 0, 0
        for table in tables:
            lower(np.ascontiguousarray(table, real), values[start:], peak[done:], depth[done:], scaled)
            done, start = done + len(table), start + table.size
        values[one] = 1 if scaled else 0
        least, peaks = np.ones(len(tape.home)), np.zeros(self._network.parts)
        with np.errstate(under="ignore"):
            lowest = np.exp(depth.astype(real))
        note_factors(self._steps(1))(plan.table, plan.part, lowest, peak, least, peaks)
        work = Work(values, values[:0], tape.home.copy(), least, np.empty(len(tape.steps), real), _FLOOR[real])
        return work, np.zeros((lanes, 1)) + peaks


def _precision(tables: Tables) -> type:
    return np.float32 if tables and all(table.dtype == np.float32 for table in tables) else np.float64


def _scratch(name: str, cells: int, real: type) -> np.ndarray:
    """An empty array on a cache line, this thread's until it asks again. Fresh pages cost a quarter of a pass."""
    size, memory = cells * np.dtype(real).itemsize, getattr(_kept, name, None)
    if memory is None or len(memory) < size:
        memory = np.empty(size + 64, np.uint8)
        memory = memory[-memory.ctypes.data % 64 :]
        if size <= _MOST_KEPT:
            setattr(_kept, name, memory)
    return memory[:size].view(real)


def _lower(tables: np.ndarray, out: np.ndarray, peak: np.ndarray, depth: np.ndarray, scaled: bool) -> None:
    """out = tables − peak, row by row, or its exponential if `scaled`. `depth` is each row's least finite exponent."""
    own = np.asfortranarray(tables) if len(tables) > tables.shape[1] else tables  # NumPy is slow along a short axis
    top = own.max(1)
    top[top == -inf] = 0
    with np.errstate(under="ignore", invalid="ignore"):
        own = own - top[:, None]
        peak[: len(own)], depth[: len(own)] = top, np.where(own > -inf, own, 0).min(1)
        out[: own.size].reshape(own.shape)[:] = np.exp(own) if scaled else own


def _settled_states(network: Network, tables: Tables | None, evidence: np.ndarray | None) -> np.ndarray:
    """The only state that each variable can take, or -1."""
    fixed = np.where(network.levels == 1, 0, -1)
    if evidence is not None:
        fixed = np.maximum(fixed, evidence.reshape(len(fixed)))
    if tables is not None and any(table.min(initial=0) == -inf for table in tables):
        alive = possible_states(network, tables, fixed)
        owner = np.repeat(np.arange(len(fixed)), network.levels)[alive]
        state = np.zeros_like(fixed)
        state[owner] = np.flatnonzero(alive) - network.offsets[owner]
        fixed = np.where((fixed < 0) & (np.bincount(owner, minlength=len(fixed)) < 2), state, fixed)
    return fixed.astype(np.int32)


def _merge_twins(network: Network) -> tuple[Network, list[int]]:
    """One group for all those whose tables can simply be added, and where each group went."""
    kept: list[Factors] = []
    merged, place = [], {}  # type: list[int], dict[object, int]
    for group in network.groups:
        key = group.count, group.shape, group.scopes.tobytes(), group.which.tobytes()
        merged.append(place.setdefault(key, len(kept)))
        if merged[-1] == len(kept):
            kept.append(group)
    return replace(network, groups=tuple(kept)), merged
