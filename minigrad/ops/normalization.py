"""Layer, RMS, batch and group normalisation: one computation, over different axes."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from minigrad.core import dtypes
from minigrad.core.fusion import Fusion
from minigrad.core.layers import write
from minigrad.core.op import Op, Tensor, as_tensor
from minigrad.core.state import unrecorded
from minigrad.kernels import normalization as kernels
from minigrad.kernels.types import Array, Shape
from minigrad.ops.arithmetic import mul
from minigrad.ops.convert import rounds_once, stop_gradient, widened
from minigrad.ops.reductions import center, count, mean, norm, var
from minigrad.ops.settings import fixed
from minigrad.ops.traits import composite, internal
from minigrad.ops.unary import rsqrt
from minigrad.ops.updates import blend_update


@internal
@Op.declare(accepts=dtypes.AS_REAL_FLOAT)
def inverse_rms(x: Array, axes: tuple[int, ...], eps: float) -> Array:
    """1 / sqrt(mean(x²) + eps), with `axes` kept at size 1."""
    with np.errstate(over="ignore", under="ignore"):
        squares = mean(x * x, axes, True) + eps
    if not ((squares == np.inf) | (squares < 1e6 * np.finfo(x.dtype).tiny)).any() or eps < 0:
        return 1 / np.sqrt(squares)
    # The squares have left the float range, and `norm` does without them.
    return 1 / np.hypot(norm(x / math.sqrt(count(x.shape, axes)), axes, True), math.sqrt(eps))


# Not x · out³, which underflows where x is huge.
inverse_rms.backward(x=lambda g, x, axes, out: x * out * (g * out * out / -count(x.shape, axes)))


def _standardize(x: Tensor, axes: tuple[int, ...], eps: float, centered: bool) -> Tensor:
    deviations = center(x, axes) if centered else x
    return mul(deviations, inverse_rms(deviations, axes, eps))


def _shaped(name: str, value: Tensor | None, shape: Shape) -> Tensor | None:
    if value is not None and as_tensor(value).shape != shape:
        raise ValueError(f"{name} of shape {as_tensor(value).shape} must have the shape {shape}")
    return None if value is None else as_tensor(value)


def _affine(x: Tensor, weight: Tensor | None, bias: Tensor | None) -> Tensor:
    x = x if weight is None else x * weight
    return x if bias is None else x + bias


def _op_by_op(settings: kernels.Settings, x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    shape, eps, centered = settings
    return _affine(_standardize(x, tuple(range(-len(shape), 0)), eps, centered), weight, bias)


_normalize = Fusion(_op_by_op, kernels.normalize, kernels.normalize_gradients)


@rounds_once
def _normalize_last(
    x: Tensor,
    shape: int | Sequence[int],
    weight: Tensor | None,
    bias: Tensor | None,
    eps: float,
    centered: bool,
) -> Tensor:
    x, shape = as_tensor(x), tuple(shape) if isinstance(shape, Sequence) else (shape,)
    if not shape or x.shape[-len(shape) :] != shape:
        raise ValueError(f"an input of shape {x.shape} must end in normalized_shape {shape}")
    weight, bias = _shaped("weight", weight, shape), _shaped("bias", bias, shape)
    return _normalize((shape, float(fixed("eps", eps)), centered), x, weight, bias)


@composite
def layer_norm(
    input: Tensor,
    normalized_shape: int | Sequence[int],
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
) -> Tensor:
    """Give the last axes of `input` mean 0 and variance 1, then scale and shift them."""
    return _normalize_last(input, normalized_shape, weight, bias, eps, True)


@composite
def rms_norm(
    input: Tensor,
    normalized_shape: int | Sequence[int],
    weight: Tensor | None = None,
    eps: float | None = None,
) -> Tensor:
    """Give the last axes of `input` mean square 1. `eps` defaults to the working precision's."""
    if eps is None:
        working = dtypes.working_dtype(as_tensor(input).dtype)
        eps = float(np.finfo(working if working.kind == "f" else np.float64).eps)
    return _normalize_last(input, normalized_shape, weight, None, eps, False)


@rounds_once
def _normalize_channels(
    x: Tensor,
    axes: tuple[int, ...],
    eps: float,
    *per_channel: Tensor | None,
) -> Tensor:
    shape = (x.shape[1], *[1] * (x.ndim - 2))
    middle, variance, weight, bias = (v if v is None else v.reshape(shape) for v in per_channel)
    if middle is None or variance is None:
        return _affine(_standardize(x, axes, eps, True), weight, bias)
    return _affine((x - middle) * rsqrt(variance + eps), weight, bias)


def _check_updatable(name: str, statistic: Tensor | None) -> None:
    if statistic is None:
        return
    if not hasattr(statistic, "dtype") or not dtypes.is_float(statistic.dtype):
        raise TypeError(f"{name} must be an array of floats, since training updates it in place")
    if isinstance(statistic, np.ndarray) and not statistic.flags.writeable:
        raise ValueError(f"{name} is read-only, and training updates it in place; pass a copy")


@composite
def batch_norm(
    input: Tensor,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    training: bool = False,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Tensor:
    """Normalise each channel (axis 1) by the running statistics, or if `training` by the batch's.

    Training also moves the running statistics toward the batch's, in place.
    """
    x, eps = as_tensor(input), float(fixed("eps", eps))
    if x.ndim < 2:
        raise ValueError("the input must have a batch axis and a channel axis")
    axes, channels = (0, *range(2, x.ndim)), x.shape[1:2]
    weight, bias = _shaped("weight", weight, channels), _shaped("bias", bias, channels)
    if training:
        _check_updatable("running_mean", running_mean)
        _check_updatable("running_var", running_var)
    running_mean = _shaped("running_mean", running_mean, channels)
    running_var = _shaped("running_var", running_var, channels)
    if not training:
        if running_mean is None or running_var is None:
            raise ValueError("running_mean and running_var are needed unless training")
        return _normalize_channels(x, axes, eps, running_mean, running_var, weight, bias)
    if math.prod(x.shape[a] for a in axes) < 2:
        raise ValueError(
            "training needs more than one value per channel; use a larger batch or eval"
        )
    out = _normalize_channels(x, axes, eps, None, None, weight, bias)
    unrecorded(_update, running_mean, running_var, x, axes, momentum)
    return out


def _update(
    running_mean: Tensor, running_var: Tensor, x: Tensor, axes: tuple[int, ...], momentum: Any
) -> None:
    if running_mean is not None:
        write(blend_update, running_mean, mean(widened(x), axes), momentum)
    if running_var is not None:
        write(blend_update, running_var, var(widened(x), axes, ddof=1), momentum)


@composite
@rounds_once
def group_norm(
    input: Tensor,
    num_groups: int,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
) -> Tensor:
    """Normalise each of `num_groups` groups of channels in each example; then scale and shift."""
    x = as_tensor(input)
    if x.ndim < 2 or num_groups < 1 or num_groups % 1 or x.shape[1] % int(num_groups):
        raise ValueError(f"num_groups={num_groups} must divide axis 1 of shape {x.shape}")
    size = math.prod(x.shape[1:]) // int(num_groups)
    settings = (size,), float(fixed("eps", eps)), True
    rows = _normalize(settings, x.reshape((len(x), int(num_groups), size)), None, None)
    given = _shaped("weight", weight, x.shape[1:2]), _shaped("bias", bias, x.shape[1:2])
    shape = (-1, *[1] * (x.ndim - 2))
    return _affine(rows.reshape(x.shape), *[v if v is None else v.reshape(shape) for v in given])


@composite
def instance_norm(
    input: Tensor,
    running_mean: Tensor | None = None,
    running_var: Tensor | None = None,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    use_input_stats: bool = True,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Tensor:
    """Normalise each channel of each example by its own statistics, or by the running ones."""
    x = as_tensor(input)
    if not use_input_stats:
        return batch_norm(x, running_mean, running_var, weight, bias, eps=eps)
    if math.prod(x.shape[2:]) < 2:
        raise ValueError(f"each channel needs more than one value, not shape {x.shape}")
    out, axes = group_norm(x, x.shape[1], weight, bias, eps), tuple(range(2, x.ndim))
    for running, statistic in ((running_mean, mean), (running_var, partial(var, ddof=1))):
        _check_updatable("a running statistic", running)
        if _shaped("a running statistic", running, x.shape[1:2]) is not None:
            write(
                blend_update, running, mean(statistic(stop_gradient(widened(x)), axes), 0), momentum
            )
    return out
