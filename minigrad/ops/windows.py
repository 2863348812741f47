"""Checking the window arguments that convolution and pooling share."""

import operator
from collections.abc import Sequence
from typing import TypeAlias

from minigrad.core.op import Tensor, as_tensor
from minigrad.kernels.windows import Pair, Window

Sizes: TypeAlias = int | Sequence[int]


def per_axis(name: str, value: Sizes, axes: int, least: int) -> tuple[int, ...]:
    """`value` as one integer for each of `axes`, none below `least`."""
    given = list(value) if isinstance(value, Sequence) else [value]
    try:
        sizes = tuple(map(operator.index, given * axes if len(given) == 1 else given))
    except TypeError:
        raise TypeError(f"{name} must be made of integers, not {value!r}") from None
    if len(sizes) != axes or min(sizes) < least:
        raise ValueError(f"{name} must be one integer or {axes}, at least {least}, not {value!r}")
    return sizes


def as_row(name: str, value: Sizes, least: int) -> tuple[int, ...]:
    """The `value` for a signal, as that for an image of one row."""
    return least, *per_axis(name, value, 1, least)


def batched(x: Tensor, ndim: int) -> tuple[Tensor, bool]:
    """`x` with a batch axis, and whether it came with one."""
    x = as_tensor(x)
    if x.ndim not in (ndim - 1, ndim):
        raise ValueError(f"the input must have {ndim} axes, or {ndim - 1} without a batch axis")
    return (x, True) if x.ndim == ndim else (x[None], False)


def make_window(
    image: Sequence[int],
    size: Sizes,
    stride: Sizes,
    padding: Sizes | str,
    dilation: Sizes,
    ceil_mode: bool = False,
) -> Window:
    """The window that PyTorch's arguments describe, on an image of (height, width) `image`."""
    size, stride = per_axis("kernel_size", size, 2, 1), per_axis("stride", stride, 2, 1)
    dilation = per_axis("dilation", dilation, 2, 1)
    spans = [d * (k - 1) + 1 for d, k in zip(dilation, size, strict=True)]
    if not isinstance(padding, str):
        before = after = per_axis("padding", padding, 2, 0)
    elif padding == "valid":
        before = after = (0, 0)
    elif padding == "same" and stride == (1, 1):
        before, after = tuple((s - 1) // 2 for s in spans), tuple(s // 2 for s in spans)
    else:
        raise ValueError(f"padding {padding!r} must be sizes, 'valid', or 'same' with stride 1")
    out = []
    for axis in (0, 1):
        room = image[axis] + before[axis] + after[axis] - spans[axis]
        count = (room + (stride[axis] - 1 if ceil_mode else 0)) // stride[axis] + 1
        if ceil_mode and (count - 1) * stride[axis] >= image[axis] + before[axis]:
            count -= 1  # no window starts in the padding at the far end
        if count < 1:
            raise ValueError(f"a window that spans {spans} does not fit the padded input {image}")
        out.append(count)
    return Window(*map(_pair, (size, stride, dilation, before, after, image, out)))


def _pair(sizes: Sequence[int]) -> Pair:
    return sizes[0], sizes[1]
