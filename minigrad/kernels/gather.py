"""Reading at checked indices."""

import numpy as np

from minigrad.kernels import addressing
from minigrad.kernels.types import Array


def slices(x: Array, axis: int, index: Array) -> Array:
    """The slices of `x` at `index` along `axis`."""
    if x.flags.c_contiguous:
        return x.take(index, axis)
    return np.array(x[(slice(None),) * axis + (index,)], copy=None if index.ndim else True)


def elements(x: Array, axis: int, index: Array) -> Array:
    """The elements of `x` at `index` along `axis`, where `index` has the rank of `x`."""
    if not x.flags.c_contiguous:
        return np.take_along_axis(x, index, axis)
    return x.take(addressing.element_addresses(x.shape, axis, index)).reshape(index.shape)
