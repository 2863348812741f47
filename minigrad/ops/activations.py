"""Elementwise activation functions, and their fused products act(a)·b."""

import math

import numpy as np

from minigrad.core import dtypes
from minigrad.core.op import Op, Tensor
from minigrad.kernels import activations as kernels
from minigrad.kernels.types import Array
from minigrad.ops.logic import isinf, where
from minigrad.ops.settings import factor
from minigrad.ops.traits import gate, internal, real_function
from minigrad.ops.unary import exp


@gate
def relu(x: Array) -> Array:
    """max(x, 0). The gradient at 0 is 0."""
    return kernels.relu(x)


relu.backward(x=lambda g, out: g * (out != 0))


@real_function
def leaky_relu(x: Array, negative_slope: float = 0.01) -> Array:
    """x above 0, else negative_slope·x."""
    return np.where(x > 0, x, x * float(negative_slope)) if negative_slope else relu(x)


leaky_relu.backward(x=lambda g, x, negative_slope: where(x > 0, g, g * factor(negative_slope)))
leaky_relu.rules.kinks["x"] = lambda x: x == 0


@real_function
def elu(x: Array, alpha: float = 1.0) -> Array:
    """x above 0, else alpha·(eˣ - 1)."""
    return np.where(x > 0, x, float(alpha) * np.expm1(np.minimum(x, 0)))


elu.backward(x=lambda g, x, alpha: where(x > 0, g, g * factor(alpha) * exp(where(x > 0, 0, x))))


@real_function
def sigmoid(x: Array) -> Array:
    """1 / (1 + e⁻ˣ)."""
    return kernels.sigmoid(x)


sigmoid.backward(x=lambda g, out: g * out * (1 - out))


@real_function
def softplus(x: Array) -> Array:
    """log(1 + eˣ)."""
    return kernels.softplus(x)


softplus.backward(x=lambda g, x: g * sigmoid(x))


@real_function
def log_sigmoid(x: Array) -> Array:
    """log(sigmoid(x))."""
    return -kernels.softplus(-x)


log_sigmoid.backward(x=lambda g, x: g * sigmoid(-x))


@real_function
def silu(x: Array) -> Array:
    """x·sigmoid(x)."""
    return np.maximum(x, -1e4) * kernels.sigmoid(x)  # -inf·0 would be NaN


def _silu_slope(x: Tensor) -> Tensor:
    opening = sigmoid(x)
    return opening * (1 + where(isinf(x), 0, x) * (1 - opening))


silu.backward(x=lambda g, x: g * _silu_slope(x))


def _uses_tanh(approximate: str) -> bool:
    if approximate not in ("none", "tanh"):
        raise ValueError(f"approximate must be 'none' or 'tanh', not {approximate!r}")
    return approximate == "tanh"


def _if_plain(value: Tensor) -> Array | None:
    return value if isinstance(value, np.ndarray) else None


@real_function
def gelu(x: Array, approximate: str = "none") -> Array:
    """x·Φ(x), with Φ the normal distribution function, or its "tanh" approximation."""
    return kernels.gelu(x, _uses_tanh(approximate))


gelu.backward(x=lambda g, x, approximate, out: g * gelu_slope(x, approximate, _if_plain(out)))


@internal
@real_function
def gelu_slope(x: Array, approximate: str = "none", value: Array | None = None) -> Array:
    """The derivative of gelu, Φ(x) + x·Φ'(x). Passing gelu(x) as `value` only saves time."""
    return kernels.gelu_slope(x, _uses_tanh(approximate), value)


def _gelu_curvature(x: Tensor, approximate: str) -> Tensor:
    x = where(abs(x) > 40, 40, x)  # the curvature is 0 out there, and x³ may overflow
    if approximate == "none":
        return (2 - x * x) * exp(-0.5 * x * x) / math.sqrt(2 * math.pi)
    # Here gelu is x·sigmoid(u), with u a cubic in x.
    scale, cubic = 2 * kernels.TANH_SCALE, kernels.TANH_CUBIC
    s = sigmoid(scale * x * (1 + cubic * x * x))
    du, ddu = scale * (1 + 3 * cubic * x * x), 6 * scale * cubic * x
    return s * (1 - s) * (2 * du + x * (ddu + (1 - 2 * s) * du * du))


gelu_slope.backward(x=lambda g, x, approximate: g * _gelu_curvature(x, approximate))


@Op.declare(elementwise=True, accepts=dtypes.REALS)
def relu_mul(a: Array, b: Array) -> Array:
    """relu(a)·b as one op."""
    return relu(a) * b


relu_mul.backward(a=lambda g, a, b: where(a <= 0, 0, g * b), b=lambda g, a: g * relu(a))


@real_function
def gelu_mul(a: Array, b: Array) -> Array:
    """gelu(a)·b as one op."""
    return gelu(a) * b


gelu_mul.backward(a=lambda g, a, b: g * b * gelu_slope(a), b=lambda g, a: g * gelu(a))


@real_function
def silu_mul(a: Array, b: Array) -> Array:
    """silu(a)·b as one op."""
    return silu(a) * b


silu_mul.backward(a=lambda g, a, b: g * b * _silu_slope(a), b=lambda g, a: g * silu(a))


@real_function
def sigmoid_mul(a: Array, b: Array) -> Array:
    """sigmoid(a)·b as one op."""
    return sigmoid(a) * b


sigmoid_mul.backward(a=lambda g, a, out: g * out * sigmoid(-a), b=lambda g, a: g * sigmoid(a))
