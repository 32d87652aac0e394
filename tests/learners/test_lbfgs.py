from itertools import islice

import numpy as np
import pytest
from scipy import optimize

from mrfdsl.learners.geometry import Whitened
from mrfdsl.learners.lbfgs import first_point, minimise


def path(loss, start, guess=None):
    plain = Whitened(np.eye(len(start)))
    return list(islice(minimise(loss, first_point(loss, plain, start), plain, 1e-14, guess), 500))


def test_it_keeps_up_with_scipy_on_rosenbrock():
    start = np.full(20, -1.2)
    theirs = optimize.minimize(optimize.rosen, start, jac=optimize.rosen_der, method="L-BFGS-B", tol=1e-12)
    ours = path(lambda x: (optimize.rosen(x), optimize.rosen_der(x)), start)
    assert ours[-1].theta == pytest.approx(theirs.x, abs=1e-4)
    assert sum(point.value > theirs.fun + 1e-8 for point in ours) < 1.5 * theirs.nit


def test_a_guess_takes_the_steps_of_a_change_of_coordinates():
    def loss(x):
        return optimize.rosen(x), optimize.rosen_der(x)

    start, turn = np.full(6, -1.2), Whitened(np.random.default_rng(0).normal(size=(6, 6)))
    turned = islice(minimise(loss, first_point(loss, turn, start), turn, 1e-14), 9)
    for ours, theirs in zip(path(loss, start, lambda g: turn.apply(turn.transpose(g)))[:9], turned, strict=True):
        assert ours.theta == pytest.approx(theirs.theta, abs=1e-8)


def test_it_steps_back_from_where_the_loss_is_not_a_number():
    assert path(lambda x: ((100 * x - np.log(x)).sum(), 100 - 1 / x), np.array([5.0]))[-1].theta == pytest.approx(
        [0.01]
    )
