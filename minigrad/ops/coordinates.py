"""Reading and writing by coordinates, held in the last axis of `index`."""

from typing import Any

import numpy as np

from minigrad.core.op import Op, Tensor, composite
from minigrad.kernels import gather
from minigrad.kernels.addressing import coordinate_rows
from minigrad.kernels.scatter import last_writes
from minigrad.kernels.types import Array, Shape
from minigrad.ops.logic import where
from minigrad.ops.scans import linear_scan, shifted
from minigrad.ops.shape import broadcast_to, flip, moveaxis
from minigrad.ops.slices import select
from minigrad.ops.traits import accumulate, contest, move
from minigrad.ops.writes import check_values, contest_shares, written
from minigrad.ops.zeros import zeros


@move
def gather_nd(x: Array, index: Any) -> Array:
    """The elements or slices of `x` at the coordinates in the last axis of `index`.

    >>> mg.gather_nd(np.array([[1, 2], [3, 4]]), [[1, 0], [0, 1]])
    array([3, 2])
    """
    rows, merged, picked = coordinate_rows(x.shape, index)
    return gather.slices(x.reshape(merged), 0, rows).reshape(picked)


gather_nd.backward(x=lambda g, x_shape, index: scatter_nd_add(zeros(x_shape, g.dtype), index, g))


def _write(x: Array, index: Any, values: Array, combine: np.ufunc | None) -> Array:
    rows, merged, picked = coordinate_rows(x.shape, index)
    return written(x, 0, rows, check_values(values, picked), combine, merged)


@accumulate
def scatter_nd_add(x: Array, index: Any, values: Array) -> Array:
    """`scatter_nd` with reduce="add"."""
    return _write(x, index, values, np.add)


scatter_nd_add.backward(x=lambda g: g, values=lambda g, index: gather_nd(g, index))


@move
def scatter_nd_assign(x: Array, index: Any, values: Array) -> Array:
    """`scatter_nd` with reduce="assign"."""
    return _write(x, index, values, None)


def _winners(shape: Shape, index: Any) -> Array:
    rows, merged, _ = coordinate_rows(shape, index)
    return last_writes(rows, merged[0]).reshape(np.shape(index)[:-1] + (1,) * (len(merged) - 1))


scatter_nd_assign.backward(
    x=lambda g, index: scatter_nd_assign(g, index, 0),
    values=lambda g, index: where(_winners(g.shape, index), gather_nd(g, index), 0),
)


@Op
def scatter_nd_mul(x: Array, index: Any, values: Array) -> Array:
    """`scatter_nd` with reduce="mul"."""
    return _write(x, index, values, np.multiply)


def _products_before(factors: Tensor, rows: Array) -> Tensor:
    """Along the last axis, the product of the earlier factors in each run of equal `rows`."""
    starts_run = np.diff(rows, prepend=-1) != 0
    restart = np.broadcast_to(starts_run.astype(factors.dtype), factors.shape)
    return linear_scan(where(starts_run, 0, shifted(factors, 1)), restart)


def _fellow_factors(shape: Shape, index: Any, values: Tensor) -> Tensor:
    """For each value, the product of the other values that are sent to the same place."""
    rows, merged, picked = coordinate_rows(shape, index)
    order = np.argsort(rows, kind="stable")
    by_row = select(broadcast_to(values, picked).reshape((len(rows), *merged[1:])), 0, order)
    factors = moveaxis(by_row, 0, -1)
    before = _products_before(factors, rows[order])
    after = flip(_products_before(flip(factors, -1), rows[order][::-1]), -1)
    return select(moveaxis(before * after, -1, 0), 0, np.argsort(order)).reshape(picked)


scatter_nd_mul.backward(
    x=lambda g, index, values: scatter_nd_mul(g, index, values),
    values=lambda g, x, index, values: (
        gather_nd(g * x, index) * _fellow_factors(x.shape, index, values)
    ),
)


@contest
def scatter_nd_max(x: Array, index: Any, values: Array) -> Array:
    """`scatter_nd` with reduce="max"."""
    return _write(x, index, values, np.maximum)


@contest
def scatter_nd_min(x: Array, index: Any, values: Array) -> Array:
    """`scatter_nd` with reduce="min"."""
    return _write(x, index, values, np.minimum)


for _extreme in (scatter_nd_max, scatter_nd_min):
    _extreme.backward(
        x=lambda g, x, index, values, out: contest_shares(
            g, x, values, out, gather_nd, scatter_nd_add, index
        )[0],
        values=lambda g, x, index, values, out: contest_shares(
            g, x, values, out, gather_nd, scatter_nd_add, index
        )[1],
    )

_BY_REDUCE = {
    "assign": scatter_nd_assign,
    "add": scatter_nd_add,
    "mul": scatter_nd_mul,
    "min": scatter_nd_min,
    "max": scatter_nd_max,
}


@composite
def scatter_nd(x: Tensor, index: Any, values: Tensor, reduce: str = "assign") -> Tensor:
    """`x` with `values` sent to coordinates, where they "assign", "add", "mul", "min" or "max".

    The last of repeated assignments wins, ties share the gradient, and "mul" is right at zeros.
    """
    if reduce not in _BY_REDUCE:
        raise ValueError(f"reduce must be one of {', '.join(_BY_REDUCE)}, not {reduce!r}")
    return _BY_REDUCE[reduce](x, index, values)
