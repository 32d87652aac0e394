"""The reference figures for real variables, score matching and NCE.

The double well's values have standard errors of up to 0.016, so other seeds would fail about one run in 200.
"""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import mrfdsl

pd = pytest.importorskip("pandas")

FULL = "set S = columns\nvar x[S]: real\nclique (x[i]) for i in S\nclique (x[i], x[j]) for i, j in pairs(S)"
CENSUS = "age,workclass,fnlwgt,education,years,marital,occupation,relationship,race,sex,gain,loss,hours,country,income"
GRID = Path(__file__).parents[1] / "fixtures" / "gaussian_grid.mrf"


def test_the_deviance_of_the_exam_marks_in_any_units(shared, tmp_path):
    model, marks = shared / "models/gaussian.mrf", pd.read_csv(shared / "data/tables/marks.csv")
    fit = mrfdsl.load(model).fit(marks)
    assert (fit.deviance, fit.df) == (pytest.approx(0.8957, abs=5e-5), 4)
    marks.assign(MECH=marks.MECH + 1e6, ALG=marks.ALG * 1e-6).to_csv(tmp_path / "moved.csv", index=False)
    command = [sys.executable, "-m", "mrfdsl", "fit", model, tmp_path / "moved.csv", "--json"]
    moved = json.loads(subprocess.run(command, capture_output=True, check=True, cwd=tmp_path).stdout)
    assert (moved["deviance"], moved["df"], moved["warnings"]) == (pytest.approx(fit.deviance), 4, [])


@pytest.mark.parametrize("learner", ["moment-matching", "pseudolikelihood", "score-matching"])
def test_a_full_gaussian_gives_the_inverse_sample_covariance(shared, learner):
    cells = pd.read_csv(shared / "data/tables/sachs.csv")
    expected = np.linalg.inv(np.cov(cells.to_numpy().T, bias=True))
    found, scale = mrfdsl.parse(FULL).fit(cells, learner).precision(), np.sqrt(np.diag(expected))
    assert np.abs((found - expected) / np.outer(scale, scale)).max() < 1e-6


@pytest.mark.parametrize("learner", ["score-matching", "nce", "pcd"])
def test_the_double_well_is_recovered(shared, learner):
    path = shared / "models/double_well.mrf"
    brief = {"max_iter": 2500, "batch_size": 500} if learner == "pcd" else {}
    drawn = mrfdsl.load(path).at().sample(100_000, seed=0)
    fit = mrfdsl.load(path, quartic=-0.3, square=-0.5, link=0).fit(dict(drawn), learner, seed=0, **brief)
    assert drawn.exact and fit.theta == pytest.approx([-1, 1, 0.5], abs=0.05)
    assert learner != "nce" or fit.record["log_z"] == pytest.approx(fit.log_z(), abs=0.02)


def test_the_census_by_a_mixed_model(shared):
    logistic = pytest.importorskip("sklearn.linear_model").LogisticRegression(max_iter=1000)
    path = shared / "data/tables/adult.data.gz"
    people = pd.read_csv(path, names=CENSUS.split(","), skipinitialspace=True, na_values="?")
    fit = mrfdsl.load(shared / "models/mixed.mrf").fit(path, names=CENSUS)
    drawn = fit.sample(100_000, seed=0)
    numbers = ["age", "hours"]
    categories = ["education", "marital", "occupation", "sex"]
    assert drawn["z"].mean(0) == pytest.approx(people[numbers].mean().to_numpy(), rel=0.01)
    for name, labels in zip([*categories, "income"], drawn["c"].T, strict=True):
        shares = people[name].value_counts(normalize=True)
        assert [np.mean(labels == label) for label in shares.index] == pytest.approx(shares.to_numpy(), abs=0.02)
    columns = pd.get_dummies(people[categories]).join((people[numbers] - 40) / 10)
    rival = logistic.fit(columns, people.income).score(columns, people.income)
    assert fit.evaluate(path, "income")["accuracy"] == pytest.approx(rival, abs=0.01)


@pytest.mark.parametrize("learner", ["nce", "score-matching"])
def test_nltcs_scores_near_the_exact_fit(shared, learner):
    fit = mrfdsl.load(shared / "models/ising.mrf").fit(shared / "data/twenty/nltcs.train.data", learner, seed=0)
    assert fit.score(shared / "data/twenty/nltcs.test.data")["log_likelihood"] > -6.028409 - 0.05


def test_a_large_grid_needs_no_dense_matrix():
    """One dense matrix of this size would take 65 GB."""
    drawn = mrfdsl.load(GRID).at().sample(32, seed=0, max_memory="1GB")
    fit = mrfdsl.load(GRID, level=0, own=0, link=0).fit({"x": drawn["x"]}, max_memory="1GB")
    level, own, link = fit.theta  # the first two are far better known in their ratio than apart
    assert drawn.exact and (level / own, link) == pytest.approx((2, 1), rel=0.02)
    assert fit.theta == pytest.approx([0.2, 0.1, 1], rel=0.1)
    hidden = np.random.default_rng(0).random((300, 300)) < 0.5
    found = fit.marginals({"x": np.where(hidden, np.nan, drawn["x"][0])}, max_memory="1GB")
    mean, sd = np.array([[own["mean"], own["sd"]] for own in found.values()])[hidden.ravel()].T
    assert found.exact and np.std((drawn["x"][0][hidden] - mean) / sd) == pytest.approx(1, abs=0.03)
