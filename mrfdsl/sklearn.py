"""Any model as a scikit-learn estimator. This needs the extra `sklearn`."""

import os
from collections.abc import Mapping
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

import mrfdsl
from mrfdsl.data.sources import is_frame, is_sentences
from mrfdsl.errors import OptionError


class MarkovRandomField(TransformerMixin, BaseEstimator):
    """`model` is a `Model`, a model's file or its text.

    Other keywords are the model's sets and constants, or else options of `Model.fit`. All of them can be
    searched over: `GridSearchCV(MarkovRandomField("rbm.mrf"), {"K": [20, 100], "k": [1, 3]})`.
    With `target`, `y` holds that variable, `predict` gives it and `score` is its accuracy.
    """

    def __init__(
        self,
        model: Any,
        learner: Any = "auto",
        target: str | None = None,
        random_state: int | None = None,
        **values: Any,
    ) -> None:
        self.model = model
        self.learner = learner
        self.target = target
        self.random_state = random_state
        self._values = values

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return {**super().get_params(deep=False), **self._values}

    def set_params(self, **params: Any) -> MarkovRandomField:
        own = {name: params.pop(name) for name in super().get_params(deep=False) if name in params}
        self.__dict__.update(own, _values={**self._values, **params})
        return self

    def _model(self) -> mrfdsl.Model:
        if isinstance(self.model, mrfdsl.Model):
            return self.model
        is_file = isinstance(self.model, os.PathLike) or "\n" not in self.model
        return mrfdsl.load(self.model) if is_file else mrfdsl.parse(self.model)

    def _data(self, x: Any, y: Any = None) -> Any:
        """`x` and `y` as one of the forms that a model reads."""
        if self.target is None:
            return x
        if is_sentences(x):
            return x if y is None else (x, y)
        if is_frame(x):
            x = {str(name): np.asarray(x[name]) for name in x.columns}
        elif not isinstance(x, Mapping):
            others = [d.name for d in self._model().binding.declared("var", "input") if d.name != self.target]
            if len(others) != 1:
                raise OptionError(
                    f"An array can fill one name beside the target, and this model has {len(others)}. Pass a frame."
                )
            x = {others[0]: x}
        return x if y is None else {**x, self.target: np.asarray(y)}

    def fit(self, x: Any, y: Any = None, sample_weight: Any = None) -> MarkovRandomField:
        model = self._model()
        settings = {name: value for name, value in self._values.items() if name in model.binding.program.declarations}
        options = {"weights": sample_weight} | {
            name: value for name, value in self._values.items() if name not in settings
        }
        self.fit_ = model.set(**settings).fit(self._data(x, y), self.learner, seed=self.random_state, **options)
        binding = self.fit_.family.compiled.binding
        for declaration in binding.declared("var"):
            if declaration.name == self.target and (domains := binding.domains(declaration)):
                self.classes_ = domains.alphabet.labels
        return self

    def _fit(self) -> mrfdsl.Fit:
        check_is_fitted(self)
        return self.fit_

    def transform(self, x: Any) -> Any:
        """The probabilities of the hidden variables."""
        return self._fit().transform(self._data(x))

    def predict(self, x: Any) -> Any:
        """The target or, with none, `x` with its missing cells filled in."""
        filled = self._fit().predict(self._data(x))
        return filled[self.target] if self.target and isinstance(filled, Mapping) else filled

    @available_if(lambda self: self.target is not None)
    def predict_proba(self, x: Any) -> Any:
        return self._fit().predict_proba(self._data(x))[str(self.target)]

    def score_samples(self, x: Any) -> np.ndarray:
        """The log-likelihood of each example."""
        return self._fit().log_prob(self._data(x))

    def score(self, x: Any, y: Any = None) -> float:
        if self.target is None:
            return float(self.score_samples(x).mean())
        found = self._fit().evaluate(self._data(x, y), self.target)
        return found["accuracy"] if "accuracy" in found else -found["rmse"]
