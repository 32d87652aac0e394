from itertools import islice

import numpy as np
import pytest
from scipy import optimize

from mrfdsl.learners.geometry import Whitened
from mrfdsl.learners.lbfgs import minimise


def path(loss, start):
    return list(islice(minimise(loss, start, Whitened(np.eye(len(start))), 1e-14), 500))


def test_it_keeps_up_with_scipy_on_rosenbrock():
    start = np.full(20, -1.2)
    theirs = optimize.minimize(optimize.rosen, start, jac=optimize.rosen_der, method="L-BFGS-B", tol=1e-12)
    ours = path(lambda x: (optimize.rosen(x), optimize.rosen_der(x)), start)
    assert ours[-1].theta == pytest.approx(theirs.x, abs=1e-4)
    assert sum(point.value > theirs.fun + 1e-8 for point in ours) < 1.5 * theirs.nit


def test_it_steps_back_from_where_the_loss_is_not_a_number():
    assert path(lambda x: ((100 * x - np.log(x)).sum(), 100 - 1 / x), np.array([5.0]))[-1].theta == pytest.approx(
        [0.01]
    )
