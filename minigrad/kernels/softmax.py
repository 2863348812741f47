"""softmax and its logarithms, over checked axes. A row of -inf has no mass, and gives no NaN."""

import numpy as np

from minigrad.kernels.types import Array


def _peak(x: Array, axes: tuple[int, ...]) -> Array:
    """The shift that keeps exp from overflowing: the maximum, or a finite stand-in for it."""
    limits = np.finfo(x.dtype)
    peak = np.maximum.reduce(x, axes, keepdims=True, initial=limits.min)
    return np.minimum(peak, limits.max)


def _mass(powers: Array, axes: tuple[int, ...]) -> Array:
    """The sum of shifted exponentials. It is at least 1, or 0 for a row of -inf, taken as 1."""
    return np.maximum(np.add.reduce(powers, axes, keepdims=True), 1)


@np.errstate(over="ignore", under="ignore", divide="ignore")
def logsumexp(x: Array, axes: tuple[int, ...]) -> Array:
    """log(sum(exp(x))), with `axes` kept at size 1."""
    peak = _peak(x, axes)
    return np.log(np.add.reduce(np.exp(x - peak), axes, keepdims=True)) + peak


@np.errstate(over="ignore", under="ignore")
def softmax(x: Array, axes: tuple[int, ...]) -> Array:
    """exp(x) / sum(exp(x))."""
    powers = np.exp(x - _peak(x, axes))
    powers /= _mass(powers, axes)
    return powers


@np.errstate(over="ignore", under="ignore")
def log_softmax(x: Array, axes: tuple[int, ...]) -> Array:
    """x - logsumexp(x)."""
    shifted = x - _peak(x, axes)
    shifted -= np.log(_mass(np.exp(shifted), axes))
    return shifted
