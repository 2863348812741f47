"""Elementwise work on large arrays, done a cache-sized block at a time."""

from collections.abc import Callable

import numpy as np

from minigrad.kernels.threads import in_blocks
from minigrad.kernels.types import Array

LARGE = 1 << 15  # elements: smaller arrays take the plain path, which has less overhead


def blockwise(kernel: Callable[[Array, Array], object], x: Array) -> Array:
    """An array like `x`, filled by `kernel(block of x, block of the result)`, both 1-D."""
    out = np.empty_like(x)
    if out.strides != x.strides:  # `x` has gaps, repeats or reversed axes
        out[...] = x
        x, out = out, np.empty_like(out)
    flat_x, flat_out = x.ravel("K"), out.ravel("K")
    in_blocks(lambda block: kernel(flat_x[block], flat_out[block]), x.size)
    return out


def keep(values: Array, mask: Array) -> Array:
    """`np.where(mask, values, 0)`, for a bool `mask`. Multiplying the bits avoids any branch."""
    if values.size < 512 or values.itemsize > 8:
        return np.where(mask, values, values.dtype.type(0))
    return (values.view(f"u{values.itemsize}") * mask).view(values.dtype)
