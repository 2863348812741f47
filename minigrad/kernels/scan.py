"""Running sums, products and recurrences along an axis."""

from collections.abc import Callable

import numpy as np

from minigrad.kernels.types import Array


def cumsum(x: Array, axis: int) -> Array:
    """Running sums along a checked axis."""
    return np.cumsum(x, axis)


def _times(a: Array, b: Array) -> Array:
    """`a * b`, where a zero in `a` cuts off even an infinite `b`."""
    product = a * b
    if np.isnan(product).any():
        product[np.broadcast_to(a == 0, product.shape)] = 0
    return product


def recurrence(a: Array, b: Array) -> Array:
    """Solve h[i] = a[i]·h[i-1] + b[i] along the last axis, with h[0] = b[0].

    Neighbouring steps are merged in pairs and the half-length problem is solved first, so the work
    is linear and the number of NumPy calls logarithmic.
    """
    length = b.shape[-1]
    h = np.array(b)
    if length > 1:
        a_even, a_odd = a[..., 0 : length - 1 : 2], a[..., 1::2]
        merged_a = np.where(a_even == 0, a_even, _times(a_odd, a_even))
        b_even = b[..., 0 : length - 1 : 2]
        merged_b = np.where(b_even == 0, b_even, _times(a_odd, b_even)) + b[..., 1::2]
        h[..., 1::2] = recurrence(merged_a, merged_b)
        h[..., 2::2] += _times(a[..., 2::2], h[..., 1 : length - 1 : 2])
    return h


def _products_before(x: Array) -> Array:
    out = np.ones_like(x)
    np.cumprod(x[..., :-1], axis=-1, out=out[..., 1:])
    return out


def with_room(compute: Callable[..., Array], *arrays: Array) -> Array:
    """`compute(*arrays)`, redone with a wider exponent if a partial product leaves the range."""
    try:
        with np.errstate(over="raise", under="raise", invalid="ignore"):
            return compute(*arrays)
    except FloatingPointError:
        with np.errstate(all="ignore"):
            wide = compute(*(array.astype(np.longdouble) for array in arrays))
            return wide.astype(arrays[0].dtype)


def other_products(x: Array) -> Array:
    """For each element, the product of all the others along the last axis."""
    products = _products_before(x) * _products_before(x[..., ::-1])[..., ::-1]
    if np.isnan(products).any():  # a true zero times an overflow is still zero
        zeros_elsewhere = (x == 0).sum(-1, keepdims=True) - (x == 0)
        products[(zeros_elsewhere > 0) & np.isfinite(x).all(-1, keepdims=True)] = 0
    return products


def weighted_other_products(x: Array, weights: Array) -> Array:
    """For each i, the sum over j ≥ i of weights[j] times the product of x[:j+1] without x[i]."""
    after = recurrence(np.roll(x[..., ::-1], 1, -1), weights[..., ::-1])[..., ::-1]
    products = _products_before(x) * after
    if np.isnan(products).any():
        zeros_before = np.cumsum(x == 0, -1) - (x == 0)
        products[(zeros_before > 0) & np.isfinite(x * weights).all(-1, keepdims=True)] = 0
    return products
