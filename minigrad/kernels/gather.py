"""Reading at indices."""

import numpy as np

from minigrad.kernels import fast
from minigrad.kernels.addressing import around, check_index, element_addresses
from minigrad.kernels.blocks import LARGE
from minigrad.kernels.threads import in_blocks
from minigrad.kernels.types import Array


def slices(x: Array, axis: int, index: Array) -> Array:
    """The slices of `x` at a checked `index` along `axis`."""
    if not x.flags.c_contiguous:  # take would first copy all of it
        return np.array(x[(slice(None),) * axis + (index,)], copy=None if index.ndim else True)
    if axis or index.size * x.size < 8 * LARGE * len(x) or not x.size:
        return x.take(index, axis)
    flat, out = index.reshape(-1), np.empty((index.size, *x.shape[1:]), x.dtype)
    # The index is checked, and any mode but "raise" writes straight into `out`.
    in_blocks(lambda block: x.take(flat[block], 0, out[block], "wrap"), len(flat), out[0].size)
    return out.reshape(index.shape + x.shape[1:])


def elements(x: Array, axis: int, index: Array) -> Array:
    """The elements of `x` along `axis` at an `index` of its rank, whose entries are checked."""
    size = x.shape[axis]
    if not x.flags.c_contiguous and x.size > 4 * index.size:
        return np.take_along_axis(x, check_index(index, size, axis), axis)
    if index.size < LARGE:
        index = check_index(index, size, axis)
        return x.take(element_addresses(x.shape, axis, index)).reshape(index.shape)
    source = np.ascontiguousarray(x).reshape(around(x.shape, axis))
    picks = index.reshape(around(index.shape, axis))
    out = np.empty(picks.shape, x.dtype)
    outer, count, inner = picks.shape
    loops = fast.loops_for(index.size, x.dtype) if inner == 1 else None

    def read(rows: slice, part: slice) -> None:
        checked = check_index(picks[rows, part], size, axis)
        if loops:
            loops.gather(source[rows, :, 0], checked[..., 0], out[rows, part, 0])
        else:
            addresses = element_addresses(source[rows].shape, 1, checked)
            source[rows].take(addresses, None, out[rows, part].reshape(-1), "wrap")

    if outer > 1:
        in_blocks(lambda rows: read(rows, slice(None)), outer, count * inner)
    else:
        in_blocks(lambda part: read(slice(None), part), count, inner)
    return out.reshape(index.shape)
