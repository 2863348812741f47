"""Writing at checked 1-D indices. `out` is always C-contiguous, and is changed in place."""

import numpy as np

from minigrad.kernels import addressing
from minigrad.kernels.types import Array


def _picked_shape(out: Array, axis: int, index: Array) -> tuple[int, ...]:
    return (*out.shape[:axis], len(index), *out.shape[axis + 1 :])


def assign_into(out: Array, axis: int, index: Array, values: Array) -> None:
    """Write the slices of `values` at `index` along `axis`. Of repeated writes the last wins."""
    # NumPy writes in memory order, so both operands must be laid out in index order.
    values = np.ascontiguousarray(np.broadcast_to(values, _picked_shape(out, axis, index)))
    out[(slice(None),) * axis + (np.ascontiguousarray(index),)] = values


def combine_into(ufunc: np.ufunc, out: Array, axis: int, index: Array, values: Array) -> None:
    """Fold the slices of `values` into `out` at `index` along `axis`, repeats included."""
    picked = _picked_shape(out, axis, index)
    if values.shape != picked:
        values = np.broadcast_to(values, picked)
    if out.ndim > 1:
        spread = np.broadcast_to(index.reshape(-1, *[1] * (out.ndim - axis - 1)), picked)
        index = addressing.element_addresses(out.shape, axis, spread)
    # ufunc.at is quick, and safe from misreading its values, only when all three are flat.
    with np.errstate(invalid=None if ufunc in (np.add, np.multiply) else "ignore"):
        ufunc.at(out.reshape(-1), index, values.reshape(-1))


def last_writes(index: Array, size: int) -> Array:
    """True for each entry of `index` that no later entry repeats."""
    turns = np.arange(len(index))
    last_turn = np.empty(size, np.int64)
    assign_into(last_turn, 0, index, turns)
    return last_turn[index] == turns


def sum_repeated_rows(index: Array, rows: Array) -> tuple[Array, Array]:
    """The distinct entries of `index` in order, and the sum of the `rows` of each."""
    distinct, group = np.unique(index, return_inverse=True)
    sums = np.zeros((len(distinct), *rows.shape[1:]), rows.dtype)
    combine_into(np.add, sums, 0, group, rows)
    return distinct, sums
