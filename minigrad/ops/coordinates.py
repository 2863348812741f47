"""Reading and writing by coordinates, held in the last axis of `index`."""

from typing import Any

import numpy as np

from minigrad.core.op import Op, Tensor, composite
from minigrad.kernels import gather
from minigrad.kernels.addressing import coordinate_rows
from minigrad.kernels.scatter import last_writes
from minigrad.kernels.types import Array, Shape
from minigrad.ops.joins import concatenate, split
from minigrad.ops.logic import where
from minigrad.ops.scans import other_products
from minigrad.ops.shape import broadcast_to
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


def _products_of_fellows(factors: Tensor, places: Array) -> Tensor:
    """For each row of `factors`, the product of the other rows that have the same place."""
    if not len(places):
        return factors
    counts = np.bincount(places)[places]
    order = np.lexsort((places, counts))
    # Places with equally many factors make one rectangular block. There are at most √(2n) blocks.
    sizes, starts = np.unique(counts[order], return_index=True)
    in_order, blocks = split(select(factors, 0, order), starts[1:].tolist()), []
    for size, block in zip(sizes, in_order, strict=True):
        groups = block.reshape((len(block) // size, size, *block.shape[1:]))
        blocks.append(other_products(groups.swapaxes(1, -1)).swapaxes(1, -1).reshape(block.shape))
    return select(concatenate(blocks), 0, np.argsort(order))


def _other_factors(x: Tensor, index: Any, values: Tensor) -> tuple[Tensor, Tensor]:
    """For each element of `x`, and of `values`, the product of all that it is multiplied with."""
    rows, merged, picked = coordinate_rows(x.shape, index)
    sent = broadcast_to(values, picked).reshape((len(rows), *merged[1:]))
    places = np.concatenate([np.arange(merged[0]), rows])
    others = _products_of_fellows(concatenate([x.reshape(merged), sent]), places)
    return others[: merged[0]].reshape(x.shape), others[merged[0] :].reshape(picked)


scatter_nd_mul.backward(
    x=lambda g, x, index, values: g * _other_factors(x, index, values)[0],
    values=lambda g, x, index, values: gather_nd(g, index) * _other_factors(x, index, values)[1],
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
