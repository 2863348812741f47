"""Random draws from minigrad's generator. Under `vmap`, each example gets its own."""

from typing import Any

import numpy as np

from minigrad.core.op import Op, Tensor
from minigrad.core.random import generator
from minigrad.core.state import scopes
from minigrad.kernels.types import Array
from minigrad.ops.traits import internal

_draw = Op.declare(random=True, exact=True)


def running_batches() -> list[Any]:
    """The layers of the vmaps around this call, innermost first."""
    return [scope.layer for scope in scopes() if scope.layer and scope.layer.hidden_axes]


def per_example(x: Tensor) -> Tensor:
    """`x`; or inside `vmap`, a value of its shape that is mapped, even if `x` is not."""
    batches = running_batches()
    like = np.broadcast_to(False, x.shape) if batches else x
    for batch in reversed(batches):
        like = batch.wrap(batch.stacked(like))
    return like


@internal
@_draw
def dropout_mask(x: Array, p: Any) -> Array:
    """A random mask in the shape of `x`, each element of which is False with probability `p`."""
    return np.asarray(generator().random(x.shape, np.float32) >= p)


@internal
@_draw
def uniform_like(x: Array, low: float, high: float) -> Array:
    """Even draws from `low` to `high`, in float64 and the shape of `x`."""
    return generator().uniform(low, high, x.shape)


@internal
@_draw
def normal_like(x: Array, mean: float, std: float) -> Array:
    """Normal draws, in float64 and the shape of `x`."""
    return generator().normal(mean, std, x.shape)


for _op in (dropout_mask, uniform_like, normal_like):
    _op.not_differentiable("x")
