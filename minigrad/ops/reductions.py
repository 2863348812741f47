"""Reductions over one axis, several, none (`axis=()`) or all (`axis=None`)."""

import math

import numpy as np

from minigrad.core import dtypes
from minigrad.core.op import Op, Tensor
from minigrad.kernels import reduce
from minigrad.kernels.addressing import check_axes
from minigrad.kernels.types import Array, Axes, Shape
from minigrad.ops.complex_parts import conjugated
from minigrad.ops.logic import attains, where
from minigrad.ops.shape import broadcast_to, restore_axes
from minigrad.ops.traits import accumulate, contest, internal

_fractional = Op.declare(accepts=dtypes.AS_FLOAT)


def count(shape: Shape, axis: Axes) -> int:
    """How many elements a reduction over `axis` takes in."""
    return math.prod([shape[a] for a in check_axes(axis, len(shape))])


@accumulate
def sum(x: Array, axis: Axes = None, keepdims: bool = False) -> Array:
    """The sum. As in NumPy, bools and narrow integers are added up in 64 bits."""
    return reduce.sum(x, check_axes(axis, x.ndim), keepdims)


sum.backward(x=lambda g, x_shape, axis: broadcast_to(restore_axes(g, x_shape, axis), x_shape))


@Op.declare(routes=True, linear=True, accepts=dtypes.AS_FLOAT)
def mean(x: Array, axis: Axes = None, keepdims: bool = False) -> Array:
    """The average."""
    return reduce.sum(x, check_axes(axis, x.ndim), keepdims) / count(x.shape, axis)


mean.backward(
    x=lambda g, x_shape, axis: broadcast_to(
        restore_axes(g, x_shape, axis) / count(x_shape, axis), x_shape
    )
)


@contest
def max(x: Array, axis: Axes = None, keepdims: bool = False) -> Array:
    """The largest value. Ties share the gradient evenly, and NaN wins."""
    return x.max(check_axes(axis, x.ndim), keepdims=keepdims)


@contest
def min(x: Array, axis: Axes = None, keepdims: bool = False) -> Array:
    """The smallest value. Ties share the gradient evenly, and NaN wins."""
    return x.min(check_axes(axis, x.ndim), keepdims=keepdims)


def _shared_among_ties(g: Tensor, x: Tensor, axis: Axes, out: Tensor) -> Tensor:
    wins = attains(x, restore_axes(out, x.shape, axis)).astype(g.dtype)
    return wins * (restore_axes(g, x.shape, axis) / sum(wins, axis, True))


max.backward(x=_shared_among_ties)
min.backward(x=_shared_among_ties)


def _tied(x: Tensor, axis: Axes, out: Tensor) -> Tensor:
    wins = x == restore_axes(out, x.shape, axis)
    return wins & (sum(wins, axis, True) > 1)


max.rules.kinks["x"] = min.rules.kinks["x"] = _tied


@internal
@Op.declare(linear=True, accepts=dtypes.AS_FLOAT)
def center(x: Array, axis: Axes = None) -> Array:
    """`x` less its mean. Equal values give exactly 0, although their mean may be rounded."""
    axes = check_axes(axis, x.ndim)
    if x.size == 0:
        return x.copy()
    offsets = x - x[tuple(slice(1 if a in axes else None) for a in range(x.ndim))]
    offsets -= mean(offsets, axes, True)
    return offsets


center.backward(x=lambda g, axis: g - mean(g, axis, True))


def _freedom(shape: Shape, axis: Axes, ddof: int) -> float:
    freedom = count(shape, axis) - float(ddof)
    return freedom if freedom > 0 else math.nan


@_fractional
def var(x: Array, axis: Axes = None, keepdims: bool = False, ddof: int = 0) -> Array:
    """The variance: squared deviations over N - ddof. As in NumPy, `ddof` is 0 by default."""
    deviations = center(x, axis)
    return sum((deviations * deviations.conj()).real, axis, keepdims) / _freedom(
        x.shape, axis, ddof
    )


var.backward(
    x=lambda g, x, axis, ddof: (
        restore_axes(g, x.shape, axis)
        * conjugated(center(x, axis))
        * (2 / _freedom(x.shape, axis, ddof))
    )
)


@_fractional
def std(x: Array, axis: Axes = None, keepdims: bool = False, ddof: int = 0) -> Array:
    """The square root of `var`. Where it is 0, so is the gradient."""
    return norm(center(x, axis), axis, keepdims) / math.sqrt(_freedom(x.shape, axis, ddof))


def _direction(x: Tensor, length: Tensor, axis: Axes) -> Tensor:
    """x / length, or 0 where the length is 0."""
    return conjugated(x) / restore_axes(where(length == 0, np.inf, length), x.shape, axis)


std.backward(
    x=lambda g, x, axis, ddof, out: (
        restore_axes(g, x.shape, axis)
        * _direction(center(x, axis), out, axis)
        / _freedom(x.shape, axis, ddof)
    )
)


@_fractional
def norm(x: Array, axis: Axes = None, keepdims: bool = False) -> Array:
    """The Euclidean length, without overflow or underflow. Where it is 0, so is the gradient."""
    return reduce.norm(np.abs(x) if x.dtype.kind == "c" else x, check_axes(axis, x.ndim), keepdims)


norm.backward(x=lambda g, x, axis, out: restore_axes(g, x.shape, axis) * _direction(x, out, axis))
std.rules.kinks["x"] = norm.rules.kinks["x"] = lambda x, axis, out: (
    restore_axes(out, x.shape, axis) == 0
)
norm.rules.is_flat_on_kinks = True  # not std, whose elements may all move and stay on its kink


@Op
def any(x: Array, axis: Axes = None, keepdims: bool = False) -> Array:
    """Whether any element is nonzero."""
    return np.asarray(x.any(check_axes(axis, x.ndim), keepdims=keepdims))


@Op
def all(x: Array, axis: Axes = None, keepdims: bool = False) -> Array:
    """Whether every element is nonzero."""
    return np.asarray(x.all(check_axes(axis, x.ndim), keepdims=keepdims))


@Op.declare(accepts=dtypes.REALS)
def argmax(x: Array, axis: int | None = None, keepdims: bool = False) -> Array:
    """The position of the first largest value, along `axis` or in `x` flattened."""
    return np.asarray(np.argmax(x, axis, keepdims=keepdims), np.int64)


@Op.declare(accepts=dtypes.REALS)
def argmin(x: Array, axis: int | None = None, keepdims: bool = False) -> Array:
    """The position of the first smallest value, along `axis` or in `x` flattened."""
    return np.asarray(np.argmin(x, axis, keepdims=keepdims), np.int64)


for _verdict in (any, all, argmax, argmin):
    _verdict.not_differentiable("x")
