"""Optimizer arithmetic. Each function changes `weights` and its state in place, never `grad`."""

import numpy as np

from minigrad.kernels.types import Array


def descend(weights: Array, direction: Array, rate: float) -> None:
    """weights -= rate · direction."""
    weights -= rate * direction


def adam(
    weights: Array,
    grad: Array,
    mean: Array,
    square: Array,
    peak: Array | None,
    beta1: float,
    beta2: float,
    rate: float,
    eps: float,
    shrink: float,
) -> None:
    """Update both moments; then weights = shrink·weights - rate·mean / (sqrt(square) + eps)."""
    scratch = np.subtract(grad, mean, out=np.empty_like(mean))
    scratch *= 1 - beta1
    mean += scratch
    np.multiply(grad, grad, out=scratch)
    scratch *= 1 - beta2
    square *= beta2
    square += scratch
    np.sqrt(square if peak is None else np.maximum(peak, square, out=peak), out=scratch)
    scratch += eps
    np.divide(mean, scratch, out=scratch)
    scratch *= rate
    if shrink != 1:
        weights *= shrink
    weights -= scratch
