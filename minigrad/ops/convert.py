"""Ops that keep the values and change how they are held."""

from collections.abc import Callable
from functools import wraps
from typing import Any

import numpy as np

from minigrad.core import dtypes
from minigrad.core.layers import Traced
from minigrad.core.op import Op, Tensor
from minigrad.core.watchers import unwatched
from minigrad.kernels.types import Array
from minigrad.ops.traits import P, internal

_same_values = Op.declare(elementwise=True, exact=True)


@internal
@_same_values
def astype(x: Array, dtype: Any) -> Array:
    """`x` converted to `dtype`. An integer or bool result is untracked."""
    dtype = np.dtype(dtype)
    if not dtypes.kind_of(dtype):
        raise TypeError(f"dtype {dtype} is not supported")
    if x.dtype.kind == "c" and dtype.kind not in "bc":
        raise TypeError(f"converting {x.dtype} to {dtype} would drop the imaginary part")
    return x.copy(order="K") if x.dtype == dtype else dtypes.cast(x, dtype.newbyteorder("="))


astype.backward(x=lambda g: g)  # the engine casts a gradient to its input's dtype


@internal
@_same_values
def copy(x: Array) -> Array:
    """A copy of `x` that is on the tape, and can be assigned to without changing `x`."""
    return x.copy()


copy.backward(x=lambda g: g)


@internal
@_same_values
def stop_gradient(x: Array) -> Array:
    """The values of `x`, untracked."""
    return x.copy(order="K")


stop_gradient.not_differentiable("x")


def held(x: Tensor) -> Tensor:
    """`x` as a constant, for a margin or a scale. No gradient is lost, so no watcher is told."""
    return unwatched(stop_gradient, x)


def rounds_once(function: Callable[P, Tensor]) -> Callable[P, Tensor]:
    """Have a function that is made of several ops treat low precision as one op does.

    Floats under 32 bits go in as float32, and the result is rounded back at the end.
    """

    @wraps(function)
    def in_float32(*args: P.args, **kwargs: P.kwargs) -> Tensor:
        arrays: list[Tensor] = [value for value in (*args, *kwargs.values()) if _is_array(value)]
        floats = {array.dtype for array in arrays if dtypes.is_float(array.dtype)}
        if all(dtype.itemsize >= 4 for dtype in floats):
            return function(*args, **kwargs)
        out = function(*map(widened, args), **{name: widened(v) for name, v in kwargs.items()})
        return astype(out, floats.pop()) if len(floats) == 1 else out

    return in_float32


def _is_array(value: Any) -> bool:
    """Not a NumPy scalar, which has a dtype but never sets that of a result."""
    return isinstance(value, np.ndarray | Traced)


def widened(value: Any) -> Any:
    """An array of floats under 32 bits as float32, and anything else as it is."""
    dtype = getattr(value, "dtype", None)
    narrow = isinstance(dtype, np.dtype) and dtypes.working_dtype(dtype) != dtype
    return astype(value, np.float32) if narrow else value
