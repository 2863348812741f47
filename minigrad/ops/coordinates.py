"""Reading and writing by coordinates, held in the last axis of `index`."""

import math
from typing import Any

import numpy as np

from minigrad.core import dtypes
from minigrad.core.op import Op, Tensor
from minigrad.kernels import gather
from minigrad.kernels.addressing import coordinate_rows
from minigrad.kernels.types import Array
from minigrad.ops.joins import concatenate
from minigrad.ops.scans import cumprod_gradient, last_only, nonzero_factors, other_products
from minigrad.ops.shape import broadcast_to
from minigrad.ops.traits import accumulate, composite, contest, internal, move
from minigrad.ops.writes import check_values, contest_shares, winners_share, written


@move
def gather_nd(x: Array, index: Any) -> Array:
    """The elements or slices of `x` at the coordinates in the last axis of `index`.

    >>> mg.gather_nd(np.array([[1, 2], [3, 4]]), [[1, 0], [0, 1]])
    array([3, 2])
    """
    rows, merged, picked = coordinate_rows(x.shape, index)
    return gather.slices(x.reshape(merged), 0, rows).reshape(picked)


gather_nd.backward(x=lambda g, x_shape, index: scatter_nd_add(np.zeros(x_shape, g.dtype), index, g))


def _write(x: Array, index: Any, values: Array, combine: np.ufunc | None) -> Array:
    rows, merged, picked = coordinate_rows(x.shape, index)
    return written(x, 0, rows, check_values(values, picked), combine, merged)


@internal
@accumulate
def scatter_nd_add(x: Array, index: Any, values: Array) -> Array:
    """`scatter_nd` with reduce="add"."""
    return _write(x, index, values, np.add)


scatter_nd_add.backward(x=lambda g: g, values=lambda g, index: gather_nd(g, index))


@internal
@move
def scatter_nd_assign(x: Array, index: Any, values: Array) -> Array:
    """`scatter_nd` with reduce="assign"."""
    return _write(x, index, values, None)


scatter_nd_assign.backward(
    x=lambda g, index: scatter_nd_assign(g, index, 0),
    values=lambda g, index: winners_share(g, scatter_nd_assign, gather_nd, index),
)


@internal
@Op
def scatter_nd_mul(x: Array, index: Any, values: Array) -> Array:
    """`scatter_nd` with reduce="mul"."""
    return _write(x, index, values, np.multiply)


@internal
@Op.declare(accepts=dtypes.FLOATS)
def fellow_products(factors: Array, places: Array, *directions: Array) -> Array:
    """For each row, the product of the others at its place, differentiated along each direction."""
    out, counts = np.empty_like(factors), np.bincount(places)[places]
    order = np.lexsort((places, counts))
    # Places with equally many factors make one rectangular block. There are at most √(2n) blocks.
    for size in np.unique(counts):
        rows = order[counts[order] == size].reshape(-1, size)
        block, *along = (a[rows].swapaxes(1, -1) for a in (factors, *directions))
        found = (
            cumprod_gradient(block, last_only(block), *along) if along else other_products(block)
        )
        out[rows] = found.swapaxes(1, -1)
    return out


fellow_products.backward(
    factors=lambda g, factors, places, directions: fellow_products(factors, places, *directions, g),
    directions=lambda g, factors, places, directions, position: fellow_products(
        factors, places, *directions[:position], *directions[position + 1 :], g
    ),
)


def _other_factors(x: Tensor, index: Any, values: Tensor) -> tuple[Tensor, Tensor]:
    """For each element of `x`, and of `values`, the product of all that it is multiplied with."""
    *sent_shape, depth = np.shape(index)
    count, slab = math.prod(x.shape[:depth]), x.shape[depth:]
    rows = gather_nd(np.arange(count).reshape(x.shape[:depth]), index).reshape(-1)
    sent = broadcast_to(values, (*sent_shape, *slab))
    factors = concatenate([x.reshape((count, *slab)), sent.reshape((len(rows), *slab))])
    places = concatenate([np.arange(count), rows])
    if factors.dtype.kind == "c":
        totals = scatter_nd_mul(np.ones((count, *slab), factors.dtype), places[:, None], factors)
        others = gather_nd(totals, places[:, None]) / nonzero_factors(factors)
    else:
        others = fellow_products(factors, places)
    return others[:count].reshape(x.shape), others[count:].reshape(sent.shape)


scatter_nd_mul.backward(
    x=lambda g, x, index, values: g * _other_factors(x, index, values)[0],
    values=lambda g, x, index, values: gather_nd(g, index) * _other_factors(x, index, values)[1],
)


@internal
@contest
def scatter_nd_max(x: Array, index: Any, values: Array) -> Array:
    """`scatter_nd` with reduce="max"."""
    return _write(x, index, values, np.maximum)


@internal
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

BY_REDUCE = {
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
    if reduce not in BY_REDUCE:
        raise ValueError(f"reduce must be one of {', '.join(BY_REDUCE)}, not {reduce!r}")
    return BY_REDUCE[reduce](x, index, values)
