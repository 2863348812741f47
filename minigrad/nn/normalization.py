"""Normalisation layers."""

from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np

from minigrad.autodiff.variable import Variable
from minigrad.core.op import Tensor
from minigrad.core.state import no_grad
from minigrad.kernels.types import Shape
from minigrad.nn import init
from minigrad.nn.arguments import (
    check_fraction,
    check_size,
    float_dtype,
    layer_input,
    new_parameter,
)
from minigrad.nn.module import Module
from minigrad.ops.normalization import batch_norm, group_norm, instance_norm, layer_norm, rms_norm
from minigrad.ops.windows import batched


class _Norm(Module):
    """A normalisation, and then perhaps a learned scale `weight` and shift `bias`."""

    def __init__(self, shape: Shape, weight: bool, bias: bool, dtype: Any) -> None:
        self.weight = new_parameter(shape, dtype) if weight else None
        self.bias = new_parameter(shape, dtype) if weight and bias else None
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Go back to a scale of 1 and a shift of 0."""
        if self.weight is not None:
            init.ones_(self.weight)
        if self.bias is not None:
            init.zeros_(self.bias)

    def _as_shape(self, sizes: int | Sequence[int]) -> Shape:
        listed = sizes if isinstance(sizes, Sequence) else [sizes]
        return tuple(check_size(self, "normalized_shape", size) for size in listed)


class LayerNorm(_Norm):
    """Give the last axes, of `normalized_shape`, mean 0 and variance 1; then scale and shift."""

    def __init__(
        self,
        normalized_shape: int | Sequence[int],
        eps: float = 1e-5,
        elementwise_affine: bool = True,
        bias: bool = True,
        *,
        dtype: Any = None,
    ) -> None:
        self.normalized_shape = self._as_shape(normalized_shape)
        self.eps, self.elementwise_affine = eps, elementwise_affine
        super().__init__(self.normalized_shape, elementwise_affine, bias, dtype)

    def forward(self, input: Tensor) -> Tensor:
        x = layer_input(input, self.weight)
        return layer_norm(x, self.normalized_shape, self.weight, self.bias, self.eps)


class RMSNorm(_Norm):
    """Give the last axes, of `normalized_shape`, mean square 1; then scale."""

    def __init__(
        self,
        normalized_shape: int | Sequence[int],
        eps: float | None = None,
        elementwise_affine: bool = True,
        *,
        dtype: Any = None,
    ) -> None:
        self.normalized_shape = self._as_shape(normalized_shape)
        self.eps, self.elementwise_affine = eps, elementwise_affine
        super().__init__(self.normalized_shape, elementwise_affine, False, dtype)

    def forward(self, input: Tensor) -> Tensor:
        x = layer_input(input, self.weight)
        return rms_norm(x, self.normalized_shape, self.weight, self.eps)


class _BatchNorm(_Norm):
    _ranks: ClassVar[tuple[int, ...]]
    running_mean: Variable | None
    running_var: Variable | None
    num_batches_tracked: Variable | None

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = True,
        track_running_stats: bool = True,
        *,
        bias: bool = True,
        dtype: Any = None,
    ) -> None:
        self.num_features = check_size(self, "num_features", num_features)
        self.momentum = None if momentum is None else check_fraction(self, "momentum", momentum)
        self.eps, self.affine, self.track_running_stats = eps, affine, track_running_stats
        zeros = np.zeros(num_features, float_dtype(dtype))
        for name in ("running_mean", "running_var"):
            self.register_buffer(name, zeros if track_running_stats else None)
        self.register_buffer("num_batches_tracked", np.int64(0) if track_running_stats else None)
        super().__init__((num_features,), affine, bias, dtype)

    def reset_running_stats(self) -> None:
        """Forget the batches seen so far."""
        starts = (self.running_mean, 0), (self.running_var, 1), (self.num_batches_tracked, 0)
        for buffer, start in starts:
            if buffer is not None:
                buffer[...] = start

    def reset_parameters(self) -> None:
        """Go back to a scale of 1, a shift of 0 and no statistics."""
        self.reset_running_stats()
        super().reset_parameters()

    def forward(self, input: Tensor) -> Tensor:
        x = layer_input(input, self.running_mean if self.weight is None else self.weight)
        if x.ndim not in self._ranks or x.shape[1] != self.num_features:
            raise ValueError(
                f"{type(self).__name__}: the input must have {' or '.join(map(str, self._ranks))} "
                f"axes, with {self.num_features} channels on axis 1, not shape {x.shape}"
            )
        mean, var, count = self.running_mean, self.running_var, self.num_batches_tracked
        if count is None or (self.training and not self.track_running_stats):
            return batch_norm(x, None, None, self.weight, self.bias, True, eps=self.eps)
        momentum: Any = 1 / (count + 1) if self.momentum is None else self.momentum
        out = batch_norm(x, mean, var, self.weight, self.bias, self.training, momentum, self.eps)
        if self.training:
            with no_grad():
                count += 1
        return out


class BatchNorm1d(_BatchNorm):
    """Normalise each channel of (batch, channels) or (batch, channels, length).

    Training uses the batch's statistics and eval their running average, which `momentum=None` makes
    a plain mean over all batches.
    """

    _ranks = (2, 3)


class BatchNorm2d(_BatchNorm):
    """`BatchNorm1d` for an input of shape (batch, channels, height, width)."""

    _ranks = (4,)


class InstanceNorm2d(_BatchNorm):
    """Normalise each channel of each image by its own statistics."""

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float = 0.1,
        affine: bool = False,
        track_running_stats: bool = False,
        *,
        bias: bool = True,
        dtype: Any = None,
    ) -> None:
        super().__init__(
            num_features, eps, momentum, affine, track_running_stats, bias=bias, dtype=dtype
        )

    def forward(self, input: Tensor) -> Tensor:
        x, has_batch = batched(layer_input(input, self.weight), 4)
        given = self.running_mean, self.running_var, self.weight, self.bias
        uses_own = self.training or not self.track_running_stats
        out = instance_norm(x, *given, uses_own, self.momentum or 0.0, self.eps)
        return out if has_batch else out[0].copy()


class GroupNorm(_Norm):
    """Normalise each of `num_groups` groups of channels in each example; then scale and shift."""

    def __init__(
        self,
        num_groups: int,
        num_channels: int,
        eps: float = 1e-5,
        affine: bool = True,
        *,
        bias: bool = True,
        dtype: Any = None,
    ) -> None:
        self.num_groups = check_size(self, "num_groups", num_groups, 1)
        self.num_channels = check_size(self, "num_channels", num_channels, 1)
        if num_channels % num_groups:
            raise ValueError(f"GroupNorm: {num_groups} groups must divide {num_channels} channels")
        self.eps, self.affine = eps, affine
        super().__init__((num_channels,), affine, bias, dtype)

    def forward(self, input: Tensor) -> Tensor:
        x = layer_input(input, self.weight)
        return group_norm(x, self.num_groups, self.weight, self.bias, self.eps)
