"""A warning that waits until a derivative is taken which would be wrong."""

import math

import numpy as np

from minigrad.core.op import Op, Tensor
from minigrad.kernels.types import Array, DType, Shape
from minigrad.ops.logic import where
from minigrad.ops.notices import alarm


@Op.declare(elementwise=True)
def tripwire(x: Array, message: str) -> Array:
    """Real zeros that depend on `x`, so that a derivative for `x` must pass through them."""
    return np.zeros(x.shape, x.real.dtype)


# As at a kink, a NaN may yet prove to be discarded, and the zeros must not undo a discard.
tripwire.backward(x=lambda g, message: where(g != g, g, 0) + alarm(abs(g) > 0, message))
tripwire.rules.uses["x"] = lambda: np.False_


def generic(shape: Shape, dtype: DType) -> Array:
    """Numbers from 1 down to a half, with no pattern for a solver to profit by."""
    squares = np.arange(math.prod(shape), dtype=float) ** 2
    return (1 - squares * math.sqrt(2) % 1 / 2).astype(dtype).reshape(shape)


def mixed(x: Tensor) -> Tensor:
    """A finite number that moves when `x` does. A plain sum may not: softmax's gradient has 0."""
    return (where(abs(x) < np.inf, x, 0) * generic(x.shape, x.dtype)).sum()
