"""Losses that compare a prediction with a target of the very same shape."""

import numpy as np

from minigrad.core import dtypes
from minigrad.core.op import Tensor, as_tensor
from minigrad.kernels.types import Shape
from minigrad.ops.activations import sigmoid, softplus
from minigrad.ops.arithmetic import clamp, div, mul, sub
from minigrad.ops.convert import astype, held, rounds_once
from minigrad.ops.logic import equal, isinf, isnan, where
from minigrad.ops.notices import provided
from minigrad.ops.reductions import mean, sum
from minigrad.ops.settings import checked, is_plainly
from minigrad.ops.softmax import softmax
from minigrad.ops.squashed import check_unsquashed
from minigrad.ops.traits import composite
from minigrad.ops.unary import abs, exp, log, log1p, square

TAKE_LOGS = {
    op: f"It takes their logarithms: use log_{op.name} in place of {op.name}"
    for op in (softmax, sigmoid)
}
_TAKE_LOGITS = {
    op: f"It applies sigmoid itself: remove your {op.name}, or use binary_cross_entropy (BCELoss)"
    for op in (softmax, sigmoid)
}


def check_reduction(reduction: str) -> None:
    """Refuse anything but "mean", "sum" and "none"."""
    if reduction not in ("mean", "sum", "none"):
        raise ValueError(f"reduction must be 'mean', 'sum' or 'none', not {reduction!r}")


def reduced(losses: Tensor, reduction: str) -> Tensor:
    """The mean or the sum of `losses`, or all of them."""
    check_reduction(reduction)
    return losses if reduction == "none" else mean(losses) if reduction == "mean" else sum(losses)


def _paired(input: Tensor, target: Tensor) -> tuple[Tensor, Tensor]:
    x, y = as_tensor(input), as_tensor(target)
    if x.shape != y.shape:
        raise ValueError(
            f"input of shape {x.shape} and target of shape {y.shape} differ, and broadcasting "
            "would compare the wrong pairs; reshape or squeeze one of them"
        )
    if not dtypes.is_float(x.dtype):
        if dtypes.kind_of(x.dtype) not in ("b", "i", "u"):
            raise TypeError(f"dtype {x.dtype} is not supported; use astype to get a float")
        x = astype(x, np.float64)
    if y.dtype.kind == "c":
        raise TypeError(f"dtype {y.dtype} is not supported; use astype to get a float")
    return x, y if y is target and dtypes.is_float(y.dtype) else astype(y, x.dtype)


@composite
@rounds_once
def mse_loss(input: Tensor, target: Tensor, *, reduction: str = "mean") -> Tensor:
    """The squared error."""
    return reduced(square(sub(*_paired(input, target))), reduction)


@composite
@rounds_once
def l1_loss(input: Tensor, target: Tensor, *, reduction: str = "mean") -> Tensor:
    """The absolute error."""
    return reduced(abs(sub(*_paired(input, target))), reduction)


@composite
@rounds_once
def huber_loss(
    input: Tensor, target: Tensor, reduction: str = "mean", delta: float = 1.0
) -> Tensor:
    """Half the squared error up to `delta`, and a straight line beyond."""
    delta = checked("delta", delta, delta > 0, "positive")
    error = sub(*_paired(input, target))
    slope = clamp(error, -delta, delta)
    return reduced(slope * (error - 0.5 * slope), reduction)


def weighted(weight: Tensor, losses: Tensor) -> Tensor:
    """weight · losses, where no weight means no loss, even an infinite one."""
    return mul(where(isinf(losses) & equal(weight, 0), 0, losses), weight)


def _spread_over(name: str, weight: Tensor, shape: Shape) -> Tensor:
    if np.broadcast_shapes(as_tensor(weight).shape, shape) != shape:
        raise ValueError(f"{name} of shape {as_tensor(weight).shape} must broadcast to {shape}")
    return weight


@composite
@rounds_once
def binary_cross_entropy_with_logits(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    *,
    reduction: str = "mean",
    pos_weight: Tensor | None = None,
) -> Tensor:
    """The cross-entropy between the probabilities `target` and sigmoid(input), without overflow."""
    check_unsquashed("binary_cross_entropy_with_logits", input, _TAKE_LOGITS)
    logits, positive = _paired(input, target)
    negative = 1 - positive
    if pos_weight is not None:
        positive = mul(positive, _spread_over("pos_weight", pos_weight, logits.shape))
    losses = weighted(positive, softplus(-logits)) + weighted(negative, softplus(logits))
    if weight is not None:
        losses = weighted(_spread_over("weight", weight, logits.shape), losses)
    return reduced(losses, reduction)


@composite
@rounds_once
def binary_cross_entropy(
    input: Tensor, target: Tensor, weight: Tensor | None = None, *, reduction: str = "mean"
) -> Tensor:
    """The cross-entropy between probabilities. A logarithm counts as at least -100."""
    x, y = _paired(input, target)
    x = provided(
        x, (x >= 0) & (x <= 1), "the input must be from 0 to 1; for logits use _with_logits"
    )

    def floored_log(p: Tensor) -> Tensor:
        return clamp(where(p == 0, -100, log(where(p == 0, 1, p))), -100)

    other = where(x == 1, -100, log1p(-where(x == 1, 0, x)))
    losses = -(y * floored_log(x) + (1 - y) * other)
    if weight is not None:
        losses = weighted(_spread_over("weight", weight, x.shape), losses)
    return reduced(losses, reduction)


@composite
@rounds_once
def kl_div(
    input: Tensor, target: Tensor, *, reduction: str = "mean", log_target: bool = False
) -> Tensor:
    """target·(log target - input), for log-probabilities `input`. "batchmean" is the true mean."""
    check_unsquashed("kl_div", input, TAKE_LOGS)
    x, y = _paired(input, target)
    absent = y == (-np.inf if log_target else 0)
    p, log_p = (exp(y), y) if log_target else (y, log(where(absent, 1, y)))
    losses = where(absent, 0, p * (where(absent, 0, log_p) - where(absent, 0, x)))
    if not log_target and getattr(y, "requires_grad", False):  # 0, but for the mixed derivative
        finite = where(absent & ~(isinf(x) | isnan(x)), x, 0)
        losses = losses - where(absent, y, 0) * (finite - held(finite))
    return (
        div(sum(losses), max([*x.shape[:1], 1]))
        if reduction == "batchmean"
        else reduced(losses, reduction)
    )


@composite
@rounds_once
def smooth_l1_loss(
    input: Tensor, target: Tensor, *, reduction: str = "mean", beta: float = 1.0
) -> Tensor:
    """`huber_loss` over `beta`, so that its straight part has slope 1."""
    beta = checked("beta", beta, beta >= 0, "at least 0")
    if is_plainly(beta, 0):
        return l1_loss(input, target, reduction=reduction)
    error = sub(*_paired(input, target))
    is_near = abs(error) <= beta
    near, far = where(is_near, error, 0), where(is_near, 1, error)  # off the kink of abs
    rounded = 0.5 * near * div(near, beta + (beta == 0))
    return reduced(where(is_near, rounded, sub(abs(far), 0.5 * beta)), reduction)
