"""Fitting real variables, score matching and NCE, against closed forms and finite differences.

Stochastic learners are allowed over five times the spread seen between seeds: a false failure is rarer than 1
in 10⁴.
"""

import numpy as np
import pytest
from scipy import optimize, stats

import mrfdsl
from mrfdsl.api.family import Family
from mrfdsl.api.training_data import TrainingData
from mrfdsl.inference.keys import Key
from mrfdsl.learners import NCE, MomentMatching, Pseudolikelihood, ScoreMatching
from mrfdsl.learners.starts import independent, proper

FULL = "const N = 3\nvar x[N]: real\nclique (x[i]) for i in N\nclique (x[i], x[j]) for i, j in pairs(N)"
MIXED = FULL + "\nvar c: {a, b, c}\nclique (c)\nclique (x[i], c) for i in N"
BENT = FULL + "\nparam q\nclique (x[i]) for i in N: q * x[i]^4"
REGRESSION = "input u: real\nvar y: real\nclique (y)\nclique (u, y)"
GAMMA = "var x: real\nparam a, b\nclique (x): a * log(x) + b * x"
DETERMINISTIC = ["moment-matching", "pseudolikelihood", "score-matching", "nce"]


def examples(size=3, count=200):
    rng = np.random.default_rng(0)
    return rng.normal(size=(count, size)) @ (np.eye(size) + 0.2 * rng.random((size, size))) + 1


def mixed_examples():
    return {"x": examples(), "c": np.random.default_rng(1).choice(list("abc"), 200)}


@pytest.mark.parametrize(
    ("source", "size", "learner"),
    [
        *((MIXED, size, kind()) for size in (3, 21) for kind in (MomentMatching, Pseudolikelihood, ScoreMatching)),
        (MIXED, 3, NCE(draws=500)),
        (BENT, 2, MomentMatching()),
        (BENT, 2, ScoreMatching()),
    ],
    ids=lambda value: getattr(value, "name", str(value)[-12:]),
)
def test_gradients_match_finite_differences(source, size, learner):
    data = {"x": examples(size), **({"c": mixed_examples()["c"]} if source is MIXED else {})}
    rng = np.random.default_rng(2)
    if isinstance(learner, MomentMatching):
        data["x"][:20, 0] = data["x"][10:13, 1] = np.nan
    problem = TrainingData.of(*Family.of(mrfdsl.parse(source, N=size).binding, data, {})).problem(Key(0))
    theta = proper(problem, independent(problem, np.zeros(problem.size))) + 1e-3 * rng.normal(size=problem.size)
    loss, step = learner.loss(problem), 1e-6 * rng.normal(size=problem.size)
    value, gradient = loss(theta)
    assert gradient @ step == pytest.approx((loss(theta + step)[0] - loss(theta - step)[0]) / 2, rel=1e-5)
    if not isinstance(learner, NCE):
        assert learner.terms(problem)(theta).sum() == pytest.approx(value)


@pytest.mark.parametrize("learner", DETERMINISTIC)
def test_results_do_not_depend_on_units_or_offsets(learner):
    model = mrfdsl.parse(MIXED.replace("pairs(N)", "{(0, 1), (1, 2)}"))
    data, scale = mixed_examples(), np.array([1, 1e-6, 1e4])
    moved = {**data, "x": data["x"] * scale + [1e6, 0, -1e5]}
    plain, odd = (
        model.fit(own, learner, seed=0, **({"draws": 2000} if learner == "nce" else {})) for own in (data, moved)
    )
    assert plain.converged and odd.converged and not odd.warnings
    assert np.allclose(odd.precision() * np.outer(scale, scale), plain.precision(), atol=1e-5)


@pytest.mark.parametrize("learner", DETERMINISTIC[:3])
def test_a_conditional_gaussian_is_least_squares(learner):
    u, y = examples(2).T
    line, fit = stats.linregress(u, y), mrfdsl.parse(REGRESSION).fit({"u": u, "y": y}, learner)
    variance = np.var(y - line.intercept - line.slope * u)
    assert fit.theta * variance == pytest.approx([line.intercept, -0.5, line.slope], rel=1e-5)


@pytest.mark.parametrize(("learner", "tolerance"), [("cd", 0.15), ("pcd", 0.15), ("pseudolikelihood", 0.1)])
def test_missing_real_cells(learner, tolerance):
    rows = examples(count=400)
    rows[np.random.default_rng(3).random(rows.shape) < 0.1] = np.nan
    data, model = {"x": rows * 100 + 1e4}, mrfdsl.parse(FULL)
    options = {} if learner == "pseudolikelihood" else {"max_iter": 300, "learning_rate": 0.05}
    exact, found = model.fit(data, "moment-matching"), model.fit(data, learner, seed=0, **options)
    assert np.allclose(found.precision() * 1e4, exact.precision() * 1e4, atol=tolerance)


def test_bounded_support_starts_proper_and_is_refused_by_score_matching():
    values, model = np.random.default_rng(0).gamma(3, 2, 1000), mrfdsl.parse(GAMMA)
    shape, _, scale = stats.gamma.fit(values, floc=0)
    assert model.fit({"x": values}).theta == pytest.approx([shape - 1, -1 / scale], rel=1e-5)
    assert model.fit({"x": values}, "nce", seed=0).theta == pytest.approx([shape - 1, -1 / scale], rel=0.15)
    with pytest.raises(mrfdsl.Error, match="support is bounded"):
        model.fit({"x": values}, "score-matching")
    with pytest.raises(mrfdsl.Error, match="density 0"):
        model.fit({"x": values - 3})


@pytest.mark.parametrize(
    ("source", "learner", "message"),
    [
        ("var y: real\nparam b\nclique (y): b * abs(y)", "score-matching", "corner"),
        ("var y: real\nparam b\nclique (y): b * y^4", "pseudolikelihood", "Gaussian given the others"),
        ("var y: real\nparam b\nclique (y): b * y", "moment-matching", "improper"),
        (REGRESSION, "nce", "Z differs between examples"),
    ],
)
def test_refusals(source, learner, message):
    u, y = examples(2).T
    with pytest.raises(mrfdsl.Error, match=message):
        mrfdsl.parse(source).fit({"y": y, **({"u": u} if source is REGRESSION else {})}, learner)


def test_a_constant_column_is_named():
    with pytest.raises(mrfdsl.Error, match=r"number 2.*same value"):
        mrfdsl.parse(FULL).fit({"x": examples() * [1, 0, 1] + 0.1})


def test_an_improper_fit_says_so_and_refuses():
    model = mrfdsl.parse("var x[3]: real\nparam J = 1\nclique (x[i], x[i + 1]) for i in 3: -J * (x[i] - x[i + 1])^2")
    fit = model.fit({"x": examples()}, "pseudolikelihood")
    assert any("improper" in warning for warning in fit.warnings)
    for question in (fit.sample, lambda: fit.score({"x": examples()})):
        with pytest.raises(mrfdsl.Error, match="improper"):
            question()


@pytest.mark.parametrize(("potential", "chosen"), [("x[i]^4", "score-matching"), ("abs(x[i])", "nce")])
def test_auto_chooses_a_learner_that_suits(potential, chosen):
    fit = mrfdsl.parse(BENT.replace("x[i]^4", potential), N=4).fit({"x": examples(4)}, seed=0)
    assert fit.learner == chosen and fit.converged


def test_ratio_matching_minimises_its_formula_with_a_penalty():
    a, b = np.random.default_rng(0).random((2, 300)) < [[0.3], [0.6]]
    a, b = a * 1, (a | b) * 1

    def loss(theta):
        conditionals = ((a, theta[0] + theta[1] * b), (b, theta[0] + theta[1] * a))
        return sum(2 * np.square(x - 1 / (1 + np.exp(-logit))).sum() for x, logit in conditionals) + 3 * theta[1] ** 2

    source = "var a, b: bit\nparam h\nparam J with l2(3)\nclique (a, b): h * (a + b) + J * a * b"
    fit, best = mrfdsl.parse(source).fit({"a": a, "b": b}, "score-matching"), optimize.minimize(loss, [0, 0])
    assert fit.objective == pytest.approx(best.fun) and fit.theta == pytest.approx(best.x, abs=1e-4)


def test_nce_reports_log_z_as_declared():
    fit = mrfdsl.parse(MIXED).fit(mixed_examples(), "nce", seed=0)
    assert fit.record["log_z"] == pytest.approx(fit.log_z(), abs=0.02)


def test_gaussian_visible_units_learn_their_clusters():
    source = "var v[4]: real\nhidden h[2]: bit\nclique (v[i]) for i in 4\nclique (h[j]) for j in 2\n"
    model, rng = mrfdsl.parse(source + "clique (v[i], h[j]) for i in 4, j in 2"), np.random.default_rng(0)
    rows = 50 * (2.5 * rng.integers(2, size=(1000, 1)) + rng.normal(size=(1000, 4))) + 1000
    plain = stats.multivariate_normal(rows.mean(0), np.cov(rows.T)).logpdf(rows).mean()
    assert model.fit({"v": rows}, "cd", seed=0, max_iter=1500).score({"v": rows})["log_likelihood"] > plain
