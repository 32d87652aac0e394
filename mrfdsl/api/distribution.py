"""A model at given parameters: the object that answers questions."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from mrfdsl.api import exchange, sampling
from mrfdsl.api.answers import Estimate, Findings, Samples, Trust
from mrfdsl.api.family import Examples, Family
from mrfdsl.api.options import DATA_OPTIONS, METHOD_OPTIONS, chosen_seed, limited, refuse_others, take
from mrfdsl.api.prediction import Prediction
from mrfdsl.api.presentation import Shown
from mrfdsl.api.queries import Question, dense, evidence, unit_diagonal
from mrfdsl.api.scoring import Scores
from mrfdsl.api.settings import numbers
from mrfdsl.compiler.effects import reported
from mrfdsl.data import Columns, split_names
from mrfdsl.errors import OptionError, listing, suggestion
from mrfdsl.family.cache import Cache
from mrfdsl.family.structure import Batch, Structure
from mrfdsl.graph.grounding import Ground
from mrfdsl.inference import methods
from mrfdsl.inference.engine import Expectation, Want
from mrfdsl.inference.keys import Key
from mrfdsl.inference.propriety import require_proper
lazy from mrfdsl.api.model import Model


@dataclass(frozen=True, eq=False, repr=False)
class Distribution(Shown):
    """Every query takes `method`, `seed` and that method's options, the data options, `threads` and `max_memory`.

    Where a query takes `data` but no examples, that data supplies inputs and sizes.
    """

    family: Family
    theta: np.ndarray
    rates: np.ndarray | None = None  # each level's share in the training data, where annealing starts

    @cached_property
    def params(self) -> dict[str, Any]:
        """Each parameter and learned table, shaped as declared. Over `pairs(S)` it is a symmetric matrix."""
        return {name: parameter.shown(self.theta) for name, parameter in self.family.compiled.parameters.items()}

    def at(self, **values: Any) -> Distribution:
        """The same model, with other values for some parameters."""
        compiled, theta = self.family.compiled, self.theta.copy()
        for name, value in values.items():
            if name not in compiled.parameters:
                known = compiled.parameters
                raise OptionError(
                    f"The model has no parameter '{name}'. It has {listing(known) or 'none'}.{suggestion(name, known)}"
                )
            theta[compiled.parameters[name].span] = compiled.entries(name, numbers(name, value))
        return Distribution(self.family, theta, self.rates)

    @limited
    def tables(self, data: Any = None, **options: Any) -> dict[tuple[str, ...], np.ndarray]:
        """The log-potential of each scope of discrete variables, with an axis for each.

        Cliques on one scope add up.
        """
        return exchange.clique_tables(self.family.compiled, self._ground(data, options)[0], self.theta)

    @limited
    def table_cells(self, data: Any = None, **options: Any) -> Columns:
        """`tables` as the columns `clique`, `cell` and `log_potential`."""
        ground = self._ground(data, options)[0]
        return exchange.table_cells(ground, exchange.clique_tables(self.family.compiled, ground, self.theta))

    def estimates(self, most: int | None = None) -> Columns | None:
        """The columns `name`, `estimate` and `std_error`; or None, rather than many more rows than `most`.

        Learned tables appear as effects against each variable's first level.
        """
        if most is not None and len(self.theta) > 4 * most:
            return None
        names, matrix = reported(self.family.compiled)
        if most is not None and len(names) > most:
            return None
        return Columns(
            name=np.array(names, object), estimate=matrix @ self.theta, std_error=np.full(len(names), np.nan)
        )

    def as_model(self) -> Model:
        """The model, with these values for the starting ones of its parameters."""
        compiled = self.family.compiled
        starts = {
            name: self.theta[p.span].reshape(p.shape) for name, p in compiled.parameters.items() if p.keys is None
        }
        return Model(replace(compiled.binding, settings={**compiled.binding.settings, **starts}))

    def read_evidence(self, path: str | os.PathLike[str]) -> dict[str, Any]:
        """A UAI evidence file, as `given` takes it."""
        return exchange.read_evidence(Path(path), self.family.ground)

    @limited
    def log_z(self, given: Mapping[str, Any] | None = None, data: Any = None, **options: Any) -> Estimate:
        """ln Z, over the states that agree with `given`."""
        return self._question(given, data, options).expect(Want.LOG_Z)[0]  # type: ignore[return-value]

    @limited
    def marginals(self, given: Mapping[str, Any] | None = None, data: Any = None, **options: Any) -> Findings:
        """By variable, the probability of each label; for a real variable, its `mean` and `sd`."""
        return self._question(given, data, options).expect(Want.MARGINALS)[1]  # type: ignore[return-value]

    @limited
    def joint(
        self, variables: str | Sequence[str], given: Mapping[str, Any] | None = None, data: Any = None, **options: Any
    ) -> Findings:
        """The probability of each tuple of labels of a few variables."""
        return self._question(given, data, options).joint(_names(variables))

    @limited
    def map(self, given: Mapping[str, Any] | None = None, data: Any = None, **options: Any) -> Findings:
        """The most probable state, with its summed potentials as `.score`."""
        return self._question(given, data, options).most_probable()

    @limited
    def query(
        self,
        given: Mapping[str, Any] | None = None,
        data: Any = None,
        joint: str | Sequence[str] = (),
        map: bool = False,
        **options: Any,
    ) -> dict[str, Any]:
        """log Z and the marginals, and more if asked: the keys of `mrfdsl query --json`."""
        question = self._question(given, data, options)
        log_z, marginals = question.expect(Want.LOG_Z | Want.MARGINALS)
        answer: dict[str, Any] = {"log_z": log_z, "marginals": marginals}
        if joint:
            answer["joint"] = question.joint(_names(joint))
        if map:
            answer["map"] = question.most_probable()
        trust = Trust.of(*(found.trust for found in answer.values()))
        return {**answer, **({"map_score": answer["map"].score} if map else {}), **vars(trust)}

    @limited
    def precision(
        self, given: Mapping[str, Any] | None = None, data: Any = None, sparse: bool = False, **options: Any
    ) -> Any:
        """The inverse covariance of the real variables that are not given, in the order of `family.variables`.

        They must be jointly Gaussian given the rest. With `sparse`, it is a SciPy array.
        """
        matrix = self._question(given, data, options).precision()
        return matrix if sparse else dense(matrix)

    @limited
    def covariance(self, given: Mapping[str, Any] | None = None, data: Any = None, **options: Any) -> np.ndarray:
        """The inverse of `precision`. For the variances alone, `marginals` needs no dense matrix."""
        scaled, scale = unit_diagonal(self.precision(given, data, True, **options))
        return np.linalg.inv(dense(scaled)) * scale * scale[:, None]

    @limited
    def partial_correlations(
        self, given: Mapping[str, Any] | None = None, data: Any = None, sparse: bool = False, **options: Any
    ) -> Any:
        """−Q_ij / √(Q_ii Q_jj) for the `precision` Q: the correlation of two variables given all the others."""
        matrix = -unit_diagonal(self.precision(given, data, True, **options))[0]
        matrix.setdiag(1)
        return matrix if sparse else dense(matrix)

    @limited
    def sample(
        self,
        n: int = 1,
        given: Mapping[str, Any] | None = None,
        data: Any = None,
        seed: int | None = None,
        **options: Any,
    ) -> Samples:
        """Independent draws: exact where that is tractable, and otherwise one Markov chain each."""
        seed = chosen_seed(seed)
        samples = sampling.sample(
            self._question(given, data, {**options, "seed": seed}), n, self.family.reading_options
        )
        samples.seed = seed
        return samples

    @limited
    def log_prob(self, data: Any, **options: Any) -> np.ndarray:
        """ln p of each example, with its hidden variables and missing cells summed out."""
        return self.scores(data, **options).log_prob

    @limited
    def log_score(self, data: Any, **options: Any) -> np.ndarray:
        """`log_prob` without the term ln Z."""
        return self.scores(data, **options).log_score

    @limited
    def score(self, data: Any, unnormalized: bool = False, **options: Any) -> dict[str, Any]:
        """The mean log-likelihood and pseudo-log-likelihood: the keys of `mrfdsl score --json`."""
        return self.scores(data, **options).summary(unnormalized)

    @limited
    def predict(
        self, data: Any, target: str | Sequence[str] = (), proba: bool = False, decode: str = "joint", **options: Any
    ) -> Any:
        """The data in the form that it came in, with its absent cells, and the `target`, filled in."""
        return self.prediction(data, target, decode, **options).filled(proba)

    @limited
    def predict_proba(self, data: Any, target: str | Sequence[str] = (), **options: Any) -> dict[str, Any]:
        """For each array with unknown cells, the probabilities `[example, element…, label]`."""
        return self.prediction(data, target, **options).probabilities()

    @limited
    def evaluate(self, data: Any, target: str | Sequence[str], decode: str = "joint", **options: Any) -> dict[str, Any]:
        """Hide `target`, predict it, and report how well: the keys of `mrfdsl predict --target --json`."""
        return self.prediction(data, target, decode, **options).evaluation()

    @limited
    def transform(self, data: Any, **options: Any) -> Any:
        """The hidden variables' probabilities, `[example, feature]`."""
        return self.prediction(data, **options).features()

    def prediction(
        self, data: Any, target: str | Sequence[str] = (), decode: str = "joint", **options: Any
    ) -> Prediction:
        """What `predict` and `evaluate` both rest on, for a caller that wants both."""
        method = self._method(options)
        examples = self.family.read(data, options, optional=True, target=_names(target))
        structure = examples.shards[0].batch.structure
        precision = float if structure.layout.reals else structure.precision
        return Prediction(examples, self.theta.astype(precision), method, _names(target), decode)

    @limited
    def export(self, path: str | os.PathLike[str], data: Any = None, **options: Any) -> None:
        """Write a `.uai` model or a `.graphml` factor graph."""
        exchange.export(Path(path), *self._ground(data, options), self.theta)

    def __repr__(self) -> str:
        source = self.family.compiled.binding.program.source
        return f"<Distribution of {source.name}: {len(self.theta):,} features>"

    def _method(self, options: Mapping[str, Any]) -> methods.Method:
        refuse_others(options, *METHOD_OPTIONS, *DATA_OPTIONS)
        own = take(options, METHOD_OPTIONS)
        return methods.Method(own.pop("method", "auto"), Key(chosen_seed(own.pop("seed", 0))), **own)

    def _rated(self, method: methods.Method, structure: Structure) -> methods.Method:
        suits = self.rates is not None and len(self.rates) == structure.layout.columns
        return replace(method, rates=self.rates) if suits else method

    def _ground(self, data: Any, options: Mapping[str, Any]) -> tuple[Ground, Structure]:
        refuse_others(options, *METHOD_OPTIONS, *DATA_OPTIONS)
        return self._together(self.family.read(data, options, optional=True))

    def _together(self, examples: Examples) -> tuple[Ground, Structure]:
        ground, (first, *others) = examples.ground, examples.shards
        return ground, self.family.compiled.structure(ground) if others else first.batch.structure

    def _question(self, given: Mapping[str, Any] | None, data: Any, options: Mapping[str, Any]) -> Question:
        method, examples = self._method(options), self.family.read(data, options, optional=True)
        ground, structure = self._together(examples)
        known = evidence(ground, structure.layout.blank(), given)
        potentials = structure.at(self._theta_for(structure))
        require_proper(potentials, known)
        return Question(ground, potentials, known, self._rated(method, structure), examples.reading)

    def _theta_for(self, structure: Structure) -> np.ndarray:
        single = structure.has_pairs and not structure.layout.reals
        return self.theta.astype(structure.precision if single else float, copy=False)

    @cached_property
    def _normalisers(self) -> Cache:
        return Cache()

    def scores(self, data: Any, **options: Any) -> Scores:
        """What `log_prob` and `score` both rest on, for a caller that wants both."""
        method = self._method(options)

        def normaliser(blank: Batch) -> Expectation:
            structure = blank.structure

            def find() -> Expectation:
                return methods.expect(
                    structure.at(self._theta_for(structure)), blank, Want.LOG_Z, self._rated(method, structure)
                )

            lasting = not self.family.compiled.binding.conditional and not self.family.compiled.binding.schema.open_sets
            return self._normalisers(tuple(sorted(take(options, METHOD_OPTIONS).items())), find) if lasting else find()

        return Scores(self.family.read(data, options), self.theta, method, normaliser)


def _names(names: str | Sequence[str] | None) -> list[str]:
    return split_names(names) if isinstance(names, str) else list(names or ())
