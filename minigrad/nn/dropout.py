"""Dropout, as a module."""

from minigrad.core.op import Tensor
from minigrad.nn.arguments import check_fraction
from minigrad.nn.module import Module
from minigrad.ops.network import dropout, dropout2d


class Dropout(Module):
    """In training, zero each element with probability `p` and scale the rest by 1/(1 - p)."""

    def __init__(self, p: float = 0.5, inplace: bool = False) -> None:
        self.p, self.inplace = check_fraction(self, "p", p), inplace

    def forward(self, input: Tensor) -> Tensor:
        return dropout(input, self.p, self.training)


class Dropout2d(Dropout):
    """`Dropout` of whole channels."""

    def forward(self, input: Tensor) -> Tensor:
        return dropout2d(input, self.p, self.training)
