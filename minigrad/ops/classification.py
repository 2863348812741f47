"""Losses over classes. As in PyTorch, the class axis is axis 1, or axis 0 if there is no other."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from minigrad.core import dtypes
from minigrad.core.errors import blame
from minigrad.core.op import Op, Tensor, as_tensor
from minigrad.kernels import softmax as kernels
from minigrad.kernels.addressing import as_index, check_labels, element_addresses
from minigrad.kernels.types import Array, DType, Shape
from minigrad.ops.arithmetic import maximum
from minigrad.ops.logic import where
from minigrad.ops.losses import TAKE_LOGS, check_reduction, reduced, weighted
from minigrad.ops.settings import fraction, varies
from minigrad.ops.softmax import log_softmax, softmax
from minigrad.ops.squashed import check_unsquashed
from minigrad.ops.traits import composite, internal

_on_scores = Op.declare(accepts=dtypes.AS_REAL_FLOAT)
_TAKE_LOGITS = {softmax: "It applies softmax itself: remove yours, and pass the raw scores"}
_NO_LABEL = -(2**31)
LEAST_EXACT = 1e-20  # a smaller probability may have lost digits to underflow


def class_axis(shape: Shape) -> int:
    if not shape:
        raise ValueError("the input must have a class axis")
    return min(1, len(shape) - 1)


def _keeping_class_axis(shape: Shape) -> Shape:
    axis = class_axis(shape)
    return (*shape[:axis], 1, *shape[axis + 1 :])


def _class_weights(weight: Any, shape: Shape, dtype: DType) -> Tensor:
    """`weight` lined up with the class axis, or 1."""
    if weight is None:
        return 1
    axis, weight = class_axis(shape), as_tensor(weight)
    if weight.shape != (shape[axis],):
        raise ValueError(f"weight of shape {weight.shape} must have one value per class")
    return weight.astype(dtype).reshape((-1, *[1] * (len(shape) - axis - 1)))


def _one_label(ignore_index: Any) -> Any:
    """Several would be broadcast against the labels, and so ignore the wrong samples."""
    if type(ignore_index) is not int and np.size(ignore_index) != 1:
        raise ValueError(
            f"ignore_index is one label, not {ignore_index}. To ignore several, give them all the "
            "same: np.where(np.isin(target, ignored), -100, target)"
        )
    return _NO_LABEL if ignore_index is None else ignore_index


class _Samples(NamedTuple):
    """What the labels say about each sample, with the class axis kept at size 1."""

    labels: Array  # 0 where ignored
    counted: Array | None  # False where ignored; None if none is
    weights: Any  # that of the sample's class, 0 where ignored; or just 1
    divisor: float  # what the reduction divides by


def _samples(
    target: Any, shape: Shape, dtype: DType, weight: Any, ignore_index: int, reduction: str
) -> _Samples:
    check_reduction(reduction)
    axis, labels = class_axis(shape), as_index(target)
    if labels.shape != shape[:axis] + shape[axis + 1 :]:
        raise ValueError(
            f"for an input of shape {shape}, with the classes on axis {axis}, the target must be "
            f"integer labels of shape {shape[:axis] + shape[axis + 1 :]}, not {labels.shape}"
        )
    labels = labels.reshape(_keeping_class_axis(shape))
    counted = labels != ignore_index
    total: float = int(np.count_nonzero(counted))
    all_count = total == labels.size
    labels = check_labels(labels if all_count else labels * counted, shape[axis])
    weights = 1 if all_count else counted.astype(dtype)
    if weight is not None:
        weights = _class_weights(weight, shape, dtype).reshape(-1)[labels] * weights
        total = weights.sum()
    divisor = float(total) if reduction == "mean" else 1.0
    return _Samples(labels, None if all_count else counted, weights, divisor)


def _addresses(shape: Shape, samples: _Samples) -> Array:
    """Of each sample's score for its label."""
    return element_addresses(shape, class_axis(shape), samples.labels).reshape(samples.labels.shape)


def _weighted(weights: Any, losses: Array) -> Array:
    """weights · losses, where no weight means no loss, even an infinite one."""
    return losses if type(weights) is int else weights * np.where(weights == 0, 0, losses)


def _total(losses: Array, samples: _Samples, reduction: str) -> Array:
    if samples.counted is not None:
        losses = np.where(samples.counted, losses, 0)
    if reduction == "none":
        return losses.squeeze(class_axis(losses.shape))
    return np.add.reduce(losses, None) / (samples.divisor or np.nan)  # a mean of nothing is NaN


def counted(target: Any, shape: Shape, ignore_index: int) -> Tensor:
    """False for each sample that is ignored, with the class axis kept at size 1."""
    return as_tensor(target).reshape(_keeping_class_axis(shape)) != ignore_index


def asked_for(target: Any, shape: Shape, dtype: DType, weight: Any, ignore_index: int) -> Tensor:
    """One-hot labels in `shape`, times the class weights. An ignored sample asks for nothing."""
    axis = class_axis(shape)
    classes = np.arange(shape[axis]).reshape(-1, *[1] * (len(shape) - axis - 1))
    labels = as_tensor(target).reshape(_keeping_class_axis(shape))
    is_label = ((labels == classes) & (classes != ignore_index)).astype(dtype)
    return is_label if weight is None else is_label * _class_weights(weight, shape, dtype)


def _without_ignored(input: Tensor, target: Any, ignore_index: int) -> Tensor:
    """If `input` is to be differentiated again, its ignored samples are discarded first."""
    if getattr(input, "requires_grad", False):
        return where(counted(target, input.shape, ignore_index), input, 0)
    return input


def _has_mass(input: Tensor) -> Tensor:
    """False for a row of all -inf, which has no gradient."""
    return (input != -np.inf).any(class_axis(input.shape), keepdims=True)


def _per_sample(g: Tensor, asked: Tensor, reduction: str) -> Tensor:
    """The gradient of each sample's loss."""
    if reduction == "mean":
        total = asked.sum()
        return g / where(total == 0, np.inf, total)
    return g.reshape(_keeping_class_axis(asked.shape)) if g.ndim else g


def _ignores_any(labels: Array, ignore_index: int) -> bool:
    if type(ignore_index) is int and labels.size and labels.item(labels.argmin()) > ignore_index:
        return False  # which is quicker to find than by comparing them all
    return bool(np.count_nonzero(labels == ignore_index))


def _log_softmax_at(scores: Array, axis: int, addresses: Array) -> Array:
    """Taking the logarithm last spares the other classes, unless that would lose digits."""
    right = kernels.softmax(scores, (axis,)).take(addresses)
    if right.size and right.item(right.argmin()) > LEAST_EXACT:
        return np.log(right)
    return kernels.log_softmax(scores, (axis,)).take(addresses)


@_on_scores
def _cross_entropy(input: Array, labels: Array, ignore_index: int = -100) -> Array:
    """`cross_entropy` with its defaults: the mean over the rows of -log softmax(row)[label]."""
    if _ignores_any(labels, ignore_index):
        return general_cross_entropy(input, labels, None, ignore_index)
    rows, classes = input.shape
    addresses = np.arange(0, input.size, classes) + check_labels(labels, classes)
    return np.add.reduce(_log_softmax_at(input, 1, addresses)) / -rows


@internal
@Op.declare(accepts=dtypes.FLOATS)
def label_errors(input: Array, labels: Array, ignore_index: int) -> Array:
    """softmax(row) less its one-hot label, for each row that counts, over the number of those."""
    errors = kernels.softmax(input, (input.ndim - 1,))
    if not _ignores_any(labels, ignore_index):
        flat, at = errors.reshape(-1), np.arange(0, input.size, input.shape[-1])
        at += labels.reshape(-1).astype(np.int64, copy=False)
        right = flat.take(at)
        if errors.flags.c_contiguous and right.size and right.item(right.argmin()) > 0:
            flat[at] = right - 1
            errors /= labels.shape[-1]
            return errors
    kept = (labels != ignore_index)[..., None]
    has_mass = errors.any(-1, keepdims=True)  # unlike a row of all -inf
    errors = np.where(
        kept & has_mass, errors - (labels[..., None] == np.arange(input.shape[-1])), 0
    )
    return errors / np.maximum(kept.sum(-2, keepdims=True), 1).astype(errors.dtype)


def _label_errors_rule(g: Tensor, input: Tensor, labels: Tensor, ignore_index: int) -> Tensor:
    kept = (labels != ignore_index)[..., None]
    predicted = softmax(where(kept, input, 0))
    g = where(kept, g, 0) / maximum(kept.sum(-2, keepdims=True), 1).astype(g.dtype)
    return predicted * (g - (g * predicted).sum(-1, keepdims=True))


_cross_entropy.backward(
    input=lambda g, input, labels, ignore_index: g * label_errors(input, labels, ignore_index)
)
_cross_entropy.rules.uses["input"] = lambda input, labels, ignore_index: counted(
    labels, input.shape, ignore_index
)
label_errors.backward(input=_label_errors_rule)
label_errors.rules.uses["input"] = lambda labels, ignore_index: (labels != ignore_index)[..., None]


@internal
@_on_scores
def general_cross_entropy(
    input: Array,
    target: Any,
    weight: Any = None,
    ignore_index: int = -100,
    reduction: str = "mean",
    smoothing: float = 0,
) -> Array:
    """`cross_entropy` for labels, with any of its options."""
    axis = class_axis(input.shape)
    samples = _samples(target, input.shape, input.dtype, weight, ignore_index, reduction)
    addresses = _addresses(input.shape, samples)
    if not smoothing:
        losses = -_weighted(samples.weights, _log_softmax_at(input, axis, addresses))
        return _total(losses, samples, reduction)
    log_p = kernels.log_softmax(input, (axis,))
    losses = -_weighted(samples.weights, log_p.take(addresses))
    every_class = _weighted(_class_weights(weight, input.shape, input.dtype), log_p)
    uniform = -every_class.mean(axis, keepdims=True)
    losses = uniform if smoothing == 1 else (1 - smoothing) * losses + smoothing * uniform
    return _total(losses, samples, reduction)


def _general_rule(
    g: Tensor,
    input: Tensor,
    target: Any,
    weight: Any,
    ignore_index: int,
    reduction: str,
    smoothing: float,
) -> Tensor:
    """What the model predicts, less what the labels ask for."""
    shape, dtype, axis = input.shape, input.dtype, class_axis(input.shape)
    asked = asked_for(target, shape, dtype, weight, ignore_index)
    g = _per_sample(g, asked, reduction)
    if smoothing:
        uniform = _class_weights(weight, shape, dtype) * (smoothing / shape[axis])
        asked = asked * (1 - smoothing) + uniform
    predicted = softmax(_without_ignored(input, target, ignore_index), axis)
    gradient = (predicted * asked.sum(axis, keepdims=True) - asked) * g
    return where(counted(target, shape, ignore_index) & _has_mass(input), gradient, 0)


general_cross_entropy.backward(input=_general_rule)
general_cross_entropy.rules.uses["input"] = lambda input, target, ignore_index: counted(
    target, input.shape, ignore_index
)


def smoothed(target: Tensor, weight: Any, smoothing: float) -> Tensor:
    """The weight that the probabilities `target` put on each class."""
    uniform = smoothing / max(target.shape[class_axis(target.shape)], 1)
    return (target * (1 - smoothing) + uniform) * _class_weights(weight, target.shape, target.dtype)


@internal
@_on_scores
def soft_cross_entropy(
    input: Array, target: Array, weight: Any, reduction: str, smoothing: float
) -> Array:
    """`cross_entropy` for probabilities. A class of probability 0 may have a logit of -inf."""
    axis = class_axis(input.shape)
    log_p = kernels.log_softmax(input, (axis,))
    return reduced(-_weighted(smoothed(target, weight, smoothing), log_p).sum(axis), reduction)


def _per_row(g: Tensor, shape: Shape, reduction: str) -> Tensor:
    kept = _keeping_class_axis(shape)
    return g.reshape(kept) if g.ndim else g / int(np.prod(kept)) if reduction == "mean" else g


def _soft_input_rule(
    g: Tensor, input: Tensor, target: Tensor, weight: Any, reduction: str, smoothing: float
) -> Tensor:
    axis, asked = class_axis(input.shape), smoothed(target, weight, smoothing)
    predicted = softmax(input, axis) * asked.sum(axis, keepdims=True)
    return where(_has_mass(input), (predicted - asked) * _per_row(g, input.shape, reduction), 0)


def _soft_target_rule(
    g: Tensor, input: Tensor, target: Tensor, weight: Any, reduction: str, smoothing: float
) -> Tensor:
    log_p = log_softmax(input, class_axis(input.shape))
    log_p = where((log_p == -np.inf) & (target == 0), 0, log_p)  # a class that both rule out
    weights = _class_weights(weight, input.shape, input.dtype) * (smoothing - 1)
    return _per_row(g, input.shape, reduction) * log_p * weights


soft_cross_entropy.backward(input=_soft_input_rule, target=_soft_target_rule)


@composite
def cross_entropy(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    *,
    ignore_index: int = -100,
    reduction: str = "mean",
    label_smoothing: float = 0.0,
) -> Tensor:
    """-log softmax(input) at the `target`, as one stable op.

    `target` holds integer labels, or probabilities in the shape of `input`. `weight` has a value
    for each class, and samples labelled `ignore_index` do not count.

    >>> print(mg.cross_entropy(np.zeros((1, 4)), [2]).round(4))
    1.3863
    """
    smoothing = fraction("label_smoothing", label_smoothing)
    if varies(smoothing):  # the loss is linear in it
        loss = partial(
            cross_entropy, input, target, weight, ignore_index=ignore_index, reduction=reduction
        )
        return weighted(1 - smoothing, loss()) + weighted(smoothing, loss(label_smoothing=1))
    check_unsquashed("cross_entropy", input, _TAKE_LOGITS)
    ignore_index = _one_label(ignore_index)
    smoothing, given, shape = float(smoothing), as_tensor(target), as_tensor(input).shape
    defaults = weight is None and not smoothing and reduction == "mean"
    label_per_row = len(shape) == 2 and 0 not in shape and given.shape == shape[:1]
    if defaults and label_per_row and given.dtype.kind in "iu":
        return _cross_entropy(input, given, ignore_index)
    if given.dtype.kind in "biu" or given.shape != shape:
        return general_cross_entropy(input, target, weight, ignore_index, reduction, smoothing)
    if ignore_index >= 0:
        raise ValueError("ignore_index needs integer labels, and the target holds probabilities")
    return soft_cross_entropy(input, target, weight, reduction, smoothing)


class _OnLogs(Op):
    def __call__(self, /, *args: Any, **kwargs: Any) -> Tensor:
        check_unsquashed(self.name, args[0] if args else kwargs.get("input"), TAKE_LOGS)
        if "ignore_index" in kwargs:
            try:
                kwargs["ignore_index"] = _one_label(kwargs["ignore_index"])
            except ValueError as error:
                raise blame(self.name, error, {}) from None
        return super().__call__(*args, **kwargs)


@_OnLogs.declare(routes=True, linear=True, accepts=dtypes.AS_REAL_FLOAT)
def nll_loss(
    input: Array,
    target: Any,
    weight: Any = None,
    *,
    ignore_index: int = -100,
    reduction: str = "mean",
) -> Array:
    """Minus the log-probability that `input` gives to each integer label of `target`."""
    samples = _samples(target, input.shape, input.dtype, weight, ignore_index, reduction)
    losses = -_weighted(samples.weights, input.take(_addresses(input.shape, samples)))
    return _total(losses, samples, reduction)


def _nll_rule(
    g: Tensor, input_shape: Shape, target: Any, weight: Any, ignore_index: int, reduction: str
) -> Tensor:
    asked = asked_for(target, input_shape, g.dtype, weight, ignore_index)
    return where(asked != 0, -asked * _per_sample(g, asked, reduction), 0)


nll_loss.backward(input=_nll_rule)
