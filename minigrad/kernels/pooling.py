"""Reductions over sliding windows, and their transposes. Results keep their input's layout."""

import math
import operator
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np

from minigrad.kernels import fast
from minigrad.kernels.blocks import choose, masked
from minigrad.kernels.threads import in_blocks
from minigrad.kernels.types import Array
from minigrad.kernels.windows import Pair, Window, as_batch_innermost, batch_innermost


def _like(x: Array, size: Pair, fill: Any, dtype: Any = None) -> Array:
    return np.full_like(x, fill, dtype, shape=(*x.shape[:2], *size))


def _loops_for(x: Array, size: int, dtype: Any) -> Any:
    """The Numba loops run along the batch axis, so it must be long, and innermost in `x`."""
    suits = len(x) >= 8 and x.strides[0] == x.itemsize
    return fast.loops_for(size, dtype) if suits else None


@lru_cache(32)
def _pixels_seen(window: Window) -> Array:
    """For each window and cell, the flat position of its pixel, or -1 in the padding."""
    positions = np.arange(window.image[0] * window.image[1]).reshape(window.image)
    seen = np.full((window.size[0] * window.size[1], *window.out), -1)
    for cell, outputs, pixels in window.overlaps():
        seen[cell][outputs] = positions[pixels]
    return seen.reshape(len(seen), -1).T.copy()


@lru_cache(32)
def _sees_all(window: Window) -> bool:
    seen = np.zeros(window.image, bool)
    for _, _, pixels in window.overlaps():
        seen[pixels] = True
    return bool(seen.all())


def _by_loop(loop: Any, inputs: list[Array], window: Window, size: Pair, dtype: Any) -> Array:
    out = batch_innermost((*inputs[0].shape[:2], *size), dtype)
    *sources, target = (
        as_batch_innermost(a).transpose(1, 2, 3, 0).reshape(a.shape[1], -1, len(a))
        for a in (*inputs, out)
    )
    seen, width = _pixels_seen(window), len(out) * window.image[0] * window.image[1]
    in_blocks(lambda at: loop(*[a[at] for a in sources], seen, target[at]), len(target), width)
    return out


def _by_channels(kernel: Callable[..., None], window: Window, out: Array, *inputs: Array) -> Array:
    """`out`, filled a few channels at a time, which stay in cache from one cell to the next."""
    is_by_channel = out.strides[1] > out.strides[0]

    def block(at: slice) -> None:
        kernel(*[a[:, at] if is_by_channel else a[at] for a in (out, *inputs)])

    length, others = out.shape[1::-1] if is_by_channel else out.shape[:2]
    in_blocks(block, length, others * max(math.prod(window.out), 1), is_brief=True)
    return out


def window_max(x: Array, window: Window) -> Array:
    """The maximum of each window."""
    lowest = -np.inf if x.dtype.kind == "f" else x.min(initial=0)

    def kernel(out: Array, x: Array) -> None:
        cells = [(out[outputs], x[pixels]) for _, outputs, pixels in window.overlaps()]
        if len(cells) > 1 and cells[0][0].shape == cells[1][0].shape == out.shape:
            np.maximum(cells.pop(0)[1], cells.pop(0)[1], out=out)
        else:  # a window starts in the padding
            out.fill(lowest)
        for best, seen in cells:
            np.maximum(best, seen, out=best)

    return _by_channels(kernel, window, np.empty_like(x, shape=(*x.shape[:2], *window.out)), x)


def first_maxima(x: Array, maxima: Array, window: Window) -> Array:
    """The first cell of each window that holds its maximum, or a NaN."""
    cells = window.size[0] * window.size[1]
    dtype = np.min_scalar_type(cells)
    if loops := _loops_for(x, x.size, x.dtype):
        return _by_loop(loops.first_maxima, [x, maxima], window, window.out, dtype)

    def kernel(best: Array, x: Array, maxima: Array) -> None:
        """Count the cells that lose before any has won."""
        has_nan, all_lost = np.isnan(maxima).any(), np.ones_like(best, bool)
        for _, outputs, pixels in window.overlaps()[:-1]:  # the last wins if no other does
            all_lost[outputs] &= x[pixels] != maxima[outputs]
            if has_nan:
                all_lost[outputs] &= x[pixels] == x[pixels]
            best += all_lost.view(np.uint8)

    return _by_channels(kernel, window, _like(maxima, window.out, 0, dtype), x, maxima)


def from_cells(x: Array, cells: Array, window: Window) -> Array:
    """For each window, the pixel under its one chosen cell."""
    out = _like(x, window.out, 0)
    for cell, outputs, pixels in window.overlaps():
        np.copyto(out[outputs], x[pixels], where=cells[outputs] == cell)
    return out


def to_cells(values: Array, cells: Array, window: Window) -> Array:
    """The transpose of `from_cells`: each window's value is added to the pixel under its cell."""
    if loops := _loops_for(cells, values.size, values.dtype):
        return _by_loop(loops.to_cells, [values, cells], window, window.image, values.dtype)
    if cells.strides[0] == cells.itemsize:
        values = as_batch_innermost(values)
    zero = np.zeros((), values.dtype)
    are_apart = window.dilation == (1, 1) and all(map(operator.ge, window.stride, window.size))
    is_direct = are_apart and values.itemsize <= 8

    def kernel(image: Array, values: Array, cells: Array) -> None:
        if not (is_direct and _sees_all(window)):
            image.fill(0)
        for cell, outputs, pixels in window.overlaps():
            if is_direct:
                masked(cells[outputs] == cell, values[outputs], image[pixels])
            else:
                image[pixels] += choose(cells[outputs] == cell, values[outputs], zero)

    image = np.empty_like(cells, values.dtype, shape=(*cells.shape[:2], *window.image))
    return _by_channels(kernel, window, image, values, cells)


def window_sum(x: Array, window: Window) -> Array:
    """The sum of each window."""
    out = _like(x, window.out, 0)
    for _, outputs, pixels in window.overlaps():
        out[outputs] += x[pixels]
    return out


def window_spread(values: Array, window: Window) -> Array:
    """The transpose of `window_sum`: each window's value is added to all its pixels."""
    image = _like(values, window.image, 0)
    for _, outputs, pixels in window.overlaps():
        image[pixels] += values[outputs]
    return image
