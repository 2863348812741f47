"""`x[key]` and `x[key] = values`, for every key that NumPy takes."""

import math
from typing import Any

import numpy as np

from minigrad.core.layers import Traced, capturing, raw
from minigrad.core.op import Tensor
from minigrad.core.trees import leaves
from minigrad.kernels import scatter
from minigrad.kernels.addressing import check_key, key_addresses
from minigrad.kernels.types import Array, DType, Shape, Symbol, as_array, new_array
from minigrad.ops.convert import astype
from minigrad.ops.slices import add_into_zeros
from minigrad.ops.sparse import Patches
from minigrad.ops.traits import accumulate, internal, move, view
from minigrad.ops.writes import winners_share


@internal
@view
def getitem(x: Array, key: Any) -> Array:
    """x[key]. Repeated reads add their gradients."""
    return x[check_key(key, x.shape)[0]]


getitem.backward(x=lambda g, x_shape, key: add_into_zeros_at(x_shape, key, g))


def _write_into(out: Array, key: Any, values: Array, combine: np.ufunc | None = None) -> Array:
    key, basic = check_key(key, out.shape)
    if basic:
        values = np.broadcast_to(values, np.shape(out[key]))
        out[key] = values if combine is None else combine(out[key], values)
        return out
    addresses = key_addresses(out.shape, key)
    values = np.broadcast_to(values, addresses.shape).reshape(-1)
    if combine is None:
        scatter.assign_into(out.reshape(-1), 0, addresses.reshape(-1), values)
    else:
        scatter.combine_into(combine, out.reshape(-1), 0, addresses.reshape(-1), values)
    return out


@internal
@accumulate
def add_at(x: Array, key: Any, values: Array) -> Array:
    """`x` with `values` added at `key`, repeats included."""
    return _write_into(x.copy(), key, values, np.add)


add_at.backward(x=lambda g: g, values=lambda g, key: getitem(g, key))


def add_into_zeros_at(shape: Shape, key: Any, values: Tensor) -> Patches | Tensor:
    """`add_at` into zeros of `shape`. For known rows or slices, the zeros are never made."""
    if isinstance(key, Symbol) and key.dtype != bool:  # type: ignore[attr-defined]
        rows = as_array(key).reshape(-1)
        return add_into_zeros(shape, 0, rows, values.reshape((len(rows), *shape[1:])))
    if not (isinstance(key, Traced) or (capturing() and not _is_known(key))):
        key, basic = check_key(key, shape)
        first, *rest = key or (None,)
        picks_rows = type(first) is int or (isinstance(first, np.ndarray) and first.dtype != bool)
        if picks_rows and all(p is ... or (type(p) is slice and p == slice(None)) for p in rest):
            rows = np.asarray(first).reshape(-1)
            return Patches(shape, rows, values.reshape((len(rows), *shape[1:])))
        if basic and values.size == math.prod(shape) and not any(map(_runs_backward, key)):
            return values.reshape(shape)  # as for x[:, None], which leaves no zeros
        if basic:
            return Patches(shape, key, values)
    return add_at(np.zeros(shape, values.dtype), key, values)


def _runs_backward(part: Any) -> bool:
    return type(part) is slice and part.step is not None and part.step < 0


def _is_known(key: Any) -> bool:
    return not any(isinstance(raw(part), Symbol) for part in leaves(key))


def is_basic(key: Any) -> bool:
    """Whether `key` has only integers and slices in it, so that it picks no element twice."""
    parts = key if type(key) is tuple else (key,)
    return all(p is None or p is ... or isinstance(p, slice | int | np.integer) for p in parts)


@internal
@move
def setitem(x: Array, key: Any, values: Array) -> Array:
    """`x` after x[key] = values. The last of repeated writes wins, and gets the gradient."""
    return _write_into(x.copy(), key, values)


setitem.backward(
    x=lambda g, key: setitem(g, key, 0),
    values=lambda g, key: (
        getitem(g, key) if is_basic(key) else winners_share(g, setitem, getitem, key)
    ),
)
setitem.in_place = _write_into


def assignable(values: Tensor, dtype: DType) -> Tensor:
    """`values` as the assignment statement takes them: in the `dtype` of its target."""
    if not hasattr(values, "shape"):
        try:
            values = new_array(values, dtype)
        except OverflowError as error:
            raise ValueError(f"setitem: {error}; widen the array with astype") from None
    while values.ndim and values.shape[0] == 1:  # NumPy lets surplus leading axes of size 1 pass
        values = values.reshape(values.shape[1:])
    return values if values.dtype == dtype else astype(values, dtype)
