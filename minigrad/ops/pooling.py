"""Max and average pooling."""

from typing import Any

import numpy as np

from minigrad.core import dtypes
from minigrad.core.op import Op, Tensor
from minigrad.kernels import pooling
from minigrad.kernels.types import Array
from minigrad.kernels.windows import Window
from minigrad.ops.traits import accumulate, composite, contest, internal, move
from minigrad.ops.windows import Sizes, as_row, batched, make_window, per_axis

_averaging = Op.declare(routes=True, linear=True, accepts=dtypes.AS_FLOAT)


def _pooling_window(
    x: Tensor, size: Sizes, stride: Sizes | None, padding: Sizes, dilation: Sizes, ceil_mode: bool
) -> Window:
    stride = size if stride is None else stride
    margins = per_axis("padding", padding, 2, 0)  # "same" is for convolutions only
    window = make_window(x.shape[2:], size, stride, margins, dilation, ceil_mode)
    for axis in (0, 1):
        span = window.dilation[axis] * (window.size[axis] - 1) + 1
        if 2 * window.after[axis] > span:
            raise ValueError(f"padding {padding} must be at most half of the window's span, {span}")
        if window.dilation[axis] > 1 or not window.image[axis]:
            starts = np.arange(window.out[axis]) * window.stride[axis] - window.before[axis]
            cells = starts[:, None] + np.arange(0, span, window.dilation[axis])
            if not ((cells >= 0) & (cells < window.image[axis])).any(1).all():
                raise ValueError("a window would see only padding; use less padding or dilation")
    return window


@contest
def _max_pool2d(x: Array, window: Window) -> Array:
    """The maximum of each window."""
    return pooling.window_max(x, window)


_max_pool2d.backward(x=lambda g, x, window, out: to_cells(g, first_maxima(x, out, window), window))


@internal
@Op.declare(accepts=dtypes.REALS)
def first_maxima(x: Array, maxima: Array, window: Window) -> Array:
    """The first cell of each window that holds its maximum."""
    return pooling.first_maxima(x, maxima, window)


first_maxima.not_differentiable("x", "maxima")


@internal
@accumulate
def to_cells(values: Array, cells: Array, window: Window) -> Array:
    """An image with each window's value added to the pixel under its one chosen cell."""
    return pooling.to_cells(values, cells, window)


to_cells.backward(values=lambda g, cells, window: from_cells(g, cells, window))


@internal
@move
def from_cells(x: Array, cells: Array, window: Window) -> Array:
    """For each window, the pixel under its one chosen cell."""
    return pooling.from_cells(x, cells, window)


from_cells.backward(x=lambda g, cells, window: to_cells(g, cells, window))


@composite
def max_pool2d(
    input: Tensor,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    dilation: Sizes = 1,
    ceil_mode: bool = False,
) -> Tensor:
    """The maximum of each window. Of tied pixels, the first gets all the gradient."""
    x, has_batch = batched(input, 4)
    out = _max_pool2d(x, _pooling_window(x, kernel_size, stride, padding, dilation, ceil_mode))
    return out if has_batch else out[0]


@_averaging
def _avg_pool2d(x: Array, window: Window, divisors: Array) -> Array:
    """The sum of each window over its divisor."""
    return pooling.window_sum(x, window) / divisors.astype(x.dtype)


_avg_pool2d.backward(x=lambda g, window, divisors: avg_unpool(g, window, divisors))


@internal
@_averaging
def avg_unpool(values: Array, window: Window, divisors: Array) -> Array:
    """An image with each window's value, over its divisor, added to all its pixels."""
    return pooling.window_spread(values / divisors.astype(values.dtype), window)


avg_unpool.backward(values=lambda g, window, divisors: _avg_pool2d(g, window, divisors))


def _cells_counted(window: Window, axis: int, count_padding: bool) -> Array:
    starts = np.arange(window.out[axis]) * window.stride[axis] - window.before[axis]
    margin = window.before[axis] if count_padding else 0
    ends = np.minimum(starts + window.size[axis], window.image[axis] + margin)
    return ends - np.maximum(starts, -margin)


@composite
def avg_pool2d(
    input: Tensor,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> Tensor:
    """The average of each window."""
    x, has_batch = batched(input, 4)
    window = _pooling_window(x, kernel_size, stride, padding, 1, ceil_mode)
    if np.array(divisor_override).ndim or divisor_override == 0:
        raise ValueError(f"divisor_override is one number other than 0, not {divisor_override}")
    counts = np.outer(*[_cells_counted(window, axis, count_include_pad) for axis in (0, 1)])
    out = _avg_pool2d(x, window, counts if divisor_override is None else np.array(divisor_override))
    return out if has_batch else out[0]


def _on_rows(
    pool: Any, input: Tensor, size: Sizes, stride: Sizes | None, padding: Sizes, *rest: Any
) -> Tensor:
    x, has_batch = batched(input, 3)
    window = as_row("kernel_size", size, 1), as_row("stride", size if stride is None else stride, 1)
    out = pool(x[:, :, None], *window, as_row("padding", padding, 0), *rest)
    return out[:, :, 0] if has_batch else out[0, :, 0]


@composite
def max_pool1d(
    input: Tensor,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    dilation: Sizes = 1,
    ceil_mode: bool = False,
) -> Tensor:
    """`max_pool2d` along an input of shape (batch, channels, length)."""
    gaps = as_row("dilation", dilation, 1)
    return _on_rows(max_pool2d, input, kernel_size, stride, padding, gaps, ceil_mode)


@composite
def avg_pool1d(
    input: Tensor,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
) -> Tensor:
    """`avg_pool2d` along an input of shape (batch, channels, length)."""
    return _on_rows(avg_pool2d, input, kernel_size, stride, padding, ceil_mode, count_include_pad)
