"""Layer and RMS normalisation of the last axes, and their gradients, in few passes over memory."""

import math
from typing import Any

import numpy as np

from minigrad.kernels import reduce
from minigrad.kernels.types import Array, Unusual

Settings = tuple[tuple[int, ...], float, bool]  # the last axes' shape, eps, and whether to center


def _row_means(rows: Array) -> Array:
    return reduce.sum(rows, (1,), True) / rows.shape[1]


def _row_products(x: Array, y: Array) -> Array:
    """The mean of x·y along each row. einsum makes no temporary, but its long sums drift."""
    if x.shape[1] > 4096:
        return _row_means(x * y)
    return np.einsum("ij,ij->i", x, y)[:, None] / x.shape[1]


def normalize(settings: Settings, x: Array, weight: Any, bias: Any) -> tuple[Array, Array, Array]:
    """The result, the rows before their scale and shift, and what each was multiplied by."""
    shape, eps, centered = settings
    rows = x.reshape(-1, math.prod(shape))
    if centered:
        rows = rows - rows[:, :1]  # so that equal values give exactly 0
        rows -= _row_means(rows)
    squares = _row_products(rows, rows) + eps
    if not 1e6 * np.finfo(x.dtype).tiny <= squares.min() <= squares.max() < np.inf:
        raise Unusual
    scale = 1 / np.sqrt(squares)
    rows = np.multiply(rows, scale, out=rows if centered else None)
    out = rows.copy() if weight is None else rows * weight.reshape(-1)
    if bias is not None:
        out += bias.reshape(-1)
    return out.reshape(x.shape), rows, scale


def normalize_gradients(
    settings: Settings, g: Array, kept: Any, x: Array, weight: Any, bias: Any
) -> list[Array]:
    """For `x`, and any weight and bias."""
    (shape, _, centered), (_, rows, scale) = settings, kept
    g = g.reshape(rows.shape)
    spare, inner = g * rows, g.copy() if weight is None else g * weight.reshape(-1)
    sums = [part for part, given in ((spare, weight), (g, bias)) if given is not None]
    sums = [reduce.sum(part, (0,), False).reshape(shape) for part in sums]
    inner -= np.multiply(rows, _row_products(inner, rows), out=spare)
    if centered:
        inner -= _row_means(inner)
    inner *= scale
    return [inner.reshape(x.shape), *sums]
