"""Fixed l1 and group penalties, against their optimality conditions and scikit-learn."""

import itertools

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

import mrfdsl
from mrfdsl.family.penalty import Charge, Penalty

ISING = """
set Item = columns
var x[Item]: bit
param h[Item]
param J[pairs(Item)] with {}
clique (x[i]) for i in Item: h[i] * x[i]
clique (x[i], x[j]) for i, j in pairs(Item): J[i, j] * x[i] * x[j]
"""


def chain(variables, rows, levels=2):
    """Each variable copies the one before it half of the time."""
    rng = np.random.default_rng(0)
    x = rng.integers(0, levels, (rows, variables))
    for v in range(1, variables):
        x[:, v] = np.where(rng.random(rows) < 0.5, x[:, v - 1], x[:, v])
    return x


def ising_gradient(x, fit):
    h, couplings = fit.params["h"], fit.params["J"]
    if fit.learner == "pseudolikelihood":
        errors = 1 / (1 + np.exp(-x @ couplings - h)) - x
        return errors.sum(0), x.T @ errors + errors.T @ x
    states = np.array(list(itertools.product((0, 1), repeat=x.shape[1])))
    weights = np.exp(states @ h + (states @ couplings * states).sum(1) / 2)
    gaps = len(x) * (states.T * weights / weights.sum()) @ states - x.T @ x
    return np.diag(gaps), gaps


@pytest.mark.parametrize(
    ("learner", "variables", "slack"),
    [("moment-matching", 5, 1e-3), ("pseudolikelihood", 5, 1e-3), ("pseudolikelihood", 64, 0.1)],
)
@pytest.mark.parametrize("ridge", [0, 3])
def test_l1_meets_its_optimality_conditions(learner, variables, slack, ridge):
    x = chain(variables, 400)
    fit = mrfdsl.parse(ISING.format(f"l1(12), l2({ridge})")).fit(x, learner)
    pairs, (on_biases, on_pairs) = np.triu_indices(variables, 1), ising_gradient(x, fit)
    theta = fit.params["J"][pairs]
    slopes = on_pairs[pairs] + 2 * ridge * theta
    assert fit.converged and 0 < np.count_nonzero(theta) == fit.nonzero < len(theta)
    assert np.abs(on_biases).max() < slack
    assert np.abs(slopes + 12 * np.sign(theta))[theta != 0].max() < slack
    assert np.abs(slopes)[theta == 0].max() < 12 + slack


@pytest.mark.parametrize("each", [0, 2])
def test_group_l1_removes_whole_tables(each):
    x = chain(4, 500, levels=3)
    fit = mrfdsl.parse(f"""
        var x[4]: 3
        clique single (x[i]) for i in 4
        clique pair (x[i], x[j]) for i, j in pairs(4) with group_l1(25), l1({each})
    """).fit(x, "moment-matching")
    states, kept = np.array(list(itertools.product(range(3), repeat=4))), 0
    expected = len(x) * np.exp(fit.log_prob(states))
    for i, j in itertools.combinations(range(4), 2):
        slopes = np.bincount(3 * states[:, i] + states[:, j], expected) - np.bincount(3 * x[:, i] + x[:, j])
        table = fit.params["pair"][i, j].ravel()
        if table.any():
            kept, rest = kept + 1, slopes + 25 * table / np.linalg.norm(table)
            assert np.abs(rest + each * np.sign(table))[table != 0].max() < 1e-3
            assert np.abs(rest).max() < each + 1e-3
        else:
            assert np.linalg.norm(np.maximum(np.abs(slopes) - each, 0)) <= 25
    assert 3 <= kept < 6
    assert fit.log_likelihood == pytest.approx(fit.log_prob(x).mean())
    assert fit.aic == pytest.approx(2 * fit.fitted_parameters - 2 * len(x) * fit.log_likelihood)
    assert fit.df == 80 - fit.fitted_parameters
    assert each or fit.fitted_parameters == 8 + 4 * kept


def test_a_conditional_lasso_is_scikit_learns():
    rng = np.random.default_rng(1)
    u = rng.normal(0, [1, 2, 1, 0.5, 1, 1], (300, 6))
    y = (rng.logistic(size=300) < u[:, 0] - u[:, 1]).astype(int)
    fit = mrfdsl.parse("""
        input u[6]: real
        var y: bit
        param w[6] with l1(10)
        clique (y): sum(w[k] * u[k] for k in 6) * y
    """).fit({"u": u, "y": y})
    peer = LogisticRegression(alpha=10, l1_ratio=1, solver="newton-cd", fit_intercept=False, tol=1e-10).fit(u, y)
    assert fit.params["w"] == pytest.approx(peer.coef_[0], abs=1e-5)
    assert ((fit.params["w"] == 0) == (peer.coef_[0] == 0)).all()


@pytest.mark.parametrize("learner", ["score-matching", "nce"])
def test_every_deterministic_learner_makes_zeros(learner):
    fit = mrfdsl.parse(ISING.format("l1(20)")).fit(chain(5, 1000), learner, seed=0)
    assert fit.converged and np.diag(fit.params["J"], 1).all() and fit.nonzero < 8


def test_the_proximal_step():
    charges = Charge("l1", slice(1, 5), 1.0), Charge("group_l1", slice(1, 5), 5.0, np.array([0, 2]))
    theta = np.array([0.1, 3.5, -4.5, 1.0, 1.0])
    assert Penalty(charges).value(theta) == pytest.approx(10 + 5 * (np.hypot(3.5, 4.5) + np.hypot(1, 1)))
    Penalty(charges).shrink(theta, 0.5)
    assert theta.tolist() == [0.1, 1.5, -2, 0, 0]
