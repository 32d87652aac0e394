"""From a field to the distribution of each variable given all the others."""

import numpy as np

from mrfdsl.family.state import Layout, State
from mrfdsl.resources import parallel_map
lazy from mrfdsl.kernels.logits import softmax

_CELLS = 1 << 18  # of a field: what one task works on
_COMPILED, _FEW_LANES = 1 << 15, 8
_NO_CODES = np.empty((0, 0), np.int8)


def runs(layout: Layout, lanes: int, variables: slice = slice(None)) -> list[slice]:
    return layout.runs(variables, most=max(_CELLS // lanes, 1))


def normalise(logits: np.ndarray) -> None:
    """Turn `logits[variable, level, lane]` into probabilities in place. If every level is impossible, they are 0."""
    if _is_large(logits):
        _softmax(logits, _NO_CODES, np.empty((0, 0), logits.dtype))
    else:
        _log_total(logits)


def _is_large(logits: np.ndarray) -> bool:
    """Whether it is worth compiling for. Only large models run in float32."""
    return logits.dtype == np.float32 or logits.size >= _COMPILED


def _softmax(logits: np.ndarray, codes: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """The losses of `kernels.logits.softmax`. Where lanes are too few to fill a vector, variables take their place."""
    if logits.shape[2] < min(_FEW_LANES, len(logits)):
        turned = np.ascontiguousarray(logits.T)
        losses = _softmax(turned, codes.T.copy(), np.broadcast_to(weight, codes.shape).T.copy())
        logits[:] = turned.T
        return losses.T
    losses = np.empty(codes.shape, logits.dtype)
    softmax(logits, losses, codes, weight)
    return losses


def _log_total(logits: np.ndarray) -> np.ndarray:
    """`normalise`, which also gives ln Σ exp of the logits."""
    top = np.maximum(logits.max(1), np.finfo(logits.dtype).min)
    logits -= top[:, None]
    np.exp(logits, out=logits)
    total = np.maximum(logits.sum(1), 1)
    logits /= total[:, None]
    return np.log(total, out=total) + top


def probabilities(layout: Layout, field: np.ndarray, variables: slice = slice(None)) -> np.ndarray:
    """Normalise the rows of some discrete variables in place, and return all the discrete rows."""
    parallel_map(lambda run: normalise(layout.by_level(field, run)), runs(layout, field.shape[1], variables))
    return field[: layout.columns]


def entropy(layout: Layout, soft: np.ndarray, unknown: np.ndarray, variables: slice = slice(None)) -> np.ndarray:
    """−Σ p ln p over the `unknown[variable, lane]` cells, as `[part, lane]`."""

    def of_run(run: slice) -> np.ndarray:
        p = layout.by_level(soft, run)
        return layout.by_part(-(p * np.log(np.maximum(p, np.finfo(p.dtype).tiny))).sum(1) * unknown[run], run)

    return sum(parallel_map(of_run, runs(layout, soft.shape[1], variables)), np.zeros((layout.parts, soft.shape[1])))


def covering(mask: np.ndarray) -> slice:
    """The shortest stretch that holds all the marked variables."""
    marked = np.flatnonzero(mask)
    return slice(int(marked[0]), int(marked[-1]) + 1) if len(marked) else slice(0, 0)


def conditional_loss(layout: Layout, state: State, field: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """−Σ_v ln p(x_v | all the others), as `[part, lane]`. `field` becomes the gradient of its weighted sum.

    Real variables must have Gaussian conditionals.
    """
    weight = weight.astype(field.dtype)

    def of_run(run: slice) -> np.ndarray:
        logits, own = layout.by_level(field, run), weight[layout.part[run]] if layout.parts > 1 else weight
        if _is_large(logits):
            return layout.by_part(_softmax(logits, state.codes[run], own), run)
        (variables, levels, lanes), flat = logits.shape, logits.reshape(-1)
        cells = (state.codes[run] + np.arange(0, variables * levels, levels)[:, None]) * lanes + np.arange(lanes)
        chosen = flat[cells]
        losses = _log_total(logits) - chosen
        flat[cells] -= 1
        logits *= own[:, None]
        return layout.by_part(losses, run)

    start = _gaussian_loss(layout, field, weight) if layout.reals else np.zeros(weight.shape)
    return sum(parallel_map(of_run, runs(layout, state.lanes)), start)


def derivatives(layout: Layout, field: np.ndarray) -> np.ndarray:
    """The rows of the real variables, as a view `[slope or curvature, real variable, lane]`."""
    return field[layout.columns :].reshape(2, layout.reals, field.shape[1])


def _gaussian_loss(layout: Layout, field: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """A Gaussian conditional has the precision q = −curvature, so −ln p = ½ (slope² / q + ln 2π / q)."""
    reals, (slope, curvature) = slice(layout.discrete, None), derivatives(layout, field)
    with np.errstate(divide="ignore", invalid="ignore"):
        variance = np.where(curvature < 0, -1 / curvature, np.inf)
        shift, own = slope * variance, weight[layout.part[reals]]
        losses = np.where(curvature < 0, (slope * shift + np.log(2 * np.pi * variance)) / 2, np.inf)
        slope[:], curvature[:] = own * shift, own * (variance + shift**2) / 2
    return layout.by_part(losses, reals)
