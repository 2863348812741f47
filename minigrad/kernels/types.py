"""Type aliases for array code, and the one door through which users' data becomes an array."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
DType: TypeAlias = np.dtype[Any]
Shape: TypeAlias = tuple[int, ...]
Axes: TypeAlias = int | tuple[int, ...] | None


class Symbol:
    """Stands in for an array or a float while `compile` rehearses. Its numbers cannot be read."""

    __slots__ = ()
    _sample: Any

    def as_array(self) -> Any:
        """A Symbol that stands for `np.asarray` of this one."""
        raise NotImplementedError


def glimpsed(value: Any) -> Any:
    """`value`, or the numbers that a Symbol has this time. They may decide a warning, no more."""
    return value._sample if isinstance(value, Symbol) else value


class Unusual(Exception):
    """A shortcut has met a NaN or an extreme value, which only the long way handles rightly."""


def finite(array: Array) -> Array:
    """`array`, or else `Unusual`."""
    if not np.isfinite(array).all():
        raise Unusual
    return array


def as_array(value: Any) -> Array:
    """`np.asarray`, but not for the subclasses whose meaning that would silently change."""
    if type(value) is np.ndarray:
        return value
    if isinstance(value, Symbol):
        return value.as_array()
    return np.asarray(value if isinstance(value, np.generic) else plain_data(value))


def new_array(value: Any, dtype: Any = None, order: Any = "K") -> Array:
    """`np.array`, for a value that may be a Symbol."""
    if isinstance(value, Symbol):
        return (array := value.as_array()).astype(dtype or array.dtype, order)
    return np.array(value, dtype, order=order)


def shared_zeros(shape: Shape, dtype: DType) -> Array:
    """Read-only zeros that take no memory, since every element is the same one."""
    return np.broadcast_to(np.zeros((), dtype), shape)


def plain_data(value: Any) -> Any:
    """`value`, unless it is a masked array or a matrix, or a list of them."""
    if isinstance(value, list | tuple):
        if value and isinstance(value[0], np.ndarray | list | tuple):
            for row in value:
                plain_data(row)
    elif isinstance(value, np.matrix):
        raise TypeError("np.matrix has its own `*` and indexing; pass np.asarray of it")
    elif isinstance(value, np.ndarray) and hasattr(value, "mask"):
        raise TypeError("a masked array's mask would be ignored; use .filled(), or where")
    return value
