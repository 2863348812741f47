"""The parts of complex numbers.

Inside a backward pass a gradient is the conjugate of the one that users see. So the rule of a
function with a complex derivative is the same as for real numbers: g times that derivative.
"""

import numpy as np

from minigrad.core import dtypes
from minigrad.core.op import Op, Tensor
from minigrad.kernels.types import Array
from minigrad.ops.logic import where
from minigrad.ops.traits import float_function

_part = Op.declare(elementwise=True, exact=True, linear=True, accepts=dtypes.NUMBERS)


@_part
def real(x: Array) -> Array:
    """The real part."""
    return x.real.copy()


real.backward(x=lambda g: g)


@_part
def imag(x: Array) -> Array:
    """The imaginary part."""
    return x.imag.copy()


imag.backward(x=lambda g: g * -1j)


@_part
def conj(x: Array) -> Array:
    """The complex conjugate."""
    return x.conj() if x.dtype.kind == "c" else x.copy()


conj.backward(x=lambda g: conjugated(g))


def conjugated(x: Tensor) -> Tensor:
    """`conj`, with no op if `x` is real."""
    return conj(x) if x.dtype.kind == "c" else x


@float_function
def angle(x: Array) -> Array:
    """The angle from the positive real axis, from -π to π. The gradient at 0 is 0."""
    return np.angle(x)


angle.backward(x=lambda g, x: where(x == 0, 0, g * -1j / where(x == 0, 1, x)))
