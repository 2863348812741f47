"""The dense layer."""

from typing import Any

from minigrad.core.op import Tensor
from minigrad.nn import init
from minigrad.nn.arguments import check_size, layer_input, new_parameter
from minigrad.nn.module import Module
from minigrad.ops.network import linear


class Linear(Module):
    """input @ weightᵀ + bias, on the last axis.

    >>> mg.nn.Linear(3, 2)(np.ones((5, 3))).shape
    (5, 2)
    """

    def __init__(
        self, in_features: int, out_features: int, bias: bool = True, *, dtype: Any = None
    ) -> None:
        self.in_features = check_size(self, "in_features", in_features)
        self.out_features = check_size(self, "out_features", out_features)
        self.weight = new_parameter((out_features, in_features), dtype)
        self.bias = new_parameter((out_features,), dtype) if bias else None
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Draw new starting values."""
        init.fan_in_uniform_(self.in_features, self.weight, self.bias)

    def forward(self, input: Tensor) -> Tensor:
        return linear(layer_input(input, self.weight), self.weight, self.bias)
