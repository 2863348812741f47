"""Dropout, as a module."""

from minigrad.core.op import Tensor
from minigrad.nn.arguments import check_choice, check_fraction
from minigrad.nn.module import Module
from minigrad.ops.network import dropout


class Dropout(Module):
    """In training, zero each element with probability `p` and scale the rest by 1/(1 - p)."""

    def __init__(self, p: float = 0.5, inplace: bool = False) -> None:
        check_choice(self, "inplace", inplace, False)
        self.p = check_fraction(self, "p", p)

    def forward(self, input: Tensor) -> Tensor:
        return dropout(input, self.p, self.training)
