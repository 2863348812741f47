"""Matrix products, arranged so that BLAS does them."""

import math
from functools import reduce
from operator import iadd

import numpy as np

from minigrad.kernels.threads import even_slices
from minigrad.kernels.types import Array, Shape
from minigrad.kernels.windows import is_interleaved

_LONG, _RUN = 4096, 1024  # terms of a sum, and of one piece of it
_FEW_SUMS = 512
_PIECE = 16384  # elements that fit the nearest caches
_TERMS = 128  # whose rows stay in the very nearest, while they are read down their columns


def rows_shape(shape: Shape) -> tuple[int, int]:
    """`shape` with all axes but the last merged."""
    return math.prod(shape[:-1]), shape[-1]


def matmul(x: Array, y: Array) -> Array:
    """x @ y."""
    if x.size >= _LONG and x.ndim == y.ndim > 1 and x.shape[-1] == y.shape[-2] >= _LONG:
        return _long_sums(x, y)
    if x.ndim < 3 or y.ndim < 2:
        return x @ y
    if y.ndim == 2:  # NumPy would make one small product per matrix of the stack
        return (x.reshape(rows_shape(x.shape)) @ y).reshape(*x.shape[:-1], y.shape[1])
    if x.shape[-1] == 1 and x.dtype.kind == "f":
        return _outer_products(x, y)
    if x.shape[-1] == y.shape[-2] > 1 and is_interleaved(x) and is_interleaved(y):
        return _piece_by_piece(x, y)
    return _matrices_together(x) @ _matrices_together(y)


def _outer_products(x: Array, y: Array) -> Array:
    """NumPy keeps a sum of one term from BLAS, so unless the matrices are thin, add a zero."""
    if min(x.shape[-2], y.shape[-1]) < 8:
        x, y = _matrices_together(x), _matrices_together(y)
        return np.einsum("...i,...j->...ij", x[..., 0], y[..., 0, :])
    left = np.zeros((*x.shape[:-1], 2), x.dtype)
    right = np.zeros((*y.shape[:-2], 2, y.shape[-1]), y.dtype)
    left[..., :1], right[..., :1, :] = x, y
    return left @ right


def _long_sums(x: Array, y: Array) -> Array:
    """x @ y for a filter's gradient and the like, where BLAS spends most of its time packing."""
    rows, columns, terms = x.shape[-2], y.shape[-1], x.shape[-1]
    if x.dtype.char not in "fd" or min(rows, columns) < 2:
        return x @ y
    if rows * columns > _FEW_SUMS:  # it packs a long side of the result more quickly as rows
        return np.ascontiguousarray((y.mT @ x.mT).mT) if rows < columns else x @ y
    whole = terms - terms % _RUN  # and small products not at all
    left, right = (
        z[..., :whole].reshape(*z.shape[:-1], whole // _RUN, _RUN).swapaxes(-2, -3)
        for z in (x, y.mT)
    )
    return (left @ right.mT).sum(-3) + x[..., whole:] @ y[..., whole:, :]


def _cuts(length: int, most: int) -> list[slice]:
    return even_slices(length, -(-length // most))


def _piece_by_piece(x: Array, y: Array) -> Array:
    """x @ y, a few terms at a time, so that the copies that BLAS needs stay in cache."""
    pieces = _cuts(x.shape[-1], max(_TERMS, 3 * min(x.shape[-2], y.shape[-1])))
    parts = (_matrices_together(x[..., at]) @ _matrices_together(y[..., at, :]) for at in pieces)
    return reduce(iadd, parts)


def _matrices_together(x: Array) -> Array:
    """`x`, copied if its matrices are interleaved."""
    if not is_interleaved(x):
        return x
    # That axis changes places with the next one in memory, so each piece that is turned is small.
    order = sorted(range(1, x.ndim), key=lambda axis: (x.shape[axis] > 1, -x.strides[axis]))
    order.insert(-1, 0)
    turned = x.transpose(order)
    out = np.empty(turned.shape, x.dtype)
    for at in _cuts(turned.shape[-1], max(_PIECE // len(x), 64)):
        out[..., at] = turned[..., at]
    return out.transpose([order.index(axis) for axis in range(x.ndim)])
