"""Checking and converting what layers are given."""

import inspect
import operator
from typing import Any

import numpy as np

from minigrad.autodiff.variable import Variable
from minigrad.core import dtypes
from minigrad.core.op import Tensor, as_tensor
from minigrad.kernels.types import DType, Shape, Symbol
from minigrad.nn.parameter import Parameter
from minigrad.ops.settings import fraction


def float_dtype(dtype: Any) -> DType:
    """`dtype` as a float dtype. None means float32."""
    try:
        resolved = np.dtype("float32" if dtype is None else dtype)
    except TypeError:
        raise TypeError(f"expected a float dtype such as np.float64, not {dtype!r}") from None
    if not dtypes.is_float(resolved):
        raise TypeError(f"a layer's dtype must be a float, not {resolved}")
    return resolved


def new_parameter(shape: Shape, dtype: Any) -> Parameter:
    """A Parameter of zeros, for `reset_parameters` to fill."""
    return Parameter(np.zeros(shape, float_dtype(dtype)))


def layer_input(x: Any, weight: Variable | None) -> Tensor:
    """A Variable as it is, and plain data in the dtype of the layer's `weight`.

    NumPy makes float64 by default, which would otherwise widen a whole float32 model.
    """
    if isinstance(x, Variable) and not _maps_plain_data(x):
        return x
    x = as_tensor(x)
    if weight is None or x.dtype is weight.dtype or dtypes.kind_of(x.dtype) in ("c", ""):
        return x
    return dtypes.cast(x, weight.dtype) if dtypes.is_inexact(weight.dtype) else x


def _maps_plain_data(x: Any) -> bool:
    """Whether `x` is a Variable only because `vmap` has made it one."""
    while isinstance(x, Variable) and x._tag is None and x._layer.level:
        x = x._value
    return not isinstance(x, Variable)


def check_settings(kind: type[Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
    """Refuse a call of a layer's class that was meant for a layer, as `nn.ReLU(x)` is."""
    name = kind.__name__
    if args and _is_data(args[0]) and not _takes(kind.__init__, args):
        raise TypeError(
            f"{name}(...) makes a layer from its settings, and was given data. Make the layer "
            f"first, and then call it: layer = {name}(...); y = layer(x)"
        )
    if kind.__init__ is object.__init__ and (args or kwargs):  # `__new__` turns Python's check off
        raise TypeError(f"{name}() takes no arguments")


def _is_data(value: Any) -> bool:
    if type(value) is list and value:
        return isinstance(value[0], int | float) or _is_data(value[0])
    return isinstance(value, Variable | np.ndarray | Symbol)


def _takes(constructor: Any, args: tuple[Any, ...]) -> bool:
    """Whether `args`, of which the first is an array, could be meant for `constructor`."""
    if constructor is object.__init__:
        return False
    declared = list(inspect.signature(constructor, follow_wrapped=False).parameters.values())
    if any(p.kind is p.VAR_POSITIONAL for p in declared):
        return True
    if len(args) >= sum(p.kind <= p.POSITIONAL_OR_KEYWORD for p in declared):
        return False
    first, value = declared[1], args[0]
    is_ours = str(getattr(constructor, "__module__", "")).startswith("minigrad.")
    if not is_ours or first.name in ("weight", "values"):
        return True
    if isinstance(first.default, bool | str):
        return False
    if type(value) is Variable and value.requires_grad and first.name != "margin":
        return False
    value = as_tensor(value)
    is_sizes = first.name.endswith(("size", "shape")) and not dtypes.is_float(value.dtype)
    return value.ndim <= is_sizes


def check_size(layer: object, name: str, value: Any, least: int = 0) -> int:
    """`value` as an integer of at least `least`."""
    where = f"{type(layer).__name__}: {name}"
    if isinstance(value, bool) or not hasattr(value, "__index__"):
        raise TypeError(f"{where} must be an integer, not {value!r}")
    if value < least:
        raise ValueError(f"{where} must be at least {least}, not {value}")
    return operator.index(value)


def check_fraction(layer: object, name: str, value: float) -> float:
    """`value`, which must be from 0 to 1."""
    fraction(f"{type(layer).__name__}: {name}", value)
    return value


def check_choice(layer: object, name: str, value: Any, *supported: Any) -> Any:
    """`value`, which must be one of `supported`. An option that we lack has only its default."""
    if value not in supported:
        raise ValueError(
            f"{type(layer).__name__}: {name}={value!r} is not supported; "
            f"use {' or '.join(map(repr, supported))}"
        )
    return value
