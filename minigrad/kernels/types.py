"""Type aliases for array code, and the one door through which users' data becomes an array."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
DType: TypeAlias = np.dtype[Any]
Shape: TypeAlias = tuple[int, ...]
Axes: TypeAlias = int | tuple[int, ...] | None


def as_array(value: Any) -> Array:
    """`np.asarray`, but not for the subclasses whose meaning that would silently change."""
    if type(value) is np.ndarray:
        return value
    return np.asarray(plain_data(value))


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
