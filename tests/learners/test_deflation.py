import subprocess
import sys

import numpy as np
import pytest
from scipy import sparse

import mrfdsl
from mrfdsl.learners import deflation, deterministic

TAGGER = """
    set Token = rows
    var y[Token]: 4
    input word[Token]: 130
    input kind[Token]: 6
    input u[Token]: real
    param slope[4] with l2(1)
    clique (y[t]) for t in Token: slope[y[t]] * u[t]
    clique step (y[t], y[t + 1]) for t in Token with shared, l2(1)
    clique words (word[t + d], y[t]) for t in Token, d in -1..1 with shared(t), l2(0.1)
    clique kinds (kind[t + d], y[t]) for t in Token, d in -1..1 with shared(t), l2(0.1)
    clique both (kind[t], kind[t + 1], y[t]) for t in Token with shared, l2(0.1)
"""


@pytest.fixture(scope="module")
def sentences():
    """Words follow Zipf's law, and their kinds overlap them."""
    rng, found = np.random.default_rng(0), []
    for size in rng.integers(2, 12, 600):
        word = np.minimum(rng.zipf(1.3, size) - 1, rng.integers(130, size=size))
        y = (word + np.roll(word % 2, 1) + (rng.random(size) < 0.05)) % 4
        found.append({"y": y, "word": word, "kind": word % 6, "u": rng.normal(size=size)})
    return found


def test_the_guess_inverts_the_damped_products():
    rng = np.random.default_rng(0)
    rows = sparse.random_array((7, 20), density=0.4, format="csr", rng=rng)
    scale, ridge = rng.uniform(0.5, 2, (2, 20))
    guess, dense = deflation.Deflated.of(rows, scale, ridge), rows.toarray()
    floor = deflation._NOISE * np.square(dense * scale).sum(1).mean()
    matrix = np.array([guess(row) for row in np.eye(20)])
    np.testing.assert_allclose(matrix.T, matrix, atol=1e-12)
    np.testing.assert_allclose(np.linalg.inv(matrix), dense.T @ dense + np.diag(ridge + floor / scale**2), atol=1e-9)


def test_draws_that_differ_in_nothing_give_no_guess():
    assert deflation.Deflated.of(sparse.csr_array((1, 5)), np.ones(5), np.ones(5)) is None


@pytest.mark.parametrize("learner", ["moment-matching", "pseudolikelihood"])
def test_it_reaches_the_same_optimum_in_far_fewer_iterations(learner, sentences, monkeypatch):
    model = mrfdsl.parse(TAGGER)
    fit = model.fit(sentences, learner, errors=False)
    monkeypatch.setattr(deterministic, "_ROUGH", -1)
    plain = model.fit(sentences, learner, errors=False)
    assert fit.converged and plain.converged
    assert fit.objective == pytest.approx(plain.objective, abs=1e-6)
    np.testing.assert_allclose(fit.params["words"], plain.params["words"], atol=1e-4)
    assert fit.history[-1]["iteration"] < 0.7 * plain.history[-1]["iteration"]


def test_an_input_in_large_units_does_not_stall_the_fit(sentences):
    model = mrfdsl.parse(TAGGER.replace("slope[4] with l2(1)", "slope[4]"))
    fit = model.fit([{**sentence, "u": 1000 * sentence["u"]} for sentence in sentences], errors=False)
    assert fit.converged
    assert fit.objective == pytest.approx(model.fit(sentences, errors=False).objective, abs=1e-4)


def test_dense_inputs_are_thinned_to_the_limit(sentences, monkeypatch):
    sizes, of = [], deflation.Deflated.of
    monkeypatch.setattr(deflation.Deflated, "of", lambda rows, *rest: sizes.append(rows.nnz) or of(rows, *rest))
    model = mrfdsl.parse(TAGGER)
    whole = model.fit(sentences, errors=False)
    monkeypatch.setattr(deflation, "_MOST_ENTRIES", 500)
    assert model.fit(sentences, errors=False).objective == pytest.approx(whole.objective, abs=1e-6)
    assert sizes[1] < sizes[0] / 2


def test_scipys_blas_keeps_to_one_thread_when_this_is_the_first_to_load_it():
    script = """
import sys, numpy as np, scipy.sparse, threadpoolctl
from mrfdsl.learners.deflation import Deflated
from mrfdsl.resources import limits
assert "scipy.linalg" not in sys.modules
with limits():
    Deflated.of(scipy.sparse.csr_array(np.eye(3)), np.ones(3), np.ones(3))
    assert {own["num_threads"] for own in threadpoolctl.threadpool_info() if own["user_api"] == "blas"} <= {1}
"""
    subprocess.run([sys.executable, "-c", script], check=True)
