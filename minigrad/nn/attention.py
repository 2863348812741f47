"""Multi-head attention."""

from typing import Any

import numpy as np

from minigrad.core import dtypes
from minigrad.core.op import Tensor, as_tensor
from minigrad.kernels.types import Shape
from minigrad.nn import init
from minigrad.nn.arguments import (
    check_choice,
    check_fraction,
    check_size,
    layer_input,
    new_parameter,
)
from minigrad.nn.linear import Linear
from minigrad.nn.module import Module
from minigrad.nn.parameter import Parameter
from minigrad.ops.joins import split
from minigrad.ops.logic import where
from minigrad.ops.network import (
    attended,
    attention_masks,
    attention_weights,
    dropout,
    linear,
    scaled_dot_product_attention,
)


class MultiheadAttention(Module):
    """Each query takes a weighted mean of the values, by how well it matches their keys.

    Inputs have shape (length, batch, features), or (batch, length, features) if `batch_first`.

    >>> attention = mg.nn.MultiheadAttention(8, num_heads=2, batch_first=True)
    >>> x = np.ones((1, 2, 8))
    >>> output, weights = attention(x, x, x, is_causal=True)
    >>> weights.data.round(3)
    array([[[1. , 0. ],
            [0.5, 0.5]]], dtype=float32)
    """

    def __init__(
        self,
        embed_dim: int,
        num_heads: int,
        dropout: float = 0.0,
        bias: bool = True,
        add_bias_kv: bool = False,
        add_zero_attn: bool = False,
        kdim: int | None = None,
        vdim: int | None = None,
        batch_first: bool = False,
        *,
        dtype: Any = None,
    ) -> None:
        check_choice(self, "add_bias_kv", add_bias_kv, False)
        check_choice(self, "add_zero_attn", add_zero_attn, False)
        self.embed_dim = check_size(self, "embed_dim", embed_dim, 1)
        self.num_heads = check_size(self, "num_heads", num_heads, 1)
        if embed_dim % num_heads:
            raise ValueError(
                f"MultiheadAttention: num_heads={num_heads} must divide embed_dim={embed_dim}"
            )
        self.head_dim = embed_dim // num_heads
        self.kdim = embed_dim if kdim is None else check_size(self, "kdim", kdim, 1)
        self.vdim = embed_dim if vdim is None else check_size(self, "vdim", vdim, 1)
        self.dropout, self.batch_first = check_fraction(self, "dropout", dropout), batch_first
        self.in_proj_weight: Parameter | None = None
        if self.kdim == self.vdim == embed_dim:
            self.in_proj_weight = new_parameter((3 * embed_dim, embed_dim), dtype)
        else:
            self.q_proj_weight = new_parameter((embed_dim, embed_dim), dtype)
            self.k_proj_weight = new_parameter((embed_dim, self.kdim), dtype)
            self.v_proj_weight = new_parameter((embed_dim, self.vdim), dtype)
        self.in_proj_bias = new_parameter((3 * embed_dim,), dtype) if bias else None
        self.out_proj = Linear(embed_dim, embed_dim, bias, dtype=dtype)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Draw new starting values."""
        self.out_proj.reset_parameters()
        for parameter in self.parameters():
            if parameter.ndim == 1:
                init.zeros_(parameter)
            elif parameter is not self.out_proj.weight:
                init.xavier_uniform_(parameter)

    def forward(
        self,
        query: Tensor,
        key: Tensor,
        value: Tensor,
        key_padding_mask: Tensor | None = None,
        need_weights: bool = True,
        attn_mask: Tensor | None = None,
        average_attn_weights: bool = True,
        is_causal: bool = False,
    ) -> tuple[Tensor, Tensor | None]:
        """The output, and the attention weights if `need_weights`.

        As in PyTorch's layer, a bool mask is True where attending is *forbidden*, and a float mask
        is added to the scores. `is_causal` forbids later keys, and needs no `attn_mask`.
        """
        inputs = [layer_input(x, self.out_proj.weight) for x in (query, key, value)]
        self._check_shapes(*(x.shape for x in inputs))
        q, k, v = map(self._split_heads, self._project(inputs))
        mask = self._mask(attn_mask, key_padding_mask, (*q.shape[:-1], k.shape[-2]))
        if not need_weights and q.dtype == k.dtype and (mask is None or mask.dtype == bool):
            p = self.dropout * self.training
            mixed = scaled_dot_product_attention(q, k, v, mask, p, is_causal)
            return self.out_proj(self._join_heads(mixed)), None
        bias, allowed = attention_masks(q, k, mask, is_causal)
        weights = attention_weights(q, k, bias, allowed, None)
        if weights.dtype != q.dtype == k.dtype:  # a wider mask must not widen the output
            weights = weights.astype(q.dtype)
        weights = dropout(weights, self.dropout, self.training)
        output = self.out_proj(self._join_heads(attended(weights, v, allowed)))
        if not need_weights:
            return output, None
        return output, weights.mean(-3) if average_attn_weights else weights

    def _check_shapes(self, q: Shape, k: Shape, v: Shape) -> None:
        batch = 0 if self.batch_first else 1
        if not (
            len(q) == len(k) == len(v)
            and (len(q) == 2 or (len(q) == 3 and q[batch] == k[batch]))
            and k[:-1] == v[:-1]
            and (q[-1], k[-1], v[-1]) == (self.embed_dim, self.kdim, self.vdim)
        ):
            axes = "batch, {}" if self.batch_first else "{}, batch"
            raise ValueError(
                f"MultiheadAttention: query, key and value must have the shapes "
                f"({axes.format('L')}, {self.embed_dim}), ({axes.format('S')}, {self.kdim}) and "
                f"({axes.format('S')}, {self.vdim}), or all lack the batch; not {q}, {k} and {v}"
            )

    def _project(self, inputs: list[Tensor]) -> list[Tensor]:
        if self.in_proj_weight is None:
            weights = [self.q_proj_weight, self.k_proj_weight, self.v_proj_weight]
        else:
            weights = split(self.in_proj_weight, 3)
        biases = [None] * 3 if self.in_proj_bias is None else split(self.in_proj_bias, 3)
        return list(map(linear, inputs, weights, biases))

    def _split_heads(self, x: Tensor) -> Tensor:
        """`x` in the shape (batch, head, length, head_dim), with a batch only if it has one."""
        x = x.reshape((*x.shape[:-1], self.num_heads, self.head_dim))
        return x.swapaxes(-2, -3) if self.batch_first or x.ndim == 3 else x.transpose(1, 2, 0, 3)

    def _join_heads(self, x: Tensor) -> Tensor:
        x = x.swapaxes(-2, -3) if self.batch_first or x.ndim == 3 else x.transpose(2, 0, 1, 3)
        return x.reshape((*x.shape[:-2], self.embed_dim))

    def _mask(self, attn_mask: Tensor, key_padding_mask: Tensor, scores: Shape) -> Tensor | None:
        """Both masks as the one that `attention_masks` takes, where True means allowed."""
        *batch, heads, queries, keys = scores
        masks = []
        if attn_mask is not None:
            per_head = (heads * (batch[0] if batch else 1), queries, keys)
            mask = _checked_mask("attn_mask", attn_mask, (queries, keys), per_head)
            masks.append(mask if mask.ndim == 2 else mask.reshape(scores))
        if key_padding_mask is not None:
            mask = _checked_mask("key_padding_mask", key_padding_mask, (*batch, keys))
            masks.append(mask.reshape((*batch, 1, 1, keys)))
        if len(masks) < 2:
            return masks[0] if masks else None
        if masks[0].dtype == bool and masks[1].dtype == bool:
            return masks[0] & masks[1]
        first, second = (where(m, 0.0, -np.inf) if m.dtype == bool else m for m in masks)
        return first + second


def _checked_mask(name: str, mask: Tensor, *shapes: Shape) -> Tensor:
    mask = as_tensor(mask)
    if mask.shape not in shapes:
        raise ValueError(
            f"MultiheadAttention: {name} must have the shape {' or '.join(map(str, shapes))}, "
            f"not {mask.shape}"
        )
    if mask.dtype != bool and not dtypes.is_float(mask.dtype):
        raise TypeError(f"MultiheadAttention: {name} must be bool or float, not {mask.dtype}")
    return ~mask if mask.dtype == bool else mask
