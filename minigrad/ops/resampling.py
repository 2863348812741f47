"""Making images and signals larger or smaller, with PyTorch's arguments."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from minigrad.core import dtypes
from minigrad.core.op import Tensor, as_tensor
from minigrad.ops.convert import rounds_once
from minigrad.ops.joins import along, stack
from minigrad.ops.reductions import mean
from minigrad.ops.settings import fixed
from minigrad.ops.slices import take
from minigrad.ops.traits import composite
from minigrad.ops.windows import batched, per_axis

_AXES = {"linear": 1, "bilinear": 2, "bicubic": 2, "trilinear": 3}
_CUBIC = -0.75


def _averaged(x: Tensor, axis: int, size: int) -> Tensor:
    length = x.shape[axis]
    if length % size == 0:
        return mean(
            x.reshape((*x.shape[:axis], size, length // size, *x.shape[axis + 1 :])), axis + 1
        )
    spans = [slice(n * length // size, -(-(n + 1) * length // size)) for n in range(size)]
    return stack([mean(x[along(axis, span)], axis) for span in spans], axis)


@composite
@rounds_once
def adaptive_avg_pool2d(input: Tensor, output_size: Any) -> Tensor:
    """The averages of as many windows as give `output_size`. A size of None stays as it is."""
    x, has_batch = batched(input, 4)
    if isinstance(output_size, Sequence) and len(output_size) == 2:
        output_size = [x.shape[2 + a] if n is None else n for a, n in enumerate(output_size)]
    for axis, size in enumerate(per_axis("output_size", output_size, 2, 1), 2):
        x = _averaged(x, axis, size)
    return x if has_batch else x[0]


def _resampled(x: Tensor, axis: int, size: int, step: float, mode: str, corners: Any) -> Tensor:
    """`step` is how far the input moves for each element of the output."""
    length, places = x.shape[axis], np.arange(size)
    if mode == "area":
        return _averaged(x, axis, size)
    if mode.startswith("nearest"):  # in float32, as PyTorch finds these
        source = (places + 0.5 * (mode != "nearest")).astype(np.float32) * np.float32(step)
        return take(x, np.minimum(source.astype(int), length - 1), axis)
    source = places * (length - 1) / max(size - 1, 1) if corners else (places + 0.5) * step - 0.5
    source = source if mode == "bicubic" else np.maximum(source, 0)
    total = None
    for offset in (-1, 0, 1, 2) if mode == "bicubic" else (0, 1):
        pixels = np.floor(source).astype(int) + offset
        d = abs(source - pixels)
        near, far = ((_CUBIC + 2) * d - _CUBIC - 3) * d * d + 1, _CUBIC * (d - 1) * (d - 2) ** 2
        weights = np.where(d <= 1, near, far) if mode == "bicubic" else 1 - d
        weights = weights.astype(x.dtype).reshape(-1, *[1] * (x.ndim - axis - 1))
        term = take(x, pixels.clip(0, length - 1), axis) * weights
        total = term if total is None else total + term
    return total


@composite
@rounds_once
def interpolate(
    input: Tensor,
    size: Any = None,
    scale_factor: Any = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
    recompute_scale_factor: bool | None = None,
) -> Tensor:
    """Resize the axes after (batch, channels), to `size` or by `scale_factor`.

    The modes are nearest, nearest-exact, linear, bilinear, bicubic, trilinear and area.
    """
    x = as_tensor(input)
    axes = x.ndim - 2
    if mode not in (*_AXES, "nearest", "nearest-exact", "area"):
        raise ValueError(f"there is no mode {mode!r}")
    if axes < 1 or _AXES.get(mode, axes) != axes or 0 in x.shape[2:]:
        raise ValueError(f"the mode {mode!r} does not fit an input of shape {x.shape}")
    if (size is None) == (scale_factor is None):
        raise ValueError("give either size or scale_factor")
    if align_corners is not None and mode not in _AXES:
        raise ValueError(f"align_corners has no meaning in the mode {mode!r}")
    if not (dtypes.is_float(x.dtype) or mode.startswith("nearest")):
        raise TypeError(f"dtype {x.dtype} is not supported; use astype to get a float")
    scale_factor = fixed("scale_factor", scale_factor)
    factors = np.broadcast_to(1.0 if scale_factor is None else scale_factor, axes).tolist()
    if size is None:
        size = [math.floor(n * factor) for n, factor in zip(x.shape[2:], factors, strict=True)]
    for axis, new in enumerate(per_axis("size", size, axes, 1), 2):
        by_sizes = scale_factor is None or recompute_scale_factor or new == x.shape[axis]
        step = x.shape[axis] / new if by_sizes else 1 / factors[axis - 2]
        x = _resampled(x, axis, new, step, mode, align_corners)
    return x
