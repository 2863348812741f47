"""Optimizer arithmetic. Each function changes `weights` and its state in place, never `grad`."""

from functools import lru_cache

import numpy as np

from minigrad.kernels import fast
from minigrad.kernels.blocks import LARGE
from minigrad.kernels.threads import in_blocks
from minigrad.kernels.types import Array, DType


@lru_cache(8)
def _typed(constants: tuple[float, ...], dtype: DType) -> list[Array]:
    """As 0-d arrays, made once for all parameters, since NumPy converts a float at each use."""
    return [np.array(value, dtype) for value in constants]


def adam(
    weights: Array,
    grad: Array,
    mean: Array,
    square: Array,
    peak: Array | None,
    constants: tuple[float, ...],
) -> None:
    """Update both moments; then weights = shrink·weights - rate·mean / (sqrt(square) + eps).

    The `constants` are 1 - beta1, beta2, 1 - beta2, rate, eps and shrink. If there is a `peak`, it
    keeps the largest `square` so far, and is used in its place.
    """
    arrays, typed = (weights, grad, mean, square), _typed(constants, weights.dtype)
    if weights.size < LARGE or peak is not None or not all(a.flags.c_contiguous for a in arrays):
        return _adam(weights, grad, mean, square, peak, typed, constants[-1] != 1)
    return _adam_in_blocks(arrays, typed, constants[-1] != 1)


def _adam_in_blocks(arrays: tuple[Array, ...], constants: list[Array], shrinks: bool) -> None:
    w, g, m, s = (array.reshape(-1) for array in arrays)
    loops = fast.loops_for(w.size, w.dtype)

    def update(at: slice) -> None:
        if loops:
            loops.adam(w[at], g[at], m[at], s[at], np.array(constants))
        else:
            _adam(w[at], g[at], m[at], s[at], None, constants, shrinks)

    in_blocks(update, w.size)


def _adam(
    weights: Array,
    grad: Array,
    mean: Array,
    square: Array,
    peak: Array | None,
    constants: list[Array],
    shrinks: bool,
) -> None:
    gain1, beta2, gain2, rate, eps, shrink = constants
    scratch = np.asarray(grad - mean)
    scratch *= gain1
    mean += scratch
    np.square(grad, scratch)
    scratch *= gain2
    square *= beta2
    square += scratch
    np.sqrt(square if peak is None else np.maximum(peak, square, out=peak), scratch)
    scratch += eps
    np.divide(mean, scratch, scratch)
    scratch *= rate
    if shrinks:
        weights *= shrink
    weights -= scratch
