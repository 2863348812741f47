"""Reading and writing whole slices along one axis. select and select_add undo each other."""

from typing import Any

import numpy as np

from minigrad.core.op import Tensor
from minigrad.kernels import gather, scatter
from minigrad.kernels.addressing import check_axis, check_index
from minigrad.kernels.patches import Patches
from minigrad.kernels.types import Array, Shape
from minigrad.ops.logic import where
from minigrad.ops.traits import accumulate, move
from minigrad.ops.writes import check_values, written
from minigrad.ops.zeros import SparseZeros, zeros


def _check(shape: Shape, axis: int, index: Any) -> tuple[int, Array]:
    axis = check_axis(axis, len(shape))
    index = check_index(index, shape[axis], axis)
    if index.ndim != 1:
        raise ValueError(f"index must be 1-D, not of shape {index.shape}; take reads any shape")
    return axis, index


def _write(x: Array, axis: int, index: Any, values: Array, combine: np.ufunc | None) -> Array:
    axis, index = _check(x.shape, axis, index)
    values = check_values(values, (*x.shape[:axis], len(index), *x.shape[axis + 1 :]))
    return written(x, axis, index, values, combine, x.shape)


@move
def select(x: Array, axis: int, index: Any) -> Array:
    """The slices of `x` at the 1-D `index` along `axis`. Repeated reads add their gradients.

    >>> mg.select(np.array([10, 20, 30]), 0, [2, 0, -1])
    array([30, 10, 30])
    """
    return gather.slices(x, *_check(x.shape, axis, index))


select.backward(
    x=lambda g, x_shape, axis, index: select_add(SparseZeros(x_shape, g.dtype), axis, index, g)
)

index_select = select


@accumulate
def select_add(x: Array, axis: int, index: Any, values: Array) -> Array:
    """`x` with the slices of `values` added at the 1-D `index` along `axis`."""
    return _write(x, axis, index, values, np.add)


select_add.backward(x=lambda g: g, values=lambda g, axis, index: select(g, axis, index))


def _row_patches(shape: Shape, axis: int, index: Any, values: Array) -> Patches | None:
    axis, index = _check(shape, axis, index)
    return Patches(shape, index, values) if axis == 0 else None


SparseZeros.patch_makers[select_add] = _row_patches


@move
def index_put(x: Array, axis: int, index: Any, values: Array) -> Array:
    """`x` with `values` written at the 1-D `index` along `axis`. The last of repeats wins."""
    return _write(x, axis, index, values, None)


def _winning_slices(shape: Shape, axis: int, index: Any) -> Array:
    axis, index = _check(shape, axis, index)
    return scatter.last_writes(index, shape[axis]).reshape(-1, *[1] * (len(shape) - axis - 1))


index_put.backward(
    x=lambda g, axis, index: index_put(g, axis, index, 0),
    values=lambda g, axis, index: where(
        _winning_slices(g.shape, axis, index), select(g, axis, index), 0
    ),
)


@move
def take(x: Array, index: Any, axis: int | None = None) -> Array:
    """The slices of `x` at an `index` of any shape, along `axis` or from `x` flattened."""
    if axis is None:
        x, axis = x.reshape(-1), 0
    axis = check_axis(axis, x.ndim)
    return gather.slices(x, axis, check_index(index, x.shape[axis], axis))


def _flat(index: Any) -> Tensor:
    return np.asarray(index, np.int64).reshape(-1)


def _take_rule(g: Tensor, x_shape: Shape, index: Any, axis: int | None) -> Tensor:
    index = _flat(index)
    if axis is None:
        flat = zeros(x_shape, g.dtype).reshape(-1)
        return select_add(flat, 0, index, g.reshape(-1)).reshape(x_shape)
    axis %= len(x_shape)
    slices = g.reshape((*x_shape[:axis], len(index), *x_shape[axis + 1 :]))
    return select_add(SparseZeros(x_shape, g.dtype), axis, index, slices)


take.backward(x=_take_rule)


@move
def embedding(index: Any, weight: Array, padding_idx: int | None = None) -> Array:
    """The rows of the 2-D `weight` at an `index` of any shape. The gradient stays row-sparse.

    As in PyTorch, row `padding_idx` is read like any other but is given no gradient.
    """
    if weight.ndim != 2:
        raise ValueError(f"weight must be 2-D, not of shape {weight.shape}")
    if padding_idx is not None:
        check_index(padding_idx, len(weight), 0)
    return gather.slices(weight, 0, check_index(index, len(weight), 0))


def _embedding_rule(g: Tensor, index: Any, weight_shape: Shape, padding_idx: int | None) -> Tensor:
    index = _flat(index)
    rows = g.reshape((len(index), weight_shape[1]))
    if padding_idx is not None:
        counted = index % weight_shape[0] != int(padding_idx) % weight_shape[0]
        index, rows = index[counted], rows[counted]
    return select_add(SparseZeros(weight_shape, g.dtype), 0, index, rows)


embedding.backward(weight=_embedding_rule)
