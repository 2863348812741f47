"""Running sums and products. For real numbers no rule divides, so zeros do no harm."""

import math

import numpy as np

from minigrad.core import dtypes
from minigrad.core.op import Op, Tensor
from minigrad.kernels import scan
from minigrad.kernels.addressing import check_axes, check_axis
from minigrad.kernels.types import Array, Axes, Shape
from minigrad.kernels.wide import with_room
from minigrad.ops.notices import provided
from minigrad.ops.shape import flip, moveaxis, restore_axes
from minigrad.ops.traits import accumulate, internal

_on_floats = Op.declare(accepts=dtypes.FLOATS)


def _scanned(x: Tensor, axis: int | None) -> tuple[Tensor, int]:
    """What a scan runs over: as in NumPy, `x` flattened if it is 0-d or there is no axis."""
    if axis is None or x.ndim == 0:
        x = x.reshape(-1)
    return x, check_axis(0 if axis is None else axis, x.ndim)


@accumulate
def cumsum(x: Array, axis: int | None = None) -> Array:
    """Running sums along `axis`, or of `x` flattened. Narrow integers widen, as in `sum`."""
    return scan.cumsum(*_scanned(x, axis))


cumsum.backward(x=lambda g, x_shape, axis: flip(cumsum(flip(g, axis), axis), axis).reshape(x_shape))


@Op
def cumprod(x: Array, axis: int | None = None) -> Array:
    """Running products along `axis`, or of `x` flattened. The gradient is right at zeros."""
    return np.cumprod(*_scanned(x, axis))


def nonzero_factors(x: Tensor) -> Tensor:
    """`x`, for the rule of a complex product, which divides by each factor."""
    return provided(x, x != 0, "a complex product has no gradient here at a factor of 0; use `*`")


def _cumprod_rule(g: Tensor, x: Tensor, axis: int | None) -> Tensor:
    factors, axis = _scanned(x, axis)
    if x.dtype.kind == "c":
        later = flip(cumsum(flip(g * cumprod(factors, axis), axis), axis), axis)
        return (later / nonzero_factors(factors)).reshape(x.shape)
    gradient = cumprod_gradient(moveaxis(factors, axis, -1), moveaxis(g, axis, -1))
    return moveaxis(gradient, -1, axis).reshape(x.shape)


cumprod.backward(x=_cumprod_rule)


@Op
def prod(x: Array, axis: Axes = None, keepdims: bool = False) -> Array:
    """The product. Each element's gradient is the product of the others, zeros or not."""
    return np.asarray(x.prod(check_axes(axis, x.ndim), keepdims=keepdims))


def _prod_rule(g: Tensor, x: Tensor, axis: Axes) -> Tensor:
    if x.dtype.kind == "c":
        return restore_axes(g, x.shape, axis) * prod(x, axis, True) / nonzero_factors(x)
    axes = check_axes(axis, x.ndim)
    last = tuple(range(x.ndim - len(axes), x.ndim))
    moved = moveaxis(x, axes, last)
    rows = moved.reshape(_merge_last(moved.shape, len(axes)))
    others = moveaxis(other_products(rows).reshape(moved.shape), last, axes)
    return restore_axes(g, x.shape, axis) * others


def _merge_last(shape: Shape, count: int) -> Shape:
    kept = len(shape) - count
    return (*shape[:kept], math.prod(shape[kept:]))


prod.backward(x=_prod_rule)

# The rest of this file serves the rules above, and works along the last axis. A derivative of any
# order is a single op, so that no partial product is rounded to 0 or infinity on the way.


@internal
@_on_floats
def other_products(x: Array) -> Array:
    """For each element, the product of all the others along the last axis."""
    return with_room(scan.other_products, x)


def last_only(x: Tensor) -> Array:
    """The weights under which a sum of running products is the whole product."""
    weights = np.zeros(x.shape, x.dtype)
    weights[..., -1:] = 1
    return weights


other_products.backward(x=lambda g, x: cumprod_gradient(x, last_only(x), g))


@internal
@_on_floats
def cumprod_gradient(x: Array, weights: Array, *directions: Array) -> Array:
    """The gradient of sum(weights · cumprod(x)), differentiated once along each direction."""
    return with_room(scan.cumprod_gradient, x, weights, *directions)


cumprod_gradient.backward(
    x=lambda g, x, weights, directions: cumprod_gradient(x, weights, *directions, g),
    weights=lambda g, x, directions: cumprod_derivative(x, *directions, g),
    directions=lambda g, x, weights, directions, position: cumprod_gradient(
        x, weights, *directions[:position], *directions[position + 1 :], g
    ),
)


@internal
@_on_floats
def cumprod_derivative(x: Array, *directions: Array) -> Array:
    """cumprod(x) along the last axis, differentiated once along each direction."""
    return with_room(scan.cumprod_derivative, x, *directions)


cumprod_derivative.backward(
    x=lambda g, x, directions: cumprod_gradient(x, g, *directions),
    directions=lambda g, x, directions, position: cumprod_gradient(
        x, g, *directions[:position], *directions[position + 1 :]
    ),
)
