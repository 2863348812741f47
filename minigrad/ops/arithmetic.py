"""Elementwise arithmetic on two or three inputs. They broadcast, and the engine undoes it."""

import numpy as np

from minigrad.core import dtypes
from minigrad.core.op import Op, Tensor
from minigrad.kernels.types import Array
from minigrad.ops.activations import sigmoid
from minigrad.ops.logic import attains, where
from minigrad.ops.traits import elementwise, float_function, gate, internal, real_function
from minigrad.ops.unary import log

_numeric = Op.declare(elementwise=True, accepts=dtypes.NUMBERS)
_real_numeric = Op.declare(elementwise=True, accepts=dtypes.REAL_NUMBERS)


@elementwise
def add(x: Array, y: Array, /) -> Array:
    """x + y."""
    return x + y


add.backward(x=lambda g: g, y=lambda g: g)


@_numeric
def sub(x: Array, y: Array, /) -> Array:
    """x - y."""
    return x - y


sub.backward(x=lambda g: g, y=lambda g: -g)


@Op.declare(elementwise=True, accepts=dtypes.ANY_OR_MASK)
def mul(x: Array, y: Array, /) -> Array:
    """x · y."""
    return x * y


mul.backward(x=lambda g, y: g * y, y=lambda g, x: g * x)


@float_function
def div(x: Array, y: Array, /) -> Array:
    """x / y."""
    return x / y


div.backward(x=lambda g, y: g / y, y=lambda g, y, out: -g * out / y)


@internal
@Op.declare(elementwise=True, routes=True, accepts=dtypes.REAL_NUMBERS)
def floor_divide(x: Array, y: Array, /) -> Array:
    """x // y. The gradient is 0."""
    return x // y


floor_divide.backward(
    x=lambda g: np.zeros(g.shape, g.dtype), y=lambda g: np.zeros(g.shape, g.dtype)
)


@internal
@_real_numeric
def remainder(x: Array, y: Array, /) -> Array:
    """x % y, with the sign of y."""
    return x % y


remainder.backward(x=lambda g: g, y=lambda g, x, y: -g * (x // y))


@_numeric
def pow(x: Array, y: Array, /) -> Array:
    """x to the power y. At x = 0, both x⁰ and the gradient for y count as constant."""
    return x**y


def _lowered_exponent(x: Tensor, y: Tensor) -> Tensor:
    """y - 1, but 0 for 0⁰, whose slope would otherwise come out as 0·inf."""
    if type(y) is np.ndarray and y.all():  # a constant, with no zero
        return y - 1
    return y - 1 + ((y == 0) & (x == 0))


pow.backward(
    x=lambda g, x, y: g * (y * x ** _lowered_exponent(x, y)),
    y=lambda g, x, out: g * out * log(where(x == 0, 1, x)),
)


@gate
def maximum(x: Array, y: Array, /) -> Array:
    """The larger of x and y. A tie shares the gradient evenly, and NaN wins."""
    return np.maximum(x, y)


@gate
def minimum(x: Array, y: Array, /) -> Array:
    """The smaller of x and y. A tie shares the gradient evenly, and NaN wins."""
    return np.minimum(x, y)


def _share_of(g: Tensor, own: Tensor, rival: Tensor, out: Tensor) -> Tensor:
    return where(attains(rival, out), 0.5 * g, g) * attains(own, out)


for _extreme in (maximum, minimum):
    _extreme.backward(
        x=lambda g, x, y, out: _share_of(g, x, y, out),
        y=lambda g, x, y, out: _share_of(g, y, x, out),
    )
    _extreme.rules.kinks = dict.fromkeys("xy", lambda x, y: x == y)


@gate
def clamp(x: Array, min: Array | None = None, max: Array | None = None) -> Array:
    """`x` held between the bounds; `max` wins if they cross. On a bound, `x` gets the gradient."""
    out = x.copy() if min is None else np.maximum(x, min)
    return out if max is None else np.minimum(out, max)


clamp.backward(
    x=lambda g, x, min, out: g * attains(x, out) * (True if min is None else ~(x < min)),
    min=lambda g, x, min, out: g * ((x < min) & (out == min)),
    max=lambda g, x, min, max: g * ((x if min is None else maximum(x, min)) > max),
)


@real_function
def logaddexp(x: Array, y: Array, /) -> Array:
    """log(eˣ + eʸ) without overflow. An input of -inf gets gradient 0."""
    with np.errstate(invalid="ignore", under="ignore"):
        return np.logaddexp(x, y)


def _lead(x: Tensor, y: Tensor) -> Tensor:
    """x - y, but 0 if both are +inf."""
    return where((x == np.inf) & (y == np.inf), 0, x - y)


logaddexp.backward(
    x=lambda g, x, y: g * where(x == -np.inf, 0, sigmoid(_lead(x, y))),
    y=lambda g, x, y: g * where(y == -np.inf, 0, sigmoid(_lead(y, x))),
)
