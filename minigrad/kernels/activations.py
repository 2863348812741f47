"""Activation functions that neither overflow nor warn."""

import math

import numpy as np

from minigrad.kernels.types import Array

TANH_SCALE, TANH_CUBIC = math.sqrt(2 / math.pi), 0.044715


@np.errstate(over="ignore", under="ignore")
def sigmoid(x: Array) -> Array:
    """1 / (1 + exp(-x)). An overflow to infinity gives the right answer, 0."""
    return 1 / (1 + np.exp(-x))


@np.errstate(under="ignore")
def softplus(x: Array) -> Array:
    """log(1 + exp(x))."""
    return np.maximum(x, 0) + np.log1p(np.exp(-np.abs(x)))


def erf(x: Array) -> Array:
    """The error function."""
    from scipy import special  # takes 0.2 s to import

    return special.erf(x)


def _normal_cdf(x: Array) -> Array:
    from scipy import special

    return special.ndtr(x)


@np.errstate(over="ignore", under="ignore")
def gelu(x: Array, tanh: bool) -> Array:
    """x·Φ(x), exactly or by the tanh approximation."""
    x = np.maximum(x, -40)  # Φ is 0 from here on, and -inf·0 would be NaN
    if tanh:
        return x * sigmoid(2 * TANH_SCALE * x * (1 + TANH_CUBIC * x * x))
    return x * _normal_cdf(x)


@np.errstate(over="ignore", under="ignore")
def gelu_slope(x: Array, tanh: bool) -> Array:
    """The derivative of `gelu`."""
    x = np.clip(x, -40, 40)
    if tanh:
        gate = sigmoid(2 * TANH_SCALE * x * (1 + TANH_CUBIC * x * x))
        return gate + x * gate * (1 - gate) * 2 * TANH_SCALE * (1 + 3 * TANH_CUBIC * x * x)
    return _normal_cdf(x) + x * np.exp(-0.5 * x * x) / math.sqrt(2 * math.pi)
