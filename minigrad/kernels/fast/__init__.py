"""The optional tier of Numba loops, for the few jobs that NumPy cannot do in one pass.

Each loop stands in for a NumPy kernel, after that kernel's checks, and agrees with it to rounding.
"""

import os
from contextvars import ContextVar
from functools import cache
from importlib import import_module
from typing import Any

import numpy as np

from minigrad.kernels.blocks import LARGE
from minigrad.kernels.types import DType

_DTYPES = (np.dtype(np.float32), np.dtype(np.float64))

is_wanted = ContextVar("minigrad_fast", default=True)


@cache
def load() -> Any:
    """The module of loops, or None if Numba is not installed or MINIGRAD_FAST is 0."""
    if os.environ.get("MINIGRAD_FAST", "").strip() == "0":
        return None
    try:
        import_module("numba")
    except ImportError:
        return None
    return import_module("minigrad.kernels.fast.loops")


def loaded() -> Any:
    """`load()`, unless this is a run whose speed does not repay importing Numba."""
    return load() if is_wanted.get() else None


def loops_for(size: int, dtype: DType) -> Any:
    """The module of loops, if it is there and a job on `size` elements of `dtype` is worth it."""
    return loaded() if size >= LARGE and dtype in _DTYPES else None
