"""Which other types get their say, when one of them meets a Variable (NEP 13 and 18)."""

from typing import Any

import numpy as np

from minigrad.core.layers import Traced
from minigrad.kernels.types import Symbol

FAMILIAR = (Traced, float, int, np.ndarray, np.generic, list, tuple, complex)


def is_data(other: Any) -> bool:
    """Whether an operator should take `other` for an array, rather than return NotImplemented."""
    if getattr(type(other), "__array_ufunc__", True) is None or isinstance(other, str | bytes):
        return False
    if overrides(type(other), "__array_ufunc__"):
        return False
    return hasattr(other, "__len__") or hasattr(other, "__array__")


def overrides(kind: type, protocol: str) -> bool:
    """Whether `kind` handles a NumPy protocol itself. A table's column is just data."""
    if issubclass(kind, Traced | Symbol) or hasattr(kind, "to_numpy") or hasattr(kind, "mask"):
        return False
    plain = getattr(np.ndarray, protocol)
    return getattr(kind, protocol, plain) is not plain
