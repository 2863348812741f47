"""Sorting and selecting along the last axis. NaN counts as the largest value."""

import numpy as np

from minigrad.kernels.types import Array


def argsort(x: Array, descending: bool) -> Array:
    """The stable sorting order."""
    if not descending:
        return np.argsort(x, axis=-1, kind="stable").astype(np.int64, copy=False)
    # Negating would be wrong for unsigned types and NaN. Reversing twice keeps ties in order.
    return x.shape[-1] - 1 - argsort(x[..., ::-1], False)[..., ::-1]


def top_indices(x: Array, k: int, largest: bool) -> Array:
    """The positions of the `k` largest or smallest values, best first, lower index on ties."""
    length = x.shape[-1]
    if 4 * k >= length or k == 0 or x.size == 0:
        return np.ascontiguousarray(argsort(x, largest)[..., :k])
    rank = length - k if largest else k - 1
    cutoff = np.partition(x, rank, axis=-1)[..., rank : rank + 1]
    is_nan, cutoff_is_nan = x != x, cutoff != cutoff
    if largest:
        chosen = (x > cutoff) | (is_nan & ~cutoff_is_nan)
    else:
        chosen = (x < cutoff) | (~is_nan & cutoff_is_nan)
    tied = (x == cutoff) | (is_nan & cutoff_is_nan)
    chosen |= tied & (np.cumsum(tied, -1) <= k - chosen.sum(-1, keepdims=True))
    positions = (np.flatnonzero(chosen) % length).reshape(*x.shape[:-1], k)
    order = argsort(np.take_along_axis(x, positions, -1), largest)
    return np.take_along_axis(positions, order, -1)


def unique_inverse(flat: Array) -> Array:
    """For each element, the position of its value among the sorted distinct values."""
    return np.unique(flat, return_inverse=True)[1].astype(np.int64, copy=False)


def searchsorted(sequence: Array, values: Array, right: bool) -> Array:
    """Where each of `values` would be inserted into the sorted 1-D `sequence`."""
    return np.asarray(np.searchsorted(sequence, values, "right" if right else "left"), np.int64)


def unique(flat: Array) -> Array:
    """The sorted distinct values, with at most one NaN."""
    return np.unique(flat)
