"""Exact answers about real cells beside a few unknown discrete ones, by listing the levels of the latter."""

from dataclasses import dataclass, replace

import numpy as np

from mrfdsl.family.state import State
from mrfdsl.family.structure import Batch, Potentials
from mrfdsl.inference.completions import Completions
from mrfdsl.inference.engine import Expectation, Want
from mrfdsl.inference.gaussian import Gaussian
from mrfdsl.inference.keys import Key
from mrfdsl.inference.quadrature import Quadrature
from mrfdsl.resources import parallel_map, spans

_CELLS = 1 << 20  # of a field: what one task works on


@dataclass(frozen=True)
class Mixture:
    """Z = Σ Z(completion), where `inner` integrates the real cells out of each completion of the discrete ones."""

    inner: Gaussian | Quadrature
    cost: float  # operations per lane

    @property
    def name(self) -> str:
        return self.inner.name

    @staticmethod
    def plan(batch: Batch, budget: float) -> Mixture | Gaussian | Quadrature | None:
        """The engine for a batch with unknown real cells, if it costs at most `budget` in each lane."""
        layout, state = batch.structure.layout, batch.state
        unknown = state.codes < 0
        count = float(np.exp2(np.minimum(np.log2(layout.levels) @ unknown, 200)).mean())
        if unknown.any():
            if layout.parts > 1 or count * batch.structure.work > budget:
                return None
            batch = replace(batch, state=State(np.maximum(state.codes, 0), state.reals))
        inner = Gaussian.plan(batch) or Quadrature.plan(batch)
        if inner is None or count * inner.cost > budget:
            return None
        return Mixture(inner, count * inner.cost) if unknown.any() else inner

    def _listed(self, potentials: Potentials, state: State) -> tuple[Completions, list[slice]]:
        found = state.derived(Mixture, lambda: Completions.of(state, potentials.layout))
        return found, spans(found.count, max(_CELLS // potentials.layout.rows, 16))

    def _inner(self, potentials: Potentials, state: State, weight: np.ndarray, want: Want) -> Expectation:
        return self.inner.expect(potentials, Batch(potentials.structure, state, weight[None]), want)

    def _shares(self, potentials: Potentials, given: State) -> tuple[Expectation, np.ndarray]:
        """Each lane's log Z, and each completion's share of it."""
        listed, cuts = self._listed(potentials, given)
        found = parallel_map(
            lambda cut: self._inner(potentials, listed.take(cut), np.ones(cut.stop - cut.start), Want.LOG_Z), cuts
        )
        scores = np.hstack([np.asarray(answer.log_z)[0] for answer in found])
        log_z = np.logaddexp.reduceat(scores, listed.starts[:-1])
        worst = min(found, key=lambda answer: (answer.reliable, answer.exact))
        largest = [answer.std_error.max() for answer in found if answer.std_error is not None]
        errors = np.full((1, given.lanes), max(largest)) if largest else None
        shares = np.exp(scores - np.maximum(log_z, np.finfo(float).min)[listed.owner])
        return replace(worst, log_z=log_z[None], std_error=errors), shares

    def expect(self, potentials: Potentials, batch: Batch, want: Want) -> Expectation:
        layout, (answer, shares) = potentials.layout, self._shares(potentials, batch.state)
        listed, cuts = self._listed(potentials, batch.state)
        sums, statistics = np.zeros((batch.state.lanes, layout.rows)), np.zeros(batch.structure.size)
        # Squares are taken about a mean of each lane, so that a large offset does not swallow the variance.
        origin = (
            self.inner.maximise(potentials, listed.take(listed.starts[:-1])).reals if Want.MARGINALS in want else None
        )
        for cut in cuts if want != Want.LOG_Z else ():
            owner = listed.owner[cut]
            found = self._inner(potentials, listed.take(cut), batch.weight[0, owner] * shares[cut], want)
            statistics += 0 if found.statistics is None else found.statistics
            if origin is not None and found.moments is not None and found.marginals is not None:
                means = found.moments[0] - origin[:, owner]
                np.add.at(
                    sums, owner, (np.vstack([found.marginals, means, found.moments[1] + means**2]) * shares[cut]).T
                )
        answer = replace(answer, statistics=statistics if Want.STATISTICS in want else None)
        if origin is None:
            return answer
        marginals, means, squares = np.split(sums.T, [layout.columns, layout.columns + layout.reals])
        return replace(
            answer, marginals=marginals, moments=np.array([origin + means, np.maximum(squares - means**2, 0)])
        )

    def maximise(self, potentials: Potentials, given: State) -> State:
        listed, cuts = self._listed(potentials, given)
        best = parallel_map(lambda cut: potentials.score(self.inner.maximise(potentials, listed.take(cut)))[0], cuts)
        return self.inner.maximise(potentials, listed.take(listed.best(np.concatenate(best))))

    def sample(self, potentials: Potentials, given: State, lanes: int, key: Key) -> State:
        """`given` has one lane, or `lanes` of them."""
        listed = self._listed(potentials, given)[0]
        chosen = listed.drawn(self._shares(potentials, given)[1], lanes, key.generator())
        return self.inner.sample(potentials, listed.take(chosen), lanes, key / "reals")
