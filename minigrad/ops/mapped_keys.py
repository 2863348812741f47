"""`x[key]` and `x[key] = values`, for a key with parts that differ by example or by replay."""

import math
from typing import Any

import numpy as np

from minigrad.core.layers import Traced, is_mapped, raw, surely_all
from minigrad.core.op import Tensor, as_tensor, as_tuple
from minigrad.core.state import scope
from minigrad.core.trees import leaves
from minigrad.kernels.addressing import check_key, first_axes, key_addresses
from minigrad.kernels.types import Shape, Symbol
from minigrad.ops.convert import astype
from minigrad.ops.joins import stack
from minigrad.ops.logic import where
from minigrad.ops.slices import checked_index, take
from minigrad.ops.subscript import getitem, is_basic, setitem
from minigrad.ops.traits import fresh

_PLAIN = {int, bool}
_ARRAYS = (Traced, np.ndarray, np.bool_)


def has_mapped_part(key: Any) -> bool:
    """Whether `key` is a tuple or a list with an index in it that only its layer can read."""
    if type(key) is not tuple:
        return _is_mapped_list(key)
    return any(p._layer.level if isinstance(p, Traced) else _is_mapped_list(p) for p in key)


def is_mapped_mask(part: Any) -> bool:
    """Whether `part` is a mask that differs by example."""
    return isinstance(part, Traced) and part.dtype == bool and is_mapped(part)


def _is_mapped_list(part: Any) -> bool:
    """Whether `part` is like the `[i, j]` of `x[[i, j]]`, with one that differs by example."""
    if type(part) is not list or scope.get() is None or _PLAIN.issuperset(map(type, part)):
        return False
    return any(isinstance(item, Traced) and is_mapped(item) for item in leaves(part))


def get(x: Tensor, key: Any) -> Tensor:
    """`getitem`, for a key that may have mapped parts."""
    if not has_mapped_part(key):
        return getitem(x, key)
    part = get_mapped(x, key)
    if isinstance(x, Traced):
        part._link_to(x, getitem, (key,))
    return part


def get_mapped(x: Tensor, key: Any) -> Tensor:
    """The elements of `x[key]`, found without reading the key."""
    return take(x, addresses_of(x.shape, key))


def put(x: Tensor, key: Any, values: Tensor) -> Tensor:
    """`setitem`, for a key that may have mapped parts."""
    if (out := filled(x, key, values)) is not None:
        return out
    if has_mapped_part(key):
        return fresh(setitem(x.reshape(-1), addresses_of(x.shape, key), values).reshape(x.shape))
    return setitem(x, key, values)


def _varying_mask(shape: Shape, key: tuple[Any, ...]) -> tuple[int, int] | None:
    """The place in `key` of the first mask that differs by example or call, and its first axis."""
    for n, part in enumerate(key):
        is_mask = isinstance(part, _ARRAYS) and part.dtype == bool
        if is_mask and (isinstance(raw(part), Symbol) or is_mapped(part)):
            blank = [np.ones(p.shape, p.dtype) if hasattr(p, "dtype") else p for p in key]
            return n, first_axes(blank, len(shape))[n]
    return None


def filled(x: Tensor, key: Any, values: Tensor) -> Tensor | None:
    """`put` at a mask that picks a varying number of places, if all get the same values."""
    if not (found := _varying_mask(x.shape, key := _parts(key))):
        return None
    n, axis = found
    before, mask, after = key[:n], key[n], key[n + 1 :]
    rest = x.shape[axis + mask.ndim :]
    if not is_basic(before + after):
        return None
    is_last = all(part is ... or (type(part) is slice and part == slice(None)) for part in after)
    if values.ndim and not (is_last and values.shape == rest[-values.ndim :]):
        return None
    reach = setitem(np.zeros(x.shape, bool), (*before, np.ones(mask.shape, bool), *after), True)
    mask = getitem(mask, (..., *[None] * len(rest))) if rest else mask
    return where(mask if surely_all(reach) else mask & reach, values, x).contiguous()


def _parts(key: Any) -> tuple[Any, ...]:
    return tuple(_stacked(part) if _is_mapped_list(part) else part for part in as_tuple(key))


def _stacked(items: Any) -> Tensor:
    """A list of indices as one array."""
    if type(items) is list:
        return stack(list(map(_stacked, items)))
    index = as_tensor(items)
    return astype(index, np.int64) if index.dtype.kind in "iu" else index


def addresses_of(shape: Shape, key: Any) -> Tensor:
    """Where each element of `x[key]` is in `x` flattened, found without reading the key."""
    if found := _varying_mask(shape, key := _parts(key)):
        n, axis = found  # a mask stands for the positions where it is true
        if not (mask := key[n]).ndim:  # on a new axis, if it has none
            mask, shape = getitem(mask, None), (*shape[:axis], 1, *shape[axis:])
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
