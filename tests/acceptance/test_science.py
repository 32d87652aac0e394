"""Published standard errors, learned networks and awkward tables."""

import csv
import json
import subprocess
import sys

import numpy as np
import pytest
from sklearn.covariance import graphical_lasso

import mrfdsl

ALL_PAIRS = "set I = columns\nvar x[I]: levels\nclique (x[i], x[j]) for i, j in pairs(I)"
PAIR = "var a, b: {}\nparam h[2], J\nclique (a, b): h[0] * a + h[1] * b + J * a * b"
CELLS = {"a": np.array([0, 0, 1, 1]), "b": np.array([0, 1, 0, 1])}


def by_name(fit):
    found = fit.estimates()
    return dict(zip(found["name"], zip(found["estimate"], found["std_error"], strict=True), strict=True))


def test_the_survey_matches_r(shared):
    fit = mrfdsl.load(shared / "models/survey.mrf").fit(shared / "data/tables/Substance.dat", weights="count")
    published = [(2.05453, 0.17406), (2.98601, 0.46468), (2.84789, 0.16384)]
    assert np.array(list(by_name(fit).values())[3:]) == pytest.approx(np.array(published), abs=1e-5)
    assert (fit.deviance, fit.df) == pytest.approx((0.37399, 1), abs=1e-5)


def test_the_nltcs_error(shared):
    fit = mrfdsl.load(shared / "models/ising.mrf").fit(shared / "data/twenty/nltcs.train.data")
    assert by_name(fit)["J[0,1]"] == pytest.approx((0.916784, 0.067655), abs=1e-6)


def test_the_reinis_deviances(shared):
    data = shared / "data/tables/Reinis.csv"
    model = "var smoke, systol, mental, phys: levels\nclique (smoke, systol)\nclique (smoke, mental, phys)"
    fit = mrfdsl.parse(model).fit(data, weights="Freq")
    assert (fit.deviance, fit.df) == pytest.approx((3.80, 6), abs=0.005)
    pairs = mrfdsl.parse(ALL_PAIRS).fit(data, weights="Freq", drop="rownames")
    assert pairs.deviance == pytest.approx(47.351, abs=1e-3)


def test_one_map_gets_a_parametric_bootstrap(shared):
    """The seed is fixed. 200 replicates give an error to 5%, so another seed would often miss one by 15%."""
    model = mrfdsl.load(shared / "models/autologistic.mrf")
    fit = model.fit(shared / "data/spatial/hydrocotyle.csv", "pseudolikelihood", seed=0)
    assert fit.std_error_method.startswith("parametric bootstrap")
    assert fit.estimates()["std_error"] == pytest.approx([0.319, 0.015, 0.0361, 0.018], rel=0.15)


def test_the_titanic_had_no_crew_children(shared):
    fit = mrfdsl.parse(ALL_PAIRS).fit(shared / "data/tables/Titanic.csv", weights="Freq", drop="rownames")
    assert fit.converged and fit.unbounded == ["x[Class]=Crew:x[Age]=Child"]
    assert [name for name, (_, error) in by_name(fit).items() if np.isnan(error)] == fit.unbounded
    assert (fit.deviance, fit.df) == pytest.approx((116.588, 10), abs=1e-3)
    assert fit.unbounded[0] in fit.warnings[0] and fit.warnings[0] in fit.summary()


def test_personality_items_cluster_in_their_groups(shared):
    model = mrfdsl.load(shared / "models/sparse_network.mrf")
    fit = model.fit(shared / "data/tables/bfi.csv", columns="A1:O5", seed=0)
    edges = fit.edges()
    within = [a[-3] == b[-3] for a, b in zip(edges["a"], edges["b"], strict=True)]
    assert fit.examples == 2800 and 25 <= len(within) < 300 and sum(within[:20]) >= 16


def test_a_gaussian_lasso_is_the_graphical_lasso(shared):
    z = np.loadtxt(shared / "data/tables/sachs.csv", delimiter=",", skiprows=1)
    z = (z - z.mean(0)) / z.std(0)
    fit = mrfdsl.parse(f"""
        var z[11]: real
        param h[11], d[11] = 1
        param J[pairs(11)] with l1({len(z)} * 0.1)
        clique (z[i]) for i in 11: h[i] * z[i] - d[i] * z[i]^2 / 2
        clique (z[i], z[j]) for i, j in pairs(11): -J[i, j] * z[i] * z[j]
    """).fit(z)
    _, peer = graphical_lasso(z.T @ z / len(z), 0.1, tol=1e-10, enet_tol=1e-12, max_iter=2000)
    precision = fit.params["J"] + np.diag(fit.params["d"])
    assert np.abs(precision - peer).max() < 1e-5 and ((precision == 0) == (peer == 0)).all()


def test_bits_and_spins():
    counts, spins = np.array([40, 10, 20, 30]), {name: 2 * cells - 1 for name, cells in CELLS.items()}
    bit = mrfdsl.parse(PAIR.format("bit")).fit(CELLS, weights=counts)
    spin = mrfdsl.parse(PAIR.format("spin")).fit(spins, weights=counts)
    assert by_name(bit)["J"] == pytest.approx((1.791759, 0.456435), abs=1e-6)
    assert bit.params["h"] == pytest.approx([-0.693147, -1.386294], abs=1e-6)
    assert spin.params["J"] == pytest.approx(0.447940, abs=1e-6)
    assert spin.log_prob(spins) == pytest.approx(bit.log_prob(CELLS))
    with pytest.raises(mrfdsl.Error):
        mrfdsl.parse(PAIR.format("spin")).fit(CELLS)


def test_a_rare_level_survives_folds_and_resamples(tmp_path):
    (tmp_path / "m.mrf").write_text("var a, b: levels\nclique (a)\nclique (b)\nclique (a, b) with l2(auto)")
    (tmp_path / "d.csv").write_text("a,b\n" + "".join(f"{int(k < 2)},{k % 2}\n" for k in range(100)))

    def run(*words):
        command = [sys.executable, "-m", "mrfdsl", *words]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True).stdout

    record = json.loads(run("fit", "m.mrf", "d.csv", "--select=cv", "--bootstrap=200", "--seed=0", "--json"))
    assert record["std_error_method"] == "bootstrap of 200 replicates" and record["strength"] > 0
    rows = list(csv.DictReader(run("show", "m.fit", "--params").splitlines()))
    assert len(rows) == 3 and all(float(row["lower"]) <= float(row["upper"]) for row in rows)


def test_a_diagonal_table_has_no_finite_estimate():
    counts = np.array([5, 0, 0, 5])
    fit = mrfdsl.parse("var a, b: bit\nclique (a, b)").fit(CELLS, weights=counts)
    assert fit.converged and "a=1:b=1" in fit.unbounded and fit.df == 0
    assert np.exp(fit.log_prob(CELLS)) == pytest.approx(counts / 10, abs=1e-9)
    ridged = mrfdsl.parse("var a, b: bit\nclique (a, b) with l2(0.1)").fit(CELLS, weights=counts)
    assert not ridged.unbounded and np.isfinite(ridged.estimates()["std_error"]).all()


@pytest.mark.parametrize("learner", ["moment-matching", "pseudolikelihood"])
def test_agreement_is_not_counted_twice(learner):
    model = mrfdsl.parse("var a, b: bit\nparam J\nclique (a, b): J * (a == b)")
    fit = model.fit(CELLS, learner, weights=np.array([4, 1, 1, 4]))
    assert by_name(fit)["J"] == pytest.approx((np.log(4), 0.791), abs=1e-3)
