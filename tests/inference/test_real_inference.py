"""Inference over real variables, against closed forms and SciPy's quadrature.

Sampled answers are allowed five standard errors: under other seeds, each check would fail less than once in
10⁵ runs.
"""

import numpy as np
import pytest
from scipy import integrate, special, stats

import mrfdsl
from mrfdsl.inference.cholesky import Pattern

CHAIN = """
const N = 5
var x[N]: real
param b[N]
clique (x[i]) for i in N: b[i] * x[i] - x[i]^2 / 2
clique (x[i], x[i + 1]) for i in N: -0.8 * (x[i] - x[i + 1])^2
"""
MIXED = "var x: real\nvar c: bit\nclique (x, c): -(x - 3 * c)^2 * (1 + c)"
WELL = "var x, y: real\nclique (x, y): -x^4 + x^2 - y^4 + y^2 + 0.5 * x * y"


def chain(size):
    bias, steps = np.random.default_rng(0).normal(size=size), np.diff(np.eye(size), axis=0)
    return mrfdsl.parse(CHAIN, N=size).at(b=bias), np.eye(size) + 1.6 * steps.T @ steps, bias


def moments(marginals):
    return np.array([[found["mean"], found["sd"]] for found in marginals.values() if "sd" in found]).T


@pytest.mark.parametrize("size", [6, 220])
def test_cholesky_agrees_with_numpy_dense_or_sparse(size):
    rng = np.random.default_rng(0)
    rows, columns = np.nonzero(np.tril(rng.random((size, size)) < 4 / size, -1))
    pattern, entries = Pattern(size, rows, columns), rng.normal(size=len(rows)) * (np.arange(len(rows)) % 5 > 0)
    diagonal, sides = rng.uniform(9, 12, size), rng.normal(size=(size, 3))
    matrix, factor = pattern.matrix(diagonal, entries).toarray(), pattern.factorise(diagonal, entries)
    inverse = np.linalg.inv(matrix)
    assert factor.log_pivots.sum() == pytest.approx(np.linalg.slogdet(matrix)[1])
    assert factor.solve(sides) == pytest.approx(inverse @ sides)
    assert np.concatenate(factor.inverse()) == pytest.approx(np.append(np.diag(inverse), inverse[rows, columns]))
    root = factor.solve(np.zeros((size, size)), np.eye(size))
    assert np.allclose(root @ root.T, inverse)
    assert pattern.factorise(diagonal / 100, entries) is None


@pytest.mark.parametrize("size", [5, 400])
def test_a_gaussian_is_conditioned_exactly(size):
    model, precision, bias = chain(size)
    free = np.arange(size) % 7 != 1
    covariance, pull = np.linalg.inv(precision[free][:, free]), bias[free] - 2 * precision[free][:, ~free].sum(1)
    known = 2 * bias[~free].sum() - 2 * precision[~free][:, ~free].sum()
    given = {"x": np.where(free, np.nan, 2)}
    found = model.query(given, map=True)
    assert (found["method"], found["exact"]) == ("gaussian", True)
    volume = np.linalg.slogdet(2 * np.pi * covariance)[1]
    assert found["log_z"] == pytest.approx(known + (pull @ covariance @ pull + volume) / 2)
    assert np.allclose(moments(found["marginals"])[:, free], [covariance @ pull, np.sqrt(np.diag(covariance))])
    assert np.allclose(np.array(list(found["map"].values()))[free], covariance @ pull)
    assert np.allclose(model.covariance(given), covariance)


def test_precision_partial_correlations_and_samples():
    model, precision, bias = chain(5)
    covariance, scale = np.linalg.inv(precision), np.sqrt(np.diag(precision))
    assert np.allclose(model.precision(), precision)
    assert np.allclose(model.partial_correlations(), 2 * np.eye(5) - precision / np.outer(scale, scale))
    for options in ({}, {"method": "gibbs", "sweeps": 60}):
        drawn = model.sample(20_000, seed=0, **options)["x"]
        assert np.allclose(drawn.mean(0), covariance @ bias, atol=0.025)
        assert np.allclose(np.cov(drawn.T), covariance, atol=0.025)


def test_each_pattern_of_missing_cells_is_summed_out():
    (model, precision, bias), rng = chain(5), np.random.default_rng(1)
    rows, covariance = np.where(rng.random((60, 5)) < 0.3, np.nan, rng.normal(size=(60, 5))), np.linalg.inv(precision)
    rows[:, 0] = 1
    expected = [
        stats.multivariate_normal((covariance @ bias)[seen], covariance[seen][:, seen]).logpdf(row[seen])
        for row, seen in zip(rows, ~np.isnan(rows), strict=True)
    ]
    assert model.log_prob({"x": rows}) == pytest.approx(expected)


def test_cells_that_are_gaussian_only_given_the_others():
    model = mrfdsl.parse("var x, y: real\nclique (x, y): -y^4 - (1 + y^2) * (x - y)^2 / 2").at()
    found = model.marginals({"y": 2})
    assert found.method == "gaussian"
    assert found["x"] == pytest.approx({"mean": 2, "sd": 5**-0.5})
    with pytest.raises(mrfdsl.Error, match="jointly Gaussian"):
        model.precision()


@pytest.mark.parametrize(("method", "tolerance"), [("auto", 1e-9), ("gibbs", 0.1)])
def test_a_mixture_of_gaussians(method, tolerance):
    model, masses = mrfdsl.parse(MIXED).at(), np.sqrt([np.pi, np.pi / 2])
    found, share = model.query(method=method), masses[1] / masses.sum()
    assert found["log_z"] == pytest.approx(np.log(masses.sum()), abs=tolerance)
    assert found["marginals"]["c"][1] == pytest.approx(share, abs=tolerance)
    sd = np.sqrt(9 * share * (1 - share) + (1 - share) / 2 + share / 4)
    assert found["marginals"]["x"] == pytest.approx({"mean": 3 * share, "sd": sd}, abs=2 * tolerance)
    with pytest.raises(mrfdsl.Error, match="levels of c"):
        model.precision()


@pytest.mark.parametrize(
    ("lines", "log_z"),
    [
        ("clique (x): -log(1 + x^2)", np.log(np.pi)),
        ("clique (x): x - exp(x)", 0),
        ("clique (x): -abs(x)", np.log(2)),
        ("clique (x): 2 * log(x) - x / 2", np.log(16)),
        ("require x > 0\nclique (x): -2 * x", -np.log(2)),
        ("clique (x): -(x * 1e6)^4", np.log(2e-6 * special.gamma(1.25))),
    ],
)
def test_quadrature_finds_the_density(lines, log_z):
    assert mrfdsl.parse(f"var x: real\n{lines}").at().log_z() == pytest.approx(log_z, abs=1e-5)


@pytest.mark.parametrize("options", [{}, {"method": "gibbs", "sweeps": 80}])
def test_draws_of_a_double_well(options):
    def integral(function):
        def integrand(x, y):
            return function(x, y) * np.exp(-(x**4) + x**2 - y**4 + y**2 + x * y / 2)

        return integrate.dblquad(integrand, -4, 4, -4, 4, epsabs=1e-7)[0]

    model, total = mrfdsl.parse(WELL).at(), integral(lambda x, y: 1)
    assert model.log_z() == pytest.approx(np.log(total))
    drawn = model.sample(20_000, seed=0, **options)
    for feature in (lambda x, y: x * y, lambda x, y: x**4):
        values = feature(drawn["x"], drawn["y"])
        assert abs(values.mean() - integral(feature) / total) < 5 * stats.sem(values)


def test_annealing_in_more_dimensions_than_a_grid_has():
    source = "var x[6]: real\nrequire x[i] > 0 for i in 6\nclique (x[i]) for i in 6: -2 * x[i]"
    model = mrfdsl.parse(source).at()
    found, drawn = model.log_z(steps=64, chains=4096), model.sample(2000, seed=0, sweeps=100)["x"]
    assert found.method == "ais" and abs(found + 6 * np.log(2)) < 5 * found.std_error < 0.5
    assert drawn.min() > 0 and abs(drawn.mean() - 0.5) < 5 * stats.sem(drawn.ravel())


@pytest.mark.parametrize(
    "potential",
    ["-x^2", "-(x - y)^2", "-x^2 - y^2 + 3 * x * y", "x^3 - y^2", "-x^4 - y^4 + 3 * x^2 * y^2", "-x^2 - c * y^2"],
)
def test_an_improper_density_refuses_to_sample_or_score(potential):
    model = mrfdsl.parse(f"var x, y: real\nvar c: bit\nclique (x, y, c): {potential}").at()
    for question in (model.sample, model.log_z, lambda: model.score({"x": [1.0], "y": [2.0], "c": [1]})):
        with pytest.raises(mrfdsl.Error, match="improper"):
            question()


def test_evidence_can_make_a_density_proper():
    model = mrfdsl.parse("var x, y: real\nclique (x, y): -(x - y)^2 / 2").at()
    assert model.marginals({"x": 3})["y"] == pytest.approx({"mean": 3, "sd": 1})


@pytest.mark.parametrize("method", ["bp", "mean-field", "importance", "junction-tree"])
def test_discrete_methods_refuse_real_variables(method):
    with pytest.raises(mrfdsl.Error, match="Use"):
        mrfdsl.parse(MIXED).at().marginals(method=method)
