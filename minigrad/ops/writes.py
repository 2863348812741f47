"""What all writes at an index share: checking the values, and deciding who gets the gradient."""

import math
from typing import Any

import numpy as np

from minigrad.core.op import Op, Tensor
from minigrad.kernels import scatter
from minigrad.kernels.types import Array, Shape
from minigrad.ops.logic import attains, where


def check_values(values: Array, shape: Shape) -> Array:
    """`values` spread to `shape`, which it must have unless it is a scalar."""
    if values.shape == shape:
        return values
    if values.ndim:
        raise ValueError(f"values of shape {values.shape} must have shape {shape} or be a scalar")
    return np.broadcast_to(values, shape)


def written(
    x: Array, axis: int, index: Array, values: Array, combine: np.ufunc | None, seen_as: Shape
) -> Array:
    """A copy of `x`, `seen_as` a shape, with `values` assigned or combined at a 1-D `index`."""
    out = x.copy(order="C")
    target = out.reshape(seen_as)
    values = values.reshape(*seen_as[:axis], len(index), *seen_as[axis + 1 :])
    if combine is None:
        scatter.assign_into(target, axis, index, values)
    else:
        scatter.combine_into(combine, target, axis, index, values)
    return out


def last_writes(shape: Shape, picked: Shape, write: Op, read: Op, *place: Any) -> Tensor:
    """Which of the values that `write` sends to `place` stay there: number them, and read back."""
    turns = np.arange(math.prod(picked)).reshape(picked)
    return read(write(np.zeros(shape, np.int64), *place, turns), *place) == turns


def winners_share(g: Tensor, write: Op, read: Op, *place: Any) -> Tensor:
    """The gradient of assigned values. Of repeated writes, only the last gets any."""
    share = read(g, *place)
    return where(last_writes(g.shape, share.shape, write, read, *place), share, 0)


def contest_shares(
    g: Tensor, x: Tensor, values: Tensor, out: Tensor, read: Op, add: Op, *place: Any
) -> tuple[Tensor, Tensor]:
    """The gradients of `x` and `values` under max or min: all who attain `out` share evenly.

    `read` and `add` are the ops that read from and add into `place`.
    """
    x_wins, value_wins = attains(x, out), attains(values, read(out, *place))
    share = g / add(x_wins.astype(g.dtype), *place, value_wins.astype(g.dtype))
    return share * x_wins, read(share, *place) * value_wins
