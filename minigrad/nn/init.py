"""Ways to fill a weight with starting values. Each works in place, unrecorded, and returns it.

>>> layer = mg.nn.Linear(3, 2)
>>> mg.nn.init.constant_(layer.bias, 0.5).data
array([0.5, 0.5], dtype=float32)
"""

import math
from functools import partial
from typing import Any, TypeVar

import numpy as np

from minigrad.autodiff.unrecorded import check_constant
from minigrad.autodiff.variable import Variable
from minigrad.autodiff.views import is_view
from minigrad.core import dtypes
from minigrad.core.layers import is_mapped, write
from minigrad.kernels.types import Array
from minigrad.ops.draws import normal_like, per_example, running_batches, uniform_like
from minigrad.ops.subscript import setitem

Weight = TypeVar("Weight", bound=Variable | Array)

# A layer's constructor fills its weights too, and takes no number that the statement may hold.
_check = partial(check_constant, "init", or_its_number=False)


def _blank(tensor: Variable | Array, shape: tuple[int, ...] | None = None) -> Any:
    """What to draw for. Under `vmap`, a weight for each example gets a draw for each."""
    blank = np.broadcast_to(False, shape or tensor.shape)
    if is_mapped(tensor):
        return per_example(blank)
    for batch in running_batches():
        batch.shares_a_draw = True
    return blank


def _fill(tensor: Weight, values: Any) -> Weight:
    if not dtypes.is_float(tensor.dtype):
        raise TypeError(f"init: only floats can be initialised, not {tensor.dtype}")
    if isinstance(tensor, Variable) and (is_view(tensor) or not tensor.is_leaf):
        raise RuntimeError(
            "init: this Variable was computed from another, which filling it would not change. "
            "For a part of a weight, pass a slice of its .data"
        )
    _check(values)
    write(setitem, tensor, ..., values)
    return tensor


def constant_(tensor: Weight, val: float) -> Weight:
    """Fill with `val`."""
    return _fill(tensor, val)


def zeros_(tensor: Weight) -> Weight:
    """Fill with 0."""
    return _fill(tensor, 0)


def ones_(tensor: Weight) -> Weight:
    """Fill with 1."""
    return _fill(tensor, 1)


def uniform_(tensor: Weight, a: float = 0.0, b: float = 1.0) -> Weight:
    """Draw evenly from `a` to `b`."""
    _check([a, b])
    if not a <= b:
        raise ValueError(f"uniform_: a={a} must not be above b={b}")
    return _fill(tensor, uniform_like(_blank(tensor), a, b))


def normal_(tensor: Weight, mean: float = 0.0, std: float = 1.0) -> Weight:
    """Draw from a normal distribution."""
    _check([mean, std])
    if not std >= 0:
        raise ValueError(f"normal_: std must not be negative, as {std} is")
    return _fill(tensor, normal_like(_blank(tensor), mean, std))


def fan_in_uniform_(fan_in: int, *tensors: Variable | None) -> None:
    """Draw each of `tensors` evenly within ±1/sqrt(fan_in), as PyTorch's layers start out."""
    bound = 1 / math.sqrt(fan_in) if fan_in else 0.0
    for tensor in tensors:
        if tensor is not None:
            uniform_(tensor, -bound, bound)


def calculate_gain(nonlinearity: str, param: float | None = None) -> float:
    """The factor on a weight's spread that makes up for the activation after it."""
    _check(param)
    slope = 0.01 if param is None else param
    gains = dict.fromkeys(["linear", "conv1d", "conv2d", "sigmoid"], 1.0)
    gains |= {"tanh": 5 / 3, "relu": math.sqrt(2), "leaky_relu": math.sqrt(2 / (1 + slope**2))}
    if nonlinearity not in gains:
        raise ValueError(f"nonlinearity must be one of {list(gains)}, not {nonlinearity!r}")
    return gains[nonlinearity]


def _fans(tensor: Variable | Array) -> dict[str, int]:
    """How many inputs each output sees, and how many outputs each input reaches."""
    if tensor.ndim < 2:
        raise ValueError(f"init: expected a weight of two or more axes, not shape {tensor.shape}")
    outputs, inputs, *window = tensor.shape
    return {"fan_in": inputs * math.prod(window), "fan_out": outputs * math.prod(window)}


def _xavier_std(tensor: Variable | Array, gain: float) -> float:
    return gain * math.sqrt(2 / max(sum(_fans(tensor).values()), 1))


def _kaiming_std(tensor: Variable | Array, a: float, mode: str, nonlinearity: str) -> float:
    fans = _fans(tensor)
    if mode not in fans:
        raise ValueError(f"mode must be 'fan_in' or 'fan_out', not {mode!r}")
    return calculate_gain(nonlinearity, a) / math.sqrt(max(fans[mode], 1))


def _uniform_with_std(tensor: Weight, std: float) -> Weight:
    return uniform_(tensor, -math.sqrt(3) * std, math.sqrt(3) * std)


def xavier_uniform_(tensor: Weight, gain: float = 1.0) -> Weight:
    """Draw evenly, with variance gain² · 2 / (fan in + fan out)."""
    return _uniform_with_std(tensor, _xavier_std(tensor, gain))


def xavier_normal_(tensor: Weight, gain: float = 1.0) -> Weight:
    """Draw normally, with variance gain² · 2 / (fan in + fan out)."""
    return normal_(tensor, 0, _xavier_std(tensor, gain))


def kaiming_uniform_(
    tensor: Weight, a: float = 0, mode: str = "fan_in", nonlinearity: str = "leaky_relu"
) -> Weight:
    """Draw evenly, with variance gain² / fan. `a` is the slope of a leaky ReLU."""
    return _uniform_with_std(tensor, _kaiming_std(tensor, a, mode, nonlinearity))


def kaiming_normal_(
    tensor: Weight, a: float = 0, mode: str = "fan_in", nonlinearity: str = "leaky_relu"
) -> Weight:
    """Draw normally, with variance gain² / fan. `a` is the slope of a leaky ReLU."""
    return normal_(tensor, 0, _kaiming_std(tensor, a, mode, nonlinearity))


def orthogonal_(tensor: Weight, gain: float = 1.0) -> Weight:
    """Draw a matrix whose rows, or columns if those are fewer, are orthonormal; times `gain`."""
    columns, rows = _fans(tensor)["fan_in"], tensor.shape[0]
    q, r = np.linalg.qr(normal_like(_blank(tensor, (max(rows, columns), min(rows, columns))), 0, 1))
    q *= np.sign(np.diagonal(r))  # without this, QR's sign convention biases the draw
    return _fill(tensor, gain * (q.T if rows < columns else q).reshape(tensor.shape))
