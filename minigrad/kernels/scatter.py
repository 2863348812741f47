"""Writing at indices. An `out` is C-contiguous and changed in place, at a checked index."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from minigrad.kernels import fast, order, windows
from minigrad.kernels.addressing import around, check_index, element_addresses
from minigrad.kernels.blocks import LARGE
from minigrad.kernels.packages import optional
from minigrad.kernels.threads import BLOCK, in_blocks
from minigrad.kernels.types import Array, Shape

_MOST_SLOTS = 1 << 20  # of the hash table that finds repeated rows more quickly than a sort
_WORTH_GROUPING = 8192  # elements: from here on, sorting the index beats ufunc.at on rows
_WIDE, _RUN = 1024, 16  # elements of a slice, and in a row: from here on a loop beats it too


def _picked_shape(out: Array, axis: int, index: Array) -> tuple[int, ...]:
    return (*out.shape[:axis], len(index), *out.shape[axis + 1 :])


def assign_into(out: Array, axis: int, index: Array, values: Array) -> None:
    """Write the slices of `values` at the 1-D `index` along `axis`. The last of repeats wins."""
    # NumPy writes in memory order, so both operands must be laid out in index order.
    values = np.ascontiguousarray(np.broadcast_to(values, _picked_shape(out, axis, index)))
    out[(slice(None),) * axis + (np.ascontiguousarray(index),)] = values


def combine_into(ufunc: np.ufunc, out: Array, axis: int, index: Array, values: Array) -> None:
    """Fold the slices of `values` into `out` at the 1-D `index` along `axis`, repeats included."""
    picked = _picked_shape(out, axis, index)
    if values.shape != picked:
        values = np.broadcast_to(values, picked)
    if ufunc is np.add and axis == 0 and _are_many_rows(values):
        add_rows(out, index, values, 1)
    elif ufunc is np.add and _are_wide_slices(picked, axis):
        target, terms = np.moveaxis(out, axis, 0), np.moveaxis(values, axis, 0)
        for place, term in zip(index.tolist(), terms, strict=True):
            target[place] += term
    else:
        spread = np.broadcast_to(index.reshape(-1, *[1] * (out.ndim - axis - 1)), picked)
        _elements_into(ufunc, out, axis, spread, values)


def into_zeros(shape: Shape, keys: Sequence[tuple[Any, ...]], parts: Sequence[Array]) -> Array:
    """Zeros with each part added at its key. The gradient of images is laid out as they are."""
    dtype, like_images = parts[0].dtype, windows.is_interleaved(parts[0])
    out = windows.batch_innermost(shape, dtype, 0) if like_images else np.zeros(shape, dtype)
    axes = [*range(1, len(shape)), 0] if like_images else [*range(len(shape))]
    for key, part in zip(keys, parts, strict=True):
        if key and isinstance(key[-1], np.ndarray):
            axis = axes.index(len(key) - 1)
            combine_into(np.add, out.transpose(axes), axis, key[-1], part.transpose(axes))
        else:
            out[key] += part
    return out


def _elements_into(
    ufunc: np.ufunc | None, out: Array, axis: int, index: Array, values: Array
) -> None:
    addresses, flat = element_addresses(out.shape, axis, index), out.reshape(-1)
    if ufunc is None:
        return assign_into(flat, 0, addresses, values.reshape(-1))
    # ufunc.at is quick, and safe from misreading its values, only when all three are flat.
    with np.errstate(invalid=None if ufunc in (np.add, np.multiply) else "ignore"):
        return ufunc.at(flat, addresses, values.reshape(-1))


def elements(ufunc: np.ufunc | None, x: Array, axis: int, index: Array, values: Array) -> Array:
    """A copy of `x` with `values` folded in at an `index` of their shape; None assigns them.

    The entries of `index` are checked here.
    """
    if index.size < LARGE:
        out = x.copy(order="C")
        _elements_into(ufunc, out, axis, check_index(index, x.shape[axis], axis), values)
        return out
    outer, count, inner = around(index.shape, axis)
    source = x.reshape(around(x.shape, axis))
    picks, given = index.reshape(outer, count, inner), values.reshape(outer, count, inner)
    out = np.empty(source.shape, x.dtype)
    has_loop = inner == 1 and ufunc in (np.add, np.maximum, np.minimum)
    loops = fast.loops_for(index.size, x.dtype) if has_loop else None

    def write(rows: slice) -> None:
        checked = check_index(picks[rows], x.shape[axis], axis)
        out[rows] = source[rows]
        if not loops:
            _elements_into(ufunc, out[rows], 1, checked, given[rows])
        elif ufunc is np.add:
            loops.scatter_add(out[rows, :, 0], checked[..., 0], given[rows, :, 0])
        else:
            largest = ufunc is np.maximum
            loops.scatter_extreme(out[rows, :, 0], checked[..., 0], given[rows, :, 0], largest)

    in_blocks(write, outer, count * inner)
    return out.reshape(x.shape)


def _are_wide_slices(shape: Shape, axis: int) -> bool:
    outer, _, inner = around(shape, axis)
    return inner >= _RUN and outer * inner >= _WIDE


def _are_many_rows(rows: Array) -> bool:
    wide = rows.size >= max(_WORTH_GROUPING, 8 * len(rows))
    return wide and rows.dtype in (np.float32, np.float64)


def add_rows(out: Array, index: Array, rows: Array, scale: float) -> None:
    """out[index] += scale · rows, repeats included."""
    if loops := fast.loops_for(rows.size, out.dtype):
        flat = np.ascontiguousarray(rows).reshape(len(rows), -1)
        loops.add_rows(out.reshape(len(out), -1), index, flat, out.dtype.type(scale))
        return
    if not rows.size:
        return
    # Most rows come once. The last term for each is added as a whole, and the few others singly.
    places = np.arange(len(index), dtype=np.min_scalar_type(len(index)))
    holders = np.empty(min(32 << len(index).bit_length(), _MOST_SLOTS), places.dtype)
    slots = index & (len(holders) - 1)
    holders[slots] = places
    others = np.flatnonzero(holders.take(slots) != places)
    if 8 * len(others) > len(index):
        index, rows = sum_repeated_rows(index, rows, scale)
        scale, others = 1, others[:0]
    table, rows = out.reshape(len(out), -1), rows.reshape(len(rows), -1)
    items = table.view((np.void, table[0].nbytes))  # as one item, a row is copied more quickly
    step = max(LARGE // table.shape[1], 1)
    cuts = others.searchsorted(np.arange(0, len(index) + step, step)).tolist()
    for number, start in enumerate(range(0, len(index), step)):
        at = slice(start, start + step)
        block = np.multiply(rows[at], scale, order="C", dtype=out.dtype)
        block[others[cuts[number] : cuts[number + 1]] - start] = -0.0  # which adds nothing
        block += table.take(index[at], 0)
        items.put(index[at], block.view(items.dtype))
    addresses = index[others, None] * table.shape[1] + np.arange(table.shape[1])
    np.add.at(table.reshape(-1), addresses.ravel(), (rows[others] * scale).ravel())


def sum_repeated_rows(index: Array, rows: Array, scale: float = 1) -> tuple[Array, Array]:
    """The distinct entries of `index` in order, and `scale` times the sum of the `rows` of each."""
    if not _are_many_rows(rows):
        distinct, group = np.unique(index, return_inverse=True)
        sums = np.zeros((len(distinct), *rows.shape[1:]), rows.dtype)
        combine_into(np.add, sums, 0, group, rows if scale == 1 else scale * rows)
        return distinct, sums
    by_row = order.argsort(index, False)
    in_order = index[by_row]
    edges = np.flatnonzero(np.concatenate(([True], in_order[1:] != in_order[:-1], [True])))
    # On long runs that fit the cache NumPy is as quick, and SciPy takes long to import.
    is_easy = rows.size <= 2 * BLOCK and 16 * len(edges) <= len(index)
    if is_easy or not (sparse := optional("scipy.sparse")):
        return in_order[edges[:-1]], scale * np.add.reduceat(rows.take(by_row, 0), edges[:-1])
    weights = np.full(len(index), scale, rows.dtype)
    adder = sparse.csr_array((weights, by_row, edges), (len(edges) - 1, len(index)))
    sums = adder @ rows.reshape(len(rows), -1)
    return in_order[edges[:-1]], sums.reshape(-1, *rows.shape[1:])
