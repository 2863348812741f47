"""Optimizer arithmetic. Each function changes `weights` and its state in place, never `grad`."""

import numpy as np

from minigrad.kernels import fast
from minigrad.kernels.blocks import LARGE
from minigrad.kernels.threads import in_blocks
from minigrad.kernels.types import Array


def descend(weights: Array, direction: Array, rate: float) -> None:
    """weights -= rate · direction."""
    weights -= rate * direction


def adam(
    weights: Array, grad: Array, mean: Array, square: Array, peak: Array | None, *constants: float
) -> None:
    """Update both moments; then weights = shrink·weights - rate·mean / (sqrt(square) + eps).

    The `constants` are 1 - beta1, beta2, 1 - beta2, rate, eps and shrink. If there is a `peak`, it
    keeps the largest `square` so far, and is used in its place.
    """
    arrays = (weights, grad, mean, square)
    if weights.size < LARGE or peak is not None or not all(a.flags.c_contiguous for a in arrays):
        return _adam(*arrays, peak, *constants)
    flat = [array.reshape(-1) for array in arrays]
    if loops := fast.loops_for(weights.size, weights.dtype):
        typed = np.array(constants, weights.dtype)
        return in_blocks(lambda block: loops.adam(*[a[block] for a in flat], typed), weights.size)
    w, g, m, s = flat
    return in_blocks(lambda at: _adam(w[at], g[at], m[at], s[at], None, *constants), weights.size)


def _adam(
    weights: Array, grad: Array, mean: Array, square: Array, peak: Array | None, *constants: float
) -> None:
    gain1, beta2, gain2, rate, eps, shrink = constants
    scratch = np.subtract(grad, mean, out=np.empty_like(mean))
    scratch *= gain1
    mean += scratch
    np.square(grad, out=scratch)
    scratch *= gain2
    square *= beta2
    square += scratch
    np.sqrt(square if peak is None else np.maximum(peak, square, out=peak), out=scratch)
    scratch += eps
    np.divide(mean, scratch, out=scratch)
    scratch *= rate
    if shrink != 1:
        weights *= shrink
    weights -= scratch
