"""Lengths, angles and distances of vectors, with PyTorch's arguments."""

import math

import numpy as np

from minigrad.core.fusion import Fusion
from minigrad.core.op import Tensor, as_tensor
from minigrad.kernels import distances as kernels
from minigrad.kernels.types import Axes
from minigrad.ops import reductions
from minigrad.ops.arithmetic import clamp, sub
from minigrad.ops.convert import held, rounds_once
from minigrad.ops.logic import isinf, where
from minigrad.ops.losses import reduced
from minigrad.ops.settings import checked, is_plainly, varies
from minigrad.ops.shape import restore_axes
from minigrad.ops.traits import composite
from minigrad.ops.unary import abs


def length(x: Tensor, p: Tensor, axis: Axes, keepdims: bool = False) -> Tensor:
    """The p-norm. Where it is 0, so is the gradient."""
    if is_plainly(p, 2):
        return reductions.norm(x, axis, keepdims)
    size, p = abs(x) * 1.0, checked("p", p)
    if is_plainly(p, 0, 1):
        return reductions.sum(size if p else (size != 0).astype(size.dtype), axis, keepdims)
    if not varies(p):
        extreme = (reductions.max if p > 0 else reductions.min)(size, axis, keepdims)
        return extreme if math.isinf(p) else _root_of_powers(size, p, extreme, axis, keepdims)
    largest, least, count = (length(x, order, axis, keepdims) for order in (np.inf, -np.inf, 0))
    extreme = where(p > 0, largest, least)
    usual = _root_of_powers(size, where(isinf(p) | (p == 0), 1, p), extreme, axis, keepdims)
    return where(isinf(p), extreme, where(p == 0, count, usual))


def _root_of_powers(size: Tensor, p: Tensor, extreme: Tensor, axis: Axes, keepdims: bool) -> Tensor:
    vanishes, is_zero = extreme == 0, size == 0
    scale = held(where(vanishes | (extreme == np.inf), 1, extreme))
    ratios = size / restore_axes(scale, size.shape, axis)  # so that no power overflows
    absent = is_zero & (p != 2)  # a square has curvature at 0
    total = reductions.sum(where(absent, 0, where(absent, 1, ratios) ** p), axis, keepdims)
    root = where(vanishes, 1, total) ** (1 / p) * scale
    zero = reductions.sum(where(is_zero, size, 0), axis, keepdims)  # its abs tells of the kink
    return where(vanishes, zero, root)


@composite
@rounds_once
def normalize(input: Tensor, p: float = 2.0, dim: int = 1, eps: float = 1e-12) -> Tensor:
    """`input` over its p-norm along `dim`, or over `eps` if that is more."""
    return as_tensor(input) / clamp(length(as_tensor(input), p, dim, True), eps)


@composite
@rounds_once
def cosine_similarity(x1: Tensor, x2: Tensor, dim: int = 1, eps: float = 1e-8) -> Tensor:
    """The cosine of the angle between vectors along `dim`."""
    shape = np.broadcast_shapes(as_tensor(x1).shape, as_tensor(x2).shape)
    first, second = (normalize(as_tensor(x) * np.ones(shape, bool), 2, dim, eps) for x in (x1, x2))
    return reductions.sum(first * second, dim)


def _pairwise(x: Tensor, y: Tensor, p: Tensor) -> Tensor:
    return length(sub(x[..., :, None, :], y[..., None, :, :]), p, -1)


_euclidean = Fusion(lambda _, x, y: _pairwise(x, y, 2), kernels.cdist, kernels.cdist_gradients)


@composite
@rounds_once
def cdist(x1: Tensor, x2: Tensor, p: float = 2.0) -> Tensor:
    """The distance from each row of `x1` to each of `x2`.

    It holds all the differences, except in a plain first-order pass with `p` = 2 where few
    pairs are close together.
    """
    x1, x2 = as_tensor(x1), as_tensor(x2)
    if min(x1.ndim, x2.ndim) < 2 or x1.shape[-1] != x2.shape[-1]:
        raise ValueError("the inputs must have the shapes (..., P, M) and (..., R, M)")
    p = checked("p", p, p >= 0, "at least 0")
    is_euclidean = is_plainly(p, 2) and x1.shape[:-2] == x2.shape[:-2]
    return _euclidean(None, x1, x2) if is_euclidean else _pairwise(x1, x2, p)


@composite
@rounds_once
def triplet_margin_loss(
    anchor: Tensor,
    positive: Tensor,
    negative: Tensor,
    margin: float = 1.0,
    p: float = 2,
    eps: float = 1e-6,
    swap: bool = False,
    *,
    reduction: str = "mean",
) -> Tensor:
    """How far `negative` falls short of being `margin` further from `anchor` than `positive`."""
    if len({as_tensor(x).ndim for x in (anchor, positive, negative)}) > 1:
        raise ValueError("the three inputs must have equally many axes")
    margin = checked("margin", margin, margin > 0, "positive")

    def distance(x: Tensor, y: Tensor) -> Tensor:
        return length(sub(x, y) + eps, p, -1)

    far = distance(anchor, negative)
    far = clamp(far, max=distance(positive, negative)) if swap else far
    return reduced(clamp(margin + distance(anchor, positive) - far, 0), reduction)
