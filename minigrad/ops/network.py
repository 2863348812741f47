"""The dense layer, dropout, attention and one-hot codes."""

import math
import operator
from typing import Any

import numpy as np

from minigrad.core import dtypes
from minigrad.core.fusion import Fusion
from minigrad.core.layers import Traced
from minigrad.core.op import Op, Tensor, as_tensor
from minigrad.kernels import attention, products
from minigrad.kernels.addressing import check_labels
from minigrad.kernels.types import Array
from minigrad.ops.arithmetic import mul
from minigrad.ops.convert import rounds_once, widened
from minigrad.ops.draws import dropout_mask, per_example
from minigrad.ops.logic import where
from minigrad.ops.products import as_rows, masked_matmul, matmul, pair_products
from minigrad.ops.settings import fraction, is_plainly
from minigrad.ops.softmax import softmax
from minigrad.ops.traits import composite


@Op.declare(accepts=dtypes.NUMBERS, linear=("input", "weight"))
def linear(input: Array, weight: Array, bias: Array | None = None) -> Array:
    """input @ weightᵀ + bias, with `weight` of shape (out features, in features)."""
    if weight.ndim != 2:
        raise ValueError(f"weight must have the shape (out, in), not {weight.shape}")
    if input.shape[-1:] != weight.shape[1:]:
        raise ValueError(
            f"the weight takes {weight.shape[1]} features, so the input's last axis must have that "
            f"size; its shape is {input.shape}"
        )
    out = products.matmul(input, weight.T)
    if bias is not None:
        if bias.shape != weight.shape[:1]:
            raise ValueError(f"bias of shape {bias.shape} must have the shape {weight.shape[:1]}")
        out += bias
    return out


linear.backward(
    input=lambda g, weight: g @ weight if g.ndim < 3 else matmul(g, weight),
    weight=lambda g, input: as_rows(g).T @ as_rows(input),
    bias=lambda g: g,
)


@composite
def dropout(input: Tensor, p: float = 0.5, training: bool = True) -> Tensor:
    """While `training`, zero each element with probability `p` and scale the rest by 1/(1 - p)."""
    x, p = as_tensor(input), fraction("p", p)
    if not dtypes.is_float(x.dtype):
        raise TypeError(f"dtype {x.dtype} is not supported; use astype to get a float")
    return _dropped(x, x, p) if training else x


def _dropped(x: Tensor, units: Tensor, p: float) -> Tensor:
    """`x`, with a draw for each of `units`, which broadcast over it."""
    if is_plainly(p, 0):
        return x
    return where(dropout_mask(per_example(units), p), mul(x, 1 / (1 - p + (p == 1))), 0)


@composite
def dropout2d(input: Tensor, p: float = 0.5, training: bool = True) -> Tensor:
    """`dropout` of whole channels, in an input of shape (batch, channels, ...)."""
    x = dropout(input, p, training=False)  # for its checks
    if x.ndim < 2:
        raise ValueError("the input must have a batch axis and a channel axis")
    channels = np.broadcast_to(False, (*x.shape[:2], *[1] * (x.ndim - 2)))
    return _dropped(x, channels, fraction("p", p)) if training else x


def _in_use(rows: Tensor, allowed: Tensor) -> Tensor:
    """`rows`, with those discarded that are in no allowed pair."""
    used = allowed.any(-1)[..., None]
    return rows if type(used) is np.ndarray and used.all() else where(used, rows, 0)


def _scale_for(query: Tensor, scale: Any) -> Any:
    return 1 / math.sqrt(max(query.shape[-1], 1)) if scale is None else 1.0 * scale


@rounds_once
def attention_weights(
    query: Tensor, key: Tensor, bias: Tensor | None, allowed: Tensor | None, scale: float | None
) -> Tensor:
    """softmax(scale · query @ keyᵀ + bias) over the pairs that are `allowed`."""
    query = mul(query, _scale_for(query, scale))
    if allowed is not None:
        query, key = _in_use(query, allowed), _in_use(key, allowed.mT)
    scores = matmul(query, key.mT) if allowed is None else pair_products(allowed, query, key)
    scores = scores if bias is None else scores + bias.astype(scores.dtype)
    return softmax(scores if allowed is None else where(allowed, scores, -np.inf))


def attention_masks(
    query: Tensor, key: Tensor, attn_mask: Tensor | None, is_causal: bool
) -> tuple[Tensor | None, Tensor | None]:
    """What is added to the scores, and which pairs are allowed: not those that get -inf."""
    if min(query.ndim, key.ndim) < 2 or query.shape[-1] != key.shape[-1]:
        raise ValueError("query and key must have the shapes (..., L, E) and (..., S, E)")
    pairs = query.shape[-2], key.shape[-2]
    causal = np.tri(*pairs, dtype=bool) if is_causal else None
    if attn_mask is None:
        return None, causal
    mask, scores = (
        as_tensor(attn_mask),
        np.broadcast_shapes(query.shape[:-2], key.shape[:-2]) + pairs,
    )
    if np.broadcast_shapes(mask.shape, scores) != scores:
        raise ValueError(f"attn_mask must broadcast to the scores' shape {scores}")
    if mask.dtype != bool and not dtypes.is_float(mask.dtype):
        raise TypeError(f"attn_mask must be bool or float, not {mask.dtype}")
    bias, allowed = (None, mask) if mask.dtype == bool else (mask, widened(mask) != -np.inf)
    return bias, allowed & (np.ones(pairs, bool) if causal is None else causal)


def attended(weights: Tensor, value: Tensor, allowed: Tensor | None) -> Tensor:
    """weights @ value, where a value that is not `allowed` counts for nothing, even a NaN."""
    if allowed is None or as_tensor(value).ndim < 2:
        return matmul(weights, value)
    return masked_matmul(allowed, weights, _in_use(value, allowed.mT))


def _op_by_op(settings: attention.Settings, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
    scale, allowed = settings
    return attended(attention_weights(query, key, None, allowed, scale), value, allowed)


_attend = Fusion(_op_by_op, attention.attend, attention.attend_gradients)


@composite
@rounds_once
def scaled_dot_product_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    scale: float | None = None,
) -> Tensor:
    """softmax(scale · query @ keyᵀ) @ value, with `scale` 1/sqrt(width) by default.

    A bool `attn_mask` is True where attending is allowed, and a float one is added to the scores.
    What they rule out is discarded, and a query that may attend to nothing gives zeros.
    """
    query, key = as_tensor(query), as_tensor(key)
    bias, allowed = attention_masks(query, key, attn_mask, is_causal)
    value, scale = as_tensor(value), _scale_for(query, scale)
    alike = (
        query.ndim > 2 and query.shape[:-2] == key.shape[:-2] and key.shape[:-1] == value.shape[:-1]
    )
    plain = bias is None and is_plainly(dropout_p, 0, None) and isinstance(scale, float)
    if alike and plain and not isinstance(allowed, Traced):
        return _attend((scale, allowed), query, key, value)
    weights = attention_weights(query, key, bias, allowed, scale)
    return attended(dropout(weights, dropout_p), value, allowed)


@Op.declare(accepts=dtypes.INTEGERS)
def one_hot(tensor: Any, num_classes: int = -1) -> Array:
    """Integer labels as int64 rows with a single 1. By default the largest label sets the width."""
    if operator.index(num_classes) < -1:
        raise ValueError(f"num_classes must be a count, or -1, not {num_classes}")
    labels = check_labels(tensor, None if num_classes == -1 else int(num_classes))
    if num_classes == -1:
        if labels.size == 0:
            raise ValueError("with no labels, num_classes must be given")
        num_classes = int(labels.max()) + 1
    out = np.zeros((*labels.shape, num_classes), np.int64)
    np.put_along_axis(out, labels[..., None], 1, -1)
    return out


one_hot.not_differentiable()
