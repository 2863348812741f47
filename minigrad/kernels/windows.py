"""Sliding windows over the last two axes of (batch, channel, height, width) images.

Results keep the batch axis innermost in memory. Every window offset is then a copy of long
contiguous runs, and a convolution's matrix product needs no transposing.
"""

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

    @lru_cache(64)  # noqa: B019 - a Window is a small tuple
    def overlaps(self) -> list[tuple[int, tuple[Any, ...], tuple[Any, ...]]]:
        """For each cell of the window: its number, the outputs for which it is inside the image,
        and the pixels that it then covers. Padding is never made; it is just left out."""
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
    x = as_batch_innermost(x)
    shape = (*x.shape[:2], window.size[0] * window.size[1], *window.out)
    patches = batch_innermost(shape, x.dtype)
    for cell, (_, rows, columns), pixels in window.overlaps():
        plane = patches[:, :, cell]
        plane[..., rows, columns] = x[pixels]
        if rows.stop - (rows.start or 0) < window.out[0]:
            plane[..., : rows.start or 0, :] = plane[..., rows.stop :, :] = 0
        if columns.stop - (columns.start or 0) < window.out[1]:
            plane[..., : columns.start or 0] = plane[..., columns.stop :] = 0
    return patches


@np.errstate()  # which puts the size of the buffers back
def fold(patches: Array, window: Window) -> Array:
    """The transpose of `unfold`: each pixel is the sum of the cells that saw it."""
    image = batch_innermost((*patches.shape[:2], *window.image), patches.dtype, 0)
    if window.stride[1] == 1 and len(image) * window.out[1] >= 2 * _LONG_RUN:
        np.setbufsize(_LONG_RUN)  # or NumPy would copy the rows to join them, in twice the time
    for cell, outputs, pixels in window.overlaps():
        image[pixels] += patches[:, :, cell][outputs]
    return image
