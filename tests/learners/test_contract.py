"""What every learner must do."""

import pickle
from dataclasses import dataclass
from itertools import islice

import numpy as np
import pytest
from hypothesis import given
from oracle import Clique, Model, models, random_model

import mrfdsl
from mrfdsl.api.family import Family
from mrfdsl.api.training_data import TrainingData
from mrfdsl.inference.keys import Key
from mrfdsl.learners import Deterministic, Learner, Step, registry

RNG = np.random.default_rng(0)
TRUTH = Model(
    ("bit", "1..3", "spin", "bit"),
    (
        Clique("table", (0, 1), RNG.normal(0, 0.7, (2, 3))),
        Clique("table", (1, 2, 3), RNG.normal(0, 0.7, (3, 2, 2))),
        Clique("weight", (0, 2), np.array(1.5), "{0} * {1} / 3"),
    ),
)
DATA = TRUTH.data(TRUTH.draw(20_000, 1))
LEARNERS = registry.names()


def quick(name):
    return {"max_iter": 600} if "epochs" in registry.options_of(registry.kind_of(name)) else {}


def joint(fit):
    return np.array(list(fit.joint(TRUTH.names).values()))


def problem_for(model, levels):
    family, examples = Family.of(mrfdsl.parse(model.text()).binding, model.data(levels), {})
    return TrainingData.of(family, examples).problem(Key(0)), mrfdsl.parse(model.text()).at(**model.params)


def flat(distribution, by_name):
    return distribution.at(**by_name).theta


@pytest.mark.parametrize("name", LEARNERS)
def test_it_recovers_the_distribution(name):
    """Sampling leaves a divergence of about 15 / 40,000; ten times that is far out of chance's reach."""
    fit = mrfdsl.parse(TRUTH.text()).fit(DATA, name, seed=0, **quick(name))
    truth = TRUTH.weights().ravel() / TRUTH.weights().sum()
    assert isinstance(registry.create(name, {}), Learner)
    assert (fit.learner, fit.examples, fit.seed) == (name, 20_000, 0)
    assert fit.converged is (None if fit.objective is None else True)
    assert truth @ np.log(truth / joint(fit)) < 0.004


@pytest.mark.parametrize("name", LEARNERS)
def test_the_seed_fixes_the_fit_for_any_thread_count(name):
    data = np.random.default_rng(0).random((3000, 70)) < 0.2
    model = mrfdsl.parse(
        "var x[70]: bit\nparam h[70], J[pairs(70)] with l2(5)\nclique (x[i]) for i in 70: h[i] * x[i]\n"
        + (
            "clique (x[i], x[j]) for i, j in pairs(70)"
            + " if j < i + 9" * (name == "moment-matching")
            + ": J[i, j] * x[i] * x[j]"
        )
    )
    before = np.random.get_state()[1].copy()
    one, two = (model.fit(data, name, seed=3, max_iter=6, threads=threads) for threads in (1, 2))
    assert (one.theta == two.theta).all()
    assert (np.random.get_state()[1] == before).all()


@pytest.mark.parametrize("potential", ["", ": W[i, j] * v[i] * h[j]"])
def test_threads_do_not_change_a_fit_with_hidden_layers(potential):
    layers = "var v[300]: bit\nhidden h[200]: bit\nparam W[300, 200]\nclique (v[i], h[j]) for i in 300, j in 200"
    data, model = np.random.default_rng(0).random((900, 300)) < 0.3, mrfdsl.parse(layers + potential)
    one, two = (model.fit(data, seed=3, max_iter=4, batch_size=400, threads=threads) for threads in (1, 2))
    assert (one.theta == two.theta).all()


@pytest.mark.parametrize("name", LEARNERS)
def test_a_model_may_have_nothing_to_learn(name):
    fit = mrfdsl.parse("var a, b: bit\nclique (a, b): a * b").fit({"a": [0, 1], "b": [1, 1]}, name, max_iter=3)
    assert float(fit.log_z()) == pytest.approx(np.log(3 + np.e))


@pytest.mark.parametrize("name", LEARNERS)
def test_a_ridge_shrinks_by_the_same_rule(name):
    """With counts of 300 and 100, the log-odds lies below log 3. The bound is over four standard errors."""
    model, data = mrfdsl.parse("var a: bit\nparam w with l2(20)\nclique (a): w * a"), {"a": [1] * 300 + [0] * 100}
    w = float(model.fit(data, name, seed=0, **quick(name)).params["w"])
    if name in ("score-matching", "nce"):
        assert 0.2 < w < 1
    else:
        assert 300 - 400 / (1 + np.exp(-w)) - 40 * w == pytest.approx(0, abs=7)


@pytest.mark.parametrize("name", LEARNERS)
def test_a_constraint_is_learned_under_or_refused(name):
    frozen = mrfdsl.parse("var a, b: bit\nparam w\nrequire a == b\nclique (a): w * a")
    try:
        fit = frozen.fit({"a": [1, 1, 1, 0], "b": [1, 1, 1, 0]}, name, seed=0)
    except mrfdsl.OptionError as error:
        assert "constraint" in str(error)
    else:
        assert fit.params["w"] == pytest.approx(np.log(3), abs=0.1)


@pytest.mark.parametrize("name", ["moment-matching", "pseudolikelihood", "mcmc", "cd", "pcd"])
def test_a_constraint_that_traps_nothing_is_learned_under(name):
    model = mrfdsl.parse("var a, b: bit\nrequire a + b < 2\nclique (a)\nclique (b)")
    fit = model.fit({"a": [0, 1, 0], "b": [0, 0, 1], "n": [200, 500, 300]}, name, weights="n", seed=0, **quick(name))
    assert list(fit.joint("a,b").values()) == pytest.approx([0.2, 0.3, 0.5, 0], abs=0.02)


@given(models(), models(hidden=True))
def test_the_likelihood_gradient(plain, hidden):
    for model in (plain, hidden):
        levels = model.draw(10, 0)
        levels[5:, 0] = -1 if len(model.names) > 2 else levels[5:, 0]
        problem, distribution = problem_for(model, levels)
        value, gradient = mrfdsl.learners.MomentMatching().loss(problem)(distribution.theta)
        assert -value == pytest.approx(model.log_likelihood(levels, model.params).sum())
        assert -gradient == pytest.approx(
            flat(distribution, model.gradient(lambda p, m=model, x=levels: m.log_likelihood(x, p).sum())), abs=1e-6
        )


@given(models())
def test_the_pseudolikelihood_gradient(model):
    levels = model.draw(10, 0)
    problem, distribution = problem_for(model, levels)
    value, gradient = mrfdsl.learners.Pseudolikelihood().loss(problem)(distribution.theta)
    assert -value == pytest.approx(model.pseudo_log_likelihood(levels, model.params).sum())
    assert -gradient == pytest.approx(
        flat(distribution, model.gradient(lambda p: model.pseudo_log_likelihood(levels, p).sum())), abs=1e-6
    )


@pytest.mark.parametrize("hidden", [False, True])
@pytest.mark.parametrize("kind", ["MCMC", "CD", "PCD"])
@pytest.mark.parametrize("seed", range(3))
def test_long_chains_give_the_likelihood_gradient(seed, kind, hidden):
    """Features are below 7, so the error of 200,000 chains is under 0.01: this fails less than once in 10,000."""
    model = random_model(seed, zeros=False, hidden=hidden)
    levels = model.draw(20, 0)
    problem, distribution = problem_for(model, levels)
    learner = getattr(mrfdsl.learners, kind)(k=40, chains=200_000, batch_size=20_000)
    gradient = next(learner.gradients(problem, distribution.theta, {}, 0)).penalised(problem, distribution.theta)
    assert gradient == pytest.approx(
        flat(distribution, model.gradient(lambda p: model.log_likelihood(levels, p).mean())), abs=0.04
    )


@pytest.mark.parametrize("kind", ["MCMC", "CD", "PCD"])
def test_sgd_takes_the_textbooks_steps(kind):
    """θ += rate × (E_data f − E_chains f), with the chains' distribution worked out sweep by sweep.

    200,000 chains leave an error of about 0.001 a step, so 0.008 fails less than once in a million.
    """
    model = Model(("bit", "bit"), (Clique("table", (0, 1), np.array([[2.0, 0], [0, 3]])),))
    levels = np.array([[0, 0]] * 3 + [[1, 0]])
    problem, distribution = problem_for(model, levels)
    learner = getattr(mrfdsl.learners, kind)(k=1, chains=200_000, batch_size=4000, optimizer="sgd", learning_rate=0.5)
    data = chains = np.array([[0.75, 0], [0.25, 0]])
    theta = model.params["p0"]
    for step in islice(learner.steps(problem, Step(distribution.theta)), 3):
        chains, weights = {"MCMC": np.full((2, 2), 0.25), "CD": data, "PCD": chains}[kind], np.exp(theta)
        chains = weights / weights.sum(0) * chains.sum(0)
        chains = weights / weights.sum(1, keepdims=True) * chains.sum(1, keepdims=True)
        theta = theta + 0.5 * (data - chains)
        assert step.theta == pytest.approx(theta.ravel(), abs=0.008)


@pytest.mark.parametrize("batch_size", [10, 200])
def test_the_penalty_means_the_same_for_any_batch_size(batch_size):
    model = mrfdsl.parse("var a, b: bit\nclique t (a, b) with l2(20)")
    data = {"a": [0, 1, 1, 1] * 50, "b": [0, 1, 1, 0] * 50}
    assert model.fit(data, "pcd", batch_size=batch_size, seed=0).params["t"] == pytest.approx(
        model.fit(data).params["t"], abs=0.03
    )


def test_divergence_is_an_error():
    model = mrfdsl.parse("var a: bit\nparam w = 1 with l2(100)\nclique (a): w * a")
    with pytest.raises(mrfdsl.FitError, match="diverged"):
        model.fit({"a": [0, 1]}, "pcd", optimizer="sgd", learning_rate=10, seed=0)


@dataclass(frozen=True)
class Shrinker(Deterministic):
    """Pulls every parameter to `goal`."""

    name = "shrinker"
    goal: float = 1.0

    def loss(self, problem):
        return lambda theta: (((theta - self.goal) ** 2).sum(), 2 * (theta - self.goal))


def test_a_learner_of_ones_own(tmp_path, monkeypatch):
    model = mrfdsl.parse("var a: bit\nparam w\nclique (a): w * a")
    assert model.fit({"a": [0, 1]}, Shrinker(goal=2)).params["w"] == pytest.approx(2)
    (tmp_path / "plug-1.dist-info").mkdir()
    (tmp_path / "plug-1.dist-info" / "METADATA").write_text("Name: plug\nVersion: 1\n")
    (tmp_path / "plug-1.dist-info" / "entry_points.txt").write_text(
        f"[mrfdsl.learners]\nshrinker = {__name__}:Shrinker\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    fit = model.fit({"a": [0, 1]}, "shrinker", goal="3")
    assert pickle.loads(pickle.dumps(fit)).params["w"] == pytest.approx(3)
    assert registry.catalogue()["shrinker"]["description"] == "Pulls every parameter to `goal`."


@pytest.mark.parametrize(
    ("learner", "options", "message"),
    [
        ("pdc", {}, "Did you mean 'pcd'"),
        ("pcd", {"chain": 5}, "Did you mean 'chains'"),
        ("pcd", {"wieghts": "n"}, "Did you mean 'weights'"),
        ("pcd", {"k": "many"}, "whole number"),
        ("pcd", {"k": 0}, "above 0"),
        ("pcd", {"optimizer": "sdg"}, "adam, sgd"),
        ("moment-matching", {"engine": "belief"}, "no method"),
    ],
)
def test_wrong_options(learner, options, message):
    with pytest.raises(mrfdsl.OptionError, match=message):
        mrfdsl.parse("var a: bit\nclique (a)").fit({"a": [0, 1]}, learner, **options)
