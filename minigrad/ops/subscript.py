"""`x[key]` and `x[key] = values`, for every key that NumPy takes."""

import math
from typing import Any

import numpy as np

from minigrad.core.op import Tensor
from minigrad.kernels.addressing import check_key, key_addresses
from minigrad.kernels.patches import Patches
from minigrad.kernels.scatter import last_writes
from minigrad.kernels.types import Array, Shape
from minigrad.ops.convert import astype
from minigrad.ops.logic import where
from minigrad.ops.traits import accumulate, move
from minigrad.ops.writes import written
from minigrad.ops.zeros import SparseZeros


@move
def getitem(x: Array, key: Any) -> Array:
    """x[key]. Repeated reads add their gradients."""
    return x[check_key(key, x.shape)[0]]


getitem.backward(x=lambda g, x_shape, key: add_at(SparseZeros(x_shape, g.dtype), key, g))


def _write(x: Array, key: Any, values: Array, combine: np.ufunc | None) -> Array:
    key, basic = check_key(key, x.shape)
    if not basic:
        addresses = key_addresses(x.shape, key)
        values = np.broadcast_to(values, addresses.shape)
        return written(x, 0, addresses.reshape(-1), values, combine, (x.size,))
    out = x.copy()
    values = np.broadcast_to(values, np.shape(out[key]))
    out[key] = values if combine is None else combine(out[key], values)
    return out


@accumulate
def add_at(x: Array, key: Any, values: Array) -> Array:
    """`x` with `values` added at `key`, repeats included."""
    return _write(x, key, values, np.add)


add_at.backward(x=lambda g: g, values=lambda g, key: getitem(g, key))


def _key_patches(shape: Shape, key: Any, values: Array) -> Patches | None:
    key, basic = check_key(key, shape)
    first, *rest = key or (None,)
    picks_rows = type(first) is int or (isinstance(first, np.ndarray) and first.dtype != bool)
    if picks_rows and all(part is ... or (type(part) is slice and part == _ALL) for part in rest):
        rows = np.asarray(first).reshape(-1)
        return Patches(shape, rows, values.reshape(len(rows), *shape[1:]))
    return Patches(shape, key, values) if basic else None


_ALL = slice(None)
SparseZeros.patch_makers[add_at] = _key_patches


@move
def setitem(x: Array, key: Any, values: Array) -> Array:
    """`x` after x[key] = values. The last of repeated writes wins, and gets the gradient."""
    return _write(x, key, values, None)


def _winners(shape: Shape, key: Any) -> Array | bool:
    key, basic = check_key(key, shape)
    if basic:
        return True
    addresses = key_addresses(shape, key)
    return last_writes(addresses.reshape(-1), math.prod(shape)).reshape(addresses.shape)


setitem.backward(
    x=lambda g, key: setitem(g, key, 0),
    values=lambda g, key: where(_winners(g.shape, key), getitem(g, key), 0),
)


def assign(x: Tensor, key: Any, values: Tensor) -> Tensor:
    """`setitem` as the assignment statement means it: `values` takes on the dtype of `x`."""
    if not hasattr(values, "shape"):
        try:
            values = np.array(values, x.dtype)
        except OverflowError as error:
            raise ValueError(f"setitem: {error}; widen the array with astype") from None
    while values.ndim and values.shape[0] == 1:  # NumPy lets surplus leading axes of size 1 pass
        values = values.reshape(values.shape[1:])
    return setitem(x, key, values if values.dtype == x.dtype else astype(values, x.dtype))
