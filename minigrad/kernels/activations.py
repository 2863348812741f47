"""Exponentials and activation functions. None overflows or warns where its result is finite."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from minigrad.kernels import fast, normal
from minigrad.kernels.blocks import LARGE, blockwise
from minigrad.kernels.packages import optional
from minigrad.kernels.types import Array

TANH_SCALE, TANH_CUBIC = math.sqrt(2 / math.pi), 0.044715
_GELU_WORTH_TUNING = 2048  # elements: below this, one SciPy call beats twenty NumPy ones


def _loops(x: Array) -> Any:
    return fast.loaded() if x.size >= LARGE and x.dtype == np.float32 else None


def _tiered(name: str, into: Callable[[Array, Array], object], x: Array) -> Array:
    """Blockwise, by the Numba loop called `name` if there is one, and otherwise by `into`."""
    kernel = getattr(_loops(x), name, into)
    return blockwise(kernel, x, is_brief=kernel in (_gelu_into, _gelu_slope_into))


def _exp_into(x: Array, out: Array) -> None:
    loops = _loops(x)
    if not (loops and loops.exp(x, out)):  # at the ends of the range, NumPy knows when to warn
        np.exp(x, out=out)


def exp(x: Array) -> Array:
    """eˣ."""
    return np.exp(x) if x.size < LARGE else blockwise(_exp_into, x)


def quiet_exp(x: Array) -> Array:
    """eˣ in one thread, for a caller that wants no warning of overflow or underflow."""
    if x.size < LARGE or not x.flags.c_contiguous or not (loops := _loops(x)):
        return np.exp(x)
    out = np.empty_like(x)
    loops.exp(x.reshape(-1), out.reshape(-1))
    return out


def tanh(x: Array) -> Array:
    """The hyperbolic tangent."""
    return np.tanh(x) if x.size < LARGE else _tiered("tanh", np.tanh, x)


def relu(x: Array, out: Array | None = None) -> Array:
    """max(x, 0)."""
    if x.size < 4096 or x.dtype.kind != "f":
        return np.maximum(x, np.zeros((), x.dtype), out=out)
    return x.clip(0, np.inf, out)  # vectorised, unlike a maximum with a scalar


def _sigmoid_into(x: Array, out: Array) -> None:
    np.exp(np.negative(x, out=out), out=out)
    out += 1
    np.divide(1, out, out=out)


@np.errstate(over="ignore", under="ignore")
def sigmoid(x: Array) -> Array:
    """1 / (1 + exp(-x)). An overflow to infinity gives the right answer, 0."""
    return 1 / (1 + np.exp(-x)) if x.size < LARGE else _tiered("sigmoid", _sigmoid_into, x)


@np.errstate(under="ignore")
def softplus(x: Array) -> Array:
    """log(1 + exp(x))."""
    return relu(x) + np.log1p(np.exp(-np.abs(x)))


def _one_by_one(function: Callable[[float], float], x: Array) -> Array:
    return np.fromiter(map(function, x.ravel().tolist()), x.dtype, x.size).reshape(x.shape)


def erf(x: Array) -> Array:
    """The error function."""
    special = optional("scipy.special")
    return special.erf(x) if special else _one_by_one(math.erf, x)


def _normal_cdf(x: Array) -> Array:
    special = optional("scipy.special")
    return special.ndtr(x) if special else _one_by_one(lambda u: math.erfc(-u * 0.5**0.5) / 2, x)


def _gelu_into(x: Array, out: Array) -> None:
    u, bell, on_the_left = normal.tail_factors(x, -1)
    on_the_left *= u
    on_the_left *= bell
    np.add(x, on_the_left, out=out)  # the value at x is x more than that at -x
    np.maximum(out, on_the_left, out=out)


def _gelu_slope_into(x: Array, out: Array) -> None:
    u, bell, on_the_left = normal.tail_factors(x)
    u *= normal.PEAK_DENSITY
    on_the_left -= u
    on_the_left *= bell
    # The slope at x is 1 less the slope at -x.
    np.multiply(on_the_left, -2, out=out)
    out += 1
    out *= x > 0
    out += on_the_left


def _gelu_slope_given_into(x: Array, value: Array, out: Array) -> None:
    """Φ(x) is `value` / x, which saves most of the work unless x is 0, subnormal or huge."""
    squares = np.square(x)
    if not 1e-37 < squares.min() <= squares.max() < np.inf:
        return _gelu_slope_into(x, out)
    density = normal.bell_of(squares)
    density *= x
    density *= normal.PEAK_DENSITY
    np.divide(value, x, out=out)
    out += density
    return None


def _tanh_gate(x: Array) -> Array:
    return sigmoid(2 * TANH_SCALE * x * (1 + TANH_CUBIC * x * x))


@np.errstate(over="ignore", under="ignore")
def gelu(x: Array, tanh: bool) -> Array:
    """x·Φ(x), exactly or by the tanh approximation."""
    if not tanh and x.dtype == np.float32 and x.size >= _GELU_WORTH_TUNING:
        return _tiered("gelu", _gelu_into, x)
    x = np.maximum(x, -40)  # Φ is 0 from here on, and -inf·0 would be NaN
    return x * (_tanh_gate(x) if tanh else _normal_cdf(x))


@np.errstate(over="ignore", under="ignore")
def gelu_slope(x: Array, tanh: bool, value: Array | None = None) -> Array:
    """The derivative of `gelu`. It is found more quickly if `value`, gelu(x), is known."""
    if not tanh and x.dtype == np.float32 and x.size >= _GELU_WORTH_TUNING:
        if value is not None and not _loops(x):
            return blockwise(_gelu_slope_given_into, x, value, is_brief=True)
        return _tiered("gelu_slope", _gelu_slope_into, x)
    x = x.clip(-40, 40)
    if tanh:
        gate = _tanh_gate(x)
        return gate + x * gate * (1 - gate) * 2 * TANH_SCALE * (1 + 3 * TANH_CUBIC * x * x)
    return _normal_cdf(x) + x * np.exp(-0.5 * x * x) * normal.PEAK_DENSITY
