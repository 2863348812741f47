"""Convolution layers."""

import math
from collections.abc import Callable
from typing import Any, ClassVar

from minigrad.core.op import Tensor
from minigrad.nn import init
from minigrad.nn.arguments import check_choice, check_size, layer_input, new_parameter
from minigrad.nn.module import Module
from minigrad.ops.convolution import conv1d, conv2d, conv_transpose1d, conv_transpose2d
from minigrad.ops.windows import Sizes, per_axis


class _Convolution(Module):
    _axes: ClassVar[int]
    _convolve: Callable[..., Tensor]
    _is_transposed = False

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Sizes,
        stride: Sizes = 1,
        padding: Sizes | str = 0,
        dilation: Sizes = 1,
        groups: int = 1,
        bias: bool = True,
        padding_mode: str = "zeros",
        *,
        dtype: Any = None,
    ) -> None:
        kind = type(self).__name__
        check_choice(self, "padding_mode", padding_mode, "zeros")
        self.in_channels = check_size(self, "in_channels", in_channels, 1)
        self.out_channels = check_size(self, "out_channels", out_channels, 1)
        self.groups = check_size(self, "groups", groups, 1)
        if in_channels % groups or out_channels % groups:
            raise ValueError(
                f"{kind}: groups={groups} must divide both in_channels={in_channels} and "
                f"out_channels={out_channels}"
            )
        self.kernel_size = per_axis(f"{kind}: kernel_size", kernel_size, self._axes, 1)
        self.stride = per_axis(f"{kind}: stride", stride, self._axes, 1)
        self.dilation = per_axis(f"{kind}: dilation", dilation, self._axes, 1)
        if isinstance(padding, str):
            self.padding = check_choice(self, "padding", padding, "valid", "same")
        else:
            self.padding = per_axis(f"{kind}: padding", padding, self._axes, 0)
        if self.padding == "same" and max(self.stride) > 1:
            raise ValueError(f"{kind}: padding='same' needs stride 1, not {stride}")
        first, second = (out_channels, in_channels)[:: -1 if self._is_transposed else 1]
        self.weight = new_parameter((first, second // groups, *self.kernel_size), dtype)
        self.bias = new_parameter((out_channels,), dtype) if bias else None
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Draw new starting values."""
        init.fan_in_uniform_(math.prod(self.weight.shape[1:]), self.weight, self.bias)

    def forward(self, input: Tensor) -> Tensor:
        window = self.stride, self.padding, self.dilation
        x = layer_input(input, self.weight)
        return self._convolve(x, self.weight, self.bias, *window, self.groups)


class Conv1d(_Convolution):
    """Filters that slide along an input of shape (batch, channels, length)."""

    _axes = 1
    _convolve = staticmethod(conv1d)


class Conv2d(_Convolution):
    """Filters that slide over an input of shape (batch, channels, height, width).

    >>> mg.nn.Conv2d(3, 8, kernel_size=3, stride=2, padding=1)(np.ones((5, 3, 28, 28))).shape
    (5, 8, 14, 14)
    """

    _axes = 2
    _convolve = staticmethod(conv2d)


class _Transposed(_Convolution):
    _is_transposed = True

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Sizes,
        stride: Sizes = 1,
        padding: Sizes = 0,
        output_padding: Sizes = 0,
        groups: int = 1,
        bias: bool = True,
        dilation: Sizes = 1,
        padding_mode: str = "zeros",
        *,
        dtype: Any = None,
    ) -> None:
        margins = per_axis(f"{type(self).__name__}: padding", padding, self._axes, 0)
        options = stride, margins, dilation, groups, bias, padding_mode
        super().__init__(in_channels, out_channels, kernel_size, *options, dtype=dtype)
        self.output_padding = per_axis("output_padding", output_padding, self._axes, 0)

    def forward(self, input: Tensor) -> Tensor:
        window = self.stride, self.padding, self.output_padding, self.groups, self.dilation
        return self._convolve(layer_input(input, self.weight), self.weight, self.bias, *window)


class ConvTranspose1d(_Transposed):
    """The transpose of `Conv1d`, which a stride makes longer."""

    _axes = 1
    _convolve = staticmethod(conv_transpose1d)


class ConvTranspose2d(_Transposed):
    """The transpose of `Conv2d`, which a stride makes larger."""

    _axes = 2
    _convolve = staticmethod(conv_transpose2d)
