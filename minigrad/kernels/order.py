"""Sorting and selecting along the last axis. NaN counts as the largest value."""

import math
from collections.abc import Callable

import numpy as np

from minigrad.kernels import fast
from minigrad.kernels.blocks import LARGE
from minigrad.kernels.threads import in_blocks
from minigrad.kernels.types import Array

_WORTH_PACKING = 512  # elements
_LONG_ROW = 256  # values, which repay a call of their own
_LONGEST_INSERTION = 32  # the largest k for which the loop keeps a sorted list of the best


def _by_rows(kernel: Callable[[Array], Array], x: Array, width: int) -> Array:
    """`kernel`, which gives `width` indices for each row of a matrix, run over the rows of `x`."""
    rows = x.reshape(-1, x.shape[-1])
    out = np.empty((len(rows), width), np.int64)
    in_blocks(lambda block: np.copyto(out[block], kernel(rows[block])), *rows.shape)
    return out.reshape(*x.shape[:-1], width)


def _keys(x: Array) -> Array | None:
    """int32 numbers in the order of `x`, ties included, if there are any such."""
    if x.dtype == np.float32:
        bits = (x + np.float32(0)).view(np.int32)  # adding 0 makes -0 equal to 0
        keys = bits ^ ((bits >> 31) & 0x7FFFFFFF)  # negative floats count down, integers up
        keys[np.isnan(x)] = 0x7FFFFFFF
        return keys
    if x.dtype.kind in "iu" and -(2**31) <= int(x.min()) <= int(x.max()) < 2**31:
        return x.astype(np.int32)
    return None


def _plain_argsort(x: Array, descending: bool) -> Array:
    if not descending:
        return np.argsort(x, axis=-1, kind="stable").astype(np.int64, copy=False)
    # Negating would be wrong for unsigned types and NaN. Reversing twice keeps ties in order.
    return x.shape[-1] - 1 - _plain_argsort(x[..., ::-1], False)[..., ::-1]


def _packed_argsort(x: Array, descending: bool) -> Array:
    """With its position in the low bits no key ties, so NumPy's vectorised sort is stable."""
    keys = _keys(x) if 16 <= x.shape[-1] < 2**32 else None
    if keys is None:
        return _plain_argsort(x, descending)
    packed = (~keys if descending else keys).astype(np.int64, order="C")
    packed <<= 32
    packed |= np.arange(x.shape[-1])
    packed.sort()
    packed &= 0xFFFFFFFF
    return packed


def argsort(x: Array, descending: bool) -> Array:
    """The stable sorting order."""
    if x.size < _WORTH_PACKING:
        return _plain_argsort(x, descending)
    if x.size < LARGE or x.ndim == 1:
        return _packed_argsort(x, descending)
    return _by_rows(lambda rows: _packed_argsort(rows, descending), x, x.shape[-1])


def _top_of_rows(x: Array, k: int, largest: bool) -> Array:
    loops = fast.loops_for(x.size, x.dtype) if k <= _LONGEST_INSERTION else None
    if loops:
        positions = np.empty((len(x), k), np.int64)
        if loops.top_indices(np.ascontiguousarray(x), largest, positions):
            return positions
    length = x.shape[-1]
    rank = length - k if largest else k - 1
    cutoff = np.partition(x, rank, axis=-1)[:, rank : rank + 1]
    chosen = ~(x < cutoff if largest else x > cutoff)
    if np.count_nonzero(chosen) > k * len(x):  # there are ties at the cutoff, or NaNs
        is_nan, cutoff_is_nan = x != x, cutoff != cutoff
        if largest:
            chosen = (x > cutoff) | (is_nan & ~cutoff_is_nan)
        else:
            chosen = (x < cutoff) | (~is_nan & cutoff_is_nan)
        tied = (x == cutoff) | (is_nan & cutoff_is_nan)
        chosen |= tied & (np.cumsum(tied, -1) <= k - chosen.sum(-1, keepdims=True))
    positions = (np.flatnonzero(chosen) % length).reshape(len(x), k)
    rows = np.arange(len(x))[:, None]
    return positions[rows, argsort(x[rows, positions], largest)]


def top_indices(x: Array, k: int, largest: bool) -> Array:
    """The positions of the `k` largest or smallest values, best first, lower index on ties."""
    if 4 * k >= x.shape[-1] or k == 0 or x.size < _WORTH_PACKING:
        return np.ascontiguousarray(argsort(x, largest)[..., :k])
    return _by_rows(lambda rows: _top_of_rows(rows, k, largest), x, k)


def _offsets_if_dense(flat: Array) -> tuple[Array, int] | None:
    """Integers less their minimum, and that minimum, if counting them beats sorting them."""
    if flat.dtype.kind not in "iu" or flat.size < _WORTH_PACKING:
        return None
    low, high = int(flat.min()), int(flat.max())
    if high - low > 2 * flat.size or high >= 2**63:
        return None
    wide = flat.astype(np.int64, copy=False)
    return wide - low if low else wide, low


def _starts_run(in_order: Array) -> Array:
    """True at the first of each run of equal values. The NaNs, which come last, are one run."""
    starts = np.ones(len(in_order), bool)
    starts[1:] = (in_order[1:] != in_order[:-1]) & (in_order[:-1] == in_order[:-1])
    return starts


def unique(flat: Array) -> Array:
    """The sorted distinct values, with at most one NaN."""
    if dense := _offsets_if_dense(flat):
        return (np.flatnonzero(np.bincount(dense[0])) + dense[1]).astype(flat.dtype)
    in_order = np.sort(flat)
    return in_order[_starts_run(in_order)]


def unique_inverse(flat: Array) -> Array:
    """For each element, the position of its value among the sorted distinct values."""
    if dense := _offsets_if_dense(flat):
        return (np.cumsum(np.bincount(dense[0]) > 0) - 1).take(dense[0])
    by_value = argsort(flat, False) if flat.itemsize <= 4 else np.argsort(flat)
    inverse = np.empty(len(flat), np.int64)
    inverse[by_value] = np.cumsum(_starts_run(flat[by_value])) - 1
    return inverse


def _bisect_rows(rows: Array, values: Array, right: bool) -> Array:
    """All the binary searches in step, each a bit of the answer at a time. NaN is the largest."""
    flat, size = rows.reshape(-1), rows.shape[-1]
    starts = np.arange(math.prod(rows.shape[:-1])).reshape(*rows.shape[:-1], 1) * size
    found, is_nan = np.zeros(values.shape, np.int64), values != values
    for bit in reversed(range(size.bit_length())):
        ahead = np.minimum(found + 2**bit, size)
        seen = flat[ahead + (starts - 1)]
        passed = (seen <= values) | is_nan if right else (seen < values) | (is_nan & (seen == seen))
        found += (ahead - found) * passed
    return found


def searchsorted(sequence: Array, values: Array, right: bool) -> Array:
    """Where each of `values` would be inserted into the sorted `sequence`, or into its row."""
    if sequence.ndim > 1 and (values.shape[-1] < _LONG_ROW or not values.size):
        return _bisect_rows(sequence, values, right)
    if sequence.ndim > 1:
        return np.stack([searchsorted(*row, right) for row in zip(sequence, values, strict=True)])
    if values.size < LARGE:
        return np.asarray(sequence.searchsorted(values, "right" if right else "left"), np.int64)
    sequence, flat = np.ascontiguousarray(sequence), values.reshape(-1)
    out = np.empty(flat.size, np.int64)

    def search(block: slice) -> None:
        # In order, each search takes the same branches as the last, and the CPU predicts them.
        by_value = np.argsort(flat[block]) if flat.itemsize > 4 else argsort(flat[block], False)
        out[block][by_value] = sequence.searchsorted(
            flat[block][by_value], "right" if right else "left"
        )

    in_blocks(search, flat.size)
    return out.reshape(values.shape)
