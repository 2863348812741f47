"""Sums and lengths over checked axes."""

import math
from contextlib import suppress

import numpy as np

from minigrad.kernels.types import Array, Shape

_WORTH_ARRANGING = 8192  # elements
_LONGEST_RUN = 1024  # terms that are added one after another, which bounds the rounding error
_ONES = {np.dtype(t): np.ones(_LONGEST_RUN, t) for t in (np.float32, np.float64)}


def _notices_overflow() -> bool:
    with suppress(FloatingPointError), np.errstate(over="raise"):
        np.square(np.float64(1e200))
        return False
    return True


NOTICES_OVERFLOW = _notices_overflow()  # WebAssembly has no floating-point flags for NumPy to read


def is_trailing(x: Array, axes: tuple[int, ...]) -> bool:
    """Whether reducing `x` over `axes` is reducing the contiguous rows of a matrix."""
    return x.flags.c_contiguous and axes == tuple(range(x.ndim - len(axes), x.ndim))


def reduced_shape(shape: Shape, axes: tuple[int, ...], keepdims: bool) -> Shape:
    """What is left of `shape` after a reduction."""
    return tuple([1 if a in axes else n for a, n in enumerate(shape) if keepdims or a not in axes])


def _sum_middle(x: Array) -> Array:
    """The sum over axis 1 of a contiguous 3-D float array, as products with ones.

    BLAS does that several times faster than NumPy's reduction, which pays for each short row.
    """
    outer, length, inner = x.shape
    ones = _ONES[x.dtype]
    if inner == 1:
        return x[..., 0] @ ones[:length] if length <= _LONGEST_RUN else np.add.reduce(x, 1)
    if length <= _LONGEST_RUN:
        return ones[:length] @ x
    whole = length - length % _LONGEST_RUN
    runs = ones @ x[:, :whole].reshape(outer, -1, _LONGEST_RUN, inner)
    return _sum_middle(runs) + _sum_middle(x[:, whole:]) if whole < length else _sum_middle(runs)


def sum(x: Array, axes: tuple[int, ...], keepdims: bool) -> Array:
    """The sum over `axes`."""
    if x.size < _WORTH_ARRANGING or not axes or x.dtype not in _ONES:
        return np.add.reduce(x, axes, None, None, keepdims)  # type: ignore[call-overload]
    shape = reduced_shape(x.shape, axes, keepdims)
    if x.flags.c_contiguous and axes == tuple(range(axes[0], axes[0] + len(axes))):
        outer, inner = math.prod(x.shape[: axes[0]]), math.prod(x.shape[axes[-1] + 1 :])
        return _sum_middle(x.reshape(outer, -1, inner)).reshape(shape)
    order = sorted(range(x.ndim), key=lambda axis: -x.strides[axis])
    x = x.transpose(order)
    if not x.flags.c_contiguous:
        if x.size <= _LONGEST_RUN * math.prod(shape):
            return np.add.reduce(x.transpose(np.argsort(order)), axes).reshape(shape)
        x = np.ascontiguousarray(x)  # NumPy's long sums drift, unless along the innermost axis
    stop = x.ndim
    while stop:  # take each stretch of neighbouring axes in turn, from the innermost
        start = stop
        while start and order[start - 1] in axes:
            start -= 1
        if start < stop:
            before, after = x.shape[:start], x.shape[stop:]
            sums = _sum_middle(x.reshape(math.prod(before), -1, math.prod(after)))
            x = sums.reshape(*before, *[1] * (stop - start), *after)
        stop = max(start - 1, 0)
    return x.transpose([order.index(axis) for axis in range(x.ndim)]).reshape(shape)


def norm(x: Array, axes: tuple[int, ...], keepdims: bool) -> Array:
    """The Euclidean length over `axes`, rescaled first if the squares may leave the range."""
    try:
        if NOTICES_OVERFLOW:
            with np.errstate(over="raise", under="raise"):
                length = np.sqrt(sum(x * x, axes, keepdims))
            if not np.isinf(length).any():  # an overflow in one of BLAS's threads raises nothing
                return length
    except FloatingPointError:
        pass
    _, exponent = np.frexp(np.abs(x).max(axes, keepdims=True, initial=0))
    with np.errstate(under="ignore"):
        length = np.ldexp(np.sqrt(sum(np.ldexp(x, -exponent) ** 2, axes, True)), exponent)
    return length if keepdims else length.squeeze(axes)


def broadcast_axes(shape: Shape, original: Shape) -> tuple[int, ...]:
    """The axes of `shape` along which an array of shape `original` was broadcast."""
    padded = (1,) * (len(shape) - len(original)) + original
    return tuple([axis for axis, size in enumerate(padded) if size != shape[axis]])


def sum_to_shape(x: Array, shape: Shape) -> Array:
    """Undo broadcasting from `shape`, by adding up the copies."""
    if x.ndim == 2 and x.shape[1:] == shape and len(x) <= _LONGEST_RUN and x.dtype in _ONES:
        return _ONES[x.dtype][: len(x)].dot(x)  # a bias
    return sum(x, broadcast_axes(x.shape, shape), True).reshape(shape)
