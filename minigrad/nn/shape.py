"""Modules that leave the values as they are."""

from collections.abc import Sequence
from typing import Any

from minigrad.array.habits import merged
from minigrad.core.op import Tensor, as_tensor
from minigrad.kernels.addressing import check_axis
from minigrad.nn.module import Module
from minigrad.ops.shape import reshape


class Identity(Module):
    """Returns its input. It can stand in for any layer, so it takes any arguments."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        pass

    def forward(self, input: Tensor) -> Tensor:
        return input


class Flatten(Module):
    """Merge the axes from `start_dim` to `end_dim`: by default, all but the batch axis.

    >>> mg.nn.Flatten()(np.zeros((5, 2, 3))).shape
    (5, 6)
    """

    def __init__(self, start_dim: int = 1, end_dim: int = -1) -> None:
        self.start_dim, self.end_dim = start_dim, end_dim

    def forward(self, input: Tensor) -> Tensor:
        return merged(as_tensor(input), self.start_dim, self.end_dim, "Flatten")


class Unflatten(Module):
    """Cut the axis `dim` into several, of `unflattened_size`."""

    def __init__(self, dim: int, unflattened_size: Sequence[int]) -> None:
        self.dim, self.unflattened_size = dim, tuple(unflattened_size)

    def forward(self, input: Tensor) -> Tensor:
        x = as_tensor(input)
        axis = check_axis(self.dim, x.ndim)
        return reshape(x, (*x.shape[:axis], *self.unflattened_size, *x.shape[axis + 1 :]))
