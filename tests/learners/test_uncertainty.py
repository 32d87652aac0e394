"""Standard errors against closed forms, the bootstrap, and estimates that are not finite."""

import pickle

import numpy as np
import pytest
from learners.test_sparsity import ISING, chain

import mrfdsl
from mrfdsl.api import uncertainty

COIN = "var a: bit\nparam h\nclique (a): h * a"
PAIR = "var a, b: bit\nclique (a, b)"
LOGISTIC = "input u: real\ninput g: bit\nvar y: bit\nparam a, b, c\nclique (y): (a + b * u + c * g) * y"


def errors(fit):
    return fit.estimates()["std_error"]


def test_the_pseudolikelihood_sandwich():
    x = chain(3, 300)
    fit = mrfdsl.parse(ISING.format("l2(0)")).fit(x, "pseudolikelihood")
    design = np.zeros((300, 3, 6))
    design[:, range(3), range(3)] = 1
    for k, (i, j) in enumerate([(0, 1), (0, 2), (1, 2)]):
        design[:, i, 3 + k], design[:, j, 3 + k] = x[:, j], x[:, i]
    p = 1 / (1 + np.exp(-design @ fit.theta))
    bread = np.linalg.inv(np.einsum("nv,nvk,nvl->kl", p * (1 - p), design, design))
    scores = np.einsum("nv,nvk->nk", x - p, design) @ bread
    assert errors(fit) == pytest.approx(np.sqrt((scores**2).sum(0)), rel=1e-4)


def test_fractional_weights_get_a_sandwich():
    a, weights = chain(1, 50)[:, 0], np.random.default_rng(1).uniform(0.1, 2, 50)
    fit, p = mrfdsl.parse(COIN).fit({"a": a}, weights=weights), np.average(a, weights=weights)
    assert fit.std_error_method == "sandwich"
    assert errors(fit)[0] == pytest.approx(np.linalg.norm(weights * (a - p)) / weights.sum() / p / (1 - p), 1e-4)


@pytest.mark.parametrize(("learner", "slack"), [("moment-matching", 1e-4), ("pseudolikelihood", 0.1)])
def test_missing_cells_add_no_information_on_the_odds_ratio(learner, slack):
    """Draws of the missing cells move the error by about 2%: a false failure is under 1e-4."""
    a, b = np.repeat([[0, 0, 1, 1, 0, 1], [0, 1, 0, 1, np.nan, np.nan]], [40, 10, 20, 30, 50, 50], 1)
    fit = mrfdsl.parse(PAIR).fit({"a": a, "b": b}, learner, seed=0)
    assert errors(fit)[2] == pytest.approx(np.sqrt(1 / 40 + 1 / 10 + 1 / 20 + 1 / 30), rel=slack)


@pytest.mark.parametrize("learner", ["moment-matching", "pseudolikelihood", "score-matching", "nce"])
def test_a_gaussian_far_from_the_origin(learner):
    """Var(−1 / 2σ²) = 1 / (2nσ⁴). A sandwich strays by 3% and NCE is a little less efficient: under 1e-3."""
    z = np.random.default_rng(0).normal(1e5, 3, 4000)
    fit = mrfdsl.parse("var z: real\nclique (z)").fit({"z": z}, learner, seed=0)
    slack = 1e-4 if learner == "moment-matching" else 0.2
    assert not fit.unbounded and errors(fit)[1] == pytest.approx((2 * 4000 * z.var() ** 2) ** -0.5, rel=slack)


def test_logistic_regression_and_its_separation():
    rng = np.random.default_rng(0)
    u, g = rng.normal(50, 10, 200), rng.integers(0, 2, 200)
    y, model = (rng.logistic(size=200) < (u - 50) / 10).astype(int), mrfdsl.parse(LOGISTIC)
    fit, design = model.fit({"u": u, "g": g, "y": y}), np.column_stack([np.ones(200), u, g])
    p = 1 / (1 + np.exp(-design @ fit.theta))
    assert errors(fit) == pytest.approx(np.diag(np.linalg.inv(design.T * p * (1 - p) @ design)) ** 0.5, 1e-4)
    partly = model.fit({"u": u, "g": g, "y": y | g})
    assert partly.converged and partly.unbounded == ["c"] and np.isnan(errors(partly)).tolist() == [0, 0, 1]
    wholly = model.fit({"u": u, "g": g, "y": (u > 50).astype(int)})
    assert wholly.converged and {"a", "b"} <= set(wholly.unbounded)


@pytest.mark.parametrize("learner", ["moment-matching", "pseudolikelihood"])
def test_no_finite_estimate_though_no_margin_is_empty(learner):
    """Haberman's table, in which only two opposite corners are empty."""
    a, b, c = np.indices((2, 2, 2)).reshape(3, 8)
    model = mrfdsl.parse("var a, b, c: bit\nclique (a, b)\nclique (a, c)\nclique (b, c)")
    fit = model.fit({"a": a, "b": b, "c": c}, learner, weights=np.array([0, 3, 4, 5, 6, 7, 8, 0]))
    assert fit.converged and len(fit.unbounded) == 6 and np.isnan(errors(fit)).all()
    assert fit.df == (0 if learner == "moment-matching" else None)


@pytest.mark.parametrize("variables", [4, 64])
def test_a_constant_column_is_named_at_any_size(variables):
    x = chain(variables, 300)
    x[:, 1] = 1
    fit = mrfdsl.parse(ISING.format("l2(1)")).fit(x, "pseudolikelihood")
    assert fit.converged and fit.unbounded == ["h[1]"] and "h[1]" in fit.warnings[0]


def test_a_rare_cell_is_not_unbounded():
    counts = np.array([1, 10**6, 10**6, 10**6])
    fit = mrfdsl.parse(PAIR).fit({"a": [0, 0, 1, 1], "b": [0, 1, 0, 1]}, weights=counts)
    assert not fit.unbounded and errors(fit)[2] == pytest.approx(1, rel=1e-2)


def test_a_forbidden_cell_is_not_unbounded():
    fit = mrfdsl.parse(f"{PAIR}\nrequire a + b < 2").fit({"a": [0, 0, 1], "b": [0, 1, 0]}, weights=np.full(3, 8))
    assert not fit.unbounded and fit.df == 0
    assert errors(fit) == pytest.approx([0.5, 0.5, np.nan], rel=1e-4, nan_ok=True)


def test_a_hidden_variable_that_adds_nothing_leaves_its_errors_blank():
    model = mrfdsl.parse("var a, b: bit\nhidden c: bit\nparam h\nclique (a): h * a\nclique (b, c)")
    fit = model.fit({"a": [0, 0, 1, 1], "b": [0, 1, 0, 1]}, weights=np.array([30, 20, 30, 20]), seed=0)
    assert errors(fit)[0] == pytest.approx(0.2, rel=1e-4) and np.isnan(errors(fit)[1:]).all()
    assert not fit.unbounded and fit.df == 1


def test_the_bootstrap_gives_intervals_and_inclusion_rates(monkeypatch):
    """With 150 replicates an error is good to 6%, so 25% fails once in 10,000 seeds."""
    x, run = chain(4, 500), uncertainty.spread
    monkeypatch.setattr(uncertainty, "spread", lambda *task: run(*pickle.loads(pickle.dumps(task))))
    plain, drawn = (mrfdsl.parse(PAIR).fit({"a": x[:, 0], "b": x[:, 1]}, bootstrap=n, seed=0) for n in (None, 150))
    columns = drawn.estimates()
    assert list(columns) == ["name", "estimate", "std_error", "lower", "upper"]
    assert errors(drawn) == pytest.approx(errors(plain), rel=0.25)
    assert ((columns["lower"] < columns["estimate"]) & (columns["estimate"] < columns["upper"])).all()
    rates = mrfdsl.parse(ISING.format("l1(auto)")).fit(x, bootstrap=30, seed=0).findings["edge_inclusion"]
    assert (rates == 1).sum() == 3 and np.sort(rates)[:3].mean() < 0.5


@pytest.mark.parametrize(
    ("penalty", "options", "reason"),
    [
        ("l1(1)", {}, "a penalty chose"),
        ("l2(1)", {"learner": "pcd", "max_iter": 5}, "pcd has no formula"),
        ("l2(1)", {"max_iter": 1}, "did not converge"),
        ("l2(1)", {"errors": False}, "not asked for"),
    ],
)
def test_blank_errors_have_a_reason(penalty, options, reason):
    fit = mrfdsl.parse(ISING.format(penalty)).fit(chain(3, 50), **options)
    assert np.isnan(errors(fit)).all() and reason in fit.summary()


def test_a_count_of_many_variables_has_the_errors_of_a_multinomial():
    """Its table has 16,384 cells and 14 parameters, of which the last has one cell."""
    counts = np.arange(15).repeat(10 + np.arange(15))
    model = mrfdsl.parse(
        "var s[14]: bit\nparam V[0..14]\nclique (s): V[sum(s[i] for i in 14)] * (sum(s[i] for i in 14) > 0)"
    )
    fit = model.fit((np.arange(14) < counts[:, None]) * 1, errors=True)
    assert fit.record["free_parameters"] == 14
    assert fit.estimates()["std_error"][1:] == pytest.approx(np.sqrt(1 / 10 + 1 / np.arange(11, 25)), rel=1e-3)
