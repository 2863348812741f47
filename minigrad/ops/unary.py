"""Elementwise functions of one input."""

import math

import numpy as np

from minigrad.core import dtypes
from minigrad.core.op import Op, Tensor
from minigrad.kernels import activations
from minigrad.kernels.types import Array
from minigrad.ops.complex_parts import conjugated
from minigrad.ops.logic import where
from minigrad.ops.traits import elementwise, float_function, gate, real_function


@Op.declare(elementwise=True, accepts=dtypes.NUMBERS)
def neg(x: Array) -> Array:
    """-x."""
    return -x


neg.backward(x=lambda g: -g)


@elementwise
def abs(x: Array) -> Array:
    """|x|. The gradient at 0 is 0."""
    return np.abs(x)


def _direction(x: Tensor) -> Tensor:
    return conjugated(x) / where(x == 0, 1, abs(x)) if x.dtype.kind == "c" else sign(x)


abs.backward(x=lambda g, x: g * _direction(x))
abs.rules.kinks["x"], abs.rules.is_flat_on_kinks = lambda x: x == 0, True


@gate
def sign(x: Array) -> Array:
    """-1, 0 or 1. The gradient is 0."""
    return x.copy() if x.dtype == bool else np.sign(x)


sign.backward(x=lambda g: np.zeros(g.shape, g.dtype))


@elementwise
def square(x: Array) -> Array:
    """x²."""
    return x * x


square.backward(x=lambda g, x: g * (2 * x))


@float_function
def reciprocal(x: Array) -> Array:
    """1 / x."""
    return 1 / x


reciprocal.backward(x=lambda g, out: -g * out * out)


@float_function
def sqrt(x: Array) -> Array:
    """The square root."""
    return np.sqrt(x)


sqrt.backward(x=lambda g, out: g / (2 * out))


@float_function
def rsqrt(x: Array) -> Array:
    """1 / sqrt(x)."""
    return 1 / np.sqrt(x)


rsqrt.backward(x=lambda g, out: -0.5 * g * out * out * out)


@real_function
def cbrt(x: Array) -> Array:
    """The cube root."""
    return np.cbrt(x)


cbrt.backward(x=lambda g, out: g / (3 * out * out))


@float_function
def exp(x: Array) -> Array:
    """eˣ."""
    return activations.exp(x)


exp.backward(x=lambda g, out: g * out)


@float_function
def exp2(x: Array) -> Array:
    """2ˣ."""
    return np.exp2(x)


exp2.backward(x=lambda g, out: g * out * math.log(2))


@float_function
def expm1(x: Array) -> Array:
    """eˣ - 1, accurate near 0."""
    return np.expm1(x)


expm1.backward(x=lambda g, x: g * exp(x))


@float_function
def log(x: Array) -> Array:
    """The natural logarithm."""
    return np.log(x)


log.backward(x=lambda g, x: g / x)


@float_function
def log2(x: Array) -> Array:
    """The base-2 logarithm."""
    return np.log2(x)


log2.backward(x=lambda g, x: g / (x * math.log(2)))


@float_function
def log10(x: Array) -> Array:
    """The base-10 logarithm."""
    return np.log10(x)


log10.backward(x=lambda g, x: g / x / math.log(10))


@float_function
def log1p(x: Array) -> Array:
    """log(1 + x), accurate near 0."""
    return np.log1p(x)


log1p.backward(x=lambda g, x: g / (1 + x))


@float_function
def sin(x: Array) -> Array:
    """The sine."""
    return np.sin(x)


sin.backward(x=lambda g, x: g * cos(x))


@float_function
def cos(x: Array) -> Array:
    """The cosine."""
    return np.cos(x)


cos.backward(x=lambda g, x: -g * sin(x))


@float_function
def tan(x: Array) -> Array:
    """The tangent."""
    return np.tan(x)


tan.backward(x=lambda g, out: g * (1 + out * out))


@float_function
def asin(x: Array) -> Array:
    """The inverse sine."""
    return np.arcsin(x)


asin.backward(x=lambda g, x: g * rsqrt((1 - x) * (1 + x)))


@float_function
def acos(x: Array) -> Array:
    """The inverse cosine."""
    return np.arccos(x)


acos.backward(x=lambda g, x: -g * rsqrt((1 - x) * (1 + x)))


@float_function
def atan(x: Array) -> Array:
    """The inverse tangent."""
    return np.arctan(x)


atan.backward(x=lambda g, x: g / (1 + x * x))


@float_function
def sinh(x: Array) -> Array:
    """The hyperbolic sine."""
    return np.sinh(x)


sinh.backward(x=lambda g, x: g * cosh(x))


@float_function
def cosh(x: Array) -> Array:
    """The hyperbolic cosine."""
    return np.cosh(x)


cosh.backward(x=lambda g, x: g * sinh(x))


@float_function
def tanh(x: Array) -> Array:
    """The hyperbolic tangent."""
    return activations.tanh(x)


tanh.backward(x=lambda g, out: g - g * out * out)


@float_function
def asinh(x: Array) -> Array:
    """The inverse hyperbolic sine."""
    return np.arcsinh(x)


asinh.backward(x=lambda g, out: g / cosh(out))


@float_function
def acosh(x: Array) -> Array:
    """The inverse hyperbolic cosine."""
    return np.arccosh(x)


acosh.backward(x=lambda g, x: g * rsqrt(x - 1) * rsqrt(x + 1))


@float_function
def atanh(x: Array) -> Array:
    """The inverse hyperbolic tangent."""
    return np.arctanh(x)


atanh.backward(x=lambda g, x: g / ((1 - x) * (1 + x)))


@real_function
def erf(x: Array) -> Array:
    """The error function."""
    return activations.erf(x)


erf.backward(x=lambda g, x: g * exp(-x * x) * (2 / math.sqrt(math.pi)))


@gate
def floor(x: Array) -> Array:
    """Round down. The gradient is 0."""
    return np.floor(x) if x.dtype.kind == "f" else x.copy()


floor.backward(x=lambda g: np.zeros(g.shape, g.dtype))


@gate
def ceil(x: Array) -> Array:
    """Round up. The gradient is 0."""
    return np.ceil(x) if x.dtype.kind == "f" else x.copy()


ceil.backward(x=lambda g: np.zeros(g.shape, g.dtype))


@gate
def round(x: Array) -> Array:
    """Round to the nearest integer, halves to even. The gradient is 0."""
    return np.rint(x) if x.dtype.kind == "f" else x.copy()


round.backward(x=lambda g: np.zeros(g.shape, g.dtype))


@gate
def trunc(x: Array) -> Array:
    """Round toward 0. The gradient is 0."""
    return np.trunc(x) if x.dtype.kind == "f" else x.copy()


trunc.backward(x=lambda g: np.zeros(g.shape, g.dtype))
