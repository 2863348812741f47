"""Sums and lengths over checked axes."""

import numpy as np

from minigrad.kernels.types import Array, Shape


def sum(x: Array, axes: tuple[int, ...], keepdims: bool) -> Array:
    """The sum over `axes`."""
    return np.add.reduce(x, axes, None, None, keepdims)  # type: ignore[call-overload]


def norm(x: Array, axes: tuple[int, ...], keepdims: bool) -> Array:
    """The Euclidean length over `axes`, rescaled first if the squares would leave the range."""
    try:
        with np.errstate(over="raise", under="raise"):
            return np.sqrt(sum(x * x, axes, keepdims))
    except FloatingPointError:
        _, exponent = np.frexp(np.abs(x).max(axes, keepdims=True))
        with np.errstate(under="ignore"):
            length = np.ldexp(np.sqrt(sum(np.ldexp(x, -exponent) ** 2, axes, True)), exponent)
        return length if keepdims else length.squeeze(axes)


def broadcast_axes(shape: Shape, original: Shape) -> tuple[int, ...]:
    """The axes of `shape` along which an array of shape `original` was broadcast."""
    padded = (1,) * (len(shape) - len(original)) + original
    return tuple([axis for axis, size in enumerate(padded) if size != shape[axis]])


def sum_to_shape(x: Array, shape: Shape) -> Array:
    """Undo broadcasting from `shape`, by adding up the copies."""
    return sum(x, broadcast_axes(x.shape, shape), True).reshape(shape)
