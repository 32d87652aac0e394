"""Adam's update, in one pass over the parameters."""

import numpy as np

from mrfdsl.kernels.jit import kernel


@kernel
def advance(gradient: np.ndarray, momentum: np.ndarray, keep: float, rate: float) -> float:
    """Blend `gradient` into `momentum`, replace it by `rate` times that, and return the sum of its old squares."""
    kept, taken, scale, squares = np.array([keep, 1 - keep, rate, 0]).astype(gradient.dtype)
    for k in range(len(gradient)):
        squares += gradient[k] * gradient[k]
        momentum[k] = kept * momentum[k] + taken * gradient[k]
        gradient[k] = scale * momentum[k]
    return float(squares)
