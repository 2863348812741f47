"""Reading and writing whole slices along one axis. select and select_add undo each other."""

from typing import Any

import numpy as np

from minigrad.core.layers import Traced
from minigrad.core.op import Op, Tensor
from minigrad.kernels import gather
from minigrad.kernels.addressing import as_index, as_intp, check_axis, check_index
from minigrad.kernels.types import Array, Shape, shared_zeros
from minigrad.kernels.windows import is_interleaved
from minigrad.ops.logic import where
from minigrad.ops.sparse import Patches
from minigrad.ops.traits import accumulate, internal, move
from minigrad.ops.writes import check_values, winners_share, written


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


select.backward(x=lambda g, x_shape, axis, index: add_into_zeros(x_shape, axis, index, g))

index_select = select


@accumulate
def select_add(x: Array, axis: int, index: Any, values: Array) -> Array:
    """`x` with the slices of `values` added at the 1-D `index` along `axis`."""
    return _write(x, axis, index, values, np.add)


select_add.backward(x=lambda g: g, values=lambda g, axis, index: select(g, axis, index))


def add_into_zeros(shape: Shape, axis: int, index: Any, values: Tensor) -> Patches | Tensor:
    """`select_add` into zeros of `shape`. For rows at a known index, the zeros are never made."""
    axis = check_axis(axis, len(shape))
    is_images = type(values) is np.ndarray and is_interleaved(values)  # Patches keep their layout
    if isinstance(index, Traced) or (axis and not is_images):
        return select_add(shared_zeros(shape, values.dtype), axis, index, values)
    index = checked_index(index, shape[axis], axis)
    return Patches(shape, (*[slice(None)] * axis, index) if axis else index, values)


@internal
@Op.declare(elementwise=True)
def checked_index(index: Any, size: int, axis: int) -> Array:
    """`index` as int64 in `range(size)`, with negative entries counted from the end."""
    return check_index(index, size, axis).copy()  # or a program would take it for a mere view


checked_index.not_differentiable()


@move
def index_put(x: Array, axis: int, index: Any, values: Array) -> Array:
    """`x` with `values` written at the 1-D `index` along `axis`. The last of repeats wins."""
    return _write(x, axis, index, values, None)


index_put.backward(
    x=lambda g, axis, index: index_put(g, axis, index, 0),
    values=lambda g, axis, index: winners_share(g, index_put, select, axis, index),
)


@move
def take(x: Array, index: Any, axis: int | None = None) -> Array:
    """The slices of `x` at an `index` of any shape, along `axis` or from `x` flattened."""
    if axis is None:
        x, axis = x.reshape(-1), 0
    axis = check_axis(axis, x.ndim)
    return gather.slices(x, axis, check_index(index, x.shape[axis], axis))


def index_tensor(index: Any) -> Tensor:
    """A Variable as it is, and any other index as an array."""
    return index if isinstance(index, Traced) else as_index(index)


def _flat(index: Any) -> Tensor:
    return index_tensor(index).reshape(-1)


def _take_rule(g: Tensor, x_shape: Shape, index: Any, axis: int | None) -> Tensor:
    index = _flat(index)
    if axis is None:
        flat = np.zeros(x_shape, g.dtype).reshape(-1)
        return select_add(flat, 0, index, g.reshape(-1)).reshape(x_shape)
    axis %= len(x_shape)
    slices = g.reshape((*x_shape[:axis], len(index), *x_shape[axis + 1 :]))
    return add_into_zeros(x_shape, axis, index, slices)


take.backward(x=_take_rule)


@Op.declare(routes=True, exact=True)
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
        padding = int(padding_idx) % weight_shape[0]
        rows = where(checked_index(index, weight_shape[0], 0)[:, None] != padding, rows, 0)
    return add_into_zeros(weight_shape, 0, index, rows)


embedding.backward(weight=_embedding_rule)


@internal
@Op
def bag_numbers(offsets: Any, length: int, include_last: bool) -> Array:
    """For each of `length` positions, the number of the last of the `offsets` at or before it."""
    edges = as_index(offsets)
    if edges.dtype.kind not in "iu":
        raise TypeError(f"EmbeddingBag's offsets must be integers, not {edges.dtype}")
    edges = edges.astype(np.int64) if include_last else np.append(edges.astype(np.int64), length)
    if not len(edges) or edges[0] != 0 or edges[-1] != length or any(np.diff(edges) < 0):
        raise ValueError(
            f"offsets must rise from 0 to {'exactly' if include_last else 'at most'} "
            f"the input's length, {length}, not {np.asarray(offsets)}"
        )
    return np.arange(len(edges) - 1).repeat(as_intp(np.diff(edges)))


bag_numbers.not_differentiable()
