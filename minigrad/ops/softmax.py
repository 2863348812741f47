"""logsumexp, its gradient softmax, and log_softmax. A row of -inf has no mass and no gradient."""

import numpy as np

from minigrad.core import dtypes
from minigrad.core.op import Op, Tensor
from minigrad.kernels import softmax as kernels
from minigrad.kernels.addressing import check_axes
from minigrad.kernels.types import Array, Axes
from minigrad.ops.logic import where
from minigrad.ops.reductions import all, sum
from minigrad.ops.shape import restore_axes
from minigrad.ops.unary import exp

_fractional = Op.declare(accepts=dtypes.AS_REAL_FLOAT)


@Op.declare(accepts=dtypes.FLOATS)
def logsumexp(x: Array, axis: Axes = None, keepdims: bool = False) -> Array:
    """log(sum(exp(x))) without overflow. It is -inf for a row of -inf, and refuses integers.

    >>> mg.logsumexp(np.array([1000.0, 1000.0])).round(3)
    np.float64(1000.693)
    """
    axes = check_axes(axis, x.ndim)
    out = kernels.logsumexp(x, axes)
    return out if keepdims else out.squeeze(axes)


# Not exp(x - out): in float32, 1e8 + log(2) is 1e8.
logsumexp.backward(x=lambda g, x, axis: restore_axes(g, x.shape, axis) * softmax(x, axis))


@_fractional
def softmax(x: Array, axis: Axes = -1) -> Array:
    """exp(x), scaled to add up to 1 along `axis`. A row of -inf gives zeros."""
    return kernels.softmax(x, check_axes(axis, x.ndim))


def _softmax_rule(g: Tensor, axis: Axes, out: Tensor) -> Tensor:
    return out * (g - sum(g * out, axis, True))


softmax.backward(x=_softmax_rule)


@_fractional
def log_softmax(x: Array, axis: Axes = -1) -> Array:
    """x - logsumexp(x) along `axis`. A row of -inf stays -inf."""
    return kernels.log_softmax(x, check_axes(axis, x.ndim))


def _log_softmax_rule(g: Tensor, axis: Axes, out: Tensor) -> Tensor:
    no_mass = all(out == -np.inf, axis, True)
    return where(no_mass, 0, g - exp(out) * sum(g, axis, True))


log_softmax.backward(x=_log_softmax_rule)
