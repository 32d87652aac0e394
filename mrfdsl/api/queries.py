"""Questions about a distribution as a whole: log Z, marginals, joints and the most probable state."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
from scipy import sparse

from mrfdsl.api.answers import Estimate, Findings, Trust
from mrfdsl.api.family import find_variable
from mrfdsl.data import Reading
from mrfdsl.data.coding import Coder
from mrfdsl.errors import OptionError, finite_number, listing, suggestion
from mrfdsl.family.state import State
from mrfdsl.family.structure import Batch, Potentials
from mrfdsl.graph.grounding import Ground
from mrfdsl.inference import gaussian, methods
from mrfdsl.inference.engine import Want
from mrfdsl.resources import require_memory


@dataclass(frozen=True, eq=False)
class Question:
    """A ground model at its parameters, some evidence, and the method to answer with."""

    ground: Ground
    potentials: Potentials
    given: State
    method: methods.Method
    reading: Reading | None  # of the data that gave the inputs

    def expect(self, want: Want) -> tuple[Estimate | None, Findings | None]:
        """log Z with the evidence applied, and the marginals."""
        batch = Batch(self.potentials.structure, self.given, np.ones((self.potentials.layout.parts, 1)))
        found = methods.expect(self.potentials, batch, want, self.method)
        trust = Trust.of(found)
        log_z = None if found.log_z is None else Estimate(found.log_z.sum()).trusting(trust)
        if Want.MARGINALS not in want:
            return log_z, None
        return log_z, self._marginals(found.marginals, found.moments).trusting(trust)

    def _marginals(self, chances: np.ndarray | None, moments: np.ndarray | None) -> Findings:
        layout, names = self.potentials.layout, self.ground.names
        flat, found = iter(() if chances is None else chances[:, 0].tolist()), Findings()
        for placed in self.ground.arrays.values():
            if domains := placed.array.domains:
                labels = [domains.levels(domain) for domain in range(len(domains.table))]
                for name, domain in zip(names[placed.span], self.ground.domain[placed.span].tolist(), strict=True):
                    found[name] = dict(zip(labels[domain], flat, strict=False))
        if moments is not None:
            for name, mean, variance in zip(names[layout.discrete :], *moments[:, :, 0].tolist(), strict=True):
                found[name] = {"mean": mean, "sd": variance**0.5}
        return found

    def joint(self, names: Sequence[str]) -> Findings:
        variables = [find_variable(self.ground, name) for name in names]
        if not variables or len(set(variables)) < len(variables) or max(variables) >= self.potentials.layout.discrete:
            raise OptionError("A joint takes discrete variables, each once, such as a,b.")
        require_memory(
            300 * np.prod(self.potentials.layout.levels[variables], dtype=float),
            "This joint",
            "Ask for fewer variables",
        )
        table, found = methods.joint(self.potentials, self.given, variables, self.method)
        cells = product(*map(self.ground.labels, variables))
        return Findings(zip(cells, table.ravel().tolist(), strict=True)).trusting(Trust.of(found))

    def precision(self) -> sparse.csr_array:
        structure, unknown = self.potentials.structure, np.isnan(self.given.reals)
        if not unknown.any() or not gaussian.is_gaussian(structure, unknown):
            raise OptionError(
                "Only real variables that are jointly Gaussian have a precision matrix, and this model leaves none "
                "unknown, or others. `marginals` and `sample` describe any model."
            )
        deciding = np.flatnonzero(
            gaussian.context(structure)[: structure.layout.discrete] & (self.given.codes[:, 0] < 0)
        )
        if len(deciding):
            raise OptionError(
                "The precision differs with the levels of "
                f"{listing(self.ground.names[v] for v in deciding)}. Give them."
            )
        return gaussian.precision(self.potentials, State(np.maximum(self.given.codes, 0), self.given.reals))

    def most_probable(self) -> Findings:
        draws = methods.most_probable(self.potentials, self.given, self.method)
        values = [
            value for name in self.ground.arrays for value in labels_of(self.ground, draws.state, name)[:, 0].tolist()
        ]
        found = Findings(zip(self.ground.names, values, strict=True)).trusting(Trust.of(draws))
        found.score = float(self.potentials.score(draws.state).sum())
        return found


def unit_diagonal(matrix: sparse.csr_array) -> tuple[sparse.csr_array, np.ndarray]:
    """S M S, and the diagonal of S."""
    scale = matrix.diagonal() ** -0.5
    return sparse.csr_array(matrix * scale * scale[:, None]), scale


def dense(matrix: sparse.csr_array) -> np.ndarray:
    remedy = "Use `precision(sparse=True)`, or `marginals` for the variances"
    require_memory(24.0 * matrix.shape[0] ** 2, "This dense matrix", remedy)
    return matrix.toarray()


def labels_of(ground: Ground, state: State, name: str) -> np.ndarray:
    """The labels or numbers `[variable, lane]` of one array."""
    placed = ground.arrays[name]
    span, domains = placed.span, placed.array.domains
    if domains is None:
        return state.reals[span.start - len(state.codes) : span.stop - len(state.codes)]
    labels = domains.alphabet.labels
    if labels.dtype.kind == "i" and len(labels) and state.codes[span].size > 10**7:
        labels = labels.astype(np.result_type(np.int32, np.min_scalar_type(-np.abs(labels).max())))
    return labels[domains.labels(ground.domain[span, None], state.codes[span]).positions]


def evidence(ground: Ground, blank: State, given: Mapping[str, Any] | None) -> State:
    """`given` holds a value by variable, or an array of them by the name of a whole array.

    None is not given.
    """
    codes, reals = blank.codes.copy(), blank.reals.copy()
    for name, value in (given or {}).items():
        whole = ground.arrays.get(name)
        variables = range(whole.span.start, whole.span.stop) if whole else [find_variable(ground, name)]
        values = np.asarray(value, object).ravel()
        if len(values) != len(variables):
            raise OptionError(
                f"'{name}' has {len(variables):,} variables, and {len(values):,} values were given. "
                f"Name one, such as {ground.names[variables[0]]}."
            )
        for variable, item in zip(variables, values, strict=True):
            if item is None or item != item:
                continue
            if variable < len(codes):
                codes[variable] = _level(ground, variable, item)
            else:
                reals[variable - len(codes)] = _number(ground.names[variable], item)
    return State(codes, reals)


def _level(ground: Ground, variable: int, value: Any) -> int:
    labels = ground.labels(variable)
    level = Coder(tuple(labels), True, frozenset()).code(value)
    if level < 0:
        raise OptionError(
            f"'{value}' is not a value of {ground.names[variable]}. "
            f"It takes {listing(labels, 24)}.{suggestion(value, labels)}"
        )
    return level


def _number(name: str, value: Any) -> float:
    return finite_number(value, f"{name} is real, and '{value}' is not a finite number.")
