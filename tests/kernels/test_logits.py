import numpy as np
import pytest
from scipy.special import log_softmax

from mrfdsl.kernels.logits import softmax


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 1e-6), (np.float64, 1e-13)])
@pytest.mark.parametrize("lanes", [1, 32, 75])
@pytest.mark.parametrize("levels", [2, 3, 21])
def test_the_loss_and_its_gradient(levels, lanes, dtype, tolerance):
    rng = np.random.default_rng(levels)
    logits = (rng.normal(size=(9, levels, lanes)) * np.geomspace(0.01, 30, 9)[:, None, None]).astype(dtype)
    logits[0, 0] = -np.inf
    codes, weight = rng.integers(1, levels, (9, lanes), np.int8), rng.random((1, lanes), dtype)
    logs, own = log_softmax(logits.astype(float), 1), codes[:, None] == np.arange(levels)[:, None]
    losses = np.empty((9, lanes), dtype)
    softmax(logits, losses, codes, weight)
    np.testing.assert_allclose(losses, -logs.sum(1, where=own), rtol=tolerance, atol=tolerance)
    np.testing.assert_allclose(logits, (np.exp(logs) - own) * weight, atol=tolerance)
    assert not logits[0, 0].any()
