import numpy as np
import pytest
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import Pipeline

from mrfdsl.sklearn import MarkovRandomField

MIXTURE = """
    const K = 2
    set Item = columns
    var x[Item]: bit
    hidden class: K
    clique (class, x[i]) for i in Item with l2(0.1)
"""
RNG = np.random.default_rng(0)
Y = RNG.integers(0, 3, 300)
X = (RNG.random((300, 12)) < np.where(np.arange(12) // 4 == Y[:, None], 0.9, 0.1)).astype(int)


def test_a_clone_has_the_same_values_and_no_fit():
    estimator = MarkovRandomField(MIXTURE, random_state=0, K=3, restarts=2).fit(X)
    assert clone(estimator).get_params() == estimator.get_params()
    assert not hasattr(clone(estimator), "fit_")


def test_a_search_finds_the_number_of_classes():
    search = GridSearchCV(MarkovRandomField(MIXTURE, random_state=0, restarts=2), {"K": [1, 2, 3]}, cv=2).fit(X)
    assert search.best_params_ == {"K": 3}


def test_hidden_features_feed_a_pipeline():
    pipeline = Pipeline(
        [("mrf", MarkovRandomField(MIXTURE, random_state=0, restarts=2)), ("classifier", LogisticRegression())]
    )
    assert cross_val_score(pipeline.set_params(mrf__K=3), X, Y, cv=2).mean() > 0.95


def test_with_a_target_it_is_a_classifier():
    text = (
        "set Item = columns\ninput x[Item]: real\nvar y: levels\nclique (y)\n"
        "clique (x[i], y) for i in Item with l2(0.5)"
    )
    ours = MarkovRandomField(text, target="y").fit(X, Y)
    theirs = LogisticRegression(alpha=1, tol=1e-10, max_iter=1000).fit(X, Y)
    assert ours.predict_proba(X) == pytest.approx(theirs.predict_proba(X), abs=1e-5)
    assert (ours.predict(X) == theirs.predict(X)).all()
    assert (ours.score(X, Y), ours.classes_.tolist()) == (theirs.score(X, Y), [0, 1, 2])
