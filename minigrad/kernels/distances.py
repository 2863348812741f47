"""Euclidean distances between rows, and their gradients, from matrix products."""

from typing import Any

import numpy as np

from minigrad.kernels import reduce
from minigrad.kernels.types import Array, Unusual

# |a|² + |b|² - 2ab cancels for a pair that is this near, for its size; or it underflows.
# It is found in float64, so for float32 there are digits to spare.
_NEAR, _TINY = {"f": 1e-3, "d": 0.25}, 1e-200


def _centered(x: Array, y: Array) -> tuple[Array, Array]:
    center = x.mean(-2, np.float64, keepdims=True)
    return x - center, y - center


def _rows_of(pairs: tuple[Array, ...]) -> tuple[Any, Any]:
    return pairs[:-1], (*pairs[:-2], pairs[-1])


def cdist(_: None, x: Array, y: Array) -> tuple[Array, Array]:
    """The distances, and which pairs are near. Only those are subtracted."""
    a, b = _centered(x, y)
    sizes = np.vecdot(a, a)[..., None] + np.vecdot(b, b)[..., None, :]
    if not sizes.max() < 1e300:
        raise Unusual
    squares = a @ (-2 * b.mT)
    squares += sizes
    sizes *= _NEAR[x.dtype.char]
    near = squares <= np.maximum(sizes, _TINY, out=sizes)
    if np.count_nonzero(near) > near.size / 5:  # then subtracting them all is quicker
        raise Unusual
    out = np.sqrt(squares, out=squares).astype(x.dtype, copy=False)
    left, right = _rows_of(pairs := near.nonzero())
    out[pairs] = reduce.norm(x[left] - y[right], (1,), False)
    return out, near


def cdist_gradients(_: None, g: Array, kept: Any, x: Array, y: Array) -> list[Array]:
    """For `x` and `y`: each pair pulls along the line between them."""
    (out, near), (a, b) = kept, _centered(x, y)
    left, right = _rows_of(pairs := near.nonzero())
    weights = np.divide(g, out, dtype=np.float64)
    weights[pairs] = 0
    for_x = a * weights.sum(-1)[..., None] - weights @ b
    for_y = b * weights.sum(-2)[..., None] - weights.mT @ a
    lengths = np.where(out[pairs] == 0, np.inf, out[pairs])
    pulls = (x[left] - y[right]) / lengths[:, None] * g[pairs][:, None]
    np.add.at(for_x, left, pulls)
    np.subtract.at(for_y, right, pulls)
    return [for_x.astype(x.dtype), for_y.astype(y.dtype)]
