"""Layers that pool or resize."""

from typing import Any

from minigrad.core.op import Tensor
from minigrad.nn.arguments import check_choice
from minigrad.nn.module import Module
from minigrad.ops.pooling import avg_pool1d, avg_pool2d, max_pool1d, max_pool2d
from minigrad.ops.resampling import adaptive_avg_pool2d, interpolate
from minigrad.ops.windows import Sizes


class MaxPool2d(Module):
    """The maximum of each window. By default the windows do not overlap."""

    _pool = staticmethod(max_pool2d)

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
        return self._pool(input, *window)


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


class MaxPool1d(MaxPool2d):
    """`MaxPool2d` along an input of shape (batch, channels, length)."""

    _pool = staticmethod(max_pool1d)


class AvgPool1d(Module):
    """`AvgPool2d` along an input of shape (batch, channels, length)."""

    def __init__(
        self,
        kernel_size: Sizes,
        stride: Sizes | None = None,
        padding: Sizes = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
    ) -> None:
        self.kernel_size, self.stride, self.padding = kernel_size, stride, padding
        self.ceil_mode, self.count_include_pad = ceil_mode, count_include_pad

    def forward(self, input: Tensor) -> Tensor:
        window = self.kernel_size, self.stride, self.padding, self.ceil_mode
        return avg_pool1d(input, *window, self.count_include_pad)


class AdaptiveAvgPool2d(Module):
    """The averages of as many windows as give `output_size`."""

    def __init__(self, output_size: Any) -> None:
        self.output_size = output_size

    def forward(self, input: Tensor) -> Tensor:
        return adaptive_avg_pool2d(input, self.output_size)


class Upsample(Module):
    """Resize, as `mg.interpolate` does."""

    def __init__(
        self,
        size: Any = None,
        scale_factor: Any = None,
        mode: str = "nearest",
        align_corners: bool | None = None,
        recompute_scale_factor: bool | None = None,
    ) -> None:
        self.size, self.scale_factor, self.mode = size, scale_factor, mode
        self.align_corners, self.recompute_scale_factor = align_corners, recompute_scale_factor

    def forward(self, input: Tensor) -> Tensor:
        options = self.mode, self.align_corners, self.recompute_scale_factor
        return interpolate(input, self.size, self.scale_factor, *options)
