"""Pooling layers."""

from minigrad.core.op import Tensor
from minigrad.nn.arguments import check_choice
from minigrad.nn.module import Module
from minigrad.ops.pooling import avg_pool2d, max_pool2d
from minigrad.ops.windows import Sizes


class MaxPool2d(Module):
    """The maximum of each window. By default the windows do not overlap."""

    def __init__(
        self,
        kernel_size: Sizes,
        stride: Sizes | None = None,
        padding: Sizes = 0,
        dilation: Sizes = 1,
        return_indices: bool = False,
        ceil_mode: bool = False,
    ) -> None:
        check_choice(self, "return_indices", return_indices, False)
        self.kernel_size, self.stride = kernel_size, kernel_size if stride is None else stride
        self.padding, self.dilation, self.ceil_mode = padding, dilation, ceil_mode

    def forward(self, input: Tensor) -> Tensor:
        window = self.kernel_size, self.stride, self.padding, self.dilation, self.ceil_mode
        return max_pool2d(input, *window)


class AvgPool2d(Module):
    """The average of each window. By default the windows do not overlap."""

    def __init__(
        self,
        kernel_size: Sizes,
        stride: Sizes | None = None,
        padding: Sizes = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
        divisor_override: int | None = None,
    ) -> None:
        self.kernel_size, self.stride = kernel_size, kernel_size if stride is None else stride
        self.padding, self.ceil_mode = padding, ceil_mode
        self.count_include_pad, self.divisor_override = count_include_pad, divisor_override

    def forward(self, input: Tensor) -> Tensor:
        window = self.kernel_size, self.stride, self.padding, self.ceil_mode
        return avg_pool2d(input, *window, self.count_include_pad, self.divisor_override)
