"""Sorting and searching. Sorts are stable, NaN is the largest value, and indices are int64."""

import operator
from typing import Any

import numpy as np

from minigrad.core import dtypes
from minigrad.core.op import Op, Tensor, as_tensor
from minigrad.kernels import order
from minigrad.kernels.addressing import check_axis
from minigrad.kernels.types import Array, as_array, plain_data
from minigrad.ops.elements import gather, scatter
from minigrad.ops.traits import composite, contest, internal

_ordered = Op.declare(accepts=dtypes.REALS)


def _at_least_1d(x: Tensor) -> Tensor:
    return x if x.ndim else x.reshape(1)


def _axis_last(x: Array, axis: int) -> Array:
    """`x` with `axis` and the last axis exchanged. 0-d counts as one element along one axis."""
    x = _at_least_1d(x)
    return x.swapaxes(check_axis(axis, x.ndim), -1)


@_ordered
def argsort(x: Array, axis: int = -1, descending: bool = False) -> Array:
    """The indices that sort `x` along `axis`. Equal values keep their order, descending too."""
    return order.argsort(_axis_last(x, axis), descending).swapaxes(axis, -1).reshape(x.shape)


argsort.not_differentiable("x")


@contest
def sort(x: Array, axis: int = -1, descending: bool = False) -> Array:
    """The values of `x` in order along `axis`. Each one's gradient returns to where it was."""
    values = np.sort(_axis_last(x, axis), axis=-1)
    return (values[..., ::-1] if descending else values).swapaxes(axis, -1).reshape(x.shape)


sort.backward(
    x=lambda g, x, axis, descending: (
        scatter(np.zeros(x.shape, g.dtype), axis, argsort(x, axis, descending), g) if x.ndim else g
    )
)


def _values_at(x: Tensor, axis: int, indices: Tensor) -> Tensor:
    if x.ndim:
        return gather(x, axis, indices)
    return gather(x.reshape(1), 0, indices.reshape(-1)).reshape(indices.shape)


@composite
def sort_with_indices(x: Tensor, axis: int = -1, descending: bool = False) -> tuple[Tensor, Tensor]:
    """The sorted values and `argsort`. A 0-d input sorts to itself, with index 0."""
    x = as_tensor(x)
    indices = argsort(x, axis, descending)
    return _values_at(x, axis, indices), indices


@internal
@_ordered
def top_indices(x: Array, k: int, axis: int = -1, largest: bool = True) -> Array:
    """The indices of the `k` largest or smallest values along `axis`, best first."""
    rows, k = _axis_last(x, axis), operator.index(k)
    if not 0 <= k <= rows.shape[-1]:
        raise ValueError(f"k is {k}, and must be from 0 to {rows.shape[-1]}, the size of the axis")
    indices = order.top_indices(rows, k, largest).swapaxes(axis, -1)
    return indices.reshape(()) if x.ndim == 0 and k == 1 else indices


top_indices.not_differentiable("x")


@composite
def topk(
    x: Tensor, k: int, axis: int = -1, largest: bool = True, sorted: bool = True
) -> tuple[Tensor, Tensor]:
    """The `k` largest or smallest values along `axis`, and their indices.

    Ties go to the lower index. The best comes first even if `sorted` does not ask for it.

    >>> mg.topk(np.array([4, 1, 6, 4]), 2)
    (array([6, 4]), array([2, 0]))
    """
    x = as_tensor(x)
    indices = top_indices(x, k, axis, largest)
    return _values_at(x, axis, indices), indices


@_ordered
def unique(x: Array) -> Array:
    """The distinct values of `x`, flat and sorted. All NaNs count as one."""
    return order.unique(x.reshape(-1))


@internal
@_ordered
def unique_inverse(x: Array) -> Array:
    """For each element of `x` flattened, its position in `unique(x)`."""
    return order.unique_inverse(x.reshape(-1))


@internal
@Op.declare(accepts=dtypes.BITS)
def bincount(x: Array) -> Array:
    """How often each of 0, 1, 2, ... occurs in the 1-D `x`."""
    return np.bincount(x.astype(np.intp, copy=False)).astype(np.int64, copy=False)


@composite
def unique_with_counts(x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """`unique(x)`, each element's position in it, and how often each value occurs; all flat."""
    inverse = unique_inverse(x)
    return unique(x), inverse, bincount(inverse)


@Op
def nonzero(x: Array) -> Array:
    """The coordinates of the nonzero elements, in C order, with shape (count, ndim)."""
    return np.argwhere(x).astype(np.int64, copy=False)


for _listing in (unique, unique_inverse, bincount, nonzero):
    _listing.not_differentiable("x")


def _in_two_halves(x: Array) -> Array:
    """Integers as complex numbers in the same order. No real dtype holds int64 and uint64 both."""
    high, low = np.divmod(x, np.array(2**32, np.uint64 if x.dtype.kind == "u" else np.int64))
    return np.asarray(high + 1j * low)


def in_one_dtype(sequence: Any, values: Any) -> list[Array]:
    """Both in one dtype, with the order between them kept."""
    plain_data(values)
    if as_array(sequence).dtype.kind in "iu":
        sequence, values = np.asarray(sequence), np.asarray(values)  # values may lie beyond it
        if values.dtype.kind in "iu" and np.result_type(sequence, values).kind == "f":
            return [_in_two_halves(sequence), _in_two_halves(values)]
    return dtypes.unify(dtypes.comparable(sequence, values), dtypes.REALS, widen=True)[0]


@_ordered
def searchsorted(sorted_sequence: Any, values: Any, right: bool = False) -> Array:
    """Where each of `values` goes in `sorted_sequence`: before its equals, or after.

    For a stack of sequences, `values` has a row for each.
    """
    sequence, values = in_one_dtype(sorted_sequence, values)
    if not sequence.ndim or (sequence.ndim > 1 and sequence.shape[:-1] != values.shape[:-1]):
        raise ValueError("sorted_sequence must be 1-D, or differ from values in its last axis only")
    return order.searchsorted(sequence, values, right)


searchsorted.not_differentiable()
