"""`x[key]` and `x[key] = values`, for every key that NumPy takes."""

import math
from typing import Any

import numpy as np

from minigrad.core.layers import Traced, capturing, is_mapped, raw
from minigrad.core.op import Tensor, as_tuple
from minigrad.core.trees import leaves
from minigrad.kernels import scatter
from minigrad.kernels.addressing import check_key, first_axes, key_addresses
from minigrad.kernels.types import Array, DType, Shape, Symbol, as_array, new_array
from minigrad.ops.convert import astype
from minigrad.ops.logic import where
from minigrad.ops.slices import add_into_zeros, checked_index, take
from minigrad.ops.sparse import Patches
from minigrad.ops.traits import accumulate, fresh, internal, move, view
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
        if basic:
            return Patches(shape, key, values)
    return add_at(np.zeros(shape, values.dtype), key, values)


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


def has_mapped_part(key: Any) -> bool:
    """Whether `key` is a tuple with an index in it that only its layer can read."""
    return type(key) is tuple and any(isinstance(p, Traced) and p._layer.level for p in key)


def get(x: Tensor, key: Any) -> Tensor:
    """`getitem`, for a key that may have mapped parts."""
    if not has_mapped_part(key):
        return getitem(x, key)
    part = get_mapped(x, key)
    if isinstance(x, Traced):
        part._link_to(x, getitem, (key,))
    return part


def get_mapped(x: Tensor, key: tuple[Any, ...]) -> Tensor:
    """The elements of `x[key]`, found without reading the key."""
    return take(x, addresses_of(x.shape, key))


def put(x: Tensor, key: Any, values: Tensor) -> Tensor:
    """`setitem`, for a key that may have mapped parts."""
    if (filled := _filled(x, as_tuple(key), values)) is not None:
        return filled
    if has_mapped_part(key):
        return fresh(setitem(x.reshape(-1), addresses_of(x.shape, key), values).reshape(x.shape))
    return setitem(x, key, values)


def _mapped_mask(shape: Shape, key: tuple[Any, ...]) -> tuple[int, int] | None:
    """The place in `key` of the first mask that differs by example, and the axis it starts at."""
    for n, part in enumerate(key):
        if isinstance(part, Traced) and part.dtype == bool and is_mapped(part):
            blank = [np.ones(p.shape, p.dtype) if hasattr(p, "dtype") else p for p in key]
            return n, first_axes(blank, len(shape))[n]
    return None


def _filled(x: Tensor, key: tuple[Any, ...], values: Tensor) -> Tensor | None:
    """`put` at a mapped mask, which picks unequal numbers of places, if all get the same values."""
    if not (found := _mapped_mask(x.shape, key)):
        return None
    n, axis = found
    before, mask, after = key[:n], key[n], key[n + 1 :]
    rest = x.shape[axis + mask.ndim :]
    if not is_basic(before + after):
        return None
    is_last = all(part is ... or part == slice(None) for part in after)
    if values.ndim and not (is_last and values.shape == rest[-values.ndim :]):
        return None
    reach = setitem(np.zeros(x.shape, bool), (*before, np.ones(mask.shape, bool), *after), True)
    return where(getitem(mask, (..., *[None] * len(rest))) & reach, values, x)


def addresses_of(shape: Shape, key: tuple[Any, ...]) -> Tensor:
    """Where each element of `x[key]` is in `x` flattened, found without reading the key."""
    if (found := _mapped_mask(shape, key)) and (mask := key[found[0]]).ndim:
        n, axis = found  # a mask stands for the positions where it is true
        places = [getitem(grid, mask) for grid in np.indices(shape[axis : axis + mask.ndim])]
        return addresses_of(shape, (*key[:n], *places, *key[n + 1 :]))
    unread: dict[int, Tensor] = {n: p for n, p in enumerate(key) if isinstance(p, Traced | Symbol)}
    traced = {n: part for n, part in unread.items() if part.dtype != bool}
    fixed = [np.zeros(p.shape, np.int64) if n in traced else p for n, p in enumerate(key)]
    addresses = key_addresses(shape, check_key(tuple(fixed), shape)[0])
    for n, part in traced.items():
        axis = first_axes(fixed, len(shape))[n]
        # In place of the part, put its own positions: they land where its entries would.
        grid = (*shape[:axis], part.size, *shape[axis + 1 :])
        positions = np.arange(part.size).reshape(-1, *[1] * (len(shape) - axis - 1))
        probe = (*fixed[:n], positions.reshape(part.shape), *fixed[n + 1 :])
        entries = take(
            checked_index(part, shape[axis], axis), np.broadcast_to(positions, grid)[probe]
        )
        addresses = addresses + entries * math.prod(shape[axis + 1 :])
    return addresses
