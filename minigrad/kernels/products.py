"""Matrix products, arranged so that BLAS does them."""

import math

from minigrad.kernels.types import Array, Shape


def rows_shape(shape: Shape) -> tuple[int, int]:
    """`shape` with all axes but the last merged."""
    return math.prod(shape[:-1]), shape[-1]


def matmul(x: Array, y: Array) -> Array:
    """x @ y."""
    if x.ndim > 2 and y.ndim == 2:  # NumPy would make one small product per matrix of the stack
        return (x.reshape(rows_shape(x.shape)) @ y).reshape(*x.shape[:-1], y.shape[1])
    return x @ y
