"""The dense layer, dropout, attention and one-hot codes."""

import math
import operator
from typing import Any

import numpy as np

from minigrad.core import dtypes, random
from minigrad.core.op import Op, Tensor, as_tensor, composite
from minigrad.kernels import products
from minigrad.kernels.addressing import check_labels
from minigrad.kernels.types import Array
from minigrad.ops.arithmetic import mul
from minigrad.ops.convert import rounds_once
from minigrad.ops.logic import where
from minigrad.ops.products import as_rows, matmul
from minigrad.ops.softmax import softmax


@Op.declare(accepts=dtypes.NUMBERS)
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
    input=lambda g, weight: matmul(g, weight),
    weight=lambda g, input: as_rows(g).T @ as_rows(input),
    bias=lambda g: g,
)


@Op.declare(exact=True)
def dropout_mask(x: Array, p: float) -> Array:
    """A random mask in the shape of `x`, each element of which is False with probability `p`."""
    return np.asarray(random.generator().random(x.shape, np.float32) >= p)


dropout_mask.not_differentiable("x")


@composite
def dropout(input: Tensor, p: float = 0.5, training: bool = True) -> Tensor:
    """While `training`, zero each element with probability `p` and scale the rest by 1/(1 - p)."""
    x = as_tensor(input)
    if not 0 <= p <= 1:
        raise ValueError(f"p must be from 0 to 1, not {p}")
    if not dtypes.is_float(x.dtype):
        raise TypeError(f"dtype {x.dtype} is not supported; use astype to get a float")
    if not training or p == 0:
        return x
    return where(dropout_mask(x, p), mul(x, 1 / (1 - p) if p < 1 else 0.0), 0)


@rounds_once
def attention_weights(
    query: Tensor, key: Tensor, attn_mask: Tensor | None, is_causal: bool, scale: float | None
) -> Tensor:
    """softmax(scale · query @ keyᵀ), after the masks."""
    query, key = as_tensor(query), as_tensor(key)
    if min(query.ndim, key.ndim) < 2 or query.shape[-1] != key.shape[-1]:
        raise ValueError("query and key must have the shapes (..., L, E) and (..., S, E)")
    scale = 1 / math.sqrt(max(query.shape[-1], 1)) if scale is None else 1.0 * scale
    scores = matmul(mul(query, scale), key.mT)
    allowed: Tensor = np.tri(*scores.shape[-2:], dtype=bool) if is_causal else None
    if attn_mask is not None:
        attn_mask = as_tensor(attn_mask)
        if np.broadcast_shapes(attn_mask.shape, scores.shape) != scores.shape:
            raise ValueError(f"attn_mask must broadcast to the scores' shape {scores.shape}")
        if attn_mask.dtype == bool:
            allowed = attn_mask if allowed is None else allowed & attn_mask
        elif dtypes.is_float(attn_mask.dtype):
            scores = scores + attn_mask.astype(scores.dtype)
        else:
            raise TypeError(f"attn_mask must be bool or float, not {attn_mask.dtype}")
    return softmax(scores if allowed is None else where(allowed, scores, -np.inf))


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
    A query that may attend to nothing gives zeros.
    """
    weights = attention_weights(query, key, attn_mask, is_causal, scale)
    return matmul(dropout(weights, dropout_p), value)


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
