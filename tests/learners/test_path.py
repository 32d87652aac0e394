"""The choice of an `auto` strength. All data is seeded, so nothing here fails by chance."""

import signal

import numpy as np
import pytest
from learners.test_sparsity import ISING, chain

import mrfdsl
from mrfdsl.learners.criteria import EBIC

CHAIN = np.eye(6, k=1, dtype=bool) | np.eye(6, k=-1, dtype=bool)


def ebic(x, fit):
    logits = x @ fit.params["J"] + fit.params["h"]
    exact = fit.learner == "moment-matching"
    deviance = -2 * fit.log_prob(x).sum() if exact else (np.logaddexp(0, logits) - x * logits).sum()
    return deviance + np.count_nonzero(fit.params["J"]) / 2 * (np.log(len(x)) + 0.5 * np.log(x.shape[1]))


@pytest.mark.parametrize("learner", ["moment-matching", "pseudolikelihood"])
def test_the_choice_minimises_ebic(learner, tmp_path):
    x = chain(6, 600)
    mrfdsl.parse(ISING.format("l1(auto)")).fit(x, learner).save(tmp_path / "a.fit")
    fit = mrfdsl.load(tmp_path / "a.fit")
    path, strengths = fit.path, fit.path["strength"][0] * np.geomspace(1, 1e-4, 100)[:60:5]
    full = [ebic(x, mrfdsl.parse(ISING.format(f"l1({s})")).fit(x, learner, errors=False)) for s in strengths]
    assert ebic(x, fit) == pytest.approx(fit.criterion)
    assert fit.criterion <= min(path["criterion"]) <= min(full) + 1e-4
    assert path["nonzero"][0] == 0 and path["criterion"][0] == pytest.approx(full[0], abs=0.1)
    assert path["strength"][path["chosen"]] == fit.strength and path["criterion_name"] == "EBIC"
    assert ((fit.params["J"] != 0) == CHAIN).all()
    assert fit.converged and "chosen by EBIC" in fit.summary()


@pytest.mark.parametrize("learner", ["moment-matching", "pseudolikelihood", "score-matching"])
def test_a_gaussian_chain_is_found_far_from_the_origin(learner):
    z = 1000 + np.random.default_rng(0).normal(size=(800, 6)).cumsum(1)
    z[np.random.default_rng(1).random(z.shape) < 0.01 * (learner == "moment-matching")] = np.nan
    fit = mrfdsl.parse("""
        var z[6]: real
        clique (z[i]) for i in 6
        clique pair (z[i], z[j]) for i, j in pairs(6) with l1(auto)
    """).fit(z, learner, seed=0)
    found = fit.params["pair"] != 0
    assert fit.converged and found[CHAIN].all() and found[~CHAIN].sum() <= 8


def test_a_mixed_model_keeps_the_true_edges():
    rng = np.random.default_rng(0)
    c = rng.integers(0, 3, (600, 3))
    fit = mrfdsl.parse("""
        var c[3]: 3
        var z: real
        clique (z)
        clique (c[k]) for k in 3
        clique link (z, c[k]) for k in 3 with group_l1(auto)
    """).fit({"c": c, "z": c[:, 0] + rng.normal(size=600)})
    sizes = np.linalg.norm(fit.params["link"], axis=1)
    assert fit.converged and sizes[0] > 10 * sizes[1:].max()


def test_a_ridge_is_chosen_on_held_out_data():
    x = chain(6, 400)
    model = mrfdsl.parse(ISING.format("l2(auto)"))
    fit = model.fit(x[:80], validate=x[80:])
    scores = [
        mrfdsl.parse(ISING.format(f"l2({fit.strength * times})")).fit(x[:80]).log_prob(x[80:]).sum()
        for times in (1, 0.7, 1.4)
    ]
    assert fit.criterion == pytest.approx(-2 * scores[0]) and np.argmax(scores) == 0
    for options in ({"seed": 0}, {"select": "ebic"}):
        assert 0.1 < model.fit(x[:80], "pseudolikelihood", **options).strength / fit.strength < 10


def test_hidden_levels_stay_apart_along_a_path():
    rng = np.random.default_rng(0)
    x = (rng.random((400, 4)) < rng.choice([0.15, 0.85], (400, 1))).astype(int)
    fit = mrfdsl.parse("""
        var x[4]: bit
        hidden c: bit
        clique (c, x[i]) for i in 4 with l2(auto)
    """).fit(x[:200], validate=x[200:], seed=0, restarts=1)
    assert fit.log_likelihood > -4 * np.log(2) + 0.3


def test_threads_do_not_change_the_result():
    model, x = mrfdsl.parse(ISING.format("l1(auto)")), chain(3, 60)
    one, two = (model.fit(x, validate=x[:30], select="cv", bootstrap=10, seed=3, threads=threads) for threads in (1, 2))
    assert one.path == two.path and (one.estimates()["upper"] == two.estimates()["upper"]).all()


@pytest.mark.parametrize("after", [1, 6])
def test_an_interrupted_path_resumes(monkeypatch, tmp_path, after):
    model, x, calls, score = mrfdsl.parse(ISING.format("l1(auto)")), chain(6, 600), [], EBIC.__call__
    whole = model.fit(x, seed=0)

    def interrupting(*arguments):
        calls.append(arguments)
        if len(calls) == after:
            signal.raise_signal(signal.SIGINT)
        return score(*arguments)

    signal.signal(signal.SIGINT, signal.default_int_handler)  # a job in the background starts by ignoring it
    monkeypatch.setattr(EBIC, "__call__", interrupting)
    with pytest.raises(mrfdsl.Interrupted):
        model.fit(x, seed=0, checkpoint=tmp_path / "a.fit")
    resumed = model.fit(x, checkpoint=tmp_path / "a.fit", resume=True)
    assert resumed.strength == whole.strength and resumed.theta == pytest.approx(whole.theta, abs=1e-6)
    assert resumed.path["criterion"][0] == whole.path["criterion"][0]


@pytest.mark.parametrize(
    ("penalty", "rows", "options", "message"),
    [
        ("l1(auto)", 20, {"learner": "pcd"}, "deterministic learner"),
        ("l1(auto)", 20, {"select": "aic"}, "ebic or cv"),
        ("l1(1)", 20, {"select": "cv"}, "has none"),
        ("l2(auto)", 1, {}, "two examples"),
        ("l1(1)", 20, {"bootstrap": 1}, "at least 2"),
        ("l1(1)", 20, {"bootstrap": "many"}, "whole number"),
    ],
)
def test_mistakes_are_named(penalty, rows, options, message):
    with pytest.raises(mrfdsl.Error, match=message):
        mrfdsl.parse(ISING.format(penalty)).fit(chain(3, rows), **options)
