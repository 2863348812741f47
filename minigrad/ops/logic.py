"""Comparisons and masks, which are never tracked, and `where`, which applies a mask."""

from typing import Any

import numpy as np

from minigrad.core import dtypes
from minigrad.core.op import Op
from minigrad.kernels.blocks import choose
from minigrad.kernels.types import Array, as_array
from minigrad.ops.traits import elementwise, internal

_bitwise = Op.declare(elementwise=True, accepts=dtypes.BITS)
_on_reals = Op.declare(elementwise=True, accepts=dtypes.REALS)


def _compare(ufunc: np.ufunc, x: Any, y: Any, accepts: dtypes.Accepts) -> Array:
    for operand in (x, y):
        if not isinstance(operand, int):  # one too large for any dtype can still be compared
            accepts.check(as_array(operand).dtype)
    return ufunc(*dtypes.comparable(x, y))


@internal
@elementwise
def equal(x: Any, y: Any, /) -> Array:
    """x == y."""
    return _compare(np.equal, x, y, dtypes.ANY)


@internal
@elementwise
def not_equal(x: Any, y: Any, /) -> Array:
    """x != y."""
    return _compare(np.not_equal, x, y, dtypes.ANY)


@internal
@_on_reals
def less(x: Any, y: Any, /) -> Array:
    """x < y."""
    return _compare(np.less, x, y, dtypes.REALS)


@internal
@_on_reals
def less_equal(x: Any, y: Any, /) -> Array:
    """x <= y."""
    return _compare(np.less_equal, x, y, dtypes.REALS)


@internal
@_on_reals
def greater(x: Any, y: Any, /) -> Array:
    """x > y."""
    return _compare(np.greater, x, y, dtypes.REALS)


@internal
@_on_reals
def greater_equal(x: Any, y: Any, /) -> Array:
    """x >= y."""
    return _compare(np.greater_equal, x, y, dtypes.REALS)


# Their inputs are not promoted: NumPy compares mixed types exactly, and promotion would round.
for _comparison in (equal, not_equal, less, less_equal, greater, greater_equal):
    _comparison.not_differentiable()


@internal
@_bitwise
def bitwise_and(x: Array, y: Array, /) -> Array:
    """x & y."""
    return x & y


@internal
@_bitwise
def bitwise_or(x: Array, y: Array, /) -> Array:
    """x | y."""
    return x | y


@internal
@_bitwise
def bitwise_xor(x: Array, y: Array, /) -> Array:
    """x ^ y."""
    return x ^ y


@internal
@_on_reals
def attains(x: Array, extreme: Array, /) -> Array:
    """True where `x` is the maximum or minimum `extreme`. A NaN always is."""
    return (x == extreme) | (x != x)


for _binary in (bitwise_and, bitwise_or, bitwise_xor):
    _binary.not_differentiable("x", "y")
attains.not_differentiable("x", "extreme")


@internal
@_bitwise
def invert(x: Array) -> Array:
    """~x."""
    return ~x


@elementwise
def isnan(x: Array) -> Array:
    """True where `x` is NaN."""
    return np.isnan(x)


@elementwise
def isinf(x: Array) -> Array:
    """True where `x` is infinite."""
    return np.isinf(x)


for _unary in (invert, isnan, isinf):
    _unary.not_differentiable("x")


@Op.declare(elementwise=True, routes=True, exact=True, linear=True)
def where(condition: Any, x: Array, y: Array) -> Array:
    """`x` where `condition` holds, else `y`. What is discarded gets a gradient of exactly 0.

    >>> x = mg.Variable([0.0, 4.0])
    >>> mg.where(x > 0, mg.sqrt(x), 0).sum().backward()
    >>> x.grad
    array([0.  , 0.25])
    """
    return choose(as_array(condition), x, y)


where.backward(
    x=lambda g, condition: where(condition, g, 0),
    y=lambda g, condition: where(condition, 0, g),
)
