"""How sure a fit is: which estimates are not finite, standard errors, and the bootstrap."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from scipy import sparse

from mrfdsl.api.fit import Fit
from mrfdsl.compiler.edges import edge_strengths
from mrfdsl.compiler.effects import reported
from mrfdsl.errors import FitError, LimitError
from mrfdsl.family.structure import Structure
from mrfdsl.graph.grounding import Ground
from mrfdsl.learners import Deterministic, Learner, MomentMatching, Problem
from mrfdsl.learners.curvature import Curvature, Optimum, constant_features
from mrfdsl.learners.moment_matching import exact_cost
from mrfdsl.learners.resampling import Refit, resampled, simulated
from mrfdsl.learners.sandwich import sandwich
from mrfdsl.resources import require_memory, spread

MOST_PARAMETERS, MOST_PARAMETERS_ASKED = 1000, 5000  # of a Hessian
BUDGET = 2e9  # operations that are spent unasked, however quick the fit was
FEWEST_CASES = 10
REPLICATES = 200  # of a parametric bootstrap that was not asked for
_BOOTSTRAP = "--bootstrap N gives some"


def is_exact_likelihood(learner: Learner) -> bool:
    return isinstance(learner, MomentMatching) and learner.engine == learner.positive == "exact"


@dataclass(frozen=True)
class Errors:
    """`findings` has `std_error` and perhaps more. With no `method`, `note` says why there are none."""

    method: str | None = None
    note: str | None = None
    findings: dict[str, np.ndarray] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class Uncertainty:
    fit: Fit
    problem: Problem
    learner: Learner
    wanted: bool | None  # standard errors: at any cost, not at all, or where they are cheap

    @cached_property
    def _reported(self) -> tuple[list[str], sparse.csr_array]:
        return reported(self.fit.family.compiled)

    @cached_property
    def _cost(self) -> float:
        """The operations in one gradient."""
        if is_exact_likelihood(self.learner):
            return exact_cost(self.problem, np.inf)
        return sum(batch.structure.work * batch.lanes for batch in self.problem.batches)

    def _affordable(self, gradients: float) -> bool:
        quick = gradients <= 2 * self.fit.iterations + 20
        return bool(self.wanted) or quick or gradients * self._cost <= BUDGET

    @cached_property
    def _obstacle(self) -> str | None:
        """Why the loss's curvature is not to be had."""
        learner, size, record = self.learner, self.problem.size, self.fit.record
        most = MOST_PARAMETERS_ASKED if self.wanted else MOST_PARAMETERS
        if self.wanted is False or not size:
            return "they were not asked for" if size else "there are no parameters"
        if self.problem.streamed:
            return "the data is larger than the memory that it may take"
        if not isinstance(learner, Deterministic):
            return f"{learner.name} has no formula for them; {_BOOTSTRAP}"
        if isinstance(learner, MomentMatching) and not is_exact_likelihood(learner):
            return f"the likelihood is approximate; {_BOOTSTRAP}"
        if record.get("kept_iteration", record["iterations"]) != record["iterations"]:
            return "the kept parameters are not the optimum"
        if not record["converged"]:
            return "the fit did not converge"
        if size > most:
            remedy = "--errors raises that limit" if size <= MOST_PARAMETERS_ASKED else _BOOTSTRAP
            return f"there are over {most:,} parameters; {remedy}"
        if not self._affordable(size - self.problem.penalty.norms(size).charged.sum()):
            return "they would take much longer than the fit; --errors asks for them"
        return None

    @cached_property
    def _optimum(self) -> Optimum:
        assert isinstance(self.learner, Deterministic)
        return Optimum.of(self.learner, self.problem, self.fit.theta)

    @property
    def curvature(self) -> Curvature | None:
        return None if self._obstacle else self._optimum.curvature

    @cached_property
    def unbounded(self) -> list[str]:
        """The effects that have no finite estimate."""
        if not (curvature := self.curvature):
            constant = np.flatnonzero(constant_features(self.problem))
            return [self.fit.family.features[k] for k in constant]
        if not curvature.unbounded.size:
            return []
        names, effects = self._reported
        moved = curvature.diverging(effects @ self._optimum.outward)
        return [names[k] for k in np.flatnonzero(moved)]

    @cached_property
    def _few(self) -> bool:
        """Whether there are too few cases to show their own spread."""
        cases, problem = self.problem.units()[1].sum(), self.problem
        unpenalised = min(self.fit.family.free_parameters, (~problem.penalty.touches(problem.size)).sum())
        return bool(cases < FEWEST_CASES or cases <= unpenalised)

    def errors(self, replicates: int | None) -> Errors:
        if replicates:
            return self._bootstrap(replicates)
        if self.problem.penalty.sparse and self.wanted is not False:
            return Errors(note=f"a penalty chose which estimates are zero; {_BOOTSTRAP}")
        if not (curvature := self.curvature):
            return Errors(note=self._obstacle)
        effects = self._reported[1] @ self._optimum.outward
        rows = effects @ curvature.finite
        if is_exact_likelihood(self.learner) and self.problem.unmerged is None:
            method, variances = "inverse information", (rows**2).sum(1)
        elif self._few:
            return self._unasked_bootstrap()
        elif self.problem.has_hidden and not self._optimum.sums_out:
            return Errors(note=f"{self.learner.name} has no formula for hidden variables; {_BOOTSTRAP}")
        elif (covariance := sandwich(self._optimum)) is None:
            return Errors(note=f"{self.learner.name} does not give its loss by example; {_BOOTSTRAP}")
        else:
            method, variances = "sandwich", np.maximum((rows @ covariance * rows).sum(1), 0)
        unknown = curvature.moves(effects, curvature.undetermined, curvature.redundant)
        note = "blank where parameters overlap, or the data do not determine them" if unknown.any() else None
        return Errors(method, note, {"std_error": self._blanked(np.where(unknown, np.nan, variances**0.5))})

    def _blanked(self, values: np.ndarray) -> np.ndarray:
        unbounded = set(self.unbounded)
        return np.where([name in unbounded for name in self._reported[0]], np.nan, values)

    def _unasked_bootstrap(self) -> Errors:
        if self.unbounded or not self._affordable(REPLICATES * self.fit.iterations):
            return Errors(note=f"there are too few examples for a sandwich; {_BOOTSTRAP}")
        try:
            found = self._bootstrap(REPLICATES)
        except (FitError, LimitError) as error:
            return Errors(note=f"the parametric bootstrap failed: {error}")
        return Errors(found.method, found.note, {"std_error": found.findings["std_error"]})

    def _bootstrap(self, count: int) -> Errors:
        problem, theta, key = self.problem, self.fit.theta, self.problem.key / "bootstrap"
        require_memory(24.0 * count * problem.size, f"{count:,} bootstrap estimates", "Ask for fewer")
        problems, mixed = simulated(problem, theta, count, key) if self._few else (resampled(problem, count, key), True)
        steps = [
            step
            for step in spread(
                Refit.run, [Refit(self.learner, p, theta, self.fit.findings.get("floors")) for p in problems]
            )
            if step
        ]
        if len(steps) < 2:
            raise FitError(
                "Almost no bootstrap replicate could be fitted. Add an l2 penalty, or leave out --bootstrap."
            )
        estimates = np.array([self._reported[1] @ step.theta.astype(float) for step in steps])
        lower, upper = np.quantile(estimates, [0.025, 0.975], axis=0)
        columns = {"std_error": estimates.std(0, ddof=1), "lower": lower, "upper": upper}
        findings = {name: self._blanked(values) for name, values in columns.items()}
        structure = self._drawn_structure()
        included = sum(edge_strengths(structure, step.theta)[1] != 0 for step in steps)
        unfinished = sum(step.converged is False for step in steps)
        notes = [
            f"{count - len(steps):,} more could not be fitted" * (len(steps) < count),
            f"{unfinished:,} of them did not converge" * bool(unfinished),
            "the chains that drew them did not mix" * (not mixed),
        ]
        return Errors(
            f"{'parametric ' * self._few}bootstrap of {len(steps):,} replicates",
            "; ".join(filter(None, notes)) or None,
            findings | {"edge_inclusion": np.asarray(included) / len(steps)},
        )

    def _drawn_structure(self) -> Structure:
        """The one whose edges a fit lists: that of the first example, where they differ."""
        if not self.problem.conditional:
            return self.problem.batches[0].structure
        family = self.fit.family
        return family.compiled.structure(Ground.first(family.read(None, {}).shards[0].ground.binding))
