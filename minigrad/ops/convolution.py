"""Convolution, as one matrix product with the patches that the windows see."""

import math

from minigrad.core import dtypes
from minigrad.core.op import Op, Tensor, as_tensor
from minigrad.kernels import windows
from minigrad.kernels.types import Array, Shape
from minigrad.kernels.windows import Window
from minigrad.ops.convert import rounds_once
from minigrad.ops.products import matmul
from minigrad.ops.traits import accumulate, composite, internal, move
from minigrad.ops.windows import Sizes, as_row, batched, make_window, per_axis


@internal
@move
def unfold(x: Array, window: Window) -> Array:
    """What each window sees, in the shape (batch, channel, cell, out height, out width)."""
    return windows.unfold(x, window)


unfold.backward(x=lambda g, window: fold(g, window))


@internal
@accumulate
def fold(patches: Array, window: Window) -> Array:
    """The image in which each pixel is the sum of the cells of `patches` that saw it."""
    return windows.fold(patches, window)


fold.backward(patches=lambda g, window: unfold(g, window))


def _as_matrices(x: Tensor, groups: int) -> Tensor:
    """(batch, features..., height, width) as a (features, positions) matrix for each group."""
    batch, *features, height, width = x.shape
    shape = (groups, math.prod(features) // groups, height * width * batch)
    # A batch of one, as in per-example gradients, is in that order already.
    return (x if batch == 1 else x.transpose((*range(1, x.ndim), 0))).reshape(shape)


def _from_matrices(matrices: Tensor, shape: Shape) -> Tensor:
    last = len(shape) - 1
    return matrices.reshape((*shape[1:], shape[0])).transpose((last, *range(last)))


def _filters(weight: Tensor, groups: int) -> Tensor:
    return weight.reshape((groups, weight.shape[0] // groups, math.prod(weight.shape[1:])))


@internal
@Op.declare(accepts=dtypes.NUMBERS, linear=("patches", "weight"))
def convolve(patches: Array, weight: Array, bias: Array | None, groups: int) -> Array:
    """Each filter of `weight` times each of the `patches` from `unfold`, plus `bias`."""
    out = _filters(weight, groups) @ _as_matrices(patches, groups)
    if bias is not None:
        out += bias.reshape(*out.shape[:2], 1)
    return _from_matrices(out, (len(patches), len(weight), *patches.shape[-2:]))


convolve.backward(
    patches=lambda g, patches_shape, weight, groups: _from_matrices(
        _filters(weight, groups).mT @ _as_matrices(g, groups), patches_shape
    ),
    weight=lambda g, patches, weight_shape, groups: matmul(
        _as_matrices(g, groups), _as_matrices(patches, groups).mT
    ).reshape(weight_shape),
    bias=lambda g: _as_matrices(g, 1).sum((0, 2)),
)


@composite
def conv2d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Sizes = 1,
    padding: Sizes | str = 0,
    dilation: Sizes = 1,
    groups: int = 1,
) -> Tensor:
    """Slide `weight` (out, in / groups, height, width) over `input` (batch, in, height, width)."""
    x, has_batch = batched(input, 4)
    weight = as_tensor(weight)
    if weight.ndim != 4:
        raise ValueError("weight must have the shape (out, in / groups, height, width)")
    if groups < 1 or len(weight) % groups or x.shape[1] != weight.shape[1] * groups:
        raise ValueError(
            f"with groups={groups}, a weight for {weight.shape[1]} input and {len(weight)} output "
            f"channels does not fit an input of {x.shape[1]} channels"
        )
    if bias is not None and as_tensor(bias).shape != (len(weight),):
        raise ValueError(f"bias must have the shape ({len(weight)},)")
    window = make_window(x.shape[2:], weight.shape[2:], stride, padding, dilation)
    out = convolve(unfold(x, window), weight, bias, groups)
    return out if has_batch else out[0]


@composite
def conv1d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Sizes = 1,
    padding: Sizes | str = 0,
    dilation: Sizes = 1,
    groups: int = 1,
) -> Tensor:
    """Slide `weight` (out, in / groups, size) over `input` (batch, in, length)."""
    x, has_batch = batched(input, 3)
    if not isinstance(padding, str):
        padding = as_row("padding", padding, 0)
    stride, dilation = as_row("stride", stride, 1), as_row("dilation", dilation, 1)
    if as_tensor(weight).ndim != 3:
        raise ValueError("weight must have the shape (out, in / groups, size)")
    filters = as_tensor(weight)[:, :, None]
    out = conv2d(x[:, :, None], filters, bias, stride, padding, dilation, groups)
    return out[:, :, 0] if has_batch else out[0, :, 0]


@composite
@rounds_once
def conv_transpose2d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Sizes = 1,
    padding: Sizes = 0,
    output_padding: Sizes = 0,
    groups: int = 1,
    dilation: Sizes = 1,
) -> Tensor:
    """The transpose of `conv2d`: each pixel adds a copy of `weight` (in, out / groups, h, w)."""
    (x, has_batch), weight = batched(input, 4), as_tensor(weight)
    if weight.ndim != 4 or groups < 1 or len(weight) % groups or x.shape[1] != len(weight):
        raise ValueError(f"weight must have the shape ({x.shape[1]}, out / groups, height, width)")
    channels, size = weight.shape[1] * int(groups), weight.shape[2:]
    if bias is not None and as_tensor(bias).shape != (channels,):
        raise ValueError(f"bias must have the shape ({channels},)")
    steps, gaps = per_axis("stride", stride, 2, 1), per_axis("dilation", dilation, 2, 1)
    margins, extra = (
        per_axis("padding", padding, 2, 0),
        per_axis("output_padding", output_padding, 2, 0),
    )
    image = [
        (x.shape[2 + a] - 1) * steps[a] - 2 * margins[a] + gaps[a] * (size[a] - 1) + extra[a] + 1
        for a in (0, 1)
    ]
    if min(image) < 1 or any(extra[a] >= max(steps[a], gaps[a]) for a in (0, 1)):
        raise ValueError(
            "padding must leave a result, and output_padding be below stride or dilation"
        )
    window = make_window(image, size, steps, margins, gaps)._replace(out=x.shape[2:])
    patches = matmul(_filters(weight, int(groups)).mT, _as_matrices(x, int(groups)))
    out = fold(_from_matrices(patches, (len(x), channels, math.prod(size), *x.shape[2:])), window)
    out = out if bias is None else out + as_tensor(bias)[:, None, None]
    return out if has_batch else out[0].copy()


@composite
def conv_transpose1d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Sizes = 1,
    padding: Sizes = 0,
    output_padding: Sizes = 0,
    groups: int = 1,
    dilation: Sizes = 1,
) -> Tensor:
    """The transpose of `conv1d`, with `weight` of shape (in, out / groups, size)."""
    x, has_batch = batched(input, 3)
    if as_tensor(weight).ndim != 3:
        raise ValueError("weight must have the shape (in, out / groups, size)")
    window = (
        as_row("stride", stride, 1),
        as_row("padding", padding, 0),
        as_row("output_padding", output_padding, 0),
    )
    filters = as_tensor(weight)[:, :, None]
    out = conv_transpose2d(
        x[:, :, None], filters, bias, *window, groups, as_row("dilation", dilation, 1)
    )
    return out[:, :, 0] if has_batch else out[0, :, 0]
