"""A deep Boltzmann machine that is small enough to enumerate."""

from itertools import product

import numpy as np
import pytest

import mrfdsl

DEEP = """
    var v[4]: bit
    hidden h[3], g[3]: bit
    param W[4, 3], U[3, 3]
    clique (v[i], h[j]) for i in 4, j in 3: W[i, j] * v[i] * h[j]
    clique (h[j], g[k]) for j in 3, k in 3: U[j, k] * h[j] * g[k]
"""
RNG = np.random.default_rng(0)
W, U, DATA = RNG.normal(0, 0.7, (4, 3)), RNG.normal(0, 0.7, (3, 3)), (RNG.random((200, 4)) < 0.2).astype(int)


def enumerated(rows):
    """Each row's log Z with the hidden variables summed out, and the gradient of the mean log-likelihood."""
    v, h, g = np.split(np.array(list(product([0, 1], repeat=10))), [4, 7], axis=1)
    features = np.hstack([(a[:, :, None] * b[:, None]).reshape(len(v), -1) for a, b in ((v, h), (h, g))])
    joint = np.exp(features @ np.append(W, U))
    agreeing = (rows[:, None] == v).all(2) * joint
    totals = agreeing.sum(1)
    return np.log(totals), ((agreeing / totals[:, None]).mean(0) - joint / joint.sum()) @ features


@pytest.mark.parametrize("positive", ["auto", "exact", "mean-field", "gibbs", "importance"])
def test_each_positive_phase_gives_the_exact_gradient(positive):
    """The standard error is at most 0.003, so 0.015 fails by chance less than once in 10,000."""
    options = {"optimizer": "sgd", "learning_rate": 1, "max_iter": 1, "batch_size": 10_000, "chains": 100_000}
    fit = mrfdsl.parse(DEEP, W=W, U=U).fit(DATA.repeat(50, 0), "mcmc", positive=positive, seed=0, **options)
    gradient = enumerated(DATA)[1]
    assert np.abs(gradient).max() > 0.2
    np.testing.assert_allclose((fit.params["W"] - W).ravel(), gradient[: W.size], atol=0.015)
    missed = 0.05 * (positive == "mean-field")  # the covariances of the hidden layers, which it takes to be 0
    np.testing.assert_allclose((fit.params["U"] - U).ravel(), gradient[W.size :], atol=0.015 + missed)


def test_mean_field_bounds_every_row_from_below():
    model, rows = mrfdsl.parse(DEEP, W=W, U=U), np.array(list(product([0, 1], repeat=4)))
    given = [{f"v[{i}]": level for i, level in enumerate(row)} for row in rows.tolist()]
    gaps = enumerated(rows)[0] - [model.log_z(own, method="mean-field") for own in given]
    assert 0 < gaps.min() <= gaps.max() < 0.2
