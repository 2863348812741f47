"""Sliding windows over the last two axes of (batch, channel, height, width) images.

Results keep the batch axis innermost in memory. Every window offset is then a copy of long
contiguous runs, and a convolution's matrix product needs no transposing.
"""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from minigrad.kernels.types import Array, DType, Shape

Pair = tuple[int, int]

_LONG_RUN = 128


class Window(NamedTuple):
    """Where a window goes on an image. Each field is for (height, width)."""

    size: Pair
    stride: Pair
    dilation: Pair
    before: Pair  # padding at the top and left
    after: Pair
    image: Pair
    out: Pair

    @property
    def canvas(self) -> Shape:
        """The size of the image with all the padding that a window sees."""
        return tuple(
            max(
                self.before[a] + self.image[a],
                (self.out[a] - 1) * self.stride[a] + (self.size[a] - 1) * self.dilation[a] + 1,
            )
            for a in (0, 1)
        )

    @property
    def inside(self) -> list[slice]:
        """Where the image is on the `canvas`."""
        return [slice(self.before[a], self.before[a] + self.image[a]) for a in (0, 1)]

    def steps(self, strides: Sequence[int]) -> list[int]:
        """From the `canvas`'s two strides, those between a window's cells, then between windows."""
        return [gaps[a] * strides[a] for gaps in (self.dilation, self.stride) for a in (0, 1)]

    @lru_cache(64)  # noqa: B019 - a Window is a small tuple
    def overlaps(self) -> list[tuple[int, tuple[Any, ...], tuple[Any, ...]]]:
        """For each cell of the window: its number, the outputs for which it is inside the image,
        and the pixels that it then covers. The padding is left out."""
        found = []
        for row in range(self.size[0]):
            out_rows, image_rows = self._overlap(0, row)
            for column in range(self.size[1]):
                out_columns, image_columns = self._overlap(1, column)
                cell = row * self.size[1] + column
                found.append((cell, (..., out_rows, out_columns), (..., image_rows, image_columns)))
        return found

    def _overlap(self, axis: int, offset: int) -> tuple[slice, slice]:
        stride, origin = self.stride[axis], offset * self.dilation[axis] - self.before[axis]
        first = max(0, -(origin // stride))
        stop = min(self.out[axis], (self.image[axis] - 1 - origin) // stride + 1)
        if stop <= first:
            return slice(0), slice(0)
        return slice(first, stop), slice(origin + first * stride, origin + stop * stride, stride)


def is_interleaved(x: Array) -> bool:
    """Whether the first axis of a stack is innermost in memory, as it is in images."""
    return x.ndim > 2 and len(x) >= 4 and x.strides[0] == x.itemsize and x.size >= 4096


def batch_innermost(shape: Shape, dtype: DType, fill: Any = None) -> Array:
    """A new array whose first axis is innermost in memory."""
    array = np.empty((*shape[1:], shape[0]), dtype)
    if fill is not None:
        array.fill(fill)
    return array.transpose(len(shape) - 1, *range(len(shape) - 1))


def as_batch_innermost(x: Array) -> Array:
    """`x` with its first axis innermost in memory, uncopied if it is so already."""
    inner_last = np.ascontiguousarray(x.transpose(*range(1, x.ndim), 0))
    return inner_last.transpose(x.ndim - 1, *range(x.ndim - 1))


def unfold(x: Array, window: Window) -> Array:
    """What each window sees, in the shape (batch, channel, cell, out height, out width)."""
    image = x.transpose(1, 2, 3, 0)
    if window.canvas == window.image:
        padded = np.ascontiguousarray(image)
    else:
        padded = np.zeros((len(image), *window.canvas, len(x)), x.dtype)
        padded[:, *window.inside] = image
    channel, *pixel, example = padded.strides
    strides = channel, *window.steps(pixel), example
    # `as_strided` fails on float8_e5m2.
    seen = np.ndarray((len(image), *window.size, *window.out, len(x)), x.dtype, padded, 0, strides)
    shape = len(image), math.prod(window.size), *window.out, len(x)
    return seen.copy().reshape(shape).transpose(4, 0, 1, 2, 3)


@np.errstate()  # which puts the size of the buffers back
def fold(patches: Array, window: Window) -> Array:
    """The transpose of `unfold`: each pixel is the sum of the cells that saw it."""
    image = batch_innermost((*patches.shape[:2], *window.image), patches.dtype, 0)
    if window.stride[1] == 1 and len(image) * window.out[1] >= 2 * _LONG_RUN:
        np.setbufsize(_LONG_RUN)  # or NumPy would copy the rows to join them, in twice the time
    for cell, outputs, pixels in window.overlaps():
        image[pixels] += patches[:, :, cell][outputs]
    return image
