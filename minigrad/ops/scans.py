"""Running sums and products. No rule here divides, so zeros and underflow do no harm."""

import math

import numpy as np

from minigrad.core import dtypes
from minigrad.core.op import Op, Tensor
from minigrad.kernels import scan
from minigrad.kernels.addressing import check_axes, check_axis
from minigrad.kernels.types import Array, Axes, Shape
from minigrad.ops.logic import where
from minigrad.ops.shape import flip, moveaxis, restore_axes, roll
from minigrad.ops.traits import accumulate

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


def _cumprod_rule(g: Tensor, x: Tensor, axis: int | None) -> Tensor:
    factors, axis = _scanned(x, axis)
    gradient = weighted_other_products(moveaxis(factors, axis, -1), moveaxis(g, axis, -1))
    return moveaxis(gradient, -1, axis).reshape(x.shape)


cumprod.backward(x=_cumprod_rule)


@Op
def prod(x: Array, axis: Axes = None, keepdims: bool = False) -> Array:
    """The product. Each element's gradient is the product of the others, zeros or not."""
    return np.asarray(x.prod(check_axes(axis, x.ndim), keepdims=keepdims))


def _prod_rule(g: Tensor, x: Tensor, axis: Axes) -> Tensor:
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

# The rest of this file serves the rules above, and works along the last axis.


def shifted(x: Tensor, step: int, fill: float = 0) -> Tensor:
    """`x` moved one place to the right (`step` 1) or left (-1), with `fill` in the gap."""
    length = x.shape[-1]
    return where(np.arange(length) == (0 if step == 1 else length - 1), fill, roll(x, step, -1))


@_on_floats
def linear_scan(a: Array, b: Array) -> Array:
    """The recurrence h[i] = a[i]·h[i-1] + b[i] along the last axis, from h[0] = b[0]."""
    return scan.with_room(scan.recurrence, a, b)


def _scan_back(a: Tensor, b: Tensor) -> Tensor:
    """The recurrence h[i] = a[i+1]·h[i+1] + b[i]: the transpose of `linear_scan`."""
    return flip(linear_scan(flip(shifted(a, -1), -1), flip(b, -1)), -1)


linear_scan.backward(
    a=lambda g, a, out: _scan_back(a, g) * shifted(out, 1),
    b=lambda g, a: _scan_back(a, g),
)


def _products_before(x: Tensor) -> Tensor:
    return cumprod(shifted(x, 1, fill=1), -1)


def _change_of_products(g: Tensor, x: Tensor, after: Tensor) -> Tensor:
    """The gradient of `_products_before(x) * after`, where `after` is a `_scan_back` over `x`."""
    before = _products_before(x)
    through_before = after * shifted(linear_scan(x, g * before), 1)
    through_after = before * _scan_back(x, shifted(g * after, -1))
    return through_before + through_after


@_on_floats
def other_products(x: Array) -> Array:
    """For each element, the product of all the others along the last axis."""
    return scan.with_room(scan.other_products, x)


other_products.backward(
    x=lambda g, x: _change_of_products(g, x, flip(_products_before(flip(x, -1)), -1))
)


@_on_floats
def weighted_other_products(x: Array, weights: Array) -> Array:
    """For each i, the sum over j ≥ i of weights[j] times the product of x[:j+1] without x[i]."""
    return scan.with_room(scan.weighted_other_products, x, weights)


weighted_other_products.backward(
    x=lambda g, x, weights: _change_of_products(g, x, _scan_back(x, weights)),
    weights=lambda g, x: linear_scan(x, g * _products_before(x)),
)
