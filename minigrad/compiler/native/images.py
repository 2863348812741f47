"""Convolution and pooling as jobs. As in their kernels, the batch axis is innermost."""

import math
from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import numpy as np

from minigrad.compiler.native.tensors import Tensor, Unsupported, apply, matmul
from minigrad.compiler.program import Value
from minigrad.kernels.windows import Window

_BATCH_INNERMOST = (1, 4, 3, 2)  # as strides
_MOST_CELLS = 25  # of a pool, each of which takes jobs of its own


def _canvas(x: Tensor, window: Window, like: Any) -> tuple[Tensor, Tensor]:
    """Room for an image and all the padding that a window sees; and the image's part of that."""
    whole = x.new((*x.shape[:2], *window.canvas), like=like)
    return whole, whole[..., *window.inside]


def _windows(whole: Tensor, window: Window) -> Tensor:
    """A view in the shape (batch, channel, window row, window column, out height, out width)."""
    steps = window.steps(whole.strides[2:])
    return whole.view((*whole.shape[:2], *window.size, *window.out), (*whole.strides[:2], *steps))


def _seen(x: Tensor, window: Window, padding: float, like: Any) -> Tensor:
    whole, inside = _canvas(x, window, like)
    if whole.shape == x.shape and (like is x.strides or x.strides[0] <= 1):
        return _windows(x, window)
    whole.assign(padding)
    inside.assign(x)
    return _windows(whole, window)


def _cells(windows: Tensor) -> list[Tensor]:
    return [windows[:, :, row, column] for row, column in np.ndindex(windows.shape[2:4])]


def _pooled(x: Tensor, window: Window, padding: float) -> list[Tensor]:
    if math.prod(window.size) > _MOST_CELLS or x.dtype.kind != "f":
        raise Unsupported
    return _cells(_seen(x, window, padding, x.strides))


def _spread(parts: list[Tensor], window: Window, like: Any) -> Tensor:
    """The image in which each pixel is the sum of the parts for the cells that saw it."""
    whole, inside = _canvas(parts[0], window, like)
    cells = _cells(_windows(whole, window))
    is_tiled = window.stride == window.size and window.dilation == (1, 1)
    if not (is_tiled and sum(cell.size for cell in cells) == whole.size):
        is_tiled = False
        whole.assign(0)
    for cell, part in zip(cells, parts, strict=True):
        cell.assign(part if is_tiled else cell + part, is_apart=is_tiled)
    return inside


def _unfold(out: Value, x: Tensor, window: Window) -> Tensor:
    patches = _seen(x, window, 0, _BATCH_INNERMOST).copy((1, 6, 5, 4, 3, 2))
    return (
        patches.transpose(1, 2, 3, 4, 5, 0)
        .reshape(*out.shape[1:], x.shape[0])
        .transpose(4, 0, 1, 2, 3)
    )


def _fold(out: Value, patches: Tensor, window: Window) -> Tensor:
    parts = [patches[:, :, cell] for cell in range(patches.shape[2])]
    return _spread(parts, window, _BATCH_INNERMOST)


def _convolve(out: Value, patches: Tensor, weight: Tensor, bias: Any, groups: int) -> Tensor:
    batch, channels, height, width = out.shape
    filters = weight.reshape(groups, channels // groups, weight.size // channels)
    columns = patches.transpose(1, 2, 3, 4, 0).reshape(
        groups, filters.shape[2], height * width * batch
    )
    start = None if bias is None else bias.reshape(groups, channels // groups, 1)
    return (
        matmul(filters, columns, start)
        .reshape(channels, height, width, batch)
        .transpose(3, 0, 1, 2)
    )


def _first_maxima(out: Value, x: Tensor, maxima: Tensor, window: Window) -> Tensor:
    (maxima > -math.inf).require()  # or the padding could win; NaN gives up too
    cells = _pooled(x, window, -math.inf)
    found: Any = np.int32(len(cells) - 1)
    for number in reversed(range(len(cells))):
        found = apply("where", cells[number] == maxima, np.int32(number), found)
    return found


def _to_cells(out: Value, values: Tensor, cells: Tensor, window: Window) -> Tensor:
    if math.prod(window.size) > _MOST_CELLS:
        raise Unsupported
    values = values if values.strides == cells.strides else values.copy(cells.strides)
    parts = [apply("where", cells == n, values, 0) for n in range(math.prod(window.size))]
    return _spread(parts, window, out.strides)


LOWERINGS: dict[str, Callable[..., Any]] = {
    "unfold": _unfold,
    "fold": _fold,
    "convolve": _convolve,
    "max_pool2d": lambda out, x, window: reduce(
        partial(apply, "maximum"), _pooled(x, window, -math.inf)
    ),
    "first_maxima": _first_maxima,
    "to_cells": _to_cells,
    "avg_pool2d": lambda out, x, window, divisors: (
        sum(_pooled(x, window, 0)) / divisors.astype(x.dtype)
    ),
    "avg_unpool": lambda out, values, window, divisors: _spread(
        [values / divisors.astype(values.dtype)] * math.prod(window.size), window, out.strides
    ),
}
