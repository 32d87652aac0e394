import numba
import numpy as np
import pytest

from mrfdsl.kernels.elementary import exp, log
from mrfdsl.kernels.simd import WIDTH, load, store


@numba.njit
def both(powers, logs):
    for at in range(0, len(powers), WIDTH):
        store(powers, at, exp(load(powers, at)))
        store(logs, at, log(load(logs, at)))


@pytest.mark.parametrize(("dtype", "reach", "tolerance"), [(np.float32, 80, 1e-5), (np.float64, 700, 2e-13)])
def test_agree_with_numpy(dtype, reach, tolerance):
    x = np.linspace(-reach, reach, 100 * WIDTH, dtype=dtype)
    powers, logs = x.copy(), np.exp(x)
    both(powers, logs)
    np.testing.assert_allclose(powers, np.exp(x.astype(float)), rtol=tolerance)
    np.testing.assert_allclose(logs, x, rtol=tolerance, atol=tolerance / 50)
